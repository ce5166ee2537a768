//! Building the statements that list and count posts.
//!
//! Posts are indexed by lane and by status, both in the order of their times. The database cannot know in which index
//! the wanted posts lie closer together, but the lanes' counts show it. A `+` before a column keeps the database from
//! using an index for that column.

use std::ops::Range;

use jiff::Timestamp;

use crate::messages::{Counts, Cursor, Filter, MOST_COUNTED_IN_PERIOD};
use crate::model::post::Status;
use crate::queue::drivers::{StoreResult, params};
use crate::queue::store::Tx;
use crate::queue::store::codes::POST_PENDING;
use crate::queue::store::codes::StoredStatus;
use crate::queue::store::lanes::PostCounts;
use crate::queue::store::post_rows::{POST_COLUMNS, StoredPost};

/// Up to this many posts are sorted sooner than they are looked for among all the others.
const FEW_POSTS: i64 = 20_000;
/// Passing over a post of another status costs about this many times as much as passing over one of another lane.
const COST_OF_OTHER_STATUS: i64 = 4;

// The parameters of the statement, in the order in which `Tx::page` binds them.
const CURSOR_TIME: &str = "?1";
const CURSOR_SEQ: &str = "?2";
const PAGE_SIZE: &str = "?3";
/// The end of the period that is away from the cursor.
const FAR_TIME: &str = "?4";
const LANES: &str = "?5";
const ONLY_LANE: &str = "?6";
const SENDING: &str = "?7";

/// The statement for the pages of a listing, with the parameters that are the same for each page.
pub(super) struct Plan {
    /// `None` if no post can match.
    sql: Option<String>,
    status: Option<Status>,
    /// `None` unless the listing keeps to one channel.
    channel: Option<ChannelLanes>,
    sending: Vec<i64>,
}

impl Plan {
    fn lanes(&self) -> &[i64] {
        self.channel.as_ref().map_or(&[], |channel| &channel.ids)
    }

    fn only_lane(&self) -> i64 {
        self.lanes().first().copied().unwrap_or(0)
    }
}

/// The lanes of the channel that a listing keeps to, and how their posts compare with all posts.
#[derive(Default)]
struct ChannelLanes {
    ids: Vec<i64>,
    own: PostCounts,
    all: PostCounts,
}

struct LaneRow {
    id: i64,
    channel: String,
    counts: PostCounts,
}

impl ChannelLanes {
    /// The condition that finds the channel's posts with `status` soonest, or `None` if it has none.
    fn condition(&self, status: StoredStatus) -> Option<String> {
        let wanted = self.own.of(status);
        if wanted == 0 {
            return None;
        }
        let code = status as i64;
        let condition = if self.ids.len() == 1 {
            let cost_by_lane = COST_OF_OTHER_STATUS * (self.own.total() - wanted);
            let cost_by_status = self.all.of(status) - wanted;
            if cost_by_lane <= cost_by_status {
                format!("lane = {ONLY_LANE} AND +status = {code}")
            } else {
                // Written as a range, the lane is checked within the index by status. With `=`, the database
                // would choose the index by lane.
                format!("status = {code} AND lane BETWEEN {ONLY_LANE} AND {ONLY_LANE}")
            }
        } else if self.own.total() <= FEW_POSTS.min(self.all.of(status)) {
            format!("lane IN LIST({LANES}) AND +status = {code}")
        } else {
            format!("status = {code} AND +lane IN LIST({LANES})")
        };
        Some(condition)
    }
}

/// Conditions that together select the wanted posts. Each can be answered from one index.
fn conditions(status: Option<Status>, channel: Option<&ChannelLanes>) -> Vec<String> {
    let with_status = |status: StoredStatus| match channel {
        Some(channel) => channel.condition(status),
        None => Some(format!("status = {}", status as i64)),
    };
    match status {
        None => {
            if channel.is_some_and(|channel| channel.ids.len() == 1) {
                return vec![format!("lane = {ONLY_LANE}")];
            }
            let all = [
                StoredStatus::Pending,
                StoredStatus::Published,
                StoredStatus::Failed,
            ];
            all.into_iter().filter_map(with_status).collect()
        }
        Some(Status::Sending) => {
            let in_lanes = match channel {
                Some(_) => format!("AND +lane IN LIST({LANES})"),
                None => String::new(),
            };
            vec![format!(
                "+status = {POST_PENDING} {in_lanes} AND seq IN LIST({SENDING})"
            )]
        }
        Some(Status::Pending) => match with_status(StoredStatus::Pending) {
            Some(pending) => vec![format!("{pending} AND seq NOT IN LIST({SENDING})")],
            None => Vec::new(),
        },
        Some(ended) => Vec::from_iter(with_status(ended.into())),
    }
}

/// The SQL that differs between a listing from the earliest post and one from the latest.
struct Direction {
    /// Compares a post with the cursor.
    beyond: &'static str,
    /// Compares a post with [`FAR_TIME`].
    within: &'static str,
    order: &'static str,
}

const EARLIEST_FIRST: Direction = Direction {
    beyond: ">",
    within: "<",
    order: "ASC",
};
const LATEST_FIRST: Direction = Direction {
    beyond: "<",
    within: ">=",
    order: "DESC",
};

