//! What commands print: one line of JSON for programs, or text for people.

use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, Stdout, Write};
use std::time::Duration;

pub use ak::model::text::count;
use ak::model::text::printable;
use ak::model::time::clock::Moment;
use ak::model::time::when;
use clap::builder::styling::{AnsiColor, Style};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;
use serde_json::{Value, json};

use super::Flags;
use crate::failure::Result;
use crate::logging;

pub const WRITE_BUFFER_BYTES: usize = 64 << 10;
const SCHEMA_VERSION: u32 = 1;
/// A longer cell is printed whole, but the other rows are not padded to match it.
const MAX_COLUMN_WIDTH: usize = 200;

pub struct Output {
    pub json: bool,
    pub quiet: bool,
    colour: bool,
}

impl Output {
    pub(super) fn new(flags: &Flags) -> Self {
        let refuses_colour = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        Self {
            json: flags.json,
            quiet: flags.quiet,
            colour: io::stdout().is_terminal() && !refuses_colour,
        }
    }

    /// Prints what was asked for, which `--quiet` does not hide.
    pub fn answer(
        &self,
        kind: &str,
        data: impl Serialize,
        text: impl FnOnce() -> String,
    ) -> Result {
        if self.json {
            let mut out = BufWriter::with_capacity(WRITE_BUFFER_BYTES, io::stdout());
            serde_json::to_writer(&mut out, &Envelope::new(kind, data)).map_err(io::Error::from)?;
            writeln!(out)?;
            return Ok(out.flush()?);
        }
        let text = printable(&text());
        if !text.is_empty() {
            writeln!(io::stdout(), "{text}")?;
        }
        Ok(())
    }

    /// Prints what was done, which `--quiet` hides.
    pub fn done(&self, kind: &str, data: impl Serialize, text: impl FnOnce() -> String) -> Result {
        self.made(kind, data, "", text)
    }

    /// Prints what was made. With `--quiet`, only its `id` is printed.
    pub fn made(
        &self,
        kind: &str,
        data: impl Serialize,
        id: &str,
        text: impl FnOnce() -> String,
    ) -> Result {
        if self.quiet {
            self.answer(kind, data, || id.to_owned())
        } else {
            self.answer(kind, data, text)
        }
    }

    /// Whether notes and progress are shown, which `--quiet` and `--json` both turn off.
    pub fn shows_notes(&self) -> bool {
        !self.quiet && !self.json
    }

    pub fn note(&self, text: impl Display) {
        if self.shows_notes() {
            logging::write(&format!("{}\n", printable(&text.to_string())));
        }
    }

    pub fn warn(&self, text: impl Display) {
        logging::write(&format!("warning: {}\n", printable(&text.to_string())));
    }

    /// The style for a status word.
    pub fn style(&self, status: &str) -> Style {
        let colour = match status {
            "published" | "done" => AnsiColor::Green,
            "failed" => AnsiColor::Red,
            "sending" | "running" | "waiting" => AnsiColor::Yellow,
            _ => return Style::new(),
        };
        if self.colour {
            colour.on_default()
        } else {
            Style::new()
        }
    }
}

#[derive(Serialize)]
struct Envelope<'a, T> {
    schema_version: u32,
    kind: &'a str,
    data: T,
}

impl<'a, T> Envelope<'a, T> {
    fn new(kind: &'a str, data: T) -> Self {
        Self {
            schema_version: SCHEMA_VERSION,
            kind,
            data,
        }
    }
}

pub fn envelope(kind: &str, data: Value) -> Value {
    json!(Envelope::new(kind, data))
}

/// A JSON answer that ends with a list. The list is printed element by element, so that it need
/// not fit in memory.
pub struct JsonList {
    out: BufWriter<Stdout>,
    is_empty: bool,
}

impl JsonList {
    const END: &str = "]}}";

    /// Prints the answer up to its list. The last field of `data` must be that list, still empty.
    pub fn start(kind: &str, data: Value) -> Result<Self> {
        let whole = envelope(kind, data).to_string();
        let head = whole
            .strip_suffix(Self::END)
            .expect("the data ends with an empty list");
        let mut out = BufWriter::with_capacity(WRITE_BUFFER_BYTES, io::stdout());
        out.write_all(head.as_bytes())?;
        Ok(Self {
            out,
            is_empty: true,
        })
    }

    pub fn push(&mut self, element: &impl Serialize) -> Result {
        if !self.is_empty {
            self.out.write_all(b",")?;
        }
        self.is_empty = false;
        Ok(serde_json::to_writer(&mut self.out, element).map_err(io::Error::from)?)
    }

    pub fn finish(mut self) -> Result {
        writeln!(self.out, "{}", Self::END)?;
        Ok(self.out.flush()?)
    }
}

/// `object` without its null fields.
pub fn without_nulls(mut object: Value) -> Value {
    if let Value::Object(fields) = &mut object {
        fields.retain(|_, value| !value.is_null());
    }
    object
}

/// Rows with their columns lined up.
pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<[String; N]> = rows.into_iter().collect();
    let mut widths = [0; N];
    for row in &rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.chars().count().clamp(*width, MAX_COLUMN_WIDTH);
        }
    }
    let mut lines = Vec::new();
    for row in &rows {
        let mut line = String::new();
        for (cell, width) in row.iter().zip(widths) {
            line += &format!("{cell:width$}  ");
        }
        lines.push(line.trim_end().to_owned());
    }
    lines.join("\n")
}

/// A table of two columns: names, and their values.
#[derive(Default)]
pub struct Facts(Vec<[String; 2]>);

impl Facts {
    pub fn add(&mut self, name: &str, value: impl Display) {
        self.0.push([name.to_owned(), value.to_string()]);
    }

    pub fn into_table(self) -> String {
        table(self.0)
    }
}

/// A time with its zone and its distance from now.
pub fn describe_time(time: Timestamp, zone: &TimeZone, now: Timestamp) -> String {
    const HALF_A_SECOND: Duration = Duration::from_millis(500);
    let ahead = time.after(now);
    let distance = if ahead.is_zero() {
        format!("{} ago", when::in_words(now.after(time)))
    } else if ahead < Duration::from_secs(1) {
        format!("in {}", when::in_words(ahead))
    } else {
        // The distance is rounded, so that a post just queued for "in 2h" is not a second short.
        format!("in {}", when::in_words(ahead + HALF_A_SECOND))
    };
    format!(
        "{} ({}, {distance})",
        when::local(time, zone),
        when::zone_name(zone)
    )
}
