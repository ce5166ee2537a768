//! Finding, adding, replacing and removing the rows of posts.

use jiff::Timestamp;

use super::codes::IN_LINE;
use super::codes::{Stage, StoredStatus};
use super::post_rows::{
    MAY_HAVE_ARRIVED, POST_COLUMNS, POST_TABLES, PostRef, StoredPost, read_post,
};
use super::{Tx, sql, to_json};
use crate::messages::Submitted;
use crate::model::delivery::lane::LaneId;
use crate::model::delivery::retry::URGENT;
use crate::model::error::{Error, Result};
use crate::model::owner::OwnerId;
use crate::model::post::{Details, NewPost, Origin, Post, PostId, Status};
use crate::queue::drivers::{Param, StoreResult, params};

/// How a post enters the store. By default it is pending, and due at its scheduled time.
#[derive(Clone, Copy, Default)]
pub(super) struct Placing<'a> {
    /// The post goes ahead of its lane's backlog.
    pub is_urgent: bool,
    /// The process that must be alive for the post to be sent.
    pub waiter: Option<OwnerId>,
    pub batch: Option<i64>,
    /// The post as another queue had it, with its status and attempts.
    pub past: Option<&'a Post>,
}

impl Placing<'_> {
    pub fn urgent(waiter: Option<OwnerId>) -> Self {
        Self {
            is_urgent: true,
            waiter,
            ..Self::default()
        }
    }

    pub fn in_batch(batch: Option<i64>) -> Self {
        Self {
            batch,
            ..Self::default()
        }
    }
}

/// A restore loses the record of what went out after the backup, and says so only in the post's error.
fn went_out_before_a_restore(error: &str) -> bool {
    error.starts_with("held by a restore")
        && (error.contains("went out") || error.contains("may have gone out"))
}

fn details_json(details: &Details) -> StoreResult<Option<String>> {
    if *details == Details::default() {
        return Ok(None);
    }
    Ok(Some(to_json(details)?))
}

