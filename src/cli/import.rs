//! `queue import`.

use std::path::PathBuf;
use std::time::Duration;

use ak::import::{self, Change, Layout, Mapping, Options, Summary};
use ak::model::draft::Overflow;
use ak::model::post::{NewPost, PostId};
use ak::model::text::excerpt;
use ak::model::time::when::{self, DateOrder};
use encoding_rs::Encoding;
use indicatif::ProgressBar;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;
use serde_json::json;

use super::output::{count, table};
use super::post_flags::Format;
use super::{Session, choice, input};
use crate::failure::Result;

const PREVIEW_ROWS: usize = 200;
const PREVIEW_BODY_BYTES: usize = 256 << 10;
const BODY_EXCERPT_CHARS: usize = 60;
const SPINNER_TICK: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
#[command(
    after_help = "Each row has channel, body and scheduled_at, and may have title, webhook_url \
    and key.\n\n\
    Example:\n  ak content queue import march.xlsx --batch march --tz Europe/Berlin --dry-run"
)]
pub struct Args {
    /// CSV, TSV, xlsx, JSON or JSON Lines; - is standard input
    file: PathBuf,
    /// The channel of rows that name none
    #[arg(long)]
    channel: Option<String>,
    /// The URL of rows whose channel is a kind and that have none
    #[arg(long, value_name = "URL")]
    webhook_url: Option<String>,
    /// The zone of times that name none [default: the config's, else the system's]
    #[arg(long, value_name = "ZONE")]
    tz: Option<String>,
    /// How to read a date such as 01/03/2027 [default: as the other rows show]
    #[arg(long, ignore_case = true)]
    #[arg(value_parser = choice::of::<DateOrder>())]
    date_order: Option<DateOrder>,
    /// What to do with text that is too long [default: refuse]
    #[arg(long, ignore_case = true)]
    #[arg(value_parser = choice::of::<Overflow>())]
    overflow: Option<Overflow>,
    /// Whether bodies are Markdown [default: markdown]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// The workbook's sheet, by name or number [default: the one that has posts]
    #[arg(long)]
    sheet: Option<String>,
    /// Read a field from the column with this header, such as body=Caption; may be repeated
    #[arg(long, value_name = "FIELD=HEADER", value_parser = import::mapping)]
    map: Vec<Mapping>,
    /// The encoding of a text file that is not Unicode, such as windows-1252
    #[arg(long, value_name = "NAME", value_parser = encoding)]
    encoding: Option<&'static Encoding>,
    /// Accept new rows whose time has passed; they go out at once
    #[arg(long)]
    allow_past: bool,
    /// Make the pending posts of this batch match the file, removing those that it no longer has
    #[arg(long, value_name = "NAME")]
    batch: Option<String>,
    /// Show what would change; store nothing
    #[arg(long)]
    dry_run: bool,
}

fn encoding(name: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(name.as_bytes())
        .ok_or("use a name like windows-1252, windows-1251 or shift_jis")
}

pub async fn run(args: Args, session: &Session) -> Result {
    let settings = session.home.settings()?;
    let zone = settings.zone(args.tz.as_deref())?;
    let source = input::open(&args.file)?;
    let layout = Layout {
        sheet: args.sheet,
        map: args.map,
        encoding: args.encoding,
    };
    let options = Options {
        channel: args.channel,
        webhook_url: args.webhook_url,
        zone: zone.clone(),
        date_order: args.date_order,
        overflow: args.overflow,
        plain: args.format == Some(Format::Plain),
        allow_past: args.allow_past,
        dry_run: args.dry_run,
        allow_empty: session.yes,
        batch: args.batch,
        file: args.file.canonicalize().ok().filter(|path| path.is_file()),
        from_api: false,
    };

    let mut preview = if args.dry_run {
        Some(Preview::default())
    } else {
        None
    };
    let spinner = spinner(session);
    let on_changes = |changes: &[Change]| {
        spinner.inc(changes.len() as u64);
        spinner.set_message(format!("Importing: {} posts", spinner.position()));
        if let Some(preview) = &mut preview {
            preview.record(changes);
        }
    };
    let read_rows = move |rows: &mut import::RowSink<'_>| import::read(source, &layout, rows);
    let ak = session.open_with(settings).await?;
    let summary = ak.import(read_rows, options, on_changes).await;
    spinner.finish_and_clear();
    ak.stop().await?;
    print_summary(summary?, preview, &zone, session)
}

