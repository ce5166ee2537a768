//! How things stand as a whole, without reading much more than the lanes' summaries.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;

use super::codes::{JOB_FAILED, POST_PENDING};
use super::contents::Reader;
use super::{Read, Tx, outages, sql};
use crate::messages::{
    Counts, Daemons, Down, Hour, LaneSummary, ListLanes, Overview, RecentActivity, Survey,
};
use crate::model::delivery::activity::Activity;
use crate::model::error::Result;
use crate::model::owner::Owner;
use crate::model::time::clock::from_micros;
use crate::queue::drivers::{StoreResult, params};

/// A count of posts stops here, so that a survey stays quick.
const MOST_COUNTED: u64 = 50_000;
const MICROS_PER_HOUR: i64 = 3_600_000_000;
const HOURS_KEPT: i64 = 7 * 24;

#[derive(Default)]
struct Totals {
    /// The posts that are pending or being sent.
    unfinished: u64,
    published: u64,
    failed: u64,
    firings_owed: u64,
    jobs_waiting: u64,
    jobs_failed: u64,
}

#[derive(Default)]
struct Times {
    oldest_overdue: Option<Timestamp>,
    next_post: Option<Timestamp>,
    next_firing: Option<Timestamp>,
}

impl Tx<'_> {
    pub(super) fn daemons(&mut self) -> StoreResult<Vec<Owner>> {
        let mut daemons = self.owners()?.alive;
        daemons.retain(|owner| owner.poll_interval_seconds.is_some());
        Ok(daemons)
    }

    /// `rest` follows `WHERE`, with the present as `?1` and `limit` as `?2`.
    fn lane_summaries(&mut self, rest: &str, limit: usize) -> StoreResult<Vec<LaneSummary>> {
        let sql = format!(
            "SELECT channel, url, pending, published, failed, paused_until, last_try, last_error, tried_setup, {}
            FROM lanes WHERE {rest} LIMIT ?2",
            outages::COLUMNS
        );
        let now = self.now;
        self.rows(&sql, params![now, limit], |row| {
            let mut lane = Reader::new(row);
            let mut summary = LaneSummary {
                target: lane.target(),
                counts: Counts {
                    pending: lane.take("count"),
                    sending: 0,
                    published: lane.take("count"),
                    failed: lane.take("count"),
                },
                paused_until: Some(lane.take("pause")).filter(|until| *until > now),
                last_try: lane.take("time"),
                last_error: lane.take("error"),
                tried_setup: lane.take("set-up"),
                down: None,
            };
            summary.last_error = lane.flaw.or(summary.last_error);
            summary.down =
                outages::read(row).map(|outage| Down::new(outage, summary.last_error.clone()));
            Ok(summary)
        })
    }

    /// The shortest poll interval of any daemon, or `None` if none is running.
    pub fn poll_interval(&mut self) -> StoreResult<Option<Duration>> {
        let seconds = self
            .daemons()?
            .iter()
            .filter_map(|daemon| daemon.poll_interval_seconds)
            .min();
        Ok(seconds.map(|seconds| Duration::from_secs(seconds.unsigned_abs())))
    }

    /// How many of the `unfinished` posts are past their time. If those are too many to count, the others are counted.
    fn past_their_time(&mut self, unfinished: u64) -> StoreResult<u64> {
        let past = self.count_pending("scheduled_at <= ?1")?;
        if past < MOST_COUNTED {
            return Ok(past);
        }
        let future = self.count_pending("scheduled_at > ?1")?;
        if future < MOST_COUNTED {
            return Ok(unfinished.saturating_sub(future));
        }
        Ok(MOST_COUNTED)
    }

    /// Counts up to [`MOST_COUNTED`] pending posts that meet `condition`, in which `?1` is the present.
    fn count_pending(&mut self, condition: &str) -> StoreResult<u64> {
        let sql = format!(
            "SELECT count(*) FROM (SELECT 1 FROM posts WHERE status = {POST_PENDING} AND {condition} LIMIT ?2) counted"
        );
        Ok(self
            .value(&sql, params![self.now, MOST_COUNTED])?
            .unwrap_or(0))
    }

    fn totals(&mut self) -> StoreResult<Totals> {
        let sql = sql!("SELECT CAST(coalesce(sum(pending), 0) AS BIGINT), CAST(coalesce(sum(published), 0) AS BIGINT),
                CAST(coalesce(sum(failed), 0) AS BIGINT),
                (SELECT count(*) FROM schedules WHERE next_at <= ?1),
                (SELECT count(*) FROM jobs WHERE waiting = 1),
                (SELECT count(*) FROM jobs WHERE registered = 1 AND status = {JOB_FAILED})
            FROM lanes");
        let totals = self.row(sql, params![self.now], |row| {
            Ok(Totals {
                unfinished: row.take()?,
                published: row.take()?,
                failed: row.take()?,
                firings_owed: row.take()?,
                jobs_waiting: row.take()?,
                jobs_failed: row.take()?,
            })
        })?;
        Ok(totals.unwrap_or_default())
    }

    fn times(&mut self) -> StoreResult<Times> {
        let sql = sql!(
            "SELECT (SELECT min(scheduled_at) FROM posts WHERE status = {POST_PENDING} AND scheduled_at <= ?1),
                (SELECT min(scheduled_at) FROM posts WHERE status = {POST_PENDING} AND scheduled_at > ?1),
                (SELECT min(next_at) FROM schedules WHERE next_at > ?1)"
        );
        let times = self.row(sql, params![self.now], |row| {
            Ok(Times {
                oldest_overdue: row.take()?,
                next_post: row.take()?,
                next_firing: row.take()?,
            })
        })?;
        Ok(times.unwrap_or_default())
    }

    /// How many jobs are due or parked, and so wait for a daemon.
    fn count_unattended_jobs(&mut self) -> StoreResult<u64> {
        let sql = "SELECT (SELECT count(*) FROM jobs WHERE wake_at <= ?1 AND parked IS NULL)
            + (SELECT count(*) FROM jobs WHERE parked IS NOT NULL)";
        Ok(self.value(sql, params![self.now])?.unwrap_or(0))
    }

    pub(super) fn save_activity(&mut self) -> StoreResult {
        let Activity {
            published,
            failures,
            late_ms,
            most_late_ms,
        } = self.activity;
        if published + failures == 0 {
            return Ok(());
        }
        let hour = self.now.as_microsecond() / MICROS_PER_HOUR;
        let slot = hour % HOURS_KEPT;
        // The slot may still hold the same hour of an earlier week, whose numbers are then replaced.
        let sql = "INSERT INTO activity AS a (slot, hour, published, failures, late_ms, most_late_ms) VALUES (?1, ?2, ?3, ?4, ?5, ?6)
            ON CONFLICT (slot) DO UPDATE SET hour = ?2,
                published = ?3 + CASE WHEN a.hour = ?2 THEN a.published ELSE 0 END,
                failures = ?4 + CASE WHEN a.hour = ?2 THEN a.failures ELSE 0 END,
                late_ms = ?5 + CASE WHEN a.hour = ?2 THEN a.late_ms ELSE 0 END,
                most_late_ms = CASE WHEN a.hour = ?2 AND a.most_late_ms > ?6 THEN a.most_late_ms ELSE ?6 END";
        self.db.write(
            sql,
            params![slot, hour, published, failures, late_ms, most_late_ms],
        )
    }
}

