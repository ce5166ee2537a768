//! Every statement, written once for all drivers, and split by subject.

mod attachments;
mod batches;
mod claims;
mod clock_repair;
mod codes;
mod contents;
mod due_lanes;
mod feeds;
mod health;
mod horizon;
mod import_lookups;
mod imports;
mod isolation;
mod job_claims;
mod job_listing;
mod job_pruning;
mod job_summaries;
mod jobs;
mod keys;
mod lanes;
mod listing;
mod outages;
mod owners;
mod post_commands;
mod post_rows;
mod posts;
mod preamble;
mod retractions;
mod row_numbers;
mod schedules;
mod seen;
mod sending;
mod settlements;
mod survey;
mod tasks;
mod versions;
mod whole;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

pub use claims::{Demand, Front, Loaded};
pub use codes::ImportState;
pub use due_lanes::DueLane;
pub use horizon::Horizon;
pub use imports::LandStep;
use jiff::Timestamp;
pub use lanes::LaneTarget;
pub use outages::Urgent;
pub use post_commands::Adopt;
pub use preamble::Needs;
pub use sending::Sending;
pub use versions::{HasDeadOwners, MarkWatching, ReadVersions, Version};
pub use whole::{Examined, HeldCounts, TableCounts};

use super::drivers::{Access, Cell, Columns, Driver, Param, StoreResult};
use crate::model::channel::Target;
use crate::model::delivery::activity::Activity;
use crate::model::delivery::lane::LaneId;
use crate::model::error::{Error, Result, StoreError};
use crate::model::owner::{Lease, OwnerId};
use crate::model::time::clock::Clock;

/// Formats the text of a statement once, at its first use. The text can name constants, such as those in [`codes`],
/// but no variable. So it never changes, and the drivers prepare it only once.
macro_rules! sql {
    ($($format:tt)*) => {{
        static TEXT: std::sync::LazyLock<String> = std::sync::LazyLock::new(|| format!($($format)*));
        TEXT.as_str()
    }};
}
use sql;

/// A message that changes the store. It may be applied again after a rollback.
///
/// It must refuse before it changes anything. It shares its transaction with other messages, so only a failure of
/// the store rolls that back.
pub trait Write: actix::Message<Result = Result<Self::Answer>> + 'static {
    type Answer: 'static;
    /// Whether this process must be registered as an owner first.
    const NEEDS_OWNER: bool = false;

    /// Says what it will look up, so that a whole group of writes is served by one round trip. Returns whether it is
    /// written to run [beside other processes' writes](Access::Shared). A message that is not need say nothing.
    fn declare<'a>(&'a self, _needs: &mut Needs<'a>) -> bool {
        false
    }

    fn apply(&self, tx: &mut Tx<'_>) -> Result<Self::Answer>;
}

/// A message that is answered from a snapshot, on a connection and a thread of its own.
pub trait Read: actix::Message<Result = Result<Self::Answer>> + Send + 'static {
    type Answer: Send + 'static;
    /// Whether a committed import must be landed completely before this message is answered.
    const NEEDS_WHOLE_IMPORTS: bool = false;

    fn answer(&self, tx: &mut Tx<'_>) -> Result<Self::Answer>;
}

/// An open transaction.
#[expect(
    clippy::struct_excessive_bools,
    reason = "each is a separate finding of the transaction"
)]
pub struct Tx<'a> {
    db: &'a mut dyn Driver,
    pub now: Timestamp,
    /// This process, if it is registered as an owner.
    me: Option<OwnerId>,
    lease: Option<&'a Lease>,
    /// What has yet to be written to the summaries of lanes.
    lane_changes: BTreeMap<LaneId, lanes::LaneChange>,
    /// What has yet to be added to the table `activity`.
    activity: Activity,
    /// The posts that are being sent, once they have been read.
    sending: Option<BTreeSet<i64>>,
    /// The lanes that have been looked up so far.
    lane_ids: HashMap<Target, LaneId>,
    /// What was read ahead for the writes of this transaction.
    read_ahead: preamble::ReadAhead,
    row_numbers: row_numbers::RowNumbers,
    /// Other processes may be writing at the same time.
    is_shared: bool,
    has_reaped: bool,
    /// The lanes whose rows a shared transaction has locked.
    locked_lanes: HashSet<LaneId>,
    /// The earliest due time of the posts that have been added.
    pub first_due_added: Option<Timestamp>,
    /// Posts have changed in some other way that a scheduler should look at.
    pub posts_changed: bool,
    /// Jobs or schedules have changed in a way that a scheduler should look at.
    pub jobs_changed: bool,
    /// Another process watches a post or a job. It is known once the fence has been checked.
    pub others_watch: bool,
}

