//! A node that is a Rust closure of the program that embeds the library.

use std::sync::OnceLock;

use tokio::sync::oneshot;

use super::{AttemptResult, NodeKind, PLAIN};
use crate::dag::attempt::Failure;
use crate::dag::closure::JobHandle;
use crate::dag::task::Task;
use crate::model::json::Json;
use crate::model::panics;
use crate::model::text::causes;

pub static KIND: NodeKind = NodeKind {
    name: "closure",
    needs: |name, dag, _| {
        if dag.closures.contains_key(name.as_str().unwrap_or_default()) {
            Ok(())
        } else {
            Err("it is a closure of the program that created the job".into())
        }
    },
    run: |_, task| Box::pin(run(task)),
    ..PLAIN
};

async fn run(task: &Task) -> AttemptResult {
    let closure = task
        .dag
        .closures
        .get(&*task.name.node)
        .cloned()
        .ok_or_else(|| Failure::permanent("its closure is not defined"))?;
    let job = JobHandle {
        registry: task.registry.clone(),
        item: task.scope.item.as_ref().map(|item| item.value.to_value()),
        idempotency_key: task.idempotency_key(),
        ended: task.scope.ended_job.clone(),
        scope: task.scope.job.clone(),
        parsed_context: OnceLock::new(),
    };
    // Dropping this future, on a timeout or a stop, drops the closure's at its next await.
    let (_wanted, unwanted) = oneshot::channel::<()>();
    let thread = tokio::task::spawn_blocking(move || {
        tokio::runtime::Handle::current().block_on(async {
            tokio::select! {
                result = (closure.0)(job) => result,
                _ = unwanted => Ok(Json::default()),
            }
        })
    });
    match thread.await {
        Ok(result) => result
            .map(Into::into)
            .map_err(|error| Failure::new(causes(&*error))),
        Err(ended) => {
            let panic = ended.try_into_panic().unwrap_or_else(|_| Box::new(()));
            Err(Failure::new(format!(
                "the closure panicked: {}",
                panics::message(&*panic)
            )))
        }
    }
}
