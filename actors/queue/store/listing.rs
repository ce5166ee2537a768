//! Showing what is stored.

use std::time::Duration;

use jiff::Timestamp;

use super::jobs::{JOB_COLUMNS, record};
use super::posts::{POST_COLUMNS, Stage, Standing, Stored, stored};
use super::{Read, Tx};
use crate::messages::{
    Counts, Cursor, Daemons, Filter, GetPost, LaneSummary, ListPosts, Overview, Story, Survey, Wait,
};
use crate::model::channel::Target;
use crate::model::clock::Moment;
use crate::model::error::Result;
use crate::model::owner::Owner;
use crate::model::post::{Attempt, Status};
use crate::queue::drivers::{Columns, Outcome, params};

const PAGE: u64 = 256;
/// A daemon takes a due lane within milliseconds, unless it cannot resolve the lane's channel.
const PICK_UP_TIME: Duration = Duration::from_secs(2);

impl Tx<'_> {
    pub(super) fn daemons(&mut self) -> Outcome<Vec<Owner>> {
        let [alive, _] = self.owners()?;
        Ok(alive.into_iter().filter(|owner| owner.poll_interval_seconds.is_some()).collect())
    }

    /// The first `limit` matching posts after `(scheduled_at, seq)`.
    fn page(&mut self, filter: &Filter, after: Cursor, limit: u64) -> Outcome<Vec<Stored>> {
        let standings =
            filter.status.map_or(vec![Standing::Pending, Standing::Published, Standing::Failed], |s| vec![s.into()]);
        let stage = match filter.status {
            Some(Status::Pending) => "AND stage <> 2",
            Some(Status::Sending) => "AND stage = 2",
            _ => "",
        };
        let lane = if filter.channel.is_some() { "AND +lane IN (SELECT id FROM lanes WHERE channel = ?4)" } else { "" };
        // Each arm is one range of an index, already in order.
        let ranges = ["scheduled_at = ?1 AND seq > ?2", "scheduled_at > ?1"];
        let arms = standings.iter().flat_map(|standing| ranges.map(|range| (*standing as i64, range)));
        let arms = arms.map(|(status, range)| {
            format!(
                "SELECT * FROM (SELECT scheduled_at, seq FROM posts WHERE status = {status} AND {range} {stage} {lane}
                 ORDER BY scheduled_at, seq LIMIT ?3) arm"
            )
        });
        let sql = format!(
            "SELECT {POST_COLUMNS} FROM ({} ORDER BY 1, 2 LIMIT ?3) page
             JOIN posts p ON p.seq = page.seq JOIN contents c ON c.seq = p.seq JOIN lanes l ON l.id = p.lane",
            arms.collect::<Vec<_>>().join(" UNION ALL ")
        );
        let params = params![after.0, after.1, limit as i64, filter.channel.as_ref()];
        let mut page = self.rows(&sql, &params[..3 + usize::from(filter.channel.is_some())], stored)?;
        page.sort_by_key(|stored| (stored.post.given.scheduled_at, stored.seq));
        Ok(page)
    }

    /// What a pending post waits for, and when a daemon would try it.
    fn prospects(&mut self, stored: &Stored) -> Outcome<(Wait, Option<Timestamp>)> {
        let read = |row: &mut Columns<'_>| Ok((row.take::<Timestamp>()?, row.take::<Option<i64>>()?.is_some()));
        let lane = self.row("SELECT paused_until, owner FROM lanes WHERE id = ?1", params![stored.lane], read)?;
        let (paused_until, lane_busy) = lane.unwrap_or_default();
        let interval = self.daemons()?.iter().filter_map(|daemon| daemon.poll_interval_seconds).min();
        let due_at = match (stored.stage, interval) {
            (Stage::Aside, None) => None,
            (Stage::Aside, Some(seconds)) => Some(stored.due_at.plus(Duration::from_secs(seconds.unsigned_abs()))),
            _ => Some(stored.due_at.max(stored.post.given.scheduled_at)),
        };
        let next_try = due_at.map(|due_at| due_at.max(paused_until));
        let wait = match due_at {
            _ if paused_until > self.now.max(due_at.unwrap_or(self.now)) => Wait::RateLimit,
            Some(at) if at > self.now && stored.stage == Stage::Aside => Wait::NextPass,
            Some(at) if at > self.now && at > stored.post.given.scheduled_at => Wait::Backoff,
            Some(at) if at > self.now => Wait::ItsTime,
            _ if lane_busy => Wait::ItsTurn,
            _ if interval.is_none() => Wait::Scheduler,
            _ if next_try.max(Some(stored.post.given.created_at)) < Some(self.now.minus(PICK_UP_TIME)) => Wait::Channel,
            _ => Wait::ItsTurn,
        };
        Ok((wait, next_try))
    }
}

