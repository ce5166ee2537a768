//! The approvals that a job waits for, and the decisions on them.

use ak::model::job::{Approval, JobId};
use ak::model::revision::Revision;
use ak::requests::{ApproveTask, RejectTask};
use maud::{Markup, html};

use crate::handling::{Answer, Door, Path, Problem};
use crate::web::fields::Fields;
use crate::web::layout::problem_page_with;
use crate::web::outcome::Done;
use crate::web::parts::{number, path};
use crate::web::times::Times;

const MIN_MESSAGE_ROWS: usize = 4;
const MAX_MESSAGE_ROWS: usize = 16;

/// A card for each of the `shown`, which are the first of the `total` that wait.
pub fn cards(job_path: &str, shown: &[Approval], total: usize, times: &Times) -> Markup {
    let not_shown = total - shown.len();
    html! {
        // A script never changes or removes a card. It marks one that no longer waits, and adds new ones at the end.
        #approvals { @for approval in shown { (card(job_path, approval, times)) } }
        @if not_shown > 0 {
            p.notice.warning {
                (number(total)) " approvals wait. The other " (number(not_shown)) " will appear as you decide these."
            }
        }
    }
}

fn card(job_path: &str, approval: &Approval, times: &Times) -> Markup {
    let Approval {
        task,
        revision,
        expires_at,
        ..
    } = approval;
    let text = approval.message.for_people();
    let rows = text
        .lines()
        .count()
        .clamp(MIN_MESSAGE_ROWS, MAX_MESSAGE_ROWS);
    let mut fields = Fields::default();
    fields.prefill("message", &text);
    let id = format!(
        "approval-{}",
        Revision::of(&format!("{task} {revision} {expires_at:?}"))
    );
    let hidden_fields = html! {
        input type="hidden" name="node" value=(task);
        input type="hidden" name="seen" value=(revision);
    };
    html! {
        section id=(id) .card.approval {
            h2 { span { "Approve " code { (task) } "?" } }
            p.hint.state {
                "You can edit it first."
                @if let Some(at) = expires_at { " It expires on " (times.at(*at)) "." }
            }
            form id={ (id) "-approve" } .stack method="post" action={ (job_path) "/approve" }
                data-draft=(id) data-decision="Approved."
            {
                (hidden_fields)
                @for (name, value) in fields.digests() { input type="hidden" name=(name) value=(value); }
                textarea name="message" rows=(rows) aria-label={ "The message of " (task) } dir="auto" { "\n" (text) }
                button.primary { "Approve" }
            }
            form id={ (id) "-reject" } .filter method="post" action={ (job_path) "/reject" }
                data-draft=(id) data-decision="Rejected."
            {
                (hidden_fields)
                input name="reason" placeholder="Reason, if any" autocomplete="off"
                    aria-label={ "The reason for rejecting " (task) };
                button.danger { "Reject" }
            }
        }
    }
}

pub async fn approve(door: Door, Path(id): Path<JobId>, fields: Fields) -> Answer {
    let here = path("jobs", &id);
    let message = fields.edited("message");
    let approval = ApproveTask {
        id,
        task: fields.text("node").into(),
        message: message.clone(),
        seen: fields.seen()?,
    };
    match door.call(approval).await {
        Ok(_) => Done::Approved.on_page(&here),
        Err(problem) => refuse(&problem, &here, message.as_deref()),
    }
}

pub async fn reject(door: Door, Path(id): Path<JobId>, fields: Fields) -> Answer {
    let here = path("jobs", &id);
    let rejection = RejectTask {
        id,
        task: fields.text("node").into(),
        reason: fields.get("reason").map(str::to_owned),
        seen: fields.seen()?,
    };
    match door.call(rejection).await {
        Ok(_) => Done::Rejected.on_page(&here),
        Err(problem) => refuse(&problem, &here, fields.get("reason")),
    }
}

/// Without scripts the browser has left the job's page, so what was `typed` there is shown with the problem.
fn refuse(problem: &Problem, job_path: &str, typed: Option<&str>) -> Answer {
    let more = html! {
        @if let Some(text) = typed {
            section.card.padded.stack { h2 { "What you wrote" } p.verbatim dir="auto" { (text) } }
        }
        p { a href=(job_path) { "Back to the job" } }
    };
    Ok(problem_page_with(problem, more))
}
