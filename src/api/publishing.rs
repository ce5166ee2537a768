//! The routes that make posts.

use std::sync::Arc;

use ak::model::post::entry::{Entry, Secrets};
use ak::model::request::Preview;
use ak::requests::{
    Interruption, PostRequest, PostView, Publication, PublishNow, QueuePosts, QueuePostsOnce,
    Queued, Submitted,
};
use http::{HeaderMap, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::reply;
use crate::handling::{Answer, App, Door, Json, Problem, Query, RawBody, parse_json};

const MAX_BATCH: usize = 1000;

pub fn routes() -> OpenApiRouter<Arc<App>> {
    OpenApiRouter::new()
        .routes(routes!(queue_post))
        .routes(routes!(queue_posts))
        .routes(routes!(publish_post))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct DryRun {
    /// Checks the request and shows what it would do, but stores and sends nothing.
    #[serde(default)]
    pub dry_run: bool,
}

/// A post that is in the queue.
#[derive(Serialize, ToSchema)]
struct QueuedPost {
    #[serde(flatten)]
    post: Entry,
    /// True if the key was taken, so that nothing was added and this is the earlier post.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    existing: bool,
}

impl From<Submitted> for QueuedPost {
    fn from(submitted: Submitted) -> Self {
        Self {
            post: Entry::new(submitted.post, Secrets::Redacted),
            existing: !submitted.is_new,
        }
    }
}

/// A post that is in the queue, or after a dry run one that would be.
#[derive(Serialize, ToSchema)]
#[serde(untagged)]
enum QueueResult {
    Queued(QueuedPost),
    Previewed(Preview),
}

/// The results of a request to queue posts, and the status that sums them up.
struct Results {
    status: StatusCode,
    bytes: usize,
    entries: Vec<QueueResult>,
}

impl From<Queued> for Results {
    fn from(queued: Queued) -> Self {
        let mut results = Self {
            status: StatusCode::OK,
            bytes: 0,
            entries: Vec::new(),
        };
        match queued {
            Queued::Stored(posts) => {
                for submitted in posts {
                    if submitted.is_new {
                        results.status = StatusCode::CREATED;
                    }
                    results.bytes += submitted.post.given.content.body.len();
                    results.entries.push(QueueResult::Queued(submitted.into()));
                }
            }
            Queued::Previewed(previews) => {
                for preview in previews {
                    results.bytes += preview.body.len();
                    results.entries.push(QueueResult::Previewed(preview));
                }
            }
        }
        results
    }
}

/// Queue a post
///
/// Without `scheduled_at`, the post is due at once.
#[utoipa::path(
    post, path = "/v1/posts", tag = "posts",
    params(DryRun, ("Idempotency-Key" = Option<String>, Header, description = "Sets `key`.")),
    request_body = PostRequest,
    responses(
        (status = 201, body = QueuedPost, description = "The post is on disk."),
        (status = 200, body = QueueResult, description = "Nothing was added, because the key is taken or this is a dry run."),
    )
)]
async fn queue_post(
    door: Door,
    Query(query): Query<DryRun>,
    headers: HeaderMap,
    Json(mut post): Json<PostRequest>,
) -> Answer {
    prepare_single(&mut post, &headers)?;
    post.dry_run |= query.dry_run;
    let mut results = Results::from(door.call(QueuePosts(vec![post])).await?);
    reply::sized(results.status, results.bytes, results.entries.pop()).await
}

pub fn idempotency_key(headers: &HeaderMap) -> Option<String> {
    let header = headers
        .get("idempotency-key")
        .filter(|key| !key.is_empty())?;
    Some(String::from_utf8_lossy(header.as_bytes()).into_owned())
}

/// Checks that `post` makes one post, and gives it the request's idempotency key.
fn prepare_single(post: &mut PostRequest, headers: &HeaderMap) -> Result<(), Problem> {
    if post.channel.0.len() > 1 {
        return Err(Problem::invalid(
            "it names several channels; use /v1/posts/batch",
        ));
    }
    let Some(header_key) = idempotency_key(headers) else {
        return Ok(());
    };
    if post.key.as_ref().is_some_and(|key| *key != header_key) {
        return Err(Problem::invalid(
            "`key` and Idempotency-Key differ; give one",
        ));
    }
    post.key = Some(header_key);
    Ok(())
}

