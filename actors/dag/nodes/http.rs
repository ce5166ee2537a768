//! `http`: one request, and its reply as text, JSON or feed entries.

mod compression;
mod exchange;
mod polling;
mod reply;

use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, LOCATION};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Response, StatusCode};
use indexmap::IndexMap;
use serde::Deserialize;
use url::Url;

pub(super) use self::exchange::send;
use self::polling::Poll;
pub(super) use self::reply::MAX_REFUSAL_BYTES;
use self::reply::{Answer, IDEMPOTENCY_KEY, Parse};
use super::{AttemptResult, NodeKind, PLAIN, fixed_text, present, settings};
use crate::dag::attempt::Failure;
use crate::dag::spec::shape::{Field, Shape, optional, required};
use crate::dag::task::Task;
use crate::model::json::Json;
use crate::model::secret::SecretUrl;

const MAX_REDIRECTS: usize = 10;
const STATUSES: std::ops::RangeInclusive<u64> = 200..=599;
const FEED_TYPES: &str = "application/atom+xml, application/rss+xml, application/feed+json, application/xml;q=0.9, */*;q=0.8";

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
    optional(
        "accept",
        Shape::List(&Shape::Count),
        "Statuses that count as success, beside 2xx",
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
    parse: Parse,
    accept: Vec<u16>,
}

/// A request, which each redirect changes.
struct Request {
    method: Method,
    url: Url,
    headers: HeaderMap,
    body: Bytes,
}

fn check(http: &serde_json::Value) -> Result<(), String> {
    if http.get("json").is_some() && http.get("body").is_some() {
        return Err("give `json` or `body`, not both".into());
    }
    for status in http["accept"].as_array().into_iter().flatten() {
        if !status.as_u64().is_some_and(|code| STATUSES.contains(&code)) {
            return Err(format!(
                "`accept` lists HTTP statuses, and {status} is none"
            ));
        }
    }
    match fixed_text(http, "url").map(SecretUrl::parse) {
        Some(Err(problem)) => Err(format!("`url` is not usable: {problem}")),
        _ => Ok(()),
    }
}

async fn run(node: Json, task: &Task) -> AttemptResult {
    let call: Call = settings(&node, "http")?;
    let mut request = call.request(&task.idempotency_key())?;
    let poll = match call.parse {
        Parse::Feed => {
            Some(Poll::begin(&request.method, &request.url, &request.headers, task).await?)
        }
        _ => None,
    };
    for _ in 0..=MAX_REDIRECTS {
        let reply = request.send(poll.as_ref(), task).await?;
        let status = reply.status();
        if let Some(poll) = &poll {
            if status.is_success() {
                return Ok(poll.read(reply, &request.url, task).await?.into());
            }
            if let Some(result) = poll.result_if_unchanged(status, &request.url, task) {
                return Ok(result.into());
            }
            if call.accept.contains(&status.as_u16()) {
                let no_entries = Json::list(Vec::new());
                return Ok(Json::of(&Answer::new(&reply, no_entries)).into());
            }
        }
        if status.is_success() || call.accept.contains(&status.as_u16()) {
            return Ok(reply::read(reply, call.parse).await?.into());
        }
        let Some(target) = request.redirect_target(&reply) else {
            return Err(reply::refusal(&reply, &request.url, &request.headers, task));
        };
        request.redirect_to(usable_url(target.as_str())?);
    }
    Err(Failure::new(format!("more than {MAX_REDIRECTS} redirects")))
}

impl Request {
    async fn send(&self, poll: Option<&Poll>, task: &Task) -> Result<Response<Bytes>, Failure> {
        let mut headers = self.headers.clone();
        if let Some(poll) = poll {
            headers
                .entry(ACCEPT)
                .or_insert(HeaderValue::from_static(FEED_TYPES));
            headers
                .entry(ACCEPT_ENCODING)
                .or_insert(HeaderValue::from_static(compression::OFFERED));
            poll.add_conditions(&self.url, &mut headers);
        }
        send(task, &self.method, &self.url, headers, self.body.clone()).await
    }

    /// Where `reply` leads, if it is a redirect that may be followed. Only a GET is safe to send somewhere else, and a
    /// 303 asks for one whatever the method was.
    fn redirect_target(&self, reply: &Response<Bytes>) -> Option<Url> {
        let status = reply.status();
        let is_redirected_get = status.is_redirection() && self.method == Method::GET;
        if !is_redirected_get && status != StatusCode::SEE_OTHER {
            return None;
        }
        let location = str::from_utf8(reply.headers().get(LOCATION)?.as_bytes()).ok()?;
        self.url.join(location).ok()
    }

    fn redirect_to(&mut self, target: Url) {
        if target.origin() != self.url.origin() {
            // Any of them may be a credential.
            self.headers.clear();
        }
        if self.method != Method::GET && self.method != Method::HEAD {
            self.method = Method::GET;
            self.body = Bytes::new();
            self.headers.remove(CONTENT_TYPE);
            self.headers.remove(CONTENT_LENGTH);
        }
        self.url = target;
    }
}

impl Call {
    fn request(&self, idempotency_key: &str) -> Result<Request, Failure> {
        let mut url = usable_url(&self.url)?;
        if !self.query.is_empty() {
            url.query_pairs_mut().extend_pairs(&self.query);
        }
        let body = match &self.json {
            Some(json) => json.text().into_owned(),
            None => self.body.clone().unwrap_or_default(),
        };
        Ok(Request {
            method: self.method()?,
            url,
            headers: self.headers(idempotency_key)?,
            body: Bytes::from(body),
        })
    }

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
