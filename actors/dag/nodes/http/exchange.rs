//! One request that a node makes, and its whole reply.

use std::time::Duration;

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_LENGTH, USER_AGENT};
use http::{HeaderMap, HeaderValue, Method, Request, Response};
use url::Url;

use super::compression;
use crate::dag::attempt::{Failure, MAX_RESULT_BYTES};
use crate::dag::task::Task;
use crate::outbound::request_target;
use crate::outbound::{Limits, Reuse, SendError};

/// Sends a request, and gives the reply with its body decompressed.
pub async fn send(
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
    // Some servers answer 411 unless these methods state a length, and hyper states none for an empty body.
    if body.is_empty() && [Method::POST, Method::PUT, Method::PATCH].contains(method) {
        headers.insert(CONTENT_LENGTH, HeaderValue::from(0));
    }
    let mut request = Request::new(body);
    *request.method_mut() = method.clone();
    *request.uri_mut() = uri;
    *request.headers_mut() = headers;
    // The node's own timeout is the deadline.
    let limits = Limits {
        timeout: Duration::MAX,
        max_reply_bytes: MAX_RESULT_BYTES,
        reuse: Reuse::Always,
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
        None => compression::undo_content_encoding(reply.response, task).await,
    }
}