/// Reads up to a page from each range of an index, where it is already in order, and merges those pages.
fn statement(conditions: &[String], direction: &Direction) -> Option<String> {
    if conditions.is_empty() {
        return None;
    }
    let Direction {
        beyond,
        within,
        order,
    } = direction;
    let ranges = [
        format!("scheduled_at = {CURSOR_TIME} AND seq {beyond} {CURSOR_SEQ}"),
        format!("scheduled_at {beyond} {CURSOR_TIME} AND scheduled_at {within} {FAR_TIME}"),
    ];
    let mut arms = Vec::new();
    for condition in conditions {
        for range in &ranges {
            arms.push(format!(
                "SELECT * FROM (
                    SELECT scheduled_at, seq FROM posts WHERE {condition} AND {range}
                    ORDER BY scheduled_at {order}, seq {order} LIMIT {PAGE_SIZE}
                ) arm"
            ));
        }
    }
    let arms = arms.join(" UNION ALL ");
    let columns = &*POST_COLUMNS;
    Some(format!(
        "SELECT {columns} FROM ({arms} ORDER BY scheduled_at {order}, seq {order} LIMIT {PAGE_SIZE}) page
        JOIN posts p ON p.seq = page.seq JOIN contents c ON c.seq = p.seq JOIN lanes l ON l.id = p.lane"
    ))
}

impl Tx<'_> {
    pub(super) fn plan_listing(&mut self, filter: &Filter) -> StoreResult<Plan> {
        let channel = match &filter.channel {
            Some(name) => Some(self.channel_lanes(name)?),
            None => None,
        };
        let direction = if filter.latest_first {
            LATEST_FIRST
        } else {
            EARLIEST_FIRST
        };
        Ok(Plan {
            sql: statement(&conditions(filter.status, channel.as_ref()), &direction),
            status: filter.status,
            channel,
            sending: self.sending()?.iter().copied().collect(),
        })
    }

    fn channel_lanes(&mut self, channel: &str) -> StoreResult<ChannelLanes> {
        let sql = "SELECT id, channel, pending, published, failed FROM lanes";
        let rows = self.rows(sql, &[], |row| {
            Ok(LaneRow {
                id: row.take()?,
                channel: row.take().unwrap_or_default(),
                counts: PostCounts {
                    pending: row.take()?,
                    published: row.take()?,
                    failed: row.take()?,
                },
            })
        })?;
        let mut lanes = ChannelLanes::default();
        for lane in rows {
            lanes.all.add_all(lane.counts);
            if lane.channel == channel {
                lanes.ids.push(lane.id);
                lanes.own.add_all(lane.counts);
            }
        }
        Ok(lanes)
    }

    /// Counts the posts of `plan` in `period`, up to [`MOST_COUNTED_IN_PERIOD`] in each status.
    pub(super) fn count_in_period(
        &mut self,
        plan: &Plan,
        period: &Range<Timestamp>,
    ) -> StoreResult<Counts> {
        let mut counts = Counts::default();
        for status in [
            Status::Pending,
            Status::Sending,
            Status::Published,
            Status::Failed,
        ] {
            if plan.status.is_none_or(|wanted| wanted == status) {
                *counts.of(status) = self.count_status(plan, status, period)?;
            }
        }
        Ok(counts)
    }

    /// Counts the posts of `plan` at all times, which the summaries of the lanes know.
    pub(super) fn count_all(&mut self, plan: &Plan) -> StoreResult<Counts> {
        let stored = match &plan.channel {
            Some(channel) => channel.own,
            None => self.channel_lanes("")?.all,
        };
        let count = |status| u64::try_from(stored.of(status)).unwrap_or(0);
        let sending =
            self.count_status(plan, Status::Sending, &(Timestamp::MIN..Timestamp::MAX))?;
        Ok(Counts {
            pending: count(StoredStatus::Pending).saturating_sub(sending),
            sending,
            published: count(StoredStatus::Published),
            failed: count(StoredStatus::Failed),
        })
    }

    fn count_status(
        &mut self,
        plan: &Plan,
        status: Status,
        period: &Range<Timestamp>,
    ) -> StoreResult<u64> {
        let Some(condition) = conditions(Some(status), plan.channel.as_ref()).pop() else {
            return Ok(0);
        };
        // The few posts that are being sent are found by their rows, not by their times.
        let time = if status == Status::Sending {
            "+scheduled_at"
        } else {
            "scheduled_at"
        };
        let sql = format!(
            "SELECT count(*) FROM (
                SELECT 1 FROM posts WHERE {condition} AND {time} >= {CURSOR_TIME} AND {time} < {FAR_TIME} LIMIT {PAGE_SIZE}
            ) counted"
        );
        let params = params![
            period.start.as_microsecond(),
            0_i64,
            MOST_COUNTED_IN_PERIOD,
            period.end.as_microsecond(),
            plan.lanes(),
            plan.only_lane(),
            &plan.sending[..]
        ];
        Ok(self.value(&sql, params)?.unwrap_or(0))
    }

    /// The first `limit` posts after the cursor of `filter`. Each must still be [completed](Self::complete).
    pub(super) fn page(
        &mut self,
        plan: &Plan,
        filter: &Filter,
        limit: u64,
    ) -> StoreResult<Vec<StoredPost>> {
        let Some(sql) = &plan.sql else {
            return Ok(Vec::new());
        };
        let period = match &filter.during {
            Some(during) => during.start.as_microsecond()..during.end.as_microsecond(),
            None => i64::MIN..i64::MAX,
        };
        let near_time = if filter.latest_first {
            period.end
        } else {
            period.start
        };
        let far_time = if filter.latest_first {
            period.start
        } else {
            period.end
        };
        let Cursor {
            scheduled_at_micros: cursor_time,
            seq: cursor_seq,
        } = filter.after.unwrap_or(Cursor {
            scheduled_at_micros: near_time,
            seq: 0,
        });
        let params = params![
            cursor_time,
            cursor_seq,
            limit,
            far_time,
            plan.lanes(),
            plan.only_lane(),
            &plan.sending[..]
        ];
        let mut page = self.posts(sql, params)?;
        page.sort_by_key(|stored| (stored.post.given.scheduled_at, stored.seq));
        if filter.latest_first {
            page.reverse();
        }
        Ok(page)
    }
}
