//! Slack's incoming webhooks.

use bytes::Bytes;
use http::request::Builder;
use http::{Request, Response};
use serde_json::json;
use url::Url;

use super::markup::{Dialect, escape_html};
use crate::model::channel::Destination;
use crate::model::kind::{CHAT, Kind, Message, Profile, Reading};
use crate::model::post::Mention;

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
    bold: ["*", "*"],
    italic: ["_", "_"],
    struck: ["~", "~"],
    code: ["`", "`"],
    code_block: ["```\n", "\n```"],
    quote: None,
    bullet: "• ",
    link: |label, url| {
        format!("<{}|{}>", escape_html(url).replace('|', "%7C"), if label.is_empty() { "link" } else { label })
    },
};

#[derive(Debug)]
pub struct Slack;

impl Kind for Slack {
    fn profile(&self) -> &'static Profile {
        &Profile { name: "slack", limit: 4000, ..CHAT }
    }

    fn recognises(&self, url: &Url) -> bool {
        url.host_str() == Some("hooks.slack.com")
    }

    fn request(&self, request: Builder, _: &Destination, message: &Message<'_>) -> http::Result<Request<Bytes>> {
        let Message { details, title, .. } = message;
        let mark = if details.plain { "" } else { "*" };
        let heading = title.map(|title| format!("{mark}{}{mark}\n", escape_html(title.trim()))).unwrap_or_default();
        let mut text = heading + &MRKDWN.render(message.text, details);
        // Escaping has disarmed every ping, so those that are allowed are put back.
        if details.may_ping(Mention::Everyone) && !details.plain {
            for name in ["channel", "here", "everyone"] {
                text = text.replace(&format!("&lt;!{name}&gt;"), &format!("<!{name}>"));
            }
        }
        let mut body = json!({ "text": text, "mrkdwn": !details.plain });
        if details.may_ping(Mention::All) {
            body["link_names"] = true.into();
        }
        request.body(super::json_body(message, &body))
    }

    fn read(&self, reply: &Response<Bytes>) -> Reading {
        Reading { gone: GONE.iter().any(|word| reply.body().trim_ascii() == word.as_bytes()), ..Reading::default() }
    }
}
