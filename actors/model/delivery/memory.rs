//! What is stored between the steps of a driver: about a post, about its messages, and about a channel.
//!
//! Each of these notes the digest of the channel's set-up, because it means nothing under another.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::time::clock::Moment;

/// How long a lane makes no request after its destination was found closed.
pub const CLOSED_FOR: Duration = Duration::from_secs(3600);

/// How far the sending of one message has come.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    pub setup: i64,
    /// How many steps the message has taken.
    pub steps: u32,
    /// What the driver needs to go on, such as the id of an upload.
    pub value: Value,
}

/// What a driver keeps for all the posts of a channel, such as a session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChannelState {
    pub setup: i64,
    pub value: Value,
}

/// The finding that a destination is gone, and that its service punishes those who go on calling it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Closure {
    pub setup: i64,
    pub found_at: Timestamp,
    pub error: String,
}

impl Closure {
    /// Whether it still keeps requests from a destination with the digest `setup`.
    pub fn holds(&self, setup: i64, now: Timestamp) -> bool {
        self.setup == setup && (self.found_at..self.found_at.plus(CLOSED_FOR)).contains(&now)
    }
}

/// What a lane's row holds for its driver.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LaneMemory {
    pub state: Option<Box<ChannelState>>,
    pub closure: Option<Box<Closure>>,
}

/// How a service refers to a message that it has.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Remote {
    /// The id, which users are shown.
    pub id: String,
    /// Whatever else the driver needs to find the message again, such as its thread. It is null if there is nothing,
    /// or if an earlier version sent the message.
    pub address: Value,
    /// The message has reached only some of its readers, so the post's next part is the same message again.
    pub is_partial: bool,
}

/// What is stored of a [`Remote`] besides its id.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RemoteDetails {
    pub setup: i64,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub address: Value,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_partial: bool,
}
