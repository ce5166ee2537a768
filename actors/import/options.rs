//! The user's choices for an import.

use std::path::PathBuf;

use jiff::tz::TimeZone;

use crate::model::draft::Overflow;
use crate::model::request::Format;
use crate::model::time::when::DateOrder;

/// How to read a file's rows, and what to do with them.
#[derive(Clone, Debug)]
pub struct Options {
    /// The channel for rows that name none.
    pub channel: Option<String>,
    pub webhook_url: Option<String>,
    pub zone: TimeZone,
    pub date_order: Option<DateOrder>,
    pub overflow: Option<Overflow>,
    /// What bodies are, unless their row says so.
    pub format: Option<Format>,
    pub allow_past: bool,
    pub dry_run: bool,
    /// Lets a file with no rows empty its batch.
    pub allow_empty: bool,
    /// Makes the pending posts of this batch match the file.
    pub batch: Option<String>,
    /// Identifies the file, so that a corrected row replaces the post that it made before. Attachments are beside it.
    pub file: Option<PathBuf>,
}

impl Options {
    /// The default options. Times without a zone are read in `zone`.
    pub fn new(zone: TimeZone) -> Self {
        Self {
            channel: None,
            webhook_url: None,
            zone,
            date_order: None,
            overflow: None,
            format: None,
            allow_past: false,
            dry_run: false,
            allow_empty: false,
            batch: None,
            file: None,
        }
    }
}
