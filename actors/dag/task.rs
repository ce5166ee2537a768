//! One attempt at one task: rendered, run under its timeout, and its outcome masked and measured.

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use actix::{Addr, Message};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};

use super::budget::{self, Share};
use super::definition::Dag;
use super::machine::{Ending, Failure, Product, TaskId};
use super::scope::{Scope, TaskScope};
use super::secrets::Secrets;
use super::template::{self, Plan, Request};
use super::{DagRegistryActor, Store};
use crate::model::channel::Channels;
use crate::model::error::Error;
use crate::model::job::{JobId, TaskName, Usage};
use crate::model::json::Json;
use crate::model::json::size::{JsonSize, MAX_DEPTH};
use crate::model::panics;
use crate::model::text::{causes, excerpt};
use crate::model::time::clock::Clock;
use crate::model::time::when::in_words;
use crate::outbound::Outbound;
use crate::sandbox::SandboxError;

pub const MAX_RESULT_BYTES: usize = 16 << 20;
const MAX_ERROR_CHARS: usize = 2000;
/// How soon a task tries again after this process has run out of files, memory or ports.
pub const RETRY_OWN_FAULT_AFTER: Duration = Duration::from_millis(250);

/// What all tasks of a process use.
#[derive(Clone)]
pub struct Resources {
    pub clock: Clock,
    pub channels: Arc<Channels>,
    pub outbound: Outbound,
    pub store: Store,
    pub home: PathBuf,
}

pub struct Task {
    pub id: TaskId,
    pub name: TaskName,
    pub dag: Dag,
    pub scope: TaskScope,
    pub round: u32,
    /// An earlier attempt may have left something running.
    pub is_rerun: bool,
    pub tokens_left: Option<u64>,
    pub secrets: Arc<Secrets>,
    pub resources: Arc<Resources>,
    pub registry: Addr<DagRegistryActor>,
    pub usage: Mutex<Usage>,
    /// The memory that its reply takes, until the result is on disk.
    pub reply_share: Mutex<Option<Share>>,
    /// Whatever holds a clone of this is waited for before the attempt counts as over.
    pub unfinished: mpsc::Sender<()>,
}

/// From a task to the registry.
#[derive(Message)]
#[rtype("()")]
pub struct TaskReport {
    pub job: Arc<Scope>,
    pub task: TaskId,
    pub news: News,
}

/// A line for the job's log.
pub struct TaskEvent {
    pub event: &'static str,
    pub text: String,
}

pub enum News {
    Output(Vec<TaskEvent>),
    Ended {
        ending: Ending,
        usage: Usage,
        /// Kept until the result is on disk.
        shares: Vec<Share>,
    },
    Planned(Result<Plan, String>),
}

impl Task {
    pub fn job(&self) -> &JobId {
        &self.scope.job.id
    }

    /// The same for every attempt, and after a crash.
    pub fn idempotency_key(&self) -> String {
        idempotency_key(self.job(), &self.name, self.round)
    }

    /// Whether the URL that `template` gives may reach only public addresses, because a caller could have chosen its host.
    pub fn is_public_only(&self, template: &Value) -> bool {
        self.dag.spec().from_api && template.as_str().is_some_and(template::has_open_host)
    }

    /// The node's own keys, before rendering.
    pub fn body(&self) -> &Value {
        let kind = self.dag.graph.nodes[self.id.node].kind;
        self.dag
            .graph
            .node(self.id.node)
            .body
            .get(kind.name)
            .unwrap_or(&Value::Null)
    }

    pub fn add_usage(&self, usage: Usage) {
        crate::metrics::METRICS.used(usage);
        *self.usage.lock().unwrap_or_else(PoisonError::into_inner) += usage;
    }

    /// Waits until the process can hold a reply of `bytes`, in place of any earlier one of this task.
    pub async fn make_room_for_reply(&self, bytes: usize) {
        let hold = |share| {
            *self
                .reply_share
                .lock()
                .unwrap_or_else(PoisonError::into_inner) = share
        };
        hold(None);
        hold(budget::REPLIES.reserve(bytes).await);
    }

