//! Slack, through an incoming webhook or as a bot.

mod bot;
mod markup;

use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use serde_json::{Value, json};
use url::Url;

use self::bot::Bot;
use super::common::{ACCESS_TOKEN, bearer, correct_token, is_under, json_body, segments};
use crate::markdown;
use crate::model::channel::keys::{Key, Role, Setup, unusable_url};
use crate::model::channel::kind::{CHAT, DriverHandle, Kind, Profile};
use crate::model::error::ContentError;
use crate::model::post::Mention;
use crate::model::secret::SecretError;
use crate::publisher::driver::over_http::{self, Endpoint, Reading};
use crate::publisher::driver::{Answer, Driver, Message, Step, Unsendable, Verdict};

const WEBHOOK_HOST: &str = "hooks.slack.com";
/// Slack allows a channel one message a second.
const SPACING: Duration = Duration::from_secs(1);

// A `token` in the query of a webhook's URL is its server's own.
const TOKEN: Key = Key {
    help: "a bot's token, which starts with xoxb-",
    is_required: false,
    query_names: &[],
    ..ACCESS_TOKEN
};
const CHAT_ID: Key = Key {
    name: "chat_id",
    help: "with a bot's token, the channel's id",
    role: Role::Place,
    example: "C0123456789",
    ..TOKEN
};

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

#[derive(Debug)]
pub struct Slack;

impl Kind for Slack {
    fn profile(&self) -> &'static Profile {
        &Profile {
            name: "slack",
            limit: 4000,
            retracts: true,
            keys: &[TOKEN, CHAT_ID],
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
        if setup.get(&TOKEN).is_none() && setup.get(&CHAT_ID).is_none() {
            return Ok(IncomingWebhook { endpoint, spacing }.into());
        }
        if setup.url.host_str() == Some(WEBHOOK_HOST) {
            return Err(unusable_url(
                "a webhook takes no token and no chat_id; remove them, or give https://slack.com for a bot",
            ));
        }
        let bot = Bot {
            endpoint,
            api: setup
                .base()
                .trim_end_matches("/chat.postMessage")
                .trim_end_matches("/api")
                .to_owned()
                + "/api",
            authorization: bearer(setup.require(&TOKEN)?),
            channel: setup.require(&CHAT_ID)?.to_owned(),
            spacing,
        };
        Ok(bot.into())
    }

    fn owns(&self, url: &Url) -> bool {
        self.recognises(url)
    }

    fn recognises(&self, url: &Url) -> bool {
        is_under(url, "slack.com")
    }

    fn correct(&self, pasted: &mut Setup) -> Result<(), SecretError> {
        correct_token(pasted);
        let url = &pasted.url;
        let is_bots = matches!(url.host_str(), Some("slack.com"))
            && matches!(segments(url)[..], [] | ["api", ..]);
        if is_bots && pasted.get(&TOKEN).is_some() {
            return Ok(());
        }
        if !self.recognises(url) {
            return Ok(());
        }
        if url.host_str() != Some(WEBHOOK_HOST) {
            return Err(unusable_url(
                "it is not an incoming webhook, whose URL starts with https://hooks.slack.com/; for a bot, give https://slack.com with --token and --chat-id",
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
        markdown::check(markdown)
    }
}

fn message_json(message: &Message<'_>) -> Value {
    let details = message.details;
    let markup::Text { text, is_mrkdwn } = markup::text(message.title, message.text, details);
    let mut body = json!({ "text": text, "mrkdwn": is_mrkdwn });
    if details.may_ping(Mention::All) {
        body["link_names"] = true.into();
    }
    body
}

struct IncomingWebhook {
    endpoint: Endpoint,
    spacing: Option<Duration>,
}

impl Driver for IncomingWebhook {
    type Prepared = Request<Bytes>;

    fn prepare(&self, message: &Message<'_>) -> Result<Request<Bytes>, Unsendable> {
        let body = message_json(message);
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
