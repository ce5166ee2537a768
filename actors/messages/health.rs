//! Finding out whether the daemons on a store are at work. [`GetHealth`](crate::requests::GetHealth) judges the answers.

use actix::Message;
use jiff::Timestamp;

use crate::model::error::Result;
use crate::model::job::{JobId, Parked};
use crate::model::owner::Owner;

/// Ask the daemons to show that they are at work. It is a synced write, so it also shows that the store takes one.
#[derive(Debug, Message)]
#[rtype("Result<Vec<Attendance>>")]
pub struct CallRoll {
    pub only_this_process: bool,
}

/// How each daemon has answered so far.
#[derive(Debug, Message)]
#[rtype("Result<Vec<Attendance>>")]
pub struct ReadRoll;

/// How one daemon has answered the health checks of other processes.
#[derive(Clone, Debug)]
pub struct Attendance {
    pub daemon: Owner,
    /// When the oldest question that it has not answered was put.
    pub asked_at: Option<Timestamp>,
    /// Why it cannot work, as of its last answer.
    pub trouble: Option<String>,
}

/// The jobs that the last daemon to look at them could not run, grouped by what it lacked.
#[derive(Debug, Message)]
#[rtype("Result<Vec<StrandedJobs>>")]
pub struct ListStrandedJobs;

/// The jobs that no process can run, for one reason.
#[derive(Clone, Debug)]
pub struct StrandedJobs {
    pub reason: Parked,
    pub count: u64,
    pub first: JobId,
}
