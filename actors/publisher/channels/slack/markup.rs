//! Slack's `mrkdwn`.
//!
//! It has no escapes. A mark counts only at the edge of a word, so invisible characters make such an edge, or hide one.

use crate::markdown::{self, Dialect, Document, Gap, Link, Marks, Place, Style, escape_html};
use crate::model::post::{Details, Mention};

/// Slack takes this invisible character for part of a word.
const SOFT_HYPHEN: char = '\u{ad}';

/// The text of a message.
pub struct Text {
    pub text: String,
    /// Slack is to read marks in it.
    pub is_mrkdwn: bool,
}

pub fn text(title: Option<&str>, body: &str, details: &Details) -> Text {
    let document = Document::of_post(body, details);
    if !details.plain {
        let dialect = Mrkdwn { details };
        let heading = title.map(|title| markdown::title(title, &dialect) + "\n");
        let text = heading.unwrap_or_default() + &document.write(&dialect);
        // Text with no formatting at all can do without invisible characters.
        let is_better_literal =
            title.is_none() && text.contains(SOFT_HYPHEN) && document.is_only_text();
        if !is_better_literal {
            return Text {
                text,
                is_mrkdwn: true,
            };
        }
    }
    let heading = title.map(|title| format!("{}\n", title.trim()));
    Text {
        text: escape_html(&(heading.unwrap_or_default() + &document.write(&markdown::Plain))),
        is_mrkdwn: false,
    }
}

struct Mrkdwn<'a> {
    details: &'a Details,
}

/// Whether a mark after `previous` could start a style.
fn may_open_after(previous: char) -> bool {
    !previous.is_ascii_alphanumeric() && !"/@\\".contains(previous)
}

fn style_of(mark: char) -> Option<Style> {
    match mark {
        '*' => Some(Style::Bold),
        '_' => Some(Style::Italic),
        '~' => Some(Style::Struck),
        _ => None,
    }
}

impl Dialect for Mrkdwn<'_> {
    fn text(&self, text: &str, place: Place<'_>) -> String {
        let mut out = String::with_capacity(text.len());
        let mut previous = place.previous;
        for c in text.chars() {
            let may_close = style_of(c).is_some_and(|style| place.styles.contains(&style));
            let may_open = previous.is_none_or(may_open_after) || previous == Some(c);
            let is_mark = place.repeated.contains(c) && (may_open || may_close);
            // Slack reads `>` as a quote even when it is escaped.
            if is_mark || (c == '>' && previous.is_none()) {
                out.extend([SOFT_HYPHEN, c, SOFT_HYPHEN]);
            } else {
                out.push(c);
            }
            if previous.is_some() || !c.is_whitespace() {
                previous = Some(c);
            }
        }
        escape_html(&out)
    }

    fn url(&self, url: &str, _: &str, place: Place<'_>) -> String {
        // Angle brackets keep a mark out of the URL, and the URL's own characters from being marks.
        let has_marks = url.contains(['*', '~']) || url.contains("=_") || url.ends_with('_');
        if place.styles.is_empty() && !has_marks {
            escape_html(url)
        } else {
            format!("<{}>", escape_html(url).replace('|', "%7C"))
        }
    }

    fn token(&self, token: &str) -> Option<String> {
        let inner = token.strip_prefix('<')?.strip_suffix('>')?;
        let name = inner.split('|').next()?;
        let has_id = |start: &str| {
            let id = name.strip_prefix(start).unwrap_or_default();
            !id.is_empty() && id.chars().all(|c| c.is_ascii_alphanumeric())
        };
        let is_allowed = match name {
            "!channel" | "!here" | "!everyone" => self.details.may_ping(Mention::Everyone),
            _ if has_id("@") => self.details.may_ping(Mention::Users),
            _ if has_id("!subteam^") => self.details.may_ping(Mention::Roles),
            _ => has_id("#") || name.starts_with("!date^"),
        };
        is_allowed.then(|| format!("<{}>", escape_html(inner)))
    }

    fn marks(&self, style: Style, typed: &'static str) -> Marks {
        Marks::both(match style {
            Style::Bold => "*",
            Style::Italic => "_",
            Style::Struck => "~",
            Style::Spoiler | Style::Code => typed,
        })
    }

    fn gap(&self, outside: char, _: char) -> Gap {
        if outside.is_whitespace() || "*_~.,:;!?-()[]{}\"".contains(outside) {
            Gap::None
        } else {
            Gap::Outside
        }
    }

    fn code(&self, code: &str, place: Place<'_>) -> Option<String> {
        (!code.contains('`') && !place.is_in_label).then(|| escape_html(code))
    }

    fn link(&self, label: &str, link: &Link) -> String {
        let url = escape_html(&link.url);
        if label.is_empty() {
            format!("<{url}>")
        } else {
            format!("<{url}|{label}>")
        }
    }

    fn code_block(&self, _: &str, code: &str) -> Option<String> {
        let mut code = escape_html(code);
        if code.contains("```") {
            code = code.replace('`', &format!("`{SOFT_HYPHEN}"));
        }
        Some(format!("```\n{code}\n```"))
    }
}
