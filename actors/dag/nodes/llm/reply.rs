//! What the replies of all APIs have in common: their size, their usage, and why the model stopped.

use serde_json::Value;

use crate::dag::attempt::Failure;
use crate::dag::task::Task;
use crate::model::job::Usage;
use crate::model::json::size::JsonSize;

const MAX_ANSWER_VALUES: usize = 200_000;
const QUOTED_CHARS: usize = 300;

/// Parses what a model's server has answered, unless that has far more parts than an answer does.
pub(super) fn parse_answer(bytes: &[u8]) -> Result<Value, String> {
    if JsonSize::of(bytes).values > MAX_ANSWER_VALUES {
        return Err(format!(
            "it is over the limit of {MAX_ANSWER_VALUES} values"
        ));
    }
    serde_json::from_slice(bytes).map_err(|error| error.to_string())
}

/// Fails unless the model stopped because it had finished. A reason that is not known here may hide half an answer.
pub(super) fn check_stop_reason(reason: &Value, text: &str, task: &Task) -> Result<(), Failure> {
    // Simple servers give no reason at all.
    let reason = reason.as_str().unwrap_or_default().to_lowercase();
    match reason.as_str() {
        "" | "stop" | "end_turn" | "stop_sequence" | "eos" | "eos_token" | "complete" => Ok(()),
        "length" | "max_tokens" | "model_length" | "model_context_window_exceeded" => {
            Err(cut_off())
        }
        "refusal" => Err(refused(text, task)),
        "content_filter" => Err(refused(&reason, task)),
        _ => Err(Failure::new(format!(
            "the model stopped before it had answered; the reason given is {:?}",
            task.excerpt(&reason, QUOTED_CHARS)
        ))),
    }
}

/// The text of a message's `content`, which is text or a list of typed blocks.
pub(super) fn text_of(content: &Value) -> String {
    let Value::Array(blocks) = content else {
        return content.as_str().unwrap_or_default().to_owned();
    };
    blocks
        .iter()
        .filter(|block| block["type"] == "text" || block["type"] == "output_text")
        .filter_map(|block| block["text"].as_str())
        .collect()
}

pub(super) fn cut_off() -> Failure {
    Failure::new(
        "the model's reply was cut off; raise `max_tokens` or `token_budget`, or ask for less",
    )
}

pub(super) fn refused(why: &str, task: &Task) -> Failure {
    Failure::new(format!(
        "the model refused: {}",
        task.excerpt(why, QUOTED_CHARS)
    ))
}

/// Records the sums of the `inputs` and the `output` fields of `usage`.
pub(super) fn record_usage(usage: &Value, inputs: &[&str], output: &str, task: &Task) {
    let count = |field: &str| usage[field].as_u64().unwrap_or(0).min(u32::MAX.into());
    task.add_usage(Usage {
        input_tokens: inputs.iter().map(|field| count(field)).sum(),
        output_tokens: count(output),
    });
}
