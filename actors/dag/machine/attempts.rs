//! Starting a task's attempt, and what follows from how it ends.

use std::time::Duration;

use jiff::Timestamp;

use super::{Halt, Machine};
use crate::dag::attempt::{Ending, Failure, Product, Suspend, TaskId, Verdict};
use crate::model::delivery::policy::Backoff;
use crate::model::delivery::retry::MAX_PAUSE;
use crate::model::job::{JobEvent, MAX_JOB_BYTES, NodeStatus, RetrySpec, Suspension, Usage};
use crate::model::time::clock::Moment;
use crate::model::time::when::in_words;

const DEFAULT_RETRY_DELAY: Duration = Duration::from_secs(1);
/// More would overflow, and the longest pause has been reached long before.
const MAX_DOUBLINGS: u32 = 20;

impl Machine {
    /// Whether `group` has a task that the job's own limits allow to start.
    pub fn has_ready(&self, group: usize) -> bool {
        let has_room = |limit: &usize| self.in_use[*limit] < self.graph.limits[*limit];
        self.halt.is_none()
            && !self.ready[group].is_empty()
            && self.graph.groups[group].limits.iter().all(has_room)
    }

    /// Marks the next ready task of `group` as running, if the job's own limits allow.
    pub fn start(&mut self, group: usize, now: Timestamp) -> Option<TaskId> {
        if !self.has_ready(group) {
            return None;
        }
        let task = self.ready[group].pop_front()?;
        self.now = now;
        self.running += 1;
        for &limit in &self.graph.groups[group].limits {
            self.in_use[limit] += 1;
        }
        let state = self.state_mut(task);
        state.attempts += 1;
        state.started_at = Some(now);
        let text = if state.attempts > 1 {
            format!("attempt {}", state.attempts)
        } else {
            String::new()
        };
        self.set_status(task, NodeStatus::Running);
        self.note(Some(task), JobEvent::Started, text, now);
        Some(task)
    }

    pub fn finish(&mut self, task: TaskId, ending: Ending, usage: Usage, now: Timestamp) {
        self.now = now;
        self.running -= 1;
        for &limit in &self.graph.group_of(task.node).limits {
            self.in_use[limit] -= 1;
        }
        self.record.usage += usage;
        self.state_mut(task).usage += usage;
        match ending {
            Ending::Done(product) => self.succeed(task, product),
            Ending::Failed(failure) => self.fail(task, failure),
            Ending::Interrupted => {
                self.set_status(task, NodeStatus::Pending);
                self.note(Some(task), JobEvent::Interrupted, String::new(), now);
                self.enqueue(task);
            }
        }
        self.advance(now);
    }

    pub(super) fn succeed(&mut self, task: TaskId, product: Product) {
        let result_bytes = self.result_bytes + product.result.bytes();
        if result_bytes > MAX_JOB_BYTES {
            let limit = MAX_JOB_BYTES >> 20;
            let advice = "write them to files and pass the paths";
            let cause =
                format!("the job's results are over the limit of {limit} MiB in all; {advice}");
            self.end(task, Verdict::Failed(cause));
            return;
        }
        self.result_bytes = result_bytes;
        if let Some(post) = product.post
            && self.halt != Some(Halt::Cancel)
        {
            self.posts.push(*post);
            if let Some(carried) = product.carried {
                self.item_changes.carried.push(*carried);
            }
        }
        self.state_mut(task).result = Some(product.result);
        match product.suspend {
            Some(suspend) => {
                let text = format!("for {}", suspend.reason);
                self.note(Some(task), JobEvent::Waiting, text, self.now);
                self.suspend(task, suspend);
            }
            None => self.end(task, Verdict::Done),
        }
    }

    fn fail(&mut self, task: TaskId, failure: Failure) {
        let retry = self.graph.node(task.node).retry.unwrap_or_default();
        let failures = self.state(task).failures + 1;
        self.state_mut(task).failures = failures;
        if failure.permanent || failures >= retry.attempts {
            self.end(task, Verdict::Failed(failure.cause));
            return;
        }
        let asked_for = failure.retry_after.unwrap_or_default().min(MAX_PAUSE);
        let delay = retry_delay(retry, failures).max(asked_for);
        self.note(
            Some(task),
            JobEvent::WillRetry,
            format!("in {}: {}", in_words(delay), failure.cause),
            self.now,
        );
        self.state_mut(task).error = Some(failure.cause);
        let suspend = Suspend {
            reason: Suspension::RetryDelay,
            deadline: Some(self.now.plus(delay)),
        };
        self.suspend(task, suspend);
    }
}

/// The wait after a task has failed `failures` times.
fn retry_delay(retry: RetrySpec, failures: u32) -> Duration {
    let first = retry.delay.unwrap_or(DEFAULT_RETRY_DELAY);
    if retry.backoff != Backoff::Exponential {
        return first;
    }
    let doubled = first.saturating_mul(1 << (failures - 1).min(MAX_DOUBLINGS));
    doubled.min(MAX_PAUSE.max(first))
}
