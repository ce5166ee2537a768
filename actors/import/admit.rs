//! Turning a row of an import into posts.

use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::Value;

use super::{Options, Row, dates};
use crate::model::channel::Channels;
use crate::model::channel::fit::check_stored_json;
use crate::model::draft::{Draft, Overflow, Source};
use crate::model::error::{ContentError, Error, Result};
use crate::model::json::size::JsonSize;
use crate::model::post::attachment::Attachment;
use crate::model::post::{Mention, NewPost};
use crate::model::time::clock::Moment;
use crate::model::time::when;

/// The most items in a cell that holds a list.
const MAX_LISTED: usize = 10_000;
/// No kind takes this many files. The limit is needed because files are read before their kind is asked.
const MAX_ATTACHMENTS: usize = 20;
/// The most memory that the posts of one row may take together.
const MAX_COPIED_BYTES: usize = 256 << 20;

/// Reads the file that a row names.
type Attach<'a> = dyn FnMut(&str) -> Result<Attachment> + 'a;

impl Row {
    /// The posts that this row asks for, one to each of its channels.
    pub fn admit(
        mut self,
        channels: &Channels,
        options: &Options,
        now: Timestamp,
        attach: &mut Attach<'_>,
    ) -> Result<Vec<NewPost>> {
        self.check(options)?;
        let weight = self.weight();
        let own_zone = self.take_zone()?;
        let zone = own_zone.as_ref().unwrap_or(&options.zone);
        let at = match self.take_date_and_time() {
            Some(text) => when::parse_fixed(&text, zone, options.date_order)?,
            None if options.from_api => now,
            None => return Err(wrong("it has no `scheduled_at`")),
        };
        let channel_cell = self
            .take("channel")
            .or_else(|| options.channel.clone())
            .ok_or_else(|| wrong("it has no `channel`; add one, or give --channel"))?;
        let draft = self.into_draft(at, zone, options, attach)?;
        let names = channel_names(channel_cell)?;
        check_copies(weight, names.len())?;
        draft
            .to_each(names)?
            .into_iter()
            .map(|draft| channels.admit(draft, now))
            .collect()
    }

    fn take_zone(&mut self) -> Result<Option<TimeZone>> {
        match self.take("timezone") {
            Some(name) if name != "local" => Ok(Some(when::zone(&name)?)),
            _ => Ok(None),
        }
    }

    /// The date and the time of day, from one cell or two.
    fn take_date_and_time(&mut self) -> Option<String> {
        let date = self
            .take("scheduled_at")
            .or_else(|| self.take("date"))
            .map(dates::from_serial);
        let time = self.take("time").map(dates::from_serial);
        match (date, time) {
            (Some(date), Some(time)) => {
                let date = date
                    .trim()
                    .trim_end_matches(" 00:00:00")
                    .trim_end_matches(" 00:00");
                Some(format!("{date} {time}"))
            }
            (date, time) => date.or(time),
        }
    }

    /// The row's post, without a channel.
    fn into_draft(
        mut self,
        at: Timestamp,
        zone: &TimeZone,
        options: &Options,
        attach: &mut Attach<'_>,
    ) -> Result<Draft> {
        // All sizes are checked before anything is parsed or read.
        let mentions = list(self.get("mentions").unwrap_or_default(), &[','])?;
        let extras = self.take("extras");
        if let Some(json) = &extras {
            check_stored_json("JSON in `extras`", JsonSize::of(json.as_bytes()))?;
        }
        let paths = attachment_paths(self.get("attachments").unwrap_or_default())?;

        let expires_after = match self.take("expires_at") {
            Some(text) => Some(when::parse_fixed(&text, zone, options.date_order)?.after(at)),
            None => None,
        };
        let overflow = match self.take("overflow") {
            Some(word) => Some(parse_overflow(&word)?),
            None => options.overflow,
        };
        let format = self
            .take("format")
            .unwrap_or_default()
            .trim()
            .to_lowercase();
        Ok(Draft {
            webhook_url: self
                .take("webhook_url")
                .or_else(|| options.webhook_url.clone()),
            source: if format == "payload" {
                Source::Payload
            } else {
                Source::Typed
            },
            plain: format == "plain" || options.plain,
            public_only: options.from_api,
            title: self.take("title"),
            at: Some(at),
            zone: Some(when::zone_name(zone).to_owned()),
            expires_after,
            key: self.take("key").map(|key| key.trim().to_owned()),
            overflow,
            mentions: parse_mentions(&mentions)?,
            attachments: paths
                .iter()
                .map(|path| attach(path))
                .collect::<Result<_>>()?,
            extras: parse_extras(extras.as_deref())?,
            ..Draft::new("", self.take("body").unwrap_or_default())
        })
    }
}

fn wrong(problem: &str) -> Error {
    ContentError::Format(problem.to_owned()).into()
}

/// The items in a cell.
fn list(text: &str, separators: &[char]) -> Result<Vec<String>, ContentError> {
    let items = text
        .split(separators)
        .map(str::trim)
        .filter(|item| !item.is_empty());
    let items: Vec<String> = items.take(MAX_LISTED + 1).map(str::to_owned).collect();
    if items.len() > MAX_LISTED {
        return Err(ContentError::OverLimit {
            what: "list in a cell",
            limit: MAX_LISTED,
            unit: "items",
        });
    }
    Ok(items)
}

fn attachment_paths(cell: &str) -> Result<Vec<String>, ContentError> {
    let paths = list(cell, &[';', '|', '\n'])?;
    if paths.len() > MAX_ATTACHMENTS {
        return Err(ContentError::OverLimit {
            what: "list of attachments",
            limit: MAX_ATTACHMENTS,
            unit: "files",
        });
    }
    Ok(paths)
}

fn channel_names(cell: String) -> Result<Vec<String>, ContentError> {
    // A URL in the wrong column is kept whole, so that the error can recognise and hide it.
    if cell.contains("://") {
        return Ok(vec![cell]);
    }
    list(
        &cell.replace('#', ""),
        &[',', ';', '|', '\n', '/', '+', '&', ' '],
    )
}

fn check_copies(weight: usize, copies: usize) -> Result<(), ContentError> {
    if copies > 1 && weight.saturating_mul(copies) > MAX_COPIED_BYTES {
        return Err(ContentError::OverLimit {
            what: "row, counted once for each of its channels,",
            limit: MAX_COPIED_BYTES >> 20,
            unit: "MiB",
        });
    }
    Ok(())
}

fn parse_overflow(word: &str) -> Result<Overflow> {
    word.trim()
        .parse::<Overflow>()
        .map_err(|_| wrong("`overflow` must be refuse, split or truncate"))
}

fn parse_mentions(words: &[String]) -> Result<Vec<Mention>> {
    let mentions: Result<_, _> = words.iter().map(|word| word.parse::<Mention>()).collect();
    mentions.map_err(|_| wrong("`mentions` must list none, users, roles, everyone or all"))
}

fn parse_extras(json: Option<&str>) -> Result<BTreeMap<String, Value>> {
    match json {
        Some(json) => {
            serde_json::from_str(json).map_err(|_| wrong("`extras` must be a JSON object"))
        }
        None => Ok(BTreeMap::new()),
    }
}
