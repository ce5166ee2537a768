//! Slack's incoming webhooks.

use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use serde_json::json;
use url::Url;

use super::common::{is_under, json_body, segments};
use super::markup::{Dialect, Marks, escape_html};
use crate::model::channel::keys::{Setup, unusable_url};
use crate::model::channel::kind::{CHAT, DriverHandle, Kind, Profile};
use crate::model::error::ContentError;
use crate::model::post::{Details, Mention};
use crate::model::secret::SecretError;
use crate::publisher::driver::over_http::{self, Endpoint, Reading};
use crate::publisher::driver::{Answer, Driver, Message, Step, Unsendable, Verdict};

const WEBHOOK_HOST: &str = "hooks.slack.com";
/// Slack allows a channel one message a second.
const SPACING: Duration = Duration::from_secs(1);

/// The errors that sending the same message again cannot mend.
const FINAL: [&str; 10] = [
    "action_prohibited",
    "invalid_attachments",
    "invalid_blocks",
    "invalid_blocks_format",
    "invalid_payload",
    "missing_text_or_fallback_or_attachments",
    "no_text",
    "posting_to_general_channel_denied",
    "too_many_attachments",
    "user_not_found",
];
/// The errors that say that the webhook or its channel no longer exists.
const GONE: [&str; 8] = [
    "no_service",
    "no_service_id",
    "no_active_hooks",
    "invalid_token",
    "no_team",
    "team_disabled",
    "channel_not_found",
    "channel_is_archived",
];

const MRKDWN: Dialect = Dialect {
    escape: escape_html,
    escape_code: escape_html,
    bold: Marks::new("*", "*"),
    italic: Marks::new("_", "_"),
    struck: Marks::new("~", "~"),
    code: Marks::new("`", "`"),
    code_block: Marks::new("```\n", "\n```"),
    quote: None,
    bullet: "• ",
    link: |label, url| {
        format!(
            "<{}|{}>",
            escape_html(url).replace('|', "%7C"),
            if label.is_empty() { "link" } else { label }
        )
    },
};

/// Escaping has disarmed every ping in `text`. This puts back those that `details` allows.
fn restore_pings(mut text: String, details: &Details) -> String {
    if details.may_ping(Mention::Everyone) {
        for name in ["channel", "here", "everyone"] {
            text = text.replace(&format!("&lt;!{name}&gt;"), &format!("<!{name}>"));
        }
    }
    if details.may_ping(Mention::Users) {
        text = restore_ids(&text, "@");
    }
    if details.may_ping(Mention::Roles) {
        text = restore_ids(&text, "!subteam^");
    }
    text
}

/// Turns each `&lt;@U123&gt;` in `text` back into `<@U123>`, for an `opening` of `@`.
fn restore_ids(text: &str, opening: &str) -> String {
    let escaped = format!("&lt;{opening}");
    let mut pieces = text.split(&escaped);
    let mut out = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match piece.split_once("&gt;") {
            Some((id, rest)) if id.chars().all(|c| c.is_ascii_alphanumeric()) => {
                out.extend(["<", opening, id, ">", rest]);
            }
            _ => out.extend([&escaped, piece]),
        }
    }
    out
}

#[derive(Debug)]
pub struct Slack;

impl Kind for Slack {
    fn profile(&self) -> &'static Profile {
        &Profile {
            name: "slack",
            limit: 4000,
            ..CHAT
        }
    }

    fn open(&self, setup: &Setup) -> Result<DriverHandle, SecretError> {
        // A server that only speaks Slack's protocol does not have its limits.
        let spacing = if self.recognises(&setup.url) {
            Some(SPACING)
        } else {
            None
        };
        let endpoint = Endpoint::new(setup)?;
        Ok(IncomingWebhook { endpoint, spacing }.into())
    }

    fn recognises(&self, url: &Url) -> bool {
        is_under(url, "slack.com")
    }

    fn correct(&self, pasted: &mut Setup) -> Result<(), SecretError> {
        let url = &pasted.url;
        if !self.recognises(url) {
            return Ok(());
        }
        if url.host_str() != Some(WEBHOOK_HOST) {
            return Err(unusable_url(
                "it is not an incoming webhook, whose URL starts with https://hooks.slack.com/",
            ));
        }
        match segments(url)[..] {
            [] | ["services"] | ["services", _] | ["services", _, _] => Err(unusable_url(
                "its end is missing; copy the whole URL of the webhook",
            )),
            _ => Ok(()),
        }
    }

    fn check_markdown(&self, markdown: &str) -> Result<(), ContentError> {
        super::markup::check(markdown)
    }
}

struct IncomingWebhook {
    endpoint: Endpoint,
    spacing: Option<Duration>,
}

impl Driver for IncomingWebhook {
    type Prepared = Request<Bytes>;

    fn prepare(&self, message: &Message<'_>) -> Result<Request<Bytes>, Unsendable> {
        let Message { details, title, .. } = message;
        let mark = if details.plain { "" } else { "*" };
        let heading = title
            .map(|title| format!("{mark}{}{mark}\n", escape_html(title.trim())))
            .unwrap_or_default();
        let mut text = heading + &MRKDWN.render(message.text, details);
        if !details.plain {
            text = restore_pings(text, details);
        }
        let mut body = json!({ "text": text, "mrkdwn": !details.plain });
        if details.may_ping(Mention::All) {
            body["link_names"] = true.into();
        }
        Ok(self.endpoint.post().body(json_body(message, &body))?)
    }

    async fn send(&self, request: Request<Bytes>, step: &Step) -> Answer {
        over_http::send(request, step, |reply| self.read(reply)).await
    }
}

impl IncomingWebhook {
    fn read(&self, reply: &Response<Bytes>) -> Reading {
        // A webhook answers with a bare word, and Slack's other endpoints with JSON.
        let json = over_http::json(reply);
        let text = String::from_utf8_lossy(reply.body());
        let word = json["error"].as_str().unwrap_or(text.trim());
        let error = if GONE.contains(&word) {
            Some(Verdict::Gone)
        } else if FINAL.contains(&word) {
            Some(Verdict::Rejected)
        } else {
            None
        };
        Reading {
            error,
            spacing: self.spacing,
            ..Reading::default()
        }
    }
}
