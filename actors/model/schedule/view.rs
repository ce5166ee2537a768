//! A schedule and its firings as JSON, for `--json` and the API.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

use super::{Action, CatchUp, Fired, Firing, Overlap, Schedule};
use crate::model::job::JobId;
use crate::model::post::PostId;
use crate::model::secret::hide_credentials_in_json;

/// A recurring schedule. It has `channels` and `body`, or else `dag`, `context` and `overlap`.
#[derive(Clone, Debug, Serialize, ToSchema)]
#[schema(as = Schedule)]
pub struct ScheduleView {
    pub name: String,
    pub cron: String,
    pub timezone: String,
    /// Its expression in words.
    pub description: String,
    pub paused: bool,
    /// Its next firings.
    pub next: Vec<Timestamp>,
    pub catch_up: CatchUp,
    /// What keeps going wrong, and what to do about it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub channels: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<String>,
    /// The path of the DAG's file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dag: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<BTreeMap<String, Value>>)]
    pub context: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overlap: Option<Overlap>,
    /// Its latest firings, oldest first, where one schedule is shown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub firings: Option<Vec<FiringView>>,
}

impl From<&Schedule> for ScheduleView {
    fn from(schedule: &Schedule) -> Self {
        let definition = &schedule.definition;
        let mut view = Self {
            name: schedule.name.clone(),
            cron: definition.cron.clone(),
            timezone: definition.zone.clone(),
            description: schedule.description(),
            paused: schedule.next_at.is_none(),
            next: schedule.next_firings(),
            catch_up: definition.catch_up,
            problem: schedule.problem().map(|problem| format!("it {problem}")),
            channels: None,
            body: None,
            dag: None,
            context: None,
            overlap: None,
            firings: None,
        };
        match &definition.action {
            Action::Posts(posts) => {
                view.channels = Some(definition.action.channels().map(String::from).collect());
                view.body = posts.first().map(|post| post.content.body.clone());
            }
            Action::Job { file, context } => {
                let mut context = Value::Object(context.clone());
                hide_credentials_in_json(&mut context);
                view.dag = Some(file.to_string_lossy().into_owned());
                view.context = Some(context);
                view.overlap = Some(definition.overlap);
            }
        }
        view
    }
}

/// What came of one of a schedule's times.
#[derive(Clone, Debug, Serialize, ToSchema)]
#[schema(as = Firing)]
pub struct FiringView {
    pub at: Timestamp,
    /// `posted`, `started`, `queued`, `overlapped`, `missed`, `failed`, `rewound`, `repeated` or `dropped`.
    pub outcome: &'static str,
    /// The posts that it queued.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ids: Option<Vec<PostId>>,
    /// The job that it started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<JobId>,
    /// How many firings were missed or dropped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The time that the schedule waited for before the clock went back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<Timestamp>,
}

impl From<Firing> for FiringView {
    fn from(firing: Firing) -> Self {
        let mut view = Self {
            at: firing.at,
            outcome: (&firing.outcome).into(),
            ids: None,
            id: None,
            count: None,
            error: None,
            from: None,
        };
        match firing.outcome {
            Fired::Posted { ids } => view.ids = Some(ids),
            Fired::Started { id } => view.id = Some(id),
            Fired::Missed { count } | Fired::Dropped { count } => view.count = Some(count),
            Fired::Failed { error } => view.error = Some(error),
            Fired::Rewound { from } => view.from = Some(from),
            Fired::Queued | Fired::Overlapped | Fired::Repeated => {}
        }
        view
    }
}
