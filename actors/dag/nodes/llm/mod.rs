//! `llm`: one prompt to a configured model. Only a whole, usable reply is a result.

mod anthropic;
mod claude_cli;
mod openai;
mod request;
mod schema;
pub mod validation;

use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use super::{AttemptResult, NodeKind, PLAIN, fixed_text, settings};
use crate::dag::attempt::Failure;
use crate::dag::spec::shape::{Field, Shape, optional, required};
use crate::dag::task::Task;
use crate::model::config::settings::{Api, Model, Settings};
use crate::model::delivery::retry::{MIN_PAUSE, backoff};
use crate::model::job::Usage;
use crate::model::json::Json;
use crate::model::json::size::JsonSize;
use crate::model::secret::SecretUrl;
use crate::model::text::suggest;
use crate::model::time::when::in_words;

const MAX_ANSWER_VALUES: usize = 200_000;
const LONGEST_OWN_WAIT: Duration = Duration::from_secs(60);
const BILLING_WORDS: [&str; 6] = [
    "insufficient_quota",
    "billing_error",
    "billing_hard_limit",
    "credit_balance",
    "credit balance",
    "spend_limit",
];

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
    default_timeout: Some(Duration::from_secs(900)),
    check: |llm| llm.get("schema").map_or(Ok(()), validation::check_schema),
    needs: |llm, _, channels| {
        fixed_text(llm, "model").map_or(Ok(()), |name| resolve(name, &channels.settings).map(drop))
    },
    run: |node, task| Box::pin(run(node, task)),
    ..PLAIN
};

#[derive(Deserialize)]
struct Prompt {
    model: String,
    prompt: String,
    system: Option<String>,
    max_tokens: Option<u64>,
    schema: Option<Value>,
}

/// A configured model with its secrets revealed.
struct Endpoint<'a> {
    model: &'a Model,
    url: Option<SecretUrl>,
    api_key: Option<String>,
}

enum NoAnswer {
    /// The model is rate-limited or overloaded, so the same request may succeed later.
    Busy(Failure),
    Failed(Failure),
}

impl From<Failure> for NoAnswer {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

/// The text of the model's answer.
type Answer = Result<String, NoAnswer>;

fn resolve<'a>(name: &str, settings: &'a Settings) -> Result<Endpoint<'a>, String> {
    let names: Vec<&str> = settings.models.keys().map(String::as_str).collect();
    let model = settings.models.get(name).ok_or_else(|| {
        format!(
            "the config has no [models.{name}]; {}",
            suggest(name, &names)
        )
    })?;
    let reveal = |secret: &Option<crate::model::secret::Secret>| {
        secret
            .as_ref()
            .map(|secret| secret.reveal(&settings.folder))
            .transpose()
            .map_err(|error| format!("model {name:?}: {error}"))
    };
    let url = reveal(&model.url)?
        .map(|url| SecretUrl::parse(&url))
        .transpose();
    let url =
        url.map_err(|problem| format!("the url of model {name:?} is not usable: {problem}"))?;
    Ok(Endpoint {
        model,
        url,
        api_key: reveal(&model.api_key)?,
    })
}

async fn run(node: Json, task: &Task) -> AttemptResult {
    let mut prompt: Prompt = settings(&node, "llm")?;
    let endpoint =
        resolve(&prompt.model, &task.resources.channels.settings).map_err(Failure::permanent)?;
    if let Some(left) = task.tokens_left {
        if left == 0 {
            return Err(Failure::permanent("the job's `token_budget` is spent"));
        }
        prompt.max_tokens = Some(
            prompt
                .max_tokens
                .unwrap_or(anthropic::DEFAULT_MAX_TOKENS)
                .min(left),
        );
    }
    // The node's timeout ends the waiting.
    let mut tries = 0;
    loop {
        tries += 1;
        let answer = match endpoint.model.api {
            Api::Openai => openai::ask(&prompt, &endpoint, task).await,
            Api::Anthropic => anthropic::ask(&prompt, &endpoint, task).await,
            Api::ClaudeCli => claude_cli::ask(&prompt, &endpoint, task).await,
        };
        let busy = match answer {
            Ok(text) => return accept(&text, prompt.schema.as_ref(), task).await,
            Err(NoAnswer::Failed(failure)) => return Err(failure),
            Err(NoAnswer::Busy(busy)) => busy,
        };
        let own_wait = backoff(tries, fastrand::f64()).min(LONGEST_OWN_WAIT);
        let wait = busy.retry_after.unwrap_or(own_wait).max(MIN_PAUSE);
        task.log(
            "rate limited",
            format!("waiting {}: {}", in_words(wait), busy.cause),
        );
        tokio::time::sleep(wait).await;
    }
}

/// Some local servers leave a model's reasoning in its answer.
fn without_reasoning(text: &str) -> &str {
    let Some(rest) = text.trim().strip_prefix("<think>") else {
        return text;
    };
    rest.split_once("</think>").map_or("", |(_, answer)| answer)
}

async fn accept(text: &str, schema: Option<&Value>, task: &Task) -> AttemptResult {
    let text = without_reasoning(text).trim();
    if text.is_empty() {
        return Err(Failure::new("the model's reply is empty"));
    }
    let Some(schema) = schema else {
        return Ok(Json::of(&text).into());
    };
    let fenced = text
        .strip_prefix("```")
        .and_then(|rest| rest.trim_start_matches("json").strip_suffix("```"));
    let json = Json::parse(fenced.unwrap_or(text)).map_err(|error| {
        Failure::new(format!(
            "the model's reply is not JSON ({error}): {}",
            task.excerpt(text, 200)
        ))
    })?;
    validation::check_reply(&json, schema).await?;
    Ok(json.into())
}

/// Parses what a model's server has answered, unless that has far more parts than an answer does.
fn parse_answer(bytes: &[u8]) -> Result<Value, String> {
    if JsonSize::of(bytes).values > MAX_ANSWER_VALUES {
        return Err(format!(
            "it is over the limit of {MAX_ANSWER_VALUES} values"
        ));
    }
    serde_json::from_slice(bytes).map_err(|error| error.to_string())
}

fn cut_off() -> Failure {
    Failure::new(
        "the model's reply was cut off; raise `max_tokens` or `token_budget`, or ask for less",
    )
}

fn refused(why: &str, task: &Task) -> Failure {
    Failure::new(format!("the model refused: {}", task.excerpt(why, 300)))
}

/// Records the sums of the `inputs` and the `output` fields of `usage`.
fn record_usage(usage: &Value, inputs: &[&str], output: &str, task: &Task) {
    let count = |field: &str| usage[field].as_u64().unwrap_or(0).min(u32::MAX.into());
    task.add_usage(Usage {
        input_tokens: inputs.iter().map(|field| count(field)).sum(),
        output_tokens: count(output),
    });
}

/// What an error reply means. A spent quota also answers 429, and no wait mends that.
fn judge(status: u16, detail: &str, retry_after: Option<Duration>) -> NoAnswer {
    let cause = format!("HTTP {status}: {detail}");
    let lowercase = detail.to_lowercase();
    if status == 402 || BILLING_WORDS.iter().any(|word| lowercase.contains(word)) {
        return Failure::permanent(format!(
            "the model's account cannot pay; check its billing. {cause}"
        ))
        .into();
    }
    let failure = Failure {
        retry_after,
        ..Failure::new(cause)
    };
    match status {
        429 | 503 | 529 => NoAnswer::Busy(failure),
        408 | 409 | 500.. => NoAnswer::Failed(failure),
        _ => NoAnswer::Failed(Failure {
            permanent: true,
            ..failure
        }),
    }
}
