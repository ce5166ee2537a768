//! One attempt at one task: rendered, run under its timeout, and its outcome masked and measured.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use actix::{Addr, Message};
use minijinja::Value as Jinja;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};

use super::definition::Dag;
use super::machine::{Ending, Failure, Product, TaskId};
use super::scope::{Locals, Scope};
use super::{DagRegistryActor, Store, template};
use crate::model::channel::Channels;
use crate::model::clock::Clock;
use crate::model::error::Error;
use crate::model::job::{Job, JobId, Spec, TaskName, Usage};
use crate::model::secret::{Scrubber, SecretError};
use crate::model::text::{causes, excerpt};
use crate::model::when::in_words;
use crate::outbound::Outbound;

pub const MAX_RESULT_BYTES: usize = 16 << 20;
const MAX_RESULT_DEPTH: usize = 100;
const MAX_ERROR_CHARS: usize = 2000;

/// What all tasks of a process use.
pub struct Surroundings {
    pub clock: Clock,
    pub channels: Arc<Channels>,
    pub outbound: Outbound,
    pub store: Store,
}

/// A job's declared secrets, revealed.
#[derive(Default)]
pub struct Secrets {
    values: Jinja,
    pub scrubber: Scrubber,
}

impl Secrets {
    pub fn reveal(spec: &Spec) -> Result<Self, SecretError> {
        let values = spec.secrets.iter().map(|(name, secret)| Ok((name.as_str(), secret.reveal(&spec.folder)?)));
        let values: Vec<(&str, String)> = values.collect::<Result<_, _>>()?;
        let mut scrubber = Scrubber::default();
        for (_, value) in &values {
            scrubber.add(value);
            // Output is logged line by line.
            value.lines().map(str::trim).filter(|line| line.len() >= 8).for_each(|line| scrubber.add(line));
            url::Url::parse(value).iter().filter(|url| url.has_host()).for_each(|url| scrubber.add_url(url));
        }
        Ok(Self { values: Jinja::from_pairs(values), scrubber })
    }
}

pub struct Task {
    pub id: TaskId,
    pub name: TaskName,
    pub dag: Dag,
    pub scope: Arc<Scope>,
    pub locals: Locals,
    /// The ended job, for `on_complete`.
    pub whole: Option<Arc<Job>>,
    pub round: u32,
    /// An earlier attempt may have left something running.
    pub is_rerun: bool,
    pub tokens_left: Option<u64>,
    pub secrets: Arc<Secrets>,
    pub around: Arc<Surroundings>,
    pub registry: Addr<DagRegistryActor>,
    pub usage: Mutex<Usage>,
    /// Whatever holds a clone of this is waited for before the attempt counts as over.
    pub unfinished: mpsc::Sender<()>,
}

/// From a task to the registry.
#[derive(Message)]
#[rtype("()")]
pub struct Report {
    pub job: Arc<Scope>,
    pub task: TaskId,
    pub news: News,
}

