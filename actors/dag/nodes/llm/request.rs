//! One request to a model's HTTP API.

use std::time::Duration;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, Method, Response};
use serde_json::Value;
use url::Url;

use super::errors::{ApiError, NoAnswer, error_within, status_of};
use super::question::Endpoint;
use super::reply::parse_answer;
use crate::dag::attempt::Failure;
use crate::dag::nodes::http::{MAX_REFUSAL_BYTES, send};
use crate::dag::task::Task;
use crate::model::secret::Scrubber;
use crate::outbound::{retry_after, seconds};

const QUOTED_REFUSAL_CHARS: usize = 1000;

/// Where an API takes its prompts.
pub(super) struct Route {
    /// Used if the model has no `url`.
    pub default_base: &'static str,
    pub path: &'static str,
    /// The field of a reply that holds the answer.
    pub answer_key: &'static str,
    /// Records a reply's `usage`.
    pub record_usage: fn(&Value, &Task),
}

/// `text`, which holds the model's key, as the value of a header.
pub(super) fn key_header(text: &str) -> Result<HeaderValue, Failure> {
    HeaderValue::try_from(text)
        .map_err(|_| Failure::permanent("the model's api_key holds a line break"))
}

impl Endpoint<'_> {
    /// Posts `body`, and gives the JSON of a reply that holds an answer.
    pub(super) async fn post(
        &self,
        route: &Route,
        mut headers: HeaderMap,
        body: &Value,
        task: &Task,
    ) -> Result<Value, NoAnswer> {
        let url = self.url_of(route)?;
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        let reply = send(task, &Method::POST, &url, headers, body.to_string().into()).await?;
        let quote = |bytes: &[u8]| self.quote(bytes, &url, task);
        let api_error = |status, cause| ApiError {
            status,
            cause,
            retry_after: wait_asked_for(&reply, task),
            is_final: reply
                .headers()
                .get("x-should-retry")
                .is_some_and(|value| value == "false"),
        };
        let status = reply.status().as_u16();
        if !reply.status().is_success() {
            let cause = format!("HTTP {status}: {}", quote(reply.body()));
            return Err(api_error(status, cause).into());
        }
        let json = parse_answer(reply.body()).map_err(|error| {
            Failure::new(format!(
                "the model's server did not answer JSON ({error}): {}",
                quote(reply.body())
            ))
        })?;
        (route.record_usage)(&json["usage"], task);
        if let Some(error) = error_within(&json) {
            let detail = quote(error.to_string().as_bytes());
            let cause = format!("the model's server reported an error: {detail}");
            return Err(api_error(status_of(error), cause).into());
        }
        if json[route.answer_key].is_null() {
            let cause = format!("the model's server sent no answer: {}", quote(reply.body()));
            return Err(api_error(status_of(&json), cause).into());
        }
        Ok(json)
    }

    /// The configured URL may be a bare host, the API's base, or the whole route.
    fn url_of(&self, route: &Route) -> Result<Url, Failure> {
        let mut url = match &self.url {
            Some(url) => url.expose().clone(),
            None => Url::parse(route.default_base).map_err(Failure::permanent)?,
        };
        let base = match url
            .path()
            .trim_end_matches('/')
            .trim_end_matches(route.path)
        {
            "" => "/v1",
            base => base,
        };
        url.set_path(&format!("{base}{}", route.path));
        Ok(url)
    }

    /// The start of an error reply, without the credentials that it may echo.
    fn quote(&self, reply: &[u8], url: &Url, task: &Task) -> String {
        let mut scrubber = Scrubber::default();
        scrubber.add(self.api_key.as_deref().unwrap_or_default());
        for (_, value) in url.query_pairs() {
            scrubber.add(&value);
        }
        let start = &reply[..reply.len().min(MAX_REFUSAL_BYTES)];
        let text = String::from_utf8_lossy(start);
        let words: Vec<&str> = text.split_whitespace().collect();
        task.excerpt(&scrubber.scrub(&words.join(" ")), QUOTED_REFUSAL_CHARS)
    }
}

fn wait_asked_for(reply: &Response<Bytes>, task: &Task) -> Option<Duration> {
    let header = reply.headers().get("retry-after-ms");
    match header.and_then(|value| value.to_str().ok()?.parse::<f64>().ok()) {
        Some(milliseconds) => Some(seconds(milliseconds / 1e3)),
        None => retry_after(reply.headers(), task.resources.clock.now()),
    }
}
