//! Making a DAG: reading it from YAML, or building it from Rust closures.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use serde::Serialize;
use serde_json::Map;

use super::checks::checked_graph;
use super::closure::{BoxError, Closure, JobHandle};
use super::definition::{Closures, Dag};
use super::file::read_file;
use super::{nodes, spec};
use crate::host;
use crate::model::channel::Channels;
use crate::model::error::{ContentError, Error, Result};
use crate::model::error::{Flaw, Flaws};
use crate::model::job::{NodeSpec, ON_COMPLETE, Spec};

const MAX_UNMET_NEEDS: usize = 10;

impl Dag {
    /// Reads and checks the DAG file at `path`.
    pub fn from_file(path: &Path) -> Result<Self> {
        Self::from_yaml(&read_file(path)?, path)
    }

    /// Reads `text` as if it were the file at `path`.
    pub fn from_yaml(text: &str, path: &Path) -> Result<Self> {
        let absolute = std::path::absolute(path).map_err(Error::file("find", path))?;
        if absolute.to_str().is_none() {
            return Err(ContentError::Format(format!(
                "the path {} is not UTF-8; rename it",
                path.display()
            ))
            .into());
        }
        let graph = spec::read(text, &absolute).map_err(|flaws| Flaws {
            file: path.display().to_string(),
            flaws,
        })?;
        Ok(Self {
            graph: Arc::new(graph),
            closures: Closures::default(),
        })
    }

    /// `name` also names the DAG's closures, so that a process which has them can resume its jobs.
    pub fn builder(name: impl Into<String>) -> DagBuilder {
        DagBuilder {
            spec: Spec {
                name: name.into(),
                folder: ".".into(),
                ..Spec::default()
            },
            closures: HashMap::new(),
            flaws: Vec::new(),
        }
    }

    /// A builder that starts from this DAG, to add closures to one that was read from YAML.
    pub fn extend(&self) -> DagBuilder {
        DagBuilder {
            spec: self.spec().clone(),
            closures: (*self.closures).clone(),
            flaws: Vec::new(),
        }
    }

    /// This DAG for jobs whose context comes from an API caller, and so may lead only to public addresses.
    pub fn for_api_callers(self) -> Self {
        Self {
            graph: Arc::new(nodes::graph_of(Spec {
                from_api: true,
                ..self.spec().clone()
            })),
            ..self
        }
    }

    /// What a process with these settings lacks to run this DAG.
    pub fn unmet_needs(&self, channels: &Channels) -> Vec<String> {
        let mut unmet = Vec::new();
        for (name, secret) in &self.spec().secrets {
            if let Err(error) = host::reveal(secret, &self.spec().folder) {
                unmet.push(format!("secret `{name}`: {error}"));
            }
        }
        for (index, vertex) in self.graph.nodes.iter().enumerate() {
            if unmet.len() >= MAX_UNMET_NEEDS {
                break;
            }
            let node = self.graph.node(index);
            let kind = nodes::kind_of(node);
            if let Some(body) = node.body.get(kind.name)
                && let Err(problem) = (kind.needs)(body, self, channels)
            {
                unmet.push(format!("node `{}`: {problem}", vertex.name));
            }
        }
        unmet.truncate(MAX_UNMET_NEEDS);
        unmet
    }
}

/// Builds a [`Dag`] whose nodes are closures.
pub struct DagBuilder {
    /// Open for the keys that have no method: `max_concurrency`, `category_map`, `context` and so on.
    pub spec: Spec,
    closures: HashMap<String, Closure>,
    flaws: Vec<Flaw>,
}

impl DagBuilder {
    /// Adds a node that runs `closure` once `needs` have ended.
    ///
    /// It runs on a thread of its own, so if it blocks or panics, only its node is delayed or fails.
    pub fn node<F, T>(
        self,
        id: &str,
        needs: &[&str],
        closure: impl Fn(JobHandle) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<T, BoxError>> + 'static,
        T: Serialize,
    {
        self.node_with(
            id,
            NodeSpec {
                needs: needs.iter().map(|need| (*need).to_owned()).collect(),
                ..NodeSpec::default()
            },
            closure,
        )
    }

    /// Like [`node`](Self::node), with a category, timeout, retry and the rest taken from `options`.
    pub fn node_with<F, T>(
        mut self,
        id: &str,
        options: NodeSpec,
        closure: impl Fn(JobHandle) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<T, BoxError>> + 'static,
        T: Serialize,
    {
        let node = self.closure_node(id, options, Closure::new(closure));
        if self.spec.nodes.insert(id.to_owned(), node).is_some() {
            self.flaws.push(Flaw {
                line: 0,
                problem: format!("duplicate node `{id}`"),
            });
        }
        self
    }

    /// Runs `closure` once when every node has ended, while the job is still in the registry.
    pub fn on_complete<F>(
        mut self,
        closure: impl Fn(JobHandle) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<(), BoxError>> + 'static,
    {
        self.spec.on_complete =
            Some(self.closure_node(ON_COMPLETE, NodeSpec::default(), Closure::new(closure)));
        self
    }

    fn closure_node(&mut self, id: &str, options: NodeSpec, closure: Closure) -> NodeSpec {
        self.closures.insert(id.to_owned(), closure);
        NodeSpec {
            body: Map::from_iter([("closure".to_owned(), id.into())]),
            ..options
        }
    }

    /// Checks the nodes and their edges as `ak dag validate` would, and returns the DAG.
    pub fn build(mut self) -> Result<Dag> {
        let (graph, faults) = checked_graph(self.spec);
        self.flaws.extend(faults.into_iter().map(|fault| Flaw {
            line: 0,
            problem: fault.problem,
        }));
        if !self.flaws.is_empty() {
            return Err(Flaws {
                file: graph.spec.name,
                flaws: self.flaws,
            }
            .into());
        }
        Ok(Dag {
            graph: Arc::new(graph),
            closures: Arc::new(self.closures),
        })
    }
}