/// Up to 1,000 posts. A bare array of them will do too.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewPosts<'a> {
    #[serde(borrow)]
    #[schema(value_type = Vec<PostRequest>, max_items = 1000)]
    entries: Vec<&'a RawValue>,
    /// Checks the posts and shows them, but stores nothing.
    #[serde(default)]
    dry_run: bool,
}

/// The posts of a batch, one for each channel of each entry.
#[derive(Serialize, ToSchema)]
struct QueueResults {
    entries: Vec<QueueResult>,
}

/// Queue several posts
///
/// All of them are stored, or none.
#[utoipa::path(
    post, path = "/v1/posts/batch", tag = "posts",
    params(
        DryRun,
        ("Idempotency-Key" = Option<String>, Header, description = "Gives each entry without a `key` this one, followed by `#` and its number. Another batch with this key is refused."),
    ),
    request_body = NewPosts,
    responses(
        (status = 201, body = QueueResults, description = "The posts are on disk."),
        (status = 200, body = QueueResults, description = "Nothing was added, because every key is taken or this is a dry run."),
    )
)]
async fn queue_posts(
    door: Door,
    Query(query): Query<DryRun>,
    headers: HeaderMap,
    RawBody(body): RawBody,
) -> Answer {
    let mut posts = ak::work_on(body.len(), move || parse_batch(&body)).await??;
    for post in &mut posts {
        post.dry_run |= query.dry_run;
    }
    let queued = match idempotency_key(&headers) {
        Some(key) => door.call(QueuePostsOnce { posts, key }).await?,
        None => door.call(QueuePosts(posts)).await?,
    };
    let Results {
        status,
        bytes,
        entries,
    } = queued.into();
    reply::sized(status, bytes, QueueResults { entries }).await
}

fn parse_batch(body: &[u8]) -> Result<Vec<PostRequest>, Problem> {
    let batch = if body.trim_ascii_start().starts_with(b"[") {
        NewPosts {
            entries: parse_json(body)?,
            dry_run: false,
        }
    } else {
        parse_json(body)?
    };
    if batch.entries.len() > MAX_BATCH {
        let refusal = format!("the batch is over the limit of {MAX_BATCH} posts");
        return Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, refusal));
    }
    let mut posts = Vec::new();
    for (entry, number) in batch.entries.into_iter().zip(1..) {
        let mut post: PostRequest = parse_json(entry.get().as_bytes())
            .map_err(|problem| problem.within(format_args!("row {number}")))?;
        post.dry_run |= batch.dry_run;
        posts.push(post);
    }
    Ok(posts)
}

/// A post that was wanted now.
#[derive(Serialize, ToSchema)]
pub struct PublishedPost {
    #[serde(flatten)]
    post: PostView,
    /// True if the key was taken, so that nothing was added and this is the earlier post.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    existing: bool,
}

impl From<Publication> for PublishedPost {
    fn from(publication: Publication) -> Self {
        Self {
            post: publication.report.into(),
            existing: !publication.is_new,
        }
    }
}

/// Send a post now
///
/// The post goes ahead of any backlog and gets one attempt. The answer comes when it has been published, or is a 502 if
/// it could not be.
#[utoipa::path(
    post, path = "/v1/posts/publish", tag = "posts",
    params(("Idempotency-Key" = Option<String>, Header, description = "Sets `key`.")),
    request_body = PostRequest,
    responses((status = 200, body = PublishedPost, description = "The post, with its attempt."))
)]
async fn publish_post(door: Door, headers: HeaderMap, Json(mut post): Json<PostRequest>) -> Answer {
    prepare_single(&mut post, &headers)?;
    let interruption = Interruption::never();
    let mut results = door.call(PublishNow { post, interruption }).await?;
    let publication = results.pop().transpose()?;
    reply::ok(publication.map(PublishedPost::from))
}
