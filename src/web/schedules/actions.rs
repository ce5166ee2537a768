//! Pausing, resuming, firing and removing a schedule.

use ak::Error;
use ak::model::schedule::{Fired, Schedule};
use ak::model::text::count;
use ak::requests::{GetSchedule, PauseSchedule, RemoveSchedule, ResumeSchedule, TriggerSchedule};
use maud::{Markup, html};

use crate::handling::{Answer, Door, Path, Problem};
use crate::web::action::Action;
use crate::web::fields::Fields;
use crate::web::outcome::Done;
use crate::web::parts::path;

pub fn buttons(schedule: &Schedule) -> Markup {
    let here = path("schedules", &schedule.name);
    let revision = schedule.definition.revision();
    let pause = Action::new("Pause", &here, "pause");
    html! {
        .actions {
            @if schedule.next_at.is_none() {
                (Action::new("Resume", &here, "resume").button())
            } @else if schedule.queued > 0 {
                @let queued = count(schedule.queued.into(), "queued firing");
                (pause.confirmed(&format!("Pausing drops the schedule’s {queued}.")))
            } @else {
                (pause.button())
            }
            (Action::new("Fire now", &here, "trigger").seen(revision).button())
            @if schedule.unreadable.is_none() { a.button href={ (here) "/edit" } { "Edit" } }
            (Action::new("Remove", &here, "remove")
                .seen(revision)
                .confirmed("The schedule and the record of its firings will be removed. What it has queued stays."))
        }
    }
}

pub async fn pause(door: Door, Path(name): Path<String>) -> Answer {
    let here = path("schedules", &name);
    door.call(PauseSchedule(name)).await?;
    Done::Paused.on_page(&here)
}

pub async fn resume(door: Door, Path(name): Path<String>) -> Answer {
    let here = path("schedules", &name);
    door.call(ResumeSchedule(name)).await?;
    Done::Resumed.on_page(&here)
}

pub async fn trigger(door: Door, Path(name): Path<String>, fields: Fields) -> Answer {
    let here = path("schedules", &name);
    let trigger = TriggerSchedule {
        name,
        key: fields.key(),
        seen: fields.seen()?,
    };
    let done = match door.call(trigger).await?.outcome {
        Fired::Queued => Done::FiringQueued,
        Fired::Overlapped => Done::FiringSkipped,
        Fired::Failed { error } => {
            return Err(Problem::invalid(format!("the firing failed: {error}")));
        }
        _ => Done::Fired,
    };
    done.on_page(&here)
}

pub async fn remove(door: Door, Path(name): Path<String>, fields: Fields) -> Answer {
    if let Ok(report) = door.try_call(GetSchedule(name.clone())).await
        && fields.is_out_of_date(report.schedule.definition.revision())?
    {
        return Done::Changed.on_page(&path("schedules", &name));
    }
    match door.try_call(RemoveSchedule(name)).await {
        Ok(_) => Done::ScheduleRemoved.on_page("/schedules"),
        Err(Error::ScheduleNotFound { .. }) => Done::Gone.on_page("/schedules"),
        Err(error) => Err(error.into()),
    }
}
