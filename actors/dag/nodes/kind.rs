//! What every kind of node says about itself.

use std::time::Duration;

use futures_util::future::BoxFuture;
use serde_json::Value;

use crate::dag::attempt::{Failure, Product, Resumption, Wakeup};
use crate::dag::definition::Dag;
use crate::dag::spec::shape::Field;
use crate::dag::task::Task;
use crate::model::channel::Channels;
use crate::model::json::Json;

pub type AttemptResult = Result<Product, Failure>;

pub struct NodeKind {
    /// The key that makes a node this kind.
    pub name: &'static str,
    /// That key and those that may stand beside it. A kind with none cannot be written in a file.
    pub fields: &'static [Field],
    pub category: &'static str,
    pub default_timeout: Option<Duration>,
    /// When the process stops, it is interrupted at once instead of getting time to finish.
    pub stops_at_once: bool,
    /// It uses the job's `token_budget`.
    pub spends_tokens: bool,
    /// A text that it gives is Markdown in the body of a post, where any other value is literal.
    pub writes_markdown: bool,
    pub role: Role,
    /// Checks the value of the kind's key, beyond its shape.
    pub check: fn(&Value) -> Result<(), String>,
    /// Says what this process lacks to run the value of the kind's key.
    pub needs: fn(&Value, &Dag, &Channels) -> Result<(), String>,
    /// Makes one attempt with the node's rendered keys.
    pub run: for<'a> fn(Json, &'a Task) -> BoxFuture<'a, AttemptResult>,
    /// For a kind that suspends its tasks: what follows a wake-up. It is given the result that the task waited with.
    pub resume: Option<fn(Wakeup, Json) -> Resumption>,
}

/// What the rest of a job may assume about a node's result.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Step,
    /// Nothing that needs it may run unless it succeeded, even if it is `optional`.
    Gate,
    /// Its result is a set of items that the job holds, and that a later job takes over if this one fails.
    HoldsItems,
}

/// For `..PLAIN` in a kind's definition.
pub const PLAIN: NodeKind = NodeKind {
    name: "",
    fields: &[],
    category: "sync",
    default_timeout: None,
    stops_at_once: false,
    spends_tokens: false,
    writes_markdown: false,
    role: Role::Step,
    check: |_| Ok(()),
    needs: |_, _, _| Ok(()),
    resume: None,
    run: |_, _| {
        Box::pin(async {
            Err(Failure::permanent(
                "this ak does not know the node's kind; upgrade it",
            ))
        })
    },
};
