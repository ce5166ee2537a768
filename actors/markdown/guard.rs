//! Keeping a template's values from being read as Markdown.
//!
//! A character that is followed by an invisible guard is text wherever it stands. A backslash could not do this job: it
//! means nothing in code, and people type it in paths. The guard is stored with the post, and removed when that is sent.

use std::borrow::Cow;

/// The combining grapheme joiner. It forms one grapheme with the mark before it, so splitting a post does not part them.
const GUARD: char = '\u{34f}';
/// The characters that may have a guard.
const GUARDED: &[u8] = b"\\*_~`[]()<>|#-+. \t\n\r";
/// While a text is read, each guarded character is one of the noncharacters from this one on.
const FIRST_MASK: u32 = 0xfdd0;

/// `value` as Markdown that shows just these characters, wherever in a text it is put. URLs in it stay links.
pub fn literal(value: &str) -> Cow<'_, str> {
    let is_inert = |byte: u8| byte == b' ' || !GUARDED.contains(&byte);
    let is_blank = value.trim().is_empty();
    let is_harmless = value.bytes().all(is_inert) && value.trim() == value;
    let is_url = value.starts_with("http://") || value.starts_with("https://");
    if is_blank || (is_harmless && !value.contains(GUARD)) {
        return value.into();
    }
    let value = without_guards(value);
    let marker_end = block_marker_end(&value);
    let has_stray_parenthesis = !is_balanced(&value, '(', ')');
    let mut out = String::with_capacity(value.len());
    for (at, c) in value.char_indices() {
        let before = &value[..at];
        let after = &value[at + c.len_utf8()..];
        let needs_guard = match c {
            '\\' | '*' | '~' | '`' | '[' | ']' | '<' | '>' | '|' | '\n' => true,
            '\r' => !after.starts_with('\n'),
            '_' => {
                !before.ends_with(|c: char| c.is_ascii_alphanumeric())
                    || !after.starts_with(|c: char| c.is_ascii_alphanumeric())
            }
            // After the template's own `]`, it would start the target of a link.
            '(' => before.is_empty() || has_stray_parenthesis,
            ')' => value.starts_with('(') || has_stray_parenthesis || at < marker_end,
            '#' | '-' | '+' | '.' => at < marker_end,
            // A space next to the template's own `**` would undo it, and one in a URL would end a link's target.
            ' ' | '\t' => before.is_empty() || after.is_empty() || is_url,
            _ => false,
        };
        out.push(c);
        if needs_guard {
            out.push(GUARD);
        }
    }
    out.into()
}

/// Where the first word of `value` ends, if at the start of a line it would begin a heading or a list. Otherwise 0.
fn block_marker_end(value: &str) -> usize {
    let word = value.split(char::is_whitespace).next().unwrap_or_default();
    let after_number = word.trim_start_matches(|c: char| c.is_ascii_digit());
    let is_marker =
        matches!(after_number, "." | ")") || word.chars().all(|c| matches!(c, '#' | '-' | '+'));
    if is_marker { word.len() } else { 0 }
}

/// Whether each `open` in `text` has its `close` after it, and the other way round.
pub(super) fn is_balanced(text: &str, open: char, close: char) -> bool {
    let mut depth = 0_usize;
    for c in text.chars() {
        if c == open {
            depth += 1;
        } else if c == close {
            let Some(less) = depth.checked_sub(1) else {
                return false;
            };
            depth = less;
        }
    }
    depth == 0
}

pub(crate) fn may_have_guards(text: &str) -> bool {
    text.contains(GUARD)
}

/// `text` with each value as it was before [`literal`], for a reader that is no chat.
pub fn without_guards(text: &str) -> Cow<'_, str> {
    if !may_have_guards(text) {
        return text.into();
    }
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        // After a letter, the same character is part of someone's spelling.
        let is_guard = c == GUARD && out.chars().next_back().is_none_or(|c| mask_of(c).is_some());
        if !is_guard {
            out.push(c);
        }
    }
    out.into()
}

/// `text` for the reader: its lines end in `\n`, and each guarded character is hidden behind a mask.
pub(super) fn masked(text: &str) -> String {
    if text.is_ascii() && !text.contains('\r') {
        return text.to_owned();
    }
    let mut out = String::with_capacity(text.len());
    let mut characters = text.chars().peekable();
    // A post that was split after a line break in a value starts with that break's guard.
    let mut is_guarded = characters.next_if_eq(&GUARD).is_some();
    while let Some(c) = characters.next() {
        if c == '\r' && characters.peek() == Some(&'\n') {
            continue;
        }
        let c = if c == '\r' { '\n' } else { c };
        if characters.peek() == Some(&GUARD) && mask_of(c).is_some() {
            characters.next();
            is_guarded = true;
        }
        if is_guarded && let Some(mask) = mask_of(c) {
            out.push(mask);
        } else if unmask(c) == c {
            out.push(c);
        } else {
            out.push(char::REPLACEMENT_CHARACTER);
        }
        is_guarded = false;
    }
    out
}

pub(super) fn mask_of(c: char) -> Option<char> {
    let index = GUARDED.iter().position(|byte| char::from(*byte) == c)?;
    char::from_u32(FIRST_MASK + index as u32)
}

/// The character behind `c` if that is a mask, and otherwise `c`.
pub(super) fn unmask(c: char) -> char {
    let index = u32::from(c).checked_sub(FIRST_MASK);
    let hidden = index.and_then(|index| GUARDED.get(index as usize));
    hidden.map_or(c, |byte| char::from(*byte))
}

pub(super) fn unmasked(text: &str) -> String {
    if text.is_ascii() {
        return text.to_owned();
    }
    text.chars().map(unmask).collect()
}
