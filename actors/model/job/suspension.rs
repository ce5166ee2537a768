//! Why a task that has begun neither runs nor has ended.

use serde::{Deserialize, Serialize};

/// The error of a task whose wait for a person ran out. It is stored, and found again by this text.
pub const TIMED_OUT: &str = "nobody decided before its timeout";

/// What a suspended task waits for. It is stored with the task, as JSON.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum Suspension {
    /// An attempt has failed, and the next is due at the task's `wake_at`.
    #[strum(to_string = "its next attempt")]
    RetryDelay,
    /// A person is to approve or reject the task's message.
    #[strum(to_string = "approval")]
    Approval,
}

impl Suspension {
    /// Whether the wait ends without anything from outside ak. The task is then shown as pending and its job as
    /// running. Otherwise both are shown as waiting.
    pub fn ends_by_itself(&self) -> bool {
        match self {
            Self::RetryDelay => true,
            Self::Approval => false,
        }
    }

    /// Whether the node's kind asked for the wait, and so decides what follows it. Such a wait is part of the node's
    /// work, and a retry of the job does not end it.
    pub fn is_asked_by_kind(&self) -> bool {
        *self != Self::RetryDelay
    }
}
