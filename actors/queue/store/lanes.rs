//! Lanes: making them, owning them, and keeping their summaries true.
//!
//! A lane's summary is its counts of posts, its heads and its latest request. A transaction collects the changes to
//! it in memory, and writes them once for each lane.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;

use super::codes::{ASIDE, IN_LINE, POST_PENDING};
use super::codes::{Stage, StoredStatus};
use super::contents::Reader;
use super::{Sending, Tx, sql, to_json};
use crate::model::channel::Target;
use crate::model::delivery::lane::{LaneId, Pacing};
use crate::model::delivery::memory::LaneMemory;
use crate::model::owner::OwnerId;
use crate::queue::drivers::{StoreResult, params};

pub(super) const LANES_BY_KEY: &str = "SELECT key, id FROM lanes WHERE key IN LIST(?1)";

/// For each stage, the earliest `due_at` among a lane's pending posts that are not being sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Heads {
    /// The column `next_due`.
    pub in_line: Option<Timestamp>,
    /// The column `first_aside`.
    pub aside: Option<Timestamp>,
}

impl Heads {
    pub fn of_mut(&mut self, stage: Stage) -> &mut Option<Timestamp> {
        match stage {
            Stage::InLine => &mut self.in_line,
            Stage::Aside => &mut self.aside,
        }
    }

    /// Takes account of one more post that waits at `stage`.
    pub fn include(&mut self, stage: Stage, due_at: Timestamp) {
        let head = self.of_mut(stage);
        if head.is_none_or(|head| due_at < head) {
            *head = Some(due_at);
        }
    }
}

/// How a lane's heads are brought up to date.
#[derive(Clone, Copy, Default)]
pub enum HeadsUpdate {
    /// They are looked up in the lane's posts.
    #[default]
    LookUp,
    Keep,
    Set(Heads),
}

// One statement serves all three updates, so that many lanes can share it. These numbers tell it which is meant.
const LOOK_UP_HEADS: i64 = 0;
const KEEP_HEADS: i64 = 1;
const SET_HEADS: i64 = 2;

impl HeadsUpdate {
    fn code(self) -> i64 {
        match self {
            Self::LookUp => LOOK_UP_HEADS,
            Self::Keep => KEEP_HEADS,
            Self::Set(_) => SET_HEADS,
        }
    }
}

/// Numbers of posts by their stored status, or changes in those numbers.
#[derive(Clone, Copy, Default)]
pub struct PostCounts {
    pub pending: i64,
    pub published: i64,
    pub failed: i64,
}

impl PostCounts {
    pub fn of(self, status: StoredStatus) -> i64 {
        match status {
            StoredStatus::Pending => self.pending,
            StoredStatus::Published => self.published,
            StoredStatus::Failed => self.failed,
        }
    }

    pub fn total(self) -> i64 {
        self.pending + self.published + self.failed
    }

    pub fn add_all(&mut self, more: Self) {
        self.pending += more.pending;
        self.published += more.published;
        self.failed += more.failed;
    }

    fn add(&mut self, status: StoredStatus, count: i64) {
        match status {
            StoredStatus::Pending => self.pending += count,
            StoredStatus::Published => self.published += count,
            StoredStatus::Failed => self.failed += count,
        }
    }
}

/// What a transaction has changed in a lane's summary.
#[derive(Default)]
pub struct LaneChange {
    counts: PostCounts,
    pub heads: HeadsUpdate,
    pub last_try: Option<LastTry>,
    ownership: Ownership,
}

#[derive(Default)]
enum Ownership {
    #[default]
    Unchanged,
    Released,
    Held {
        owner: OwnerId,
        sending_json: String,
    },
}

/// A lane's latest request.
pub struct LastTry {
    pub at: Timestamp,
    pub error: Option<String>,
    /// The digest of the set-up that it was made under.
    pub setup: i64,
}

/// A lane's target, or what keeps it from being read.
pub struct LaneTarget {
    pub lane: LaneId,
    pub target: Target,
    pub flaw: Option<String>,
}

