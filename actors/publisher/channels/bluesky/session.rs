//! Calls to an account's server, and the session that they need.
//!
//! Logins are tightly limited, so the session is stored as the channel's state, and renewed only when it is refused.

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::request::Builder;
use http::{HeaderValue, Method, Request, Response, StatusCode};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::publisher::channels::common::{bearer, segment};
use crate::publisher::driver::over_http::{self, Endpoint, Reading};
use crate::publisher::driver::{Answer, Saved, Step, Verdict};

/// If a token is refused this soon after it was issued, another would fare no better.
const STILL_NEW: SignedDuration = SignedDuration::from_secs(10);

pub struct Account {
    pub endpoint: Endpoint,
    pub server: String,
    pub handle: String,
    pub password: String,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Session {
    /// The account's lasting id.
    pub did: String,
    /// It is `None` once the server has refused it.
    access_jwt: Option<String>,
    refresh_jwt: String,
    #[serde(default)]
    issued_at: Timestamp,
}

/// A call that has succeeded.
pub struct Reply {
    pub output: Value,
    pub answer: Answer,
}

impl Session {
    pub fn usable(saved: &Saved) -> Option<Self> {
        let session = Self::deserialize(&saved.state).ok()?;
        session.access_jwt.is_some().then_some(session)
    }
}

fn read(reply: &Response<Bytes>) -> Reading {
    let error = match over_http::json(reply)["error"].as_str() {
        Some("AccountTakedown" | "AccountDeactivated") => Some(Verdict::Gone),
        _ if reply.status() == StatusCode::UNAUTHORIZED => Some(Verdict::Gone),
        _ => None,
    };
    Reading {
        error,
        ..Reading::default()
    }
}

/// The name of the error in an answer.
pub fn error_in(answer: &Answer) -> String {
    let body: Value = serde_json::from_slice(&answer.text).unwrap_or_default();
    body["error"].as_str().unwrap_or_default().to_owned()
}

fn is_refused_token(answer: &Answer) -> bool {
    matches!(error_in(answer).as_str(), "ExpiredToken" | "InvalidToken")
}

async fn call(request: http::Result<Request<Bytes>>, step: &Step) -> Result<Reply, Answer> {
    let answer = over_http::send_built(request, step, read).await;
    if !matches!(answer.verdict, Verdict::Done(_)) {
        return Err(answer);
    }
    let output = serde_json::from_slice(&answer.text).unwrap_or_default();
    Ok(Reply { output, answer })
}

/// An answer that has the same step taken again, with `state` as the channel's state.
fn again_with(state: Value, step: &Step) -> Answer {
    Answer {
        state: Some(state),
        ..Answer::new(Verdict::GoOn(step.saved.checkpoint.clone()), "")
    }
}

impl Account {
    fn request(&self, name: &str) -> Builder {
        self.endpoint
            .post()
            .uri(format!("{}/xrpc/{name}", self.server))
    }

    /// Renews the session, or makes one. That is a whole step, so that it is stored before it is used.
    pub async fn sign_in(&self, step: &Step) -> Answer {
        let result = match Session::deserialize(&step.saved.state) {
            Ok(old) => self.refresh(&old, step).await,
            Err(_) => self.log_in(step).await,
        };
        let reply = match result {
            Ok(reply) => reply,
            Err(answer) => return answer,
        };
        match Session::deserialize(&reply.output) {
            Ok(mut session) if session.access_jwt.is_some() => {
                session.issued_at = step.clock.now();
                again_with(json!(session), step)
            }
            _ => Answer::new(
                Verdict::Refused,
                "the server gave no session; check that the URL is the account's server",
            ),
        }
    }

    async fn log_in(&self, step: &Step) -> Result<Reply, Answer> {
        let input = json!({ "identifier": self.handle, "password": self.password });
        let request = self
            .request("com.atproto.server.createSession")
            .body(input.to_string().into());
        call(request, step)
            .await
            .map_err(|answer| match answer.verdict {
                // A backlog that went on trying a wrong password would use up the day's logins.
                Verdict::Gone => Answer {
                    verdict: Verdict::Closed,
                    ..answer
                },
                _ => answer,
            })
    }

    async fn refresh(&self, old: &Session, step: &Step) -> Result<Reply, Answer> {
        let mut request = self
            .request("com.atproto.server.refreshSession")
            .header(AUTHORIZATION, bearer(&old.refresh_jwt));
        if let Some(headers) = request.headers_mut() {
            headers.remove(CONTENT_TYPE);
        }
        match call(request.body(Bytes::new()), step).await {
            Err(answer) if is_refused_token(&answer) || matches!(answer.verdict, Verdict::Gone) => {
                Err(again_with(Value::Null, step))
            }
            result => result,
        }
    }

    async fn call_signed_in(
        &self,
        request: Builder,
        body: Bytes,
        session: &Session,
        step: &Step,
    ) -> Result<Reply, Answer> {
        let token = session.access_jwt.as_deref().unwrap_or_default();
        let request = request.header(AUTHORIZATION, bearer(token)).body(body);
        let is_new = step.clock.now().duration_since(session.issued_at).abs() < STILL_NEW;
        match call(request, step).await {
            Err(answer) if is_refused_token(&answer) && !is_new => {
                let refused = Session {
                    access_jwt: None,
                    ..session.clone()
                };
                Err(again_with(json!(refused), step))
            }
            result => result,
        }
    }

    pub async fn procedure(
        &self,
        name: &str,
        input: &Value,
        session: &Session,
        step: &Step,
    ) -> Result<Reply, Answer> {
        self.call_signed_in(self.request(name), input.to_string().into(), session, step)
            .await
    }

    /// Uploads a picture, and returns the reference to it.
    pub async fn upload(
        &self,
        bytes: Bytes,
        content_type: HeaderValue,
        session: &Session,
        step: &Step,
    ) -> Result<Value, Answer> {
        let mut request = self.request("com.atproto.repo.uploadBlob");
        if let Some(headers) = request.headers_mut() {
            headers.insert(CONTENT_TYPE, content_type);
        }
        let reply = self.call_signed_in(request, bytes, session, step).await?;
        Ok(reply.output["blob"].clone())
    }

    /// The id of the account that has `handle`, or `None` if the server knows of none.
    pub async fn resolve(&self, handle: &str, step: &Step) -> Result<Option<String>, Answer> {
        let name = format!(
            "com.atproto.identity.resolveHandle?handle={}",
            segment(handle)
        );
        match call(
            self.request(&name).method(Method::GET).body(Bytes::new()),
            step,
        )
        .await
        {
            Ok(reply) => Ok(reply.output["did"].as_str().map(str::to_owned)),
            Err(answer) if answer.http_status == Some(400) => Ok(None),
            Err(answer) => Err(answer),
        }
    }
}
