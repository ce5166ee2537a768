//! What a list of jobs says about each, besides its record.

use crate::model::json::Json;

/// What tells a job from the other runs of its DAG, and what its status leaves unsaid.
#[derive(Clone, Debug, Default)]
pub struct JobSummary {
    /// Its context without credentials, unless that is large.
    pub context: Option<Json>,
    /// The worst thing that happened without failing the job.
    pub setback: Option<Setback>,
}

/// Why a job that is `done` may not have had its effect. The worst comes last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Setback {
    /// Some items of a `for_each` were rejected, and others went on.
    PartlyRejected,
    Rejected,
    TimedOut,
    /// One of its posts has met an error, and is still queued.
    PostRetrying,
    /// Its `on_complete` failed.
    HookFailed,
    PostFailed,
}
