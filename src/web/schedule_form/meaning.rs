//! What the fields of the form mean, as a new schedule or as an edit.

use std::str::FromStr;

use ak::model::request::{Format, Names};
use ak::model::schedule::{Action, Schedule, ScheduleView};
use ak::model::text::value_for_people;
use ak::requests::{DagFile, PostRequest, ScheduleEdit, ScheduleRequest, ScheduledWork};

use crate::handling::Problem;
use crate::web::fields::Fields;
use crate::web::inputs;

pub fn runs_a_job(fields: &Fields) -> bool {
    fields.text("work") == "job"
}

/// The fields as `schedule` has them now.
pub fn stored_fields(schedule: &Schedule) -> Fields {
    let definition = &schedule.definition;
    let mut fields = Fields::default();
    fields.prefill("cron", &definition.cron);
    fields.prefill("timezone", &definition.zone);
    fields.prefill("catch_up", definition.catch_up.to_string());
    match &definition.action {
        Action::Posts(posts) => {
            let content = posts
                .first()
                .map(|post| post.content.clone())
                .unwrap_or_default();
            fields.prefill_all("channel", definition.action.channels().map(str::to_owned));
            fields.prefill("title", content.details.title.unwrap_or_default());
            fields.prefill("body", content.body);
            fields.prefill("split", inputs::tick_value(content.details.split));
        }
        Action::Job { .. } => {
            // The view has the context with its credentials masked.
            let context = ScheduleView::from(schedule).context.unwrap_or_default();
            fields.set("work", "job");
            fields.prefill("context", value_for_people(&context));
            fields.prefill("overlap", definition.overlap.to_string());
        }
    }
    fields
}

fn choice<T: FromStr>(fields: &Fields, name: &str) -> Result<Option<T>, Problem> {
    let choice = fields.get(name).map(str::parse).transpose();
    choice.map_err(|_| Problem::invalid(format!("that is not one of the choices for `{name}`")))
}

fn chosen_channels(fields: &Fields) -> Result<Vec<String>, Problem> {
    let names: Vec<String> = fields.all("channel").map(str::to_owned).collect();
    if names.is_empty() {
        Err(Problem::invalid("choose a channel"))
    } else {
        Ok(names)
    }
}

pub fn request(fields: &Fields) -> Result<ScheduleRequest, Problem> {
    let work = if runs_a_job(fields) {
        ScheduledWork::Job {
            dag: DagFile::Named(fields.text("dag").to_owned()),
            context: inputs::context(fields)?,
        }
    } else {
        ScheduledWork::Post(Box::new(PostRequest {
            channel: Names(chosen_channels(fields)?),
            body: fields.get("body").map(str::to_owned),
            title: fields.get("title").map(str::to_owned),
            format: fields.is_ticked("plain").then_some(Format::Plain),
            overflow: Some(inputs::overflow(fields)),
            ..PostRequest::default()
        }))
    };
    Ok(ScheduleRequest {
        name: fields.text("name").trim().to_owned(),
        cron: fields.text("cron").trim().to_owned(),
        timezone: fields.get("timezone").map(str::to_owned),
        catch_up: choice(fields, "catch_up")?.unwrap_or_default(),
        overlap: choice(fields, "overlap")?.unwrap_or_default(),
        work,
        dry_run: false,
    })
}

/// An edit of only the fields that were touched, so that it undoes no one else's change.
pub fn edit(fields: &Fields) -> Result<ScheduleEdit, Problem> {
    let mut edit = ScheduleEdit {
        cron: fields.edited("cron").map(|cron| cron.trim().to_owned()),
        timezone: fields.edited("timezone"),
        title: fields.edited("title"),
        body: fields.edited("body"),
        ..ScheduleEdit::default()
    };
    if fields.is_edited("catch_up") {
        edit.catch_up = choice(fields, "catch_up")?;
    }
    if fields.is_edited("overlap") {
        edit.overlap = choice(fields, "overlap")?;
    }
    if fields.is_edited("channel") {
        edit.channels = Some(chosen_channels(fields)?);
    }
    if fields.is_edited("split") {
        edit.overflow = Some(inputs::overflow(fields));
    }
    if fields.is_edited("context") {
        edit.context = Some(inputs::context(fields)?);
    }
    Ok(edit)
}
