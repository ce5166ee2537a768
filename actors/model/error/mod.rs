//! What can go wrong.
//!
//! An error's text gives the cause and the next step in words that hold for every front end. Its
//! [`code`](Error::code) lets a program tell it from others, and its [`advice`](Error::advice) lets a front end add
//! the command, flag or route that takes that step.

mod advice;
mod classify;
mod code;
mod content;
mod flaws;
mod rows;
mod store;

use std::io;
use std::path::{Path, PathBuf};

pub use self::advice::Advice;
pub use self::code::{Class, Code};
pub use self::content::ContentError;
pub use self::flaws::{Flaw, Flaws};
pub use self::rows::{BadRows, Place, RowProblem};
pub use self::store::StoreError;
use crate::model::job::{JobId, JobStatus};
use crate::model::post::{PostId, Status};
use crate::model::secret::{SecretError, hide_urls};
use crate::model::time::when::TimeError;

/// A result whose error is ak's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why ak did not do what it was asked.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Time(#[from] TimeError),
    #[error(transparent)]
    Content(#[from] ContentError),
    #[error("cannot {action} {}: {source}", path.display())]
    File {
        action: &'static str,
        path: PathBuf,
        source: io::Error,
    },
    #[error("{setting}: {problem}")]
    Setting { setting: String, problem: String },
    #[error("unknown channel {name:?}; {hint}")]
    UnknownChannel { name: String, hint: String },
    #[error(
        "channel {0:?} has its URL in the config; leave out the webhook URL, or name a kind as the channel"
    )]
    ChannelHasUrl(String),
    #[error("channel {channel:?} cannot be resolved: {source}")]
    Unresolved {
        channel: String,
        source: SecretError,
    },
    #[error("the webhook URL is not usable: {0}")]
    BadUrl(&'static str),
    #[error("no post has the id {:?}", hide_urls(&.0.0))]
    PostNotFound(PostId),
    #[error("post {id} is {status}, so it cannot be {action}")]
    WrongStatus {
        id: PostId,
        status: Status,
        action: &'static str,
    },
    #[error(
        "part of post {0} has arrived, so its text cannot change; remove it, and publish the rest"
    )]
    PartlySent(PostId),
    #[error("post {0} changed meanwhile; look at it and edit it again")]
    EditConflict(PostId),
    #[error("{0} has changed since it was shown, so nothing was done; look at it again")]
    Changed(String),
    #[error("a schedule named {0} exists already; choose another name, or edit that one")]
    ScheduleExists(String),
    #[error(
        "post {0} may already have arrived, and an edit would then be dropped as a resend; remove it, and make a new post"
    )]
    MayHaveArrived(PostId),
    #[error(
        "post {0} has gone out, so it cannot be cancelled; retract it to delete its messages, or remove only its record"
    )]
    HasGoneOut(PostId),
    #[error(
        "post {0} may have gone out, whole or in part, so it cannot be cancelled; look at its destination, and remove its record to send no more of it"
    )]
    MayHaveGoneOut(PostId),
    #[error("post {id} cannot be edited, because {cause}; cancel it and make a new post")]
    UnreadablePost { id: PostId, cause: String },
    #[error("post {id} was not delivered: {cause}")]
    NotDelivered { id: PostId, cause: String },
    #[error("{} cannot be taken in and was left untouched: {problem}; mend it or move it away", path.display())]
    QueueFile { path: PathBuf, problem: String },
    #[error("nothing was imported; mend these rows and import the file again:\n{0}")]
    Rows(BadRows),
    #[error(
        "nothing was imported, because this process was paused for so long that another took it for dead; run it again"
    )]
    ImportLost,
    #[error(
        "the import is stored, but its posts are not all in place; the next queue command or pass finishes it: {0}"
    )]
    ImportNotLanded(Box<Error>),
    #[error("interrupted; the record of post {0} says whether it went out")]
    Interrupted(PostId),
    #[error(
        "the key belongs to post {id}, which failed earlier: {cause}; retry that post to send it again"
    )]
    FailedEarlier { id: PostId, cause: String },
    #[error("post {0} has the same key at that destination; cancel one of the two")]
    KeyTaken(PostId),
    #[error(transparent)]
    Dag(#[from] Flaws),
    #[error("no job {0:?} is in the registry")]
    JobNotFound(JobId),
    #[error("job {id} is {status}, so it cannot be {action}")]
    WrongJobStatus {
        id: JobId,
        status: JobStatus,
        action: &'static str,
    },
    #[error("`{task}` of job {id} does not wait for approval; {waiting}")]
    NotWaiting {
        id: JobId,
        task: String,
        waiting: String,
    },
    #[error(
        "this key was used for another batch, or that batch's posts have changed since, so nothing was added; give each batch its own key"
    )]
    OtherBatch,
    #[error("the job has no node {name:?}; {hint}")]
    UnknownNode { name: String, hint: String },
    #[error(
        "a later run has taken over the items of job {id}, and going on would repeat them; retry it from the node {node}"
    )]
    Superseded { id: JobId, node: String },
    #[error("{name} cannot run here:\n  {lacks}")]
    CannotRun { name: String, lacks: String },
    #[error(
        "the process that has job {0} does not answer; the request stays stored, and the job's status shows when it is applied"
    )]
    OwnerSilent(JobId),
    #[error("another process has taken over job {0}; ask again")]
    JobTakenOver(JobId),
    #[error("another process took this one for dead; try again")]
    Fenced,
    #[error("this home uses the store at {used}, but this process was given {given}; set AK_DATABASE_URL or `database` to match, or, to leave that store, back it up, delete {} and restore the backup", note.display())]
    OtherStore {
        used: String,
        given: String,
        note: PathBuf,
    },
    #[error(
        "this home has data in {embedded} that {given} lacks; unset the URL and run `ak db copy --to URL`, or move that file away"
    )]
    LeftBehind { embedded: String, given: String },
    #[error("the store {from} has moved to {to}; set AK_DATABASE_URL or `database` to its URL")]
    Moved { from: String, to: String },
    #[error("process {pid} on {host} is using the store; stop it first")]
    StoreInUse { pid: u32, host: String },
    #[error("the store is damaged, and a daemon or a command is still using it; stop that first")]
    DamagedStoreInUse,
    #[error("{0} already holds posts or jobs, or is this store; copy to an empty database")]
    TargetInUse(String),
    #[error("{0} already holds data; choose another place, or confirm that it is to be replaced")]
    WouldReplace(String),
    #[error("{} is not a usable backup: {why}", path.display())]
    NotABackup { path: PathBuf, why: String },
    #[error("no schedule is called {:?}; {hint}", hide_urls(name))]
    ScheduleNotFound { name: String, hint: String },
    #[error("{0}")]
    BadName(String),
    #[error("{0}")]
    BadRequest(String),
    #[error("row {number}: {source}")]
    InBatch { number: usize, source: Box<Error> },
    #[error("the home has no dags/{0}.yaml")]
    DagNotFound(String),
    #[error("only a command on the daemon's machine may {0}")]
    LocalOnly(&'static str),
    #[error("post {id} was not retracted: {cause}")]
    NotRetracted { id: PostId, cause: String },
    #[error("{0}; try again in a moment")]
    Busy(&'static str),
    #[error("the scheduler has stopped")]
    Stopped,
}

impl Error {
    /// A copy of the error of a failed commit, for each of those who waited on it.
    ///
    /// Only failures of the store and of this process's right to use it are copied. Any other error becomes
    /// [`Stopped`](Self::Stopped), so a new error that can fail a commit needs an arm of its own.
    pub(crate) fn duplicate(&self) -> Self {
        match self {
            Self::Store(error) => error.clone().into(),
            Self::Fenced => Self::Fenced,
            Self::OtherBatch => Self::OtherBatch,
            Self::Moved { from, to } => Self::Moved {
                from: from.clone(),
                to: to.clone(),
            },
            Self::Time(_)
            | Self::Content(_)
            | Self::File { .. }
            | Self::Setting { .. }
            | Self::UnknownChannel { .. }
            | Self::ChannelHasUrl(_)
            | Self::Unresolved { .. }
            | Self::BadUrl(_)
            | Self::PostNotFound(_)
            | Self::WrongStatus { .. }
            | Self::PartlySent(_)
            | Self::EditConflict(_)
            | Self::Changed(_)
            | Self::ScheduleExists(_)
            | Self::MayHaveArrived(_)
            | Self::HasGoneOut(_)
            | Self::MayHaveGoneOut(_)
            | Self::UnreadablePost { .. }
            | Self::NotDelivered { .. }
            | Self::QueueFile { .. }
            | Self::Rows(_)
            | Self::ImportLost
            | Self::ImportNotLanded(_)
            | Self::Interrupted(_)
            | Self::FailedEarlier { .. }
            | Self::Dag(_)
            | Self::JobNotFound(_)
            | Self::WrongJobStatus { .. }
            | Self::NotWaiting { .. }
            | Self::UnknownNode { .. }
            | Self::Superseded { .. }
            | Self::CannotRun { .. }
            | Self::OwnerSilent(_)
            | Self::JobTakenOver(_)
            | Self::OtherStore { .. }
            | Self::LeftBehind { .. }
            | Self::StoreInUse { .. }
            | Self::DamagedStoreInUse
            | Self::TargetInUse(_)
            | Self::WouldReplace(_)
            | Self::NotABackup { .. }
            | Self::ScheduleNotFound { .. }
            | Self::KeyTaken(_)
            | Self::BadName(_)
            | Self::BadRequest(_)
            | Self::InBatch { .. }
            | Self::DagNotFound(_)
            | Self::LocalOnly(_)
            | Self::NotRetracted { .. }
            | Self::Busy(_)
            | Self::Stopped => Self::Stopped,
        }
    }

    /// For `map_err`: says what was being done to which file.
    pub fn file(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::File {
            action,
            path: path.to_owned(),
            source,
        }
    }

    /// An error that names a setting and what is wrong with it.
    pub fn setting(setting: impl Into<String>, problem: impl ToString) -> Self {
        Self::Setting {
            setting: setting.into(),
            problem: problem.to_string(),
        }
    }
}

impl From<actix::MailboxError> for Error {
    fn from(_: actix::MailboxError) -> Self {
        Self::Stopped
    }
}