    /// The start of `text` on one line. Secrets go first, so that the cut cannot leave half of one.
    pub fn excerpt(&self, text: &str, max: usize) -> String {
        excerpt(&self.secrets.scrubber.scrub(text), max)
    }

    pub fn report(&self, news: News) {
        self.registry.do_send(TaskReport {
            job: self.scope.job.clone(),
            task: self.id,
            news,
        });
    }

    pub fn log(&self, event: &'static str, text: String) {
        self.report(News::Output(vec![TaskEvent { event, text }]));
    }

    /// Runs until it ends, times out, or `interrupt` is dropped.
    pub async fn run(self, interrupt: oneshot::Receiver<()>, mut unfinished: mpsc::Receiver<()>) {
        let ending = tokio::select! {
            biased;
            _ = interrupt => Ending::Interrupted,
            result = self.attempt_despite_own_faults() => match result {
                Ok(product) => Ending::Done(product),
                Err(failure) => Ending::Failed(Failure { cause: self.excerpt(&failure.cause, MAX_ERROR_CHARS), ..failure }),
            },
        };
        let Self {
            id,
            scope,
            registry,
            usage,
            reply_share,
            unfinished: own,
            ..
        } = self;
        drop(own);
        unfinished.recv().await;
        let usage = usage.into_inner().unwrap_or_else(PoisonError::into_inner);
        let reply_share = reply_share
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner);
        let mut shares = Vec::from_iter(reply_share);
        if let Ending::Done(product) = &ending {
            shares.extend(budget::UNSAVED.reserve(product.result.bytes()).await);
        }
        registry.do_send(TaskReport {
            job: scope.job,
            task: id,
            news: News::Ended {
                ending,
                usage,
                shares,
            },
        });
    }

    async fn attempt_despite_own_faults(&self) -> Result<Product, Failure> {
        let node = self.dag.graph.node(self.id.node);
        let timeout = node
            .timeout
            .or(self.dag.graph.nodes[self.id.node].kind.default_timeout)
            .unwrap_or(Duration::MAX);
        let mut has_reported = false;
        loop {
            let Ok(result) = tokio::time::timeout(timeout, self.attempt()).await else {
                return Err(Failure::new(format!(
                    "timed out after {}",
                    in_words(timeout)
                )));
            };
            match result {
                Ok(product) => return self.vet(product).await,
                Err(failure) if !failure.is_ours => return Err(failure),
                Err(_) if has_reported => {}
                Err(failure) => {
                    self.log("held up", self.excerpt(&failure.cause, MAX_ERROR_CHARS));
                    has_reported = true;
                }
            }
            tokio::time::sleep(RETRY_OWN_FAULT_AFTER).await;
        }
    }

    async fn attempt(&self) -> Result<Product, Failure> {
        let kind = self.dag.graph.nodes[self.id.node].kind;
        let request = Request::Body {
            kind: kind.name.into(),
            body: Cow::Borrowed(&self.dag.graph.node(self.id.node).body),
        };
        let (body, _share) = match request.answer_at_once(&self.scope) {
            Some(answer) => (answer.map_err(Failure::permanent)?, None),
            // It is boxed, or every task would carry the room for this rare and large future.
            None => Box::pin(self.render_in_sandbox(request)).await?,
        };
        panics::catch_async((kind.run)(body, self))
            .await
            .map_err(Failure::of_panic)?
    }

    /// The node's rendered keys, with the memory that they may take.
    async fn render_in_sandbox(
        &self,
        request: Request<'_>,
    ) -> Result<(Json, Option<Share>), Failure> {
        // The job's turn is kept until there is room, so that its other tasks render nothing meanwhile.
        let _turn = self.scope.job.sandbox_turn.lock().await;
        let body: Json = request
            .answer_in_sandbox(&self.scope)
            .await
            .map_err(Failure::of_template)?;
        let share = budget::RENDERED.reserve(body.bytes()).await;
        Ok((body, share))
    }

    /// Masks the secrets in the result, and checks it against the limits.
    async fn vet(&self, mut product: Product) -> Result<Product, Failure> {
        // A post's id is ours, and a short secret could garble it.
        let is_post_id = product.post.is_some() && !product.needs_approval;
        let secrets = self.secrets.clone();
        let result = product.result;
        let vetted = budget::off_thread_if_large(result.bytes(), move || {
            check_limits(&result)?;
            if is_post_id {
                Ok(result)
            } else {
                secrets.mask(result).map_err(Failure::permanent)
            }
        });
        product.result = vetted.await?;
        Ok(product)
    }
}

