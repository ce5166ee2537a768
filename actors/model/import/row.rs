//! One row of an import, whatever the format of its file.

use clap::ValueEnum;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::model::channel::Channels;
use crate::model::clock::Moment;
use crate::model::draft::{Draft, Overflow, Source};
use crate::model::error::{ContentError, Result};
use crate::model::post::{Mention, NewPost};
use crate::model::text::{excerpt, nearest};
use crate::model::when::{self, DateOrder};

/// How to read a file's rows, and what to do with them.
#[derive(Clone, Debug)]
pub struct Options {
    /// For rows that name no channel.
    pub channel: Option<String>,
    pub webhook_url: Option<String>,
    pub zone: TimeZone,
    pub date_order: Option<DateOrder>,
    pub overflow: Option<Overflow>,
    pub allow_past: bool,
    pub dry_run: bool,
    /// Lets a file with no rows empty its batch.
    pub allow_empty: bool,
    /// Makes the pending posts of this batch match the file.
    pub batch: Option<String>,
    /// Identifies the file, so that a corrected row replaces the post that it made before.
    pub file: Option<String>,
}

/// The cells of a row that mean something, as text.
#[derive(Debug, Default)]
pub struct Row {
    channel: Option<String>,
    body: Option<String>,
    scheduled_at: Option<String>,
    title: Option<String>,
    webhook_url: Option<String>,
    key: Option<String>,
    timezone: Option<String>,
    expires_at: Option<String>,
    format: Option<String>,
    overflow: Option<String>,
    mentions: Option<String>,
    status: Option<String>,
    /// The first thing found wrong while the cells were read.
    problem: Option<String>,
}

impl Row {
    pub fn unreadable(problem: String) -> Self {
        Self { problem: Some(problem), ..Self::default() }
    }

    fn cell(&mut self, column: &str) -> Option<&mut Option<String>> {
        Some(match column {
            "channel" => &mut self.channel,
            "body" => &mut self.body,
            "scheduled_at" | "scheduledat" => &mut self.scheduled_at,
            "title" => &mut self.title,
            "webhook_url" | "webhookurl" => &mut self.webhook_url,
            "key" => &mut self.key,
            "timezone" | "time_zone" | "tz" | "zone" => &mut self.timezone,
            "expires_at" => &mut self.expires_at,
            "format" => &mut self.format,
            "overflow" => &mut self.overflow,
            "mentions" => &mut self.mentions,
            "status" => &mut self.status,
            _ => return None,
        })
    }

    /// Fills the cell under `header`; `Err` is a value that is not text.
    ///
    /// Columns of the user's own are passed over, unless they look like one of ours misspelt.
    pub fn set(&mut self, header: &str, value: Result<String, &str>) {
        let column = match self.cell(header) {
            Some(_) => header.into(),
            None => std::borrow::Cow::from(header.trim().to_lowercase().replace([' ', '-'], "_")),
        };
        let problem = match (self.cell(&column), value) {
            (Some(_), Ok(text)) if text.trim().is_empty() => None,
            (Some(cell), Ok(text)) => cell.replace(text).map(|_| format!("it has `{column}` twice")),
            (Some(_), Err(found)) => Some(format!("`{column}` must be text, not {found}")),
            (None, _) => nearest(
                &column,
                [
                    "channel",
                    "body",
                    "scheduled_at",
                    "title",
                    "webhook_url",
                    "key",
                    "timezone",
                    "expires_at",
                    "mentions",
                    "overflow",
                ],
            )
            .filter(|meant| strsim::osa_distance(meant, &column) == 1)
            .map(|meant| format!("unknown field `{}`; did you mean `{meant}`?", excerpt(header, 40))),
        };
        self.problem = self.problem.take().or(problem);
    }

    /// Whether every cell that means something is empty.
    pub fn is_blank(&self) -> bool {
        [&self.problem, &self.channel, &self.body, &self.scheduled_at, &self.title].iter().all(|cell| cell.is_none())
    }

    /// Whether the row comes from an export and its post has already gone out or failed.
    pub fn has_ended(&self) -> bool {
        self.status.as_deref().is_some_and(|status| ["published", "failed"].contains(&&*status.trim().to_lowercase()))
    }

    /// The post that this row asks for.
    pub fn admit(self, channels: &Channels, options: &Options, now: Timestamp) -> Result<NewPost> {
        let wrong = |problem: &str| ContentError::Format(problem.to_owned());
        if let Some(problem) = self.problem {
            return Err(ContentError::Format(problem).into());
        }
        let own_zone = self.timezone.filter(|name| name != "local").map(|name| when::zone(&name)).transpose()?;
        let zone = own_zone.as_ref().unwrap_or(&options.zone);
        let time = |text: String| when::parse_fixed(&text, zone, options.date_order);
        let at = time(self.scheduled_at.ok_or_else(|| wrong("it has no `scheduled_at`"))?)?;
        let channel = self.channel.or_else(|| options.channel.clone());
        let mentions = self.mentions.iter().flat_map(|list| list.split(',')).map(|m| Mention::from_str(m.trim(), true));
        let overflow = self.overflow.map(|word| Overflow::from_str(word.trim(), true)).transpose();
        let draft = Draft {
            channel: channel.ok_or_else(|| wrong("it has no `channel`; add one, or give --channel"))?,
            webhook_url: self.webhook_url.or_else(|| options.webhook_url.clone()),
            body: self.body.ok_or_else(|| wrong("it has no `body`"))?,
            source: if self.format.is_some_and(|format| format == "payload") { Source::Payload } else { Source::Typed },
            title: self.title,
            at: Some(at),
            zone: Some(when::zone_name(zone).to_owned()),
            expires_after: self.expires_at.map(time).transpose()?.map(|expiry| expiry.after(at)),
            key: self.key.map(|key| key.trim().to_owned()),
            overflow: overflow.map_err(|_| wrong("`overflow` must be refuse, split or truncate"))?.or(options.overflow),
            mentions: mentions
                .collect::<Result<_, _>>()
                .map_err(|_| wrong("`mentions` must list none, users, roles, everyone or all"))?,
            origin: None,
        };
        channels.admit(draft, now)
    }
}
