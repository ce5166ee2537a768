//! What a driver does, and what it is handed for that.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use super::answer::{Answer, Verdict};
use crate::model::channel::Destination;
use crate::model::delivery::memory::Remote;
use crate::model::post::{Details, PostId};
use crate::model::time::clock::Clock;
use crate::outbound::Outbound;

/// Sends to one channel. [`Kind::open`](crate::model::channel::kind::Kind::open) makes it from the channel's keys.
///
/// A driver is made anew at any time and in any process, so whatever it must remember goes into its [`Answer`].
pub trait Driver: Send + Sync + 'static {
    /// What [`prepare`](Self::prepare) hands to [`send`](Self::send), such as an HTTP request.
    type Prepared: Send + 'static;

    /// Does the next step's work on the text, with no I/O. For a large post it runs on another thread, and for a
    /// post that may have crashed the process it first runs in the sandbox. An error fails the post for good.
    fn prepare(&self, message: &Message<'_>) -> Result<Self::Prepared, Unsendable>;

    /// Carries out the step, within the destination's `timeout`.
    fn send(&self, prepared: Self::Prepared, step: &Step) -> impl Future<Output = Answer>;

    /// Whether the next step of the message `part` lets readers see it. Only such a step can have an unknown
    /// outcome. Any other, such as an upload or a login, is simply done again.
    fn is_publishing(&self, _details: &Details, _part: u32, _saved: &Saved) -> bool {
        true
    }

    /// Deletes one message. It is called only if the kind's profile says `retracts`, and may be called again after a
    /// crash. It has no checkpoint.
    fn retract(&self, _what: &Retraction, _step: &Step) -> impl Future<Output = Answer> {
        async { Answer::new(Verdict::Rejected, "this kind cannot delete a message") }
    }
}

/// Why no step can be made of a message, now or later.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unsendable(pub String);

/// What a driver's earlier answers have stored. Each is null at first, and again after the channel's keys change.
#[derive(Clone, Debug, Default)]
pub struct Saved {
    /// From the last [`Verdict::GoOn`] for this message.
    pub checkpoint: Value,
    /// From the last [`Answer::state`] for this channel.
    pub state: Value,
}

/// One message of a post.
#[derive(Clone, Copy, Debug)]
pub struct Message<'a> {
    pub id: &'a PostId,
    pub text: &'a str,
    /// Only the first message of a post has it.
    pub title: Option<&'a str>,
    pub details: &'a Details,
    pub scheduled_at: Timestamp,
    pub now: Timestamp,
    /// Which message of the post this is, from 0.
    pub part: u32,
    /// The post's messages before this one.
    pub earlier: &'a [Remote],
    pub saved: &'a Saved,
}

impl Message<'_> {
    /// A key that is the same each time that this message is sent.
    pub fn idempotency_key(&self) -> String {
        format!("{}-{}", self.id, self.part)
    }
}

/// One message to delete.
#[derive(Debug)]
pub struct Retraction {
    pub remote: Remote,
    /// The id of the post's first message.
    pub first_id: String,
    pub details: Details,
}

/// What a step may use.
pub struct Step {
    pub to: Arc<Destination>,
    pub saved: Saved,
    pub outbound: Outbound,
    pub clock: Clock,
    /// The post's URL came from an API caller, so it may reach only public addresses.
    pub public_only: bool,
}
