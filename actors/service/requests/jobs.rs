//! Starting, showing and steering jobs.

use serde_json::{Map, Value};

use super::dags::DagSource;
use crate::dag;
use crate::dag::messages::{Ask, CreateJob, FindJob, Placement, WaitForJob};
use crate::messages::{self, ListJobs, LoadJob};
use crate::model::error::Result;
use crate::model::job::{self, Job, JobId, JobRecord, Spec, TaskName};
use crate::service::door::pass_on;
use crate::service::{Caller, Request, Service};

pass_on!(registry: ListJobs => Vec<JobRecord>);

/// Start a job. It is on disk when the reply comes.
#[derive(Debug)]
pub struct StartJob {
    pub dag: DagSource,
    /// It is laid over the DAG's own.
    pub context: Map<String, Value>,
    pub placement: Placement,
}

impl Request for StartJob {
    type Reply = JobId;

    async fn run(self, ak: &Service, caller: Caller) -> Result<JobId> {
        let create = CreateJob {
            dag: ak.load_dag(self.dag, caller).await?,
            context: self.context,
            placement: self.placement,
        };
        ak.registry.send(create).await?
    }
}

/// Show a job with its results, from the registry or else from history.
#[derive(Debug)]
pub struct GetJob(pub JobId);

impl Request for GetJob {
    type Reply = Job;

    async fn run(self, ak: &Service, _: Caller) -> Result<Job> {
        ak.registry.send(FindJob(self.0)).await?
    }
}

/// Show a job without its nodes, which is quick however large it is.
#[derive(Debug)]
pub struct GetJobRecord(pub JobId);

impl Request for GetJobRecord {
    type Reply = JobRecord;

    async fn run(self, ak: &Service, _: Caller) -> Result<JobRecord> {
        ak.queue.send(messages::GetJobRecord(self.0)).await?
    }
}

/// Show a job with the definition that it runs.
#[derive(Debug)]
pub struct GetJobWithSpec(pub JobId);

/// The reply to [`GetJobWithSpec`].
#[derive(Debug)]
pub struct JobWithSpec {
    pub job: Job,
    pub spec: Spec,
}

impl Request for GetJobWithSpec {
    type Reply = JobWithSpec;

    async fn run(self, ak: &Service, _: Caller) -> Result<JobWithSpec> {
        let stored = ak.queue.send(LoadJob(self.0)).await??;
        Ok(JobWithSpec {
            spec: stored.spec.clone(),
            job: Job::from(stored),
        })
    }
}

/// Wait until a job has ended or been stopped, whichever process runs it.
#[derive(Debug)]
pub struct AwaitJob(pub JobId);

impl Request for AwaitJob {
    type Reply = Job;

    async fn run(self, ak: &Service, _: Caller) -> Result<Job> {
        ak.registry.send(WaitForJob(self.0)).await?
    }
}

/// Go on, in this process, with a job that failed, was stopped or lost its process.
#[derive(Debug)]
pub struct RetryJob {
    pub id: JobId,
    /// Also do this node again, and all that is downstream of it.
    pub from: Option<String>,
    /// A mended definition.
    pub dag: Option<DagSource>,
}

impl Request for RetryJob {
    type Reply = ();

    async fn run(self, ak: &Service, caller: Caller) -> Result<()> {
        let dag = match self.dag {
            Some(source) => Some(ak.load_dag(source, caller).await?),
            None => None,
        };
        let retry = dag::messages::RetryJob {
            id: self.id,
            from: self.from,
            dag,
        };
        ak.registry.send(retry).await?
    }
}

impl Service {
    /// Has the job's owner apply `request`, and returns the job's record afterwards.
    async fn ask_job(&self, id: JobId, request: job::Request) -> Result<JobRecord> {
        self.registry.send(Ask { id, request }).await?
    }
}

/// End what a job is running, and hold the rest until it is retried.
#[derive(Debug)]
pub struct StopJob(pub JobId);

impl Request for StopJob {
    type Reply = JobRecord;

    async fn run(self, ak: &Service, _: Caller) -> Result<JobRecord> {
        ak.ask_job(self.0, job::Request::Stop).await
    }
}

/// End a job for good.
#[derive(Debug)]
pub struct CancelJob(pub JobId);

impl Request for CancelJob {
    type Reply = JobRecord;

    async fn run(self, ak: &Service, _: Caller) -> Result<JobRecord> {
        ak.ask_job(self.0, job::Request::Cancel).await
    }
}

/// Take a failed or stopped job out of the registry. It stays in history.
#[derive(Debug)]
pub struct RemoveJob(pub JobId);

impl Request for RemoveJob {
    type Reply = JobRecord;

    async fn run(self, ak: &Service, _: Caller) -> Result<JobRecord> {
        ak.ask_job(self.0, job::Request::Remove).await
    }
}

/// Let an approval through.
#[derive(Debug)]
pub struct ApproveTask {
    pub id: JobId,
    pub task: TaskName,
    /// It replaces the message that was shown.
    pub message: Option<String>,
}

impl Request for ApproveTask {
    type Reply = JobRecord;

    async fn run(self, ak: &Service, _: Caller) -> Result<JobRecord> {
        let Self { id, task, message } = self;
        ak.ask_job(id, job::Request::Approve { task, message })
            .await
    }
}

/// Turn an approval down. Nothing that needs it runs.
#[derive(Debug)]
pub struct RejectTask {
    pub id: JobId,
    pub task: TaskName,
    pub reason: Option<String>,
}

impl Request for RejectTask {
    type Reply = JobRecord;

    async fn run(self, ak: &Service, _: Caller) -> Result<JobRecord> {
        let Self { id, task, reason } = self;
        ak.ask_job(id, job::Request::Reject { task, reason }).await
    }
}
