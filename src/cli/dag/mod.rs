//! `ak dag`.

mod follow;
pub mod isolated;
mod list;
mod logs;
mod progress;
mod show;

use std::path::{Path, PathBuf};

use self::list::Selection;
use super::output::count;
use super::{Session, choice, input};
use crate::failure::{Failure, Result};
use crate::limits;
use ak::Caller::Local;
use ak::dag::Dag;
use ak::model::job::{JobId, JobRecord, JobStatus};
use ak::requests::{
    ApproveTask, CancelJob, Daemons, DagReport, DagSource, GetJob, GetJobRecord, JobSet, Placement,
    Plot, PlotFormat, PlotJob, RejectTask, RemoveJob, RetryJob, StartJob, StopJob,
};
use ak::{Request, Service};
use serde_json::{Map, Value};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check a DAG file and name every flaw with its line
    #[command(after_help = "Example:\n  ak dag validate digest.yaml")]
    Validate {
        /// The DAG file, in YAML or JSON
        file: PathBuf,
    },
    /// Run a job here until it ends; no daemon is needed
    #[command(
        after_help = "Example:\n  ak dag run release-notes.yaml --context '{\"tag\": \"v1.0\"}'"
    )]
    Run(NewJob),
    /// Hand a job to the daemon
    #[command(after_help = "Example:\n  ak dag wait \"$(ak dag submit digest.yaml --quiet)\"")]
    Submit(NewJob),
    /// Wait for a job to end, and exit as `run` would
    #[command(after_help = "Example:\n  ak dag wait \"$ID\" --json")]
    Wait {
        /// The job's id
        id: String,
    },
    /// Go on from what failed, was stopped or lost its process, keeping finished results
    #[command(after_help = "Example:\n  ak dag retry \"$ID\" --file mended.yaml --from summary")]
    Retry(RetryArgs),
    /// List the jobs in the registry: running, waiting, stopped and failed
    #[command(after_help = "Example:\n  ak dag list --context tag=v1.0")]
    List(Selection),
    /// List the jobs that have ended, latest first
    #[command(after_help = "Example:\n  ak dag history --name digest --limit 10")]
    History(Selection),
    /// Show a job and its nodes
    #[command(after_help = "Example:\n  ak dag status \"$ID\"")]
    Status {
        /// The job's id
        id: String,
    },
    /// Show a job's events and its commands' output
    #[command(after_help = "Example:\n  ak dag logs \"$ID\" build -f")]
    Logs(logs::Args),
    /// Let an approval through
    #[command(
        after_help = "Example:\n  ak dag approve \"$ID\" review --message 'A better summary'"
    )]
    Approve(Approval),
    /// Turn an approval down; nothing that needs it runs
    #[command(after_help = "Example:\n  ak dag reject \"$ID\" 'review[2]' --reason 'Off topic'")]
    Reject {
        /// The job's id
        id: String,
        /// The node, or NODE[i] for an item
        node: String,
        /// For the record
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
    /// End what a job is running; `retry` goes on
    #[command(after_help = "Example:\n  ak dag stop \"$ID\"")]
    Stop {
        /// The job's id
        id: String,
    },
    /// End a job for good
    #[command(after_help = "Example:\n  ak dag cancel \"$ID\"")]
    Cancel {
        /// The job's id
        id: String,
    },
    /// Take a failed or stopped job out of the registry; it stays in history
    #[command(after_help = "Example:\n  ak dag remove \"$ID\"")]
    Remove {
        /// The job's id
        id: String,
    },
    /// Draw a DAG file, or a job with its nodes' states
    #[command(after_help = "Example:\n  ak dag plot digest.yaml --format svg > digest.svg")]
    Plot {
        /// A DAG file, or a job's id
        #[arg(value_name = "FILE|ID")]
        what: String,
        #[arg(long, default_value = "mermaid", value_parser = choice::of::<PlotFormat>())]
        format: PlotFormat,
    },
    /// Print the JSON Schema of DAG files, for editors
    #[command(after_help = "Example:\n  ak dag schema > ak-dag.schema.json")]
    Schema,
    #[command(hide = true)]
    RunIsolated { id: String, daemon: i64 },
}

