//! `ak dag status`, and jobs as text for people.

use ak::Caller::Local;
use ak::model::job::{Job, JobId, JobRecord, Node, NodeStatus, ON_COMPLETE};
use ak::model::text::excerpt;
use ak::model::time::clock::Moment;
use ak::model::time::when;
use ak::requests::GetJob;

use crate::cli::Session;
use crate::cli::output::table;
use crate::failure::Result;

/// Past this many nodes, those that are done are only counted.
const MAX_ROWS: usize = 200;
const CELL_CHARS: usize = 70;

pub async fn run(id: JobId, session: &Session) -> Result {
    let ak = session.open().await?;
    let job = ak.call(Local, GetJob(id)).await?;
    let mut headline = headline(&job.record);
    if !job.record.in_registry {
        headline += " It has left the registry; this is from history.";
    }
    session
        .out
        .answer("dag.job", &job, || describe(&job, headline))
}

/// Prints a job that this command has followed to its end.
pub fn print_ended(job: &Job, session: &Session) -> Result {
    session.out.made("dag.job", job, &job.record.id.0, || {
        describe(job, headline(&job.record))
    })
}

fn headline(job: &JobRecord) -> String {
    let mut text = format!("Job {} ({}): {}", job.id, job.name, job.status);
    if let Some(end) = job.completed_at {
        text += &format!(" after {}", when::in_words(end.after(job.created_at)));
    }
    let usage = &job.usage;
    if !usage.is_zero() {
        text += &format!(
            ", {} tokens in and {} out",
            usage.input_tokens, usage.output_tokens
        );
    }
    text + "."
}

fn describe(job: &Job, headline: String) -> String {
    let record = &job.record;
    let mut sections = vec![headline];
    if let Some(error) = &record.error {
        sections.push(format!("It failed as a whole: {error}"));
    }
    if let Some(reason) = &record.parked {
        sections.push(format!("It waits for {reason}."));
    }
    sections.push(node_table(job));
    if job.nodes.len() > MAX_ROWS {
        let done = record.counts.done;
        sections.push(format!("{done} nodes are done; --json shows them all."));
    }
    if let Some(result) = last_result_in_full(job) {
        sections.push(result);
    }
    for (task, message) in job.approvals().take(MAX_ROWS) {
        sections.push(format!(
            "{task} waits for `ak dag approve {} '{task}'` or `reject`:\n{}",
            record.id,
            message.for_people()
        ));
    }
    sections.join("\n\n")
}

fn node_table(job: &Job) -> String {
    let mut nodes: Vec<(&str, &Node)> = job
        .nodes
        .iter()
        .map(|(name, node)| (name.as_str(), node))
        .collect();
    if let Some(node) = &job.on_complete {
        nodes.push((ON_COMPLETE, node));
    }
    if job.nodes.len() > MAX_ROWS {
        nodes.retain(|(_, node)| node.state.status != NodeStatus::Done);
    }
    let mut rows = vec![["NODE", "STATUS", "TRIES", "TOOK", "RESULT"].map(String::from)];
    for (name, node) in nodes.into_iter().take(MAX_ROWS) {
        rows.push(node_row(name, node));
    }
    table(rows)
}

fn node_row(name: &str, node: &Node) -> [String; 5] {
    let state = &node.state;
    let took = match (state.started_at, state.ended_at) {
        (Some(start), Some(end)) => when::in_words(end.after(start)),
        _ => String::new(),
    };
    let error_or_result = match (&state.error, &state.result) {
        (Some(error), _) => excerpt(error, CELL_CHARS),
        (None, Some(result)) => excerpt(&result.preview(CELL_CHARS), CELL_CHARS),
        (None, None) => String::new(),
    };
    [
        name.to_owned(),
        state.status.to_string(),
        state.attempts.to_string(),
        took,
        error_or_result,
    ]
}

/// The result of the last node, if its cell in the table cannot show it as it is.
fn last_result_in_full(job: &Job) -> Option<String> {
    let (name, node) = job.nodes.last()?;
    if node.state.status != NodeStatus::Done {
        return None;
    }
    let result = node.state.result.as_ref()?;
    let preview = result.preview(CELL_CHARS);
    let fits_its_cell = excerpt(&preview, CELL_CHARS) == preview;
    if fits_its_cell {
        return None;
    }
    Some(format!("The result of {name}:\n{}", result.for_people()))
}
