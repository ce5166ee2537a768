//! What the registry and its nodes ask of the queue. Programs talk to the registry instead: see [`crate::dag`].

use std::sync::Arc;

use actix::Message;
use jiff::Timestamp;

use super::posts::SomePosts;
use crate::model::error::Result;
use crate::model::job::JobSummary;
use crate::model::job::{Capacity, JobId, JobRecord, LogLine, Parked, Request, StoredJob, TaskRow};
use crate::model::json::Json;
use crate::model::owner::{Lease, OwnerId};
use crate::model::post::{NewPost, PostId};
use crate::model::seen::ItemChanges;

/// To the registry: apply stored requests and deadlines, and take up due jobs if `as_daemon`.
#[derive(Clone, Copy, Debug, Message)]
#[rtype("()")]
pub struct CheckJobs {
    pub as_daemon: bool,
    pub reason: super::TickCause,
}

/// Save the changes of several jobs.
#[derive(Debug, Message)]
#[rtype("CommitReply")]
pub struct Commit {
    pub changes: Vec<JobChange>,
}

/// The answer to a [`Commit`].
#[derive(Debug)]
pub struct CommitReply {
    /// The sender gets its changes back, to act on them or to try again.
    pub changes: Vec<JobChange>,
    pub saved: Result<Saved>,
}

/// What a successful [`Commit`] found out.
#[derive(Debug)]
pub struct Saved {
    pub lease: Lease,
    /// The jobs that this process no longer owns. Their changes were not saved.
    pub lost: Vec<JobId>,
    /// A job was given up just as a request came for it, and so is due again.
    pub has_woken_job: bool,
}

/// Everything that has changed in one job since it was last saved.
#[derive(Clone, Debug)]
pub struct JobChange {
    pub record: JobRecord,
    pub write: JobWrite,
    pub keep_ownership: bool,
    pub tasks: Vec<TaskRow>,
    pub log: Vec<LogLine>,
    /// Queued in the same transaction as the completion of the nodes that made them.
    pub posts: Vec<NewPost>,
    /// What has become of the items of its `unseen` nodes.
    pub items: ItemChanges,
    /// The stored requests that these changes answer.
    pub requests: Vec<i64>,
}

/// What a [`JobChange`] does to the job's own row.
#[derive(Clone, Debug, Default)]
pub enum JobWrite {
    #[default]
    Update,
    Create(JobDefinition),
    /// A retry: this definition and the change's tasks replace the stored ones.
    Rewrite(JobDefinition),
}

/// What a job is started with.
#[derive(Clone, Debug)]
pub struct JobDefinition {
    /// The DAG, as JSON.
    pub spec: Arc<str>,
    pub context: Json,
}

/// Take up to `limit` jobs that are due or parked, and fetch the requests for this process's jobs.
///
/// It passes through the scheduler, the registry and the queue, so it also answers a [`CallRoll`](super::CallRoll).
#[derive(Debug, Default, Message)]
#[rtype("Result<Claimed>")]
pub struct ClaimJobs {
    pub limit: usize,
    pub capacity: Capacity,
    /// The ids of jobs to pass over.
    pub except: Vec<String>,
    /// The owner that `except` was worked out under. If this process has since rejoined as another, nothing is claimed.
    pub as_owner: Option<OwnerId>,
    /// Why this process cannot work, if it cannot.
    pub trouble: Option<String>,
}

#[derive(Debug)]
pub struct Claimed {
    pub lease: Lease,
    pub jobs: Vec<StoredJob>,
    /// Claimed too, but too large to load in the same transaction.
    pub to_load: Vec<TakenJob>,
    /// Claimed too, but not loaded, since loading may be what kills.
    pub to_isolate: Vec<JobRecord>,
    /// The limit was reached.
    pub may_be_more: bool,
    pub requests: Vec<StoredRequest>,
    pub next_wake: Option<Timestamp>,
    /// Another process owns a job.
    pub contested: bool,
    /// What parked jobs wait for, each reason once.
    pub parked: Vec<Parked>,
    pub suspect_dags: Vec<String>,
}

/// A request that was left in the store for a job's owner.
#[derive(Debug)]
pub struct StoredRequest {
    pub job: JobId,
    pub number: i64,
    pub request: Request,
}

