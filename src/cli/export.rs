//! `queue export`, which writes posts as JSON or CSV while it reads them.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use ak::Caller::Local;
use ak::Error;
use ak::import::export::{csv_header, csv_rows};
use ak::model::post::entry::{Entry, Secrets};
use ak::queue::files;
use ak::requests::{PostPages, ReadAllPosts};
use serde_json::json;

use super::Session;
use super::output::{WRITE_BUFFER_BYTES, count, envelope};
use super::selection::Selection;
use crate::failure::Result;

const JSON_KIND: &str = "content.queue_export";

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
    pages: PostPages,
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
        pages: ak
            .call(Local, ReadAllPosts(args.selection.into_filter(&ak)?))
            .await?,
        secrets,
        format: args.format,
    };
    if let Some(path) = args.output {
        return export.write_file(&path, session).await;
    }
    if session.out.json {
        return print_json(export.pages, secrets, JSON_KIND).await;
    }
    export.write(io::stdout().lock()).await?;
    Ok(())
}

impl Export {
    async fn write_file(self, path: &Path, session: &Session) -> Result {
        session.home.check_output(path)?;
        let mut output = files::PrivateFile::create(path).map_err(Error::file("write", path))?;
        let exported = self.write(&mut output.file).await?;
        output.finish().map_err(Error::file("write", path))?;
        let data = json!({ "exported": exported, "file": path.to_string_lossy() });
        session.out.done(JSON_KIND, data, || {
            format!("Wrote {} to {}.", count(exported, "post"), path.display())
        })
    }

    /// Returns how many posts were written.
    async fn write(self, to: impl Write) -> Result<u64> {
        match self.format {
            Format::Json => write_json(self.pages, self.secrets, ONE_ENTRY_PER_LINE, to).await,
            Format::Csv => write_csv(self.pages, self.secrets, to).await,
        }
    }
}

/// Prints the posts as the `entries` of a `--json` answer.
pub async fn print_json(pages: PostPages, secrets: Secrets, kind: &str) -> Result {
    let empty_answer = format!("{}\n", envelope(kind, json!({ "entries": [] })));
    let (head, tail) = empty_answer.split_at(empty_answer.rfind(']').unwrap_or(0));
    let punctuation = Punctuation {
        head,
        separator: ",",
        tail,
    };
    write_json(pages, secrets, punctuation, io::stdout().lock()).await?;
    Ok(())
}

async fn write_json(
    mut pages: PostPages,
    secrets: Secrets,
    punctuation: Punctuation<'_>,
    to: impl Write,
) -> Result<u64> {
    let mut to = BufWriter::with_capacity(WRITE_BUFFER_BYTES, to);
    let mut written = 0;
    while let Some(page) = pages.next().await? {
        for post in page {
            // The head waits for the first post, so that a listing that fails at once writes nothing.
            let before = if written == 0 {
                punctuation.head
            } else {
                punctuation.separator
            };
            to.write_all(before.as_bytes())?;
            serde_json::to_writer(&mut to, &Entry::new(post, secrets)).map_err(io::Error::from)?;
            written += 1;
        }
    }
    if written == 0 {
        to.write_all(punctuation.head.trim_end().as_bytes())?;
    }
    to.write_all(punctuation.tail.as_bytes())?;
    to.flush()?;
    Ok(written)
}

async fn write_csv(mut pages: PostPages, secrets: Secrets, mut to: impl Write) -> Result<u64> {
    to.write_all(&csv_header())?;
    let mut written = 0;
    while let Some(page) = pages.next().await? {
        written += page.len() as u64;
        to.write_all(&csv_rows(page, secrets))?;
    }
    to.flush()?;
    Ok(written)
}
