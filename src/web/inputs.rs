//! The parts that forms share.

use ak::model::channel::Channels;
use ak::model::draft::Overflow;
use ak::model::error::Advice;
use http::StatusCode;
use maud::{Markup, html};
use serde_json::{Map, Value};

use super::action::new_nonce;
use super::fields::{Conflict, Fields};
use super::layout::go_to;
use crate::handling::{Answer, Problem};

pub const SPLIT_LABEL: &str = "Split it if it is too long";

/// Sends the browser to the same form with a nonce in its address, so that going Back returns to the same use of it.
pub fn give_nonce(path: &str, query: &Fields) -> Answer {
    go_to(&format!(
        "{path}{}",
        query.query_with("nonce", &new_nonce())
    ))
}

/// What a form with several fields starts with.
pub fn preamble(fields: &Fields) -> Markup {
    html! {
        // Enter in a field presses the form's first button. This one is disabled, so nothing is sent half-written.
        button disabled hidden { "Do nothing" }
        @if let Some(nonce) = fields.get("nonce") { input type="hidden" name="nonce" value=(nonce); }
        @for (name, value) in fields.digests() { input type="hidden" name=(name) value=(value); }
    }
}

pub fn text_area(fields: &Fields, name: &str, rows: usize) -> Markup {
    // Browsers drop the first line break, so one is added for the text to keep its own.
    html! { textarea id={ "field-" (name) } name=(name) rows=(rows) dir="auto" { "\n" (fields.text(name)) } }
}

pub fn title(fields: &Fields) -> Markup {
    html! {
        label {
            span { "Title " span.hint { "optional" } }
            input #field-title name="title" value=(fields.text("title")) dir="auto" autocomplete="off";
        }
    }
}

pub fn tick_box(fields: &Fields, name: &str, label: &str) -> Markup {
    html! {
        label.tick {
            input type="checkbox" name=(name) checked[fields.is_ticked(name)];
            (label)
        }
    }
}

/// The value that a browser sends for a box.
pub fn tick_value(is_ticked: bool) -> &'static str {
    if is_ticked { "on" } else { "" }
}

pub fn overflow(fields: &Fields) -> Overflow {
    if fields.is_ticked("split") {
        Overflow::Split
    } else {
        Overflow::Refuse
    }
}

/// The configured channels, after any that `fields` name and the config lacks.
pub fn channel_names<'a>(channels: &'a Channels, fields: &'a Fields) -> Vec<&'a str> {
    let configured = &channels.settings.channels;
    let others = fields
        .all("channel")
        .filter(|name| !configured.contains_key(*name));
    others
        .chain(configured.keys().map(String::as_str))
        .collect()
}

/// `input_type` is `checkbox` or `radio`.
pub fn channel_choice(fields: &Fields, names: &[&str], input_type: &str) -> Markup {
    let is_chosen = |name| names.len() == 1 || fields.all("channel").any(|chosen| chosen == name);
    html! {
        fieldset {
            legend { "To" }
            @for &name in names {
                label.tick.chip {
                    input type=(input_type) name="channel" value=(name) checked[is_chosen(name)];
                    (name)
                }
            }
        }
    }
}

pub fn context_area(fields: &Fields) -> Markup {
    html! {
        label.code {
            span { "Context " span.hint { "optional; a JSON object, such as {\"version\": \"1.2\"}" } }
            (text_area(fields, "context", 5))
        }
    }
}

/// What was typed into [`context_area`].
pub fn context(fields: &Fields) -> Result<Map<String, Value>, Problem> {
    let text = fields.text("context").trim();
    if text.is_empty() {
        return Ok(Map::new());
    }
    let mut json = serde_json::Deserializer::from_str(text);
    let context =
        ak::model::request::context(&mut json).and_then(|context| json.end().map(|()| context));
    match context {
        Ok(context) => Ok(context.unwrap_or_default()),
        Err(error) => Err(Problem::invalid(format!(
            "the context is not a JSON object: {error}"
        ))),
    }
}

/// Why a form is shown again.
pub struct Refusal {
    pub problem: Problem,
    pub conflicts: Vec<Conflict>,
}

impl From<Problem> for Refusal {
    fn from(mut problem: Problem) -> Self {
        let names_overflow = |advice: &Advice| {
            matches!(
                advice,
                Advice::Set {
                    option: "overflow",
                    ..
                }
            )
        };
        if problem.advice.iter().any(names_overflow) {
            problem.detail += &format!(". To let it be split, tick “{SPLIT_LABEL}”");
        }
        Self {
            problem,
            conflicts: Vec::new(),
        }
    }
}

impl Refusal {
    /// Refuses an edit of fields that are no longer as they were shown. `current` is the form as it would be shown now.
    pub fn check_conflicts(fields: &mut Fields, current: &Fields) -> Result<(), Self> {
        let conflicts = fields.take_conflicts(current);
        if conflicts.is_empty() {
            return Ok(());
        }
        let detail = "this was changed elsewhere while you were editing, so nothing was saved; \
                      compare it with “Changed meanwhile”, and save again to replace that";
        Err(Self {
            problem: Problem::new(StatusCode::CONFLICT, detail),
            conflicts,
        })
    }

    pub fn conflicts_card(&self) -> Markup {
        html! {
            @if !self.conflicts.is_empty() {
                section #conflicts .card.padded.stack {
                    h2 { "Changed meanwhile" }
                    dl {
                        @for conflict in &self.conflicts {
                            dt { (label_of(&conflict.field)) }
                            dd.verbatim dir="auto" {
                                @if conflict.current.is_empty() { span.soft { "None" } } @else { (conflict.current) }
                            }
                        }
                    }
                }
            }
        }
    }
}

fn label_of(field: &str) -> &str {
    match field {
        "channel" => "To",
        "title" => "Title",
        "body" => "Text",
        "at" | "cron" => "When",
        other => other,
    }
}
