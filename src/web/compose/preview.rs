//! The parts of the form that follow what is typed. A script replaces each by its id.

use ak::model::draft::Overflow;
use ak::model::post::NewPost;
use maud::{Markup, html};

use super::form::Form;
use crate::web::parts::{BodyFormat, empty, message, number, sentence};

const SEND: &str = "Send now";
const SAVE_AND_SEND: &str = "Save and send now";

pub struct Preview {
    /// The post as its readers will see it, with its length at each channel.
    pub message: Markup,
    /// The length at the channel where it is tightest, for a screen that has no room for the rest.
    pub length: Markup,
    pub offset_choice: Markup,
    pub submit_button: Markup,
}

/// How long a post is at one channel.
struct Gauge {
    channel: String,
    length: usize,
    limit: usize,
    is_too_long: bool,
    text: String,
}

impl Preview {
    pub fn of(form: &Form) -> Self {
        // Splitting is allowed here, so that a text that is too long still gets its gauge.
        let posts = form.posts(Overflow::Split);
        let gauges: Vec<Gauge> = posts
            .iter()
            .flatten()
            .filter_map(|post| Gauge::of(form, post))
            .collect();
        let tightest = gauges
            .iter()
            .max_by_key(|gauge| gauge.length * 1000 / gauge.limit.max(1));
        let shown = html! {
            #preview {
                @if let Some(body) = form.fields.get("body") {
                    (message(form.fields.get("title"), body, body_format(form)))
                    footer {
                        @for gauge in &gauges { (gauge.show()) }
                        @match &posts {
                            Ok(_) => (due_hint(form)),
                            Err(problem) => p.hint { (sentence(&problem.detail)) "." },
                        }
                    }
                } @else {
                    (empty("Nothing to show yet.", html! { "The post and its length appear here as you type." }))
                }
            }
        };
        let length = html! {
            span #length .hint.failed[tightest.is_some_and(|gauge| gauge.is_too_long)] {
                @if let Some(gauge) = tightest { (gauge.text) }
            }
        };
        let label_without_time = if form.old.is_some() {
            SAVE_AND_SEND
        } else {
            SEND
        };
        Self {
            message: shown,
            length,
            offset_choice: offset_choice(form),
            submit_button: html! { button #submit .primary data-without-time=(label_without_time) { (submit_label(form)) } },
        }
    }

    pub fn all(self) -> Markup {
        html! { (self.message) (self.length) (self.offset_choice) (self.submit_button) }
    }
}

impl Gauge {
    /// A raw payload has no limit on its length, and so no gauge.
    fn of(form: &Form, post: &NewPost) -> Option<Self> {
        let kind = form.channels.kind_of(&post.target)?;
        if post.content.details.payload {
            return None;
        }
        let (length, limit) = kind.length_and_limit(&post.content);
        let is_too_long = length > limit && form.overflow() == Overflow::Refuse;
        let mut text = format!(
            "{} / {} {}",
            number(length),
            number(limit),
            kind.profile().unit.name()
        );
        if is_too_long {
            text += ", too long";
        } else if length > limit {
            text += &format!(", in {} messages", kind.messages(&post.content).len());
        }
        Some(Self {
            channel: post.target.channel.clone(),
            length,
            limit,
            is_too_long,
            text,
        })
    }

    fn show(&self) -> Markup {
        html! {
            p.gauge.failed[self.is_too_long] {
                span.channel { (self.channel) }
                progress value=(self.length) max=(self.limit) aria-hidden="true" {}
                span { (self.text) }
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

/// The button says what pressing it would do.
fn submit_label(form: &Form) -> &'static str {
    let is_due = form.due_at().is_ok_and(|at| at <= form.times.now);
    if form.old.is_none() {
        return if is_due { SEND } else { "Queue post" };
    }
    let stays_failed = form.has_failed_post() && !form.requeues_failed_post();
    if stays_failed {
        "Save"
    } else if is_due {
        SAVE_AND_SEND
    } else if form.has_failed_post() {
        "Save and queue"
    } else {
        "Save"
    }
}

fn due_hint(form: &Form) -> Markup {
    if form.has_failed_post() && !form.requeues_failed_post() {
        return html! { p.hint { "It stays failed until you retry it or give it a new time." } };
    }
    let times = &form.times;
    match form.due_at() {
        Ok(at) if at > times.now => {
            html! { p.hint { "Goes out " (times.at(at)) ", " (times.distance(at)) "." } }
        }
        _ => html! { p.hint { "It is due at once." } },
    }
}

/// The choice between the two times that an hour has when the clocks go back.
fn offset_choice(form: &Form) -> Markup {
    let option = |offset: &str, label: &str| {
        html! {
            label.tick.chip {
                input type="radio" name="offset" value=(offset) checked[form.fields.text("offset") == offset];
                (label) " (" (offset) ")"
            }
        }
    };
    html! {
        #offset-choice {
            @if let Some([first, second]) = form.repeated_hour(form.fields.text("at")) {
                fieldset {
                    legend { "The clocks go back, so this time happens twice" }
                    (option(&first, "The first"))
                    (option(&second, "The second"))
                }
            }
        }
    }
}
