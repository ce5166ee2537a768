//! A job's nodes, each with a bar for when it ran, and with its result or its errors.

use std::ops::Range;

use ak::model::job::{Job, Node, NodeStatus, ON_COMPLETE};
use ak::model::json::Json;
use ak::model::text::split::{Unit, truncate};
use ak::model::time::clock::Moment;
use ak::model::time::when::in_words;
use jiff::Timestamp;
use maud::{Markup, html};

use super::MAX_NODES;
use crate::web::parts::{badge, number};
use crate::web::plots::percent;

const MAX_ITEM_ERRORS: usize = 10;
const RESULT_CHARS: usize = 10_000;
/// A larger result is not indented, because that would mean parsing all of it.
const MAX_INDENTED_BYTES: usize = 64 << 10;
/// A bar is at least this fraction of the timeline wide, so that an instant node still shows.
const MIN_BAR_WIDTH: f64 = 0.01;
const MAX_BAR_START: f64 = 0.99;
/// A job counts as lasting at least this long, so that nothing is divided by zero.
const MIN_JOB_SECONDS: f64 = 0.001;

pub fn show(job: &Job, now: Timestamp) -> Markup {
    let mut nodes: Vec<(&str, &Node)> = job
        .nodes
        .iter()
        .map(|(name, node)| (name.as_str(), node))
        .collect();
    if let Some(node) = &job.on_complete {
        nodes.push((ON_COMPLETE, node));
    }
    let left_out = nodes.len().saturating_sub(MAX_NODES);
    if left_out > 0 {
        // Nodes that are done or pending need no attention, so they are the first to be left out.
        nodes.sort_by_key(|(_, node)| {
            matches!(node.state.status, NodeStatus::Done | NodeStatus::Pending)
        });
        nodes.truncate(MAX_NODES);
    }
    let job_period = job.record.created_at..job.record.completed_at.unwrap_or(now);
    html! {
        @for (name, node) in nodes { (step(name, node, &job_period)) }
        @if left_out > 0 {
            p.hint.padded {
                "And " (number(left_out)) " more; " code { "ak dag status --json" } " has them all."
            }
        }
    }
}

fn step(name: &str, node: &Node, job_period: &Range<Timestamp>) -> Markup {
    let status = node.state.status;
    let period = period_of(node, job_period.end);
    html! {
        details id={ "node-" (name) } .step open[status == NodeStatus::Failed] {
            summary {
                span.what { (name) }
                svg.span aria-hidden="true" {
                    @if let Some(period) = &period { (bar(status, period, job_period)) }
                }
                span.soft {
                    @if let Some(period) = &period { (in_words(period.end.after(period.start))) }
                }
                (badge(status))
            }
            (errors_and_result(node))
        }
    }
}

/// When the node ran. One that is still under way reaches to the end of the timeline.
fn period_of(node: &Node, timeline_end: Timestamp) -> Option<Range<Timestamp>> {
    let end = match node.state.status {
        NodeStatus::Running | NodeStatus::Waiting => timeline_end,
        _ => node.state.ended_at?,
    };
    Some(node.state.started_at?..end)
}

fn bar(status: NodeStatus, period: &Range<Timestamp>, job_period: &Range<Timestamp>) -> Markup {
    let seconds_into_job = |at: Timestamp| at.after(job_period.start).as_secs_f64();
    let job_seconds = seconds_into_job(job_period.end).max(MIN_JOB_SECONDS);
    let position = |at| (seconds_into_job(at) / job_seconds).min(MAX_BAR_START);
    let left = position(period.start);
    let width = (position(period.end) - left).max(MIN_BAR_WIDTH);
    html! { rect class=(status) x=(percent(left)) width=(percent(width)) height="100%" rx="3" {} }
}

fn errors_and_result(node: &Node) -> Markup {
    let state = &node.state;
    let item_errors = node
        .items
        .iter()
        .filter_map(|(index, item)| Some((index, item.error.as_ref()?)))
        .take(MAX_ITEM_ERRORS);
    html! {
        @if state.attempts > 1 { p.hint { (state.attempts) " attempts" } }
        @if let Some(error) = &state.error { pre.why { (error) } }
        @for (index, error) in item_errors { pre.why { "[" (index) "] " (error) } }
        @if let Some(result) = &state.result {
            pre dir="auto" { (start_of(result)) }
        } @else if state.error.is_none() {
            p.hint { "No result." }
        }
    }
}

fn start_of(result: &Json) -> String {
    let text = if result.bytes() > MAX_INDENTED_BYTES {
        result.preview(RESULT_CHARS)
    } else {
        result.for_people()
    };
    truncate(&text, Unit::CodePoints, RESULT_CHARS)
}
