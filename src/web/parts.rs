//! The small pieces that pages share.

use std::fmt::Display;

use ak::model::job::JobRecord;
use ak::model::post::{Details, Post, Status};
use ak::model::secret::URL_COMPONENT;
use ak::model::text::excerpt;
use ak::model::text::split::{Unit, truncate};
use ak::model::time::clock::Moment;
use ak::model::time::when;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use maud::{Markup, PreEscaped, html};

use crate::handling::{Door, Problem};

const MAX_MESSAGE_CHARS: usize = 50_000;
const HEADLINE_CHARS: usize = 140;
const ERROR_EXCERPT_CHARS: usize = 160;

/// The present, and the zone in which times are shown.
pub struct Times {
    pub zone: TimeZone,
    pub now: Timestamp,
}

impl Times {
    pub fn new(door: &Door) -> Result<Self, Problem> {
        Ok(Self {
            zone: door.channels().settings.zone(None)?,
            now: door.now(),
        })
    }

    pub fn format(&self, time: Timestamp, format: &str) -> String {
        time.to_zoned_datetime(self.zone.clone())
            .strftime(format)
            .to_string()
    }

    pub fn at(&self, time: Timestamp) -> Markup {
        let is_this_year = self.format(time, "%Y") == self.format(self.now, "%Y");
        let format = if is_this_year {
            "%a %-d %b, %H:%M"
        } else {
            "%-d %b %Y, %H:%M"
        };
        let text = self.format(time, format);
        html! { time datetime=(time) title=(when::local(time, &self.zone)) { (text) } }
    }

    pub fn distance(&self, time: Timestamp) -> String {
        let ahead = time.after(self.now);
        let behind = self.now.after(time);
        match (ahead.as_secs(), behind.as_secs()) {
            (0, 0) => "just now".to_owned(),
            (0, _) => format!("{} ago", when::in_words(behind)),
            _ => format!("in {}", when::in_words(ahead)),
        }
    }

    pub fn at_and_distance(&self, time: Timestamp) -> Markup {
        html! { (self.at(time)) " " span.soft { (self.distance(time)) } }
    }

    pub fn zone_name(&self) -> String {
        self.zone
            .iana_name()
            .map_or_else(|| self.format(self.now, "%Z"), str::to_owned)
    }
}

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
    html! { span class={ "badge " (word) } { (word.replace('_', " ")) } }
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

/// What stands in place of a list that is empty.
pub fn empty(what: &str, hint: Markup) -> Markup {
    html! { .empty { p { strong { (what) } } p { (hint) } } }
}

pub fn button(label: &str, action: &str) -> Markup {
    html! { form method="post" action=(action) { button { (label) } } }
}

/// A button that asks before it acts.
pub fn confirmed(label: &str, question: &str, action: &str) -> Markup {
    html! {
        button.danger popovertarget="confirm" { (label) }
        form #confirm .card.stack popover method="post" action=(action) {
            p { (question) }
            .actions {
                button type="button" popovertarget="confirm" popovertargetaction="hide" autofocus {
                    "Keep it"
                }
                button.danger { (label) }
            }
        }
    }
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
    pub href: String,
    pub is_current: bool,
}

pub fn tabs(tabs: &[Tab]) -> Markup {
    html! {
        nav.tabs aria-label="Filter" {
            @for tab in tabs {
                a href=(tab.href) aria-current=[aria_current(tab.is_current)] { (tab.label) }
            }
        }
    }
}

pub fn next_page(href: &str) -> Markup {
    html! { p.more { a.button href=(href) rel="next" { "Next page" } } }
}

pub fn headline(post: &Post) -> String {
    let content = &post.given.content;
    let text = content.details.title.as_deref().unwrap_or(&content.body);
    let headline = excerpt(text, HEADLINE_CHARS);
    if headline.is_empty() {
        "(no text)".to_owned()
    } else {
        headline
    }
}

pub fn is_retrying(post: &Post) -> bool {
    post.status == Status::Pending && post.last_error.is_some()
}

/// The post's last error, unless the post has been published since.
pub fn current_error(post: &Post) -> Option<&str> {
    match post.status {
        Status::Published => None,
        _ => post.last_error.as_deref(),
    }
}

pub fn post_row(post: &Post, times: &Times) -> Markup {
    html! {
        li {
            a.row href=(path("posts", &post.given.id)) {
                span.what dir="auto" { (headline(post)) }
                span.facts {
                    span.channel { (post.given.target.channel) }
                    (times.at(post.given.scheduled_at))
                }
                @if is_retrying(post) { (badge("retrying")) } @else { (badge(post.status)) }
                @if let Some(error) = current_error(post) {
                    span.why { (excerpt(error, ERROR_EXCERPT_CHARS)) }
                }
            }
        }
    }
}

pub fn job_row(job: &JobRecord, times: &Times) -> Markup {
    let finished = job.counts.done + job.counts.skipped;
    html! {
        li {
            a.row href=(path("jobs", &job.id)) {
                span.what { (job.name) }
                span.facts {
                    span { (number(finished)) " of " (number(job.counts.total)) " nodes" }
                    (times.at(job.created_at))
                }
                (badge(job.status))
            }
        }
    }
}
