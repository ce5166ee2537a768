//! CommonMark, for services that read it themselves.

use super::dialect::{Dialect, Gap, Layout, Marks, Place};
use super::escape::{Spot, unbreakable, with_backslashes};
use super::tree::{Link, LinkForm, Style};

/// A line that is indented this far is code.
const CODE_INDENT: usize = 4;
const MIN_FENCE: usize = 3;

pub struct CommonMark;

impl CommonMark {
    pub fn is_markup(spot: &Spot<'_>) -> bool {
        let is_markup_here = match spot.c {
            '~' => spot.place.repeated.contains('~'),
            // HTML would be dropped.
            '<' => spot.next().is_none_or(|next| !next.is_whitespace()),
            '&' => starts_entity(spot.after),
            // Before a link it would make a picture.
            '!' => spot.after.is_empty() && spot.place.is_before_link,
            // `[name]: text` would be dropped as the definition of a link.
            ':' => spot.previous() == Some(']'),
            '#' => spot.ends_heading(),
            '.' | ')' => spot.ends_list_number(),
            _ => false,
        };
        is_markup_here || starts_block(spot) || spot.is_inline_mark()
    }

    /// Whether some of `url` would be read as markup if it stood in a text as it is.
    pub fn would_misread(url: &str, place: Place<'_>) -> bool {
        let is_misread = |spot: &Spot<'_>| match spot.c {
            '~' => spot.place.repeated.contains('~'),
            '&' => starts_entity(spot.after),
            _ => spot.is_inline_mark(),
        };
        with_backslashes(url, place, is_misread) != url
    }
}

fn starts_entity(after_ampersand: &str) -> bool {
    let name = after_ampersand.strip_prefix('#').unwrap_or(after_ampersand);
    let rest = name.trim_start_matches(|c: char| c.is_ascii_alphanumeric());
    rest.len() < name.len() && rest.starts_with(';')
}

/// Whether it would start a heading, a quote, a list, a rule, a heading's underline or a table's row of dashes.
fn starts_block(spot: &Spot<'_>) -> bool {
    if !spot.starts_line() {
        return false;
    }
    let Some(word) = spot.first_word else {
        return false;
    };
    match spot.c {
        '>' => true,
        '#' | '+' | '*' | '=' => word.chars().all(|c| c == spot.c),
        '-' => word.chars().all(|c| "-:|".contains(c)),
        '|' | ':' => spot.after.contains('-') && spot.after.chars().all(|c| "-:| ".contains(c)),
        _ => false,
    }
}

/// `[label](url)`. `label` is already escaped.
pub fn inline_link(label: &str, link: &Link) -> String {
    let mut target = link.url.replace('(', "%28").replace(')', "%29");
    if target.split('&').skip(1).any(starts_entity) {
        target = target.replace(';', "%3B");
    }
    if link.form == LinkForm::Bracketed {
        target = format!("<{target}>");
    }
    if let Some(tooltip) = &link.tooltip
        && !tooltip.contains(['\\', '(', ')'])
    {
        target = format!("{target} \"{tooltip}\"");
    }
    format!("[{label}]({target})")
}

/// More backticks in a row than `code` has, and at least `least`.
fn backticks_around(code: &str, least: usize) -> String {
    let longest = code.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(least.max(longest + 1))
}

impl Dialect for CommonMark {
    fn text(&self, text: &str, place: Place<'_>) -> String {
        with_backslashes(text, place, Self::is_markup)
    }

    fn url(&self, url: &str, following: &str, place: Place<'_>) -> String {
        let may_end_in_entity = following.starts_with(';') && url.contains('&');
        if self.escapes_first_word(following, place)
            || may_end_in_entity
            || Self::would_misread(url, place)
        {
            format!("<{url}>")
        } else {
            url.to_owned()
        }
    }

    fn marks(&self, style: Style, typed: &'static str) -> Marks {
        match style {
            Style::Code => Marks::NONE,
            _ => Marks::both(typed),
        }
    }

    /// A mark counts only if it does not stand between a letter outside and punctuation inside.
    fn gap(&self, outside: char, inside: char) -> Gap {
        let is_clear_outside = outside.is_whitespace() || outside.is_ascii_punctuation();
        if is_clear_outside || inside.is_alphanumeric() {
            Gap::None
        } else {
            Gap::Inside
        }
    }

    fn code(&self, code: &str, _: Place<'_>) -> Option<String> {
        let backticks = backticks_around(code, 1);
        let padding = if code.contains('`') { " " } else { "" };
        Some(format!("{backticks}{padding}{code}{padding}{backticks}"))
    }

    fn link(&self, label: &str, link: &Link) -> String {
        match link.form {
            LinkForm::Picture => format!("!{}", inline_link(label, link)),
            _ if label.is_empty() => format!("<{}>", link.url),
            _ => inline_link(label, link),
        }
    }

    fn code_block(&self, language: &str, code: &str) -> Option<String> {
        let fence = backticks_around(code, MIN_FENCE);
        Some(format!("{fence}{language}\n{code}\n{fence}"))
    }

    fn has_heading(&self, _: usize) -> bool {
        true
    }

    fn bullet<'a>(&self, typed: &'a str) -> &'a str {
        typed
    }

    fn indentation(&self, spaces: &str) -> String {
        if spaces.len() >= CODE_INDENT || spaces.contains('\t') {
            unbreakable(spaces)
        } else {
            spaces.to_owned()
        }
    }

    fn layout(&self) -> Layout {
        Layout::Blocks
    }
}
