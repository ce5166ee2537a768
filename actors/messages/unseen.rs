//! What `unseen` nodes ask of the queue.

use actix::Message;

use crate::model::error::Result;
use crate::model::job::JobId;

/// Record that `job` has had `keys` at an `unseen` node. Asking again gives the same answer.
#[derive(Debug, Message)]
#[rtype("Result<SeenKeys>")]
pub struct NoteSeenKeys {
    pub job: JobId,
    /// A digest of the DAG's name and the node's.
    pub scope: i64,
    pub keys: Vec<i64>,
    /// A first run only takes note, and its note stands whatever becomes of the job.
    pub baseline: bool,
}

#[derive(Debug)]
pub struct SeenKeys {
    pub first_run: bool,
    /// The store was restored from a backup, so what looks new may have gone out already.
    pub is_held: bool,
    /// Those of the keys that another successful or live job has had.
    pub seen: std::collections::HashSet<i64>,
}
