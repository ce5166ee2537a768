//! Microsoft Teams, through a Workflows webhook. Its 202 only means that the flow has started.

use bytes::Bytes;
use http::request::Builder;
use http::{Request, Response};
use serde_json::{Value, json};
use url::Url;

use super::markup::{Dialect, Marks, PLAIN, escape_markdown};
use crate::model::channel::Destination;
use crate::model::channel::kind::{CHAT, Kind, Message, Profile, Reading};
use crate::model::error::ContentError;
use crate::model::text::split::Unit;

/// The part of Markdown that a card's text block shows.
const CARD: Dialect = Dialect {
    escape: escape_markdown,
    escape_code: escape_markdown,
    bold: Marks::new("**", "**"),
    italic: Marks::new("_", "_"),
    code: Marks::NONE,
    bullet: "- ",
    link: |label, url| format!("[{label}]({})", url.replace(')', "%29")),
    ..PLAIN
};

/// Doubles the line breaks outside lists, because a card ignores a single one there.
fn with_breaks(text: &str) -> String {
    let paragraphs = text.split("\n\n").filter(|paragraph| !paragraph.is_empty());
    paragraphs
        .map(paragraph_with_breaks)
        .collect::<Vec<_>>()
        .join("\n\n")
}

fn paragraph_with_breaks(paragraph: &str) -> String {
    let mut lines = paragraph.lines();
    let mut out = lines.next().unwrap_or_default().to_owned();
    for line in lines {
        out.push_str(if is_in_list(line) { "\n" } else { "\n\n" });
        out.push_str(line);
    }
    out
}

fn is_in_list(line: &str) -> bool {
    let after_number = line.trim_start_matches(|c: char| c.is_ascii_digit());
    line.starts_with("- ") || line.starts_with("  ") || after_number.starts_with(". ")
}

/// A block that shows `text` as it is. A text run, unlike a text block, is never read as Markdown.
fn literal_block(text: &str, weight: &str) -> Value {
    json!({
        "type": "RichTextBlock",
        "inlines": [{ "type": "TextRun", "text": text, "weight": weight }],
    })
}

#[derive(Debug)]
pub struct Teams;

impl Kind for Teams {
    fn profile(&self) -> &'static Profile {
        // A request may be about 28 KB, and text can double as it is escaped.
        &Profile {
            name: "teams",
            limit: 12_000,
            unit: Unit::Bytes,
            ..CHAT
        }
    }

    fn recognises(&self, url: &Url) -> bool {
        url.host_str().is_some_and(|host| {
            host.ends_with(".logic.azure.com") || host.ends_with(".api.powerplatform.com")
        })
    }

    fn check_markdown(&self, markdown: &str) -> Result<(), ContentError> {
        super::markup::check(markdown)
    }

    fn request(
        &self,
        request: Builder,
        _: &Destination,
        message: &Message<'_>,
    ) -> http::Result<Request<Bytes>> {
        let mut blocks = Vec::new();
        if let Some(title) = message.title {
            blocks.push(literal_block(title, "Bolder"));
        }
        if message.details.plain {
            blocks.push(literal_block(message.text, "Default"));
        } else {
            let text = with_breaks(&CARD.render(message.text, message.details));
            blocks.push(json!({ "type": "TextBlock", "text": text, "wrap": true }));
        }
        let body = json!({
            "type": "message",
            "attachments": [{
                "contentType": "application/vnd.microsoft.card.adaptive",
                "content": { "type": "AdaptiveCard", "version": "1.4", "body": blocks },
            }],
        });
        request.body(super::json_body(message, &body))
    }

    fn read(&self, reply: &Response<Bytes>) -> Reading {
        Reading {
            gone: super::json(reply)["error"]["code"] == "WorkflowNotFound",
            ..Reading::default()
        }
    }
}
