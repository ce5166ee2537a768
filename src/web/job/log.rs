//! A job's log.

use ak::model::job::{JobRecord, LogLine};
use ak::model::text::{printable, without_colours};
use ak::requests::ReadLog;
use http::Uri;
use maud::{Markup, html};

use crate::handling::{Door, Problem};
use crate::web::fields::Fields;
use crate::web::times::Times;

const LOG_PAGE_LINES: i64 = 200;

/// The last lines of a job's log, or those up to the `line` in the query.
pub struct LogPage {
    /// The number of the line before this page.
    after: i64,
    has_later_lines: bool,
    lines: Vec<LogLine>,
}

impl LogPage {
    pub async fn read(door: &Door, uri: &Uri, job: &JobRecord) -> Result<Self, Problem> {
        let last_line = match Fields::of_query(uri).text("line").parse::<u32>() {
            Ok(line) => i64::from(line),
            Err(_) => job.log_lines,
        };
        let after = (last_line - LOG_PAGE_LINES).max(0);
        let read = ReadLog {
            after,
            ..ReadLog::new(job.id.clone())
        };
        let mut lines = door.call(read).await?.lines;
        lines.truncate(LOG_PAGE_LINES as usize);
        Ok(Self {
            after,
            has_later_lines: last_line < job.log_lines,
            lines,
        })
    }

    pub fn show(&self, job_path: &str, times: &Times) -> Markup {
        html! {
            section #log .card {
                h2 {
                    span { "Log " span.hint { "in " (times.zone_name()) } }
                    @if self.after > 0 {
                        a href={ "?line=" (self.after) "#log" } { "Earlier lines" }
                    }
                    @if self.has_later_lines { a href={ (job_path) "#log" } { "Latest lines" } }
                }
                ol.log { @for line in &self.lines { (log_line(line, times)) } }
            }
        }
    }
}

fn log_line(line: &LogLine, times: &Times) -> Markup {
    html! {
        li {
            time { (times.format(line.at, "%H:%M:%S")) }
            b { (line.node.as_deref().unwrap_or("job")) }
            span {
                span class={ "event " (line.event) } { (line.event) }
                " "
                (printable(&without_colours(&line.text)))
            }
        }
    }
}
