//! The small pieces that pages share.

use std::fmt::Display;

use ak::model::json::Json;
use ak::model::post::Details;
use ak::model::secret::URL_COMPONENT;
use ak::model::text::excerpt;
use ak::model::text::split::{Unit, truncate};
use maud::{Markup, PreEscaped, html};

const MAX_MESSAGE_CHARS: usize = 50_000;
const MAX_CONTEXT_KEYS: usize = 20;
const MAX_CONTEXT_KEY_CHARS: usize = 30;
const MAX_CONTEXT_VALUE_CHARS: usize = 300;

/// The path `/section/name`, with `name` escaped.
pub fn path(section: &str, name: impl Display) -> String {
    format!(
        "/{section}/{}",
        percent_encoding::utf8_percent_encode(&name.to_string(), URL_COMPONENT)
    )
}

/// A status, whose word picks its colour.
pub fn badge(status: impl Display) -> Markup {
    let word = status.to_string();
    toned_badge(&word, &word.replace('_', " "))
}

/// `tone` is a class that picks the colour.
pub fn toned_badge(tone: &str, text: &str) -> Markup {
    html! { span class={ "badge " (tone) } { (text) } }
}

/// A number with commas between its thousands, such as `1,234`.
pub fn number(n: impl Display) -> String {
    let digits = n.to_string();
    digits
        .as_bytes()
        .rchunks(3)
        .rev()
        .map(String::from_utf8_lossy)
        .collect::<Vec<_>>()
        .join(",")
}

/// A message that was written for a terminal, with a capital, and with backticks turned into code.
pub fn sentence(message: &str) -> Markup {
    let message = capitalised(message);
    html! {
        @for (index, piece) in message.split('`').enumerate() {
            @let is_in_backticks = index % 2 == 1;
            @if is_in_backticks { code { (piece) } } @else { (piece) }
        }
    }
}

/// The same with a full stop, unless it ends with a mark of its own.
pub fn whole_sentence(message: &str) -> Markup {
    html! { (sentence(message)) @if !message.ends_with(['.', '?']) { "." } }
}

fn capitalised(text: &str) -> String {
    let mut letters = text.chars();
    match letters.next() {
        Some(first) => first.to_uppercase().chain(letters).collect(),
        None => String::new(),
    }
}

#[derive(Clone, Copy)]
pub enum BodyFormat {
    Markdown,
    Verbatim,
}

impl BodyFormat {
    pub fn of(details: &Details) -> Self {
        if details.plain || details.payload {
            Self::Verbatim
        } else {
            Self::Markdown
        }
    }
}

/// A post's title and body, much as its readers will see them.
pub fn message(title: Option<&str>, body: &str, format: BodyFormat) -> Markup {
    let body = truncate(body, Unit::CodePoints, MAX_MESSAGE_CHARS);
    html! {
        .message dir="auto" {
            @if let Some(title) = title { p { strong { (title) } } }
            @match format {
                BodyFormat::Markdown => (PreEscaped(ak::markdown::html(&body))),
                BodyFormat::Verbatim => p.verbatim { (body) },
            }
        }
    }
}

/// The keys of a job's context with the start of their values, or `None` if it is empty.
pub fn context_list(context: &Json) -> Option<Markup> {
    let members = context.members().filter(|members| !members.is_empty())?;
    let left_out = members.len().saturating_sub(MAX_CONTEXT_KEYS);
    Some(html! {
        dl.context {
            @for (key, value) in members.iter().take(MAX_CONTEXT_KEYS) {
                dt { (excerpt(key, MAX_CONTEXT_KEY_CHARS)) }
                dd dir="auto" { (excerpt(&value.as_text(), MAX_CONTEXT_VALUE_CHARS)) }
            }
        }
        @if left_out > 0 { p.hint { "And " (number(left_out)) " more." } }
    })
}

/// A drawing is never shrunk, so that its text stays readable. One that does not fit is scrolled.
pub fn graph_card(svg: String) -> Markup {
    html! {
        section #graph .card {
            h2 { "Graph" }
            .graph tabindex="0" role="group" aria-label="The drawing" { (PreEscaped(svg)) }
        }
    }
}

/// What stands in place of a list that is empty.
pub fn empty(what: &str, hint: Markup) -> Markup {
    html! { .empty { p { strong { (what) } } p { (hint) } } }
}

pub fn new_post() -> Markup {
    html! { a.button.primary href="/compose" { "New post" } }
}

pub fn how_to_add_a_channel() -> Markup {
    html! { "Add one with " code { "ak content channel add NAME URL" } "." }
}

/// The value of a link's `aria-current` attribute.
pub fn aria_current(is_current: bool) -> Option<&'static str> {
    if is_current { Some("page") } else { None }
}

/// A link that narrows a list.
pub struct Tab {
    pub label: &'static str,
    pub count: Option<String>,
    pub href: String,
    pub is_current: bool,
}

pub fn tabs(name: &str, tabs: &[Tab]) -> Markup {
    html! {
        nav.tabs aria-label=(name) {
            @for tab in tabs {
                a href=(tab.href) aria-current=[aria_current(tab.is_current)] {
                    (tab.label)
                    @if let Some(count) = &tab.count { " " span.count { (count) } }
                }
            }
        }
    }
}

/// The links to the pages before and after this one, with `summary` between them.
pub fn pager(previous: Option<String>, summary: &str, next: Option<String>) -> Markup {
    html! {
        nav.pager aria-label="Pages" {
            @if let Some(href) = previous { a.button href=(href) rel="prev" { "Previous page" } }
            @if !summary.is_empty() { span.soft { (summary) } }
            @if let Some(href) = next { a.button href=(href) rel="next" { "Next page" } }
        }
    }
}
