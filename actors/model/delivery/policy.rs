//! A channel's choices about trying again.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// How long to wait between attempts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Backoff {
    /// Try again in the next pass.
    #[default]
    None,
    Exponential,
}

/// What to do with a post that may or may not have arrived.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum UnknownOutcome {
    /// Risk a repeat.
    #[default]
    Resend,
    /// Risk a gap: fail the post, for a person to check.
    Hold,
}

#[derive(Clone, Copy, Debug)]
pub struct Policy {
    pub max_attempts: u32,
    pub backoff: Backoff,
    pub unknown_outcome: UnknownOutcome,
    /// How long the destination may be down before its posts fail. With zero, every error uses an attempt.
    pub patience: Duration,
}
