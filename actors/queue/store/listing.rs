//! Showing posts.

use std::time::Duration;

use jiff::Timestamp;

use super::post_rows::{POST_COLUMNS, Stage, Standing, Stored};
use super::{Read, Tx};
use crate::messages::{Cursor, Filter, GetPost, ListPeriods, ListPosts, Story, Wait};
use crate::model::error::Result;
use crate::model::post::{Attempt, Post, Status};
use crate::model::wait::Prospects;
use crate::queue::drivers::{Columns, Outcome, params};

const PAGE: u64 = 256;

/// So many posts are sooner sorted than looked for among all the others.
const FEW_POSTS: i64 = 20_000;

/// A statement for one page of a listing, and the lanes that it keeps to.
struct Selection {
    sql: Option<String>,
    lanes: Vec<i64>,
    sending: Vec<i64>,
}

impl Tx<'_> {
    /// Chooses, by the lanes' counts, the index in which the posts of `filter` lie closest together.
    fn select(&mut self, filter: &Filter) -> Outcome<Selection> {
        let (mut lanes, mut own, mut all) = (Vec::new(), [0; 3], [0; 3]);
        let read = |row: &mut Columns<'_>| {
            Ok((row.take::<i64>()?, row.take::<String>()?, [row.take::<i64>()?, row.take()?, row.take()?]))
        };
        if let Some(wanted) = &filter.channel {
            for (id, channel, counts) in
                self.rows("SELECT id, channel, pending, published, failed FROM lanes", &[], read)?
            {
                lanes.extend((channel == *wanted).then_some(id));
                (0..3).for_each(|n| {
                    (all[n], own[n]) = (all[n] + counts[n], own[n] + counts[n] * i64::from(channel == *wanted))
                });
            }
        }
        let (in_lanes, own_total) =
            (if filter.channel.is_some() { "AND +lane IN LIST(?5)" } else { "" }, own.iter().sum::<i64>());
        let source = |standing: usize| match filter.channel {
            Some(_) if own[standing] == 0 => None,
            // Passing over a post of another status costs about four times as much as over one of another lane.
            Some(_) if lanes.len() == 1 && 4 * (own_total - own[standing]) <= all[standing] - own[standing] => {
                Some(format!("lane = ?6 AND +status = {standing}"))
            }
            // As a range, the lane is checked within the index by status, and cannot draw the planner to its own.
            Some(_) if lanes.len() == 1 => Some(format!("status = {standing} AND lane BETWEEN ?6 AND ?6")),
            Some(_) if own_total <= FEW_POSTS.min(all[standing]) => {
                Some(format!("lane IN LIST(?5) AND +status = {standing}"))
            }
            _ => Some(format!("status = {standing} {in_lanes}")),
        };
        let sources: Vec<String> = match filter.status {
            None if lanes.len() == 1 => vec!["lane = ?6".to_owned()],
            None => (0..3).filter_map(source).collect(),
            Some(Status::Sending) => vec![format!("+status = 0 {in_lanes} AND seq IN LIST(?7)")],
            Some(Status::Pending) => source(0).map(|source| source + " AND seq NOT IN LIST(?7)").into_iter().collect(),
            Some(status) => source(Standing::from(status) as usize).into_iter().collect(),
        };
        let (beyond, within, order) = if filter.latest_first { ("<", ">=", "DESC") } else { (">", "<", "") };
        // Each arm is one range of an index, already in order.
        let ranges = [
            format!("scheduled_at = ?1 AND seq {beyond} ?2"),
            format!("scheduled_at {beyond} ?1 AND scheduled_at {within} ?4"),
        ];
        let arms = sources.iter().flat_map(|source| ranges.iter().map(move |range| (source, range))).map(|(source, range)| {
            format!("SELECT * FROM (SELECT scheduled_at, seq FROM posts WHERE {source} AND {range} ORDER BY scheduled_at {order}, seq {order} LIMIT ?3) arm")
        });
        let sql = arms.reduce(|all, arm| format!("{all} UNION ALL {arm}")).map(|arms| {
            format!(
                "SELECT {POST_COLUMNS} FROM ({arms} ORDER BY 1 {order}, 2 {order} LIMIT ?3) page
                JOIN posts p ON p.seq = page.seq JOIN contents c ON c.seq = p.seq JOIN lanes l ON l.id = p.lane"
            )
        });
        Ok(Selection { sql, lanes, sending: self.sending()?.iter().copied().collect() })
    }

    /// The first `limit` posts after the cursor of `filter`.
    fn page(
        &mut self,
        Selection { sql, lanes, sending }: &Selection,
        filter: &Filter,
        limit: u64,
    ) -> Outcome<Vec<Stored>> {
        let Some(sql) = sql else { return Ok(Vec::new()) };
        let during = filter.during.as_ref().map(|during| (during.start.as_microsecond(), during.end.as_microsecond()));
        let (first, end) = during.unwrap_or((i64::MIN, i64::MAX));
        let (start, bound) = if filter.latest_first { (end, first) } else { (first, end) };
        let Cursor(time, seq) = filter.after.unwrap_or(Cursor(start, 0));
        let mut page =
            self.posts(sql, params![time, seq, limit, bound, &lanes[..], *lanes.first().unwrap_or(&0), &sending[..]])?;
        page.sort_by_key(|stored| (stored.post.given.scheduled_at, stored.seq));
        if filter.latest_first {
            page.reverse();
        }
        Ok(page)
    }

    /// What a pending post waits for, and when a daemon would try it.
    fn prospects(&mut self, stored: &Stored) -> Outcome<(Wait, Option<Timestamp>)> {
        let read = |row: &mut Columns<'_>| Ok((row.take::<Timestamp>()?, row.take::<Option<i64>>()?.is_some()));
        let lane = self.row("SELECT paused_until, owner FROM lanes WHERE id = ?1", params![stored.lane], read)?;
        let (lane_paused_until, lane_is_busy) = lane.unwrap_or_default();
        let poll_interval = self
            .daemons()?
            .iter()
            .filter_map(|daemon| Some(Duration::from_secs(daemon.poll_interval_seconds?.unsigned_abs())))
            .min();
        let prospects = Prospects {
            due_at: stored.due_at,
            stands_aside: stored.stage == Stage::Aside,
            lane_paused_until,
            lane_is_busy,
            poll_interval,
        };
        Ok(prospects.judge(&stored.post.given, self.now))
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
        let (mut filter, selection) = (self.filter.clone(), tx.select(&self.filter)?);
        let mut left = filter.limit.unwrap_or(u64::MAX);
        while left > 0 {
            let page = tx.page(&selection, &filter, left.min(PAGE))?;
            let Some(last) = page.last() else { break };
            filter.after = Some(Cursor(last.post.given.scheduled_at.as_microsecond(), last.seq));
            left = if (page.len() as u64) < PAGE { 0 } else { left - PAGE };
            if self.pages.blocking_send(page.into_iter().map(|stored| stored.post).collect()).is_err() {
                break;
            }
        }
        Ok(filter.after)
    }
}

impl Read for ListPeriods {
    type Answer = Vec<Vec<Post>>;
    const NEEDS_WHOLE_IMPORTS: bool = true;

    fn answer(&self, tx: &mut Tx<'_>) -> Result<Self::Answer> {
        let mut filter = Filter { channel: self.channel.clone(), ..Filter::default() };
        let selection = tx.select(&filter)?;
        let list = |period: &std::ops::Range<Timestamp>| {
            filter.during = Some(period.clone());
            Ok(tx.page(&selection, &filter, self.limit)?.into_iter().map(|stored| stored.post).collect())
        };
        self.periods.iter().map(list).collect()
    }
}
