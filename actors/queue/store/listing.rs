//! Showing posts.

mod plan;

use jiff::Timestamp;

use super::codes::Stage;
use super::post_rows::{POST_COLUMNS, POST_TABLES, StoredPost};
use super::{Read, Tx, outages, sql};
use crate::messages::{
    Counts, Cursor, Down, Filter, GetPost, ListPeriods, ListPosts, MAX_PAGE_POSTS, PostPage,
    PostReport, PreviewPosts, SomePosts, StoredChannels, TallyPosts,
};
use crate::model::delivery::lane::LaneId;
use crate::model::delivery::wait::{PendingState, Wait};
use crate::model::error::Result;
use crate::model::post::{Attempt, Content, Post, PostId, Status};
use crate::queue::drivers::{Columns, StoreResult, params};

const PAGE_BYTES: usize = 4 << 20;
/// How much of a post's body a calendar gets.
const PREVIEW_BYTES: usize = 1024;

/// Where a pending post stands.
struct PlaceInLane {
    lane: LaneId,
    stage: Stage,
    due_at: Timestamp,
}

impl Tx<'_> {
    /// Adds to `report` what its pending post waits for, and what is known of its channel if that is down.
    fn explain_wait(&mut self, place: PlaceInLane, report: &mut PostReport) -> StoreResult {
        let mut state = PendingState {
            due_at: place.due_at,
            stands_aside: place.stage == Stage::Aside,
            lane_paused_until: Timestamp::default(),
            lane_is_busy: false,
            outage: None,
            poll_interval: self.poll_interval()?,
        };
        let mut last_error = None;
        let sql = sql!(
            "SELECT paused_until, owner, last_error, {} FROM lanes WHERE id = ?1",
            outages::COLUMNS
        );
        self.db.query(sql, params![place.lane], &mut |mut row| {
            state.lane_paused_until = row.take()?;
            state.lane_is_busy = row.take::<Option<i64>>()?.is_some();
            last_error = row.take::<Option<String>>().unwrap_or_default();
            state.outage = outages::read(&mut row);
            Ok(())
        })?;
        let (wait, next_try) = state.judge(&report.post.given, self.now);
        report.wait = Some(wait);
        report.next_try = next_try;
        if wait == Wait::ChannelDown {
            report.down = state.outage.map(|outage| Down::new(outage, last_error));
        }
        Ok(())
    }

    /// The post, cut short if it is large.
    fn preview(&mut self, mut stored: StoredPost) -> StoreResult<Post> {
        self.complete(&mut stored)?;
        if stored.size.is_large() {
            cut_short(&mut stored.post.given.content);
        }
        Ok(stored.post)
    }

    /// The previews of those of these posts that are stored, in the same order.
    pub(super) fn previews(&mut self, ids: &[PostId]) -> StoreResult<Vec<Post>> {
        let texts: Vec<String> = ids.iter().map(PostId::to_string).collect();
        let sql = sql!(
            "SELECT {} FROM {POST_TABLES} WHERE c.id IN LIST(?1)",
            *POST_COLUMNS
        );
        let mut posts = Vec::new();
        for stored in self.posts(sql, params![&texts[..]])? {
            posts.push(self.preview(stored)?);
        }
        posts.sort_by_cached_key(|post| ids.iter().position(|id| *id == post.given.id));
        Ok(posts)
    }

    /// The attempts of the post `seq`, oldest first, without those that cannot be read.
    fn history(&mut self, seq: i64) -> StoreResult<Vec<Attempt>> {
        let sql = "SELECT at, outcome, part, duration_ms, http_status, reply, remote_id, remote_home FROM attempts
            WHERE post = ?1 ORDER BY number";
        let attempts = self.rows(sql, params![seq], |row| Ok(read_attempt(row).ok()))?;
        Ok(attempts.into_iter().flatten().collect())
    }
}

fn read_attempt(row: &mut Columns<'_>) -> StoreResult<Attempt> {
    Ok(Attempt {
        at: row.take()?,
        outcome: row.take()?,
        part: row.take()?,
        duration_ms: row.take()?,
        http_status: row.take()?,
        reply: row.take()?,
        remote_id: row.take()?,
        destination_fingerprint: row.take()?,
    })
}

impl Read for GetPost {
    type Answer = PostReport;

