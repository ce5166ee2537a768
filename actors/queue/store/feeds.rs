//! The last result of each polled feed.

use jiff::SignedDuration;

use super::{Read, Tx, Write};
use crate::messages::{RecallFeed, RecalledFeed, SaveFeed, SavedFeed};
use crate::model::error::Result;
use crate::model::json::Json;
use crate::queue::drivers::params;

crate::queue::handle_with!(write: SaveFeed);
crate::queue::handle_with!(read: RecallFeed);

/// Forgetting a feed that is still polled costs only one whole fetch.
const KEEP_FOR: SignedDuration = SignedDuration::from_hours(7 * 24);

impl Read for RecallFeed {
    type Answer = RecalledFeed;

    fn answer(&self, tx: &mut Tx<'_>) -> Result<RecalledFeed> {
        let sql = "SELECT result, final_url, etag, last_modified FROM feeds WHERE request = ?1";
        let row = tx.row(sql, params![self.0], |row| {
            // A result that cannot be read is fetched again.
            let Ok(result) = Json::from_stored(row.take()?) else {
                return Ok(None);
            };
            Ok(Some(SavedFeed {
                result,
                final_url: row.take()?,
                etag: row.take()?,
                last_modified: row.take()?,
            }))
        })?;
        Ok(RecalledFeed {
            saved: row.flatten(),
            has_old_memory: tx.has_old_memory()?,
        })
    }
}

impl Write for SaveFeed {
    type Answer = ();

    fn apply(&self, tx: &mut Tx<'_>) -> Result<()> {
        let sql = "DELETE FROM feeds WHERE request = ?1 OR saved_at < ?2";
        tx.db.write(sql, params![self.request, tx.now - KEEP_FOR])?;
        let Some(feed) = &self.feed else {
            return Ok(());
        };
        let sql = "INSERT INTO feeds (request, final_url, etag, last_modified, saved_at, result)
            VALUES (?1, ?2, ?3, ?4, ?5, ?6)
            ON CONFLICT (request) DO NOTHING";
        let result = feed.result.text();
        let params = params![
            self.request,
            feed.final_url,
            feed.etag.as_ref(),
            feed.last_modified.as_ref(),
            tx.now,
            &*result
        ];
        Ok(tx.db.write(sql, params)?)
    }
}
