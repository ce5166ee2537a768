//! OpenAI's chat completions, and the servers that copy it: Ollama, LM Studio, llama.cpp.

use http::HeaderMap;
use http::header::AUTHORIZATION;
use serde_json::{Value, json};

use super::errors::NoAnswer;
use super::question::{Endpoint, Prompt};
use super::reply::{check_stop_reason, record_usage, refused, text_of};
use super::request::{Route, key_header};
use super::schema;
use crate::dag::attempt::Failure;
use crate::dag::task::Task;

const CHAT_COMPLETIONS: Route = Route {
    default_base: "https://api.openai.com/v1",
    path: "/chat/completions",
    answer_key: "choices",
    record_usage: |usage, task| record_usage(usage, &["prompt_tokens"], "completion_tokens", task),
};

pub(super) async fn ask(
    prompt: &Prompt,
    endpoint: &Endpoint<'_>,
    task: &Task,
) -> Result<String, NoAnswer> {
    let mut headers = HeaderMap::new();
    if let Some(key) = &endpoint.api_key {
        headers.insert(AUTHORIZATION, key_header(&format!("Bearer {key}"))?);
    }
    let reply = endpoint
        .post(
            &CHAT_COMPLETIONS,
            headers,
            &request_body(prompt, endpoint),
            task,
        )
        .await?;
    let choice = &reply["choices"][0];
    let message = &choice["message"];
    if let Some(why) = message["refusal"].as_str()
        && !why.is_empty()
    {
        return Err(refused(why, task).into());
    }
    let text = text_of(&message["content"]);
    check_stop_reason(&choice["finish_reason"], &text, task)?;
    // Some servers give the reason `stop` beside a call.
    if !message["tool_calls"][0].is_null() {
        return Err(Failure::new("the model called a tool instead of answering").into());
    }
    Ok(text)
}

/// OpenAI itself takes a schema only for an object.
pub(super) fn takes(schema: &Value, endpoint: &Endpoint<'_>) -> bool {
    schema["type"] == "object" || !is_openai_itself(endpoint)
}

fn request_body(prompt: &Prompt, endpoint: &Endpoint<'_>) -> Value {
    let mut messages = Vec::new();
    if let Some(system) = &prompt.system {
        messages.push(json!({ "role": "system", "content": system }));
    }
    messages.push(json!({ "role": "user", "content": prompt.prompt }));

    let mut body = json!({ "model": endpoint.model.model, "messages": messages });
    if let Some(wanted) = &prompt.schema {
        let format =
            json!({ "name": "result", "schema": wanted, "strict": schema::is_strict(wanted) });
        body["response_format"] = json!({ "type": "json_schema", "json_schema": format });
    }
    if let Some(cap) = prompt.max_tokens {
        // OpenAI's newer models refuse the old name, and Ollama ignores the new one.
        let name = if is_openai_itself(endpoint) {
            "max_completion_tokens"
        } else {
            "max_tokens"
        };
        body[name] = cap.into();
    }
    body
}

fn is_openai_itself(endpoint: &Endpoint<'_>) -> bool {
    let Some(url) = &endpoint.url else {
        return true;
    };
    let host = url.expose().host_str().unwrap_or_default();
    host == "api.openai.com" || host.ends_with(".openai.azure.com")
}