/// The answer to `request`, from wherever it can safely be worked out.
pub async fn ask_templates<T>(request: Request<'_>, scope: &TaskScope) -> Result<T, Failure>
where
    T: DeserializeOwned + Send + 'static,
{
    if let Some(answer) = request.answer_at_once(scope) {
        return answer
            .map_err(Failure::permanent)?
            .read()
            .map_err(Failure::permanent);
    }
    let _turn = scope.job.sandbox_turn.lock().await;
    request
        .answer_in_sandbox(scope)
        .await
        .map_err(Failure::of_template)
}

fn check_limits(result: &Json) -> Result<(), Failure> {
    let text = result.text();
    // Escapes do not count, so that text of the largest size fits whatever characters it has.
    let is_too_long =
        |text: &str| text.len() - text.matches('\\').count() > MAX_RESULT_BYTES + "\"\"".len();
    if text.len() > MAX_RESULT_BYTES && is_too_long(&text) {
        return Err(Failure::too_large());
    }
    if !result.is_string() && JsonSize::of(text.as_bytes()).depth > MAX_DEPTH {
        return Err(Failure::permanent(format!(
            "the result is nested past the limit of {MAX_DEPTH} levels"
        )));
    }
    Ok(())
}

impl Failure {
    pub fn new(cause: impl ToString) -> Self {
        Self {
            cause: cause.to_string(),
            permanent: false,
            is_ours: false,
            retry_after: None,
        }
    }

    pub fn permanent(cause: impl ToString) -> Self {
        Self {
            permanent: true,
            ..Self::new(cause)
        }
    }

    /// A failure in the sandbox. `what` says what did not work.
    pub fn in_sandbox(error: &SandboxError, what: &str) -> Self {
        Self {
            is_ours: matches!(error, SandboxError::NoWorker(_)),
            ..Self::new(error.explain(what))
        }
    }

    pub fn of_panic(message: String) -> Self {
        Self::permanent(format!(
            "ak has a bug that this node ran into; please report it: {message}"
        ))
    }

    fn of_template(error: SandboxError) -> Self {
        Self {
            permanent: true,
            ..Self::in_sandbox(&error, "a template failed")
        }
    }

    pub fn too_large() -> Self {
        Self::permanent(format!(
            "the result is over the limit of {} MiB; write it to a file and pass the path",
            MAX_RESULT_BYTES >> 20
        ))
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self {
            permanent: !matches!(error, Error::Store(_)),
            ..Self::new(causes(&error))
        }
    }
}

impl From<Json> for Product {
    fn from(result: Json) -> Self {
        Self {
            result,
            ..Self::default()
        }
    }
}

pub fn idempotency_key(job: &JobId, task: &TaskName, round: u32) -> String {
    let name =
        percent_encoding::utf8_percent_encode(&task.node, crate::model::secret::URL_COMPONENT);
    let item = task.item.map(|item| format!(":{item}")).unwrap_or_default();
    let round = if round > 0 {
        format!(":r{round}")
    } else {
        String::new()
    };
    format!("{job}:{name}{item}{round}")
}
