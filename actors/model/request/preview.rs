//! What a dry run shows.

use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;

use super::post::{PostRequest, Reach};
use crate::model::channel::Channels;
use crate::model::error::Result;

/// A post as it would go out. Nothing was stored or sent.
#[derive(Clone, Debug, Serialize, ToSchema)]
#[schema(as = PostPreview)]
pub struct Preview {
    /// Always true.
    pub dry_run: bool,
    pub channel: String,
    pub body: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// It is left out for a post that would go now.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scheduled_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timezone: Option<String>,
    /// The text of each message. It is left out unless the post would be split.
    #[serde(skip_serializing_if = "is_one_message")]
    pub parts: Vec<String>,
}

fn is_one_message(parts: &[String]) -> bool {
    parts.len() <= 1
}

impl PostRequest {
    /// Checks the request as [`admit`](Self::admit) does, and shows each of its posts. It needs no store.
    pub fn preview(
        self,
        channels: &Channels,
        reach: Reach,
        now: Timestamp,
    ) -> Result<Vec<Preview>> {
        let has_time = self.has_time();
        let mut previews = Vec::new();
        for post in self.admit(channels, reach, now)? {
            let messages = match channels.kind_of(&post.target) {
                Some(kind) => kind.messages(&post.content),
                None => Vec::new(),
            };
            let parts = messages.into_iter().map(String::from).collect();
            previews.push(Preview {
                dry_run: true,
                channel: post.target.channel,
                body: post.content.body,
                title: post.content.details.title,
                scheduled_at: has_time.then_some(post.scheduled_at),
                timezone: post.zone,
                parts,
            });
        }
        Ok(previews)
    }
}
