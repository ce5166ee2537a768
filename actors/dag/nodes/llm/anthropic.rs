//! Anthropic's Messages API.

use http::{HeaderMap, HeaderValue};
use serde_json::{Value, json};

use super::errors::NoAnswer;
use super::question::{Endpoint, Prompt};
use super::reply::{check_stop_reason, record_usage, text_of};
use super::request::{Route, key_header};
use crate::dag::task::Task;

/// The API requires a cap.
pub(super) const DEFAULT_MAX_TOKENS: u64 = 4096;
const MESSAGES: Route = Route {
    default_base: "https://api.anthropic.com/v1",
    path: "/messages",
    answer_key: "content",
    record_usage: record,
};

pub(super) async fn ask(
    prompt: &Prompt,
    endpoint: &Endpoint<'_>,
    task: &Task,
) -> Result<String, NoAnswer> {
    let mut headers = HeaderMap::new();
    headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
    if let Some(key) = &endpoint.api_key {
        headers.insert("x-api-key", key_header(key)?);
    }
    let reply = endpoint
        .post(&MESSAGES, headers, &request_body(prompt, endpoint), task)
        .await?;
    let text = text_of(&reply["content"]);
    check_stop_reason(&reply["stop_reason"], &text, task)?;
    Ok(text)
}

fn request_body(prompt: &Prompt, endpoint: &Endpoint<'_>) -> Value {
    let mut body = json!({
        "model": endpoint.model.model,
        "max_tokens": prompt.max_tokens.unwrap_or(DEFAULT_MAX_TOKENS),
        "messages": [{ "role": "user", "content": prompt.prompt }],
    });
    if let Some(system) = &prompt.system {
        body["system"] = system.as_str().into();
    }
    if let Some(schema) = &prompt.schema {
        body["output_config"] = json!({ "format": { "type": "json_schema", "schema": schema } });
    }
    body
}

pub(super) fn record(usage: &Value, task: &Task) {
    record_usage(
        usage,
        &[
            "input_tokens",
            "cache_creation_input_tokens",
            "cache_read_input_tokens",
        ],
        "output_tokens",
        task,
    );
}
