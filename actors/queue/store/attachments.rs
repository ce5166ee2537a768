//! The bytes of attachments, kept for as long as something holds them.

use bytes::Bytes;

use super::Tx;
use crate::model::post::attachment::Attachment;
use crate::queue::drivers::{StoreResult, params};

impl Tx<'_> {
    pub(super) fn hold_files(&mut self, holder: &str, attachments: &[Attachment]) -> StoreResult {
        for Attachment { digest, bytes, .. } in attachments {
            // Many posts may share a file, and handing its bytes to the database again would copy them each time.
            let is_stored = self
                .value::<String>(
                    "SELECT digest FROM files WHERE digest = ?1",
                    params![digest],
                )?
                .is_some();
            if !is_stored && let Some(bytes) = bytes {
                self.db.write(
                    "INSERT INTO files (digest, bytes) VALUES (?1, ?2) ON CONFLICT DO NOTHING",
                    params![digest, &bytes[..]],
                )?;
            }
            self.db.write(
                "INSERT INTO file_holders (holder, digest) VALUES (?1, ?2) ON CONFLICT DO NOTHING",
                params![holder, digest],
            )?;
        }
        Ok(())
    }

    /// Ends the holds of `holders`, and deletes the files that nothing else holds.
    pub(super) fn release_files(&mut self, holders: &[String]) -> StoreResult {
        let sql = "DELETE FROM file_holders WHERE holder IN LIST(?1) RETURNING digest";
        let digests: Vec<String> = self.values(sql, params![holders])?;
        if digests.is_empty() {
            return Ok(());
        }
        let sql = "DELETE FROM files
            WHERE digest IN LIST(?1) AND NOT EXISTS (SELECT 1 FROM file_holders h WHERE h.digest = files.digest)";
        self.db.write(sql, params![&digests[..]])
    }

    pub fn load_file(&mut self, digest: &str) -> StoreResult<Option<Bytes>> {
        self.value("SELECT bytes FROM files WHERE digest = ?1", params![digest])
    }
}
