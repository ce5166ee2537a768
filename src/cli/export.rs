//! `queue export`, which writes posts as JSON or CSV while it reads them.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use ak::import::escape_formula;
use ak::messages::Filter;
use ak::model::post::entry::{Entry, Secrets};
use ak::model::text::value_as_text;
use ak::queue::files;
use ak::{Error, Service};
use serde_json::{Value, json};

use super::Session;
use super::listing::{Selection, for_each_post};
use super::output::{WRITE_BUFFER_BYTES, count, envelope};
use crate::failure::Result;

const JSON_KIND: &str = "content.queue_export";
const BYTE_ORDER_MARK: &str = "\u{feff}";
const CSV_COLUMNS: [&str; 17] = [
    "id",
    "channel",
    "scheduled_at",
    "title",
    "body",
    "status",
    "attempts",
    "last_error",
    "key",
    "timezone",
    "expires_at",
    "mentions",
    "overflow",
    "format",
    "attachments",
    "extras",
    "webhook_url",
];

#[derive(clap::Args)]
#[command(after_help = "Example:\n  ak content queue export --with-secrets --output queue.json")]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// Include the URLs of posts that were given one
    #[arg(long)]
    with_secrets: bool,
    /// CSV opens in a spreadsheet, and can be imported again
    #[arg(long, default_value = "json")]
    format: Format,
    /// Write to this file, private to you, instead of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Json,
    Csv,
}

/// Which posts to write, and how.
struct Export {
    filter: Filter,
    secrets: Secrets,
    format: Format,
}

/// The text around and between the elements of a JSON array.
struct Punctuation<'a> {
    head: &'a str,
    separator: &'a str,
    tail: &'a str,
}

const ONE_ENTRY_PER_LINE: Punctuation = Punctuation {
    head: "[\n",
    separator: ",\n",
    tail: "\n]\n",
};

pub async fn run(args: Args, session: &Session) -> Result {
    let ak = session.open().await?;
    let secrets = if args.with_secrets {
        Secrets::Shown
    } else {
        Secrets::Redacted
    };
    let export = Export {
        filter: args.selection.into(),
        secrets,
        format: args.format,
    };
    if let Some(path) = args.output {
        return export.write_file(&ak, &path, session).await;
    }
    if session.out.json {
        return print_json(&ak, export.filter, secrets, JSON_KIND).await;
    }
    export.write(&ak, io::stdout().lock()).await?;
    Ok(())
}

impl Export {
    async fn write_file(self, ak: &Service, path: &Path, session: &Session) -> Result {
        session.home.check_output(path)?;
        let mut output = files::Output::create(path).map_err(Error::file("write", path))?;
        let exported = self.write(ak, &mut output.file).await?;
        output.finish().map_err(Error::file("write", path))?;
        let data = json!({ "exported": exported, "file": path.to_string_lossy() });
        session.out.done(JSON_KIND, data, || {
            format!("Wrote {} to {}.", count(exported, "post"), path.display())
        })
    }

    /// Returns how many posts were written.
    async fn write(self, ak: &Service, to: impl Write) -> Result<u64> {
        match self.format {
            Format::Json => write_json(ak, self.filter, self.secrets, ONE_ENTRY_PER_LINE, to).await,
            Format::Csv => write_csv(ak, self.filter, self.secrets, to).await,
        }
    }
}

/// Prints the posts as the `entries` of a `--json` answer.
pub async fn print_json(ak: &Service, filter: Filter, secrets: Secrets, kind: &str) -> Result {
    let empty_answer = format!("{}\n", envelope(kind, json!({ "entries": [] })));
    let (head, tail) = empty_answer.split_at(empty_answer.rfind(']').unwrap_or(0));
    let punctuation = Punctuation {
        head,
        separator: ",",
        tail,
    };
    write_json(ak, filter, secrets, punctuation, io::stdout().lock()).await?;
    Ok(())
}

async fn write_json(
    ak: &Service,
    filter: Filter,
    secrets: Secrets,
    punctuation: Punctuation<'_>,
    to: impl Write,
) -> Result<u64> {
    let mut to = BufWriter::with_capacity(WRITE_BUFFER_BYTES, to);
    let mut written = 0;
    for_each_post(ak, filter, |post| {
        // The head waits for the first post, so that a listing that fails at once writes nothing.
        let before = if written == 0 {
            punctuation.head
        } else {
            punctuation.separator
        };
        to.write_all(before.as_bytes())?;
        serde_json::to_writer(&mut to, &Entry::new(post, secrets)).map_err(io::Error::from)?;
        written += 1;
        Ok(())
    })
    .await?;
    if written == 0 {
        to.write_all(punctuation.head.trim_end().as_bytes())?;
    }
    to.write_all(punctuation.tail.as_bytes())?;
    to.flush()?;
    Ok(written)
}

async fn write_csv(
    ak: &Service,
    filter: Filter,
    secrets: Secrets,
    mut to: impl Write,
) -> Result<u64> {
    // Without the byte-order mark, Excel reads UTF-8 as the local code page.
    to.write_all(BYTE_ORDER_MARK.as_bytes())?;
    // Every cell is quoted, so that a spreadsheet that splits on semicolons finds no formula in it.
    let mut csv = csv::WriterBuilder::new()
        .quote_style(csv::QuoteStyle::Always)
        .from_writer(to);
    csv.write_record(CSV_COLUMNS).map_err(io::Error::from)?;
    let mut written = 0;
    for_each_post(ak, filter, |post| {
        let entry = json!(Entry::new(post, secrets));
        let cells = CSV_COLUMNS.map(|column| csv_cell(&entry, column));
        csv.write_record(cells).map_err(io::Error::from)?;
        written += 1;
        Ok(())
    })
    .await?;
    csv.flush()?;
    Ok(written)
}

fn csv_cell(entry: &Value, column: &str) -> String {
    let value = entry.get(column).unwrap_or(&entry["metadata"][column]);
    escape_formula(&value_as_text(value))
}
