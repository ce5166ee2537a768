//! Microsoft Teams, through a Workflows webhook. Its 202 only means that the flow has started.

mod markup;

use bytes::Bytes;
use http::{Request, Response};
use serde_json::{Value, json};
use url::Url;

use super::common::{is_under, json_body};
use crate::markdown;
use crate::model::channel::keys::{Setup, unusable_url};
use crate::model::channel::kind::{CHAT, DriverHandle, Kind, Profile};
use crate::model::error::ContentError;
use crate::model::post::Details;
use crate::model::secret::SecretError;
use crate::model::text::split::Unit;
use crate::publisher::driver::over_http::{self, Endpoint, Reading};
use crate::publisher::driver::{Answer, Driver, Message, Step, Unsendable, Verdict};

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

    fn open(&self, setup: &Setup) -> Result<DriverHandle, SecretError> {
        let endpoint = Endpoint::new(setup)?;
        Ok(Workflow { endpoint }.into())
    }

    fn owns(&self, url: &Url) -> bool {
        self.recognises(url)
    }

    fn recognises(&self, url: &Url) -> bool {
        is_workflow(url) || is_app(url)
    }

    fn correct(&self, pasted: &mut Setup) -> Result<(), SecretError> {
        if is_app(&pasted.url) {
            return Err(unusable_url(
                "it is a link to a channel; create a workflow there, and copy its webhook link",
            ));
        }
        // A link that was copied from JSON has its `&` escaped.
        if let Some(query) = pasted.url.query() {
            let query = query.replace("\\u0026", "&");
            pasted.url.set_query(Some(&query));
        }
        if is_workflow(&pasted.url) && !pasted.url.query_pairs().any(|(name, _)| name == "sig") {
            return Err(unusable_url(
                "it has no `sig`; put the whole link in quotes, and let anyone call the workflow",
            ));
        }
        Ok(())
    }

    /// Text that more than doubles on its way into JSON counts as longer than it is.
    fn length(&self, text: &str, details: &Details) -> usize {
        let in_json = Value::from(markup::text(text, details)).to_string();
        text.len().max(in_json.len() / 2)
    }

    fn check_markdown(&self, markdown: &str) -> Result<(), ContentError> {
        markdown::check(markdown)
    }
}

fn is_workflow(url: &Url) -> bool {
    is_under(url, "logic.azure.com") || is_under(url, "api.powerplatform.com")
}

fn is_app(url: &Url) -> bool {
    is_under(url, "teams.microsoft.com") || is_under(url, "teams.cloud.microsoft")
}

struct Workflow {
    endpoint: Endpoint,
}

impl Driver for Workflow {
    type Prepared = Request<Bytes>;

    fn prepare(&self, message: &Message<'_>) -> Result<Request<Bytes>, Unsendable> {
        let mut blocks = Vec::new();
        if let Some(title) = message.title {
            blocks.push(literal_block(title, "Bolder"));
        }
        if message.details.plain {
            blocks.push(literal_block(
                &markdown::without_guards(message.text),
                "Default",
            ));
        } else {
            let text = markup::text(message.text, message.details);
            blocks.push(json!({ "type": "TextBlock", "text": text, "wrap": true }));
        }
        let body = json!({
            "type": "message",
            "attachments": [{
                "contentType": "application/vnd.microsoft.card.adaptive",
                "content": { "type": "AdaptiveCard", "version": "1.4", "body": blocks },
            }],
        });
        Ok(self.endpoint.post().body(json_body(message, &body))?)
    }

    async fn send(&self, request: Request<Bytes>, step: &Step) -> Answer {
        over_http::send(request, step, read).await
    }
}

fn read(reply: &Response<Bytes>) -> Reading {
    let error = match over_http::json(reply)["error"]["code"].as_str() {
        Some("WorkflowNotFound") => Some(Verdict::Gone),
        Some(_) => Some(Verdict::Refused),
        None => None,
    };
    Reading {
        error,
        ..Reading::default()
    }
}
