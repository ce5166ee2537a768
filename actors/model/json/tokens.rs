//! Working on well-formed JSON token by token, which keeps every number as it was written.

const INDENT: &str = "  ";

/// Each string and number of `json`, and each other character by itself.
pub fn tokens(mut json: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let (token, rest) = json.split_at(token_length(json.as_bytes())?);
        json = rest;
        Some(token)
    })
}

fn token_length(json: &[u8]) -> Option<usize> {
    Some(match json.first()? {
        b'"' => {
            let mut at = 1;
            while json[at] != b'"' {
                at += if json[at] == b'\\' { 2 } else { 1 };
            }
            at + 1
        }
        b'-' | b'0'..=b'9' => json
            .iter()
            .take_while(|byte| b"0123456789+-.eE".contains(byte))
            .count(),
        _ => 1,
    })
}

fn is_number(token: &str) -> bool {
    token.starts_with(|c: char| c == '-' || c.is_ascii_digit())
}

fn is_space(token: &str) -> bool {
    matches!(token, " " | "\t" | "\r" | "\n")
}

/// Whether `token` is a whole number that is too long for 64 bits.
pub fn is_long_integer(token: &str) -> bool {
    is_number(token)
        && !token.contains(['.', 'e', 'E'])
        && token.parse::<i64>().is_err()
        && token.parse::<u64>().is_err()
}

/// Copies `json` without its white space, with the replacements that `replace` gives.
/// It fails on a string or a number that the parser could not read later.
pub fn rewrite(json: &str, replace: impl Fn(&str) -> Option<String>) -> serde_json::Result<String> {
    let mut out = String::with_capacity(json.len());
    for token in tokens(json) {
        let replacement = match token.as_bytes()[0] {
            b' ' | b'\t' | b'\r' | b'\n' => continue,
            b'"' if token.contains('\\') => {
                let text: String = serde_json::from_str(token)?;
                Some(replace(&text).unwrap_or(text))
            }
            b'"' => replace(&token[1..token.len() - 1]),
            b'-' | b'0'..=b'9' => {
                serde_json::from_str::<f64>(token)?;
                replace(token)
            }
            _ => None,
        };
        match replacement {
            Some(text) => out.push_str(&serde_json::to_string(&text)?),
            None => out.push_str(token),
        }
    }
    Ok(out)
}

/// `json` with each number that is `wanted` as a string.
pub fn quote_numbers(json: &str, wanted: impl Fn(&str) -> bool) -> String {
    let mut out = String::with_capacity(json.len());
    for token in tokens(json) {
        if is_number(token) && wanted(token) {
            out.extend(["\"", token, "\""]);
        } else {
            out.push_str(token);
        }
    }
    out
}

/// `json` with each element and member on a line of its own.
pub fn indented(json: &str) -> String {
    let mut out = String::new();
    let mut depth = 0_usize;
    let mut previous = "";
    for token in tokens(json).filter(|token| !is_space(token)) {
        let follows_opening = matches!(previous, "[" | "{");
        let is_closing = matches!(token, "]" | "}");
        if is_closing {
            depth = depth.saturating_sub(1);
        }
        // An empty list or object stays on one line.
        if previous == "," || follows_opening != is_closing {
            out.push('\n');
            out.push_str(&INDENT.repeat(depth));
        }
        out.push_str(token);
        match token {
            "[" | "{" => depth += 1,
            ":" => out.push(' '),
            _ => {}
        }
        previous = token;
    }
    out
}
