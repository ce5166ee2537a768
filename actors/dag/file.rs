//! Reading the text of a DAG file.

use std::io::Read;
use std::path::Path;

use crate::model::error::{ContentError, Error, Result};
use crate::model::text::decode;

const MAX_FILE_BYTES: usize = 32 << 20;

/// The text of a DAG file.
pub fn read_file(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes));
    read.map_err(Error::file("read", path))?;
    if bytes.len() > MAX_FILE_BYTES {
        return Err(ContentError::OverLimit {
            what: "DAG file",
            limit: MAX_FILE_BYTES,
            unit: "bytes",
        }
        .into());
    }
    Ok(decode(&bytes)?.into_owned())
}
