//! What came of a step, in terms that hold for every transport.

use std::time::Duration;

use bytes::Bytes;
use serde_json::Value;

use crate::model::delivery::memory::Remote;

/// A driver's account of one step.
#[derive(Debug)]
pub struct Answer {
    pub verdict: Verdict,
    /// What the service said, or what went wrong. Its start is recorded, without the channel's secrets.
    pub text: Bytes,
    /// The reply's HTTP status, if it had one. It is only recorded.
    pub http_status: Option<u16>,
    /// How long the lane must pause before its next step.
    pub wait: Option<Duration>,
    /// The channel's new state, whatever the verdict. With `None` it stays as it is.
    pub state: Option<Value>,
    /// What fell short although the post is done. The published post keeps it as its error.
    pub warning: Option<String>,
}

/// What a step means for its post and its lane.
#[derive(Debug)]
pub enum Verdict {
    /// The message is out, or has been deleted.
    Done(Option<Remote>),
    /// The message needs another step, which starts from this checkpoint.
    GoOn(Value),
    /// The service wants fewer requests. The lane pauses, and no attempt is used.
    RateLimited,
    /// The service may be down. If it is, the post waits and uses no attempt.
    Down(Down),
    /// The service is up and did not take the message. The post is tried again while it has attempts.
    Refused,
    /// Like `Refused`, but the answer does not show that the service is up.
    Failed,
    /// The service will never take this message, so the post fails at once.
    Rejected,
    /// The destination no longer exists, so the post fails at once.
    Gone,
    /// Like `Gone`, at a service that punishes callers who go on. The lane's other posts fail with no request.
    Closed,
    /// The message that was to be deleted is not there.
    Missing,
    /// The message may or may not be out.
    Unknown,
    /// Nothing left, because this process ran out of files, memory or ports.
    Exhausted,
    /// Nothing left, and nothing ever can for this post.
    Unsendable,
}

/// What speaks for an outage.
#[derive(Clone, Copy, Debug)]
pub enum Down {
    /// Nothing reached the service.
    Unreachable,
    /// The service said that it is unavailable.
    Unavailable,
    /// The service had an error, which this post may have caused.
    ServerError,
}

impl Answer {
    /// An answer that asks for no wait and leaves the channel's state as it is.
    pub fn new(verdict: Verdict, text: impl Into<Bytes>) -> Self {
        Self {
            verdict,
            text: text.into(),
            http_status: None,
            wait: None,
            state: None,
            warning: None,
        }
    }
}
