//! The flags that describe a post, for `publish` and `schedule add`.

use std::path::PathBuf;
use std::time::Duration;

use ak::host;
use ak::model::draft::{Overflow, Source};
use ak::model::json::Json;
use ak::model::post::Mention;
use ak::model::request::{self, Names, PostRequest};
use ak::model::time::when;

use super::extra_flags::ExtraFlags;
use super::{choice, input};
use crate::failure::{Failure, Result};

/// What a post says and where it goes.
#[derive(clap::Args)]
pub struct PostFlags {
    /// A configured channel, or a kind such as discord with --webhook-url; may be repeated
    #[arg(long, value_delimiter = ',')]
    channel: Vec<String>,
    /// Where to send it, when --channel is a kind
    #[arg(long, value_name = "URL")]
    webhook_url: Option<String>,
    /// The text to post
    #[arg(long, value_name = "TEXT", group = "text", allow_hyphen_values = true)]
    body: Option<String>,
    /// Read the text from a file; - is standard input
    #[arg(long, value_name = "FILE", group = "text")]
    body_file: Option<PathBuf>,
    /// Render the text from a Go text/template
    #[arg(long, value_name = "FILE", group = "text")]
    template: Option<PathBuf>,
    /// The template's values
    #[arg(long, value_name = "JSON|@FILE", requires = "template")]
    #[arg(conflicts_with_all = ["body", "body_file", "payload"])]
    vars: Option<String>,
    /// Send the destination's own JSON, byte for byte
    #[arg(long, value_name = "FILE", group = "text")]
    #[arg(conflicts_with_all = ["title", "mentions", "overflow"])]
    payload: Option<PathBuf>,
    /// A heading for the post
    #[arg(long, allow_hyphen_values = true)]
    title: Option<String>,
    /// What to do with text that is too long [default: refuse; split for a template]
    #[arg(long, ignore_case = true)]
    #[arg(value_parser = choice::of::<Overflow>())]
    overflow: Option<Overflow>,
    /// Who may be pinged [default: as the destination does; none for a template]
    #[arg(long, value_delimiter = ',', ignore_case = true)]
    #[arg(value_parser = choice::of::<Mention>())]
    mentions: Vec<Mention>,
    /// Fail the post instead of sending it more than this late, such as 30m
    #[arg(long, value_name = "DURATION", value_parser = when::duration)]
    expires_after: Option<Duration>,
    /// Whether the text is Markdown [default: markdown]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// Attach this file, where the channel takes files; it is stored with the post; may be repeated
    #[arg(long, value_name = "FILE")]
    attach: Vec<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Markdown,
    Plain,
}

impl From<Format> for request::Format {
    fn from(format: Format) -> Self {
        match format {
            Format::Markdown => Self::Markdown,
            Format::Plain => Self::Plain,
        }
    }
}

struct Body {
    text: String,
    source: Source,
}

impl PostFlags {
    /// The request that the flags make. It has no time and no key.
    pub fn into_request(self, extras: ExtraFlags) -> Result<PostRequest> {
        if self.channel.iter().all(|channel| channel.trim().is_empty()) {
            return Err(Failure::NoChannel);
        }
        let body = self.read_body()?;
        let extras = extras.read()?;
        let attachments = self
            .attach
            .iter()
            .map(|path| host::read_attachment(path))
            .collect::<ak::Result<_>>()?;
        Ok(PostRequest {
            channel: Names(self.channel),
            webhook_url: self.webhook_url,
            body: Some(body.text),
            source: body.source,
            title: self.title,
            format: self.format.map(Into::into),
            overflow: self.overflow,
            mentions: Some(self.mentions).filter(|mentions| !mentions.is_empty()),
            expires_after: self.expires_after,
            attachments,
            extras: Some(Json::of(&extras)),
            ..PostRequest::default()
        })
    }

    fn read_body(&self) -> Result<Body> {
        if let Some(path) = &self.template {
            let vars = input::json("--vars", self.vars.as_deref().unwrap_or("{}"))?;
            let template = input::text(path)?;
            return Ok(Body {
                text: ak::go_template::render(&path.to_string_lossy(), &template, &vars)?,
                source: Source::Generated,
            });
        }
        if let Some(path) = &self.payload {
            return Ok(Body {
                text: input::verbatim(path)?,
                source: Source::Payload,
            });
        }
        let text = match &self.body_file {
            Some(path) => input::text(path)?,
            None => self.body.clone().unwrap_or_default(),
        };
        Ok(Body {
            text,
            source: Source::Typed,
        })
    }
}
