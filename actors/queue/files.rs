//! The files beside the store: private to their user, and the pass lock among them.

mod output;

use std::fs::{DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

pub use self::output::{PrivateFile, check_is_no_store_file, check_is_not};
use crate::model::error::{Error, Result};

pub(super) const PRIVATE_FILE: u32 = 0o600;
const PRIVATE_FOLDER: u32 = 0o700;
const GROUP_AND_OTHERS: u32 = 0o077;

/// Creates `folder` for this user alone, or closes an existing one to others.
pub fn create_private_folder(folder: &Path) -> io::Result<()> {
    let is_new = !folder.exists();
    DirBuilder::new()
        .recursive(true)
        .mode(PRIVATE_FOLDER)
        .create(folder)?;
    if is_new {
        give_to_the_folders_owner(&File::open(folder)?, folder)?;
    }
    if folder.metadata()?.permissions().mode() & GROUP_AND_OTHERS != 0 {
        std::fs::set_permissions(folder, PermissionsExt::from_mode(PRIVATE_FOLDER))?;
    }
    Ok(())
}

pub fn open_private(path: &Path) -> io::Result<File> {
    let file = File::options()
        .read(true)
        .write(true)
        .create(true)
        .truncate(false)
        .mode(PRIVATE_FILE)
        .open(path)?;
    give_to_the_folders_owner(&file, path)?;
    Ok(file)
}

/// What root makes in another user's home must not lock that user's daemon out.
fn give_to_the_folders_owner(file: &File, path: &Path) -> io::Result<()> {
    if !rustix::process::geteuid().is_root() {
        return Ok(());
    }
    // A lock file may have been deleted again by now, which is no error.
    let Ok(found) = path.symlink_metadata() else {
        return Ok(());
    };
    // The path must not be a link, which that user could have aimed at a file of root's.
    let is_the_opened_file = file
        .metadata()
        .is_ok_and(|opened| opened.ino() == found.ino());
    let is_new = found.is_dir() || (found.is_file() && found.len() == 0 && found.nlink() == 1);
    let belongs_to_root = found.uid() == 0;
    if is_the_opened_file && is_new && belongs_to_root {
        let folder = std::path::absolute(path)?
            .parent()
            .unwrap_or(path)
            .metadata()?;
        std::os::unix::fs::fchown(file, Some(folder.uid()), Some(folder.gid()))?;
    }
    Ok(())
}

/// Gives `path` this content, privately and so that a crash leaves the old or the new whole.
pub fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let temporary = path.with_added_extension(uuid::Uuid::now_v7().simple().to_string());
    let mut file = open_private(&temporary)?;
    let written = file
        .write_all(content)
        .and_then(|()| rename_durably(&temporary, path));
    if written.is_err() {
        let _ = std::fs::remove_file(&temporary);
    }
    written
}

pub fn rename_durably(from: &Path, to: &Path) -> io::Result<()> {
    File::open(from)?.sync_all()?;
    std::fs::rename(from, to)?;
    File::open(std::path::absolute(to)?.parent().unwrap_or(to))?.sync_all()
}

/// Elects the one process that drains the backlog. It only saves effort: ownership in the store is what
/// keeps a post from going twice, so nothing breaks if the file is deleted.
pub(super) struct PassLock {
    path: PathBuf,
    held: Option<File>,
}

impl PassLock {
    pub fn new(folder: &Path) -> Self {
        Self {
            path: folder.join("queue.json.lock"),
            held: None,
        }
    }

    /// Takes the lock, and returns `false` if another process has it.
    pub fn acquire(&mut self) -> Result<bool> {
        if self.held.is_none() {
            let file =
                open_private(&self.path).map_err(Error::file("open the lock", &self.path))?;
            match file.try_lock() {
                Ok(()) => self.held = Some(file),
                Err(TryLockError::WouldBlock) => {}
                Err(TryLockError::Error(error)) => {
                    return Err(Error::file("lock", &self.path)(error));
                }
            }
        }
        Ok(self.held.is_some())
    }

    pub fn release(&mut self) {
        // Closing alone would not do: a child that is being spawned shares the file for a moment.
        if let Some(file) = self.held.take() {
            let _ = file.unlock();
        }
    }
}