#[derive(clap::Args)]
pub struct NewJob {
    /// The DAG file, in YAML or JSON
    file: PathBuf,
    /// Laid over the file's own context
    #[arg(long, value_name = "JSON|@FILE")]
    context: Option<String>,
}

#[derive(clap::Args)]
pub struct RetryArgs {
    /// The job's id
    id: String,
    /// Also do this node again, and all that is downstream of it
    #[arg(long, value_name = "NODE")]
    from: Option<String>,
    /// Use this mended definition
    #[arg(long)]
    file: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct Approval {
    /// The job's id
    id: String,
    /// The node, or NODE[i] for an item
    node: String,
    /// Use this instead of its message
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    message: Option<String>,
    /// Read that from a file; - is standard input
    #[arg(long, value_name = "FILE", conflicts_with = "message")]
    message_file: Option<PathBuf>,
}

/// Parses the value of `--context`.
pub fn context(flag: Option<&str>) -> Result<Map<String, Value>> {
    match input::template_data("--context", flag.unwrap_or("{}"))? {
        Value::Object(context) => Ok(context),
        _ => Err(Failure::Usage(
            "--context must be a JSON object, such as '{\"tag\": \"v1.0\"}'".into(),
        )),
    }
}

impl NewJob {
    fn into_request(self, placement: Placement) -> Result<StartJob> {
        Ok(StartJob {
            dag: DagSource::Given(Dag::from_file(&self.file)?),
            context: context(self.context.as_deref())?,
            placement,
        })
    }
}

pub async fn run(command: Command, session: &Session) -> Result {
    match command {
        Command::Validate { file } => validate(&file, session),
        Command::Run(job) => run_here(job, session).await,
        Command::Submit(job) => submit(job, session).await,
        Command::Wait { id } => follow::wait(job_id(id), session).await,
        Command::Retry(args) => retry(args, session).await,
        Command::List(selection) => list::run(selection, JobSet::Registry, session).await,
        Command::History(selection) => list::run(selection, JobSet::History, session).await,
        Command::Status { id } => show::run(job_id(id), session).await,
        Command::Logs(args) => logs::run(args, session).await,
        Command::Approve(approval) => approve(approval, session).await,
        Command::Reject { id, node, reason } => reject(id, &node, reason, session).await,
        Command::Stop { id } => ask(StopJob(job_id(id)), "dag.stop", "", session).await,
        Command::Cancel { id } => ask(CancelJob(job_id(id)), "dag.cancel", "", session).await,
        Command::Remove { id } => {
            ask(
                RemoveJob(job_id(id)),
                "dag.remove",
                "Removed from the registry. ",
                session,
            )
            .await
        }
        Command::Plot { what, format } => draw(what, format, session).await,
        Command::Schema => schema(session),
        Command::RunIsolated { id, daemon } => isolated::run(job_id(id), daemon, session)
            .await
            .map_err(|failure| Failure::Isolated(Box::new(failure))),
    }
}

fn job_id(text: String) -> JobId {
    JobId(text.into())
}

fn validate(file: &Path, session: &Session) -> Result {
    let report = DagReport::of(
        &Dag::from_file(file)?,
        &ak::channels(session.home.settings()?)?,
    );
    for need in &report.unmet {
        session.out.note(format!("It cannot run here yet: {need}"));
    }
    session.out.done("dag.validate", &report, || {
        format!("{} is valid: {}.", report.name, count(report.nodes, "node"))
    })
}

async fn run_here(job: NewJob, session: &Session) -> Result {
    limits::allow_many_connections();
    let start = job.into_request(Placement::OnlyHere)?;
    let ak = session.open().await?;
    let id = ak.call(Local, start).await?;
    follow::run_to_end(&ak, id, progress::BEFORE_FIRST_LINE, session).await
}

async fn submit(job: NewJob, session: &Session) -> Result {
    let start = job.into_request(Placement::Daemon)?;
    let ak = session.open().await?;
    let id = ak.call(Local, start).await?;
    let job = ak.call(Local, GetJob(id.clone())).await?;
    session.out.made("dag.job", &job, &id.0, || {
        format!("Submitted {} as {id}.", job.record.name)
    })?;
    note_missing_daemon(&ak, &job.record, session).await?;
    Ok(ak.stop().await?)
}

async fn retry(args: RetryArgs, session: &Session) -> Result {
    limits::allow_many_connections();
    let dag = args.file.map(|file| Dag::from_file(&file)).transpose()?;
    let ak = session.open().await?;
    let id = job_id(args.id);
    let last_old_line = ak.call(Local, GetJobRecord(id.clone())).await?.log_lines;
    let retry = RetryJob {
        id: id.clone(),
        from: args.from,
        dag: dag.map(DagSource::Given),
    };
    let retried = ak.call(Local, retry).await;
    if let Err(error) = retried {
        ak.stop().await?;
        return Err(error.into());
    }
    follow::run_to_end(&ak, id, last_old_line, session).await
}

async fn approve(approval: Approval, session: &Session) -> Result {
    let request = ApproveTask {
        id: job_id(approval.id),
        task: approval.node.as_str().into(),
        message: input::inline_or_file(approval.message, approval.message_file)?,
        seen: None,
    };
    let done = format!("Approved {}. ", request.task);
    ask(request, "dag.approve", &done, session).await
}

async fn reject(id: String, node: &str, reason: Option<String>, session: &Session) -> Result {
    let request = RejectTask {
        id: job_id(id),
        task: node.into(),
        reason,
        seen: None,
    };
    let done = format!("Rejected {}. ", request.task);
    ask(request, "dag.reject", &done, session).await
}

/// Makes a request of a job. It then prints what was `done`, and the job's status.
async fn ask(
    request: impl Request<Reply = JobRecord>,
    kind: &str,
    done: &str,
    session: &Session,
) -> Result {
    let ak = session.open().await?;
    let record = ak.call(Local, request).await;
    ak.stop().await?;
    let record = record?;
    session.out.done(kind, &record, || {
        format!("{done}Job {} is {}.", record.id, record.status)
    })?;
    note_missing_daemon(&ak, &record, session).await
}

async fn draw(file_or_id: String, format: PlotFormat, session: &Session) -> Result {
    let path = Path::new(&file_or_id);
    let names_a_file = path.exists() || file_or_id.contains(['.', '/']);
    let plot = if names_a_file {
        Plot::of(Dag::from_file(path)?.spec(), None, format)?
    } else {
        let id = job_id(file_or_id);
        session
            .open()
            .await?
            .call(Local, PlotJob { id, format })
            .await?
    };
    session
        .out
        .answer("dag.plot", &plot, || plot.drawing.clone())
}

fn schema(session: &Session) -> Result {
    let schema = ak::dag::json_schema();
    session
        .out
        .answer("dag.schema", &schema, || format!("{schema:#}"))
}

async fn note_missing_daemon(ak: &Service, job: &JobRecord, session: &Session) -> Result {
    let is_unowned = job.wake_at.is_some() || job.parked.is_some();
    let needs_daemon = job.status == JobStatus::Running && is_unowned;
    if !needs_daemon {
        return Ok(());
    }
    let daemons = ak.call(Local, Daemons).await?;
    if daemons.is_empty() {
        session.out.note(format!(
            "No daemon is running; start `ak content schedule daemon`, \
             or run it here with `ak dag retry {}`.",
            job.id
        ));
    }
    Ok(())
}
