//! A job's id and its status, which errors name too.

use std::fmt;
use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

/// The id of a job, which is a UUID.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, utoipa::ToSchema)]
#[schema(value_type = String)]
pub struct JobId(pub Arc<str>);

impl JobId {
    /// Makes a new, unique id.
    pub fn generate() -> Self {
        Self(uuid::Uuid::now_v7().to_string().into())
    }

    /// The id that every process gives to the job with this key.
    pub(crate) fn for_key(key: &str) -> Self {
        let hash = digest(&SHA256, key.as_bytes());
        let bytes = hash
            .as_ref()
            .first_chunk()
            .expect("SHA-256 is longer than a UUID");
        let uuid = uuid::Builder::from_custom_bytes(*bytes).into_uuid();
        Self(uuid.to_string().into())
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// How far a job has come.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    strum::Display,
    strum::IntoStaticStr,
    strum::FromRepr,
    utoipa::ToSchema,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[repr(i64)]
pub enum JobStatus {
    Running = 0,
    /// Nothing can go on before a person decides.
    Waiting = 1,
    Stopped = 2,
    Done = 3,
    Failed = 4,
    Cancelled = 5,
}

impl JobStatus {
    /// Whether the job will move without a retry.
    pub fn is_active(self) -> bool {
        matches!(self, Self::Running | Self::Waiting)
    }
}