/// Runs `body` in a transaction, which is committed unless `body` fails.
pub fn transact<T>(
    db: &mut dyn Driver,
    access: Access,
    clock: &Clock,
    lease: Option<&Lease>,
    body: impl FnOnce(&mut Tx<'_>) -> Result<T>,
) -> Result<T> {
    db.begin(access)?;
    let is_shared = access == Access::Shared && db.has_shared_writes();
    let mut tx = Tx {
        db,
        now: clock.now(),
        me: lease.map(|lease| lease.owner),
        lease,
        lane_changes: BTreeMap::new(),
        activity: Activity::default(),
        lane_ids: HashMap::new(),
        sending: None,
        read_ahead: preamble::ReadAhead::default(),
        row_numbers: row_numbers::RowNumbers::default(),
        is_shared,
        has_reaped: false,
        locked_lanes: HashSet::new(),
        first_due_added: None,
        posts_changed: false,
        jobs_changed: false,
        others_watch: false,
    };
    let result = tx.run_and_commit(body);
    if result.is_err() {
        db.rollback();
    }
    result
}

impl Tx<'_> {
    fn run_and_commit<T>(&mut self, body: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let answer = body(self)?;
        self.update_lane_summaries()?;
        self.save_activity()?;
        self.db.commit()?;
        Ok(answer)
    }

    /// Must come before any step that is not written to run beside other processes' writes.
    pub fn must_run_alone(&self) -> StoreResult {
        if self.is_shared {
            Err(StoreError::MustRunAlone)
        } else {
            Ok(())
        }
    }

    fn me(&self) -> Result<OwnerId> {
        self.me.ok_or(Error::Stopped)
    }

    fn lease(&self) -> Result<Lease> {
        self.lease.cloned().ok_or(Error::Stopped)
    }

    fn rows<T>(
        &mut self,
        sql: &str,
        params: &[Param<'_>],
        mut read: impl FnMut(&mut Columns<'_>) -> StoreResult<T>,
    ) -> StoreResult<Vec<T>> {
        let mut rows = Vec::new();
        self.db.query(sql, params, &mut |mut columns| {
            rows.push(read(&mut columns)?);
            Ok(())
        })?;
        Ok(rows)
    }

    fn row<T>(
        &mut self,
        sql: &str,
        params: &[Param<'_>],
        read: impl FnMut(&mut Columns<'_>) -> StoreResult<T>,
    ) -> StoreResult<Option<T>> {
        Ok(self.rows(sql, params, read)?.pop())
    }

    /// The first column of every row.
    fn values<T: for<'c> Cell<'c>>(
        &mut self,
        sql: &str,
        params: &[Param<'_>],
    ) -> StoreResult<Vec<T>> {
        self.rows(sql, params, |row| row.take())
    }

    /// A map from the first column of every row to its second.
    fn map<K, V>(&mut self, sql: &str, params: &[Param<'_>]) -> StoreResult<HashMap<K, V>>
    where
        K: for<'c> Cell<'c> + Eq + std::hash::Hash,
        V: for<'c> Cell<'c>,
    {
        let pairs = self.rows(sql, params, |row| Ok((row.take()?, row.take()?)))?;
        Ok(pairs.into_iter().collect())
    }

    /// The first column of the only row; `None` if there is no row or it is NULL.
    fn value<T: for<'c> Cell<'c>>(
        &mut self,
        sql: &str,
        params: &[Param<'_>],
    ) -> StoreResult<Option<T>> {
        Ok(self
            .row(sql, params, |row| row.take::<Option<T>>())?
            .flatten())
    }
}

fn to_json(value: &impl serde::Serialize) -> StoreResult<String> {
    serde_json::to_string(value).map_err(|error| StoreError::Unreadable(error.to_string()))
}

fn parse<T: serde::de::DeserializeOwned>(json: &str) -> StoreResult<T> {
    serde_json::from_str(json).map_err(|error| StoreError::Unreadable(error.to_string()))
}
