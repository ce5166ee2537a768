//! The user's choices for an import.

use std::path::PathBuf;

use jiff::tz::TimeZone;

use crate::model::draft::Overflow;
use crate::model::time::when::DateOrder;

/// How to read a file's rows, and what to do with them.
#[derive(Clone, Debug)]
#[expect(
    clippy::struct_excessive_bools,
    reason = "each is a switch of its own, and they combine freely"
)]
pub struct Options {
    /// The channel for rows that name none.
    pub channel: Option<String>,
    pub webhook_url: Option<String>,
    pub zone: TimeZone,
    pub date_order: Option<DateOrder>,
    pub overflow: Option<Overflow>,
    /// Bodies are not Markdown, unless their row says so.
    pub plain: bool,
    pub allow_past: bool,
    pub dry_run: bool,
    /// Lets a file with no rows empty its batch.
    pub allow_empty: bool,
    /// Makes the pending posts of this batch match the file.
    pub batch: Option<String>,
    /// Identifies the file, so that a corrected row replaces the post that it made before. Attachments are beside it.
    pub file: Option<PathBuf>,
    /// A row's URL may reach only public addresses, and a row with no time is due now.
    pub from_api: bool,
}

impl Options {
    pub fn new(zone: TimeZone) -> Self {
        Self {
            channel: None,
            webhook_url: None,
            zone,
            date_order: None,
            overflow: None,
            plain: false,
            allow_past: false,
            dry_run: false,
            allow_empty: false,
            batch: None,
            file: None,
            from_api: false,
        }
    }
}
