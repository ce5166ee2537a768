//! Turning a row of an import into a request for posts.

use jiff::tz::TimeZone;

use super::options::Options;
use super::row::Row;
use super::{dates, links};
use crate::model::error::{ContentError, Error, Result};
use crate::model::post::Mention;
use crate::model::post::attachment::Attachment;
use crate::model::request::{Format, Names, PostRequest, When, word};
use crate::model::time::clock::Moment;
use crate::model::time::when;

/// The most items in a cell that holds a list.
const MAX_LISTED: usize = 10_000;
/// The most memory that the posts of one row may take together.
const MAX_COPIED_BYTES: usize = 256 << 20;

/// Reads the file that a row names.
pub type Attach<'a> = dyn FnMut(&str) -> Result<Attachment> + 'a;

impl Row {
    /// The request that this row makes.
    pub fn into_request(
        mut self,
        options: &Options,
        attach: &mut Attach<'_>,
    ) -> Result<PostRequest> {
        self.check()?;
        let weight = self.weight();
        let own_zone = self.take_zone()?;
        let zone = own_zone.as_ref().unwrap_or(&options.zone);
        // A sheet's times are read here, because only its other rows show whether days or months come first.
        let read_time = |text: &str| when::parse_fixed(text, zone, options.date_order);
        let Some(time) = self.take_date_and_time() else {
            return Err(wrong("it has no `scheduled_at`"));
        };
        let scheduled_at = read_time(&time)?;
        let Some(channel_cell) = self.take("channel").or_else(|| options.channel.clone()) else {
            let problem = "it has no `channel`; add one, or give one for the whole file";
            return Err(ContentError::needs_option(problem, "channel", "NAME").into());
        };
        let channels = channel_names(channel_cell)?;
        check_copies(weight, channels.len())?;

        let mut request = PostRequest {
            channel: Names(channels),
            webhook_url: self
                .take("webhook_url")
                .or_else(|| options.webhook_url.clone()),
            body: self.take("body"),
            title: self.take("title"),
            format: self.take_format().or(options.format),
            scheduled_at: Some(When::Exact {
                at: scheduled_at,
                zone: when::zone_name(zone).to_owned(),
            }),
            key: self.take("key").map(|key| key.trim().to_owned()),
            overflow: options.overflow,
            ..PostRequest::default()
        };
        // An export may hold an expiry that has passed, so it is kept as a span and not judged as a time.
        request.expires_after = match (self.take("expires_at"), self.take("expires_after")) {
            (Some(_), Some(_)) => {
                return Err(wrong("give `expires_at` or `expires_after`, not both"));
            }
            (Some(time), None) => Some(read_time(&time)?.after(scheduled_at)),
            (None, Some(span)) => Some(when::duration(&span)?),
            (None, None) => None,
        };
        if let Some(text) = self.take("overflow") {
            request.overflow = Some(word(&text).map_err(|problem| wrong_in("overflow", &problem))?);
        }
        if let Some(cell) = self.take("mentions") {
            request.mentions = Some(parse_mentions(&cell)?);
        }
        if let Some(json) = self.take("extras") {
            let extras = serde_json::from_str(&json);
            request.extras = Some(extras.map_err(|_| wrong("`extras` must be a JSON object"))?);
        }
        self.add_links_and_files(&mut request, attach)?;
        Ok(request)
    }

    /// Puts each URL on a line after the text, where chats show its page or picture, and attaches each file.
    fn add_links_and_files(
        &self,
        request: &mut PostRequest,
        attach: &mut Attach<'_>,
    ) -> Result<()> {
        let cells =
            ["link", "picture", "attachments"].map(|field| self.get(field).unwrap_or_default());
        let items: Vec<&str> = cells.into_iter().flat_map(links::items).collect();
        if items.len() > links::MAX_ITEMS {
            return Err(ContentError::OverLimit {
                what: "list of attachments",
                limit: links::MAX_ITEMS,
                unit: "files or links",
            }
            .into());
        }
        for item in items {
            if !links::is_url(item) {
                request.attachments.push(attach(item)?);
            } else if request.format == Some(Format::Payload) {
                return Err(wrong(
                    "a payload goes out as it is, so put its links inside it",
                ));
            } else {
                let text = request.body.as_deref().unwrap_or_default();
                request.body = Some(links::with_link(text, item));
            }
        }
        Ok(())
    }

    /// A calendar's own "Format" column may say "Video" or "Carousel", so a word that ak does not know is no error.
    fn take_format(&mut self) -> Option<Format> {
        word(&self.take("format")?).ok()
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

fn wrong_in(field: &str, problem: &str) -> Error {
    wrong(&format!("`{field}`: {problem}"))
}

fn parse_mentions(cell: &str) -> Result<Vec<Mention>> {
    let mut mentions = Vec::new();
    for text in list(cell, &[','])? {
        mentions.push(word(&text).map_err(|problem| wrong_in("mentions", &problem))?);
    }
    Ok(mentions)
}
