//! Code between fences.

use super::lines::{indent, unindent};

const MIN_FENCE: usize = 3;
const MAX_LANGUAGE_BYTES: usize = 24;
/// Longer rows of tildes are decorations.
pub const TILDE_FENCE: &str = "~~~";

pub struct Fenced<'a> {
    pub language: &'a str,
    pub code: Vec<&'a str>,
    /// How many lines it takes, with its fences.
    pub lines: usize,
}

/// The code that starts at the first of `lines`. Code that is never closed runs to their end.
pub fn read<'a>(lines: &[&'a str]) -> Option<Fenced<'a>> {
    let first = lines[0].trim();
    let mark = first.chars().next().filter(|c| matches!(c, '`' | '~'))?;
    let after_fence = first.trim_start_matches(mark);
    let fence = &first[..first.len() - after_fence.len()];
    let info = after_fence.trim_start();
    let is_fence = match mark {
        '`' => fence.len() >= MIN_FENCE && !info.contains('`'),
        _ => fence == TILDE_FENCE && is_language(after_fence),
    };
    if !is_fence {
        return None;
    }
    let mut fenced = Fenced {
        language: "",
        code: Vec::new(),
        lines: 1,
    };
    // In chats, code may start on the line of one fence and end on the line of the other.
    if is_language(info) {
        fenced.language = info;
    } else {
        fenced.code.push(info);
    }
    let fence_indent = indent(lines[0]);
    for line in &lines[1..] {
        fenced.lines += 1;
        let line = unindent(line, fence_indent);
        if let Some(last) = before_closing(line, fence, mark) {
            if !last.trim().is_empty() {
                fenced.code.push(last);
            }
            break;
        }
        fenced.code.push(line);
    }
    Some(fenced)
}

fn is_language(info: &str) -> bool {
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || "+-#._".contains(c);
    info.len() <= MAX_LANGUAGE_BYTES && info.chars().all(is_in_name)
}

/// What stands before the closing fence, if `line` ends in one.
fn before_closing<'a>(line: &'a str, fence: &str, mark: char) -> Option<&'a str> {
    let before = line.trim_end().strip_suffix(fence)?.trim_end_matches(mark);
    let is_alone = before.trim().is_empty();
    (is_alone || (mark == '`' && !before.contains(mark))).then_some(before)
}
