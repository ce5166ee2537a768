//! A job's nodes, each with a bar for when it ran, and with its result or its errors.

use std::ops::Range;

use ak::model::job::{Job, Node, NodeStatus, ON_COMPLETE, TIMED_OUT, TaskState};
use ak::model::json::Json;
use ak::model::text::split::{Unit, truncate};
use ak::model::text::without_colours;
use ak::model::time::clock::Moment;
use ak::model::time::when::in_words;
use jiff::Timestamp;
use maud::{Markup, html};

use crate::web::parts::{badge, number, toned_badge};
use crate::web::plots::percent;

/// A job with more nodes than this has no drawing, and its timeline is cut short.
pub const MAX_NODES: usize = 150;
const MAX_ITEM_ERRORS: usize = 10;
/// Every colour code starts with this.
const ESCAPE: char = '\u{1b}';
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
    let has_failed = status == NodeStatus::Failed;
    let period = period_of(node, job_period.end);
    html! {
        details id={ "node-" (name) } .step open[has_failed] data-failed[has_failed] {
            summary {
                span.what { (name) }
                svg.span aria-hidden="true" {
                    @if let Some(period) = &period { (bar(status, period, job_period)) }
                }
                span.soft {
                    @if let Some(period) = &period { (in_words(period.end.after(period.start))) }
                }
                (node_badge(&node.state))
            }
            (errors_and_result(node))
        }
    }
}

/// A node that is skipped because of a decision on it says so.
fn node_badge(state: &TaskState) -> Markup {
    if !state.is_rejected || state.attempts == 0 {
        badge(state.status)
    } else if state.error.as_deref() == Some(TIMED_OUT) {
        toned_badge("warning", "timed out")
    } else {
        toned_badge("warning", "rejected")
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
        @if let Some(error) = &state.error { pre.why tabindex="0" { (without_colours(error)) } }
        @for (index, error) in item_errors { pre.why { "[" (index) "] " (without_colours(error)) } }
        @if let Some(result) = &state.result {
            pre dir="auto" tabindex="0" { (start_of(result)) }
        } @else if state.error.is_none() {
            p.hint { "No result." }
        }
    }
}

fn start_of(result: &Json) -> String {
    let text = if result.bytes() > MAX_INDENTED_BYTES {
        result.preview(RESULT_CHARS)
    } else {
        let plain =
            result.replace_texts(|text| text.contains(ESCAPE).then(|| without_colours(text)));
        plain.as_ref().unwrap_or(result).for_people()
    };
    truncate(&without_colours(&text), Unit::CodePoints, RESULT_CHARS)
}
