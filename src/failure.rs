//! Why a command failed, and the exit status that says so.

use std::io;
use std::path::{Path, PathBuf};

use ak::model::error::{Advice, Class, Code, ContentError};
use ak::model::time::when::TimeError;

const RUNTIME_FAILURE: i32 = 1;
const BAD_USAGE: i32 = 2;
const BAD_CONTENT_OR_INTERRUPTED: i32 = 3;
/// `EX_TEMPFAIL`. An isolated job's process fails with this status, because its daemon would take
/// status 1 for a crash.
const TEMPORARY_FAILURE: i32 = 75;

pub type Result<T = (), E = Failure> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Ak(#[from] ak::Error),
    #[error("cannot find the home folder; set AGENTKIT_HOME or HOME")]
    NoHome,
    #[error("{}: {problem}", file_and_line(path, *line))]
    Config {
        path: PathBuf,
        line: Option<usize>,
        problem: String,
    },
    #[error("--channel is required; give a configured name, or a kind with --webhook-url")]
    NoChannel,
    #[error("{0}")]
    Usage(String),
    #[error("cannot write the output: {0}")]
    Output(#[from] io::Error),
    #[error("cannot listen for signals: {0}")]
    Signals(io::Error),
    #[error("{0}")]
    Isolated(Box<Failure>),
    #[error(
        "the store did not answer in time, so the last outcomes are not saved; \
         they will count as unknown"
    )]
    StopTimedOut,
    #[error("{0}")]
    Unsuccessful(String),
    #[error("cannot listen on {address}: {source}; choose another address")]
    Listen {
        address: std::net::SocketAddr,
        source: io::Error,
    },
    #[error("interrupted")]
    Interrupted,
}

impl Failure {
    /// The name by which a program tells this failure from others.
    pub fn code(&self) -> &'static str {
        let code = match self {
            Self::Ak(error) => error.code(),
            Self::Isolated(failure) => return failure.code(),
            Self::NoHome | Self::Config { .. } => Code::BadConfig,
            Self::NoChannel | Self::Usage(_) => Code::BadValue,
            Self::Output(_) => Code::File,
            Self::StopTimedOut => Code::Store,
            Self::Interrupted => Code::Interrupted,
            Self::Signals(_) | Self::Listen { .. } => return "system",
            Self::Unsuccessful(_) => return "unsuccessful",
        };
        code.name()
    }

    pub fn advice(&self) -> Vec<Advice> {
        match self {
            Self::Ak(error) => error.advice(),
            _ => Vec::new(),
        }
    }

    pub fn exit_status(&self) -> i32 {
        let class = match self {
            Self::Isolated(_) => return TEMPORARY_FAILURE,
            Self::Ak(error) => error.code().class(),
            Self::Usage(_) => Class::Usage,
            Self::Interrupted => Class::Interrupted,
            _ => Class::Runtime,
        };
        match class {
            Class::Runtime => RUNTIME_FAILURE,
            Class::Usage => BAD_USAGE,
            Class::Content | Class::Interrupted => BAD_CONTENT_OR_INTERRUPTED,
        }
    }
}

fn file_and_line(path: &Path, line: Option<usize>) -> String {
    match line {
        Some(line) => format!("{} line {line}", path.display()),
        None => path.display().to_string(),
    }
}

/// Lets `?` turn each of these errors into a `$target`, by way of the library's own.
macro_rules! through_the_library_error {
    ($target:ty: $($error:ty),*) => {$(
        impl From<$error> for $target {
            fn from(error: $error) -> Self {
                ak::Error::from(error).into()
            }
        }
    )*};
}
pub(crate) use through_the_library_error;

through_the_library_error!(Failure: ContentError, TimeError);
