//! What is wrong with ak or around it. Every interface shows this one judgement.

use std::fmt;

use serde::Serialize;

/// Something that an operator should know.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, utoipa::ToSchema)]
pub struct Concern {
    pub kind: ConcernKind,
    /// Whether ak itself cannot work. Only that makes it unhealthy.
    pub is_fault: bool,
    /// The cause, and then the next step.
    pub text: String,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    strum::IntoStaticStr,
    strum::VariantArray,
    utoipa::ToSchema,
)]
/// What a [`Concern`] is about.
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ConcernKind {
    /// It cannot be written, or does not answer.
    Store,
    /// One is frozen or stalled, or cannot save its work.
    Daemon,
    /// Work is due, and nothing is running that would do it.
    NoScheduler,
    ChannelDown,
    /// It waits for its rate limit.
    ChannelPaused,
    ChannelUnresolvable,
    JobCannotRun,
    ScheduleFailing,
    PostsLate,
}

impl Concern {
    pub fn new(kind: ConcernKind, text: impl fmt::Display) -> Self {
        let is_fault = matches!(
            kind,
            ConcernKind::Store | ConcernKind::Daemon | ConcernKind::NoScheduler
        );
        Self {
            kind,
            is_fault,
            text: text.to_string(),
        }
    }
}
