//! A job's progress: a bar on a terminal, and elsewhere only the approvals that the job needs.

use std::collections::BTreeSet;
use std::io::IsTerminal;
use std::time::Duration;

use ak::Caller::Local;
use ak::Service;
use ak::model::job::{JobEvent, JobId, JobRecord, LogLine};
use ak::model::text::excerpt;
use ak::requests::ReadLog;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::cli::output::Output;
use crate::failure::Failure;

/// A log's lines are numbered from 1, so reading after this number reads them all.
pub const BEFORE_FIRST_LINE: i64 = 0;
const BAR_TEMPLATE: &str = "{spinner} {bar:24} {pos}/{len} {elapsed} {wide_msg}";
/// Once a log has this many lines, nodes that end without an error are no longer listed.
const LONG_LOG_LINES: i64 = 200;
const MAX_RUNNING_NAMES: usize = 8;
const EVENT_WIDTH: usize = "waiting".len();
/// A busy job's lines are read in batches, so that showing them does not slow it.
const REDRAW_GAP: Duration = Duration::from_millis(100);
const EXCERPT_CHARS: usize = 100;

/// Shows the progress after the log line `after`. It runs until it is dropped, or fails.
pub async fn show(ak: &Service, id: &JobId, after: i64, out: &Output) -> Failure {
    if out.shows_notes()
        && let Err(error) = follow_log(ak, id, after, out).await
    {
        return error.into();
    }
    std::future::pending().await
}

async fn follow_log(ak: &Service, id: &JobId, after: i64, out: &Output) -> ak::Result<()> {
    let mut progress = Progress::new(out);
    let mut read = ReadLog {
        after,
        wait: true,
        ..ReadLog::new(id.clone())
    };
    loop {
        let page = ak.call(Local, read.clone()).await?;
        let may_have_more = page.may_have_more();
        let has_more = page.has_more();
        read.after = page.next_after;
        progress.update(&page.record, page.lines);
        if !may_have_more {
            return Ok(());
        }
        if !has_more {
            tokio::time::sleep(REDRAW_GAP).await;
        }
    }
}

struct Progress<'a> {
    out: &'a Output,
    is_on_terminal: bool,
    bar: ProgressBar,
    running: BTreeSet<String>,
}

impl<'a> Progress<'a> {
    fn new(out: &'a Output) -> Self {
        let is_on_terminal = std::io::stderr().is_terminal();
        let bar = if is_on_terminal {
            ProgressBar::new(0)
        } else {
            ProgressBar::hidden()
        };
        let style =
            ProgressStyle::with_template(BAR_TEMPLATE).unwrap_or(ProgressStyle::default_bar());
        Self {
            out,
            is_on_terminal,
            bar: bar.with_style(style).with_finish(ProgressFinish::AndClear),
            running: BTreeSet::new(),
        }
    }

    fn update(&mut self, record: &JobRecord, lines: Vec<LogLine>) {
        for line in lines.into_iter().filter(|line| !line.is_output()) {
            let Some(node) = line.node else { continue };
            self.print_event(record, &node, line.event, &line.text);
            if matches!(line.event, JobEvent::Started | JobEvent::RateLimited) {
                self.running.insert(node);
            } else {
                self.running.remove(&node);
            }
        }
        let running = self.running.iter().take(MAX_RUNNING_NAMES);
        let names: Vec<&str> = running.map(String::as_str).collect();
        let counts = &record.counts;
        self.bar.set_length(counts.total);
        self.bar.set_position(counts.total - counts.open());
        self.bar.set_message(names.join(", "));
    }

    fn print_event(&self, record: &JobRecord, node: &str, event: JobEvent, text: &str) {
        match event {
            JobEvent::Started => {}
            JobEvent::Waiting => self.print_approval(record, node),
            JobEvent::Done | JobEvent::Skipped | JobEvent::Blocked
                if record.log_lines >= LONG_LOG_LINES => {}
            _ => {
                let style = self.out.style(event.name());
                let text = excerpt(text, EXCERPT_CHARS);
                let line = format!("{style}{event:EVENT_WIDTH$}{style:#} {node} {text}");
                self.bar.println(line);
            }
        }
    }

    fn print_approval(&self, record: &JobRecord, node: &str) {
        let is_decided = record.counts.waiting == 0 && record.counts.running == 0;
        if is_decided {
            return;
        }
        let id = &record.id;
        let advice = format!("`ak dag status {id}`, then `ak dag approve {id} '{node}'`");
        if self.is_on_terminal {
            let style = self.out.style("waiting");
            self.bar
                .println(format!("{style}waiting{style:#} {node}: {advice}"));
        } else {
            self.out.note(format!("{node} waits: {advice}"));
        }
    }
}
