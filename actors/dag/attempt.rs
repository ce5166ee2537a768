//! What passes between the job machine and the kinds of node: how an attempt ends, and how a wait begins and ends.

use std::time::Duration;

use jiff::Timestamp;

use crate::model::error::Error;
use crate::model::job::{NodeStatus, Suspension};
use crate::model::json::Json;
use crate::model::post::NewPost;
use crate::model::seen::Carried;
use crate::model::text::causes;
use crate::sandbox::SandboxError;

pub const MAX_RESULT_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TaskId {
    pub node: usize,
    pub item: Option<u32>,
}

impl TaskId {
    /// The node as a whole, as opposed to one of its items.
    pub fn of_node(node: usize) -> Self {
        Self { node, item: None }
    }
}

/// What came of one attempt.
#[derive(Debug)]
pub enum Ending {
    Done(Product),
    Failed(Failure),
    /// It was told to stop, which is no fault of its own.
    Interrupted,
}

/// What an attempt that succeeded gives.
#[derive(Debug, Default)]
pub struct Product {
    pub result: Json,
    pub post: Option<Box<NewPost>>,
    /// The items that `post` is about.
    pub carried: Option<Box<Carried>>,
    /// The task is not done, but waits. Its kind gets `result` back when the wait ends.
    pub suspend: Option<Suspend>,
}

#[derive(Debug)]
pub struct Failure {
    pub cause: String,
    /// Another attempt would fail the same way.
    pub permanent: bool,
    /// This process ran out of files, memory or ports, which uses no attempt.
    pub is_ours: bool,
    /// The least wait that the other side asked for.
    pub retry_after: Option<Duration>,
}

/// Asks the machine to let a task wait. It then holds no slot, and its job may leave memory.
#[derive(Debug)]
pub struct Suspend {
    pub reason: Suspension,
    /// When the task gets [`Wakeup::Deadline`], unless something else has woken it.
    pub deadline: Option<Timestamp>,
}

/// What ends a task's wait.
#[derive(Debug)]
pub enum Wakeup {
    Deadline,
    Approved {
        /// Replaces the message that was shown.
        edit: Option<Json>,
    },
    Rejected {
        reason: Option<String>,
    },
}

/// What a task does after its wait.
#[derive(Debug)]
pub enum Resumption {
    /// It makes another attempt.
    Run,
    /// It goes on as if an attempt had given this.
    Succeed(Product),
    /// It ends without a result.
    End(Verdict),
}

/// How a task ends.
#[derive(Debug)]
pub enum Verdict {
    Done,
    Failed(String),
    /// Its `when` was false, or all that it needs was skipped. A node with another need still runs.
    Skipped,
    /// It, or something that it needs, was turned down. Nothing that needs it runs, yet the job does not fail.
    Rejected(String),
    /// Something that it needs has failed.
    Blocked(String),
}

impl Verdict {
    /// The status that is shown and stored.
    pub fn status(&self) -> NodeStatus {
        match self {
            Self::Done => NodeStatus::Done,
            Self::Failed(_) => NodeStatus::Failed,
            Self::Skipped | Self::Rejected(_) => NodeStatus::Skipped,
            Self::Blocked(_) => NodeStatus::Blocked,
        }
    }

    pub fn into_reason(self) -> Option<String> {
        match self {
            Self::Done | Self::Skipped => None,
            Self::Failed(reason) | Self::Rejected(reason) | Self::Blocked(reason) => Some(reason),
        }
    }
}

impl Failure {
    pub fn new(cause: impl ToString) -> Self {
        Self {
            cause: cause.to_string(),
            permanent: false,
            is_ours: false,
            retry_after: None,
        }
    }

    pub fn permanent(cause: impl ToString) -> Self {
        Self {
            permanent: true,
            ..Self::new(cause)
        }
    }

    /// A failure in the sandbox. `what` says what did not work.
    pub fn in_sandbox(error: &SandboxError, what: &str) -> Self {
        Self {
            is_ours: matches!(error, SandboxError::NoWorker(_)),
            ..Self::new(error.explain(what))
        }
    }

    pub fn of_panic(message: String) -> Self {
        Self::permanent(format!(
            "ak has a bug that this node ran into; please report it: {message}"
        ))
    }

    pub fn of_template(error: SandboxError) -> Self {
        Self {
            permanent: true,
            ..Self::in_sandbox(&error, "a template failed")
        }
    }

    pub fn too_large() -> Self {
        Self::permanent(format!(
            "the result is over the limit of {} MiB; write it to a file and pass the path",
            MAX_RESULT_BYTES >> 20
        ))
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self {
            permanent: !matches!(error, Error::Store(_)),
            ..Self::new(causes(&error))
        }
    }
}

impl From<Json> for Product {
    fn from(result: Json) -> Self {
        Self {
            result,
            ..Self::default()
        }
    }
}
