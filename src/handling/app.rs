//! What every handler has to hand.

use std::sync::Arc;

use ak::model::channel::Channels;
use ak::model::job::JobId;
use ak::requests::GetJobRecord;
use ak::{Caller, Request, Service};
use axum::extract::FromRequestParts;
use http::StatusCode;
use http::request::Parts;
use jiff::Timestamp;
use tokio::sync::{Mutex, MutexGuard};

use super::problem::Problem;
use super::token::TokenSource;

/// Jobs above this size are shown one at a time.
const LARGE_JOB_BYTES: usize = 1 << 20;

/// The state of the server.
pub struct App {
    pub ak: Service,
    pub token: TokenSource,
    /// This is held while a large job is loaded and shown, so that only one is in memory.
    large_job_lock: Mutex<()>,
}

impl App {
    pub fn new(ak: Service, token: TokenSource) -> Self {
        Self {
            ak,
            token,
            large_job_lock: Mutex::default(),
        }
    }
}

/// The way to the service for a caller who has been let in.
pub struct Door {
    app: Arc<App>,
    caller: Caller,
}

impl FromRequestParts<Arc<App>> for Door {
    type Rejection = Problem;

    /// Only a guard puts a caller in the request, so a route that lacks its guard lets nobody in.
    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        let Some(&caller) = parts.extensions.get::<Caller>() else {
            return Err(Problem::new(
                StatusCode::UNAUTHORIZED,
                "the caller is not known",
            ));
        };
        Ok(Self {
            app: app.clone(),
            caller,
        })
    }
}

impl Door {
    pub async fn call<R: Request>(&self, request: R) -> Result<R::Reply, Problem> {
        Ok(self.try_call(request).await?)
    }

    /// Like [`call`](Self::call), for a handler that looks into the error.
    pub async fn try_call<R: Request>(&self, request: R) -> ak::Result<R::Reply> {
        self.app.ak.call(self.caller, request).await
    }

    pub fn caller(&self) -> Caller {
        self.caller
    }

    pub fn channels(&self) -> Arc<Channels> {
        self.app.ak.channels()
    }

    pub fn now(&self) -> Timestamp {
        self.app.ak.clock.now()
    }

    /// Takes the lock for large jobs if the job `id` is one. Hold it while the job is in memory.
    pub async fn lock_if_large(&self, id: &JobId) -> Result<Option<MutexGuard<'_, ()>>, Problem> {
        let record = self.call(GetJobRecord(id.clone())).await?;
        Ok(self.lock_for(record.bytes).await)
    }

    /// Takes the lock for large jobs if a job of `bytes` is one.
    pub async fn lock_for(&self, bytes: usize) -> Option<MutexGuard<'_, ()>> {
        if bytes <= LARGE_JOB_BYTES {
            return None;
        }
        Some(self.app.large_job_lock.lock().await)
    }
}
