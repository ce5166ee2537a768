//! Reading what a user keeps on this machine: the files and variables that hold secrets, and files to attach.

use std::io::{self, Read};
use std::path::Path;

use crate::model::error::{ContentError, Error, Result};
use crate::model::post::attachment::{Attachment, MAX_BYTES};
use crate::model::secret::{Secret, SecretError};
use crate::model::text;

/// The value of `secret` now. A relative file is looked for in `folder`.
pub fn reveal(secret: &Secret, folder: &Path) -> Result<String, SecretError> {
    match secret {
        Secret::Literal(value) => Ok(value.clone()),
        Secret::Env(name) => match std::env::var(name) {
            Ok(value) if !value.trim().is_empty() => Ok(value.trim().to_owned()),
            _ => Err(SecretError::Unset(name.clone())),
        },
        Secret::File(path) => {
            let path = folder.join(path);
            read_trimmed(&path).map_err(|source| SecretError::Unreadable { path, source })
        }
    }
}

fn read_trimmed(path: &Path) -> io::Result<String> {
    let bytes = std::fs::read(path)?;
    let text = text::decode(&bytes).map_err(io::Error::other)?;
    Ok(text.trim().to_owned())
}

/// The file at `path`, to go with a post.
pub fn read_attachment(path: &Path) -> Result<Attachment> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(Error::file("read", path))?;
    if bytes.len() > MAX_BYTES {
        return Err(ContentError::OverLimit {
            what: "attachment",
            limit: MAX_BYTES,
            unit: "bytes",
        }
        .into());
    }
    bytes.shrink_to_fit();
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    Ok(Attachment::new(&name, bytes))
}
