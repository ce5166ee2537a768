//! `ak dag logs`.

use std::io::{self, Write};

use ak::Caller::Local;
use ak::model::job::LogLine;
use ak::model::text::printable;
use ak::requests::ReadLog;
use serde_json::json;

use super::job_id;
use crate::cli::Session;
use crate::cli::output::JsonList;
use crate::failure::Result;

#[derive(clap::Args)]
pub struct Args {
    /// The job's id
    id: String,
    /// Only this node
    node: Option<String>,
    /// Go on until the job ends
    #[arg(short, long)]
    follow: bool,
}

pub async fn run(args: Args, session: &Session) -> Result {
    let ak = session.open().await?;
    let mut read = ReadLog {
        node: args.node,
        wait: args.follow,
        ..ReadLog::new(job_id(args.id))
    };
    // The first page is read before anything is printed, so that an unknown job leaves no broken JSON.
    let mut page = ak.call(Local, read.clone()).await?;
    let mut json_list = None;
    if session.out.json {
        let data = json!({ "id": read.id, "lines": [] });
        json_list = Some(JsonList::start("dag.logs", data)?);
    }
    loop {
        for line in &page.lines {
            match &mut json_list {
                Some(list) => list.push(line)?,
                None => print_line(line)?,
            }
        }
        let goes_on = if args.follow {
            page.may_have_more()
        } else {
            page.has_more()
        };
        if !goes_on {
            break;
        }
        read.after = page.next_after;
        page = ak.call(Local, read.clone()).await?;
    }
    if let Some(list) = json_list {
        list.finish()?;
    }
    Ok(ak.stop().await?)
}

fn print_line(line: &LogLine) -> io::Result<()> {
    let text = format!(
        "{:.3} {} {} {}",
        line.at,
        line.node.as_deref().unwrap_or("job"),
        line.event,
        line.text.replace('\n', " ")
    );
    writeln!(io::stdout(), "{}", printable(text.trim_end()))
}