impl Read for GetPost {
    type Answer = Story;

    fn answer(&self, tx: &mut Tx<'_>) -> Result<Story> {
        let stored = tx.post(&self.0)?;
        let sql = "SELECT at, outcome, part, duration_ms, http_status, reply, remote_id, remote_home FROM attempts WHERE post = ?1 ORDER BY number";
        let history = tx.rows(sql, params![stored.seq], |row| {
            let (at, outcome, part, duration_ms) = (row.take()?, row.take()?, row.take()?, row.take()?);
            Ok(Attempt {
                at,
                outcome,
                part,
                duration_ms,
                http_status: row.take()?,
                reply: row.take()?,
                remote_id: row.take()?,
                remote_home: row.take()?,
            })
        })?;
        let (wait, next_try) =
            (stored.post.status == Status::Pending).then(|| tx.prospects(&stored)).transpose()?.unzip();
        Ok(Story { post: stored.post, history, wait, next_try: next_try.flatten() })
    }
}

impl Read for ListPosts {
    type Answer = Option<Cursor>;
    const NEEDS_WHOLE_IMPORTS: bool = true;

    fn answer(&self, tx: &mut Tx<'_>) -> Result<Option<Cursor>> {
        let (mut after, mut left) = (self.filter.after, self.filter.limit.unwrap_or(u64::MAX));
        while left > 0 {
            let page = tx.page(&self.filter, after.unwrap_or((i64::MIN, 0)), left.min(PAGE))?;
            let Some(last) = page.last() else { break };
            after = Some((last.post.given.scheduled_at.as_microsecond(), last.seq));
            left = if (page.len() as u64) < PAGE { 0 } else { left - PAGE };
            if self.pages.blocking_send(page.into_iter().map(|stored| stored.post).collect()).is_err() {
                break;
            }
        }
        Ok(after)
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
        let sql = "SELECT CAST(coalesce(sum(pending), 0) AS BIGINT), CAST(coalesce(sum(published), 0) AS BIGINT),
                CAST(coalesce(sum(failed), 0) AS BIGINT),
                (SELECT count(*) FROM lanes l CROSS JOIN posts p
                 WHERE l.owner IS NOT NULL AND p.status = 0 AND p.lane = l.id AND p.stage = 2),
                (SELECT count(*) FROM posts WHERE status = 0 AND scheduled_at <= ?1)
                    + (SELECT count(*) FROM schedules WHERE next_at <= ?1),
                (SELECT min(at) FROM (SELECT min(scheduled_at) AS at FROM posts WHERE status = 0 AND scheduled_at > ?1
                    UNION ALL SELECT min(next_at) FROM schedules WHERE next_at > ?1) soonest)
            FROM lanes";
        let totals = tx.row(sql, params![tx.now], |row| {
            let (unfinished, published, failed, sending): (u64, _, _, _) =
                (row.take()?, row.take()?, row.take()?, row.take()?);
            let counts = Counts { pending: unfinished.saturating_sub(sending), sending, published, failed };
            Ok((counts, row.take::<u64>()?.saturating_sub(sending), row.take()?))
        })?;
        let (counts, overdue, next_due) = totals.unwrap_or_default();
        let now = tx.now;
        let sql = "SELECT channel, url, pending, paused_until FROM lanes WHERE paused_until > ?1 OR (url IS NULL AND pending > 0) ORDER BY key";
        let lanes = tx.rows(sql, params![now], |row| {
            let (target, pending) = (Target { channel: row.take()?, url: row.take()? }, row.take()?);
            Ok(LaneSummary { target, pending, paused_until: Some(row.take()?).filter(|until| *until > now) })
        })?;
        let waiting = tx.rows(
            &format!("SELECT {JOB_COLUMNS} FROM jobs j WHERE registered = 1 AND counts NOT LIKE '%\"waiting\":0,%'"),
            &[],
            record,
        )?;
        let oldest_overdue =
            tx.value("SELECT min(scheduled_at) FROM posts WHERE status = 0 AND scheduled_at <= ?1", params![now])?;
        Ok(Overview {
            oldest_overdue,
            waiting,
            store: tx.db.place(),
            daemons: tx.daemons()?,
            counts,
            overdue,
            next_due,
            lanes,
        })
    }
}