impl Read for Daemons {
    type Answer = Vec<Owner>;

    fn answer(&self, tx: &mut Tx<'_>) -> Result<Vec<Owner>> {
        Ok(tx.daemons()?)
    }
}

impl Read for Survey {
    type Answer = Overview;
    const NEEDS_WHOLE_IMPORTS: bool = true;

    fn answer(&self, tx: &mut Tx<'_>) -> Result<Overview> {
        let totals = tx.totals()?;
        let times = tx.times()?;

        let seqs: Vec<i64> = tx.sending()?.iter().copied().collect();
        let sending = seqs.len() as u64;
        let sql = "SELECT count(*) FROM posts WHERE seq IN LIST(?1) AND +scheduled_at <= ?2";
        let sending_late = tx.value(sql, params![&seqs[..], tx.now])?.unwrap_or(0);
        let overdue_posts = tx
            .past_their_time(totals.unfinished)?
            .saturating_sub(sending_late);

        let notable_lanes = "paused_until > ?1 OR next_probe IS NOT NULL OR (url IS NULL AND pending > 0) ORDER BY +id";
        Ok(Overview {
            store: tx.db.place(),
            daemons: tx.daemons()?,
            counts: Counts {
                pending: totals.unfinished.saturating_sub(sending),
                sending,
                published: totals.published,
                failed: totals.failed,
            },
            overdue: overdue_posts + totals.firings_owed,
            oldest_overdue: times.oldest_overdue,
            next_due: [times.next_post, times.next_firing]
                .into_iter()
                .flatten()
                .min(),
            lanes: tx.lane_summaries(notable_lanes, usize::MAX)?,
            jobs_waiting: totals.jobs_waiting,
            jobs_failed: totals.jobs_failed,
            jobs_unattended: tx.count_unattended_jobs()?,
        })
    }
}

impl Read for ListLanes {
    type Answer = Vec<LaneSummary>;

    fn answer(&self, tx: &mut Tx<'_>) -> Result<Vec<LaneSummary>> {
        let mut lanes = tx.lane_summaries("url IS NULL ORDER BY channel", usize::MAX)?;
        // Of the lanes with a URL of their own, those that are failing or paused come first.
        let with_url = "url IS NOT NULL ORDER BY last_error IS NULL AND paused_until <= ?1, pending DESC, id DESC";
        lanes.extend(tx.lane_summaries(with_url, self.0)?);
        Ok(lanes)
    }
}

impl Read for RecentActivity {
    type Answer = Vec<Hour>;

    fn answer(&self, tx: &mut Tx<'_>) -> Result<Self::Answer> {
        let mut by_hour: HashMap<i64, Activity> = HashMap::new();
        let sql = "SELECT hour, published, failures, late_ms, most_late_ms FROM activity";
        tx.db.query(sql, &[], &mut |mut row| {
            let hour = row.take()?;
            let activity = Activity {
                published: row.take()?,
                failures: row.take()?,
                late_ms: row.take()?,
                most_late_ms: row.take()?,
            };
            by_hour.insert(hour, activity);
            Ok(())
        })?;
        let last_hour = tx.now.as_microsecond() / MICROS_PER_HOUR;
        let first_hour = last_hour + 1 - i64::from(self.0);
        let mut hours = Vec::new();
        for hour in first_hour..=last_hour {
            let activity = by_hour.get(&hour).copied().unwrap_or_default();
            hours.push(Hour {
                start: from_micros(hour * MICROS_PER_HOUR),
                activity,
            });
        }
        Ok(hours)
    }
}
