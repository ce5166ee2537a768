//! The messages that add, change and remove posts.

use std::collections::{BTreeSet, HashMap};

use super::codes::StoredStatus;
use super::codes::{IN_LINE, POST_FAILED, POST_PENDING, POST_PUBLISHED};
use super::post_rows::{PostRef, StoredPost};
use super::posts::Placing;
use super::{Needs, Tx, Write, sql};
use crate::messages::{
    CancelPost, Prune, RemovePost, RetryFailed, RetryPost, Revise, Submit, SubmitAll, SubmitNow,
    Submitted, Withdraw,
};
use crate::model::delivery::lane::LaneId;
use crate::model::draft;
use crate::model::error::{Error, Result};
use crate::model::post::actions::PostAction;
use crate::model::post::{NewPost, Post, PostId, Status};
use crate::queue::drivers::{StoreResult, params};

/// How many posts one step of a long change takes, so that it holds the write lock only briefly.
const POSTS_PER_STEP: usize = 1000;
/// A step of pruning ends with the post that takes it past this many bytes.
const BYTES_PER_STEP: u64 = 8 << 20;
/// An expression for the size of the content `c`.
const CONTENT_BYTES: &str =
    "CAST(octet_length(c.body) + coalesce(octet_length(c.details), 0) AS BIGINT)";

impl Tx<'_> {
    /// The post `id`, if it allows `action`.
    fn post_for(&mut self, id: &PostId, action: PostAction) -> Result<StoredPost> {
        let stored = self.post(id)?;
        let may_have_gone_out = self.may_have_gone_out(&stored)?;
        action.check(&stored.post, may_have_gone_out)?;
        Ok(stored)
    }

    /// Refuses `posts` if the posts that their keys stand for are too large to answer with.
    pub(super) fn check_size_of_answer(&mut self, posts: &[NewPost]) -> Result<()> {
        let keys: Vec<String> = posts.iter().filter_map(|post| post.key.clone()).collect();
        if keys.len() < 2 {
            return Ok(());
        }
        let sql = sql!(
            "SELECT k.key, max({CONTENT_BYTES}) FROM post_keys k JOIN contents c ON c.id = k.post
            WHERE k.key IN LIST(?1) GROUP BY k.key"
        );
        let mut sizes: HashMap<String, usize> = self.map(sql, params![&keys[..]])?;
        let mut total = 0;
        for NewPost { key, content, .. } in posts {
            if let Some(key) = key {
                total += *sizes
                    .entry(key.clone())
                    .or_insert_with(|| draft::weight(&content.body, &content.details.extras));
            }
        }
        Ok(draft::check_total(total)?)
    }

    /// Refuses to move `post` to a destination at which another post has its key.
    fn check_key_can_move(&mut self, post: &NewPost) -> Result<()> {
        let Some(key) = &post.key else {
            return Ok(());
        };
        match self.key_holder(key, &post.target)? {
            Some(holder) if holder.post != post.id => Err(Error::KeyTaken(holder.post)),
            _ => Ok(()),
        }
    }

    /// Makes a failed post pending again, with all of its attempts ahead of it.
    fn requeue_failed(&mut self, seq: i64, lane: LaneId) -> StoreResult {
        let sql = sql!(
            "UPDATE posts SET status = {POST_PENDING}, stage = {IN_LINE}, due_at = scheduled_at, expires_at = NULL,
                waiter = NULL, forgiven = attempts, at_fault = 0
            WHERE seq = ?1"
        );
        self.count_change(lane, StoredStatus::Failed, StoredStatus::Pending);
        self.posts_changed = true;
        self.db.write_row(sql, params![seq])
    }

    /// Ends the wait of a pending post for its next attempt.
    fn end_backoff(&mut self, seq: i64, lane: LaneId) -> StoreResult {
        let sql = sql!("UPDATE posts SET stage = {IN_LINE}, due_at = scheduled_at WHERE seq = ?1");
        self.db.write(sql, params![seq])?;
        self.invalidate_heads(lane);
        self.posts_changed = true;
        Ok(())
    }
}

impl Write for Submit {
    type Answer = Submitted;

    fn declare<'a>(&'a self, needs: &mut Needs<'a>) -> bool {
        needs.will_add_post(&self.0);
        true
    }

    fn apply(&self, tx: &mut Tx<'_>) -> Result<Submitted> {
        Ok(tx.submit(&self.0, Placing::default())?)
    }
}

impl Write for SubmitAll {
    type Answer = Vec<Submitted>;

    fn declare<'a>(&'a self, needs: &mut Needs<'a>) -> bool {
        for post in &self.0 {
            needs.will_add_post(post);
        }
        true
    }

    fn apply(&self, tx: &mut Tx<'_>) -> Result<Vec<Submitted>> {
        tx.check_size_of_answer(&self.0)?;
        let mut submitted = Vec::with_capacity(self.0.len());
        for post in &self.0 {
            submitted.push(tx.submit(post, Placing::default())?);
        }
        Ok(submitted)
    }
}

impl Write for SubmitNow {
    type Answer = Submitted;
    const NEEDS_OWNER: bool = true;

    fn apply(&self, tx: &mut Tx<'_>) -> Result<Submitted> {
        let submitted = tx.submit(&self.0, Placing::urgent(Some(tx.me()?)))?;
        if submitted.is_new {
            // The post gets its attempt even if its channel is down.
            let lane = tx.lane(&self.0.target)?;
            tx.probe_now(lane)?;
        }
        Ok(submitted)
    }
}

impl Write for Withdraw {
    type Answer = ();