/// A sign of progress, which draws only on a terminal.
fn spinner(session: &Session) -> ProgressBar {
    let spinner = if session.out.shows_notes() {
        ProgressBar::new_spinner()
    } else {
        ProgressBar::hidden()
    };
    spinner.enable_steady_tick(SPINNER_TICK);
    spinner
}

/// Prints what the import did. Only a dry run has a `preview`.
fn print_summary(
    summary: Summary,
    preview: Option<Preview>,
    zone: &TimeZone,
    session: &Session,
) -> Result {
    let Summary {
        added,
        updated,
        existing,
        removed,
        skipped,
        left_over,
    } = summary;
    let mut data = json!({
        "added": added,
        "updated": updated,
        "existing": existing,
        "removed": removed,
        "skipped": skipped,
        "dry_run": preview.is_some(),
    });
    let mut text =
        format!("{added} added, {updated} updated, {existing} already there, {removed} removed.");
    if skipped > 0 {
        text += &format!(" {skipped} skipped for their status.");
    }
    if let Some(Preview { mut rows }) = preview {
        rows.sort_by_key(|row| row.scheduled_at);
        data["preview"] = json!(rows);
        text = format!("Dry run, nothing stored: {text}");
        if !rows.is_empty() {
            let table = table(rows.iter().map(|row| row.cells(zone)));
            text = format!("{table}\n{text}");
        }
    }
    session.out.done("content.queue_import", data, || text)?;
    if left_over > 0 {
        session.out.warn(format!(
            "{} from an earlier import of this file stayed queued; `ak content queue cancel` \
             removes one, and --batch NAME keeps a queue matched to its file",
            count(left_over, "pending post")
        ));
    }
    Ok(())
}

/// The first posts that a dry run would add or update.
#[derive(Default)]
struct Preview {
    rows: Vec<PreviewRow>,
}

impl Preview {
    fn record(&mut self, changes: &[Change]) {
        for change in changes {
            match change {
                Change::Add(post) => self.push(Action::Add, post),
                Change::Update(post) => self.push(Action::Update, post),
                Change::Adopt(_) | Change::Remove(..) => {}
            }
        }
        // A new post that replaces a removed one is shown as an update.
        for change in changes {
            if let Change::Remove(_, Some(replacement)) = change {
                for row in &mut self.rows {
                    if row.id == *replacement {
                        row.action = Action::Update;
                    }
                }
            }
        }
    }

    fn push(&mut self, action: Action, post: &NewPost) {
        if self.rows.len() < PREVIEW_ROWS {
            self.rows.push(PreviewRow::new(action, post));
        }
    }
}

#[derive(Clone, Copy, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
enum Action {
    Add,
    Update,
}

#[derive(Serialize)]
struct PreviewRow {
    #[serde(skip)]
    id: PostId,
    action: Action,
    channel: String,
    scheduled_at: Timestamp,
    title: Option<String>,
    body: String,
}

impl PreviewRow {
    fn new(action: Action, post: &NewPost) -> Self {
        let whole_body = &post.content.body;
        let body = if whole_body.len() > PREVIEW_BODY_BYTES {
            let end = whole_body.floor_char_boundary(PREVIEW_BODY_BYTES);
            format!("{}…", &whole_body[..end])
        } else {
            whole_body.clone()
        };
        Self {
            id: post.id.clone(),
            action,
            channel: post.target.channel.clone(),
            scheduled_at: post.scheduled_at,
            title: post.content.details.title.clone(),
            body,
        }
    }

    fn cells(&self, zone: &TimeZone) -> [String; 4] {
        [
            self.action.to_string(),
            when::local(self.scheduled_at, zone),
            self.channel.clone(),
            excerpt(&self.body, BODY_EXCERPT_CHARS),
        ]
    }
}
