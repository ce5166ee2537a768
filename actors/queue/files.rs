//! The files beside the store: private to their user, and the pass lock among them.

use std::fs::{DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::model::error::{Error, Result};

/// Creates `folder` for this user alone, or closes an existing one to others.
pub fn create_private_folder(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    if folder.metadata()?.permissions().mode() & 0o077 != 0 {
        std::fs::set_permissions(folder, PermissionsExt::from_mode(0o700))?;
    }
    Ok(())
}

pub fn open_private(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(path)
}

/// Gives `path` this content, privately and so that a crash leaves the old or the new whole.
pub fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let draft = path.with_added_extension(uuid::Uuid::now_v7().simple().to_string());
    let written = io::Write::write_all(&mut open_private(&draft)?, content).and_then(|()| rename_durably(&draft, path));
    written.inspect_err(|_| drop(std::fs::remove_file(&draft)))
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
        Self { path: folder.join("queue.json.lock"), held: None }
    }

    /// `false` if another process has it.
    pub fn acquire(&mut self) -> Result<bool> {
        if self.held.is_none() {
            let file = open_private(&self.path).map_err(Error::file("open the lock", &self.path))?;
            match file.try_lock() {
                Ok(()) => self.held = Some(file),
                Err(TryLockError::WouldBlock) => {}
                Err(TryLockError::Error(error)) => return Err(Error::file("lock", &self.path)(error)),
            }
        }
        Ok(self.held.is_some())
    }

    pub fn release(&mut self) {
        // Closing alone would not do: a child that is being spawned shares the file for a moment.
        let _ = self.held.take().map(|file| file.unlock());
    }
}