    fn apply(&self, tx: &mut Tx<'_>) -> Result<()> {
        let Some(stored) = tx.find_post(&self.id)? else {
            return Ok(());
        };
        if stored.post.status != Status::Pending {
            return Ok(());
        }
        let sql = sql!(
            "UPDATE posts SET status = {POST_FAILED}, due_at = ?3, last_error = ?4
            WHERE seq = ?1 AND waiter = ?2 RETURNING lane"
        );
        let withdrawn_from = tx.value(sql, params![stored.seq, tx.me, tx.now, &self.why])?;
        if let Some(lane) = withdrawn_from {
            tx.count_change(lane, StoredStatus::Pending, StoredStatus::Failed);
        }
        Ok(())
    }
}

impl Write for Revise {
    type Answer = ();

    fn apply(&self, tx: &mut Tx<'_>) -> Result<()> {
        let id = &self.after.id;
        let old = tx.post_for(id, PostAction::Edit)?;
        if let Some(cause) = old.flaw {
            return Err(Error::UnreadablePost {
                id: id.clone(),
                cause,
            });
        }
        if old.post.given != self.before.given || old.post.parts_sent != self.before.parts_sent {
            return Err(Error::EditConflict(id.clone()));
        }
        if self.needs_known_outcome && tx.has_unknown_outcome(old.seq)? {
            return Err(Error::MayHaveArrived(id.clone()));
        }
        tx.check_key_can_move(&self.after)?;
        tx.replace_post(&old, &self.after)?;
        Ok(())
    }
}

impl Write for CancelPost {
    type Answer = ();

    fn apply(&self, tx: &mut Tx<'_>) -> Result<()> {
        let stored = tx.post_for(&self.0, PostAction::Cancel)?;
        Ok(tx.remove_posts(&[stored.reference()])?)
    }
}

impl Write for RemovePost {
    type Answer = ();

    fn apply(&self, tx: &mut Tx<'_>) -> Result<()> {
        let stored = tx.post_for(&self.0, PostAction::Remove)?;
        Ok(tx.remove_posts(&[stored.reference()])?)
    }
}

impl Write for RetryPost {
    type Answer = ();

    fn apply(&self, tx: &mut Tx<'_>) -> Result<()> {
        let stored = tx.post_for(&self.0, PostAction::Retry)?;
        if stored.post.status == Status::Failed {
            tx.requeue_failed(stored.seq, stored.lane)?;
        } else {
            tx.end_backoff(stored.seq, stored.lane)?;
        }
        Ok(tx.probe_now(stored.lane)?)
    }
}

impl Write for RetryFailed {
    type Answer = u64;

    fn apply(&self, tx: &mut Tx<'_>) -> Result<u64> {
        let sql = sql!(
            "SELECT seq, lane FROM posts WHERE status = {POST_FAILED} AND due_at <= ?1
                AND lane IN (SELECT id FROM lanes WHERE channel = coalesce(?2, channel))
            ORDER BY scheduled_at LIMIT ?3"
        );
        let params = params![self.ended_by, self.channel.as_ref(), POSTS_PER_STEP];
        let posts = tx.rows(sql, params, |row| {
            Ok(PostRef {
                seq: row.take()?,
                lane: row.take()?,
                status: StoredStatus::Failed,
            })
        })?;
        for post in &posts {
            tx.requeue_failed(post.seq, post.lane)?;
        }
        let lanes: BTreeSet<LaneId> = posts.iter().map(|post| post.lane).collect();
        for lane in lanes {
            tx.probe_now(lane)?;
        }
        Ok(posts.len() as u64)
    }
}

impl Write for Prune {
    type Answer = u64;

    fn apply(&self, tx: &mut Tx<'_>) -> Result<u64> {
        let sql = sql!(
            "SELECT p.seq, p.lane, p.status, {CONTENT_BYTES} + (
                SELECT CAST(coalesce(sum(octet_length(f.bytes)), 0) AS BIGINT)
                FROM file_holders h JOIN files f ON f.digest = h.digest WHERE h.holder = c.id
            )
            FROM (
                SELECT seq, lane, status FROM posts
                WHERE status IN ({POST_PUBLISHED}, {POST_FAILED}) AND scheduled_at <= ?1 AND due_at <= ?1 LIMIT ?2
            ) p
            LEFT JOIN contents c ON c.seq = p.seq"
        );
        let mut posts = Vec::new();
        let mut bytes = 0;
        tx.db.query(
            sql,
            params![self.ended_by, POSTS_PER_STEP],
            &mut |mut row| {
                if bytes < BYTES_PER_STEP {
                    posts.push(PostRef {
                        seq: row.take()?,
                        lane: row.take()?,
                        status: row.take()?,
                    });
                    bytes += row.take::<Option<u64>>()?.unwrap_or(0);
                }
                Ok(())
            },
        )?;
        if !posts.is_empty() {
            tx.remove_posts(&posts)?;
        }
        Ok(posts.len() as u64)
    }
}

/// Stores posts from a `queue.json` as they are, except those whose id is already here.
#[derive(actix::Message)]
#[rtype("Result<u64>")]
pub struct Adopt(pub Vec<Post>);

impl Write for Adopt {
    type Answer = u64;

    fn apply(&self, tx: &mut Tx<'_>) -> Result<u64> {
        let mut added = 0;
        for post in &self.0 {
            if tx.find_post(&post.given.id)?.is_some() {
                continue;
            }
            let placing = Placing {
                past: Some(post),
                ..Placing::default()
            };
            let submitted = tx.submit(&post.given, placing)?;
            if !submitted.is_new {
                // To AgentKit, `key` was metadata like any other, and need not be unique.
                let without_key = NewPost {
                    key: None,
                    ..post.given.clone()
                };
                tx.insert_post(&without_key, placing)?;
            }
            added += 1;
        }
        Ok(added)
    }
}
