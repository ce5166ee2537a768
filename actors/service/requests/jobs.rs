//! Starting, showing and steering jobs.

use serde_json::{Map, Value};

use super::dags::DagSource;
use crate::dag::messages::{Ask, CreateJob, FindJob, Placement, WaitForJob};
use crate::dag::{self, Dag};
use crate::messages::{self, ListJobs, LoadJob, SummariseJobs};
use crate::model::error::{Error, Result};
use crate::model::job::{self, Approval, Job, JobId, JobRecord, JobSummary, Spec, TaskName};
use crate::model::revision::Revision;
use crate::service::door::pass_on;
use crate::service::workers::on_another_thread;
use crate::service::{Caller, Request, Service};

pass_on!(registry: ListJobs => Vec<JobRecord>);
pass_on!(queue: SummariseJobs => Vec<JobSummary>);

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
            id: None,
        };
        ak.registry.send(create).await?
    }
}

/// Start a job, unless one was started under the same key and is still in the registry or in history.
#[derive(Debug)]
pub struct StartJobOnce {
    pub job: StartJob,
    pub key: String,
}

/// The reply to [`StartJobOnce`].
#[derive(Debug)]
pub struct StartedJob {
    pub id: JobId,
    /// `false` if the key was taken, so that nothing was started.
    pub is_new: bool,
}

impl Request for StartJobOnce {
    type Reply = StartedJob;

    async fn run(self, ak: &Service, caller: Caller) -> Result<StartedJob> {
        let id = JobId::for_key(&self.key);
        let _turn = ak.keyed_starts.lock().await;
        if ak.has_job(&id).await? {
            return Ok(StartedJob { id, is_new: false });
        }
        let create = CreateJob {
            dag: ak.load_dag(self.job.dag, caller).await?,
            context: self.job.context,
            placement: self.job.placement,
            id: Some(id.clone()),
        };
        match ak.registry.send(create).await? {
            Ok(id) => Ok(StartedJob { id, is_new: true }),
            // The store takes an id only once, and another process came first.
            Err(_) if ak.has_job(&id).await? => Ok(StartedJob { id, is_new: false }),
            Err(error) => Err(error),
        }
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

/// Show a job with the definition that it runs, and with the first `max_approvals` of the approvals that wait.
#[derive(Debug)]
pub struct InspectJob {
    pub id: JobId,
    pub max_approvals: usize,
}

/// The reply to [`InspectJob`].
#[derive(Debug)]
pub struct InspectedJob {
    pub job: Job,
    pub spec: Spec,
    pub approvals: Vec<Approval>,
}

impl Request for InspectJob {
    type Reply = InspectedJob;

    async fn run(self, ak: &Service, _: Caller) -> Result<InspectedJob> {
        let stored = ak.queue.send(LoadJob(self.id)).await??;
        let spec = stored.spec.clone();
        let (job, approvals) = Job::with_approvals(stored, self.max_approvals);
        Ok(InspectedJob {
            job,
            spec,
            approvals,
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

/// Retry a job with what the file that it was started from holds now.
#[derive(Debug)]
pub struct RetryJobFromItsFile(pub JobId);

impl Request for RetryJobFromItsFile {
    type Reply = ();

    async fn run(self, ak: &Service, _: Caller) -> Result<()> {
        let Self(id) = self;
        let Some(file) = ak.queue.send(LoadJob(id.clone())).await??.spec.file else {
            let problem = "the job has no record of a file; name the mended DAG";
            return Err(Error::BadRequest(problem.to_owned()));
        };
        // Any caller may ask for this, because the job names the file and the caller does not.
        let mended = on_another_thread(move || Dag::from_file(&file)).await??;
        let retry = dag::messages::RetryJob {
            id,
            from: None,
            dag: Some(mended),
        };
        ak.registry.send(retry).await?
    }
}

impl Service {
    async fn has_job(&self, id: &JobId) -> Result<bool> {
        match self.queue.send(messages::GetJobRecord(id.clone())).await? {
            Ok(_) => Ok(true),
            Err(Error::JobNotFound(_)) => Ok(false),
            Err(error) => Err(error),
        }
    }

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
    /// If this is given, the approval is refused unless its message still has this revision.
    pub seen: Option<Revision>,
}

impl Request for ApproveTask {
    type Reply = JobRecord;

    async fn run(self, ak: &Service, _: Caller) -> Result<JobRecord> {
        let Self {
            id,
            task,
            message,
            seen,
        } = self;
        ak.ask_job(
            id,
            job::Request::Approve {
                task,
                message,
                seen,
            },
        )
        .await
    }
}

/// Turn an approval down. Nothing that needs it runs.
#[derive(Debug)]
pub struct RejectTask {
    pub id: JobId,
    pub task: TaskName,
    pub reason: Option<String>,
    /// If this is given, the rejection is refused unless its message still has this revision.
    pub seen: Option<Revision>,
}

impl Request for RejectTask {
    type Reply = JobRecord;

    async fn run(self, ak: &Service, _: Caller) -> Result<JobRecord> {
        let Self {
            id,
            task,
            reason,
            seen,
        } = self;
        ak.ask_job(id, job::Request::Reject { task, reason, seen })
            .await
    }
}
