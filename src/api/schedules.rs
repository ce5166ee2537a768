//! `/v1/schedules`.

use ak::messages::{GetSchedule, PageOfSchedules, Switch};
use ak::model::schedule::{Action, CatchUp, Definition, Overlap};
use ak::model::time::when;
use http::StatusCode;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::openapi::{Field, Type};
use super::problem::{Answer, Problem, json as answer, no_content};
use super::routes::{Call, Limit};
use super::{Api, posts};

pub const NEW: &[Field] = &[
    ("name!", Type::Name, "A schedule with this name is replaced"),
    ("cron!", Type::Text, "As in a crontab"),
    ("timezone", Type::Text, "Default: the config's"),
    (
        "catch_up",
        Type::Word(&["latest", "none", "all"]),
        "Which firings to make up for after downtime",
    ),
    (
        "channel",
        Type::Text,
        "With `body` and the other fields of a post",
    ),
    ("body", Type::Text, "The text to post"),
    (
        "dag",
        Type::Name,
        "Instead of a post: NAME, for dags/NAME.yaml in the home",
    ),
    ("context", Type::Object, "The job's context"),
    (
        "overlap",
        Type::Word(&["skip", "queue", "allow"]),
        "What to do when the last job has not ended",
    ),
];

pub const PAGE: &[Field] = &[
    ("after", Type::Text, "The next_after of the page before"),
    ("limit", Type::Limit, "How many at most"),
];

pub async fn put(api: &Api, call: Call) -> Answer {
    #[derive(Deserialize)]
    struct NewSchedule {
        name: String,
        cron: String,
        #[serde(alias = "tz")]
        timezone: Option<String>,
        #[serde(default)]
        catch_up: CatchUp,
        #[serde(default)]
        overlap: Overlap,
        dag: Option<String>,
        #[serde(default)]
        context: Map<String, Value>,
        #[serde(flatten)]
        post: Map<String, Value>,
    }
    let new: NewSchedule = call.json()?;
    let zone = api.ak.channels().settings.zone(new.timezone.as_deref())?;
    let action = if let Some(name) = new.dag {
        if !new.post.is_empty() {
            return Err(Problem::invalid(
                "give `dag` or the fields of a post, not both",
            ));
        }
        Action::Job {
            file: api.dags.get(&name).await?.path,
            context: new.context,
        }
    } else {
        if new.post.contains_key("key") {
            return Err(Problem::invalid("a recurring post cannot have a `key`"));
        }
        Action::Posts(posts::admit(api, new.post, call.body.len()).await?)
    };
    let definition = Definition {
        cron: new.cron,
        zone: when::zone_name(&zone).to_owned(),
        catch_up: new.catch_up,
        overlap: new.overlap,
        action,
        from_api: true,
    };
    let schedule = api.ak.put_schedule(new.name, definition).await?;
    answer(StatusCode::CREATED, schedule.to_json())
}

pub async fn list(api: &Api, call: Call) -> Answer {
    #[derive(Deserialize)]
    struct Page {
        #[serde(default)]
        after: String,
        #[serde(default)]
        limit: Limit,
    }
    let Page { after, limit } = call.query()?;
    let query = PageOfSchedules {
        after,
        limit: limit.0,
    };
    let page = api.ak.queue.send(query).await??;
    let mut shown = json!({ "schedules": [] });
    shown["schedules"] = page
        .schedules
        .into_iter()
        .map(|schedule| schedule.to_json())
        .collect();
    if let Some(name) = page.next_after {
        shown["next_after"] = name.into();
    }
    answer(StatusCode::OK, shown)
}

pub async fn show(api: &Api, call: Call) -> Answer {
    let (schedule, firings) = api.ak.queue.send(GetSchedule(call.name)).await??;
    let mut shown = schedule.to_json();
    shown["firings"] = json!(firings);
    answer(StatusCode::OK, shown)
}

async fn switch(api: &Api, call: Call, switch: Switch) -> Answer {
    let schedule = api.ak.switch_schedule(call.name, switch).await?;
    answer(StatusCode::OK, schedule.to_json())
}

pub async fn pause(api: &Api, call: Call) -> Answer {
    switch(api, call, Switch::Pause).await
}

pub async fn resume(api: &Api, call: Call) -> Answer {
    switch(api, call, Switch::Resume).await
}

pub async fn remove(api: &Api, call: Call) -> Answer {
    api.ak.switch_schedule(call.name, Switch::Remove).await?;
    no_content()
}

pub async fn trigger(api: &Api, call: Call) -> Answer {
    answer(StatusCode::OK, api.ak.trigger(&call.name).await?)
}
