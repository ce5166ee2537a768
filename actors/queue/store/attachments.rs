//! The bytes of attachments, kept for as long as something holds them.

use bytes::Bytes;

use super::Tx;
use crate::model::attachment::Attachment;
use crate::queue::drivers::{Outcome, params};

impl Tx<'_> {
    pub(super) fn hold_files(&mut self, holder: &str, attachments: &[Attachment]) -> Outcome {
        for Attachment { digest, bytes, .. } in attachments {
            if let Some(bytes) = bytes {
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

    pub(super) fn release_files(&mut self, holders: &[String]) -> Outcome {
        let digests: Vec<String> =
            self.rows("DELETE FROM file_holders WHERE holder IN LIST(?1) RETURNING digest", params![holders], |row| {
                row.take()
            })?;
        let sql = "DELETE FROM files WHERE digest IN LIST(?1) AND NOT EXISTS (SELECT 1 FROM file_holders h WHERE h.digest = files.digest)";
        if digests.is_empty() { Ok(()) } else { self.db.write(sql, params![&digests[..]]) }
    }

    pub(super) fn load_files(&mut self, attachments: &mut [Attachment]) -> Outcome {
        for attachment in attachments {
            attachment.bytes =
                self.value::<Bytes>("SELECT bytes FROM files WHERE digest = ?1", params![&attachment.digest])?;
        }
        Ok(())
    }
}
