//! What the registry and its nodes ask of the queue. Programs talk to the registry instead: see [`crate::dag`].

use std::sync::Arc;

use actix::Message;
use jiff::Timestamp;
use serde_json::Value;

use crate::model::error::Result;
use crate::model::job::{JobId, JobRecord, LogLine, Request, StoredJob, TaskRow};
use crate::model::owner::Lease;
use crate::model::post::{NewPost, PostId};

/// To the registry: apply stored requests and deadlines, and take up due jobs if `as_daemon`.
#[derive(Clone, Copy, Debug, Message)]
#[rtype("()")]
pub struct Look {
    pub as_daemon: bool,
    pub reason: super::Reason,
}

/// Save the changes of several jobs. The answer names those that this process no longer owns.
#[derive(Clone, Debug, Message)]
#[rtype("Result<(Lease, Vec<JobId>)>")]
pub struct Commit(pub Arc<Vec<JobChange>>);

#[derive(Debug)]
pub struct JobChange {
    pub record: JobRecord,
    pub write: JobWrite,
    pub keep_ownership: bool,
    pub tasks: Vec<TaskRow>,
    pub log: Vec<LogLine>,
    /// Queued in the same transaction as the completion of the nodes that made them.
    pub posts: Vec<NewPost>,
    /// The stored requests that these changes answer.
    pub requests: Vec<i64>,
}

#[derive(Debug, Default)]
pub enum JobWrite {
    #[default]
    Update,
    /// With the definition as JSON, and the context.
    Create(Arc<str>, Arc<Value>),
    /// A retry: this definition and these tasks replace the stored ones.
    Rewrite(Arc<str>, Arc<Value>),
}

/// Take up to `limit` due jobs, none of those in `except`, and fetch the requests for this process's jobs.
#[derive(Debug, Message)]
#[rtype("Result<Claimed>")]
pub struct ClaimJobs {
    pub limit: usize,
    pub except: Vec<String>,
    /// The owner that `except` was worked out under. If this process has since rejoined as another, nothing is claimed.
    pub as_owner: Option<crate::model::owner::OwnerId>,
}

#[derive(Debug)]
pub struct Claimed {
    pub lease: Lease,
    pub jobs: Vec<StoredJob>,
    pub requests: Vec<(JobId, i64, Request)>,
    pub next_wake: Option<Timestamp>,
    /// Another process owns a job.
    pub contested: bool,
}

/// Take a job if nobody owns it. Otherwise leave `request` for its owner, and answer `None`.
#[derive(Debug, Message)]
#[rtype("Result<Option<(Lease, StoredJob)>>")]
pub struct AcquireJob {
    pub id: JobId,
    pub request: Option<Request>,
}

#[derive(Debug, Message)]
#[rtype("Result<StoredJob>")]
pub struct LoadJob(pub JobId);

/// A job's record, and some of its log lines after the one numbered `after`.
#[derive(Debug, Message)]
#[rtype("Result<(JobRecord, Vec<LogLine>)>")]
pub struct ReadJobLog {
    pub id: JobId,
    pub after: i64,
}

#[derive(Clone, Debug, Default, Message)]
#[rtype("Result<Vec<JobRecord>>")]
pub struct ListJobs {
    pub among: Among,
    pub name: Option<String>,
    /// Keys of the context and the values that they must have, as text.
    pub context: Vec<(String, String)>,
    pub skip: usize,
    pub limit: Option<usize>,
}

/// Which jobs, and in which order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Among {
    /// Oldest first.
    #[default]
    Registry,
    /// Those with a node that waits for approval, oldest first.
    Waiting,
    /// The failed ones in the registry, latest first.
    Failed,
    /// Those that have ended, latest first.
    History,
}

/// The posts of a job that are due and have had no attempt.
#[derive(Debug, Message)]
#[rtype("Result<Vec<PostId>>")]
pub struct DuePostsOf(pub JobId);

#[derive(Debug, Message)]
#[rtype("Result<Option<PostId>>")]
pub struct PostWithKey(pub String);

/// Record that `job` has had `keys` at an `unseen` node. Asking again gives the same answer.
#[derive(Debug, Message)]
#[rtype("Result<Sifted>")]
pub struct Sift {
    pub job: JobId,
    /// A digest of the DAG's name and the node's.
    pub scope: i64,
    pub keys: Vec<i64>,
    /// A first run only takes note, and its note stands whatever becomes of the job.
    pub baseline: bool,
}

#[derive(Debug)]
pub struct Sifted {
    pub first_run: bool,
    /// Those of the keys that another successful or live job has had.
    pub seen: std::collections::HashSet<i64>,
}

/// Remove some of the jobs that left the registry and ended by `ended_by`. Send it until it answers 0.
#[derive(Clone, Debug, Message)]
#[rtype("Result<u64>")]
pub struct PruneJobs {
    pub ended_by: Timestamp,
}
