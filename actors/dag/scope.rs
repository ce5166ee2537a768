//! What a task may see of its job: the context, and the nodes that have ended.
//!
//! Each node's entry is written once, so tasks share the table and starting one copies nothing.

use std::sync::{Arc, OnceLock};

use jiff::Timestamp;
use minijinja::Value as Jinja;
use minijinja::value::{Enumerator, Object, Serde};
use serde_json::{Value, json};

use super::graph::Graph;
use crate::model::job::{JobId, JobRecord, TaskState};

pub struct Scope {
    pub id: JobId,
    pub created_at: Timestamp,
    pub graph: Arc<Graph>,
    pub context: Arc<Value>,
    ended: Vec<OnceLock<Ended>>,
    /// `context` and `job`, converted for templates at their first use.
    for_templates: OnceLock<[Jinja; 2]>,
}

struct Ended {
    state: TaskState,
    for_templates: OnceLock<Jinja>,
}

/// A task's own variables.
#[derive(Clone, Debug, Default)]
pub struct Locals {
    pub node: usize,
    pub item: Option<(u32, Jinja)>,
    pub secrets: Option<Jinja>,
    /// The whole job, for `on_complete`.
    pub job: Option<Jinja>,
}

impl Scope {
    pub fn new(record: &JobRecord, graph: Arc<Graph>, context: Arc<Value>) -> Self {
        let ended = graph.nodes.iter().map(|_| OnceLock::new()).collect();
        Self {
            id: record.id.clone(),
            created_at: record.created_at,
            graph,
            context,
            ended,
            for_templates: OnceLock::new(),
        }
    }

    pub fn publish(&self, node: usize, state: TaskState) {
        self.ended[node].get_or_init(|| Ended { state, for_templates: OnceLock::new() });
    }

    pub fn ended(&self, name: &str) -> Option<&TaskState> {
        self.ended[self.graph.index(name)?].get().map(|ended| &ended.state)
    }

    pub fn variables(self: &Arc<Self>, locals: Locals) -> Jinja {
        Jinja::from_object(Variables { scope: self.clone(), locals })
    }

    fn shared(&self) -> &[Jinja; 2] {
        self.for_templates.get_or_init(|| {
            let job = json!({ "id": self.id, "name": self.graph.spec.name, "created_at": self.created_at, "context": self.context });
            [Serde(&self.context).into(), Serde(job).into()]
        })
    }
}

impl std::fmt::Debug for Scope {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.id.fmt(f)
    }
}

#[derive(Debug)]
struct Variables {
    scope: Arc<Scope>,
    locals: Locals,
}

impl Object for Variables {
    fn get_value(self: &Arc<Self>, key: &Jinja) -> Option<Jinja> {
        let Locals { node, item, secrets, job } = &self.locals;
        match key.as_str()? {
            "context" => Some(self.scope.shared()[0].clone()),
            "job" => Some(job.clone().unwrap_or_else(|| self.scope.shared()[1].clone())),
            "nodes" => Some(Jinja::from_object(Upstream { scope: self.scope.clone(), of: *node })),
            "item" => item.as_ref().map(|(_, item)| item.clone()),
            "index" => item.as_ref().map(|(index, _)| (*index).into()),
            "secrets" => secrets.clone(),
            _ => None,
        }
    }
}

#[derive(Debug)]
struct Upstream {
    scope: Arc<Scope>,
    of: usize,
}

impl Object for Upstream {
    fn get_value(self: &Arc<Self>, key: &Jinja) -> Option<Jinja> {
        let Ended { state, for_templates } = self.scope.ended[self.scope.graph.index(key.as_str()?)?].get()?;
        let convert = || {
            let fields: [(_, Jinja); 4] = [
                ("status", <&str>::from(state.status).into()),
                ("attempts", state.attempts.into()),
                ("result", Serde(&state.result).into()),
                ("error", Serde(&state.error).into()),
            ];
            Jinja::from_pairs(fields)
        };
        Some(for_templates.get_or_init(convert).clone())
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        let mut upstream: Vec<usize> = self.scope.graph.upstream(self.of).into_iter().collect();
        upstream.sort_unstable();
        Enumerator::Values(
            upstream.into_iter().map(|index| Jinja::from(&*self.scope.graph.nodes[index].name)).collect(),
        )
    }
}
