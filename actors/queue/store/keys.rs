//! The keys of posts. A key is unique at each destination.

use super::{Tx, Write};
use crate::messages::{KeyUse, ReserveKey};
use crate::model::channel::Target;
use crate::model::error::Result;
use crate::model::post::PostId;
use crate::queue::drivers::{Columns, StoreResult, params};

crate::queue::handle_with!(write: ReserveKey);

/// A row of `post_keys`. While it is only reserved, there is no such post yet.
#[derive(Clone)]
pub(super) struct KeyHolder {
    pub post: PostId,
    reserved_by: Option<String>,
}

pub(super) fn read_key_holder(row: &mut Columns<'_>) -> StoreResult<KeyHolder> {
    Ok(KeyHolder {
        post: row.take()?,
        reserved_by: row.take()?,
    })
}

/// A key at one destination.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct KeyAt {
    pub key: String,
    pub lane: String,
}

impl KeyAt {
    pub fn new(key: &str, target: &Target) -> Self {
        Self {
            key: key.to_owned(),
            lane: target.lane_key(),
        }
    }
}

impl Tx<'_> {
    pub(super) fn key_holder(
        &mut self,
        key: &str,
        target: &Target,
    ) -> StoreResult<Option<KeyHolder>> {
        let at = KeyAt::new(key, target);
        if let Some(holder) = self.read_ahead.keys.get(&at) {
            return Ok(holder.clone());
        }
        let sql = "SELECT post, reserved_by FROM post_keys WHERE key = ?1 AND lane = ?2";
        self.row(sql, params![&at.key, &at.lane], read_key_holder)
    }

    /// Gives `post` the `key` at `target`, unless another has it there.
    pub(super) fn give_key(&mut self, key: &str, target: &Target, post: &PostId) -> StoreResult {
        let at = KeyAt::new(key, target);
        let sql = match self.read_ahead.keys.get_mut(&at) {
            Some(Some(_)) => return Ok(()),
            // If another process has taken the key since it was read, the index refuses this. The transaction is then
            // run again, and finds that post.
            Some(holder) => {
                *holder = Some(KeyHolder {
                    post: post.clone(),
                    reserved_by: None,
                });
                "INSERT INTO post_keys (key, lane, post) VALUES (?1, ?2, ?3)"
            }
            None => {
                self.must_run_alone()?;
                "INSERT INTO post_keys (key, lane, post) VALUES (?1, ?2, ?3) ON CONFLICT DO NOTHING"
            }
        };
        self.db.write_row(sql, params![&at.key, &at.lane, post])
    }

    pub(super) fn free_keys(&mut self, post_ids: &[String]) -> StoreResult {
        self.must_run_alone()?;
        self.read_ahead.keys.clear();
        self.db.write(
            "DELETE FROM post_keys WHERE post IN LIST(?1)",
            params![post_ids],
        )
    }
}

impl Write for ReserveKey {
    type Answer = KeyUse;

    fn apply(&self, tx: &mut Tx<'_>) -> Result<KeyUse> {
        let Some(holder) = tx.key_holder(&self.key, &self.target)? else {
            let sql =
                "INSERT INTO post_keys (key, lane, post, reserved_by) VALUES (?1, ?2, ?3, ?4)";
            tx.db.write(
                sql,
                params![&self.key, &self.target.lane_key(), &self.id, &self.task],
            )?;
            return Ok(KeyUse::Own(self.id.clone()));
        };
        if let Some(stored) = tx.find_post(&holder.post)? {
            return Ok(KeyUse::Taken(Box::new(stored.post)));
        }
        if holder.reserved_by.as_ref() == Some(&self.task) {
            Ok(KeyUse::Own(holder.post))
        } else {
            Ok(KeyUse::Shared(holder.post))
        }
    }
}
