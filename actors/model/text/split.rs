//! Cutting text to a destination's length limit.

use unicode_segmentation::UnicodeSegmentation;

/// What a destination counts when it measures a message.
#[derive(Clone, Copy, Debug)]
pub enum Unit {
    CodePoints,
    Bytes,
    Utf16,
    /// Graphemes, apart from what the destination counts in a way of its own.
    Own(&'static Counting),
}

/// A destination's own way to count. An atom is a piece of text that a cut must not fall inside.
#[derive(Debug)]
pub struct Counting {
    /// The atom that a text starts with, if that is more than a grapheme. It is told whether a word starts there.
    pub leading_atom: fn(&str, bool) -> Option<&str>,
    /// How much an atom counts.
    pub length: fn(&str) -> usize,
}

impl Unit {
    pub fn measure(self, text: &str) -> usize {
        match self {
            Self::CodePoints => text.chars().count(),
            Self::Bytes => text.len(),
            Self::Utf16 => text.encode_utf16().count(),
            Self::Own(counting) => self.atoms(text).map(counting.length).sum(),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::CodePoints | Self::Own(_) => "characters",
            Self::Utf16 => "UTF-16 units",
            Self::Bytes => "bytes",
        }
    }

    /// The pieces that a cut must not fall inside.
    fn atoms(self, mut text: &str) -> impl Iterator<Item = &str> {
        let mut starts_word = true;
        std::iter::from_fn(move || {
            let atom = if let Self::Own(counting) = self
                && let Some(special) = (counting.leading_atom)(text, starts_word)
            {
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
        let text = if matches!(self, Self::Own(_)) {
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

const FENCE: &str = "```";
const CLOSE_FENCE: &str = "\n```";
const MAX_LANGUAGE: usize = 16;

/// The least room for which [`parts`] is sure to make progress, with a fence reopened and closed.
pub const MIN_ROOM: usize = 64;

/// The least that is cut off for a part whose markup makes it longer.
const MIN_SOURCE_LENGTH: usize = MIN_ROOM / 2;

/// Cuts `text` into messages of at most `limit`, the first `reserved` shorter to leave room for a title.
///
/// A cut falls on a paragraph, line, word or grapheme boundary, whichever is the first to fill half of the
/// message. A code block that is cut is closed, and opened again in the next part. `sent_length` says how long a part is
/// once it is in the destination's markup.
pub fn parts(
    text: &str,
    unit: Unit,
    limit: usize,
    reserved: usize,
    sent_length: impl Fn(&str) -> usize,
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
            let mut source_length = room;
            let mut part = Part::first_of(rest, fence, unit, source_length);
            let mut length = sent_length(&part.text);
            while length > room && source_length > MIN_SOURCE_LENGTH {
                let in_proportion = unit.measure(&part.text) * room / length;
                source_length = in_proportion
                    .min(source_length * 19 / 20)
                    .max(MIN_SOURCE_LENGTH);
                part = Part::first_of(rest, fence, unit, source_length);
                length = sent_length(&part.text);
            }
            rest = &rest[part.source.len()..];
            if shows_nothing(part.source) {
                continue;
            }
            fence = open_fence(part.source, fence);
            room = limit.max(MIN_ROOM);
            return Some(part.text);
        }
        None
    })
}

struct Part<'a> {
    /// What it takes of the whole text.
    source: &'a str,
    /// That with the fences that it needs.
    text: String,
}

impl<'a> Part<'a> {
    /// The start of `text` within `room`. `fence` is the language of the code block that `text` starts in.
    fn first_of(text: &'a str, fence: Option<&'a str>, unit: Unit, room: usize) -> Self {
        let opening = fence
            .map(|language| format!("{FENCE}{language}\n"))
            .unwrap_or_default();
        let space = room - unit.measure(&opening);
        let ends_in_code =
            |source| str::len(source) < text.len() && open_fence(source, fence).is_some();
        let mut source = cut(text, unit, space);
        if ends_in_code(source) {
            source = cut(text, unit, space - CLOSE_FENCE.len());
        }
        let closing = if ends_in_code(source) {
            CLOSE_FENCE
        } else {
            ""
        };
        let text = format!("{opening}{}{closing}", source.trim_end());
        Self { source, text }
    }
}

fn shows_nothing(text: &str) -> bool {
    const COMBINING_GRAPHEME_JOINER: char = '\u{34f}';
    text.chars()
        .all(|c| c.is_whitespace() || c == COMBINING_GRAPHEME_JOINER)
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
