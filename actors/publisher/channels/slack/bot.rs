//! Slack's Web API, with a bot's token. Unlike a webhook, it names each message and can delete it.

use std::time::Duration;

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderValue, Request, Response};
use serde_json::{Value, json};

use super::message_json;
use crate::publisher::channels::common::{json_body, with_missing_fields};
use crate::publisher::driver::over_http::{self, Endpoint, Reading};
use crate::publisher::driver::{
    Answer, Down, Driver, Message, Retraction, Step, Unsendable, Verdict,
};

pub struct Bot {
    pub endpoint: Endpoint,
    /// The URL under which the server has its methods.
    pub api: String,
    pub authorization: String,
    pub channel: String,
    pub spacing: Option<Duration>,
}

impl Bot {
    fn call(&self, method: &str, body: Bytes) -> http::Result<Request<Bytes>> {
        let mut request = self
            .endpoint
            .post()
            .uri(format!("{}/{method}", self.api))
            .header(AUTHORIZATION, &self.authorization)
            .body(body)?;
        // Without the charset, every reply carries a warning.
        let content_type = HeaderValue::from_static("application/json; charset=utf-8");
        request.headers_mut().insert(CONTENT_TYPE, content_type);
        Ok(request)
    }

    fn read(&self, reply: &Response<Bytes>) -> Reading {
        let body = over_http::json(reply);
        Reading {
            remote_id: body["ts"].as_str().map(str::to_owned),
            error: body["error"].as_str().map(verdict_on),
            spacing: self.spacing,
            ..Reading::default()
        }
    }
}

fn verdict_on(error: &str) -> Verdict {
    match error {
        "invalid_auth" | "not_authed" | "token_revoked" | "token_expired" | "account_inactive"
        | "missing_scope" | "channel_not_found" | "not_in_channel" | "is_archived" => Verdict::Gone,
        "msg_too_long"
        | "no_text"
        | "invalid_blocks"
        | "invalid_blocks_format"
        | "too_many_attachments"
        | "restricted_action"
        | "cant_delete_message" => Verdict::Rejected,
        // Slack says of these that the call may have partly succeeded.
        "fatal_error" | "internal_error" => Verdict::Unknown,
        "ratelimited" | "rate_limited" => Verdict::RateLimited,
        "service_unavailable" => Verdict::Down(Down::Unavailable),
        "message_not_found" => Verdict::Missing,
        _ => Verdict::Refused,
    }
}

impl Driver for Bot {
    type Prepared = Request<Bytes>;

    fn prepare(&self, message: &Message<'_>) -> Result<Request<Bytes>, Unsendable> {
        let body = if message.details.payload {
            with_missing_fields(message.text, &[("channel", json!(self.channel))])
        } else {
            let mut body = message_json(message);
            body["channel"] = json!(self.channel);
            json_body(message, &body)
        };
        Ok(self.call("chat.postMessage", body)?)
    }

    async fn send(&self, request: Request<Bytes>, step: &Step) -> Answer {
        let mut answer = over_http::send(request, step, |reply| self.read(reply)).await;
        // Posting takes a channel's name too, and deleting only the id that the reply gives.
        if let Verdict::Done(Some(remote)) = &mut answer.verdict {
            let reply: Value = serde_json::from_slice(&answer.text).unwrap_or_default();
            remote.address = json!({ "channel": reply["channel"] });
        }
        answer
    }

    async fn retract(&self, what: &Retraction, step: &Step) -> Answer {
        let channel = what.remote.address["channel"]
            .as_str()
            .unwrap_or(&self.channel);
        let body = json!({ "channel": channel, "ts": what.remote.id });
        let request = self.call("chat.delete", body.to_string().into());
        over_http::send_built(request, step, |reply| self.read(reply)).await
    }
}
