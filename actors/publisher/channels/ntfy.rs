//! An ntfy topic.

use std::time::Duration;

use bytes::Bytes;
use http::header::{AUTHORIZATION, RETRY_AFTER};
use http::request::Builder;
use http::{Method, Request, Response, StatusCode};
use serde_json::{Value, json};
use url::Url;

use super::common::{
    ACCESS_TOKEN, bearer, check_is_object, correct_token, json_body, segment, segments,
    with_missing_fields,
};
use crate::markdown::{CommonMark, Document, Plain};
use crate::model::channel::keys::{Key, Setup, unusable_url};
use crate::model::channel::kind::{CHAT, DriverHandle, Kind, Profile};
use crate::model::delivery::retry::MAX_PAUSE;
use crate::model::error::ContentError;
use crate::model::post::Details;
use crate::model::secret::SecretError;
use crate::model::text::split::Unit;
use crate::publisher::driver::over_http::{self, Endpoint, Reading};
use crate::publisher::driver::{Answer, Driver, Message, Retraction, Step, Unsendable, Verdict};

/// Only a protected topic needs a token.
const TOKEN: Key = Key {
    is_required: false,
    ..ACCESS_TOKEN
};

/// What follows the topic in the URLs that subscribe to it or trigger it.
const ACTIONS: [&str; 7] = ["json", "sse", "raw", "ws", "publish", "send", "trigger"];
/// The pages of ntfy's web app, which look like topics.
const PAGES: [&str; 6] = ["app", "docs", "settings", "account", "login", "signup"];

const FORBIDDEN: [u64; 2] = [40101, 40301];
const DAILY_QUOTA: u64 = 42908;
/// ntfy names no wait; its limit gives back one request in this time.
const REFILL: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub struct Ntfy;

impl Kind for Ntfy {
    fn profile(&self) -> &'static Profile {
        &Profile {
            name: "ntfy",
            limit: 4095,
            unit: Unit::Bytes,
            example_url: "https://service.invalid/topic",
            retracts: true,
            keys: &[TOKEN],
            ..CHAT
        }
    }

    fn open(&self, setup: &Setup) -> Result<DriverHandle, SecretError> {
        if segments(&setup.url).is_empty() {
            return Err(unusable_url(
                "the URL must end in the topic, as in https://ntfy.sh/alerts",
            ));
        }
        let base = setup.base();
        let (root, name) = base.rsplit_once('/').unwrap_or_default();
        let query = setup.url.query().map(|query| format!("?{query}"));
        let topic = Topic {
            endpoint: Endpoint::new(setup)?,
            server: root.to_owned(),
            query: query.unwrap_or_default(),
            name: name.to_owned(),
            token: setup.get(&TOKEN).map(str::to_owned),
        };
        Ok(topic.into())
    }

    fn correct(&self, pasted: &mut Setup) -> Result<(), SecretError> {
        correct_token(pasted);
        match segments(&pasted.url)[..] {
            [topic, action] if ACTIONS.contains(&action) => {
                let path = topic.to_owned();
                pasted.url.set_path(&path);
            }
            [page, ..] if self.recognises(&pasted.url) && PAGES.contains(&page) => {
                return Err(unusable_url(
                    "it is a page of ntfy's site; give the topic's URL, as in https://ntfy.sh/alerts",
                ));
            }
            _ => {}
        }
        Ok(())
    }

    fn check(&self, _: &Details, payload: Option<&Value>) -> Result<(), ContentError> {
        check_is_object(payload)
    }

    fn recognises(&self, url: &Url) -> bool {
        url.host_str().is_some_and(|host| host.starts_with("ntfy."))
    }

    fn title_length(&self, _: &str) -> usize {
        0
    }

    fn length(&self, text: &str, details: &Details) -> usize {
        Text::of(text, details).message.len()
    }
}

struct Text {
    message: String,
    is_markdown: bool,
}

impl Text {
    fn of(text: &str, details: &Details) -> Self {
        let document = Document::of_post(text, details);
        let markdown = document.write(&CommonMark);
        // Some of ntfy's apps show Markdown as it is, so text with no formatting goes without escapes.
        if details.plain || (markdown != text && document.is_only_text()) {
            return Self {
                message: document.write(&Plain),
                is_markdown: false,
            };
        }
        Self {
            message: markdown,
            is_markdown: true,
        }
    }
}

struct Topic {
    endpoint: Endpoint,
    server: String,
    /// The URL's query with its `?`, which may hold credentials.
    query: String,
    name: String,
    token: Option<String>,
}

impl Topic {
    fn request_to(&self, path: &str) -> Builder {
        let request = self
            .endpoint
            .post()
            .uri(format!("{}/{path}{}", self.server, self.query));
        match &self.token {
            Some(token) => request.header(AUTHORIZATION, bearer(token)),
            None => request,
        }
    }
}

impl Driver for Topic {
    type Prepared = Request<Bytes>;

    fn prepare(&self, message: &Message<'_>) -> Result<Request<Bytes>, Unsendable> {
        let body = if message.details.payload {
            with_missing_fields(message.text, &[("topic", json!(self.name))])
        } else {
            let text = Text::of(message.text, message.details);
            let mut body = json!({ "topic": self.name, "message": text.message, "markdown": text.is_markdown });
            if let Some(title) = message.title {
                body["title"] = title.into();
            }
            json_body(message, &body)
        };
        // JSON goes to the server's root. At the topic's URL it would be shown as the message.
        Ok(self.request_to("").body(body)?)
    }

    async fn send(&self, request: Request<Bytes>, step: &Step) -> Answer {
        over_http::send(request, step, read).await
    }

    async fn retract(&self, what: &Retraction, step: &Step) -> Answer {
        // ntfy reports success for a message that it does not have, so a guess could pass for a deletion.
        if what.details.payload {
            let why =
                "a payload may choose its own topic and sequence id; delete the message by hand";
            return Answer::new(Verdict::Rejected, why);
        }
        let path = format!("{}/{}", self.name, segment(&what.remote.id));
        let request = self
            .request_to(&path)
            .method(Method::DELETE)
            .body(Bytes::new());
        over_http::send_built(request, step, read).await
    }
}

fn read(reply: &Response<Bytes>) -> Reading {
    let body = over_http::json(reply);
    let code = body["code"].as_u64().unwrap_or(0);
    let names_wait = reply.headers().contains_key(RETRY_AFTER);
    let retry_after = if reply.status() != StatusCode::TOO_MANY_REQUESTS || names_wait {
        None
    } else if code == DAILY_QUOTA {
        Some(MAX_PAUSE)
    } else {
        Some(REFILL)
    };
    let error = if FORBIDDEN.contains(&code) {
        Some(Verdict::Gone)
    } else if code != 0 && body["error"].is_string() {
        Some(Verdict::Refused)
    } else {
        None
    };
    Reading {
        remote_id: body["id"].as_str().map(str::to_owned),
        error,
        retry_after,
        ..Reading::default()
    }
}
