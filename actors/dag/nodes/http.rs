//! `http`: one request, and its reply as text, JSON or feed entries.

use std::borrow::Cow;
use std::time::Duration;

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE, LOCATION, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use url::Url;

use super::{AttemptResult, NodeKind, PLAIN, feed, fixed_text, present, settings};
use crate::dag::attempt::{Failure, MAX_RESULT_BYTES};
use crate::dag::budget;
use crate::dag::spec::shape::{Field, Shape, optional, required};
use crate::dag::task::Task;
use crate::model::json::Json;
use crate::model::secret::{Scrubber, SecretUrl};
use crate::outbound::request_target;
use crate::outbound::{Limits, SendError, retry_after};

const MAX_REDIRECTS: usize = 10;
const IDEMPOTENCY_KEY: &str = "idempotency-key";
/// A request header whose name holds one of these carries a credential.
const CREDENTIAL_WORDS: [&str; 6] = ["auth", "cookie", "key", "password", "secret", "token"];
/// Far more than is quoted, so that a secret is masked whole before the text is cut.
pub(super) const MAX_REFUSAL_BYTES: usize = 64 << 10;

const FIELDS: &[Field] = &[
    required(
        "url",
        Shape::Url,
        "Values in it are escaped, except one at its very start",
    ),
    optional("method", Shape::Text, "Default: POST with a body, else GET"),
    optional("query", Shape::Map(&Shape::Text), "Added to the URL"),
    optional("headers", Shape::Map(&Shape::Text), "Request headers"),
    optional("json", Shape::Value, "A JSON body"),
    optional("body", Shape::Text, "A text body"),
    optional(
        "parse",
        Shape::Word(&["feed", "json", "text"]),
        "How to read the reply. Default: by its content type",
    ),
];

pub static KIND: NodeKind = NodeKind {
    name: "http",
    fields: &[required("http", Shape::Fields(FIELDS), "An HTTP request")],
    category: "http",
    default_timeout: Some(Duration::from_secs(60)),
    check,
    run: |node, task| Box::pin(run(node, task)),
    ..PLAIN
};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Call {
    url: String,
    method: Option<String>,
    query: IndexMap<String, String>,
    headers: IndexMap<String, String>,
    #[serde(deserialize_with = "present")]
    json: Option<Json>,
    body: Option<String>,
    parse: String,
}

fn check(http: &serde_json::Value) -> Result<(), String> {
    if http.get("json").is_some() && http.get("body").is_some() {
        return Err("give `json` or `body`, not both".into());
    }
    match fixed_text(http, "url").map(SecretUrl::parse) {
        Some(Err(problem)) => Err(format!("`url` is not usable: {problem}")),
        _ => Ok(()),
    }
}

async fn run(node: Json, task: &Task) -> AttemptResult {
    let call: Call = settings(&node, "http")?;
    let mut url = usable_url(&call.url)?;
    if !call.query.is_empty() {
        url.query_pairs_mut().extend_pairs(&call.query);
    }
    let method = call.method()?;
    let mut headers = call.headers(&task.idempotency_key())?;
    let body = match &call.json {
        Some(json) => Bytes::from(json.text().into_owned()),
        None => Bytes::from(call.body.unwrap_or_default()),
    };
    for _ in 0..=MAX_REDIRECTS {
        let reply = send(task, &method, &url, headers.clone(), body.clone()).await?;
        if reply.status().is_success() {
            return read(reply, &url, call.parse).await;
        }
        let Some(next) = redirect_target(&reply, &method, &url) else {
            return Err(refusal(&reply, &url, &headers, task));
        };
        if next.origin() != url.origin() {
            // Any of them may be a credential.
            headers.clear();
        }
        url = usable_url(next.as_str())?;
    }
    Err(Failure::new(format!("more than {MAX_REDIRECTS} redirects")))
}

impl Call {
    fn content_type(&self) -> Option<&'static str> {
        if self.json.is_some() {
            Some("application/json")
        } else if self.body.is_some() {
            Some("text/plain; charset=utf-8")
        } else {
            None
        }
    }

    fn method(&self) -> Result<Method, Failure> {
        match &self.method {
            Some(name) => Method::try_from(name.to_uppercase().as_str())
                .map_err(|_| Failure::permanent("`method` is not an HTTP method")),
            None if self.content_type().is_some() => Ok(Method::POST),
            None => Ok(Method::GET),
        }
    }

    /// The node's own headers, laid over the default ones.
    fn headers(&self, idempotency_key: &str) -> Result<HeaderMap, Failure> {
        let mut headers = HeaderMap::new();
        set_header(&mut headers, IDEMPOTENCY_KEY, idempotency_key)?;
        if let Some(content_type) = self.content_type() {
            set_header(&mut headers, CONTENT_TYPE.as_str(), content_type)?;
        }
        for (name, value) in &self.headers {
            set_header(&mut headers, name, value)?;
        }
        Ok(headers)
    }
}

