//! The routes that take posts from a file, and give them as one.

use std::io::Cursor;
use std::sync::Arc;

use ak::import::{self, Layout, Options, export};
use ak::model::draft::Overflow;
use ak::model::post::Status;
use ak::model::post::entry::Secrets;
use ak::model::request::Format;
use ak::model::time::when::DateOrder;
use ak::requests::{Filter, ImportPosts, ImportReport, PostPages, ReadAllPosts};
use axum::body::Body;
use axum::response::IntoResponse;
use futures_util::{StreamExt, stream};
use http::header::CONTENT_TYPE;
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::reply;
use crate::handling::{Answer, App, Door, Problem, Query, RawBody};

pub fn routes() -> OpenApiRouter<Arc<App>> {
    OpenApiRouter::new()
        .routes(routes!(import_posts))
        .routes(routes!(export_posts))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct ImportOptions {
    /// The channel of rows that name none.
    channel: Option<String>,
    /// The zone of times that name none.
    timezone: Option<String>,
    /// How to read a date such as 01/03/2027. By default the other rows show that.
    date_order: Option<DateOrder>,
    /// What to do with text that is too long.
    overflow: Option<Overflow>,
    /// What the bodies are, where their rows do not say.
    format: Option<Format>,
    /// The workbook's sheet, by name or number.
    sheet: Option<String>,
    /// Reads a field from the column with this header, such as `body=Caption`.
    #[serde(default)]
    map: Vec<String>,
    /// The fields of a file that has no header, in order, such as `scheduled_at,body,link`.
    columns: Option<String>,
    /// The header of a column that is not to be read.
    #[serde(default)]
    ignore: Vec<String>,
    /// The encoding of a text file that is not Unicode, such as `windows-1252`.
    encoding: Option<String>,
    /// Accepts new rows whose time has passed. They go out at once.
    #[serde(default)]
    allow_past: bool,
    /// Makes the pending posts of this batch match the file.
    batch: Option<String>,
    /// Lets a file with no rows empty its batch.
    #[serde(default)]
    confirm: bool,
    /// Shows what would change, but stores nothing.
    #[serde(default)]
    dry_run: bool,
}

/// The content of a CSV, TSV, xlsx, JSON or JSON Lines file.
#[derive(ToSchema)]
#[schema(value_type = String, format = Binary)]
struct Sheet(#[expect(dead_code, reason = "the type only describes the body")] Vec<u8>);

/// Import a spreadsheet
///
/// All its rows are stored, or none.
#[utoipa::path(
    post, path = "/v1/posts/import", tag = "posts", params(ImportOptions),
    request_body(content = inline(Sheet), content_type = "application/octet-stream"),
    responses((status = 200, body = ImportReport, description = "What was done."))
)]
async fn import_posts(
    door: Door,
    Query(query): Query<ImportOptions>,
    RawBody(file): RawBody,
) -> Answer {
    let mut layout = Layout {
        sheet: query.sheet,
        ignore: query.ignore,
        ..Layout::default()
    };
    if let Some(columns) = &query.columns {
        layout.columns = columns.split(',').map(String::from).collect();
    }
    for text in &query.map {
        layout.map.push(
            import::mapping(text).map_err(|problem| Problem::invalid(problem).within("`map`"))?,
        );
    }
    if let Some(name) = &query.encoding {
        let encoding = import::encoding(name)
            .map_err(|problem| Problem::invalid(problem).within("`encoding`"))?;
        layout.encoding = Some(encoding);
    }
    let options = Options {
        channel: query.channel,
        date_order: query.date_order,
        overflow: query.overflow,
        format: query.format,
        allow_past: query.allow_past,
        dry_run: query.dry_run,
        allow_empty: query.confirm,
        batch: query.batch,
        ..Options::new(door.channels().settings.zone(query.timezone.as_deref())?)
    };
    let import = ImportPosts {
        content: Box::new(Cursor::new(file)),
        layout,
        options,
        on_progress: Box::new(|_| {}),
    };
    reply::ok(door.call(import).await?)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct ExportSelection {
    /// Only posts in this status.
    status: Option<Status>,
    /// Only this channel's posts.
    channel: Option<String>,
}

/// Export posts as CSV
#[utoipa::path(
    get, path = "/v1/posts/export", tag = "posts", params(ExportSelection),
    responses((status = 200, body = String, content_type = "text/csv", description = "All the matching posts."))
)]
async fn export_posts(door: Door, Query(selection): Query<ExportSelection>) -> Answer {
    let filter = Filter {
        status: selection.status,
        channel: selection.channel,
        ..Filter::default()
    };
    let pages = door.call(ReadAllPosts(filter)).await?;
    // A page is read only when the client has taken the one before. An error breaks the reply off.
    let header = stream::iter([Ok(export::csv_header())]);
    let body = Body::from_stream(header.chain(stream::try_unfold(pages, next_rows)));
    Ok(([(CONTENT_TYPE, "text/csv; charset=utf-8")], body).into_response())
}

async fn next_rows(mut pages: PostPages) -> ak::Result<Option<(Vec<u8>, PostPages)>> {
    let posts = pages.next().await?;
    Ok(posts.map(|posts| (export::csv_rows(posts, Secrets::Redacted), pages)))
}
