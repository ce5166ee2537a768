//! Fetching a feed only if it has changed.
//!
//! A feed's result is stored with its `ETag`, and a 304 gives that result again. So the nodes that follow get all the
//! entries every time, among them any that an earlier run failed to post.

use bytes::Bytes;
use http::header::{DATE, ETAG, IF_MODIFIED_SINCE, IF_NONE_MATCH, LAST_MODIFIED};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Response, StatusCode};
use url::Url;

use super::compression;
use super::reply::{Answer, IDEMPOTENCY_KEY, content_type};
use crate::dag::attempt::Failure;
use crate::dag::budget;
use crate::dag::nodes::feed::{self, Identity, Reading};
use crate::dag::task::Task;
use crate::messages::{RecallFeed, SaveFeed, SavedFeed};
use crate::model::error::Error;
use crate::model::job::JobEvent;
use crate::model::json::Json;
use crate::model::post::fingerprint;

pub(super) struct Poll {
    requested: Url,
    /// What the result is stored under.
    digest: i64,
    /// Only a GET is conditional, and only if the node has no conditions of its own.
    is_conditional: bool,
    saved: Option<SavedFeed>,
    has_old_memory: bool,
}

impl Poll {
    pub async fn begin(
        method: &Method,
        url: &Url,
        headers: &HeaderMap,
        task: &Task,
    ) -> Result<Self, Failure> {
        let has_own_conditions =
            headers.contains_key(IF_NONE_MATCH) || headers.contains_key(IF_MODIFIED_SINCE);
        let digest = digest_of_request(method, url, headers, task);
        let recall = task.resources.store.for_kinds.send(RecallFeed(digest));
        let recalled = recall.await.map_err(Error::from)??;
        Ok(Self {
            requested: url.clone(),
            digest,
            is_conditional: method == Method::GET && !has_own_conditions,
            saved: recalled.saved,
            has_old_memory: recalled.has_old_memory,
        })
    }

    /// A validator means something only to the URL that gave it.
    fn saved_from(&self, url: &Url) -> Option<&SavedFeed> {
        let saved = self.saved.as_ref()?;
        (saved.final_url == digest_of_url(url)).then_some(saved)
    }

    pub fn add_conditions(&self, url: &Url, headers: &mut HeaderMap) {
        let Some(saved) = self.saved_from(url) else {
            return;
        };
        let as_header = |text: &Option<String>| HeaderValue::try_from(text.as_ref()?).ok();
        if let Some(etag) = as_header(&saved.etag) {
            headers.insert(IF_NONE_MATCH, etag);
        }
        if let Some(date) = as_header(&saved.last_modified) {
            headers.insert(IF_MODIFIED_SINCE, date);
        }
    }

    pub fn result_if_unchanged(&self, status: StatusCode, url: &Url, task: &Task) -> Option<Json> {
        if status != StatusCode::NOT_MODIFIED {
            return None;
        }
        let result = self.saved_from(url)?.result.clone();
        task.log(
            JobEvent::NotModified,
            "the feed is as it was last time".to_owned(),
        );
        Some(result)
    }

    /// Reads a successful reply from `url`, and stores its result for the next poll.
    pub async fn read(
        &self,
        reply: Response<Bytes>,
        url: &Url,
        task: &Task,
    ) -> Result<Json, Failure> {
        let reading = Reading {
            url: url.clone(),
            content_type: content_type(&reply),
            wants_old_forms: self.has_old_memory,
        };
        let body = compression::unpack_file(reply.body().clone(), task).await?;
        let feed = feed::read(body, &reading).await?;
        let is_whole = feed.damage.is_none();
        if let Some(damage) = feed.damage {
            task.log(JobEvent::PassedOver, damage);
        }

        let bytes = feed.entries.bytes();
        let mut answer = Answer::new(&reply, feed.entries);
        answer.feed = Some(Identity::new(&self.requested, feed.old_forms));
        let result = budget::off_thread_if_large(bytes, move || Ok(Json::of(&answer))).await?;

        let reusable = if self.is_conditional && is_whole {
            for_next_poll(reply.headers(), url, result.clone(), task).await?
        } else {
            None
        };
        if reusable.is_some() || self.saved.is_some() {
            let save = task.resources.store.for_kinds.send(SaveFeed {
                request: self.digest,
                feed: reusable,
            });
            save.await.map_err(Error::from)??;
        }
        Ok(result)
    }
}

/// What to store of a reply, if it has a validator.
async fn for_next_poll(
    headers: &HeaderMap,
    url: &Url,
    result: Json,
    task: &Task,
) -> Result<Option<SavedFeed>, Failure> {
    let text = |name: HeaderName| Some(headers.get(name)?.to_str().ok()?.to_owned());
    let etag = text(ETAG);
    let mut last_modified = text(LAST_MODIFIED);
    // A feed that changed in the second of the reply may change again within it, and keep its date.
    if last_modified == text(DATE) {
        last_modified = None;
    }
    if etag.is_none() && last_modified.is_none() {
        return Ok(None);
    }
    let secrets = task.secrets.clone();
    let masked = budget::off_thread_if_large(result.bytes(), move || {
        secrets.mask(result).map_err(Failure::permanent)
    });
    Ok(Some(SavedFeed {
        final_url: digest_of_url(url),
        etag,
        last_modified,
        result: masked.await?,
    }))
}

fn digest_of_url(url: &Url) -> i64 {
    fingerprint(&[url.as_str().as_bytes()])
}

/// The version is part of it, because another version may read the same feed differently.
fn digest_of_request(method: &Method, url: &Url, headers: &HeaderMap, task: &Task) -> i64 {
    let mut parts = vec![
        env!("CARGO_PKG_VERSION").as_bytes(),
        task.dag.spec().name.as_bytes(),
        task.name.node.as_bytes(),
        method.as_str().as_bytes(),
        url.as_str().as_bytes(),
    ];
    for (name, value) in headers {
        if name != IDEMPOTENCY_KEY {
            parts.extend([name.as_str().as_bytes(), value.as_bytes()]);
        }
    }
    fingerprint(&parts)
}