/// A job that this process has come to own. It is loaded afterwards, since a large one would hold up the writer.
#[derive(Debug)]
pub struct TakenJob {
    pub lease: Lease,
    /// As it was before it was taken.
    pub record: JobRecord,
    /// What has been left in the store for it.
    pub requests: Vec<StoredRequest>,
}

/// Take a job from the daemon that has claimed it for this process.
#[derive(Debug, Message)]
#[rtype("Result<TakenJob>")]
pub struct TakeOverJob {
    pub id: JobId,
    pub daemon: OwnerId,
}

/// The process that had a job in isolation has ended. If it died, the tasks that it was running fail with `death`.
#[derive(Debug, Message)]
#[rtype("Result<IsolationEnd>")]
pub struct EndIsolation {
    pub id: JobId,
    pub death: Option<String>,
}

#[derive(Debug)]
pub enum IsolationEnd {
    Released(Box<JobRecord>),
    /// The process died with no task running. The sender owns the job, and is to fail it as a whole.
    Doomed {
        lease: Lease,
        job: Box<StoredJob>,
    },
}

/// Remember the variables that this definition declares as secrets, ahead of its first job.
#[derive(Debug, Message)]
#[rtype("Result<()>")]
pub struct NoteSecretVariables(pub Arc<str>);

/// The environment variables that the DAGs of stored jobs and schedules have declared as secrets.
#[derive(Debug, Message)]
#[rtype("Result<Vec<String>>")]
pub struct SecretVariables;

/// Take a job if nobody owns it. Otherwise leave `request` for its owner, and answer `None`.
#[derive(Debug, Message)]
#[rtype("Result<Option<TakenJob>>")]
pub struct AcquireJob {
    pub id: JobId,
    pub request: Option<Request>,
}

#[derive(Debug, Message)]
#[rtype("Result<StoredJob>")]
pub struct LoadJob(pub JobId);

/// A job without its definition, tasks and log.
#[derive(Debug, Message)]
#[rtype("Result<JobRecord>")]
pub struct GetJobRecord(pub JobId);

/// A job's record, and some of its log lines after the one numbered `after`.
#[derive(Debug, Message)]
#[rtype("Result<JobLog>")]
pub struct ReadJobLog {
    pub id: JobId,
    pub after: i64,
}

#[derive(Debug)]
pub struct JobLog {
    pub record: JobRecord,
    pub lines: Vec<LogLine>,
}

/// Lists jobs, the newest first.
#[derive(Clone, Debug, Default, Message)]
#[rtype("Result<Vec<JobRecord>>")]
pub struct ListJobs {
    pub among: JobSet,
    pub name: Option<String>,
    /// Keys of the context and the values that they must have, as text.
    pub context: Vec<(String, String)>,
    /// Only the jobs that come after this one, which is how a long list is read in pages.
    pub after: Option<JobRecord>,
    pub skip: usize,
    pub limit: Option<usize>,
}

/// Which jobs, and in which order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum JobSet {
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
#[rtype("Result<DuePosts>")]
pub struct DuePostsOf(pub JobId);

#[derive(Debug)]
pub struct DuePosts {
    pub ids: Vec<PostId>,
    /// If none is due: when the next one is.
    pub next_due: Option<Timestamp>,
}

/// Some of the posts of a job whose time has come and that are not published. Those with an error come first.
#[derive(Debug, Message)]
#[rtype("Result<Vec<PostId>>")]
pub struct UnpublishedPostsOf(pub JobId);

/// Remove some of the jobs that left the registry and ended by `ended_by`. Send it until it answers 0.
#[derive(Clone, Debug, Message)]
#[rtype("Result<u64>")]
pub struct PruneJobs {
    pub ended_by: Timestamp,
}

/// Sum up each of these jobs, in the same order.
#[derive(Debug, Message)]
#[rtype("Result<Vec<JobSummary>>")]
pub struct SummariseJobs(pub Vec<JobId>);

/// List up to `limit` of the posts that a job has queued. Those that failed come first, and large ones are cut short.
#[derive(Debug, Message)]
#[rtype("Result<SomePosts>")]
pub struct ListJobPosts {
    pub job: JobId,
    pub limit: usize,
}
