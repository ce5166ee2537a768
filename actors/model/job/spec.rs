//! A DAG's definition, and what can be wrong with one.

use crate::model::error::ContentError;
use crate::model::json::Json;
use crate::model::json::size::JsonSize;
use crate::model::secret::Secret;
use crate::model::time::when;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

const MAX_CONTEXT_BYTES: usize = 16 << 20;

/// A DAG's definition, with its templates as they were written.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Spec {
    pub name: String,
    /// Defaults, which a job's own context overrides key by key.
    pub context: Map<String, Value>,
    pub category_map: HashMap<String, String>,
    pub max_concurrency: HashMap<String, usize>,
    pub secrets: IndexMap<String, Secret>,
    /// The most LLM tokens, in and out, that one job may use.
    pub token_budget: Option<u64>,
    pub nodes: IndexMap<String, NodeSpec>,
    pub on_complete: Option<NodeSpec>,
    /// Where commands run and relative paths start.
    pub folder: PathBuf,
    /// The file that it was read from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<PathBuf>,
    /// The job's context came from an API caller.
    pub from_api: bool,
}

impl Spec {
    /// The definition as it is stored.
    pub fn json(&self) -> Arc<str> {
        serde_json::to_string(self).unwrap_or_default().into()
    }

    /// The environment variables that hold its secrets.
    pub fn secret_variables(&self) -> impl Iterator<Item = &str> {
        self.secrets.values().filter_map(|secret| match secret {
            Secret::Env(name) => Some(name.as_str()),
            Secret::File(_) | Secret::Literal(_) => None,
        })
    }

    /// The default context with `overrides` laid over it.
    pub fn context_with(&self, overrides: Map<String, Value>) -> Arc<Value> {
        Arc::new(self.context.clone().into_iter().chain(overrides).collect())
    }

    /// The same as a job keeps it, if it is within the limits.
    pub fn job_context(&self, overrides: Map<String, Value>) -> Result<Json, ContentError> {
        let context = Json::of(&self.context_with(overrides));
        if context.bytes() > MAX_CONTEXT_BYTES {
            return Err(ContentError::OverLimit {
                what: "context",
                limit: MAX_CONTEXT_BYTES,
                unit: "bytes",
            });
        }
        JsonSize::of(context.text().as_bytes()).check("context")?;
        Ok(context)
    }
}

/// One node of a DAG as it is stored with a job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeSpec {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub needs: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub category: Option<String>,
    #[serde(
        skip_serializing_if = "Option::is_none",
        with = "when::optional_duration"
    )]
    pub timeout: Option<Duration>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry: Option<RetrySpec>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub when: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub for_each: Option<Value>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub optional: bool,
    /// The key of its kind, and the keys that go beside that.
    #[serde(flatten)]
    pub body: Map<String, Value>,
}

/// How often a node is tried again, and after how long.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RetrySpec {
    /// In all, the first included.
    pub attempts: u32,
    #[serde(with = "when::optional_duration")]
    pub delay: Option<Duration>,
    pub backoff: crate::model::delivery::policy::Backoff,
}
