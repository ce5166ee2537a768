//! Writing a post or changing one, with a preview.

pub mod confirmation;
mod form;
mod preview;
mod view;

use ak::Error;
use ak::model::post::PostId;
use ak::model::post::actions::PostAction;
use ak::model::revision::Revision;
use ak::requests::{EditPost, GetPost, QueuePosts, Queued, RetryPost, Submitted};
use http::{StatusCode, Uri};

use self::form::Form;
use super::action::new_nonce;
use super::fields::Fields;
use super::inputs::{Refusal, give_nonce};
use super::layout::fragment;
use super::outcome::Done;
use super::parts::path;
use crate::handling::{Answer, Door, Path, Problem};

/// The form for a new post, with any fields that the query fills in.
pub async fn blank(door: Door, uri: Uri) -> Answer {
    let query = Fields::of_query(&uri);
    if query.get("nonce").is_none() {
        return give_nonce("/compose", &query);
    }
    show(Form::new(&door, query, None)?, None).await
}

/// The form for changing a post.
pub async fn filled(door: Door, Path(id): Path<PostId>) -> Answer {
    let report = door.call(GetPost(id)).await?;
    let refusal = PostAction::Edit
        .check(&report.post, report.may_have_gone_out)
        .err();
    let mut form = Form::new(&door, Fields::default(), Some(report.post))?;
    form.fields = form.stored_fields();
    show(form, refusal.map(|error| Problem::from(error).into())).await
}

pub async fn preview_new(door: Door, fields: Fields) -> Answer {
    preview(Form::new(&door, fields, None)?).await
}

pub async fn preview_edit(door: Door, Path(id): Path<PostId>, fields: Fields) -> Answer {
    let old = door.call(GetPost(id)).await?.post;
    preview(Form::new(&door, fields, Some(old))?).await
}

async fn preview(form: Form) -> Answer {
    let parts = ak::work_on(form.bytes_to_process(), move || {
        preview::Preview::of(&form).all()
    })
    .await?;
    Ok(fragment(StatusCode::OK, parts))
}

pub async fn queue(door: Door, fields: Fields) -> Answer {
    let mut form = Form::new(&door, fields, None)?;
    match submit(&door, &mut form).await {
        Ok(response) => Ok(response),
        Err(problem) => show(form, Some(problem.into())).await,
    }
}

/// Queues the form's posts, and leads to the page that shows them.
async fn submit(door: &Door, form: &mut Form) -> Answer {
    let mut request = form.request(form.overflow())?;
    // A key holds for one channel, so adding a channel and sending the form again posts only there.
    request.key = form.fields.key();
    let Queued::Stored(submitted) = door.call(QueuePosts(vec![request])).await? else {
        unreachable!("the form asks for no dry run");
    };
    if let Some(earlier) = submitted.iter().find(|post| !post.is_new)
        && !form.is_same_as(&earlier.post.given)?
    {
        return Err(refuse_second_post(form, &submitted));
    }
    let has_new_post = submitted.iter().any(|post| post.is_new);
    let done = if has_new_post {
        Done::Queued
    } else {
        Done::QueuedBefore
    };
    match &submitted[..] {
        [only] => done.on_page(&path("posts", &only.post.given.id)),
        several => done.on_page(&confirmation::address(several)),
    }
}

/// The user has gone Back or has lost an answer, and has then changed the form. They may mean a correction, so a second
/// post takes a second press.
fn refuse_second_post(form: &mut Form, submitted: &[Submitted]) -> Problem {
    let channels = |is_new: bool| {
        let posts = submitted.iter().filter(|post| post.is_new == is_new);
        posts
            .map(|post| post.post.given.target.channel.as_str())
            .collect::<Vec<_>>()
            .join(", ")
    };
    let mut detail = format!(
        "this form has already queued a post to {}, and that post stays as it is; you will find it under Posts. \
         To queue this there as a second post, press the button again",
        channels(false)
    );
    if submitted.iter().any(|post| post.is_new) {
        detail += &format!(
            ". It has just been queued to {}, so untick that first",
            channels(true)
        );
    }
    form.fields.set("nonce", new_nonce());
    Problem::new(StatusCode::CONFLICT, detail)
}

pub async fn save(door: Door, Path(id): Path<PostId>, mut fields: Fields) -> Answer {
    let old = match door.try_call(GetPost(id.clone())).await {
        Ok(report) => report.post,
        Err(Error::PostNotFound(_)) => {
            let detail =
                "that post has been removed; your text is still here, to queue as a new one";
            fields.forget_originals();
            fields.set("nonce", new_nonce());
            let gone = Problem::new(StatusCode::CONFLICT, detail);
            return show(Form::new(&door, fields, None)?, Some(gone.into())).await;
        }
        Err(error) => return Err(error.into()),
    };
    let seen = Revision::of_post(&old.given);
    let mut form = Form::new(&door, fields, Some(old))?;
    let current = form.stored_fields();
    if let Err(refusal) = Refusal::check_conflicts(&mut form.fields, &current) {
        return show(form, Some(refusal)).await;
    }
    match apply_edit(&door, id.clone(), seen, &form).await {
        Ok(done) => done.on_page(&path("posts", id)),
        Err(problem) => show(form, Some(problem.into())).await,
    }
}

async fn apply_edit(door: &Door, id: PostId, seen: Revision, form: &Form) -> Result<Done, Problem> {
    let edit = EditPost {
        id: id.clone(),
        edit: form.edit(form.overflow())?,
        seen: Some(seen),
    };
    door.call(edit).await?;
    if !form.requeues_failed_post() {
        return Ok(Done::Saved);
    }
    door.call(RetryPost(id)).await?;
    Ok(Done::SavedAndQueued)
}

/// Shows the form. After a `refusal` it is shown as it was sent, so that nothing typed is lost.
async fn show(form: Form, refusal: Option<Refusal>) -> Answer {
    Ok(ak::work_on(form.bytes_to_process(), move || {
        view::page(&form, refusal.as_ref())
    })
    .await?)
}