impl Tx<'_> {
    /// The lane for `target`, made if need be.
    pub(super) fn lane(&mut self, target: &Target) -> StoreResult<LaneId> {
        if let Some(id) = self.lane_ids.get(target) {
            return Ok(*id);
        }
        let lanes = self.lanes_for(std::slice::from_ref(target))?;
        Ok(lanes[0])
    }

    /// The lanes for `targets`, made if need be. No target may be given twice.
    pub(super) fn lanes_for(&mut self, targets: &[Target]) -> StoreResult<Vec<LaneId>> {
        let keys: Vec<String> = targets.iter().map(Target::lane_key).collect();
        let known: HashMap<String, LaneId> = self.map(LANES_BY_KEY, params![&keys[..]])?;
        let mut last_id = 0;
        if known.len() < keys.len() {
            // If another process makes a lane at the same time, the indexes refuse one of the two.
            last_id = self.value("SELECT max(id) FROM lanes", &[])?.unwrap_or(0);
        }
        let mut lanes = Vec::with_capacity(targets.len());
        for (target, key) in targets.iter().zip(&keys) {
            last_id += 1;
            let id = match known.get(key) {
                Some(id) => *id,
                None => {
                    self.insert_lane(LaneId(last_id), key, target)?;
                    LaneId(last_id)
                }
            };
            self.lane_ids.insert(target.clone(), id);
            lanes.push(id);
        }
        Ok(lanes)
    }

    fn insert_lane(&mut self, id: LaneId, key: &str, target: &Target) -> StoreResult {
        let url = target.url.as_ref().map(|url| url.expose().as_str());
        let sql = "INSERT INTO lanes (id, key, channel, url) VALUES (?1, ?2, ?3, ?4)";
        self.db
            .write_row(sql, params![id, key, &target.channel, url])
    }

    pub fn lane_targets(&mut self, lanes: &[i64]) -> StoreResult<Vec<LaneTarget>> {
        if lanes.is_empty() {
            return Ok(Vec::new());
        }
        let sql = "SELECT id, channel, url FROM lanes WHERE id IN LIST(?1)";
        self.rows(sql, params![lanes], |row| {
            let mut row = Reader::new(row);
            Ok(LaneTarget {
                lane: row.require()?,
                target: row.target(),
                flaw: row.flaw,
            })
        })
    }

    /// Notes that `lane` has gained a post.
    pub(super) fn count_added(&mut self, lane: LaneId, status: StoredStatus) {
        self.change_posts_of(lane).counts.add(status, 1);
    }

    /// Notes that `lane` has lost a post.
    pub(super) fn count_removed(&mut self, lane: LaneId, status: StoredStatus) {
        self.change_posts_of(lane).counts.add(status, -1);
    }

    /// Notes that a post of `lane` has changed its status.
    pub(super) fn count_change(&mut self, lane: LaneId, from: StoredStatus, to: StoredStatus) {
        let counts = &mut self.change_posts_of(lane).counts;
        counts.add(from, -1);
        counts.add(to, 1);
    }

    /// Notes that the heads of `lane` may be wrong, and must be looked up.
    pub fn invalidate_heads(&mut self, lane: LaneId) {
        self.change_posts_of(lane);
    }

    pub(super) fn set_heads(&mut self, lane: LaneId, heads: Heads) {
        self.lane_changes.entry(lane).or_default().heads = HeadsUpdate::Set(heads);
    }

    /// Any change to a lane's posts may move its heads.
    fn change_posts_of(&mut self, lane: LaneId) -> &mut LaneChange {
        let change = self.lane_changes.entry(lane).or_default();
        change.heads = HeadsUpdate::LookUp;
        change
    }

    /// Locks `lanes` and all lanes with unwritten changes, unless the transaction runs alone.
    ///
    /// They are locked in the order of their ids, so that two transactions do not wait for each other. It takes a
    /// statement of its own, because one that waited for a lock would not see the posts of whoever held it.
    pub fn lock_lanes(&mut self, lanes: impl IntoIterator<Item = LaneId>) -> StoreResult {
        if !self.is_shared {
            return Ok(());
        }
        let mut ids = Vec::new();
        for lane in self.lane_changes.keys().copied().chain(lanes) {
            let is_new = self.locked_lanes.insert(lane);
            if is_new {
                ids.push(lane.0);
            }
        }
        if ids.is_empty() {
            return Ok(());
        }
        let sql = "SELECT 1 FROM lanes WHERE id IN LIST(?1) ORDER BY id FOR UPDATE";
        self.db.write(sql, params![&ids[..]])
    }

    /// Makes the stored heads good enough to find due lanes by. Other changes wait, so that a lane's row is written once.
    pub(super) fn update_moved_heads(&mut self) -> StoreResult {
        self.lock_lanes([])?;
        let has_moved =
            |_: &LaneId, change: &mut LaneChange| !matches!(change.heads, HeadsUpdate::Keep);
        let moved = self.lane_changes.extract_if(.., has_moved).collect();
        self.write_changes(moved)
    }

    /// Writes the changes to the summaries of lanes, and deletes the lanes that have lost their last post.
    pub fn update_lane_summaries(&mut self) -> StoreResult {
        self.lock_lanes([])?;
        let changes = std::mem::take(&mut self.lane_changes);
        self.write_changes(changes)
    }

    fn write_changes(&mut self, changes: BTreeMap<LaneId, LaneChange>) -> StoreResult {
        let mut shrunk = Vec::new();
        for (lane, change) in changes {
            self.update_summary(lane, &change)?;
            if change.counts.total() < 0 {
                shrunk.push(lane.0);
            }
        }
        if !shrunk.is_empty() {
            // A pause or a driver's state is worth keeping, but not at the price of keeping a URL, which is a secret.
            let sql = "DELETE FROM lanes WHERE id IN LIST(?1) AND pending + published + failed = 0 AND owner IS NULL
                AND ((+paused_until <= ?2 AND state IS NULL) OR url IS NOT NULL)";
            self.db.write(sql, params![&shrunk[..], self.now])?;
            self.lane_ids.clear();
        }
        Ok(())
    }

    fn update_summary(&mut self, lane: LaneId, change: &LaneChange) -> StoreResult {
        let sql = sql!(
            "UPDATE lanes SET pending = pending + ?2, published = published + ?3, failed = failed + ?4,
                last_try = coalesce(?5, last_try), last_error = CASE WHEN ?5 IS NULL THEN last_error ELSE ?6 END,
                tried_setup = coalesce(?10, tried_setup),
                owner = CASE WHEN ?11 = 1 THEN owner ELSE ?12 END,
                sending = CASE WHEN ?11 = 1 THEN sending ELSE ?13 END,
                next_due = CASE ?7 WHEN {KEEP_HEADS} THEN next_due WHEN {SET_HEADS} THEN ?8 ELSE (
                    SELECT min(due_at) FROM posts WHERE status = {POST_PENDING} AND lane = lanes.id AND stage = {IN_LINE}
                ) END,
                first_aside = CASE ?7 WHEN {KEEP_HEADS} THEN first_aside WHEN {SET_HEADS} THEN ?9 ELSE (
                    SELECT min(due_at) FROM posts WHERE status = {POST_PENDING} AND lane = lanes.id AND stage = {ASIDE}
                ) END
            WHERE id = ?1"
        );
        let heads = match change.heads {
            HeadsUpdate::Set(heads) => heads,
            HeadsUpdate::LookUp | HeadsUpdate::Keep => Heads::default(),
        };
        let last_try = change.last_try.as_ref();
        let (owner, sending_json) = match &change.ownership {
            Ownership::Held {
                owner,
                sending_json,
            } => (Some(*owner), Some(sending_json)),
            Ownership::Unchanged | Ownership::Released => (None, None),
        };
        let params = params![
            lane,
            change.counts.pending,
            change.counts.published,
            change.counts.failed,
            last_try.map(|last| last.at),
            last_try.and_then(|last| last.error.as_ref()),
            change.heads.code(),
            heads.in_line,
            heads.aside,
            last_try.map(|last| last.setup),
            matches!(change.ownership, Ownership::Unchanged),
            owner,
            sending_json
        ];
        self.db.write_row(sql, params)
    }

    /// Records what `me` is sending in `lane`. It owns the lane for as long as it is sending anything there.
    pub fn set_sending(&mut self, lane: LaneId, me: OwnerId, sending: &Sending) -> StoreResult {
        let change = self.lane_changes.entry(lane).or_insert_with(|| LaneChange {
            heads: HeadsUpdate::Keep,
            ..LaneChange::default()
        });
        if sending.seqs.is_empty() {
            change.ownership = Ownership::Released;
            // Heads that were looked up while these posts were being sent are too early.
            change.heads = HeadsUpdate::LookUp;
        } else {
            change.ownership = Ownership::Held {
                owner: me,
                sending_json: to_json(sending)?,
            };
        }
        Ok(())
    }

    pub fn set_memory(&mut self, lane: LaneId, memory: &LaneMemory) -> StoreResult {
        let state = memory.state.as_ref().map(to_json).transpose()?;
        let closure = memory.closure.as_ref().map(to_json).transpose()?;
        let sql = "UPDATE lanes SET state = ?2, closure = ?3 WHERE id = ?1";
        self.db
            .write(sql, params![lane, state.as_ref(), closure.as_ref()])
    }

    /// Stores what differs between a lane's `old` pacing and its `new` one.
    pub fn set_pacing(&mut self, lane: LaneId, old: Pacing, new: Pacing) -> StoreResult {
        let with_old_outage = Pacing {
            outage: old.outage,
            ..new
        };
        if with_old_outage != old {
            let paused_ms = new.paused_for.as_millis() as u64;
            let sql =
                "UPDATE lanes SET paused_until = ?2, strikes = ?3, paused_for = ?4 WHERE id = ?1";
            self.db
                .write(sql, params![lane, new.paused_until, new.strikes, paused_ms])?;
        }
        if new.outage == old.outage {
            return Ok(());
        }
        match new.outage {
            Some(outage) => self.set_outage(lane, outage),
            None => self.end_outage(lane),
        }
    }
}
