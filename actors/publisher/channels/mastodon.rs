//! Mastodon statuses. The parts of a split post form a thread.

mod length;

use std::borrow::Cow;

use bytes::Bytes;
use http::header::AUTHORIZATION;
use http::{Method, Request, Response, StatusCode};
use serde::Serialize;
use serde_json::{Value, json};
use url::Url;

use self::length::CHARACTERS;
use super::common::{
    ACCESS_TOKEN, LANGUAGE, bearer, check_language, checked_extra, correct_token, json_body,
    segment, segments, text_extra,
};
use crate::markdown::{self, Plain, without_pings};
use crate::model::channel::keys::{Extra, Form, Key, Purpose, Role, Setup, unusable_url};
use crate::model::channel::kind::{CHAT, DriverHandle, Kind, Profile};
use crate::model::error::ContentError;
use crate::model::post::{Content, Details};
use crate::model::secret::SecretError;
use crate::publisher::driver::over_http::{self, Endpoint, Reading};
use crate::publisher::driver::{Answer, Driver, Message, Retraction, Step, Unsendable, Verdict};

/// A longer warning would leave the post too little room.
const MAX_WARNING_CHARS: usize = 400;
const STATUSES: &str = "/api/v1/statuses";

/// How the paths of a server's own pages and API start.
const PAGES: [&str; 11] = [
    "about",
    "api",
    "auth",
    "deck",
    "explore",
    "home",
    "notifications",
    "public",
    "settings",
    "users",
    "web",
];

const VISIBILITY: Key = Key {
    name: "visibility",
    help: "public, unlisted, private or direct",
    role: Role::Preference,
    is_required: false,
    query_names: &["visibility"],
    example: "unlisted",
};

const CONTENT_WARNING: Extra = Extra {
    name: "content_warning",
    flag: "content-warning",
    value_name: "TEXT",
    help: "hide the post behind this warning",
    form: Form::Text,
    purpose: Purpose::Appearance,
};

#[derive(Clone, Copy, Serialize, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
enum Visibility {
    Public,
    Unlisted,
    Private,
    Direct,
}

#[derive(Debug)]
pub struct Mastodon;

impl Kind for Mastodon {
    fn profile(&self) -> &'static Profile {
        &Profile {
            name: "mastodon",
            limit: 500,
            unit: CHARACTERS,
            idempotent: true,
            retracts: true,
            keys: &[ACCESS_TOKEN, VISIBILITY],
            extras: &[CONTENT_WARNING, LANGUAGE],
            ..CHAT
        }
    }

    fn open(&self, setup: &Setup) -> Result<DriverHandle, SecretError> {
        if setup.url.path().starts_with("/@") {
            return Err(unusable_url(
                "the URL must be the server's, not a profile's",
            ));
        }
        let account = Account {
            endpoint: Endpoint::new(setup)?,
            statuses: setup.base_before(STATUSES) + STATUSES,
            authorization: bearer(setup.require(&ACCESS_TOKEN)?),
            visibility: setup.parse(
                &VISIBILITY,
                "it must be public, unlisted, private or direct",
            )?,
        };
        Ok(account.into())
    }

    fn correct(&self, pasted: &mut Setup) -> Result<(), SecretError> {
        correct_token(pasted);
        let is_page = segments(&pasted.url)
            .first()
            .is_some_and(|first| PAGES.contains(first));
        if is_page && pasted.url.path() != STATUSES {
            pasted.url.set_path("");
        }
        Ok(())
    }

    fn recognises(&self, url: &Url) -> bool {
        url.path().ends_with(STATUSES)
            || url
                .host_str()
                .is_some_and(|host| host.starts_with("mastodon.") || host.starts_with("mstdn."))
    }

    fn title_length(&self, title: &str) -> usize {
        // Each `@` may get an invisible character that keeps it from pinging.
        CHARACTERS.measure(title) + "\n\n".len() + title.matches('@').count()
    }

    fn reserved_length(&self, details: &Details) -> usize {
        text_extra(details, &CONTENT_WARNING).map_or(0, |warning| warning.chars().count())
    }

    fn check(&self, details: &Details, _: Option<&Value>) -> Result<(), ContentError> {
        let is_usable =
            |text: &str| !text.trim().is_empty() && text.chars().count() <= MAX_WARNING_CHARS;
        checked_extra(
            details,
            &CONTENT_WARNING,
            is_usable,
            "text of 1 to 400 characters",
        )?;
        check_language(details)
    }

    fn text<'a>(&self, content: &'a Content) -> Cow<'a, str> {
        let text = markdown::convert(&content.body, &content.details, &Plain);
        Cow::Owned(without_pings(&text, &content.details).into_owned())
    }

    fn check_markdown(&self, markdown: &str) -> Result<(), ContentError> {
        markdown::check(markdown)
    }
}

struct Account {
    endpoint: Endpoint,
    /// The URL under which the server has its statuses.
    statuses: String,
    authorization: String,
    visibility: Option<Visibility>,
}

impl Driver for Account {
    type Prepared = Request<Bytes>;

    fn prepare(&self, message: &Message<'_>) -> Result<Request<Bytes>, Unsendable> {
        // The title goes into the text, because `spoiler_text` would hide the post behind a warning.
        let heading = message
            .title
            .map(|title| format!("{}\n\n", without_pings(title, message.details)))
            .unwrap_or_default();
        let mut body = json!({ "status": heading + message.text });
        if let Some(visibility) = self.visibility {
            body["visibility"] = json!(visibility);
        }
        for (field, extra) in [("spoiler_text", CONTENT_WARNING), ("language", LANGUAGE)] {
            if let Some(value) = text_extra(message.details, &extra) {
                body[field] = value.into();
            }
        }
        if let Some(previous) = message.earlier.last() {
            body["in_reply_to_id"] = previous.id.as_str().into();
        }
        let request = self
            .endpoint
            .post()
            .uri(&self.statuses)
            .header(AUTHORIZATION, &self.authorization)
            .header("idempotency-key", message.idempotency_key());
        Ok(request.body(json_body(message, &body))?)
    }

    async fn send(&self, request: Request<Bytes>, step: &Step) -> Answer {
        over_http::send(request, step, read).await
    }

    async fn retract(&self, what: &Retraction, step: &Step) -> Answer {
        let request = self
            .endpoint
            .post()
            .method(Method::DELETE)
            .uri(format!("{}/{}", self.statuses, segment(&what.remote.id)))
            .header(AUTHORIZATION, &self.authorization)
            .body(Bytes::new());
        over_http::send_built(request, step, read).await
    }
}

fn read(reply: &Response<Bytes>) -> Reading {
    let body = over_http::json(reply);
    let error = match reply.status() {
        StatusCode::UNAUTHORIZED => Some(Verdict::Gone),
        StatusCode::NOT_FOUND => Some(Verdict::Missing),
        _ if body["error"].is_string() => Some(Verdict::Refused),
        _ => None,
    };
    Reading {
        remote_id: body["id"].as_str().map(str::to_owned),
        error,
        ..Reading::default()
    }
}
