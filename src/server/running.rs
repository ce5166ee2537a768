//! Running a handler, and counting its reply against the budgets.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use ak::Error;
use ak::model::panics;
use ak::model::secret::hide_urls;
use axum::body::Body;
use axum::extract::Request;
use axum::middleware::Next;
use axum::response::Response;
use http::StatusCode;
use hyper::body::Body as _;

use super::budget::{Budget, Budgets, Share};
use crate::handling::{Answer, HangUp, Problem};

const DONE_WITHOUT_REPLY: &str = concat!(
    r#"{"detail":"it was done, but too many replies are unread to send this one; "#,
    r#"look the result up"}"#
);

/// Runs a request that changes nothing. It therefore ends when its client hangs up, and may be
/// refused even after it is done.
pub async fn run_read(request: Request, next: Next, budgets: &Budgets) -> Answer {
    let (head, body) = run_handler(request, next).await?.into_parts();
    match hold(body, &budgets.replies_to_reads).await {
        Some(body) => Ok(Response::from_parts(head, body)),
        None => Err(Error::Busy("too many replies are waiting to be read").into()),
    }
}

/// Runs a request that changes something. It runs to its end in a task of its own, and keeps its status even if there
/// is no room for its reply.
pub async fn run_write(
    mut request: Request,
    next: Next,
    share: Share,
    budgets: Arc<Budgets>,
) -> Answer {
    // When the client hangs up, this function's future is dropped, and the sender with it.
    let (hang_up, _still_connected) = HangUp::new();
    request.extensions_mut().insert(hang_up);
    let writing = tokio::spawn(async move {
        let _share = share;
        let (head, body) = run_handler(request, next).await?.into_parts();
        let body = hold(body, &budgets.replies_to_writes).await;
        Ok(Response::from_parts(
            head,
            body.unwrap_or(Body::from(DONE_WITHOUT_REPLY)),
        ))
    });
    writing.await.map_err(|_| Error::Stopped)?
}

/// Counts `body` against `budget` until it has been sent. `None` if there is no room.
async fn hold(body: Body, budget: &Budget) -> Option<Body> {
    // A stream has no exact size. It makes each piece only when the client has taken the one before.
    let Some(size) = body.size_hint().exact() else {
        return Some(body);
    };
    if !Budget::counts_reply_of(size) {
        return Some(body);
    }
    let bytes = axum::body::to_bytes(body, usize::MAX).await.ok()?;
    budget.hold(bytes).map(Body::from)
}

/// Runs a route's handler. A panic in it fails only this request.
pub async fn run_handler(request: Request, next: Next) -> Answer {
    let mut handler = pin!(next.run(request));
    let outcome = poll_fn(|cx| match panics::catch(|| handler.as_mut().poll(cx)) {
        Ok(progress) => progress.map(Ok),
        Err(panic) => Poll::Ready(Err(panic)),
    });
    match outcome.await {
        Ok(mut response) => match response.extensions_mut().remove::<Problem>() {
            Some(problem) => Err(problem),
            None => Ok(response),
        },
        Err(panic) => {
            tracing::error!(
                panic = hide_urls(&panic),
                "a request met a bug in ak; please report it"
            );
            let detail = "the request met a bug in ak, which the daemon's log describes";
            Err(Problem::new(StatusCode::INTERNAL_SERVER_ERROR, detail))
        }
    }
}
