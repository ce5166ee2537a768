//! The routes that show and change stored posts.

use std::sync::Arc;

use ak::model::post::entry::{Entry, Secrets};
use ak::model::post::search::Search;
use ak::model::post::{PostId, Status};
use ak::model::time::period;
use ak::model::time::when;
use ak::requests::{
    CancelPost, EditPost, Filter, GetPost, ListPostPage, PostEdit, PostView, PrunePosts,
    RemovePost, RetractPost, RetryFailedPosts, RetryPost,
};
use http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::paging::Limit;
use super::reply;
use crate::handling::{Answer, App, Door, Json, Path, Problem, Query};

pub fn routes() -> OpenApiRouter<Arc<App>> {
    OpenApiRouter::new()
        .routes(routes!(list_posts))
        .routes(routes!(get_post, edit_post, cancel_post))
        .routes(routes!(remove_post))
        .routes(routes!(retry_post))
        .routes(routes!(retract_post))
        .routes(routes!(retry_failed_posts))
        .routes(routes!(prune_posts))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct PostSelection {
    /// Only posts in this status.
    status: Option<Status>,
    /// Only this channel's posts.
    channel: Option<String>,
    /// Only posts with all these words, in any letter case, in their title, body or key.
    search: Option<String>,
    /// Only posts scheduled from this day or time on.
    from: Option<String>,
    /// Only posts scheduled up to the end of this day, or before this time.
    to: Option<String>,
    /// How many at most.
    #[serde(default)]
    #[param(value_type = usize, required = false, minimum = 1, maximum = 1000, default = 100)]
    limit: Limit,
    /// The `next_cursor` of the page before.
    cursor: Option<String>,
}

/// Some posts, in scheduled order.
#[derive(Serialize, ToSchema)]
struct PostPage {
    entries: Vec<Entry>,
    /// It is null on the last page. A page of large posts, or of a search, may hold fewer than `limit`.
    #[schema(required)]
    next_cursor: Option<String>,
}

/// List posts
#[utoipa::path(
    get, path = "/v1/posts", tag = "posts", params(PostSelection),
    responses((status = 200, body = PostPage, description = "One page."))
)]
async fn list_posts(door: Door, Query(selection): Query<PostSelection>) -> Answer {
    let after = match selection.cursor {
        Some(cursor) => Some(
            cursor
                .parse()
                .map_err(|problem| Problem::new(StatusCode::BAD_REQUEST, problem))?,
        ),
        None => None,
    };
    let zone = door.channels().settings.zone(None)?;
    let during = period::between(
        selection.from.as_deref(),
        selection.to.as_deref(),
        &zone,
        door.now(),
    )?;
    let filter = Filter {
        status: selection.status,
        channel: selection.channel,
        limit: Some(selection.limit.0 as u64),
        after,
        during,
        search: selection.search.as_deref().and_then(Search::new),
        ..Filter::default()
    };
    let page = door.call(ListPostPage(filter)).await?;
    reply::ok(PostPage {
        next_cursor: page.next_cursor().map(|cursor| cursor.to_string()),
        entries: page
            .posts
            .into_iter()
            .map(|post| Entry::new(post, Secrets::Redacted))
            .collect(),
    })
}

/// Show a post
#[utoipa::path(
    get, path = "/v1/posts/{id}", tag = "posts",
    params(("id" = String, Path, description = "The post's id.")),
    responses((status = 200, body = PostView, description = "The post, with its attempts."))
)]
async fn get_post(door: Door, Path(id): Path<PostId>) -> Answer {
    reply::ok(PostView::from(door.call(GetPost(id)).await?))
}

/// Change a pending or failed post
#[utoipa::path(
    patch, path = "/v1/posts/{id}", tag = "posts",
    params(("id" = String, Path, description = "The post's id.")),
    request_body = PostEdit,
    responses((status = 200, body = Entry, description = "The post as it now is."))
)]
async fn edit_post(door: Door, Path(id): Path<PostId>, Json(edit): Json<PostEdit>) -> Answer {
    edit.check()?;
    let post = door
        .call(EditPost {
            id,
            edit,
            seen: None,
        })
        .await?;
    reply::ok(Entry::new(post, Secrets::Redacted))
}

/// Cancel a post
///
/// The answer is 409 if the post has gone out, or may have.
#[utoipa::path(
    delete, path = "/v1/posts/{id}", tag = "posts",
    params(("id" = String, Path, description = "The post's id.")),
    responses((status = 204, description = "The post will not be sent."))
)]
async fn cancel_post(door: Door, Path(id): Path<PostId>) -> Answer {
    door.call(CancelPost(id)).await?;
    reply::no_content()
}

/// Delete a post's record
///
/// Any messages that have gone out stay where they are.
#[utoipa::path(
    post, path = "/v1/posts/{id}/remove", tag = "posts",
    params(("id" = String, Path, description = "The post's id.")),
    responses((status = 204, description = "The record is gone."))
)]
async fn remove_post(door: Door, Path(id): Path<PostId>) -> Answer {
    door.call(RemovePost(id)).await?;
    reply::no_content()
}

/// Give a failed post a fresh run of attempts
#[utoipa::path(
    post, path = "/v1/posts/{id}/retry", tag = "posts",
    params(("id" = String, Path, description = "The post's id.")),
    responses((status = 200, body = PostView, description = "The post, which is due again."))
)]
async fn retry_post(door: Door, Path(id): Path<PostId>) -> Answer {
    door.call(RetryPost(id.clone())).await?;
    get_post(door, Path(id)).await
}

/// A post whose messages have been deleted.
#[derive(Serialize, ToSchema)]
struct Retracted {
    id: PostId,
    /// How many messages there were.
    messages: usize,
}

/// Delete a published post's messages
///
/// The answer is 409 if the service does not allow that.
#[utoipa::path(
    post, path = "/v1/posts/{id}/retract", tag = "posts",
    params(("id" = String, Path, description = "The post's id.")),
    responses((status = 200, body = Retracted, description = "The messages are gone."))
)]
async fn retract_post(door: Door, Path(id): Path<PostId>) -> Answer {
    let messages = door.call(RetractPost(id.clone())).await?;
    reply::ok(Retracted { id, messages })
}

/// Which failed posts to retry.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct RetryOptions {
    /// Only this channel's.
    channel: Option<String>,
}

/// How many posts are due again.
#[derive(Serialize, ToSchema)]
struct Retried {
    retried: u64,
}

/// Retry every failed post
#[utoipa::path(
    post, path = "/v1/posts/retry-failed", tag = "posts",
    request_body = RetryOptions,
    responses((status = 200, body = Retried, description = "They are due again."))
)]
async fn retry_failed_posts(door: Door, Json(options): Json<RetryOptions>) -> Answer {
    let channel = options.channel;
    let retried = door.call(RetryFailedPosts { channel }).await?;
    reply::ok(Retried { retried })
}

/// Which posts to remove.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct PruneOptions {
    /// How long ago they must have ended, such as `30d`.
    older_than: String,
}

/// How many posts were removed.
#[derive(Serialize, ToSchema)]
struct Pruned {
    pruned: u64,
}

/// Remove published and failed posts
#[utoipa::path(
    post, path = "/v1/posts/prune", tag = "posts",
    request_body = PruneOptions,
    responses((status = 200, body = Pruned, description = "They are gone."))
)]
async fn prune_posts(door: Door, Json(options): Json<PruneOptions>) -> Answer {
    let older_than = when::duration(&options.older_than)?;
    let pruned = door.call(PrunePosts { older_than }).await?;
    reply::ok(Pruned { pruned })
}
