//! The markup of the form.

use axum::response::Response;
use maud::{Markup, html};

use super::form::Form;
use super::preview::Preview;
use crate::web::inputs::{self, Refusal, SPLIT_LABEL};
use crate::web::layout::{Page, Section};
use crate::web::parts::{empty, how_to_add_a_channel, path};

const TEXT_ROWS: usize = 10;

/// What differs between the form for a new post and the form for an edit.
struct Wording {
    title: &'static str,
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
                channel_input_type: "checkbox",
                submit_path: "/compose".to_owned(),
                preview_path: "/preview".to_owned(),
                back_path: "/posts".to_owned(),
            };
        };
        let post_path = path("posts", &old.given.id);
        Self {
            title: "Edit post",
            channel_input_type: "radio",
            submit_path: format!("{post_path}/edit"),
            preview_path: format!("{post_path}/preview"),
            back_path: post_path,
        }
    }
}

pub fn page(form: &Form, refusal: Option<&Refusal>) -> Response {
    let wording = Wording::of(form);
    let channel_names = inputs::channel_names(&form.channels, &form.fields);
    let preview = Preview::of(form);
    let content = html! {
        @if let Some(refusal) = refusal { (refusal.conflicts_card()) }
        @if channel_names.is_empty() {
            .card { (empty("There is no channel to post to yet.", how_to_add_a_channel())) }
        } @else {
            .halves {
                (fields(form, &channel_names, &wording, &preview))
                section.card { h2 { "Preview" } (preview.message) }
            }
        }
    };
    Page::new(Section::Posts, wording.title)
        .with_problem(refusal.map(|refusal| &refusal.problem))
        .show(content)
}

fn fields(form: &Form, channel_names: &[&str], wording: &Wording, preview: &Preview) -> Markup {
    let fields = &form.fields;
    html! {
        form #post-form .card.padded.stack method="post" action=(wording.submit_path)
            data-preview=(wording.preview_path) data-draft
        {
            (inputs::preamble(fields))
            (inputs::channel_choice(fields, channel_names, wording.channel_input_type))
            (inputs::title(fields))
            .field {
                .caption { label for="field-body" { "Text" } (preview.length) }
                (inputs::text_area(fields, "body", TEXT_ROWS))
            }
            label {
                span { "When " span.hint { "in " (form.times.zone_name()) "; empty is now" } }
                input #field-at type="datetime-local" name="at" value=(fields.text("at"));
            }
            noscript { p.hint { "With a time, the post waits until then, whatever the button says." } }
            (preview.offset_choice)
            div {
                (inputs::tick_box(fields, "split", SPLIT_LABEL))
                @if form.old.is_none() { (inputs::tick_box(fields, "plain", "Plain text, not Markdown")) }
            }
            .actions {
                (preview.submit_button)
                a.button.quiet href=(wording.back_path) data-discard { "Discard" }
            }
        }
    }
}
