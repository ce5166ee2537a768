//! The markup of the form.

use std::sync::Arc;

use ak::model::channel::Channels;
use ak::model::schedule::{Action, Schedule};
use ak::model::time::when;
use ak::requests::{CronTimes, DagReport};
use axum::response::Response;
use maud::{Markup, html};

use super::meaning::runs_a_job;
use crate::handling::Problem;
use crate::web::dags::no_dags;
use crate::web::fields::Fields;
use crate::web::inputs::{self, Refusal, SPLIT_LABEL};
use crate::web::layout::{Page, Section};
use crate::web::parts::{Tab, empty, how_to_add_a_channel, path, sentence, tabs};
use crate::web::times::Times;

const FIRINGS_PREVIEWED: usize = 3;
const TEXT_ROWS: usize = 6;

/// The values of a menu, each with its label. The first is the default.
type Choices = [(&'static str, &'static str); 3];

const CATCH_UP: Choices = [
    ("latest", "Fire once"),
    ("none", "Skip them"),
    ("all", "Fire for each"),
];
const OVERLAP: Choices = [
    ("skip", "Skip the firing"),
    ("queue", "Wait for that job"),
    ("allow", "Start another"),
];

pub struct Form {
    pub fields: Fields,
    /// The schedule that the form changes, or `None` if the form is for a new one.
    pub old: Option<Schedule>,
    /// The DAGs that a new schedule can run.
    pub dags: Vec<DagReport>,
    pub channels: Arc<Channels>,
    pub times: Times,
}

impl Form {
    fn is_for_a_job(&self) -> bool {
        runs_a_job(&self.fields)
    }

    pub fn page(&self, refusal: Option<&Refusal>) -> Response {
        let title = match &self.old {
            Some(old) => format!("Edit schedule {}", old.name),
            None => "New schedule".to_owned(),
        };
        let channel_names = inputs::channel_names(&self.channels, &self.fields);
        let content = html! {
            @if self.old.is_none() { .toolbar { (self.work_tabs()) } }
            @if let Some(refusal) = refusal { (refusal.conflicts_card()) }
            @if self.is_for_a_job() && self.old.is_none() && self.dags.is_empty() {
                .card { (no_dags()) }
            } @else if !self.is_for_a_job() && channel_names.is_empty() {
                .card { (empty("There is no channel to post to yet.", how_to_add_a_channel())) }
            } @else {
                (self.form(&channel_names))
            }
        };
        Page::new(Section::Schedules, title)
            .with_problem(refusal.map(|refusal| &refusal.problem))
            .show(content)
    }

    fn work_tabs(&self) -> Markup {
        let tab = |label, work: &str, is_current| Tab {
            label,
            count: None,
            href: format!("?work={work}"),
            is_current,
        };
        let is_for_a_job = self.is_for_a_job();
        tabs(
            "What it does",
            &[
                tab("Send a post", "post", !is_for_a_job),
                tab("Run a job", "job", is_for_a_job),
            ],
        )
    }

    fn form(&self, channel_names: &[&str]) -> Markup {
        let fields = &self.fields;
        let own_page = self.old.as_ref().map(|old| path("schedules", &old.name));
        let action = own_page
            .as_ref()
            .map_or("/new-schedule".to_owned(), |page| format!("{page}/edit"));
        let work = if self.is_for_a_job() { "job" } else { "post" };
        html! {
            form id={ (work) "-schedule-form" } .halves method="post" action=(action)
                data-preview="/cron-preview" data-draft
            {
                (inputs::preamble(fields))
                input type="hidden" name="work" value=(work);
                .card.padded.stack { (self.timing_fields()) }
                .card.padded.stack {
                    @if self.is_for_a_job() { (self.job_fields()) } @else { (self.post_fields(channel_names)) }
                    .actions {
                        button.primary { @if self.old.is_some() { "Save" } @else { "Add schedule" } }
                        a.button.quiet href=(own_page.as_deref().unwrap_or("/schedules")) data-discard { "Discard" }
                    }
                }
            }
        }
    }

    fn timing_fields(&self) -> Markup {
        let fields = &self.fields;
        html! {
            @if self.old.is_none() {
                label {
                    span { "Name " span.hint { "letters, digits, - and _" } }
                    input name="name" value=(fields.text("name")) required autocomplete="off" autocapitalize="none";
                }
            }
            label.code {
                span { "When " span.hint { "a cron expression, such as 0 9 * * mon-fri or @daily" } }
                input name="cron" value=(fields.text("cron")) required autocomplete="off" autocapitalize="none";
            }
            label {
                span { "Time zone " span.hint { "such as Europe/Berlin" } }
                input name="timezone" value=(fields.text("timezone")) placeholder=(self.times.zone_name());
            }
            (firings(fields, &self.times))
            (self.menu("catch_up", "If firings were missed", &CATCH_UP))
        }
    }

    fn post_fields(&self, channel_names: &[&str]) -> Markup {
        let fields = &self.fields;
        html! {
            (inputs::channel_choice(fields, channel_names, "checkbox"))
            (inputs::title(fields))
            label { "Text" (inputs::text_area(fields, "body", TEXT_ROWS)) }
            div {
                (inputs::tick_box(fields, "split", SPLIT_LABEL))
                @if self.old.is_none() { (inputs::tick_box(fields, "plain", "Plain text, not Markdown")) }
            }
        }
    }

    fn job_fields(&self) -> Markup {
        html! {
            @if let Some(Action::Job { file, .. }) = self.old.as_ref().map(|old| &old.definition.action) {
                p { "It runs " code { (file.display()) } "." }
            } @else {
                label {
                    "DAG"
                    select name="dag" {
                        @for dag in &self.dags { option selected[self.fields.text("dag") == dag.name] { (dag.name) } }
                    }
                }
            }
            (inputs::context_area(&self.fields))
            (self.menu("overlap", "If its last job has not ended", &OVERLAP))
        }
    }

    fn menu(&self, name: &str, label: &str, choices: &Choices) -> Markup {
        html! {
            label {
                (label)
                select name=(name) {
                    @for (value, text) in choices {
                        option value=(value) selected[self.fields.text(name) == *value] { (text) }
                    }
                }
            }
        }
    }
}

/// What the typed expression means. A script replaces this by its id as the user types.
pub fn firings(fields: &Fields, times: &Times) -> Markup {
    html! {
        #firings .notice aria-live="polite" {
            @match fields.get("cron").map(|expression| explain(expression, fields, times)) {
                None => p.soft { "The next firings appear here as you type." },
                Some(Ok(explanation)) => (explanation),
                Some(Err(problem)) => p.why { (sentence(&problem.detail)) "." },
            }
        }
    }
}

fn explain(expression: &str, fields: &Fields, times: &Times) -> Result<Markup, Problem> {
    let zone = match fields.get("timezone") {
        // That is how the system's zone is stored if it has no name.
        None | Some("local") => times.zone.clone(),
        Some(name) => when::zone(name)?,
    };
    let next = CronTimes::of(expression, &zone, "now", FIRINGS_PREVIEWED, times.now)?;
    let in_its_zone = Times {
        zone,
        now: times.now,
    };
    Ok(html! {
        p { strong { (next.description) } }
        @for at in next.times { p { (in_its_zone.at_and_distance(at)) } }
    })
}
