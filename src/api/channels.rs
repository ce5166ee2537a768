//! `/v1/channels`. Channels are added in the config, since they hold secrets and name files and variables.

use std::sync::Arc;

use ak::requests::{ChannelView, Interruption, ListChannels, TestChannel};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::publishing::PublishedPost;
use super::reply;
use crate::handling::{Answer, App, Door, Path};

pub fn routes() -> OpenApiRouter<Arc<App>> {
    OpenApiRouter::new()
        .routes(routes!(list_channels))
        .routes(routes!(test_channel))
}

/// The configured channels, by name.
#[derive(Serialize, ToSchema)]
struct ChannelList {
    channels: Vec<ChannelView>,
}

/// List the channels
#[utoipa::path(
    get, path = "/v1/channels", tag = "channels",
    responses((status = 200, body = ChannelList, description = "Each channel, with how it is doing."))
)]
async fn list_channels(door: Door) -> Answer {
    let channels = door.call(ListChannels).await?;
    reply::ok(ChannelList { channels })
}

/// Send a test post to a channel
///
/// The post gets one attempt. The answer is 502 if that fails.
#[utoipa::path(
    post, path = "/v1/channels/{name}/test", tag = "channels",
    params(("name" = String, Path, description = "The channel's name.")),
    responses((status = 200, body = PublishedPost, description = "The channel works."))
)]
async fn test_channel(door: Door, Path(name): Path<String>) -> Answer {
    let interruption = Interruption::never();
    let publication = door
        .call(TestChannel {
            name,
            key: None,
            interruption,
        })
        .await?;
    reply::ok(PublishedPost::from(publication))
}
