//! Adding a schedule or changing one.

mod meaning;
mod view;

use ak::model::schedule::Schedule;
use ak::requests::{AddNewSchedule, EditSchedule, GetSchedule, ListDags};
use http::{StatusCode, Uri};

use self::view::Form;
use super::fields::Fields;
use super::inputs::Refusal;
use super::layout::fragment;
use super::outcome::Done;
use super::parts::path;
use super::times::Times;
use crate::handling::{Answer, Door, Path, Problem};

pub async fn blank(door: Door, uri: Uri) -> Answer {
    show(&door, Fields::of_query(&uri), None, None).await
}

pub async fn filled(door: Door, Path(name): Path<String>) -> Answer {
    let old = door.call(GetSchedule(name)).await?.schedule;
    show(&door, meaning::stored_fields(&old), Some(old), None).await
}

pub async fn preview(door: Door, fields: Fields) -> Answer {
    Ok(fragment(
        StatusCode::OK,
        view::firings(&fields, &Times::new(&door)?),
    ))
}

pub async fn add(door: Door, fields: Fields) -> Answer {
    let added: Result<Schedule, Problem> = match meaning::request(&fields) {
        Ok(request) => door.call(AddNewSchedule(request)).await,
        Err(problem) => Err(problem),
    };
    match added {
        Ok(schedule) => Done::ScheduleAdded.on_page(&path("schedules", schedule.name)),
        Err(problem) => show(&door, fields, None, Some(problem.into())).await,
    }
}

pub async fn save(door: Door, Path(name): Path<String>, mut fields: Fields) -> Answer {
    let old = door.call(GetSchedule(name)).await?.schedule;
    match apply_edit(&door, &old, &mut fields).await {
        Ok(()) => Done::Saved.on_page(&path("schedules", &old.name)),
        Err(refusal) => show(&door, fields, Some(old), Some(refusal)).await,
    }
}

async fn apply_edit(door: &Door, old: &Schedule, fields: &mut Fields) -> Result<(), Refusal> {
    Refusal::check_conflicts(fields, &meaning::stored_fields(old))?;
    let edit = EditSchedule {
        name: old.name.clone(),
        edit: meaning::edit(fields)?,
        seen: old.definition.revision(),
    };
    door.call(edit).await?;
    Ok(())
}

/// Shows the form. After a `refusal` it is shown as it was sent, so that nothing typed is lost.
async fn show(
    door: &Door,
    fields: Fields,
    old: Option<Schedule>,
    refusal: Option<Refusal>,
) -> Answer {
    let mut dags = Vec::new();
    if old.is_none() && meaning::runs_a_job(&fields) {
        dags = door.call(ListDags).await?;
    }
    let form = Form {
        fields,
        old,
        dags,
        channels: door.channels(),
        times: Times::new(door)?,
    };
    Ok(form.page(refusal.as_ref()))
}
