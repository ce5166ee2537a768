//! Slack's incoming webhooks.

use std::time::Duration;

use bytes::Bytes;
use http::request::Builder;
use http::{Request, Response};
use serde_json::json;
use url::Url;

use super::markup::{Dialect, Marks, escape_html};
use crate::model::channel::Destination;
use crate::model::channel::kind::{CHAT, Kind, Message, Profile, Reading};
use crate::model::error::ContentError;
use crate::model::post::{Details, Mention};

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

    fn recognises(&self, url: &Url) -> bool {
        url.host_str() == Some("hooks.slack.com")
    }

    fn spacing(&self, _: &Destination) -> Option<Duration> {
        Some(Duration::from_secs(1))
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
        request.body(super::json_body(message, &body))
    }

    fn read(&self, reply: &Response<Bytes>) -> Reading {
        Reading {
            gone: GONE
                .iter()
                .any(|word| reply.body().trim_ascii() == word.as_bytes()),
            ..Reading::default()
        }
    }
}
