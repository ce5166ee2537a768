//! The flags that describe a post, for `publish` and `schedule add`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use ak::model::draft::{Draft, Overflow, Source};
use ak::model::post::Mention;
use ak::model::post::attachment::Attachment;
use ak::model::time::when;
use serde_json::Value;

use super::{choice, input};
use crate::failure::{Failure, Result};

/// What a post says and where it goes.
#[derive(clap::Args)]
pub struct PostFlags {
    /// A configured channel, or a kind such as discord with --webhook-url; may be repeated
    #[arg(long)]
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
    /// discord: attach this file, which is stored with the post; may be repeated
    #[arg(long, value_name = "FILE")]
    attach: Vec<PathBuf>,
    /// discord: add this embed; may be repeated
    #[arg(long, value_name = "JSON|@FILE")]
    embed: Vec<String>,
    /// discord: the name to post under
    #[arg(long)]
    username: Option<String>,
    /// discord: the picture to post under
    #[arg(long, value_name = "URL")]
    avatar_url: Option<String>,
    /// discord: post in this thread
    #[arg(long)]
    thread_id: Option<String>,
    /// discord: start a thread with this name, in a forum
    #[arg(long)]
    thread_name: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Markdown,
    Plain,
}

struct Body {
    text: String,
    source: Source,
}

impl PostFlags {
    /// One draft for each channel. What these flags do not say, such as the time, is from `base`.
    pub fn into_drafts(self, base: Draft) -> Result<Vec<Draft>> {
        if self.channel.iter().all(|channel| channel.trim().is_empty()) {
            return Err(Failure::NoChannel);
        }
        let body = self.read_body()?;
        let extras = self.read_extras()?;
        let attachments = self
            .attach
            .iter()
            .map(|path| Attachment::read(path))
            .collect::<ak::Result<_>>()?;
        let draft = Draft {
            webhook_url: self.webhook_url,
            body: body.text,
            source: body.source,
            title: self.title,
            overflow: self.overflow,
            mentions: self.mentions,
            expires_after: self.expires_after,
            plain: self.format == Some(Format::Plain),
            attachments,
            extras,
            ..base
        };
        Ok(draft.to_each(self.channel)?)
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

    /// The values that only some kinds of channel take.
    fn read_extras(&self) -> Result<BTreeMap<String, Value>> {
        let mut extras = BTreeMap::new();
        for (key, flag) in [
            ("username", &self.username),
            ("avatar_url", &self.avatar_url),
            ("thread_id", &self.thread_id),
            ("thread_name", &self.thread_name),
        ] {
            if let Some(text) = flag {
                extras.insert(key.to_owned(), text.as_str().into());
            }
        }
        let mut embeds = Vec::new();
        for flag in &self.embed {
            match input::json("--embed", flag)? {
                Value::Array(several) => embeds.extend(several),
                one => embeds.push(one),
            }
        }
        if !embeds.is_empty() {
            extras.insert("embeds".to_owned(), embeds.into());
        }
        Ok(extras)
    }
}
