//! Jobs as text for people.

use ak::model::clock::Moment;
use ak::model::job::{Job, JobRecord, Node, NodeStatus, ON_COMPLETE};
use ak::model::text::{excerpt, value_as_text, value_for_people};
use ak::model::when;
use jiff::tz::TimeZone;
use serde_json::json;

use crate::cli::Session;
use crate::cli::output::table;
use crate::failure::Result;

/// Past this many nodes, those that are done are only counted.
const MAX_ROWS: usize = 200;

pub fn job(job: &Job, say_where: bool, session: &Session) -> Result {
    let data = if session.out.json { json!(job) } else { json!(null) };
    session.out.answer("dag.job", data, || {
        let JobRecord { id, name, status, in_registry, created_at, completed_at, usage, .. } = &job.record;
        let took =
            completed_at.map(|at| format!(" after {}", when::in_words(at.after(*created_at)))).unwrap_or_default();
        let tokens =
            (!usage.is_zero()).then(|| format!(", {} tokens in and {} out", usage.input_tokens, usage.output_tokens));
        let place = if say_where && !in_registry { " It has left the registry; this is from history." } else { "" };
        let mut sections = vec![format!("Job {id} ({name}): {status}{took}{}.{place}", tokens.unwrap_or_default())];

        let nodes = job
            .nodes
            .iter()
            .map(|(name, node)| (name.as_str(), node))
            .chain(job.on_complete.iter().map(|node| (ON_COMPLETE, node)));
        let shown = nodes
            .filter(|(_, node)| job.nodes.len() <= MAX_ROWS || node.state.status != NodeStatus::Done)
            .take(MAX_ROWS);
        let header = ["NODE", "STATUS", "TRIES", "TOOK", "RESULT"].map(String::from);
        sections.push(table(std::iter::once(header).chain(shown.map(row))));
        sections.extend(
            (job.nodes.len() > MAX_ROWS)
                .then(|| format!("{} nodes are done; --json shows them all.", job.record.counts.done)),
        );

        let last = job.nodes.last().filter(|(_, node)| node.state.status == NodeStatus::Done);
        let last = last.and_then(|(name, _)| Some((name, job.result(name)?)));
        let is_cut = |(_, result): &(_, &serde_json::Value)| {
            let text = value_as_text(result);
            excerpt(&text, 70) != text
        };
        sections.extend(
            last.filter(is_cut).map(|(name, result)| format!("The result of {name}:\n{}", value_for_people(result))),
        );
        sections.extend(job.approvals().take(MAX_ROWS).map(|(task, message)| {
            format!("{task} waits for `ak dag approve {id} '{task}'` or `reject`:\n{}", value_for_people(message))
        }));
        sections.join("\n\n")
    })
}

fn row((name, Node { state, .. }): (&str, &Node)) -> [String; 5] {
    let took = state.ended_at.zip(state.started_at).map(|(end, start)| when::in_words(end.after(start)));
    let said = state.error.as_deref().map(Into::into).or(state.result.as_deref().map(value_as_text));
    [
        name.to_owned(),
        state.status.to_string(),
        state.attempts.to_string(),
        took.unwrap_or_default(),
        excerpt(&said.unwrap_or_default(), 70),
    ]
}

pub fn listing(jobs: &[JobRecord], zone: &TimeZone, session: &Session) -> String {
    if session.out.quiet {
        return jobs.iter().map(|job| &*job.id.0).collect::<Vec<_>>().join("\n");
    }
    if jobs.is_empty() {
        return "No jobs.".to_owned();
    }
    let rows = jobs.iter().map(|job| {
        let progress = format!("{}/{}", job.counts.done + job.counts.skipped, job.counts.total);
        [
            job.id.to_string(),
            excerpt(&job.name, 40),
            job.status.to_string(),
            progress,
            when::local(job.created_at, zone),
        ]
    });
    table(std::iter::once(["ID", "NAME", "STATUS", "NODES", "CREATED"].map(String::from)).chain(rows))
}
