//! Slack's incoming webhooks.

mod markup;

use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use serde_json::json;
use url::Url;

use super::common::{is_under, json_body, segments};
use crate::markdown;
use crate::model::channel::keys::{Setup, unusable_url};
use crate::model::channel::kind::{CHAT, DriverHandle, Kind, Profile};
use crate::model::error::ContentError;
use crate::model::post::Mention;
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

    fn owns(&self, url: &Url) -> bool {
        self.recognises(url)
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
        markdown::check(markdown)
    }
}

struct IncomingWebhook {
    endpoint: Endpoint,
    spacing: Option<Duration>,
}

impl Driver for IncomingWebhook {
    type Prepared = Request<Bytes>;

    fn prepare(&self, message: &Message<'_>) -> Result<Request<Bytes>, Unsendable> {
        let details = message.details;
        let markup::Text { text, is_mrkdwn } = markup::text(message.title, message.text, details);
        let mut body = json!({ "text": text, "mrkdwn": is_mrkdwn });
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
