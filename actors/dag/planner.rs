//! Working out a node's `when` and `for_each` in the sandbox, while the registry goes on with other jobs.

use actix::Addr;
use tokio::task::AbortHandle;

use super::DagRegistryActor;
use super::attempt::TaskId;
use super::machine::plan_request;
use super::running::RETRY_OWN_FAULT_AFTER;
use super::scope::TaskScope;
use super::task::{TaskReport, TaskUpdate};
use super::template::{Plan, Query};
use crate::sandbox::SandboxError;

/// The work on one node's plan. Dropping it ends the work.
pub struct Planner(AbortHandle);

impl Planner {
    pub fn start(scope: TaskScope, registry: Addr<DagRegistryActor>) -> Self {
        let work = tokio::spawn(async move {
            let update = TaskUpdate::Planned(plan(&scope).await);
            registry.do_send(TaskReport {
                job: scope.job,
                task: TaskId::of_node(scope.node),
                update,
            });
        });
        Self(work.abort_handle())
    }
}

impl Drop for Planner {
    fn drop(&mut self) {
        self.0.abort();
    }
}

async fn plan(scope: &TaskScope) -> Result<Plan, String> {
    let _turn = scope.job.sandbox_turn.lock().await;
    loop {
        let Some(request) = plan_request(&scope.job.graph, scope.node) else {
            return Ok(Plan::default());
        };
        match request.answer_in_sandbox(scope).await {
            Err(SandboxError::NoWorker(_)) => tokio::time::sleep(RETRY_OWN_FAULT_AFTER).await,
            answer => {
                return answer.map_err(|error| error.explain("its `when` or `for_each` failed"));
            }
        }
    }
}
