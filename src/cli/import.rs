//! `queue import`.

use std::path::PathBuf;
use std::time::Duration;

use ak::Caller::Local;
use ak::import::{self, Layout, Mapping, Options, Summary};
use ak::model::draft::Overflow;
use ak::model::text::excerpt;
use ak::model::time::when::{self, DateOrder};
use ak::requests::{ImportPosts, ImportReport, PreviewRow};
use encoding_rs::Encoding;
use indicatif::ProgressBar;
use jiff::tz::TimeZone;

use super::output::{count, table};
use super::post_flags::Format;
use super::{Session, choice, input};
use crate::failure::Result;

const BODY_EXCERPT_CHARS: usize = 60;
const SPINNER_TICK: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
#[command(
    after_help = "Each row has channel, body and scheduled_at, and may have title, webhook_url \
    and key.\n\n\
    Example:\n  ak content queue import march.xlsx --batch march --tz Europe/Berlin --dry-run"
)]
pub struct Args {
    /// CSV, TSV, xlsx, JSON or JSON Lines; - is standard input
    file: PathBuf,
    /// The channel of rows that name none
    #[arg(long)]
    channel: Option<String>,
    /// The URL of rows whose channel is a kind and that have none
    #[arg(long, value_name = "URL")]
    webhook_url: Option<String>,
    /// The zone of times that name none [default: the config's, else the system's]
    #[arg(long, value_name = "ZONE")]
    tz: Option<String>,
    /// How to read a date such as 01/03/2027 [default: as the other rows show]
    #[arg(long, ignore_case = true)]
    #[arg(value_parser = choice::of::<DateOrder>())]
    date_order: Option<DateOrder>,
    /// What to do with text that is too long [default: refuse]
    #[arg(long, ignore_case = true)]
    #[arg(value_parser = choice::of::<Overflow>())]
    overflow: Option<Overflow>,
    /// Whether bodies are Markdown [default: markdown]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// The workbook's sheet, by name or number [default: the one that has posts]
    #[arg(long)]
    sheet: Option<String>,
    /// Read a field from the column with this header, such as body=Caption; may be repeated
    #[arg(long, value_name = "FIELD=HEADER", value_parser = import::mapping)]
    map: Vec<Mapping>,
    /// The fields of a file that has no header, in order, such as scheduled_at,body,link
    #[arg(long, value_name = "FIELDS", value_delimiter = ',')]
    columns: Vec<String>,
    /// Do not read the column with this header; may be repeated
    #[arg(long, value_name = "HEADER")]
    ignore: Vec<String>,
    /// The encoding of a text file that is not Unicode, such as windows-1252
    #[arg(long, value_name = "NAME", value_parser = import::encoding)]
    encoding: Option<&'static Encoding>,
    /// Accept new rows whose time has passed; they go out at once
    #[arg(long)]
    allow_past: bool,
    /// Make the pending posts of this batch match the file, removing those that it no longer has
    #[arg(long, value_name = "NAME")]
    batch: Option<String>,
    /// Show what would change; store nothing
    #[arg(long)]
    dry_run: bool,
}

pub async fn run(args: Args, session: &Session) -> Result {
    let settings = session.home.settings()?;
    let zone = settings.zone(args.tz.as_deref())?;
    let content = input::open(&args.file)?;
    let layout = Layout {
        sheet: args.sheet,
        map: args.map,
        columns: args.columns,
        ignore: args.ignore,
        encoding: args.encoding,
    };
    let options = Options {
        channel: args.channel,
        webhook_url: args.webhook_url,
        zone: zone.clone(),
        date_order: args.date_order,
        overflow: args.overflow,
        format: args.format.map(Into::into),
        allow_past: args.allow_past,
        dry_run: args.dry_run,
        allow_empty: session.yes,
        batch: args.batch,
        file: args.file.canonicalize().ok().filter(|path| path.is_file()),
    };

    let spinner = spinner(session);
    let progress = spinner.clone();
    let on_progress = Box::new(move |changes: usize| {
        progress.inc(changes as u64);
        progress.set_message(format!("Importing: {} posts", progress.position()));
    });
    let ak = session.open_with(settings).await?;
    let report = ak
        .call(
            Local,
            ImportPosts {
                content,
                layout,
                options,
                on_progress,
            },
        )
        .await;
    spinner.finish_and_clear();
    ak.stop().await?;
    print_report(&report?, &zone, session)
}

/// A sign of progress, which draws only on a terminal.
fn spinner(session: &Session) -> ProgressBar {
    let spinner = if session.out.shows_notes() {
        ProgressBar::new_spinner()
    } else {
        ProgressBar::hidden()
    };
    spinner.enable_steady_tick(SPINNER_TICK);
    spinner
}

fn print_report(report: &ImportReport, zone: &TimeZone, session: &Session) -> Result {
    let Summary {
        added,
        updated,
        existing,
        removed,
        skipped,
        hidden,
        ..
    } = report.summary;
    let mut text =
        format!("{added} added, {updated} updated, {existing} already there, {removed} removed.");
    if skipped > hidden {
        text += &format!(" {} skipped for their status.", skipped - hidden);
    }
    if hidden > 0 {
        text += &format!(" {} skipped.", count(hidden, "hidden row"));
    }
    if let Some(rows) = &report.preview {
        text = format!("Dry run, nothing stored: {text}");
        if !rows.is_empty() {
            let table = table(rows.iter().map(|row| cells(row, zone)));
            text = format!("{table}\n{text}");
        }
    }
    session.out.done("content.queue_import", report, || text)?;
    warn_of_omissions(report, session);
    Ok(())
}

/// Names what is in the file and had no effect.
fn warn_of_omissions(report: &ImportReport, session: &Session) {
    let Summary {
        left_over,
        too_late,
        unknown_ids,
        ..
    } = report.summary;
    if !report.passed_over.is_empty() {
        session.out.warn(format!(
            "cells in these columns were passed over: {}; --map FIELD=HEADER uses one, and --ignore HEADER ends this warning",
            report.passed_over.join(", ")
        ));
    }
    if left_over > 0 {
        session.out.warn(format!(
            "{} stayed queued, though the file no longer has or now skips their rows; `ak content queue cancel` \
             removes one, and --batch NAME keeps a queue matched to its file",
            count(left_over, "pending post")
        ));
    }
    if unknown_ids > 0 {
        session.out.warn(format!(
            "{} had an id that no stored post has, and such a row counts as one without an id, even if its post was \
             cancelled; if the ids are the file's own, --ignore id ends this warning",
            count(unknown_ids, "row")
        ));
    }
    if too_late > 0 {
        session.out.warn(format!(
            "{} changed nothing, because their posts have gone out or failed; mend a failed one with \
             `ak content queue edit`",
            count(too_late, "edited row")
        ));
    }
}

fn cells(row: &PreviewRow, zone: &TimeZone) -> [String; 4] {
    [
        row.action.to_string(),
        when::local(row.scheduled_at, zone),
        row.channel.clone(),
        excerpt(&row.body, BODY_EXCERPT_CHARS),
    ]
}