    fn answer(&self, tx: &mut Tx<'_>) -> Result<PostReport> {
        let stored = tx.post(&self.0)?;
        let history = tx.history(stored.seq)?;
        let may_have_gone_out = tx.may_have_gone_out(&stored)?;
        let mut report = PostReport {
            post: stored.post,
            history,
            wait: None,
            next_try: None,
            down: None,
            may_have_gone_out,
        };
        if report.post.status == Status::Pending {
            let place = PlaceInLane {
                lane: stored.lane,
                stage: stored.stage,
                due_at: stored.due_at,
            };
            tx.explain_wait(place, &mut report)?;
        }
        Ok(report)
    }
}

impl Read for ListPosts {
    type Answer = PostPage;
    const NEEDS_WHOLE_IMPORTS: bool = true;

    fn answer(&self, tx: &mut Tx<'_>) -> Result<PostPage> {
        let Self(filter) = self;
        let plan = tx.plan_listing(filter)?;
        let limit = filter.limit.unwrap_or(u64::MAX).min(MAX_PAGE_POSTS);
        let rows_to_read = if filter.search.is_some() {
            MAX_PAGE_POSTS
        } else {
            limit
        };
        let rows = tx.page(&plan, filter, rows_to_read)?;
        let mut page = PostPage {
            is_full: rows.len() as u64 == rows_to_read,
            ..PostPage::default()
        };
        let mut bytes = 0;
        for mut stored in rows {
            bytes += stored.size.in_memory();
            let has_no_room = bytes > PAGE_BYTES && page.last.is_some();
            if has_no_room || page.posts.len() as u64 == limit {
                page.is_full = true;
                break;
            }
            tx.complete(&mut stored)?;
            let given = &stored.post.given;
            page.last = Some(Cursor {
                scheduled_at_micros: given.scheduled_at.as_microsecond(),
                seq: stored.seq,
            });
            if filter
                .search
                .as_ref()
                .is_none_or(|search| search.matches(given))
            {
                page.first = page.first.or(page.last);
                page.posts.push(stored.post);
            }
        }
        Ok(page)
    }
}

impl Read for ListPeriods {
    type Answer = Vec<SomePosts>;
    const NEEDS_WHOLE_IMPORTS: bool = true;

    fn answer(&self, tx: &mut Tx<'_>) -> Result<Self::Answer> {
        let mut filter = Filter {
            channel: self.channel.clone(),
            status: self.status,
            ..Filter::default()
        };
        let plan = tx.plan_listing(&filter)?;
        let mut periods = Vec::new();
        for period in &self.periods {
            filter.during = Some(period.clone());
            let mut some = SomePosts::default();
            for stored in tx.page(&plan, &filter, self.limit)? {
                let post = tx.preview(stored)?;
                *some.counts.of(post.status) += 1;
                some.posts.push(post);
            }
            if some.posts.len() as u64 == self.limit {
                some.counts = tx.count_in_period(&plan, period)?;
            }
            periods.push(some);
        }
        Ok(periods)
    }
}

impl Read for TallyPosts {
    type Answer = Counts;
    const NEEDS_WHOLE_IMPORTS: bool = true;

    fn answer(&self, tx: &mut Tx<'_>) -> Result<Counts> {
        let filter = Filter {
            channel: self.channel.clone(),
            ..Filter::default()
        };
        let plan = tx.plan_listing(&filter)?;
        match &self.during {
            Some(period) => Ok(tx.count_in_period(&plan, period)?),
            None => Ok(tx.count_all(&plan)?),
        }
    }
}

impl Read for PreviewPosts {
    type Answer = Vec<Post>;

    fn answer(&self, tx: &mut Tx<'_>) -> Result<Vec<Post>> {
        Ok(tx.previews(&self.0)?)
    }
}

impl Read for StoredChannels {
    type Answer = Vec<String>;

    fn answer(&self, tx: &mut Tx<'_>) -> Result<Vec<String>> {
        Ok(tx.values("SELECT DISTINCT channel FROM lanes", &[])?)
    }
}

crate::queue::handle_with!(read: StoredChannels, TallyPosts, PreviewPosts);

fn cut_short(content: &mut Content) {
    let body = content.body.trim_start();
    content.body = body[..body.floor_char_boundary(PREVIEW_BYTES)].to_owned();
    content.details.extras.clear();
    content.details.foreign.clear();
}
