//! Reading what flags point at.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use ak::Error;
use ak::model::error::ContentError;
use ak::model::json::Json;
use ak::model::post::limits::MAX_BODY_BYTES;
use ak::model::text::decode;

use crate::failure::{Failure, Result};

/// A file may hold the longest body in UTF-16, after a byte-order mark.
const MAX_FILE_BYTES: usize = 2 * MAX_BODY_BYTES + 2;

/// The file at `path`, or standard input for `-`.
pub fn open(path: &Path) -> Result<Box<dyn Read + Send>> {
    if path == Path::new("-") {
        return Ok(Box::new(io::stdin()));
    }
    let file = open_file(path).map_err(Error::file("read", path))?;
    Ok(Box::new(file))
}

fn open_file(path: &Path) -> io::Result<File> {
    let file = File::open(path)?;
    if file.metadata()?.is_dir() {
        return Err(ErrorKind::IsADirectory.into());
    }
    Ok(file)
}

/// A file's text exactly as it is.
pub fn verbatim(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    open(path)?
        .take(MAX_FILE_BYTES as u64 + 1)
        .read_to_end(&mut bytes)
        .map_err(Error::file("read", path))?;
    if bytes.len() > MAX_FILE_BYTES {
        return Err(ContentError::OverLimit {
            what: "file",
            limit: MAX_BODY_BYTES,
            unit: "bytes",
        }
        .into());
    }
    Ok(decode(&bytes)?.into_owned())
}

/// A file's text, whichever system's line ends it has.
pub fn text(path: &Path) -> Result<String> {
    Ok(verbatim(path)?.replace("\r\n", "\n"))
}

/// The text from one of a pair of flags, such as `--body` and `--body-file`.
pub fn inline_or_file(inline: Option<String>, file: Option<PathBuf>) -> Result<Option<String>> {
    match file {
        Some(path) => Ok(Some(text(&path)?)),
        None => Ok(inline),
    }
}

/// The value of a flag that takes JSON, or `@FILE`.
pub fn json(flag: &str, value: &str) -> Result<serde_json::Value> {
    read_json(flag, value, |json| serde_json::from_str(json))
}

/// The same for the data of templates, in which a number such as `1.10` stays as it was typed.
pub fn template_data(flag: &str, value: &str) -> Result<serde_json::Value> {
    read_json(flag, value, |json| Json::parse(json)?.to_value_as_typed())
}

fn read_json(
    flag: &str,
    value: &str,
    parse: fn(&str) -> serde_json::Result<serde_json::Value>,
) -> Result<serde_json::Value> {
    let json = match value.strip_prefix('@') {
        Some(path) => text(Path::new(path))?,
        None => value.to_owned(),
    };
    parse(&json).map_err(|error| {
        Failure::Usage(format!(
            "{flag} is not JSON: {error}; write it like '{{\"name\": \"Ada\"}}'"
        ))
    })
}
