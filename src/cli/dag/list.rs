//! `ak dag list` and `ak dag history`, which print page by page.

use std::io::{self, BufWriter, Write};

use ak::Caller::Local;
use ak::Service;
use ak::model::job::JobRecord;
use ak::model::text::excerpt;
use ak::model::time::when;
use ak::requests::{JobSet, ListJobs};
use jiff::tz::TimeZone;
use serde_json::json;

use crate::cli::Session;
use crate::cli::output::JsonList;
use crate::failure::Result;

const PAGE_SIZE: usize = 2000;
const ID_WIDTH: usize = 36;
const MAX_NAME_WIDTH: usize = 40;
const STATUS_WIDTH: usize = "cancelled".len();
const NODES_WIDTH: usize = 7;
const REASON_CHARS: usize = 100;

#[derive(clap::Args)]
pub struct Selection {
    /// Only jobs whose context has this value; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    context: Vec<(String, String)>,
    /// Only jobs of this DAG
    #[arg(long)]
    name: Option<String>,
    /// Only the first N
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
}

fn key_and_value(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(key, value)| (key.to_owned(), value.to_owned()))
        .ok_or("write it like tag=v1.0")
}

pub async fn run(selection: Selection, among: JobSet, session: &Session) -> Result {
    let ak = session.open().await?;
    let query = ListJobs {
        among,
        name: selection.name,
        context: selection.context,
        limit: selection.limit,
        ..ListJobs::default()
    };
    if session.out.json {
        print_json(&ak, query).await
    } else {
        print_text(&ak, query, session).await
    }
}

/// Hands `each` the jobs a page at a time. No page is empty.
async fn for_each_page(
    ak: &Service,
    mut query: ListJobs,
    mut each: impl FnMut(&[JobRecord]) -> Result,
) -> Result {
    let mut left = query.limit.unwrap_or(usize::MAX);
    while left > 0 {
        let wanted = left.min(PAGE_SIZE);
        query.limit = Some(wanted);
        let mut page = ak.call(Local, query.clone()).await?;
        if !page.is_empty() {
            each(&page)?;
        }
        if page.len() < wanted {
            break;
        }
        left -= wanted;
        query.after = page.pop();
    }
    Ok(())
}

async fn print_json(ak: &Service, query: ListJobs) -> Result {
    let kind = if query.among == JobSet::History {
        "dag.history"
    } else {
        "dag.list"
    };
    let mut list = JsonList::start(kind, json!({ "jobs": [] }))?;
    for_each_page(ak, query, |page| {
        for job in page {
            list.push(job)?;
        }
        Ok(())
    })
    .await?;
    list.finish()
}

async fn print_text(ak: &Service, query: ListJobs, session: &Session) -> Result {
    let zone = ak.channels().settings.zone(None)?;
    let mut out = BufWriter::new(io::stdout());
    if session.out.quiet {
        for_each_page(ak, query, |page| write_ids(page, &mut out)).await?;
    } else {
        let mut table = JobTable {
            zone,
            name_width: None,
        };
        for_each_page(ak, query, |page| table.write_page(page, &mut out)).await?;
        if table.is_empty() {
            writeln!(out, "No jobs.")?;
        }
    }
    Ok(out.flush()?)
}

fn write_ids(page: &[JobRecord], out: &mut impl Write) -> Result {
    for job in page {
        writeln!(out, "{}", job.id)?;
    }
    Ok(())
}

struct JobTable {
    zone: TimeZone,
    /// The first page sets this width, and the header is written with it.
    name_width: Option<usize>,
}

impl JobTable {
    fn is_empty(&self) -> bool {
        self.name_width.is_none()
    }

    fn write_page(&mut self, page: &[JobRecord], out: &mut impl Write) -> Result {
        let name_width = match self.name_width {
            Some(width) => width,
            None => self.write_header(page, out)?,
        };
        for job in page {
            self.write_row(job, name_width, out)?;
        }
        Ok(())
    }

    /// Returns the width of the name column.
    fn write_header(
        &mut self,
        first_page: &[JobRecord],
        out: &mut impl Write,
    ) -> io::Result<usize> {
        let lengths = first_page.iter().map(|job| job.name.chars().count());
        let width = lengths
            .max()
            .unwrap_or(0)
            .clamp("NAME".len(), MAX_NAME_WIDTH);
        self.name_width = Some(width);
        writeln!(
            out,
            "{:ID_WIDTH$}  {:width$}  {:STATUS_WIDTH$}  {:NODES_WIDTH$}  CREATED",
            "ID", "NAME", "STATUS", "NODES"
        )?;
        Ok(width)
    }

    fn write_row(
        &self,
        job: &JobRecord,
        name_width: usize,
        out: &mut impl Write,
    ) -> io::Result<()> {
        let name = excerpt(&job.name, MAX_NAME_WIDTH);
        let counts = &job.counts;
        let nodes = format!("{}/{}", counts.done + counts.skipped, counts.total);
        let created = when::local(job.created_at, &self.zone);
        write!(
            out,
            "{:ID_WIDTH$}  {name:name_width$}  {:STATUS_WIDTH$}  {nodes:NODES_WIDTH$}  {created}",
            job.id, job.status
        )?;
        if let Some(reason) = &job.parked {
            let reason = excerpt(&reason.to_string(), REASON_CHARS);
            write!(out, "  (waits for {reason})")?;
        }
        writeln!(out)
    }
}