impl Tx<'_> {
    /// The answer to `sql`, which selects [`POST_COLUMNS`]. Each post must still be [completed](Self::complete).
    pub(super) fn posts(
        &mut self,
        sql: &str,
        params: &[Param<'_>],
    ) -> StoreResult<Vec<StoredPost>> {
        self.rows(sql, params, read_post)
    }

    /// Adds a large post's content, whether it is being sent, and what is wrong with its row.
    pub(super) fn complete(&mut self, stored: &mut StoredPost) -> StoreResult {
        if stored.size.is_large() {
            stored.post.given.content = self.large_content(stored.seq, &mut stored.flaw)?;
        }
        if stored.post.status == Status::Pending
            && let Some(flaw) = &stored.flaw
        {
            stored.post.last_error = Some(format!("it will be set aside, because {flaw}"));
        }
        self.note_if_sending(stored.seq, &mut stored.post.status)
    }

    fn one_post(&mut self, sql: &str, value: &str) -> StoreResult<Option<StoredPost>> {
        let Some(mut stored) = self.posts(sql, params![value])?.pop() else {
            return Ok(None);
        };
        self.complete(&mut stored)?;
        Ok(Some(stored))
    }

    pub(super) fn has_unknown_outcome(&mut self, seq: i64) -> StoreResult<bool> {
        let sql = sql!("SELECT {} FROM posts p WHERE seq = ?1", *MAY_HAVE_ARRIVED);
        Ok(self.value(sql, params![seq])? == Some(true))
    }

    /// Whether any of the post has reached its destination, or may have.
    pub(super) fn may_have_gone_out(&mut self, stored: &StoredPost) -> StoreResult<bool> {
        let post = &stored.post;
        let is_held = post
            .last_error
            .as_deref()
            .is_some_and(went_out_before_a_restore);
        let is_out =
            matches!(post.status, Status::Published | Status::Sending) || post.parts_sent > 0;
        Ok(is_out || is_held || self.has_unknown_outcome(stored.seq)?)
    }

    pub(super) fn find_post(&mut self, id: &PostId) -> StoreResult<Option<StoredPost>> {
        let sql = sql!(
            "SELECT {} FROM {POST_TABLES} WHERE c.id = ?1",
            *POST_COLUMNS
        );
        self.one_post(sql, &id.0)
    }

    pub(super) fn post(&mut self, id: &PostId) -> Result<StoredPost> {
        self.find_post(id)?
            .ok_or_else(|| Error::PostNotFound(id.clone()))
    }

    /// Stores the part of `post` that only its author changes, and returns its row number.
    ///
    /// No listing shows the post until it is [enqueued](Self::enqueue).
    pub(super) fn insert_content(
        &mut self,
        post: &NewPost,
        fingerprint: i64,
        batch: Option<i64>,
    ) -> StoreResult<i64> {
        let seq = self.next_row_number()?;
        let details = details_json(&post.content.details)?;
        let sql = "INSERT INTO contents (seq, id, key, batch, fingerprint, created_at, zone, details, body)
            VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)";
        let params = params![
            seq,
            &post.id,
            post.key.as_ref(),
            batch,
            fingerprint,
            post.created_at,
            post.zone.as_ref(),
            details.as_ref(),
            &post.content.body
        ];
        self.db.write_row(sql, params)?;
        self.hold_files(&post.id.0, &post.content.details.attachments)?;
        Ok(seq)
    }

    /// Puts the content `seq` in `lane`.
    pub(super) fn enqueue(
        &mut self,
        seq: i64,
        lane: LaneId,
        scheduled_at: Timestamp,
        expires_at: Option<Timestamp>,
        placing: Placing<'_>,
    ) -> StoreResult {
        let status = match placing.past {
            Some(past) => past.status.into(),
            None => StoredStatus::Pending,
        };
        let due_at = if placing.is_urgent {
            URGENT
        } else {
            scheduled_at
        };
        let sql = sql!(
            "INSERT INTO posts (seq, lane, status, stage, due_at, scheduled_at, expires_at, waiter,
                interrupted, attempts, forgiven, parts_sent, records)
            VALUES (?1, ?2, ?3, {IN_LINE}, ?4, ?5, ?6, ?7, 0, 0, 0, 0, 0)"
        );
        self.db.write_row(
            sql,
            params![
                seq,
                lane,
                status,
                due_at,
                scheduled_at,
                expires_at,
                placing.waiter
            ],
        )?;
        if let Some(past) = placing.past {
            let was_interrupted = past.status == Status::Sending;
            let sql = "UPDATE posts SET interrupted = ?2, attempts = ?3, parts_sent = ?4, last_error = ?5 WHERE seq = ?1";
            self.db.write_row(
                sql,
                params![
                    seq,
                    was_interrupted,
                    past.attempts,
                    past.parts_sent,
                    past.last_error.as_ref()
                ],
            )?;
        }
        self.count_added(lane, status);
        self.first_due_added = Some(
            self.first_due_added
                .map_or(due_at, |first| first.min(due_at)),
        );
        Ok(())
    }

    pub(super) fn insert_post(&mut self, post: &NewPost, placing: Placing<'_>) -> StoreResult {
        let lane = self.lane(&post.target)?;
        let seq = self.insert_content(post, post.fingerprint(), placing.batch)?;
        if let Some(key) = &post.key {
            self.give_key(key, &post.target, &post.id)?;
        }
        self.enqueue(seq, lane, post.scheduled_at, post.expires_at, placing)
    }

    pub(super) fn submit(
        &mut self,
        post: &NewPost,
        placing: Placing<'_>,
    ) -> StoreResult<Submitted> {
        let mut post = post.clone();
        if let Some(first) = self.earlier_post(&mut post)? {
            return Ok(Submitted {
                post: first.post,
                is_new: false,
            });
        }
        self.insert_post(&post, placing)?;
        let post = Post {
            given: post,
            status: Status::Pending,
            attempts: 0,
            last_error: None,
            parts_sent: 0,
        };
        Ok(Submitted { post, is_new: true })
    }

    /// The stored post that has the key of `post`. If a task has only reserved the key, `post` takes the id that the
    /// task will report.
    fn earlier_post(&mut self, post: &mut NewPost) -> StoreResult<Option<StoredPost>> {
        let Some(key) = &post.key else {
            return Ok(None);
        };
        if let Some(holder) = self.key_holder(key, &post.target)? {
            post.id = holder.post;
            return self.find_post(&post.id);
        }
        // Two tasks may share an id, and the first one's post may already have given up its key.
        if matches!(post.content.details.origin, Some(Origin::Job { .. })) {
            return self.find_post(&post.id);
        }
        Ok(None)
    }

    /// Gives `old` the destination, content and time of `new`.
    pub(super) fn replace_post(&mut self, old: &StoredPost, new: &NewPost) -> StoreResult<LaneId> {
        let lane = self.lane(&new.target)?;
        let status = StoredStatus::from(old.post.status);
        let is_rescheduled =
            status == StoredStatus::Pending && new.scheduled_at != old.post.given.scheduled_at;
        let stage = if is_rescheduled {
            Stage::InLine
        } else {
            old.stage
        };
        let due_at = if is_rescheduled {
            new.scheduled_at
        } else {
            old.due_at
        };
        let sql = "UPDATE posts SET lane = ?2, stage = ?3, due_at = ?4, scheduled_at = ?5, expires_at = ?6 WHERE seq = ?1";
        self.db.write(
            sql,
            params![
                old.seq,
                lane,
                stage,
                due_at,
                new.scheduled_at,
                new.expires_at
            ],
        )?;
        let details = details_json(&new.content.details)?;
        let sql = "UPDATE contents SET zone = ?2, details = ?3, body = ?4 WHERE seq = ?1";
        self.db.write(
            sql,
            params![
                old.seq,
                new.zone.as_ref(),
                details.as_ref(),
                &new.content.body
            ],
        )?;
        if old.post.given.content != new.content {
            self.forget_checkpoint(old.seq)?;
        }
        if old.post.given.content.details.attachments != new.content.details.attachments {
            self.release_files(std::slice::from_ref(&new.id.0))?;
            self.hold_files(&new.id.0, &new.content.details.attachments)?;
        }
        if let Some(key) = &old.post.given.key {
            self.give_key(key, &new.target, &new.id)?;
        }
        self.count_removed(old.lane, status);
        self.count_added(lane, status);
        self.posts_changed = true;
        Ok(lane)
    }

    pub(super) fn remove_contents(&mut self, seqs: &[i64]) -> StoreResult {
        if seqs.is_empty() {
            return Ok(());
        }
        let sql = "DELETE FROM contents WHERE seq IN LIST(?1) RETURNING id";
        let ids: Vec<String> = self.values(sql, params![seqs])?;
        self.free_keys(&ids)?;
        self.release_files(&ids)
    }

    pub(super) fn remove_posts(&mut self, posts: &[PostRef]) -> StoreResult {
        let seqs: Vec<i64> = posts.iter().map(|post| post.seq).collect();
        self.remove_contents(&seqs)?;
        self.remove_retractions(&seqs)?;
        self.db.write(
            "DELETE FROM attempts WHERE post IN LIST(?1)",
            params![&seqs[..]],
        )?;
        self.db.write(
            "DELETE FROM posts WHERE seq IN LIST(?1)",
            params![&seqs[..]],
        )?;
        for post in posts {
            self.count_removed(post.lane, post.status);
        }
        Ok(())
    }
}
