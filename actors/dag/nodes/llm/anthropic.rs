//! Anthropic's Messages API.

use serde_json::{Value, json};

use super::{Endpoint, Prompt, Reply, cut_off, record_usage, refused};
use crate::dag::machine::Failure;
use crate::dag::task::Task;

/// The API requires a cap.
pub(super) const DEFAULT_MAX_TOKENS: u64 = 4096;

pub(super) async fn ask(prompt: &Prompt, endpoint: &Endpoint<'_>, task: &Task) -> Result<Reply, Failure> {
    let mut body = json!({
        "model": endpoint.model.model,
        "max_tokens": prompt.max_tokens.unwrap_or(DEFAULT_MAX_TOKENS),
        "messages": [{ "role": "user", "content": prompt.prompt }],
    });
    prompt.system.iter().for_each(|system| body["system"] = system.as_str().into());
    if let Some(mut schema) = prompt.schema.clone() {
        simplify(&mut schema);
        body["output_config"] = json!({ "format": { "type": "json_schema", "schema": schema } });
    }
    let headers = [("x-api-key", endpoint.api_key.clone()), ("anthropic-version", Some("2023-06-01".to_owned()))];
    let reply = match endpoint.post("https://api.anthropic.com/v1", "/messages", &headers, &body, task).await? {
        Ok(reply) => reply,
        Err(busy) => return Ok(busy),
    };
    record(&reply["usage"], task);
    let blocks = reply["content"].as_array().into_iter().flatten().filter(|block| block["type"] == "text");
    conclude(&reply, blocks.filter_map(|block| block["text"].as_str()).collect(), task)
}

pub(super) fn record(usage: &Value, task: &Task) {
    record_usage(
        usage,
        &["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"],
        "output_tokens",
        task,
    );
}

pub(super) fn conclude(reply: &Value, text: String, task: &Task) -> Result<Reply, Failure> {
    match reply["stop_reason"].as_str() {
        Some("refusal") => Err(refused(&text, task)),
        Some("max_tokens" | "model_context_window_exceeded" | "pause_turn") => Err(cut_off()),
        _ => Ok(Reply::Text(text)),
    }
}

/// Makes `schema` one that the API takes. The reply is still checked against the original.
fn simplify(schema: &mut Value) {
    const BOUNDS: [&str; 9] = [
        "minimum",
        "maximum",
        "exclusiveMinimum",
        "exclusiveMaximum",
        "multipleOf",
        "minLength",
        "maxLength",
        "minItems",
        "maxItems",
    ];
    let Value::Object(keys) = schema else { return };
    keys.retain(|key, _| !BOUNDS.contains(&key.as_str()));
    if keys.get("type").is_some_and(|kind| kind == "object") {
        keys.insert("additionalProperties".to_owned(), false.into());
    }
    for (key, value) in keys {
        match (key.as_str(), value) {
            ("properties" | "$defs" | "definitions", Value::Object(named)) => named.values_mut().for_each(simplify),
            ("anyOf" | "allOf", Value::Array(options)) => options.iter_mut().for_each(simplify),
            ("items", inner) => simplify(inner),
            _ => {}
        }
    }
}
