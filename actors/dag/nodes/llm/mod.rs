//! `llm`: one prompt to a configured model. Only a whole, usable reply is a result.

mod answer;
mod anthropic;
mod claude_cli;
mod errors;
mod openai;
mod question;
mod reply;
mod request;
mod schema;
pub mod validation;

use std::sync::PoisonError;
use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use self::errors::NoAnswer;
use self::question::{Endpoint, Prompt, resolve};
use super::{AttemptResult, NodeKind, PLAIN, fixed_text, settings};
use crate::dag::attempt::Failure;
use crate::dag::budget;
use crate::dag::spec::shape::{Field, Shape, optional, required};
use crate::dag::task::Task;
use crate::model::config::settings::Api;
use crate::model::delivery::retry::{MIN_PAUSE, backoff};
use crate::model::job::JobEvent;
use crate::model::json::Json;
use crate::model::time::when::in_words;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(900);
const LONGEST_OWN_WAIT: Duration = Duration::from_secs(60);
const QUOTED_CHARS: usize = 200;

const FIELDS: &[Field] = &[
    required("model", Shape::Text, "A name under [models] in the config"),
    required("prompt", Shape::Text, "The user's message"),
    optional("system", Shape::Text, "The system prompt"),
    optional("max_tokens", Shape::Count, "The most tokens in the reply"),
    optional(
        "schema",
        Shape::Data,
        "A JSON Schema; the result is then JSON that matches it",
    ),
];

pub static KIND: NodeKind = NodeKind {
    name: "llm",
    fields: &[required(
        "llm",
        Shape::Fields(FIELDS),
        "Asks a language model",
    )],
    category: "llm",
    spends_tokens: true,
    writes_markdown: true,
    default_timeout: Some(DEFAULT_TIMEOUT),
    check: |llm| llm.get("schema").map_or(Ok(()), validation::check_schema),
    needs: |llm, _, channels| {
        fixed_text(llm, "model").map_or(Ok(()), |name| resolve(name, &channels.settings).map(drop))
    },
    run: |node, task| Box::pin(run(node, task)),
    ..PLAIN
};

async fn run(node: Json, task: &Task) -> AttemptResult {
    let started = Instant::now();
    let mut prompt: Prompt = settings(&node, "llm")?;
    let endpoint =
        resolve(&prompt.model, &task.resources.channels.settings).map_err(Failure::permanent)?;
    let schema = prompt.schema.clone();
    if let Some(wanted) = &schema {
        prompt.schema = enforceable(wanted, &endpoint);
        if prompt.schema.is_none() {
            prompt.put_schema_in_words(wanted);
        }
    }
    let mut waits = 0;
    loop {
        fit_to_budget(&mut prompt, task)?;
        match ask(&prompt, &endpoint, schema.as_ref(), task).await {
            Ok(result) => return Ok(result.into()),
            Err(NoAnswer::Failed(failure)) => return Err(failure),
            Err(NoAnswer::Unfit(failure)) => {
                let (Some(wanted), Some(_)) = (&schema, &prompt.schema) else {
                    return Err(failure);
                };
                let text = format!("with the schema in the prompt: {}", failure.cause);
                task.log(JobEvent::AskingAgain, text);
                prompt.put_schema_in_words(wanted);
            }
            Err(NoAnswer::Busy(busy)) => {
                waits += 1;
                wait_out(busy, waits, started, task).await?;
            }
        }
    }
}

/// `schema` in the form that the model's API takes, unless it is known to take none.
fn enforceable(schema: &Value, endpoint: &Endpoint<'_>) -> Option<Value> {
    let schema = schema::without_dialect(schema);
    match endpoint.model.api {
        Api::Openai => openai::takes(&schema, endpoint).then_some(schema),
        Api::Anthropic => schema::closed(&schema),
        // It becomes the input of a tool, which must be an object.
        Api::ClaudeCli => (schema["type"] == "object").then_some(schema),
    }
}

/// Caps the reply at what is left of the job's `token_budget`.
fn fit_to_budget(prompt: &mut Prompt, task: &Task) -> Result<(), Failure> {
    let Some(at_start) = task.tokens_left else {
        return Ok(());
    };
    let used = *task.usage.lock().unwrap_or_else(PoisonError::into_inner);
    let left = at_start.saturating_sub(used.input_tokens + used.output_tokens);
    if left == 0 {
        return Err(Failure::permanent("the job's `token_budget` is spent"));
    }
    let wanted = prompt.max_tokens.unwrap_or(anthropic::DEFAULT_MAX_TOKENS);
    prompt.max_tokens = Some(wanted.min(left));
    Ok(())
}

/// Asks once, and gives the answer as text, or as JSON that matches `schema`.
async fn ask(
    prompt: &Prompt,
    endpoint: &Endpoint<'_>,
    schema: Option<&Value>,
    task: &Task,
) -> Result<Json, NoAnswer> {
    let written = match endpoint.model.api {
        Api::Openai => openai::ask(prompt, endpoint, task).await?,
        Api::Anthropic => anthropic::ask(prompt, endpoint, task).await?,
        Api::ClaudeCli => claude_cli::ask(prompt, endpoint, task).await?,
    };
    let text = budget::off_thread_if_large(written.len(), move || {
        Ok(answer::without_reasoning(&written).to_owned())
    });
    let text = text.await?;
    if text.is_empty() {
        return Err(Failure::new("the model's reply is empty").into());
    }
    let Some(schema) = schema else {
        return Ok(Json::of(&text));
    };
    let start = task.excerpt(&text, QUOTED_CHARS);
    let wanted = schema.clone();
    let json = budget::off_thread_if_large(text.len(), move || Ok(answer::json_in(&text, &wanted)));
    // Some servers take a schema without a word, and never show it to the model.
    let json = json.await?.map_err(|error| {
        NoAnswer::Unfit(Failure::new(format!(
            "the model's reply is not JSON ({error}): {start}"
        )))
    })?;
    validation::check_reply(&json, schema).await?;
    Ok(json)
}

/// Waits until a busy model may be asked again, or fails at once if the node's timeout would come first.
async fn wait_out(busy: Failure, waits: u32, started: Instant, task: &Task) -> Result<(), Failure> {
    let own_wait = backoff(waits, fastrand::f64()).min(LONGEST_OWN_WAIT);
    let wait = busy.retry_after.unwrap_or(own_wait).max(MIN_PAUSE);
    let timeout = task.dag.graph.node(task.id.node).timeout;
    let left = timeout
        .unwrap_or(DEFAULT_TIMEOUT)
        .saturating_sub(started.elapsed());
    if wait >= left {
        let cause = format!(
            "the model is busy, and a wait of {} would pass the node's `timeout`. {}",
            in_words(wait),
            busy.cause
        );
        return Err(Failure { cause, ..busy });
    }
    task.log(
        JobEvent::RateLimited,
        format!("waiting {}: {}", in_words(wait), busy.cause),
    );
    tokio::time::sleep(wait).await;
    Ok(())
}
