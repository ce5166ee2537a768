//! Telling marks of emphasis from the same characters in names, paths, patterns and sums.

use unicode_width::UnicodeWidthChar;

use crate::markdown::tree::Style;

pub const MARKS: [char; 4] = ['*', '_', '~', '|'];
/// `***` is both bold and italic.
pub const LONGEST_RUN: usize = 3;

/// Some of the same mark in a row, with the text around them.
#[derive(Clone, Copy)]
pub struct Run<'a> {
    pub mark: char,
    pub length: usize,
    pub before: &'a str,
    pub after: &'a str,
    /// What is before it ends a link, a URL or code, and not a word.
    pub follows_span: bool,
}

impl Run<'_> {
    fn has_usual_length(self) -> bool {
        match self.mark {
            '*' | '_' => self.length <= LONGEST_RUN,
            _ => self.length == 2,
        }
    }

    pub fn can_open(self) -> bool {
        let Some(next) = self.after.chars().next() else {
            return false;
        };
        if !self.has_usual_length() || next.is_whitespace() {
            return false;
        }
        let is_single = self.length == 1;
        // As in `*.rs`, `*/5` and `(*)`.
        let starts_pattern = ".,/)]".contains(next) && !self.after.starts_with("..");
        if (is_single && starts_pattern) || self.after.starts_with("/*") {
            return false;
        }
        let Some(previous) = self.before.chars().next_back() else {
            return true;
        };
        match previous {
            _ if previous.is_whitespace() => true,
            '"' | '\'' => next != previous,
            '(' | '[' | '{' => true,
            _ if self.follows_span => true,
            _ if MARKS.contains(&previous) => !is_single || next != previous,
            _ if !previous.is_ascii() && !previous.is_alphanumeric() => true,
            _ if self.mark == '_' || is_single => false,
            _ if is_written_without_spaces(previous) || is_written_without_spaces(next) => true,
            _ if previous.is_alphabetic() => self.surrounds_part_of_a_word(),
            '/' => next.is_alphanumeric(),
            _ => "-:;,.!?>".contains(previous),
        }
    }

    /// As in `un**believ**able`, and unlike `x**2` or `a**b**c`.
    fn surrounds_part_of_a_word(self) -> bool {
        let rest = self.after.trim_start_matches(char::is_alphabetic);
        let letters = &self.after[..self.after.len() - rest.len()];
        self.mark == '*' && letters.chars().count() > 1 && rest.starts_with("**")
    }

    /// As in `@_ann_` and `#_tea_`.
    fn ends_handle(self) -> bool {
        let before_name = self.before.trim_end_matches(char::is_alphanumeric);
        before_name.ends_with("@_") || before_name.ends_with("#_")
    }

    pub fn can_close(self) -> bool {
        let Some(previous) = self.before.chars().next_back() else {
            return false;
        };
        if !self.has_usual_length() || previous.is_whitespace() || "([{".contains(previous) {
            return false;
        }
        if self.mark == '_' && self.ends_handle() {
            return false;
        }
        // As in `/tmp/*` and `src/**/lib.rs`.
        let is_in_path = self.length == 1 || self.after.starts_with('/');
        if previous == '/' && is_in_path && !self.follows_span {
            return false;
        }
        let mut after = self.after.chars();
        let Some(next) = after.next() else {
            return true;
        };
        let continues_name = after.next().is_some_and(|c| c.is_ascii_alphanumeric());
        match self.mark {
            // As in `"*"`, `^_^` and `>_<`.
            _ if next == previous && "\"'^-;=*".contains(next) => false,
            '_' if previous == '>' && next == '<' => false,
            '_' if next.is_alphanumeric() || "(/\\@=".contains(next) => false,
            // As in `__init__.py`.
            '_' => !(".-:".contains(next) && continues_name),
            _ if is_written_without_spaces(next) => true,
            _ if self.length == 1 => {
                let continues_pattern = next == '.' && continues_name;
                !next.is_alphanumeric() && next != '(' && !continues_pattern
            }
            // As in `x**2`, and unlike `**Total:**5`.
            _ => !(next.is_ascii_digit() && previous.is_ascii_alphanumeric()),
        }
    }
}

