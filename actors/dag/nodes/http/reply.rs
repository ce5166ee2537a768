//! A reply as a node's result, or as its failure.

use std::borrow::Cow;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, Response};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::dag::attempt::Failure;
use crate::dag::budget;
use crate::dag::nodes::feed::Identity;
use crate::dag::task::Task;
use crate::model::json::Json;
use crate::model::secret::Scrubber;
use crate::outbound::retry_after;

pub(super) const IDEMPOTENCY_KEY: &str = "idempotency-key";
/// A request header whose name holds one of these carries a credential.
const CREDENTIAL_WORDS: [&str; 6] = ["auth", "cookie", "key", "password", "secret", "token"];
/// Far more than is quoted, so that a secret is masked whole before the text is cut.
pub const MAX_REFUSAL_BYTES: usize = 64 << 10;
const QUOTED_CHARS: usize = 300;

/// How to read a reply's body.
#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Parse {
    #[default]
    #[serde(skip)]
    ByContentType,
    Feed,
    Json,
    Text,
}

/// The result of a node.
#[derive(Serialize)]
pub(super) struct Answer {
    status: u16,
    headers: IndexMap<String, String>,
    body: Json,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub feed: Option<Identity>,
}

impl Answer {
    pub fn new(reply: &Response<Bytes>, body: Json) -> Self {
        let mut headers = IndexMap::new();
        for name in reply.headers().keys() {
            let values = reply.headers().get_all(name).iter();
            let values: Vec<_> = values
                .map(|value| String::from_utf8_lossy(value.as_bytes()))
                .collect();
            headers.insert(name.to_string(), values.join(", "));
        }
        Self {
            status: reply.status().as_u16(),
            headers,
            body,
            feed: None,
        }
    }
}

/// The result for a reply whose body is text or JSON.
pub(super) async fn read(reply: Response<Bytes>, parse: Parse) -> Result<Json, Failure> {
    budget::off_thread_if_large(reply.body().len(), move || {
        let body = read_body(&reply, parse)?;
        Ok(Json::of(&Answer::new(&reply, body)))
    })
    .await
}

fn read_body(reply: &Response<Bytes>, parse: Parse) -> Result<Json, Failure> {
    let content_type = content_type(reply);
    let text = decode(reply.body(), &content_type);
    let is_json = match parse {
        Parse::Json => true,
        Parse::ByContentType => content_type.contains("json") && !text.is_empty(),
        Parse::Feed | Parse::Text => false,
    };
    if !is_json {
        return Ok(Json::of(&text));
    }
    match Json::parse(&text) {
        Ok(json) => Ok(json),
        // An error page is seldom what was asked for, and the node has accepted its status.
        Err(_) if !reply.status().is_success() => Ok(Json::of(&text)),
        Err(error) => Err(Failure::new(format!("the reply is not JSON: {error}"))),
    }
}

pub(super) fn content_type(reply: &Response<Bytes>) -> String {
    reply
        .headers()
        .get(CONTENT_TYPE)
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default()
        .to_lowercase()
}

/// `body` as text, in the character set that `content_type` names.
fn decode<'a>(body: &'a [u8], content_type: &str) -> Cow<'a, str> {
    let label = content_type
        .split(';')
        .find_map(|parameter| parameter.trim().strip_prefix("charset="))
        .map(|label| label.trim_matches('"'));
    let charset = label.and_then(|label| encoding_rs::Encoding::for_label(label.as_bytes()));
    charset.unwrap_or(encoding_rs::UTF_8).decode(body).0
}

/// The failure for a reply whose status is not accepted, without the credentials of the request that it may echo.
pub(super) fn refusal(
    reply: &Response<Bytes>,
    url: &Url,
    request_headers: &HeaderMap,
    task: &Task,
) -> Failure {
    let mut scrubber = Scrubber::default();
    scrubber.add_url(url);
    for (name, value) in request_headers {
        let is_credential = CREDENTIAL_WORDS
            .iter()
            .any(|word| name.as_str().contains(word))
            && name != IDEMPOTENCY_KEY;
        if is_credential && let Ok(value) = value.to_str() {
            // The scheme of an authorization, such as `Bearer`, is no secret.
            scrubber.add(value.rsplit(' ').next().unwrap_or(value));
        }
    }
    let start = &reply.body()[..reply.body().len().min(MAX_REFUSAL_BYTES)];
    let text = decode(start, &content_type(reply));
    let cause = format!(
        "HTTP {}: {}",
        reply.status().as_u16(),
        task.excerpt(&scrubber.scrub(&text), QUOTED_CHARS)
    );
    Failure {
        retry_after: retry_after(reply.headers(), task.resources.clock.now()),
        ..Failure::new(cause)
    }
}