fn set_header(headers: &mut HeaderMap, name: &str, value: &str) -> Result<(), Failure> {
    let (Ok(valid_name), Ok(valid_value)) =
        (HeaderName::try_from(name), HeaderValue::try_from(value))
    else {
        return Err(Failure::permanent(format!(
            "the header {name:?} holds a character that headers cannot"
        )));
    };
    headers.insert(valid_name, valid_value);
    Ok(())
}

fn usable_url(text: &str) -> Result<Url, Failure> {
    match SecretUrl::parse(text) {
        Ok(url) => Ok(url.expose().clone()),
        Err(problem) => Err(Failure::permanent(format!(
            "the URL is not usable: {problem}"
        ))),
    }
}

/// Where `reply` leads, if it is a redirect that may be followed. Only a GET is safe to send somewhere else.
fn redirect_target(reply: &Response<Bytes>, method: &Method, url: &Url) -> Option<Url> {
    if !reply.status().is_redirection() || method != Method::GET {
        return None;
    }
    url.join(reply.headers().get(LOCATION)?.to_str().ok()?).ok()
}

/// One exchange, whose whole reply is needed.
pub(super) async fn send(
    task: &Task,
    method: &Method,
    url: &Url,
    mut headers: HeaderMap,
    body: Bytes,
) -> Result<Response<Bytes>, Failure> {
    let (uri, credentials) = request_target(url.clone()).map_err(Failure::permanent)?;
    headers
        .entry(USER_AGENT)
        .or_insert(HeaderValue::from_static(concat!(
            "ak/",
            env!("CARGO_PKG_VERSION")
        )));
    if let Some(credentials) = credentials {
        headers.entry(AUTHORIZATION).or_insert(credentials);
    }
    let mut request = Request::new(body);
    *request.method_mut() = method.clone();
    *request.uri_mut() = uri;
    *request.headers_mut() = headers;
    // The node's own timeout is the deadline.
    let limits = Limits {
        timeout: Duration::MAX,
        max_reply_bytes: MAX_RESULT_BYTES,
        reuse_connection: true,
        public_only: task.is_public_only(&task.body()["url"]),
    };
    let origin = || url.origin().ascii_serialization();
    let sent = task
        .resources
        .outbound
        .send_with_room(request, limits, async |bytes| {
            task.make_room_for_reply(bytes).await
        });
    let reply = sent.await.map_err(|error| Failure {
        is_ours: matches!(error, SendError::Exhausted(_)),
        ..Failure::new(format!("{}: {error}", origin()))
    })?;
    match reply.incomplete {
        Some(why) => Err(Failure::new(format!("{}: {why}", origin()))),
        None => Ok(reply.response),
    }
}

fn content_type(reply: &Response<Bytes>) -> String {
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
        .split_once("charset=")
        .map(|(_, label)| label.trim_matches('"'));
    let charset = label.and_then(|label| encoding_rs::Encoding::for_label(label.as_bytes()));
    charset.unwrap_or(encoding_rs::UTF_8).decode(body).0
}

/// The failure for a reply that is not 2xx, without the credentials of the request that it may echo.
fn refusal(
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
        task.excerpt(&scrubber.scrub(&text), 300)
    );
    Failure {
        retry_after: retry_after(reply.headers(), task.resources.clock.now()),
        ..Failure::new(cause)
    }
}

async fn read(reply: Response<Bytes>, url: &Url, parse: String) -> AttemptResult {
    #[derive(Serialize)]
    struct Answer {
        status: u16,
        headers: IndexMap<String, String>,
        body: Json,
    }
    let entries = if parse == "feed" {
        Some(feed::entries(reply.body().clone(), url).await?)
    } else {
        None
    };
    let answer = budget::off_thread_if_large(reply.body().len(), move || {
        let body = match entries {
            Some(entries) => entries,
            None => read_body(&reply, &parse)?,
        };
        let joined = |name| {
            let values = reply
                .headers()
                .get_all(name)
                .iter()
                .map(|value| String::from_utf8_lossy(value.as_bytes()));
            values.collect::<Vec<_>>().join(", ")
        };
        let headers = reply
            .headers()
            .keys()
            .map(|name| (name.to_string(), joined(name)))
            .collect();
        Ok(Json::of(&Answer {
            status: reply.status().as_u16(),
            headers,
            body,
        }))
    });
    Ok(answer.await?.into())
}

fn read_body(reply: &Response<Bytes>, parse: &str) -> Result<Json, Failure> {
    let content_type = content_type(reply);
    let text = decode(reply.body(), &content_type);
    let is_json =
        parse == "json" || (parse.is_empty() && content_type.contains("json") && !text.is_empty());
    if !is_json {
        return Ok(Json::of(&text));
    }
    Json::parse(&text).map_err(|error| Failure::new(format!("the reply is not JSON: {error}")))
}
