//! OpenAI's chat completions, and the servers that copy it: Ollama, LM Studio, llama.cpp.

use serde_json::{Value, json};

use super::{Endpoint, Prompt, Reply, cut_off, record_usage, refused};
use crate::dag::machine::Failure;
use crate::dag::task::Task;

pub(super) async fn ask(prompt: &Prompt, endpoint: &Endpoint<'_>, task: &Task) -> Result<Reply, Failure> {
    let system = prompt.system.iter().map(|text| json!({ "role": "system", "content": text }));
    let messages: Value = system.chain([json!({ "role": "user", "content": prompt.prompt })]).collect();
    let mut body = json!({ "model": endpoint.model.model, "messages": messages });
    if let Some(schema) = &prompt.schema {
        body["response_format"] = json!({ "type": "json_schema", "json_schema": { "name": "result", "schema": schema, "strict": is_strict(schema) } });
    }
    if let Some(cap) = prompt.max_tokens {
        // OpenAI's newer models refuse the old name, and Ollama ignores the new one.
        let is_openai = |host: &str| host == "api.openai.com" || host.ends_with(".openai.azure.com");
        let is_openai = endpoint.url.as_ref().is_none_or(|url| url.expose().host_str().is_some_and(is_openai));
        body[if is_openai { "max_completion_tokens" } else { "max_tokens" }] = cap.into();
    }
    let headers = [("authorization", endpoint.api_key.as_ref().map(|key| format!("Bearer {key}")))];
    let reply = match endpoint.post("https://api.openai.com/v1", "/chat/completions", &headers, &body, task).await? {
        Ok(reply) => reply,
        Err(busy) => return Ok(busy),
    };
    record_usage(&reply["usage"], &["prompt_tokens"], "completion_tokens", task);
    let choice = &reply["choices"][0];
    match (choice["finish_reason"].as_str(), choice["message"]["refusal"].as_str().filter(|why| !why.is_empty())) {
        (_, Some(why)) | (Some(why @ "content_filter"), _) => Err(refused(why, task)),
        (Some("length"), _) => Err(cut_off()),
        _ => Ok(Reply::Text(choice["message"]["content"].as_str().unwrap_or_default().to_owned())),
    }
}

/// Strict mode refuses a schema unless each of its objects requires all its properties and allows no others.
fn is_strict(schema: &Value) -> bool {
    match schema {
        Value::Object(keys) => {
            let required = schema["required"].as_array().map_or(0, Vec::len);
            let is_closed = schema["additionalProperties"] == false
                && schema["properties"].as_object().map(|all| all.len()) == Some(required);
            (schema["type"] != "object" || is_closed) && keys.values().all(is_strict)
        }
        Value::Array(items) => items.iter().all(is_strict),
        _ => true,
    }
}
