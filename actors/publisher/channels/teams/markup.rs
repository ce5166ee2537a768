//! The part of CommonMark that a card's text block shows: bold, italics, lists and links.

use crate::markdown::{
    self, CommonMark, Dialect, Gap, Layout, Link, LinkForm, Marks, Place, Spot, Style, inline_link,
    with_backslashes,
};
use crate::model::post::Details;

/// `markdown` as the text of a text block.
pub fn text(markdown: &str, details: &Details) -> String {
    with_breaks(&markdown::convert(markdown, details, &Card))
}

struct Card;

fn is_markup(spot: &Spot<'_>) -> bool {
    // A card would put a date in the place of `{{DATE(…)}}`.
    let starts_function = spot.c == '{' && spot.previous() == Some('{');
    starts_function || CommonMark::is_markup(spot)
}

impl Dialect for Card {
    fn text(&self, text: &str, place: Place<'_>) -> String {
        with_backslashes(text, place, is_markup)
    }

    fn url(&self, url: &str, following: &str, place: Place<'_>) -> String {
        if CommonMark.url(url, following, place) == url {
            return url.to_owned();
        }
        let link = Link {
            url: url.to_owned(),
            tooltip: None,
            form: LinkForm::Usual,
        };
        inline_link(&self.text(url, place.after('[')), &link)
    }

    fn marks(&self, style: Style, typed: &'static str) -> Marks {
        Marks::both(match style {
            Style::Bold => "**",
            _ => typed,
        })
    }

    fn gap(&self, outside: char, inside: char) -> Gap {
        CommonMark.gap(outside, inside)
    }

    fn code(&self, _: &str, _: Place<'_>) -> Option<String> {
        None
    }

    fn link(&self, label: &str, link: &Link) -> String {
        let link = Link {
            url: link.url.clone(),
            tooltip: None,
            form: LinkForm::Usual,
        };
        if label.is_empty() {
            return inline_link(&self.text(&link.url, Place::among_marks()), &link);
        }
        inline_link(label, &link)
    }

    fn bullet<'a>(&self, _: &'a str) -> &'a str {
        "-"
    }

    fn indentation(&self, spaces: &str) -> String {
        markdown::unbreakable(spaces)
    }

    fn layout(&self) -> Layout {
        Layout::Blocks
    }
}

/// Doubles the line breaks outside lists, because a card ignores a single one there.
fn with_breaks(text: &str) -> String {
    let mut out = String::new();
    let mut was_in_list = false;
    for line in text.split('\n') {
        if line.is_empty() {
            was_in_list = false;
            continue;
        }
        if !out.is_empty() {
            out.push_str(if was_in_list && starts_item(line) {
                "\n"
            } else {
                "\n\n"
            });
        }
        out.push_str(line);
        was_in_list = starts_item(line);
    }
    out
}

fn starts_item(line: &str) -> bool {
    let line = line.trim_start_matches(' ');
    let after_number = line.trim_start_matches(|c: char| c.is_ascii_digit());
    line.starts_with("- ") || (after_number.len() < line.len() && after_number.starts_with(". "))
}
