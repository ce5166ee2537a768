//! A DAG that is ready to run.

use std::collections::HashMap;
use std::sync::Arc;

use super::closure::Closure;
use super::graph::Graph;
use crate::model::job::Spec;

pub(super) type Closures = Arc<HashMap<String, Closure>>;

/// A checked definition. Clones share it.
#[derive(Clone)]
pub struct Dag {
    pub(super) graph: Arc<Graph>,
    pub(super) closures: Closures,
}

impl Dag {
    /// The definition, with its templates as they were written.
    pub fn spec(&self) -> &Spec {
        &self.graph.spec
    }
}

impl std::fmt::Debug for Dag {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Dag").field(&self.spec().name).finish()
    }
}
