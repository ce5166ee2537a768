//! Posts that are queued together under one key, so that the request can be repeated.

use std::collections::HashSet;

use super::posts::Placing;
use super::{Tx, Write};
use crate::messages::{SubmitBatch, Submitted};
use crate::model::error::{Error, Result};
use crate::model::post::{NewPost, Post, fingerprint};
use crate::queue::drivers::{StoreResult, params};

crate::queue::handle_with!(write: SubmitBatch);

impl Write for SubmitBatch {
    type Answer = Vec<Submitted>;

    fn apply(&self, tx: &mut Tx<'_>) -> Result<Vec<Submitted>> {
        tx.check_size_of_answer(&self.posts)?;
        let batch = fingerprint(&[b"request", self.key.as_bytes()]);
        let earlier = tx.values("SELECT id FROM contents WHERE batch = ?1", params![batch])?;
        if !earlier.is_empty() {
            return tx.answer_repeat(&self.posts, HashSet::from_iter(earlier));
        }
        let mut submitted = Vec::with_capacity(self.posts.len());
        for post in &self.posts {
            submitted.push(tx.submit(post, Placing::in_batch(Some(batch)))?);
        }
        Ok(submitted)
    }
}

impl Tx<'_> {
    /// The stored post for each of `posts`, if they are the batch that made the posts with the ids `earlier`.
    fn answer_repeat(
        &mut self,
        posts: &[NewPost],
        mut earlier: HashSet<String>,
    ) -> Result<Vec<Submitted>> {
        let mut submitted = Vec::with_capacity(posts.len());
        for post in posts {
            let stored = self.post_with_key_of(post)?.ok_or(Error::OtherBatch)?;
            // A post whose key was taken before the batch came may say anything.
            let was_made_by_batch = earlier.remove(&stored.given.id.0);
            if was_made_by_batch && !has_same_text(&stored.given, post) {
                return Err(Error::OtherBatch);
            }
            submitted.push(Submitted {
                post: stored,
                is_new: false,
            });
        }
        if !earlier.is_empty() {
            return Err(Error::OtherBatch);
        }
        Ok(submitted)
    }

    fn post_with_key_of(&mut self, post: &NewPost) -> StoreResult<Option<Post>> {
        let Some(key) = &post.key else {
            return Ok(None);
        };
        let Some(holder) = self.key_holder(key, &post.target)? else {
            return Ok(None);
        };
        Ok(self.find_post(&holder.post)?.map(|stored| stored.post))
    }
}

/// Times are not compared, because `in 2h` is another time at each try.
fn has_same_text(one: &NewPost, other: &NewPost) -> bool {
    one.content.body == other.content.body
        && one.content.details.title == other.content.details.title
}
