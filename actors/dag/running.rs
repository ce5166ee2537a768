//! One attempt at one task: rendered, run under its timeout, and its outcome masked and measured.

use std::borrow::Cow;
use std::sync::PoisonError;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};

use super::attempt::{Ending, Failure, MAX_RESULT_BYTES, Product};
use super::budget::{self, Share};
use super::nodes::{NodeKind, carried_by};
use super::rendering::RenderBody;
use super::task::{Task, TaskReport, TaskUpdate};
use super::template::Query;
use crate::model::job::JobEvent;
use crate::model::json::Json;
use crate::model::json::size::{JsonSize, MAX_DEPTH};
use crate::model::panics;
use crate::model::time::when::in_words;

const MAX_ERROR_CHARS: usize = 2000;
/// How soon a task tries again after this process has run out of files, memory or ports.
pub const RETRY_OWN_FAULT_AFTER: Duration = Duration::from_millis(250);

impl Task {
    /// Runs until it ends, times out, or `interrupt` is dropped.
    pub async fn run(
        self,
        kind: &NodeKind,
        interrupt: oneshot::Receiver<()>,
        mut unfinished: mpsc::Receiver<()>,
    ) {
        let ending = tokio::select! {
            biased;
            _ = interrupt => Ending::Interrupted,
            result = self.attempt_despite_own_faults(kind) => match result {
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
            update: TaskUpdate::Ended {
                ending,
                usage,
                shares,
            },
        });
    }

    async fn attempt_despite_own_faults(&self, kind: &NodeKind) -> Result<Product, Failure> {
        let node = self.node();
        let timeout = node
            .timeout
            .or(kind.default_timeout)
            .unwrap_or(Duration::MAX);
        let mut has_reported = false;
        loop {
            let Ok(result) = tokio::time::timeout(timeout, self.attempt(kind)).await else {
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
                    self.log(
                        JobEvent::HeldUp,
                        self.excerpt(&failure.cause, MAX_ERROR_CHARS),
                    );
                    has_reported = true;
                }
            }
            tokio::time::sleep(RETRY_OWN_FAULT_AFTER).await;
        }
    }

    async fn attempt(&self, kind: &NodeKind) -> Result<Product, Failure> {
        let request = RenderBody {
            kind: kind.name.into(),
            body: Cow::Borrowed(&self.node().body),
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
        request: RenderBody<'_>,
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
        let is_post_id = product.post.is_some() && product.suspend.is_none();
        if is_post_id {
            product.carried = carried_by(&self.scope).map(Box::new);
        }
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