/// Chinese, Japanese, Thai and their neighbours have no spaces between words, and Korean has none before its particles.
fn is_written_without_spaces(c: char) -> bool {
    let is_south_east_asian = matches!(c, '\u{e00}'..='\u{109f}' | '\u{1780}'..='\u{17ff}');
    is_south_east_asian || c.width() == Some(2)
}

/// Whether `run` and the marks before `inner`, which it would close, are part of a name, a pattern or a drawing.
pub fn are_part_of_the_text(run: Run<'_>, inner: &str) -> bool {
    /// Longer text is no name or drawing, and looking at all of it for each mark would take too long.
    const MAX_BYTES: usize = 64;
    let is_short = inner.len() <= MAX_BYTES;
    // Emphasis may end within a word only if it is all within that word, as in `**B**old`.
    let is_within_word = run.before.ends_with(|c: char| c.is_ascii_alphanumeric())
        && run.after.starts_with(|c: char| c.is_ascii_alphanumeric());
    if is_within_word {
        return !is_short || !inner.chars().all(char::is_alphanumeric);
    }
    if !is_short {
        return false;
    }
    let is_drawing = (run.length == 1 || run.mark != '*')
        && inner
            .chars()
            .all(|c| c.is_ascii_punctuation() || c.is_whitespace());
    let is_identifier = inner.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let has_one_case = !inner.contains(char::is_lowercase) || !inner.contains(char::is_uppercase);
    let is_name = is_identifier && (inner.contains('_') || (run.length > 1 && has_one_case));
    let is_pattern = inner.starts_with('/') && inner.ends_with('/');
    is_drawing || is_pattern || (run.mark == '_' && is_name)
}

pub struct Emphasis {
    pub style: Style,
    pub mark: &'static str,
}

/// What one or two of `mark` on each side stand for.
pub fn emphasis(mark: char, length: usize) -> Emphasis {
    let (style, mark) = match (mark, length) {
        ('*', 1) => (Style::Italic, "*"),
        ('*', _) => (Style::Bold, "**"),
        ('_', 1) => (Style::Italic, "_"),
        ('_', _) => (Style::Bold, "__"),
        ('~', _) => (Style::Struck, "~~"),
        _ => (Style::Spoiler, "||"),
    };
    Emphasis { style, mark }
}

/// Whether a backslash between `before` and `after` keeps a character from being markup, and so is not shown.
pub fn is_escape(before: &str, after: &str) -> bool {
    /// A path is recognised from this many bytes on each side.
    const REACH: usize = 64;
    let before = &before[before.ceil_char_boundary(before.len().saturating_sub(REACH))..];
    let after = &after[..after.floor_char_boundary(REACH)];
    let line_so_far = || before.rsplit('\n').next().unwrap_or_default().trim_start();
    let is_before_markup = match after.chars().next() {
        Some('*' | '_' | '~' | '`' | '[' | ']' | '<' | '#') => true,
        Some('|') => {
            after.starts_with("|\\|") || after.starts_with("||") || before.ends_with("\\|")
        }
        Some('-' | '+' | '>') => line_so_far().is_empty(),
        Some('.' | ')') => line_so_far().parse::<u64>().is_ok(),
        _ => false,
    };
    if !is_before_markup {
        return false;
    }
    let word_start = before
        .rsplit(char::is_whitespace)
        .next()
        .unwrap_or_default();
    let word_end = after.split(char::is_whitespace).next().unwrap_or_default();
    !has_backslashes_of_its_own(&format!("{word_start}\\{word_end}"))
}

/// Whether `word` is a path, a regular expression or a shrug.
fn has_backslashes_of_its_own(word: &str) -> bool {
    let mut after_backslashes = word.split('\\').skip(1);
    let has_drive = word
        .split_once(":\\")
        .is_some_and(|(drive, _)| drive.trim_start_matches(['(', '"', '\'']).len() == 1);
    has_drive
        || word.contains('¯')
        || word.starts_with(".\\")
        || word.starts_with("..\\")
        || after_backslashes.any(|rest| rest.starts_with(char::is_alphanumeric))
}
