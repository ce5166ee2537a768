//! Reading a request's body within its limit, its time and the shared budget.

use std::time::Duration;

use ak::model::json::size::{JsonSize, MAX_VALUES};
use axum::body::Body;
use bytes::Bytes;
use http::StatusCode;
use http_body_util::{BodyExt, Limited};
use hyper::body::Body as _;
use tokio::time::timeout;

use super::budget::{Budgets, Share};
use crate::handling::Problem;

/// How long a client may take to send a request's head, and again to send its body.
pub const READ_TIMEOUT: Duration = Duration::from_secs(10);
/// The JSON parser refuses this many levels.
const TOO_DEEP: usize = 128;

#[derive(Clone, Copy)]
pub enum Syntax {
    Json,
    Form,
    /// A file, which is read as a stream within limits of its own.
    File,
}

/// A whole body, with the share of the budget that it needs once it is parsed.
pub struct Admitted {
    pub body: Bytes,
    pub share: Share,
}

pub async fn read(
    mut body: Body,
    syntax: Syntax,
    limit: usize,
    budgets: &Budgets,
) -> Result<Admitted, Problem> {
    let reading = timeout(READ_TIMEOUT, read_whole(&mut body, syntax, limit, budgets));
    let Ok(result) = reading.await else {
        return Err(Problem::new(
            StatusCode::REQUEST_TIMEOUT,
            "the body did not arrive in time",
        ));
    };
    if let Err(problem) = &result
        && problem.status == StatusCode::SERVICE_UNAVAILABLE
    {
        // The rest of the body is read, because closing on a client that is still sending would
        // reset the connection, and the client would never see the answer.
        tokio::spawn(timeout(READ_TIMEOUT, discard(Limited::new(body, limit))));
    }
    result
}

async fn read_whole(
    body: &mut Body,
    syntax: Syntax,
    limit: usize,
    budgets: &Budgets,
) -> Result<Admitted, Problem> {
    let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    let mut share = budgets.admit(unparsed_size(announced, limit)?, None)?;
    let mut bytes = Vec::with_capacity(announced);
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|error| Problem::new(StatusCode::BAD_REQUEST, error))?;
        let Some(data) = frame.data_ref() else {
            continue;
        };
        let size_so_far = unparsed_size(bytes.len() + data.len(), limit)?;
        share = budgets.admit(size_so_far, Some(share))?;
        bytes.extend_from_slice(data);
    }

    let size = match syntax {
        Syntax::Json => JsonSize::of(&bytes),
        Syntax::Form => form_size(&bytes),
        Syntax::File => unparsed_size(bytes.len(), limit)?,
    };
    if size.values > MAX_VALUES {
        return Err(too_large(MAX_VALUES, "values"));
    }
    if size.depth >= TOO_DEEP {
        let refusal = format!("the body is nested {TOO_DEEP} or more levels deep");
        return Err(Problem::new(StatusCode::BAD_REQUEST, refusal));
    }
    Ok(Admitted {
        share: budgets.admit(size, Some(share))?,
        body: bytes.into(),
    })
}

/// The size of a body whose values are not counted yet. It is an error if that is over `limit`.
fn unparsed_size(bytes: usize, limit: usize) -> Result<JsonSize, Problem> {
    if bytes > limit {
        return Err(too_large(limit, "bytes"));
    }
    Ok(JsonSize {
        bytes,
        ..JsonSize::default()
    })
}

/// Measures a form as if it were a flat JSON object.
fn form_size(form: &[u8]) -> JsonSize {
    JsonSize {
        bytes: form.len(),
        depth: 1,
        values: form.iter().filter(|byte| **byte == b'&').count(),
    }
}

async fn discard(mut body: Limited<Body>) {
    while let Some(Ok(_)) = body.frame().await {}
}

fn too_large(limit: usize, unit: &str) -> Problem {
    Problem::new(
        StatusCode::PAYLOAD_TOO_LARGE,
        format!("the body is over the limit of {limit} {unit}"),
    )
}
