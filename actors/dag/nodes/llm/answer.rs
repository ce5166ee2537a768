//! Finding the answer in what a model wrote.

use serde_json::Value;

use crate::model::json::Json;

/// What a model puts around its reasoning.
struct Marks {
    open: &'static str,
    close: &'static str,
}

const REASONING_MARKS: [Marks; 4] = [
    Marks {
        open: "<think>",
        close: "</think>",
    },
    Marks {
        open: "<thinking>",
        close: "</thinking>",
    },
    Marks {
        open: "[THINK]",
        close: "[/THINK]",
    },
    Marks {
        open: "<|channel|>analysis",
        close: "<|channel|>final<|message|>",
    },
];

/// `text` without the reasoning that some servers leave before the answer.
pub(super) fn without_reasoning(text: &str) -> &str {
    let mut answer = text.trim();
    while let Some(rest) = after_reasoning(answer) {
        answer = rest.trim();
    }
    answer
}

fn after_reasoning(text: &str) -> Option<&str> {
    for marks in &REASONING_MARKS {
        let Some((before, after)) = text.split_once(marks.close) else {
            if text.starts_with(marks.open) {
                return Some("");
            }
            continue;
        };
        // The opening mark is missing if the server had put it at the end of the prompt.
        if text.starts_with(marks.open) || !is_mention(before, after, marks) {
            return Some(after);
        }
    }
    None
}

/// Whether the closing mark between `before` and `after` is part of an answer that talks about such marks.
fn is_mention(before: &str, after: &str, marks: &Marks) -> bool {
    let is_in_code = before.matches('`').count() % 2 == 1;
    let is_in_json = before.starts_with(['{', '['])
        && Json::parse(&[before, marks.close, after].concat()).is_ok();
    let ends_line = after.is_empty() || after.starts_with(['\r', '\n']);
    let follows_word = before
        .strip_suffix(' ')
        .is_some_and(|start| start.ends_with(char::is_alphanumeric));
    let is_in_sentence = !ends_line && (follows_word || is_in_code || before.contains(marks.open));
    let is_in_block = before.matches("```").count() % 2 == 1;
    is_in_sentence || is_in_block || is_in_json
}

/// The JSON that `text` is, or that it holds between fences or sentences.
pub(super) fn json_in(text: &str, schema: &Value) -> serde_json::Result<Json> {
    let whole = Json::parse(text);
    if whole.is_ok() {
        return whole;
    }
    let mut fenced = code_blocks(text).filter_map(|block| Json::parse(block).ok());
    // Of several, none is known to be the answer.
    if let (Some(only), None) = (fenced.next(), fenced.next()) {
        return Ok(only);
    }
    match between_brackets(text, schema) {
        Some(part) => Json::parse(part),
        None => whole,
    }
}

/// What stands between each pair of fences, without the name of its language.
fn code_blocks(text: &str) -> impl Iterator<Item = &str> {
    let blocks = text.split("```").skip(1).step_by(2);
    blocks.map(|block| block.trim_start_matches(char::is_alphabetic))
}

/// All from the first opening bracket to the last closing one, so that a part of broken JSON cannot pass for the whole.
fn between_brackets<'a>(text: &'a str, schema: &Value) -> Option<&'a str> {
    let start = match schema["type"].as_str() {
        Some("object") => text.find('{')?,
        _ => text.find(['{', '['])?,
    };
    let rest = &text[start..];
    let close = if rest.starts_with('{') { '}' } else { ']' };
    Some(&rest[..=rest.rfind(close)?])
}
