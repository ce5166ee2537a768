//! The `claude` command, for those who have a subscription and no API key.

use serde_json::Value;
use tokio::process::Command;

use super::anthropic;
use super::errors::{ApiError, NoAnswer};
use super::question::{Endpoint, Prompt};
use super::reply::{check_stop_reason, cut_off, parse_answer};
use crate::dag::attempt::Failure;
use crate::dag::process;
use crate::dag::task::Task;

const QUOTED_ERROR_CHARS: usize = 500;
/// It is invisible, and keeps what follows from being the start of the prompt.
const WORD_JOINER: char = '\u{2060}';

pub(super) async fn ask(
    prompt: &Prompt,
    endpoint: &Endpoint<'_>,
    task: &Task,
) -> Result<String, NoAnswer> {
    let mut command = process::command("claude", task).await?;
    configure(&mut command, prompt, endpoint);
    let output = process::run(command, Some(as_text(&prompt.prompt)), task).await?;
    let reply =
        parse_answer(&output.stdout).map_err(|_| output.failure("claude printed no JSON and"))?;
    anthropic::record(&reply["usage"], task);
    // A failed API call has the subtype `success`, and its error where the answer would be.
    let has_other_subtype = reply["subtype"]
        .as_str()
        .is_some_and(|subtype| subtype != "success");
    if reply["is_error"] == true || has_other_subtype || !output.status.success() {
        return Err(explain_error(&reply, task));
    }
    let json = &reply["structured_output"];
    if prompt.schema.is_some() && !json.is_null() {
        // It comes through a tool, which takes turns of its own and is run only on a whole input.
        return Ok(json.to_string());
    }
    // `claude` goes on in a new turn when a reply reaches its cap, and then prints only the last piece.
    if reply["num_turns"].as_u64().is_some_and(|turns| turns > 1) {
        return Err(match prompt.schema {
            Some(_) => NoAnswer::Unfit(Failure::new("claude gave no structured output")),
            None => cut_off().into(),
        });
    }
    let text = reply["result"].as_str().unwrap_or_default();
    check_stop_reason(&reply["stop_reason"], text, task)?;
    Ok(text.to_owned())
}

fn configure(command: &mut Command, prompt: &Prompt, endpoint: &Endpoint<'_>) {
    command.args(["-p", "--output-format", "json"]);
    // A prompt may carry strangers' text, so the model gets no tools, hooks or project files.
    command
        .args([
            "--tools",
            "",
            "--strict-mcp-config",
            "--setting-sources",
            "",
        ])
        .current_dir("/");
    // Otherwise `claude` keeps each prompt and reply in the user's home.
    command.arg("--no-session-persistence");
    if let Some(model) = &endpoint.model.model {
        command.args(["--model", model]);
    }
    if let Some(system) = &prompt.system {
        command.args(["--system-prompt", system]);
    }
    if let Some(schema) = &prompt.schema {
        command.args(["--json-schema", &schema.to_string()]);
    } else {
        // A second turn would spend tokens on a result that cannot be used.
        command.args(["--max-turns", "1"]);
    }
    if let Some(cap) = prompt.max_tokens {
        command.env("CLAUDE_CODE_MAX_OUTPUT_TOKENS", cap.to_string());
    }
    if let Some(key) = &endpoint.api_key {
        // `--bare` reads nothing from the home, a subscription's login included.
        command.arg("--bare").env("ANTHROPIC_API_KEY", key);
    }
}

fn explain_error(reply: &Value, task: &Task) -> NoAnswer {
    match reply["subtype"].as_str() {
        Some("error_max_turns") => return cut_off().into(),
        Some("error_max_structured_output_retries") => {
            return NoAnswer::Unfit(Failure::new("claude gave no structured output"));
        }
        _ => {}
    }
    let detail = match reply["result"].as_str() {
        None | Some("") => format!("{} {}", reply["subtype"], reply["errors"]),
        Some(text) => text.to_owned(),
    };
    let detail = task.excerpt(&detail, QUOTED_ERROR_CHARS);
    match reply["api_error_status"]
        .as_u64()
        .and_then(|status| status.try_into().ok())
    {
        Some(status) => NoAnswer::from(ApiError {
            status,
            cause: format!("HTTP {status}: {detail}"),
            retry_after: None,
            is_final: false,
        }),
        None => Failure::new(format!("claude failed: {detail}")).into(),
    }
}

/// Even with no tools, `claude` reads the file that an `@path` names, and runs a leading `/command`.
fn as_text(prompt: &str) -> String {
    let mut text = String::new();
    if prompt.trim_start().starts_with(['/', '!']) {
        text.push(WORD_JOINER);
    }
    for c in prompt.chars() {
        let is_in_address =
            text.ends_with(|before: char| before.is_ascii_alphanumeric() || before == '/');
        text.push(if c == '@' && !is_in_address { '＠' } else { c });
    }
    text
}
