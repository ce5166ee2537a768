//! Cutting text to a destination's length limit.

use unicode_segmentation::UnicodeSegmentation;

/// Mastodon counts every link as this many characters.
const TOOT_LINK_LENGTH: usize = 23;
const MAX_HOST_BYTES: usize = 253;

/// What a destination counts when it measures a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    CodePoints,
    Bytes,
    Utf16,
    /// Mastodon's: graphemes, with every link as 23 and a mention without its domain.
    Toot,
}

impl Unit {
    pub fn measure(self, text: &str) -> usize {
        match self {
            Self::CodePoints => text.chars().count(),
            Self::Bytes => text.len(),
            Self::Utf16 => text.encode_utf16().count(),
            Self::Toot => self.atoms(text).map(length_in_a_toot).sum(),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::CodePoints | Self::Toot => "characters",
            Self::Utf16 => "UTF-16 units",
            Self::Bytes => "bytes",
        }
    }

    /// The pieces that a cut must not fall inside.
    fn atoms(self, mut text: &str) -> impl Iterator<Item = &str> {
        let mut starts_word = true;
        std::iter::from_fn(move || {
            let may_be_special =
                self == Self::Toot && (is_link(text) || (starts_word && text.starts_with('@')));
            let atom = if may_be_special && let Some(special) = leading_link_or_mention(text) {
                special
            } else {
                text.graphemes(true).next()?
            };
            text = &text[atom.len()..];
            starts_word = atom.trim().is_empty();
            Some(atom)
        })
    }

    /// The longest start of `text` within `room` that keeps graphemes whole, unless the first is itself too long.
    fn fit(self, text: &str, room: usize) -> &str {
        // Looking no further than can fit keeps one endless grapheme from being measured again for every part.
        const MOST_BYTES_PER_UNIT: usize = 4;
        let horizon = room.saturating_add(2).saturating_mul(MOST_BYTES_PER_UNIT);
        let text = if self == Self::Toot {
            text
        } else {
            &text[..text.floor_char_boundary(horizon)]
        };
        let mut end = self.bytes_that_fit(self.atoms(text), room);
        if end == 0 {
            let code_points = text.split_inclusive(|_| true);
            end = self.bytes_that_fit(code_points, room);
        }
        &text[..end]
    }

    /// How many bytes the leading `pieces` have that together fit in `room`.
    fn bytes_that_fit<'a>(self, pieces: impl Iterator<Item = &'a str>, room: usize) -> usize {
        let mut used = 0;
        let mut bytes = 0;
        for piece in pieces {
            used += self.measure(piece);
            if used > room {
                break;
            }
            bytes += piece.len();
        }
        bytes
    }
}

fn length_in_a_toot(atom: &str) -> usize {
    if is_link(atom) {
        return TOOT_LINK_LENGTH;
    }
    match atom.rfind('@') {
        Some(domain_start @ 1..) if atom.starts_with('@') => domain_start,
        _ => 1,
    }
}

fn leading_link_or_mention(text: &str) -> Option<&str> {
    let word = text.split(|c: char| !c.is_ascii_graphic()).next()?;
    let word = word.trim_end_matches(['.', ',', ')', '!', '?', ';', ':', '"', '\'']);
    if is_link(word) || is_remote_mention(word) {
        Some(word)
    } else {
        None
    }
}

fn is_link(text: &str) -> bool {
    let rest = text
        .strip_prefix("https://")
        .or(text.strip_prefix("http://"));
    let host = rest.and_then(|rest| {
        rest.split(|c: char| !c.is_ascii_alphanumeric() && !".-".contains(c))
            .next()
    });
    host.and_then(|host| host.rsplit_once('.'))
        .is_some_and(|(_, top)| top.len() > 1 && top.starts_with(char::is_alphabetic))
}

fn is_remote_mention(word: &str) -> bool {
    let is_name = |name: &str| {
        !name.is_empty()
            && name
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))
    };
    word.strip_prefix('@')
        .and_then(|rest| rest.split_once('@'))
        .is_some_and(|(user, host)| is_name(user) && is_name(host) && host.len() <= MAX_HOST_BYTES)
}

const FENCE: &str = "```";
const CLOSE_FENCE: &str = "\n```";
const MAX_LANGUAGE: usize = 16;

/// The least room for which [`parts`] is sure to make progress, with a fence reopened and closed.
pub const MIN_ROOM: usize = 64;

