//! A Rust closure that serves as a node, and what it is handed.

use std::sync::{Arc, OnceLock};

use actix::Addr;
use futures_util::future::LocalBoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::DagRegistryActor;
use super::scope::Scope;
use crate::model::job::{Job, JobId};
use crate::model::json::Json;

/// Any error that a closure fails with.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

type Erased = dyn Fn(JobHandle) -> LocalBoxFuture<'static, Result<Json, BoxError>> + Send + Sync;

#[derive(Clone)]
pub struct Closure(pub Arc<Erased>);

impl Closure {
    pub fn new<F, T>(closure: impl Fn(JobHandle) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<T, BoxError>> + 'static,
        T: Serialize,
    {
        Self(Arc::new(move |job| {
            let running = closure(job);
            Box::pin(async move { Ok(Json::from_valid(serde_json::to_string(&running.await?)?)) })
        }))
    }
}

/// What a closure is handed: its job, and a way to ask the registry.
pub struct JobHandle {
    pub registry: Addr<DagRegistryActor>,
    /// The item, under `for_each`.
    pub item: Option<Value>,
    /// The same for every attempt at this node, and after a crash.
    pub idempotency_key: String,
    /// For `on_complete`: the whole job, with its outcome and all its results.
    pub ended: Option<Arc<Job>>,
    pub(super) scope: Arc<Scope>,
    pub(super) parsed_context: OnceLock<Value>,
}

impl JobHandle {
    /// The id of the job that this node belongs to.
    pub fn id(&self) -> JobId {
        self.scope.id.clone()
    }

    /// The context that the job was started with.
    pub fn context(&self) -> &Value {
        self.parsed_context
            .get_or_init(|| self.scope.context.to_value())
    }

    /// The result of an upstream node. That of a node that was skipped or failed is null.
    pub fn result<T: DeserializeOwned>(&self, node: &str) -> Result<T, BoxError> {
        let state = self
            .scope
            .ended(node)
            .ok_or_else(|| format!("node `{node}` has not ended; add it to `needs`"))?;
        Ok(state.result.clone().unwrap_or_default().read()?)
    }
}
