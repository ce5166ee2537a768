//! Writing a file that a user has named, privately and never over one that ak needs.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::{PRIVATE_FILE, rename_durably};
use crate::model::error::{Error, Result};

/// Linux follows this many links in a row.
const MAX_LINKS: usize = 40;
const STORE_FILES: [&str; 7] = [
    "queue.db",
    "queue.db-wal",
    "queue.db-shm",
    "queue.db-journal",
    "queue.json.lock",
    "store",
    "api-token",
];

/// Refuses a `path` that leads to one of the files that ak keeps in the content `folder`.
pub fn check_is_no_store_file(path: &Path, folder: &Path) -> Result<()> {
    // SQLite keeps its side files beside the real file, if the database is a link.
    let real_database = follow_links(&folder.join("queue.db"));
    let side_files = ["-wal", "-shm", "-journal"]
        .map(|suffix| PathBuf::from(format!("{}{suffix}", real_database.display())));
    for kept in STORE_FILES
        .map(|name| folder.join(name))
        .iter()
        .chain(&side_files)
    {
        check_is_not(path, kept, "a file of the live store")?;
    }
    Ok(())
}

/// Refuses a `path` that leads to the file `kept` by any name or link, whether or not that exists yet.
pub fn check_is_not(path: &Path, kept: &Path, what: &str) -> Result<()> {
    let written = follow_links(path);
    let kept = follow_links(kept);
    let has_same_name = written.file_name() == kept.file_name()
        && written
            .parent()
            .zip(kept.parent())
            .is_some_and(|(one, other)| is_same_file(one, other));
    if has_same_name || is_same_file(path, &kept) {
        return Err(Error::file("write", path)(io::Error::other(format!(
            "it is {what}; choose another file"
        ))));
    }
    Ok(())
}

fn is_same_file(one: &Path, other: &Path) -> bool {
    match (one.metadata(), other.metadata()) {
        (Ok(one), Ok(other)) => one.dev() == other.dev() && one.ino() == other.ino(),
        _ => false,
    }
}

/// Where a write to `path` would land, even if nothing is there yet. It stops at the name of an open file.
fn follow_links(path: &Path) -> PathBuf {
    let mut path = std::path::absolute(path).unwrap_or(path.to_owned());
    for _ in 0..MAX_LINKS {
        if names_an_open_file(&path) {
            break;
        }
        let Ok(target) = fs::read_link(&path) else {
            break;
        };
        path.pop();
        path.push(target);
    }
    path
}

fn names_an_open_file(path: &Path) -> bool {
    path.starts_with("/dev/fd") || path.starts_with("/proc")
}

/// A file that only its user can read, and that takes the place of an older one whole or not at all.
pub struct PrivateFile {
    pub file: File,
    /// `None` for a device, a pipe or a file that the caller has opened, which is written where it is.
    temporary: Option<Temporary>,
}

struct Temporary {
    path: PathBuf,
    destination: PathBuf,
}

impl PrivateFile {
    pub fn create(path: &Path) -> io::Result<Self> {
        let destination = follow_links(path);
        if names_an_open_file(&destination)
            || destination.metadata().is_ok_and(|found| !found.is_file())
        {
            let file = File::options().append(true).open(path)?;
            if file.metadata()?.is_file() {
                file.set_permissions(PermissionsExt::from_mode(PRIVATE_FILE))?;
            }
            return Ok(Self {
                file,
                temporary: None,
            });
        }
        let path = destination.with_file_name(format!(".ak-{}.tmp", uuid::Uuid::now_v7().simple()));
        let file = File::options()
            .write(true)
            .create_new(true)
            .mode(PRIVATE_FILE)
            .open(&path)?;
        Ok(Self {
            file,
            temporary: Some(Temporary { path, destination }),
        })
    }

    pub fn finish(self) -> io::Result<()> {
        match &self.temporary {
            Some(temporary) => rename_durably(&temporary.path, &temporary.destination),
            None => Ok(()),
        }
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}
