//! Checking, listing and drawing DAGs.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::dag::{Dag, plot};
use crate::messages::LoadJob;
use crate::model::channel::Channels;
use crate::model::error::{Error, Result};
use crate::model::job::{Job, JobId, Spec, without_credentials};
use crate::model::json::Json;
use crate::service::workers::on_another_thread;
use crate::service::{Caller, Request, Service};

/// Which DAG a request means.
#[derive(Clone, Debug)]
pub enum DagSource {
    /// The file `dags/NAME.yaml` in the home.
    Named(String),
    /// Any DAG. Since it can run commands, only a local caller may give one.
    Given(Dag),
}

impl Service {
    /// Reads and checks the DAG that `caller` names.
    pub(super) async fn load_dag(&self, source: DagSource, caller: Caller) -> Result<Dag> {
        match source {
            DagSource::Named(name) => self.dags.get(&name).await,
            DagSource::Given(dag) => {
                caller.must_be_local("bring a DAG of its own")?;
                Ok(dag)
            }
        }
    }
}

/// Whether a DAG is sound, and can run here.
#[derive(Clone, Debug, Serialize, ToSchema)]
#[schema(as = Dag)]
pub struct DagReport {
    pub name: String,
    /// How many nodes it has.
    pub nodes: u64,
    pub valid: bool,
    /// What this process lacks to run it, such as a secret or a channel.
    pub unmet: Vec<String>,
    /// Its flaws with their lines, if it is not valid.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

impl DagReport {
    /// The report on a DAG that has been read. It needs no store.
    pub fn of(dag: &Dag, channels: &Channels) -> Self {
        Self {
            name: dag.spec().name.clone(),
            nodes: dag.spec().nodes.len() as u64,
            valid: true,
            unmet: dag.unmet_needs(channels),
            problem: None,
        }
    }
}

/// Check the DAG of this name in the home's `dags` folder. A flawed one gives a report too.
#[derive(Debug)]
pub struct CheckDag(pub String);

impl Request for CheckDag {
    type Reply = DagReport;

    async fn run(self, ak: &Service, _: Caller) -> Result<DagReport> {
        let Self(name) = self;
        // The report has the name that starts the DAG, which need not be the one inside the file.
        match ak.dags.get(&name).await {
            Ok(dag) => Ok(DagReport {
                name,
                ..DagReport::of(&dag, &ak.channels())
            }),
            Err(error @ (Error::BadName(_) | Error::DagNotFound(_))) => Err(error),
            Err(error) => Ok(DagReport {
                name,
                nodes: 0,
                valid: false,
                unmet: Vec::new(),
                problem: Some(error.to_string()),
            }),
        }
    }
}

/// Show the context that the DAG of this name gives a job by default, without credentials.
#[derive(Debug)]
pub struct GetDagDefaults(pub String);

impl Request for GetDagDefaults {
    type Reply = Json;

    async fn run(self, ak: &Service, _: Caller) -> Result<Json> {
        let dag = ak.dags.get(&self.0).await?;
        Ok(without_credentials(&Json::of(&dag.spec().context)).unwrap_or_default())
    }
}

/// Check every DAG in the home's `dags` folder.
#[derive(Debug)]
pub struct ListDags;

impl Request for ListDags {
    type Reply = Vec<DagReport>;

    async fn run(self, ak: &Service, caller: Caller) -> Result<Self::Reply> {
        let mut reports = Vec::new();
        for name in ak.dags.names()? {
            match CheckDag(name).run(ak, caller).await {
                Ok(report) => reports.push(report),
                // The file has just been removed, or is a link that leads nowhere.
                Err(Error::DagNotFound(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(reports)
    }
}

/// The language of a drawing.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    Serialize,
    Deserialize,
    ToSchema,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum PlotFormat {
    #[default]
    Mermaid,
    Svg,
}

/// A drawing of a DAG.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Plot {
    pub format: PlotFormat,
    pub drawing: String,
}

impl Plot {
    /// Draws `spec`, with the states of the nodes if there is a `job`. It needs no store.
    pub fn of(spec: &Spec, job: Option<&Job>, format: PlotFormat) -> Result<Self> {
        let drawing = match format {
            PlotFormat::Mermaid => plot::mermaid(spec, job)?,
            PlotFormat::Svg => plot::svg(spec, job)?,
        };
        Ok(Self { format, drawing })
    }
}

/// Draw a DAG.
#[derive(Debug)]
pub struct PlotDag {
    pub dag: DagSource,
    pub format: PlotFormat,
}

impl Request for PlotDag {
    type Reply = Plot;

    async fn run(self, ak: &Service, caller: Caller) -> Result<Plot> {
        let dag = ak.load_dag(self.dag, caller).await?;
        on_another_thread(move || Plot::of(dag.spec(), None, self.format)).await?
    }
}

/// Draw a job, with the states of its nodes.
#[derive(Debug)]
pub struct PlotJob {
    pub id: JobId,
    pub format: PlotFormat,
}

impl Request for PlotJob {
    type Reply = Plot;

    async fn run(self, ak: &Service, _: Caller) -> Result<Plot> {
        let stored = ak.queue.send(LoadJob(self.id)).await??;
        let draw = move || {
            let spec = stored.spec.clone();
            Plot::of(&spec, Some(&Job::from(stored)), self.format)
        };
        on_another_thread(draw).await?
    }
}
