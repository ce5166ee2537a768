//! `http`: one request, and its reply as text, JSON or feed entries.

use std::time::Duration;

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE, LOCATION, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response};
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use url::Url;

use super::{Attempt, NodeKind, PLAIN, fixed_text, settings};
use crate::dag::machine::Failure;
use crate::dag::spec::shape::{Field, Shape, optional, required};
use crate::dag::task::{MAX_RESULT_BYTES, Task};
use crate::model::channel::request_target;
use crate::model::secret::SecretUrl;
use crate::outbound::{Limits, retry_after};

const MAX_REDIRECTS: usize = 10;

const FIELDS: &[Field] = &[
    required("url", Shape::Url, "Values in it are escaped, except one at its very start"),
    optional("method", Shape::Text, "Default: POST with a body, else GET"),
    optional("query", Shape::Map(&Shape::Text), "Added to the URL"),
    optional("headers", Shape::Map(&Shape::Text), "Request headers"),
    optional("json", Shape::Value, "A JSON body"),
    optional("body", Shape::Text, "A text body"),
    optional("parse", Shape::Word(&["feed", "json", "text"]), "How to read the reply. Default: by its content type"),
];

pub static KIND: NodeKind = NodeKind {
    name: "http",
    fields: &[required("http", Shape::Fields(FIELDS), "An HTTP request")],
    category: "http",
    default_timeout: Some(Duration::from_secs(60)),
    check: |http| match fixed_text(http, "url").map(SecretUrl::parse) {
        _ if http.get("json").is_some() && http.get("body").is_some() => Err("give `json` or `body`, not both".into()),
        Some(Err(problem)) => Err(format!("`url` is not usable: {problem}")),
        _ => Ok(()),
    },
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
    body: Option<String>,
    parse: String,
}

async fn run(mut node: Value, task: &Task) -> Attempt {
    let json = node["http"].get("json").map(Value::to_string);
    let call: Call = settings(&mut node["http"])?;
    let unusable = |problem| Failure::permanent(format!("the URL is not usable: {problem}"));
    let mut url = SecretUrl::parse(&call.url).map_err(unusable)?.expose().clone();
    if !call.query.is_empty() {
        url.query_pairs_mut().extend_pairs(&call.query);
    }
    let content_type =
        json.as_ref().map(|_| "application/json").or(call.body.as_ref().map(|_| "text/plain; charset=utf-8"));
    let method = call
        .method
        .map_or(if content_type.is_some() { "POST" } else { "GET" }.to_owned(), |method| method.to_uppercase());
    let method = Method::try_from(method.as_str()).map_err(|_| Failure::permanent("`method` is not an HTTP method"))?;
    let body = Bytes::from(json.or(call.body).unwrap_or_default());

    let key = task.idempotency_key();
    let defaults =
        [("idempotency-key", key.as_str())].into_iter().chain(content_type.map(|value| (CONTENT_TYPE.as_str(), value)));
    let mut headers = HeaderMap::new();
    for (name, value) in defaults.chain(call.headers.iter().map(|(name, value)| (name.as_str(), value.as_str()))) {
        let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
        let (name, value) = header
            .ok_or_else(|| Failure::permanent(format!("the header {name:?} holds a character that headers cannot")))?;
        headers.insert(name, value);
    }

    for _ in 0..=MAX_REDIRECTS {
        let reply = send(task, &method, &url, headers.clone(), body.clone()).await?;
        let location =
            reply.headers().get(LOCATION).filter(|_| reply.status().is_redirection() && method == Method::GET);
        let Some(next) = location.and_then(|location| url.join(location.to_str().ok()?).ok()) else {
            return read(&reply, &url, &call.parse, task);
        };
        if next.origin() != url.origin() {
            // Any of them may be a credential.
            headers.clear();
        }
        url = SecretUrl::parse(next.as_str()).map_err(unusable)?.expose().clone();
    }
    Err(Failure::new(format!("more than {MAX_REDIRECTS} redirects")))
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
    headers.entry(USER_AGENT).or_insert(HeaderValue::from_static(concat!("ak/", env!("CARGO_PKG_VERSION"))));
    credentials.map(|credentials| headers.entry(AUTHORIZATION).or_insert(credentials));
    let mut request = Request::new(body);
    (*request.method_mut(), *request.uri_mut(), *request.headers_mut()) = (method.clone(), uri, headers);
    // The node's own timeout is the deadline.
    let limits = Limits {
        timeout: Duration::MAX,
        max_reply_bytes: MAX_RESULT_BYTES,
        reuse_connection: true,
        public_only: task.is_public_only(&task.body()["url"]),
    };
    let origin = || url.origin().ascii_serialization();
    let reply = task
        .around
        .outbound
        .send(request, limits)
        .await
        .map_err(|error| Failure::new(format!("{}: {error}", origin())))?;
    reply.incomplete.map_or(Ok(reply.response), |why| Err(Failure::new(format!("{}: {why}", origin()))))
}

fn read(reply: &Response<Bytes>, url: &Url, parse: &str, task: &Task) -> Attempt {
    let content_type =
        reply.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default().to_lowercase();
    let charset = content_type
        .split_once("charset=")
        .and_then(|(_, label)| encoding_rs::Encoding::for_label(label.trim_matches('"').as_bytes()));
    let text = || charset.unwrap_or(encoding_rs::UTF_8).decode(reply.body()).0;
    let status = reply.status();
    if !status.is_success() {
        let mut scrubber = crate::model::secret::Scrubber::default();
        scrubber.add_url(url);
        let cause = format!("HTTP {}: {}", status.as_u16(), task.excerpt(&scrubber.scrub(&text()), 300));
        return Err(Failure {
            retry_after: retry_after(reply.headers(), task.around.clock.now()),
            ..Failure::new(cause)
        });
    }
    let body = match parse {
        "feed" => feed(reply.body(), url)?,
        "text" => text().into(),
        "" if !content_type.contains("json") || reply.body().is_empty() => text().into(),
        _ => serde_json::from_str(&text()).map_err(|error| Failure::new(format!("the reply is not JSON: {error}")))?,
    };
    let joined = |name| {
        reply
            .headers()
            .get_all(name)
            .iter()
            .map(|value| String::from_utf8_lossy(value.as_bytes()))
            .collect::<Vec<_>>()
            .join(", ")
    };
    let headers: Map<_, _> = reply.headers().keys().map(|name| (name.to_string(), joined(name).into())).collect();
    Ok(Value::from_iter([("status", status.as_u16().into()), ("headers", headers.into()), ("body", body)]).into())
}

fn feed(bytes: &[u8], url: &Url) -> Result<Value, Failure> {
    let parser = feed_rs::parser::Builder::new().base_uri(Some(url.as_str())).build();
    let feed =
        parser.parse(bytes).map_err(|error| Failure::new(format!("the reply is not an RSS or Atom feed: {error}")))?;
    let entry = |entry: feed_rs::model::Entry| {
        let page = entry
            .links
            .iter()
            .find(|link| link.rel.as_deref().is_none_or(|rel| rel == "alternate"))
            .or(entry.links.first());
        json!({
            "id": entry.id,
            "title": entry.title.map(|text| text.content),
            "link": page.map(|link| &link.href),
            "summary": entry.summary.map(|text| text.content),
            "content": entry.content.and_then(|content| content.body),
            "author": entry.authors.into_iter().find_map(|author| author.name),
            "published": entry.published.or(entry.updated).and_then(|time| jiff::Timestamp::from_second(time.timestamp()).ok()),
        })
    };
    Ok(feed.entries.into_iter().map(entry).collect())
}