pub enum News {
    Output(Vec<(&'static str, String)>),
    Ended(Ending, Usage),
}

impl Task {
    pub fn job(&self) -> &JobId {
        &self.scope.id
    }

    /// The same for every attempt, and after a crash.
    pub fn idempotency_key(&self) -> String {
        idempotency_key(self.job(), &self.name, self.round)
    }

    pub fn variables(&self, item: Option<(u32, Jinja)>) -> Jinja {
        let locals = self.locals.clone();
        self.scope.variables(Locals {
            secrets: Some(self.secrets.values.clone()),
            item: item.or(locals.item),
            ..locals
        })
    }

    /// Whether the URL that `template` gives may reach only public addresses, because a caller could have chosen its host.
    pub fn is_public_only(&self, template: &Value) -> bool {
        self.dag.spec().from_api && template.as_str().is_some_and(template::has_open_host)
    }

    /// The node's own keys, before rendering.
    pub fn body(&self) -> &Value {
        let kind = self.dag.graph.nodes[self.id.node].kind;
        self.dag.graph.node(self.id.node).body.get(kind.name).unwrap_or(&Value::Null)
    }

    pub fn add_usage(&self, usage: Usage) {
        crate::model::metrics::METRICS.used(usage);
        *self.usage.lock().unwrap_or_else(PoisonError::into_inner) += usage;
    }

    /// The start of `text` on one line. Secrets go first, so that the cut cannot leave half of one.
    pub fn excerpt(&self, text: &str, max: usize) -> String {
        excerpt(&self.secrets.scrubber.scrub(text), max)
    }

    pub fn report(&self, news: News) {
        self.registry.do_send(Report { job: self.scope.clone(), task: self.id, news });
    }

    /// Runs until it ends, times out, or `interrupt` is dropped.
    pub async fn run(self, interrupt: oneshot::Receiver<()>, mut unfinished: mpsc::Receiver<()>) {
        let (kind, node) = (self.dag.graph.nodes[self.id.node].kind, self.dag.graph.node(self.id.node));
        let timeout = node.timeout.or(kind.default_timeout).unwrap_or(Duration::MAX);
        let attempt = async {
            let body = template::fields(&node.body, kind.fields, &self.variables(None)).map_err(Failure::permanent)?;
            let timed_out = |_| Err(Failure::new(format!("timed out after {}", in_words(timeout))));
            tokio::time::timeout(timeout, (kind.run)(body, &self))
                .await
                .unwrap_or_else(timed_out)
                .and_then(|product| self.vet(product))
        };
        let ending = tokio::select! {
            biased;
            _ = interrupt => Ending::Interrupted,
            result = attempt => match result {
                Ok(product) => Ending::Done(product),
                Err(failure) => Ending::Failed(Failure { cause: self.excerpt(&failure.cause, MAX_ERROR_CHARS), ..failure }),
            },
        };
        let Self { id, scope, registry, usage, unfinished: own, .. } = self;
        drop(own);
        unfinished.recv().await;
        let news = News::Ended(ending, usage.into_inner().unwrap_or_else(PoisonError::into_inner));
        registry.do_send(Report { job: scope, task: id, news });
    }

    fn vet(&self, mut product: Product) -> Result<Product, Failure> {
        // A post's id is ours, and a short secret could garble it.
        let (is_id, none) = (product.post.is_some() && !product.needs_approval, Scrubber::default());
        product.bytes = mask_and_measure(&mut product.result, if is_id { &none } else { &self.secrets.scrubber }, 0)?;
        if product.bytes > MAX_RESULT_BYTES { Err(Failure::too_large()) } else { Ok(product) }
    }
}

/// Masks the secrets in `value`, and returns about how long it is as JSON.
fn mask_and_measure(value: &mut Value, scrubber: &Scrubber, depth: usize) -> Result<usize, Failure> {
    if depth > MAX_RESULT_DEPTH {
        return Err(Failure::permanent(format!("the result is nested past the limit of {MAX_RESULT_DEPTH} levels")));
    }
    let mask =
        |text: &str| if let std::borrow::Cow::Owned(masked) = scrubber.scrub(text) { Some(masked) } else { None };
    match value {
        Value::String(text) => {
            *text = mask(text).unwrap_or(std::mem::take(text));
            Ok(text.len())
        }
        Value::Array(items) => items.iter_mut().map(|item| Ok(1 + mask_and_measure(item, scrubber, depth + 1)?)).sum(),
        Value::Object(pairs) => {
            if pairs.keys().any(|key| mask(key).is_some()) {
                *pairs =
                    std::mem::take(pairs).into_iter().map(|(key, item)| (mask(&key).unwrap_or(key), item)).collect();
            }
            pairs.iter_mut().map(|(key, item)| Ok(key.len() + mask_and_measure(item, scrubber, depth + 1)?)).sum()
        }
        other => {
            mask(&other.to_string())
                .filter(|_| other.is_number())
                .into_iter()
                .for_each(|masked| *other = masked.into());
            Ok(4)
        }
    }
}

impl Failure {
    pub fn new(cause: impl ToString) -> Self {
        Self { cause: cause.to_string(), permanent: false, retry_after: None }
    }

    pub fn permanent(cause: impl ToString) -> Self {
        Self { permanent: true, ..Self::new(cause) }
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
        Self { permanent: !matches!(error, Error::Store(_)), ..Self::new(causes(&error)) }
    }
}

impl From<Value> for Product {
    fn from(result: Value) -> Self {
        Self { result, ..Self::default() }
    }
}

pub fn idempotency_key(job: &JobId, task: &TaskName, round: u32) -> String {
    let name = percent_encoding::utf8_percent_encode(&task.node, crate::model::secret::URL_COMPONENT);
    let item = task.item.map(|item| format!(":{item}")).unwrap_or_default();
    let round = if round > 0 { format!(":r{round}") } else { String::new() };
    format!("{job}:{name}{item}{round}")
}
