//! Discord's own kind of Markdown. What it reads as its author meant is written as it was typed.

use crate::markdown::{
    Dialect, Link, LinkForm, Marks, Place, Spot, Style, ZERO_WIDTH_SPACE, inline_link,
    with_backslashes,
};

const MAX_HEADING_LEVEL: usize = 3;
/// What follows the `<` of a mention, an emoji or a time.
const TOKEN_STARTS: [&str; 5] = ["@", "#", ":", "a:", "t:"];
/// Small text, and a quote that runs to the end.
const LINE_TOKENS: [&str; 2] = ["-#", ">>>"];

pub struct DiscordMarkdown;

fn is_markup(spot: &Spot<'_>) -> bool {
    let is_markup_here = match spot.c {
        '|' => spot.is_doubled(),
        '<' => spot.after.is_empty() || starts_token(spot.after),
        '#' => spot.ends_heading(),
        '.' => spot.ends_list_number(),
        _ => false,
    };
    let starts_block = spot.starts_line()
        && matches!(
            spot.first_word,
            Some("#" | "##" | "###" | "-#" | "-" | "*" | ">" | ">>>")
        );
    is_markup_here || starts_block || spot.is_inline_mark()
}

fn starts_token(text: &str) -> bool {
    TOKEN_STARTS.iter().any(|start| text.starts_with(start))
}

/// `code` with no `count` backticks in a row, which would end it. Discord has no longer fences.
fn without_backtick_runs(code: &str, count: usize) -> String {
    if !code.contains(&"`".repeat(count)) {
        return code.to_owned();
    }
    code.replace('`', &format!("`{ZERO_WIDTH_SPACE}"))
}

impl Dialect for DiscordMarkdown {
    fn text(&self, text: &str, place: Place<'_>) -> String {
        with_backslashes(text, place, is_markup)
    }

    /// Discord takes all up to the next space for the URL, backslashes included.
    fn url(&self, url: &str, following: &str, place: Place<'_>) -> String {
        if self.escapes_first_word(following, place) {
            format!("<{url}>")
        } else {
            url.to_owned()
        }
    }

    fn token(&self, token: &str) -> Option<String> {
        let is_in_name = |c: char| c.is_ascii_alphanumeric() || "@#:!&_-".contains(c);
        let is_known = match token
            .strip_prefix('<')
            .and_then(|rest| rest.strip_suffix('>'))
        {
            Some(inner) => starts_token(inner) && inner.chars().all(is_in_name),
            None => LINE_TOKENS.contains(&token),
        };
        is_known.then(|| token.to_owned())
    }

    fn marks(&self, style: Style, typed: &'static str) -> Marks {
        match style {
            Style::Code => Marks::NONE,
            _ => Marks::both(typed),
        }
    }

    fn code(&self, code: &str, _: Place<'_>) -> Option<String> {
        Some(if code.contains('`') {
            format!("`` {} ``", without_backtick_runs(code, 2))
        } else {
            format!("`{code}`")
        })
    }

    fn link(&self, label: &str, link: &Link) -> String {
        match link.form {
            LinkForm::Bracketed if label.is_empty() => format!("<{}>", link.url),
            _ if label.is_empty() => link.url.clone(),
            _ => inline_link(label, link),
        }
    }

    fn code_block(&self, language: &str, code: &str) -> Option<String> {
        Some(format!(
            "```{language}\n{}\n```",
            without_backtick_runs(code, 3)
        ))
    }

    fn has_heading(&self, level: usize) -> bool {
        level <= MAX_HEADING_LEVEL
    }

    fn bullet<'a>(&self, typed: &'a str) -> &'a str {
        typed
    }
}
