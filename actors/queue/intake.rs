//! Taking in AgentKit's `queue.json`.

use std::fs;
use std::io::{ErrorKind, Read};
use std::os::unix::fs::PermissionsExt;

use super::QueueActor;
use super::files::PRIVATE_FILE;
use super::store::{Adopt, Write};
use crate::model::error::{Error, Result};
use crate::model::post::entry::parse_queue_file;

const MAX_BYTES: u64 = 256 << 20;

impl QueueActor {
    /// Stores the file's posts, then renames it. After a crash in between, their ids are found already taken.
    pub(super) fn take_in_queue_file(&mut self) -> Result<u64> {
        let path = self.folder.join("queue.json");
        let broken = |problem: String| Error::QueueFile {
            path: path.clone(),
            problem,
        };
        let mut file = match fs::File::open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(0),
            file => file.map_err(|error| broken(error.to_string()))?,
        };
        if file
            .metadata()
            .is_ok_and(|metadata| metadata.len() > MAX_BYTES)
        {
            return Err(broken(format!(
                "it is over the limit of {} MiB",
                MAX_BYTES >> 20
            )));
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)
            .map_err(|error| broken(error.to_string()))?;
        let now = self.clock.now();
        let posts = Adopt(parse_queue_file(&bytes, now).map_err(broken)?);
        drop(bytes);
        let added = self.transact(|tx| posts.apply(tx))?;
        self.db.nudge_others(super::drivers::NudgeKind::Work);

        let kept = self.folder.join(format!(
            "queue.json.imported-{}",
            now.strftime("%Y%m%dT%H%M%S%.6fZ")
        ));
        // The file holds webhook URLs, which are secrets.
        let _ = file.set_permissions(fs::Permissions::from_mode(PRIVATE_FILE));
        match fs::rename(&path, &kept) {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                return Err(Error::file("rename", &path)(error));
            }
            _ => {
                tracing::info!(entries = posts.0.len(), added, kept_as = %kept.display(), "took in queue.json");
            }
        }
        Ok(added)
    }
}
