//! What a page says about the action that has led to it.

use axum::response::Response;
use maud::{Markup, html};

use super::fields::Fields;
use super::layout::go_to;
use super::parts::whole_sentence;
use crate::handling::{Answer, Problem};

/// It travels in the query as a word, so that a link cannot put any other text on a page.
#[derive(Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum Done {
    Queued,
    QueuedBefore,
    Saved,
    SavedAndQueued,
    Retried,
    MadeDue,
    Cancelled,
    Removed,
    Gone,
    Changed,
    Approved,
    Rejected,
    JobStarted,
    JobStartedBefore,
    JobRetried,
    JobCancelled,
    JobDismissed,
    ScheduleAdded,
    Paused,
    Resumed,
    Fired,
    FiringQueued,
    FiringSkipped,
    ScheduleRemoved,
}

impl Done {
    pub fn in_query(query: &Fields) -> Option<Self> {
        query.get("done")?.parse().ok()
    }

    /// Sends the browser on to the page at `path`, which then says this.
    pub fn on_page(self, path: &str) -> Answer<Response> {
        let separator = if path.contains('?') { '&' } else { '?' };
        go_to(&format!("{path}{separator}done={self}"))
    }

    fn text(self) -> &'static str {
        match self {
            Self::Queued => "The post was queued.",
            Self::QueuedBefore => {
                "You had queued this already, so nothing was added. To post it again, write a new post."
            }
            Self::Saved => "Your changes were saved.",
            Self::SavedAndQueued => "Your changes were saved, and the post was queued again.",
            Self::Retried => "The post was queued again.",
            Self::MadeDue => "The post’s time was set to now.",
            Self::Cancelled => "The post was removed, and will not be sent.",
            Self::Removed => "The post’s record was removed.",
            Self::Gone => "That had been removed already.",
            Self::Changed => {
                "That had been done already, or had changed since you saw it. Nothing more was done."
            }
            Self::Approved => "It was approved.",
            Self::Rejected => "It was rejected.",
            Self::JobStarted => "The job was started.",
            Self::JobStartedBefore => {
                "That form had started this job already, so no other was started. To run it again, choose Start a job under Jobs."
            }
            Self::JobRetried => "The job was retried.",
            Self::JobCancelled => "The job was cancelled.",
            Self::JobDismissed => "The job was dismissed. It stays in the history.",
            Self::ScheduleAdded => "The schedule was added.",
            Self::Paused => "The schedule was paused.",
            Self::Resumed => "The schedule was resumed.",
            Self::Fired => "The schedule has fired.",
            Self::FiringQueued => "The firing was queued behind the schedule’s last job.",
            Self::FiringSkipped => {
                "Nothing was started, because the schedule’s last job has not ended."
            }
            Self::ScheduleRemoved => "The schedule was removed.",
        }
    }

    fn has_had_no_effect(self) -> bool {
        matches!(
            self,
            Self::QueuedBefore
                | Self::Gone
                | Self::Changed
                | Self::JobStartedBefore
                | Self::FiringSkipped
        )
    }

    pub fn notice(self) -> Markup {
        let tone = if self.has_had_no_effect() {
            "warning"
        } else {
            "good"
        };
        notice(tone, "status", html! { (self.text()) })
    }
}

pub fn problem_notice(problem: &Problem) -> Markup {
    notice("bad", "alert", whole_sentence(&problem.detail))
}

/// An open dialog, because the browser can close one without a script.
fn notice(tone: &str, role: &str, text: Markup) -> Markup {
    html! {
        dialog class={ "notice " (tone) } open aria-label="Outcome" {
            p role=(role) { (text) }
            form method="dialog" { button.quiet { "Close" } }
        }
    }
}
