//! The only way to the registry's state.

use actix::Message;
use serde_json::{Map, Value};

use super::definition::Dag;
pub use crate::messages::{JobSet, ListJobs};
use crate::model::error::Result;
use crate::model::job::{Job, JobId, JobRecord, Request};

/// Start a job. It is in the registry, and on disk, when the answer comes.
#[derive(Debug, Message)]
#[rtype("Result<JobId>")]
pub struct CreateJob {
    pub dag: Dag,
    /// Laid over the DAG's own.
    pub context: Map<String, Value>,
    pub placement: Placement,
    /// An id that no job of this process has. The default is a new one.
    pub id: Option<JobId>,
}

/// Who runs a job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Placement {
    /// This process, and if it dies, any daemon that can.
    #[default]
    Here,
    /// This process alone. If it dies, the job is stopped.
    OnlyHere,
    /// A daemon.
    Daemon,
}

impl CreateJob {
    /// A job of this DAG with an empty context.
    pub fn new(dag: Dag) -> Self {
        Self {
            dag,
            context: Map::new(),
            placement: Placement::default(),
            id: None,
        }
    }
}

/// Make a DAG's closures known, so that this process can resume and retry its jobs after a restart.
#[derive(Debug, Message)]
#[rtype("()")]
pub struct Define(pub Dag);

/// A job that is in the registry. One that is done or cancelled has left it: the answer is
/// [`JobNotFound`](crate::Error::JobNotFound).
#[derive(Debug, Message)]
#[rtype("Result<Job>")]
pub struct GetStatus(pub JobId);

/// A job, from the registry or else from history.
#[derive(Debug, Message)]
#[rtype("Result<Job>")]
pub struct FindJob(pub JobId);

/// The job once it has ended or been stopped, whichever process runs it.
#[derive(Debug, Message)]
#[rtype("Result<Job>")]
pub struct WaitForJob(pub JobId);

/// Stop, cancel or remove a job, or decide one of its approvals. The answer comes once that has been done.
#[derive(Debug, Message)]
#[rtype("Result<JobRecord>")]
pub struct Ask {
    pub id: JobId,
    pub request: Request,
}

/// Go on, in this process, from what failed, was stopped or lost its process.
#[derive(Debug, Message)]
#[rtype("Result<()>")]
pub struct RetryJob {
    pub id: JobId,
    /// Also do this node again, and all that is downstream of it.
    pub from: Option<String>,
    /// A mended definition.
    pub dag: Option<Dag>,
}

/// Let this daemon run a job that may have crashed it in a process of its own.
///
/// That is this program with these arguments, the job's id and the daemon's. It must send [`RunIsolated`], leave
/// its standard input and output to the registry, and exit with status 1 only after a panic.
#[derive(Debug, Message)]
#[rtype("()")]
pub struct IsolateWith(pub Vec<std::ffi::OsString>);

/// Take a job over from the daemon that started this process. The answer comes when the job has ended or must wait,
/// or the daemon wants it back. The process should then stop.
#[derive(Debug, Message)]
#[rtype("Result<()>")]
pub struct RunIsolated {
    pub id: JobId,
    pub daemon: crate::model::owner::OwnerId,
}
