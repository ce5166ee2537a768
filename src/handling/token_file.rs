//! The file that holds the API's token.

use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

const TOKEN_BYTES: usize = 32;

/// What changes whenever the file is written or replaced.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct FileVersion {
    inode: u64,
    bytes: u64,
    changed_at_seconds: i64,
    changed_at_nanoseconds: i64,
}

impl FileVersion {
    pub fn of(path: &Path) -> io::Result<Self> {
        let metadata = path.metadata()?;
        Ok(Self {
            inode: metadata.ino(),
            bytes: metadata.len(),
            changed_at_seconds: metadata.ctime(),
            changed_at_nanoseconds: metadata.ctime_nsec(),
        })
    }
}

/// Writes a new, random token to the file unless it has one.
pub fn create_if_empty(path: &Path) -> io::Result<()> {
    let mut file = ak::queue::files::open_private(path)?;
    file.lock()?;
    if !io::read_to_string(&file)?.trim().is_empty() {
        return Ok(());
    }
    let mut random = [0; TOKEN_BYTES];
    aws_lc_rs::rand::fill(&mut random).map_err(|_| ErrorKind::Other)?;
    writeln!(file, "{}", BASE64_URL_SAFE_NO_PAD.encode(random))?;
    file.sync_all()
}
