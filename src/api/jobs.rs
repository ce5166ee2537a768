//! `/v1/jobs`.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use ak::dag::Dag;
use ak::dag::messages::{Among, Ask, CreateJob, FindJob, ListJobs, RetryJob, WaitForJob};
use ak::messages::ReadJobLog;
use ak::model::job::{JobId, Request};
use ak::model::text::check_name;
use http::StatusCode;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::Api;
use super::openapi::{Field, Type};
use super::problem::{Answer, Problem, json as answer};
use super::routes::{Call, Limit};

pub const LONGEST_WAIT: Duration = Duration::from_secs(120);

pub const NEW: &[Field] = &[
    ("dag!", Type::Name, "NAME, for dags/NAME.yaml in the home"),
    ("context", Type::Object, "Laid over the DAG's own"),
];
pub const WAIT: &[Field] = &[("wait", Type::Flag, "Answer when the job has ended, or after two minutes as it then is")];
pub const AFTER: &[Field] = &[("after", Type::Count, "The number of the last line that you have")];
pub const RETRY: &[Field] = &[("from", Type::Text, "Also do this node again, and all that is downstream of it")];
const NODE: Field = ("node!", Type::Text, "The node, or NODE[i] for an item");
pub const APPROVAL: &[Field] = &[NODE, ("message", Type::Text, "Use this instead of its message")];
pub const REJECTION: &[Field] = &[NODE, ("reason", Type::Text, "For the record")];
pub const SELECTION: &[Field] = &[
    ("history", Type::Flag, "Ended jobs, latest first"),
    ("name", Type::Text, "Only jobs of this DAG"),
    ("skip", Type::Count, "Leave out this many at the start"),
    ("limit", Type::Limit, "How many at most"),
];

/// When a file was last changed, and its length.
type Version = (SystemTime, u64);

/// The DAGs that callers may name. A file is parsed again when it changes.
pub struct Library {
    folder: PathBuf,
    parsed: RefCell<HashMap<PathBuf, (Version, Dag)>>,
}

impl Library {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, parsed: RefCell::default() }
    }

    pub fn get(&self, name: &str) -> Result<(PathBuf, Dag), Problem> {
        check_name(name).map_err(Problem::invalid)?;
        let path = self.folder.join(format!("{name}.yaml"));
        let version = path.metadata().and_then(|file| Ok((file.modified()?, file.len())));
        let version =
            version.map_err(|_| Problem::new(StatusCode::NOT_FOUND, format!("the home has no dags/{name}.yaml")))?;
        let mut parsed = self.parsed.borrow_mut();
        if parsed.get(&path).is_none_or(|(known, _)| *known != version) {
            parsed.insert(path.clone(), (version, Dag::from_file(&path)?.for_api_callers()));
        }
        let dag = parsed[&path].1.clone();
        Ok((path, dag))
    }
}

#[derive(Deserialize)]
struct Wait {
    #[serde(default)]
    wait: bool,
}

fn id(call: &Call) -> JobId {
    JobId(call.name.as_str().into())
}

/// The job once it has ended if that is asked for, and else with the status `otherwise` as it is now.
async fn tell(api: &Api, id: JobId, Wait { wait }: Wait, otherwise: StatusCode) -> Answer {
    if wait && let Ok(ended) = tokio::time::timeout(LONGEST_WAIT, api.ak.registry.send(WaitForJob(id.clone()))).await {
        return answer(StatusCode::OK, ended??);
    }
    answer(otherwise, api.ak.registry.send(FindJob(id)).await??)
}

pub async fn create(api: &Api, call: Call) -> Answer {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct NewJob {
        dag: String,
        #[serde(default)]
        context: Map<String, Value>,
    }
    let (NewJob { dag, context }, wait) = (call.json()?, call.query()?);
    let id = api.ak.registry.send(CreateJob { context, ..CreateJob::new(api.dags.get(&dag)?.1) }).await??;
    tell(api, id, wait, StatusCode::CREATED).await
}

pub async fn show(api: &Api, call: Call) -> Answer {
    tell(api, id(&call), call.query()?, StatusCode::OK).await
}

pub async fn list(api: &Api, call: Call) -> Answer {
    #[derive(Deserialize)]
    struct Selection {
        #[serde(default)]
        history: bool,
        name: Option<String>,
        #[serde(default)]
        skip: u32,
        #[serde(default)]
        limit: Limit,
    }
    let Selection { history, name, skip, limit } = call.query()?;
    let (among, limit) = (if history { Among::History } else { Among::Registry }, Some(limit.0));
    let jobs =
        api.ak.registry.send(ListJobs { among, name, skip: skip as usize, limit, ..ListJobs::default() }).await??;
    answer(StatusCode::OK, json!({ "jobs": jobs }))
}

pub async fn logs(api: &Api, call: Call) -> Answer {
    #[derive(Deserialize)]
    struct After {
        #[serde(default)]
        after: u32,
    }
    let (_, lines) =
        api.ak.queue.send(ReadJobLog { id: id(&call), after: call.query::<After>()?.after.into() }).await??;
    answer(StatusCode::OK, json!({ "lines": lines }))
}

pub async fn retry(api: &Api, call: Call) -> Answer {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct From {
        from: Option<String>,
    }
    api.ak.registry.send(RetryJob { id: id(&call), from: call.json::<From>()?.from, dag: None }).await??;
    show(api, call).await
}

async fn ask(api: &Api, call: &Call, request: Request) -> Answer {
    answer(StatusCode::OK, api.ak.registry.send(Ask(id(call), request)).await??)
}

pub async fn stop(api: &Api, call: Call) -> Answer {
    ask(api, &call, Request::Stop).await
}

pub async fn cancel(api: &Api, call: Call) -> Answer {
    ask(api, &call, Request::Cancel).await
}

pub async fn remove(api: &Api, call: Call) -> Answer {
    ask(api, &call, Request::Remove).await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Decision {
    node: String,
    message: Option<String>,
    reason: Option<String>,
}

pub async fn approve(api: &Api, call: Call) -> Answer {
    let Decision { node, message, .. } = call.json()?;
    ask(api, &call, Request::Approve { task: node.as_str().into(), message }).await
}

pub async fn reject(api: &Api, call: Call) -> Answer {
    let Decision { node, reason, .. } = call.json()?;
    ask(api, &call, Request::Reject { task: node.as_str().into(), reason }).await
}
