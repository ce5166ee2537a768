//! The markup of the form and of its preview.

use ak::model::draft::Overflow;
use ak::model::error::Advice;
use ak::model::post::NewPost;
use axum::response::Response;
use http::StatusCode;
use maud::{Markup, html};

use super::form::Form;
use crate::handling::Problem;
use crate::web::layout::{Page, Section};
use crate::web::parts::{BodyFormat, empty, how_to_add_a_channel, message, number, path, sentence};

const SPLIT_LABEL: &str = "Split it if it is too long";

/// What differs between the form for a new post and the form for an edit.
struct Wording {
    title: &'static str,
    submit_label: &'static str,
    /// A new post may go to several channels, but a stored one has only one.
    channel_input_type: &'static str,
    submit_path: String,
    preview_path: String,
    back_path: String,
}

impl Wording {
    fn of(form: &Form) -> Self {
        let Some(old) = &form.old else {
            return Self {
                title: "New post",
                submit_label: "Queue post",
                channel_input_type: "checkbox",
                submit_path: "/compose".to_owned(),
                preview_path: "/preview".to_owned(),
                back_path: "/posts".to_owned(),
            };
        };
        let post_path = path("posts", &old.given.id);
        Self {
            title: "Edit post",
            submit_label: "Save",
            channel_input_type: "radio",
            submit_path: format!("{post_path}/edit"),
            preview_path: format!("{post_path}/preview"),
            back_path: post_path,
        }
    }
}

pub fn page(form: &Form, problem: Option<Problem>) -> Response {
    let wording = Wording::of(form);
    let channel_names = channel_names(form);
    let content = html! {
        @if let Some(problem) = &problem { (problem_notice(problem)) }
        @if channel_names.is_empty() {
            .card { (empty("There is no channel to post to yet.", how_to_add_a_channel())) }
        } @else {
            .halves {
                (inputs(form, &channel_names, &wording))
                section.card {
                    h2 { "Preview" }
                    #preview hx-post=(wording.preview_path)
                        hx-trigger="input from:'main form' delay:150ms"
                        hx-include="main form" hx-sync="this:replace" { (preview(form)) }
                }
            }
        }
    };
    let status = problem.map_or(StatusCode::OK, |problem| problem.status);
    Page::new(Section::Posts, wording.title)
        .with_status(status)
        .show(content)
}

fn problem_notice(problem: &Problem) -> Markup {
    let could_be_split = problem.advice.iter().any(|advice| {
        matches!(
            advice,
            Advice::Set {
                option: "overflow",
                ..
            }
        )
    });
    html! {
        p.notice.bad role="alert" {
            (sentence(&problem.detail)) "."
            @if could_be_split { " To let it be split, tick “" (SPLIT_LABEL) "”." }
        }
    }
}

/// The configured channels, after the edited post's own if that is not among them.
fn channel_names(form: &Form) -> Vec<&str> {
    let configured = form.channels.settings.channels.keys();
    let mut names: Vec<&str> = configured.map(String::as_str).collect();
    if let Some(old) = &form.old {
        let own = old.given.target.channel.as_str();
        if !names.contains(&own) {
            names.insert(0, own);
        }
    }
    names
}

fn inputs(form: &Form, channel_names: &[&str], wording: &Wording) -> Markup {
    let fields = &form.fields;
    let is_edit = form.old.is_some();
    html! {
        form.card.padded.stack method="post" action=(wording.submit_path) {
            @if is_edit {
                @for (name, value) in fields.digests() {
                    input type="hidden" name=(name) value=(value);
                }
            }
            input type="hidden" name="nonce" value=(uuid::Uuid::now_v7());
            (channel_choice(form, channel_names, wording))
            label {
                span { "Title " span.hint { "optional" } }
                input name="title" value=(fields.text("title")) dir="auto";
            }
            label {
                "Text"
                // Browsers drop the first line break, so one is added for the text to keep its own.
                textarea name="body" rows="10" dir="auto" autofocus { "\n" (fields.text("body")) }
            }
            label {
                span { "When " span.hint { "in " (form.times.zone_name()) "; empty is now" } }
                input type="datetime-local" name="at" value=(fields.text("at"));
            }
            div {
                (tick_box(form, "split", SPLIT_LABEL))
                @if !is_edit { (tick_box(form, "plain", "Plain text, not Markdown")) }
            }
            .actions {
                button.primary { (wording.submit_label) }
                a.button.quiet href=(wording.back_path) { "Back" }
            }
        }
    }
}

fn channel_choice(form: &Form, names: &[&str], wording: &Wording) -> Markup {
    let is_chosen =
        |name| names.len() == 1 || form.fields.all("channel").any(|chosen| chosen == name);
    html! {
        fieldset {
            legend { "To" }
            @for &name in names {
                label.tick.chip {
                    input type=(wording.channel_input_type) name="channel" value=(name)
                        checked[is_chosen(name)];
                    (name)
                }
            }
        }
    }
}

fn tick_box(form: &Form, name: &str, label: &str) -> Markup {
    html! {
        label.tick {
            input type="checkbox" name=(name) checked[form.fields.is_ticked(name)];
            (label)
        }
    }
}

pub fn preview(form: &Form) -> Markup {
    let Some(body) = form.fields.get("body") else {
        let hint = html! { "The post and its length appear here as you type." };
        return empty("Nothing to show yet.", hint);
    };
    html! {
        (message(form.fields.get("title"), body, body_format(form)))
        footer aria-live="polite" {
            // Splitting is allowed here, so that a text that is too long still gets its gauge.
            @match form.posts(Overflow::Split) {
                Err(problem) => p.hint { (sentence(&problem.detail)) "." },
                Ok(posts) => {
                    @for post in &posts { (length_gauge(form, post)) }
                    (due_hint(form, &posts))
                }
            }
        }
    }
}

fn body_format(form: &Form) -> BodyFormat {
    if form.fields.is_ticked("plain") {
        return BodyFormat::Verbatim;
    }
    match &form.old {
        Some(old) => BodyFormat::of(&old.given.content.details),
        None => BodyFormat::Markdown,
    }
}

/// The post's length beside its channel's limit. A raw payload has no such limit.
fn length_gauge(form: &Form, post: &NewPost) -> Markup {
    let Some(kind) = form.channels.kind_of(&post.target) else {
        return html! {};
    };
    if post.content.details.payload {
        return html! {};
    }
    let (length, limit) = kind.length_and_limit(&post.content);
    let is_refused = length > limit && form.overflow() == Overflow::Refuse;
    html! {
        p.gauge.failed[is_refused] {
            span.channel { (post.target.channel) }
            progress value=(length) max=(limit) aria-hidden="true" {}
            span {
                (number(length)) " / " (number(limit)) " " (kind.profile().unit.name())
                @if is_refused {
                    ", too long"
                } @else if length > limit {
                    ", in " (kind.messages(&post.content).len()) " messages"
                }
            }
        }
    }
}

fn due_hint(form: &Form, posts: &[NewPost]) -> Markup {
    let times = &form.times;
    match posts.first().map(|post| post.scheduled_at) {
        Some(at) if at > times.now => {
            html! { p.hint { "Goes out " (times.at(at)) ", " (times.distance(at)) "." } }
        }
        _ => html! { p.hint { "It is due at once." } },
    }
}