/// Cuts `text` into messages of at most `limit`, the first `reserved` shorter to leave room for a title.
///
/// A cut falls on a paragraph, line, word or grapheme boundary, whichever is the first to fill half of the
/// message. A code block that is cut is closed, and opened again in the next part.
pub fn parts(
    text: &str,
    unit: Unit,
    limit: usize,
    reserved: usize,
) -> impl Iterator<Item = String> {
    let mut rest = text;
    let mut room = limit.saturating_sub(reserved).max(MIN_ROOM);
    let mut fence: Option<&str> = None;
    std::iter::from_fn(move || {
        rest = if fence.is_some() {
            rest.trim_start_matches(['\r', '\n'])
        } else {
            skip_blank_lines(rest)
        };
        while !rest.is_empty() {
            let opening = fence
                .map(|language| format!("{FENCE}{language}\n"))
                .unwrap_or_default();
            let space = room - unit.measure(&opening);
            let mut piece = cut(rest, unit, space);
            if piece.len() < rest.len() && open_fence(piece, fence).is_some() {
                piece = cut(rest, unit, space - CLOSE_FENCE.len());
            }
            rest = &rest[piece.len()..];
            if piece.trim().is_empty() {
                continue;
            }
            fence = open_fence(piece, fence);
            room = limit.max(MIN_ROOM);
            let closing = if fence.is_some() && !rest.is_empty() {
                CLOSE_FENCE
            } else {
                ""
            };
            return Some(format!("{opening}{}{closing}", piece.trim_end()));
        }
        None
    })
}

/// `text` cut to `room`, with an ellipsis where something is missing.
pub fn truncate(text: &str, unit: Unit, room: usize) -> String {
    const ELLIPSIS: &str = "…";
    if unit.measure(text) <= room {
        return text.to_owned();
    }
    let mut piece = unit.fit(text, room.saturating_sub(unit.measure(ELLIPSIS)));
    if open_fence(piece, None).is_some() {
        piece = unit.fit(
            text,
            room.saturating_sub(unit.measure(ELLIPSIS) + CLOSE_FENCE.len()),
        );
    }
    let closing = if open_fence(piece, None).is_some() {
        CLOSE_FENCE
    } else {
        ""
    };
    format!("{}{ELLIPSIS}{closing}", piece.trim_end())
}

fn skip_blank_lines(text: &str) -> &str {
    let blank = &text[..text.len() - text.trim_start().len()];
    &text[blank.rfind('\n').map_or(0, |at| at + 1)..]
}

/// The start of `text` that makes the best message of at most `room`.
fn cut(text: &str, unit: Unit, room: usize) -> &str {
    let fitting = unit.fit(text, room);
    if fitting.len() == text.len() {
        return text;
    }
    let after = |separator: &str| fitting.rfind(separator).map(|at| at + separator.len());
    let paragraph = after("\n\n").max(after("\n\r\n"));
    let word = {
        // Going backwards would be quadratic in a run of flags.
        let spaces = fitting
            .grapheme_indices(true)
            .filter(|(_, grapheme)| grapheme.trim().is_empty());
        spaces.map(|(at, grapheme)| at + grapheme.len()).max()
    };
    let boundaries = [paragraph, after("\n"), word];
    if let Some(end) = boundaries
        .into_iter()
        .flatten()
        .find(|&end| end >= fitting.len() / 2)
    {
        return &text[..end];
    }
    // An early boundary still beats cutting a word, such as a link, that would fit whole in the next part.
    if let Some(end) = word {
        let next = unit.fit(&text[end..], room);
        let next_word_fits = next.contains(char::is_whitespace) || end + next.len() == text.len();
        if next_word_fits {
            return &text[..end];
        }
    }
    let before_backticks = fitting.trim_end_matches('`');
    let is_inside_fence_mark =
        text[fitting.len()..].starts_with('`') && !before_backticks.is_empty();
    if is_inside_fence_mark {
        before_backticks
    } else {
        fitting
    }
}

/// The language of the code block that is open at the end of `text`, given the one open at its start.
fn open_fence<'a>(text: &'a str, mut open: Option<&'a str>) -> Option<&'a str> {
    for after in text.split(FENCE).skip(1) {
        let language = after.split_once('\n').map_or("", |(line, _)| line.trim());
        let is_name = language.len() <= MAX_LANGUAGE && !language.contains([' ', '`']);
        open = match open {
            Some(_) => None,
            None if is_name => Some(language),
            None => Some(""),
        };
    }
    open
}
