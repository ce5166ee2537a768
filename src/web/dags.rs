//! The DAGs in the home's folder, and starting a job of one.

use ak::model::text::count;
use ak::requests::{
    CheckDag, DagReport, DagSource, GetDagDefaults, ListDags, Placement, PlotDag, PlotFormat,
    StartJob, StartJobOnce,
};
use http::Uri;
use maud::{Markup, html};

use super::action::new_nonce;
use super::fields::Fields;
use super::inputs::{self, give_nonce};
use super::layout::{Page, Section};
use super::outcome::Done;
use super::parts::{context_list, empty, graph_card, path, sentence, toned_badge};
use crate::handling::{Answer, Door, Path, Problem};

const MAX_NODES_DRAWN: u64 = 150;

pub async fn list(door: Door) -> Answer {
    let dags = door.call(ListDags).await?;
    let content = html! {
        .card {
            @if dags.is_empty() { (no_dags()) }
            ul.rows { @for dag in &dags { (row(dag)) } }
        }
    };
    Ok(Page::new(Section::Jobs, "Start a job").show(content))
}

pub fn no_dags() -> Markup {
    let hint = html! { "A file saved as " code { "dags/NAME.yaml" } " in the daemon’s home will show here." };
    empty("There is no DAG to run yet.", hint)
}

fn row(dag: &DagReport) -> Markup {
    html! {
        li {
            a.row href=(path("dags", &dag.name)) {
                span.what { (dag.name) }
                span.facts { @if dag.valid { (count(dag.nodes, "node")) } }
                (readiness(dag))
            }
        }
    }
}

fn readiness(dag: &DagReport) -> Markup {
    if !dag.valid {
        toned_badge("bad", "flawed")
    } else if dag.unmet.is_empty() {
        toned_badge("good", "ready")
    } else {
        toned_badge("bad", "cannot run")
    }
}

pub async fn show(door: Door, Path(name): Path<String>, uri: Uri) -> Answer {
    let query = Fields::of_query(&uri);
    if query.get("nonce").is_none() {
        return give_nonce(&path("dags", &name), &query);
    }
    form(&door, name, &query, None).await
}

async fn form(door: &Door, name: String, fields: &Fields, problem: Option<&Problem>) -> Answer {
    let dag = door.call(CheckDag(name.clone())).await?;
    let page = Page::new(Section::Jobs, format!("Start {name}"))
        .with_badge(readiness(&dag))
        .with_problem(problem);
    if let Some(flaws) = &dag.problem {
        return Ok(page.show(html! { pre.notice.bad { (flaws) } }));
    }
    let defaults = door.call(GetDagDefaults(name.clone())).await?;
    let mut drawing = None;
    if dag.nodes <= MAX_NODES_DRAWN {
        let plot = PlotDag {
            dag: DagSource::Named(name.clone()),
            format: PlotFormat::Svg,
        };
        drawing = Some(door.call(plot).await?.drawing);
    }
    Ok(page.show(html! {
        @for need in &dag.unmet { p.notice.bad { (sentence(need)) } }
        .side-by-side {
            form #start-form .card.padded.stack method="post" action=(path("dags", &name)) data-draft {
                (inputs::preamble(fields))
                (inputs::context_area(fields))
                @if let Some(list) = context_list(&defaults) {
                    p.hint { "A key that you leave out has its default:" }
                    (list)
                }
                .actions {
                    button.primary { "Start job" }
                    a.button.quiet href="/dags" data-discard { "Discard" }
                }
            }
            @if let Some(svg) = drawing { (graph_card(svg)) }
        }
    }))
}

pub async fn start(door: Door, Path(name): Path<String>, fields: Fields) -> Answer {
    match start_once(&door, &name, &fields).await {
        Ok(response) => Ok(response),
        Err(problem) => form(&door, name, &fields, Some(&problem)).await,
    }
}

async fn start_once(door: &Door, name: &str, fields: &Fields) -> Answer {
    let job = StartJob {
        dag: DagSource::Named(name.to_owned()),
        context: inputs::context(fields)?,
        placement: Placement::Here,
    };
    let key = format!("{name} {}", fields.key().unwrap_or_else(new_nonce));
    let started = door.call(StartJobOnce { job, key }).await?;
    let done = if started.is_new {
        Done::JobStarted
    } else {
        Done::JobStartedBefore
    };
    done.on_page(&path("jobs", started.id))
}
