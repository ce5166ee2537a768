//! Writing a post or changing one, with a preview.

mod form;
mod view;

use ak::model::post::{Post, PostId};
use ak::requests::{EditPost, GetPost, QueuePosts, Queued};
use http::{StatusCode, Uri};

use self::form::Form;
use super::fields::Fields;
use super::layout::{fragment, go_to};
use super::parts::path;
use crate::handling::{Answer, Door, Path, Problem};

/// The form for a new post, with any fields that the query fills in.
pub async fn blank(door: Door, uri: Uri) -> Answer {
    let form = Form::new(&door, Fields::of_query(&uri), None)?;
    show(form, None).await
}

/// The form for changing a post.
pub async fn filled(door: Door, Path(id): Path<PostId>) -> Answer {
    let old = door.call(GetPost(id)).await?.post;
    let mut form = Form::new(&door, Fields::default(), Some(old))?;
    form.prefill();
    show(form, None).await
}

pub async fn preview_new(door: Door, fields: Fields) -> Answer {
    preview(Form::new(&door, fields, None)?).await
}

pub async fn preview_edit(door: Door, Path(id): Path<PostId>, fields: Fields) -> Answer {
    let old = door.call(GetPost(id)).await?.post;
    preview(Form::new(&door, fields, Some(old))?).await
}

async fn preview(form: Form) -> Answer {
    let preview = ak::work_on(form.bytes_to_process(), move || view::preview(&form)).await?;
    Ok(fragment(StatusCode::OK, preview))
}

pub async fn queue(door: Door, fields: Fields) -> Answer {
    let form = Form::new(&door, fields, None)?;
    match submit(&door, &form).await {
        Ok(next) => go_to(&next),
        Err(problem) => show(form, Some(problem)).await,
    }
}

/// Queues the form's posts, and returns the page that shows them.
async fn submit(door: &Door, form: &Form) -> Result<String, Problem> {
    let mut request = form.request(form.overflow())?;
    // The key is a hash of the form, nonce included, so that a second click adds no second post.
    if form.fields.get("nonce").is_some() {
        request.key = Some(format!("form-{:x}", form.fields.fingerprint()));
    }
    let Queued::Stored(submitted) = door.call(QueuePosts(vec![request])).await? else {
        unreachable!("the form asks for no dry run");
    };
    let first = &submitted[0].post.given;
    if submitted.len() == 1 {
        Ok(path("posts", &first.id))
    } else {
        Ok(form.times.format(first.scheduled_at, "/posts?day=%F"))
    }
}

pub async fn save(door: Door, Path(id): Path<PostId>, fields: Fields) -> Answer {
    let Ok(old) = door.call(GetPost(id.clone())).await else {
        let gone = Problem::new(
            StatusCode::CONFLICT,
            "that post cannot be found any more; your text is below, to queue as a new one",
        );
        return show(Form::new(&door, fields, None)?, Some(gone)).await;
    };
    let form = Form::new(&door, fields, Some(old.post))?;
    match apply_edit(&door, id, &form).await {
        Ok(post) => go_to(&path("posts", post.given.id)),
        Err(problem) => show(form, Some(problem)).await,
    }
}

async fn apply_edit(door: &Door, id: PostId, form: &Form) -> Result<Post, Problem> {
    let edit = form.edit(form.overflow())?;
    door.call(EditPost { id, edit }).await
}

/// Shows the form. After a `problem` it is shown as it was sent, so that nothing typed is lost.
async fn show(form: Form, problem: Option<Problem>) -> Answer {
    Ok(ak::work_on(form.bytes_to_process(), move || view::page(&form, problem)).await?)
}
