//! The card of a link. On Bluesky it is the sender who fetches the page and describes it.
//!
//! A link may come from anyone, so only public addresses are fetched. A page that cannot be had gives no card.

use std::collections::HashMap;
use std::time::Duration;

use bytes::Bytes;
use html5gum::{DefaultEmitter, Token, Tokenizer};
use http::header::{CONTENT_TYPE, LOCATION, USER_AGENT};
use http::{HeaderValue, Request};
use serde_json::{Value, json};
use url::Url;

use super::session::{Account, Session};
use crate::model::panics;
use crate::model::text::excerpt;
use crate::outbound::{Limits, Reply, Reuse, request_target};
use crate::publisher::driver::{Answer, Step, Verdict};

/// The post waits this long for the page, and as long again for its picture.
const PATIENCE: Duration = Duration::from_secs(5);
const MAX_REDIRECTS: usize = 5;
/// Bluesky takes no larger picture for a card. Of a page, only this much is read.
const MAX_BYTES: usize = 1_000_000;
const MAX_TEXT_CHARS: usize = 300;

/// What a page says about itself, by the names of its `meta` tags. Its `title` element is under `title`.
#[derive(Default)]
struct Description(HashMap<String, String>);

impl Description {
    fn read(page: &[u8]) -> Self {
        let mut emitter = DefaultEmitter::default();
        emitter.naively_switch_states(true);
        let mut found = HashMap::new();
        let mut is_in_title = false;
        for Ok(token) in Tokenizer::new_with_emitter(page, emitter) {
            match token {
                Token::StartTag(tag) => {
                    is_in_title = *tag.name == b"title";
                    let attribute = |name: &str| {
                        let value = tag.attributes.get(name.as_bytes())?;
                        Some(String::from_utf8_lossy(value).into_owned())
                    };
                    if *tag.name == b"meta"
                        && let Some(name) = attribute("property").or(attribute("name"))
                        && let Some(content) = attribute("content")
                    {
                        found.entry(name.to_lowercase()).or_insert(content);
                    }
                }
                Token::String(text) if is_in_title => {
                    found
                        .entry("title".to_owned())
                        .or_insert(String::from_utf8_lossy(&text).into_owned());
                }
                Token::EndTag(_) => is_in_title = false,
                _ => {}
            }
        }
        Self(found)
    }

    /// The first of `names` that is not blank. Text that was not UTF-8 is left out.
    fn first(&self, names: &[&str]) -> Option<&str> {
        let mut values = names
            .iter()
            .filter_map(|name| Some(self.0.get(*name)?.trim()));
        values.find(|value| !value.is_empty() && !value.contains(char::REPLACEMENT_CHARACTER))
    }
}

/// The card for `link`. The error is an answer that has the step taken again.
pub async fn make(
    link: &str,
    account: &Account,
    session: &Session,
    step: &Step,
) -> Result<Option<Value>, Answer> {
    let Ok(url) = Url::parse(link) else {
        return Ok(None);
    };
    let user_agent = &account.endpoint.user_agent;
    let Some((page_url, page)) = fetch(url.clone(), "text/html", user_agent, step).await else {
        return Ok(None);
    };
    let reading = tokio::task::spawn_blocking(move || {
        panics::catch(|| Description::read(page.response.body()))
    });
    let Ok(Ok(description)) = reading.await else {
        return Ok(None);
    };
    let Some(title) = description.first(&["og:title", "title"]) else {
        return Ok(None);
    };
    let summary = description
        .first(&["og:description", "description"])
        .unwrap_or_default();
    let mut card = json!({
        "uri": url,
        "title": excerpt(title, MAX_TEXT_CHARS),
        "description": excerpt(summary, MAX_TEXT_CHARS),
    });

    if let Some(picture_url) = description
        .first(&["og:image"])
        .and_then(|address| page_url.join(address).ok())
        && let Some((
            _,
            Reply {
                response,
                incomplete: None,
            },
        )) = fetch(picture_url, "image/", user_agent, step).await
    {
        let content_type = response.headers()[CONTENT_TYPE].clone();
        match account
            .upload(response.into_body(), content_type, session, step)
            .await
        {
            // The server names the type that it has found in the bytes.
            Ok(blob)
                if blob["mimeType"]
                    .as_str()
                    .is_some_and(|found| found.starts_with("image/")) =>
            {
                card["thumb"] = blob
            }
            Err(answer) if matches!(answer.verdict, Verdict::GoOn(_)) => return Err(answer),
            Ok(_) | Err(_) => {}
        }
    }
    Ok(Some(card))
}

/// What `url` leads to, and the URL at which that was found, if its type starts with `wanted_type`.
async fn fetch(
    mut url: Url,
    wanted_type: &str,
    user_agent: &HeaderValue,
    step: &Step,
) -> Option<(Url, Reply)> {
    let deadline = tokio::time::Instant::now() + PATIENCE;
    for _ in 0..=MAX_REDIRECTS {
        if !matches!(url.scheme(), "http" | "https") {
            return None;
        }
        let (target, _) = request_target(url.clone()).ok()?;
        let request = Request::get(target)
            .header(USER_AGENT, user_agent)
            .body(Bytes::new())
            .ok()?;
        let limits = Limits {
            timeout: deadline.saturating_duration_since(tokio::time::Instant::now()),
            max_reply_bytes: MAX_BYTES,
            reuse: Reuse::Always,
            public_only: true,
        };
        let reply = step.outbound.send(request, limits).await.ok()?;
        let header = |name| reply.response.headers().get(name)?.to_str().ok();
        let status = reply.response.status();
        if !status.is_redirection() {
            let is_wanted = status.is_success()
                && header(CONTENT_TYPE)?
                    .to_lowercase()
                    .starts_with(wanted_type);
            return is_wanted.then_some((url, reply));
        }
        url = url.join(header(LOCATION)?).ok()?;
    }
    None
}
