//! The body that adds a schedule. It is one flat object, with the schedule's own fields and those of a post.

use ak::model::schedule::{CatchUp, Overlap};
use ak::model::text::{excerpt, suggest};
use ak::requests::{DagFile, PostRequest, ScheduleRequest, ScheduledWork};
use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use utoipa::openapi::{Object, RefOr, Schema};
use utoipa::{PartialSchema, ToSchema};

use crate::handling::{Problem, parse_json};

/// The fields of a post that a recurring one cannot have.
const ONE_TIME_FIELDS: [&str; 6] = [
    "scheduled_at",
    "date",
    "time",
    "allow_past",
    "expires_at",
    "key",
];

pub struct NewSchedule(pub ScheduleRequest);

/// A schedule that queues a post, or that starts the job `dag`.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct OwnFields {
    /// A schedule that has this name is replaced.
    name: String,
    /// As in a crontab, such as `0 9 * * mon` or `@daily`.
    cron: String,
    /// The zone of `cron`. The default is the config's, or else the system's.
    #[serde(alias = "tz")]
    timezone: Option<String>,
    #[serde(default)]
    catch_up: CatchUp,
    /// Starts `dags/NAME.yaml` in the home, instead of posting.
    dag: Option<String>,
    /// The job's context.
    #[serde(default, deserialize_with = "ak::model::request::context")]
    #[schema(value_type = Option<HashMap<String, Value>>)]
    context: Option<Map<String, Value>>,
    /// What to do when the last job has not ended. It goes only with `dag`.
    overlap: Option<Overlap>,
    /// Checks the schedule and shows it, but stores nothing.
    #[serde(default)]
    dry_run: bool,
}

type Fields<'a> = IndexMap<String, &'a RawValue>;

impl NewSchedule {
    pub fn parse(body: &[u8]) -> Result<Self, Problem> {
        let own_names = object_schema::<OwnFields>().properties;
        let (own, post): (Fields<'_>, Fields<'_>) = parse_json::<Fields<'_>>(body)?
            .into_iter()
            .partition(|(name, _)| own_names.contains_key(name) || name == "tz");
        check_names(&post)?;
        let own: OwnFields = parse_fields(&own)?;
        let work = match own.dag {
            Some(name) if post.is_empty() => ScheduledWork::Job {
                dag: DagFile::Named(name),
                context: own.context.unwrap_or_default(),
            },
            None if own.context.is_none() && own.overlap.is_none() => {
                ScheduledWork::Post(parse_fields(&post)?)
            }
            Some(_) | None => {
                return Err(Problem::invalid(
                    "give `dag` with its `context` and `overlap`, or the fields of a post, not both",
                ));
            }
        };
        Ok(Self(ScheduleRequest {
            name: own.name,
            cron: own.cron,
            timezone: own.timezone,
            catch_up: own.catch_up,
            overlap: own.overlap.unwrap_or_default(),
            work,
            dry_run: own.dry_run,
        }))
    }
}

/// Refuses a field that neither a schedule nor a post has, with a suggestion from both.
fn check_names(fields: &Fields<'_>) -> Result<(), Problem> {
    let schema = object_schema::<NewSchedule>();
    let known: Vec<&str> = schema.properties.keys().map(String::as_str).collect();
    for name in fields.keys() {
        if !known.contains(&name.as_str()) && !ONE_TIME_FIELDS.contains(&name.as_str()) {
            let name = excerpt(name, 60);
            return Err(Problem::invalid(format!(
                "unknown key `{name}`; {}",
                suggest(&name, &known)
            )));
        }
    }
    Ok(())
}

fn parse_fields<T: DeserializeOwned>(fields: &Fields<'_>) -> Result<T, Problem> {
    parse_json(&serde_json::to_vec(fields).map_err(Problem::invalid)?)
}

fn object_schema<T: PartialSchema>() -> Object {
    match T::schema() {
        RefOr::T(Schema::Object(object)) => object,
        _ => unreachable!("the schema of a struct is an object"),
    }
}

impl PartialSchema for NewSchedule {
    fn schema() -> RefOr<Schema> {
        let mut schema = object_schema::<OwnFields>();
        for (name, property) in object_schema::<PostRequest>().properties {
            if !ONE_TIME_FIELDS.contains(&name.as_str()) {
                schema.properties.entry(name).or_insert(property);
            }
        }
        Schema::Object(schema).into()
    }
}

impl ToSchema for NewSchedule {
    fn schemas(schemas: &mut Vec<(String, RefOr<Schema>)>) {
        OwnFields::schemas(schemas);
        PostRequest::schemas(schemas);
    }
}
