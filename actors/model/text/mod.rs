//! Users' text on its way in from files and out to terminals.

pub mod split;

use std::borrow::Cow;

use crate::model::error::ContentError;

/// How alike two names must be, from 0 to 1, for one to be suggested for the other.
const MIN_SIMILARITY: f64 = 0.8;
const MAX_LISTED_CANDIDATES: usize = 30;
const MAX_NAME_BYTES: usize = 200;

/// The text of a file, which a byte-order mark may declare to be UTF-16.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, ContentError> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed {
        Err(ContentError::Encoding)
    } else {
        Ok(text)
    }
}

/// Whether printing `c` could end a line, steer a terminal or reorder the text around it.
pub fn is_unprintable(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{2028}' | '\u{2029}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` with everything unprintable escaped, except line breaks and tabs.
pub fn printable(text: &str) -> String {
    escape(text, |c| is_unprintable(c) && !matches!(c, '\n' | '\t'))
}

/// What a program wrote for a terminal, without its colour codes.
pub fn without_colours(text: &str) -> String {
    anstream::adapter::strip_str(text).to_string()
}

/// The first `max` characters of `text` on one printable line.
pub fn excerpt(text: &str, max: usize) -> String {
    let text = text.trim();
    if text.len() <= max && text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) {
        return text.to_owned();
    }
    let cut = text
        .char_indices()
        .nth(max)
        .map_or(text.len(), |(at, _)| at);
    let line = escape(
        &text[..cut].replace(['\n', '\r', '\t'], " "),
        is_unprintable,
    );
    if cut < text.len() { line + "…" } else { line }
}

fn escape(text: &str, needs_escape: impl Fn(char) -> bool) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        if needs_escape(c) {
            out.extend(c.escape_default());
        } else {
            out.push(c);
        }
    }
    out
}

/// The candidate that `word` is most likely a misspelling of.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let scored = candidates
        .into_iter()
        .map(|name| (strsim::jaro_winkler(&word, &name.to_lowercase()), name));
    scored
        .filter(|(score, _)| *score > MIN_SIMILARITY)
        .max_by(|(one, _), (other, _)| one.total_cmp(other))
        .map(|(_, name)| name)
}

/// "did you mean …?" if a candidate is close to `word`, else the list of them.
pub fn suggest(word: &str, candidates: &[&str]) -> String {
    match nearest(word, candidates.iter().copied()) {
        Some(name) => format!("did you mean `{name}`?"),
        None if candidates.is_empty() => "there are none".to_owned(),
        None => format!(
            "use one of: {}",
            candidates[..candidates.len().min(MAX_LISTED_CANDIDATES)].join(", ")
        ),
    }
}

/// Rewrites serde's "unknown field `x`, expected …" with a suggestion.
pub fn explain_unknown(message: &str) -> Option<String> {
    let (rest, noun) = if let Some((_, rest)) = message.split_once("unknown field `") {
        (rest, "key")
    } else {
        let (_, rest) = message.split_once("unknown variant `")?;
        (rest, "value")
    };
    let (word, expected) = rest.split_once('`')?;
    let expected = expected
        .split(" at line ")
        .next()?
        .trim_start_matches(", expected")
        .trim_start_matches(" one of");
    let names: Vec<&str> = expected
        .split(['`', ',', ' '])
        .filter(|name| !["", "or"].contains(name))
        .collect();
    Some(format!(
        "unknown {noun} `{}`; {}",
        excerpt(word, 60),
        suggest(word, &names)
    ))
}

/// An error and its causes on one line, without the repeats that nested messages bring.
pub fn causes(error: &dyn std::error::Error) -> String {
    let mut line = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()) {
        let cause = cause.to_string();
        if !line.contains(&cause) {
            line = format!("{line}: {cause}");
        }
    }
    line
}

/// A value where text is wanted: a string as it is, null as nothing, and anything else as JSON.
pub fn value_as_text(value: &serde_json::Value) -> Cow<'_, str> {
    match value {
        serde_json::Value::String(text) => text.into(),
        serde_json::Value::Null => "".into(),
        other => other.to_string().into(),
    }
}

/// A value for people to read: a string as it is, and anything else as indented JSON.
pub fn value_for_people(value: &serde_json::Value) -> String {
    value
        .as_str()
        .map_or_else(|| format!("{value:#}"), str::to_owned)
}

/// The rule for the names of channels and schedules.
pub fn check_name(name: &str) -> Result<(), String> {
    let is_plain = (1..=MAX_NAME_BYTES).contains(&name.len())
        && name
            .chars()
            .all(|c| c.is_alphanumeric() || "-_".contains(c));
    if is_plain {
        return Ok(());
    }
    let shown = excerpt(&crate::model::secret::hide_urls(name), 60);
    Err(format!(
        "the name {shown:?} may hold only letters, digits, `-` and `_`"
    ))
}

/// "1 post", "2 posts".
pub fn count(n: u64, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}
