//! What can be done with a post.

use ak::Error;
use ak::model::error::Code;
use ak::model::post::actions::PostAction;
use ak::model::post::{PostId, Status};
use ak::model::request::{PostEdit, When};
use ak::model::revision::Revision;
use ak::requests::{CancelPost, EditPost, GetPost, PostReport, RemovePost, RetryPost};
use jiff::Timestamp;
use maud::{Markup, html};

use crate::handling::{Answer, Door, Path};
use crate::web::action::Action;
use crate::web::fields::Fields;
use crate::web::outcome::Done;
use crate::web::parts::path;

pub fn buttons(report: &PostReport, now: Timestamp) -> Markup {
    let post = &report.post;
    let here = path("posts", &post.given.id);
    let is_for_later = post.given.scheduled_at > now;
    let retry = |label| Action::new(label, &here, "retry").seen(progress_revision(report));
    html! {
        // A retry keeps the post's time, so one that is still ahead would not go out now.
        @if !is_for_later && report.allows(PostAction::Retry) { (retry("Retry now").button()) }
        @if is_for_later && post.status == Status::Failed { (retry("Queue for its time").button()) }
        @if is_for_later && report.allows(PostAction::Edit) {
            (Action::new("Send now", &here, "send")
                .seen(Revision::of_post(&post.given))
                .confirmed("This post will go out now, and not at its time."))
        }
        @if report.allows(PostAction::Edit) { a #edit .button href={ (here) "/edit" } { "Edit" } }
        @if report.allows(PostAction::Remove) { (removal_button(report, &here)) }
    }
}

fn removal_button(report: &PostReport, here: &str) -> Markup {
    let action =
        |label, verb| Action::new(label, here, verb).seen(Revision::of_post(&report.post.given));
    if !report.allows(PostAction::Cancel) {
        let warning = "What has gone out stays where it is, and can no longer be retracted. \
                       No more of it is sent.";
        action("Remove record", "remove").confirmed(warning)
    } else if report.post.status == Status::Pending {
        action("Cancel post", "cancel").confirmed("This post will be removed and never sent.")
    } else {
        action("Remove", "cancel").confirmed("This post and its record will be removed.")
    }
}

/// This also changes with each attempt, so that a second press does not retry a post that has just failed again.
fn progress_revision(report: &PostReport) -> Revision {
    let post = &report.post;
    let content = Revision::of_post(&post.given);
    Revision::of(&format!(
        "{content} {} {} {}",
        post.status,
        post.attempts,
        report.history.len()
    ))
}

pub async fn retry(door: Door, Path(id): Path<PostId>, fields: Fields) -> Answer {
    let here = path("posts", &id);
    let report = door.call(GetPost(id.clone())).await?;
    if fields.is_out_of_date(progress_revision(&report))? {
        return Done::Changed.on_page(&here);
    }
    match door.try_call(RetryPost(id)).await {
        Ok(()) => Done::Retried.on_page(&here),
        Err(error) if error.code() == Code::WrongStatus => Done::Changed.on_page(&here),
        Err(error) => Err(error.into()),
    }
}

pub async fn send_now(door: Door, Path(id): Path<PostId>, fields: Fields) -> Answer {
    let here = path("posts", &id);
    let edit = EditPost {
        id: id.clone(),
        edit: PostEdit {
            scheduled_at: Some(When::Text("now".to_owned())),
            ..PostEdit::default()
        },
        seen: fields.seen()?,
    };
    let post = match door.try_call(edit).await {
        Ok(post) => post,
        Err(Error::EditConflict(_)) => return Done::Changed.on_page(&here),
        Err(error) => return Err(error.into()),
    };
    if post.status == Status::Failed {
        door.call(RetryPost(id)).await?;
    }
    Done::MadeDue.on_page(&here)
}

pub async fn cancel(door: Door, Path(id): Path<PostId>, fields: Fields) -> Answer {
    delete(&door, &id, &fields, CancelPost(id.clone()), Done::Cancelled).await
}

pub async fn remove(door: Door, Path(id): Path<PostId>, fields: Fields) -> Answer {
    delete(&door, &id, &fields, RemovePost(id.clone()), Done::Removed).await
}

/// Makes a `request` that deletes the post `id`, unless that is gone or is no longer what the form was shown for.
async fn delete(
    door: &Door,
    id: &PostId,
    fields: &Fields,
    request: impl ak::Request,
    done: Done,
) -> Answer {
    if let Ok(report) = door.try_call(GetPost(id.clone())).await
        && fields.is_out_of_date(Revision::of_post(&report.post.given))?
    {
        return Done::Changed.on_page(&path("posts", id));
    }
    match door.try_call(request).await {
        Ok(_) => done.on_page("/posts"),
        Err(Error::PostNotFound(_)) => Done::Gone.on_page("/posts"),
        Err(error) => Err(error.into()),
    }
}
