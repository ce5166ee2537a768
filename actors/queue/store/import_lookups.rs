//! Finding the stored posts that the rows of an import may stand for.

use super::codes::StoredStatus;
use super::codes::{POST_FAILED, POST_PENDING, POST_PUBLISHED};
use super::imports::batch_digest;
use super::post_rows::{MAY_HAVE_ARRIVED, POST_COLUMNS, POST_TABLES};
use super::{Read, Tx, sql};
use crate::import::{BodySummary, Known};
use crate::messages::{FindKnown, FindPosts, Lookup};
use crate::model::error::Result;
use crate::model::post::Post;
use crate::queue::drivers::{Columns, StoreResult, params};

crate::queue::handle_with!(read: FindPosts);

/// A statement that selects what [`read_known`] takes, with the expression `body` as the last column.
fn select_known(body: &str, condition: &str) -> String {
    format!(
        "SELECT p.seq, c.id, c.key, c.fingerprint, p.status, p.scheduled_at, l.key, c.batch, {}, {body}
        FROM {POST_TABLES} WHERE {condition}",
        *MAY_HAVE_ARRIVED
    )
}

fn read_known(row: &mut Columns<'_>, batch: Option<i64>) -> StoreResult<Known> {
    Ok(Known {
        seq: row.take()?,
        id: row.take()?,
        key: row.take()?,
        fingerprint: row.take()?,
        status: row.take::<StoredStatus>()?.into(),
        scheduled_at: row.take()?,
        lane_key: row.take()?,
        in_batch: row.take::<Option<i64>>()? == batch,
        may_have_arrived: row.take()?,
        body: match row.take::<&str>() {
            Ok("") | Err(_) => BodySummary::default(),
            Ok(body) => BodySummary::of(body),
        },
    })
}

impl Read for FindKnown {
    type Answer = Vec<Known>;

    fn answer(&self, tx: &mut Tx<'_>) -> Result<Vec<Known>> {
        const NO_BODY: &str = "''";
        let batch = batch_digest(self.batch.as_ref());
        let read = |row: &mut Columns<'_>| read_known(row, batch);
        let mut known = match &self.by {
            Lookup::PendingIn(name) => {
                let sql = select_known(
                    "c.body",
                    sql!("c.batch = ?1 AND +p.status = {POST_PENDING}"),
                );
                tx.rows(&sql, params![batch_digest(Some(name))], read)?
            }
            Lookup::Keys(keys) => {
                let sql = sql!(
                    "SELECT p.seq, c.id, k.key, c.fingerprint, p.status, p.scheduled_at, k.lane, c.batch, {}, ''
                    FROM post_keys k JOIN contents c ON c.id = k.post JOIN posts p ON p.seq = c.seq
                    WHERE k.key IN LIST(?1)",
                    *MAY_HAVE_ARRIVED
                );
                tx.rows(sql, params![&keys[..]], read)?
            }
            Lookup::Ids(ids) => {
                let sql = select_known(NO_BODY, "c.id IN LIST(?1)");
                tx.rows(&sql, params![&ids[..]], read)?
            }
            Lookup::Times(times) => {
                let times: Vec<i64> = times.iter().map(|time| time.as_microsecond()).collect();
                // Naming every status lets the database use the index by status and time.
                let condition = sql!(
                    "p.status IN ({POST_PENDING}, {POST_PUBLISHED}, {POST_FAILED}) AND p.scheduled_at IN LIST(?1)"
                );
                tx.rows(&select_known(NO_BODY, condition), params![&times[..]], read)?
            }
        };
        for post in &mut known {
            tx.note_if_sending(post.seq, &mut post.status)?;
        }
        Ok(known)
    }
}

impl Read for FindPosts {
    type Answer = Vec<Post>;

    fn answer(&self, tx: &mut Tx<'_>) -> Result<Vec<Post>> {
        let sql = sql!(
            "SELECT {} FROM {POST_TABLES} WHERE c.id IN LIST(?1)",
            *POST_COLUMNS
        );
        let mut posts = Vec::new();
        for mut stored in tx.posts(sql, params![&self.0[..]])? {
            tx.complete(&mut stored)?;
            posts.push(stored.post);
        }
        Ok(posts)
    }
}
