//! What commands print: one line of JSON for programs, or text for people.

use std::fmt::Display;
use std::io::{IsTerminal, Write};

use ak::model::text::printable;
use clap::builder::styling::{AnsiColor, Style};
use serde_json::{Value, json};

use crate::failure::Result;
use crate::logging;

pub struct Output {
    pub json: bool,
    pub quiet: bool,
    colour: bool,
}

impl Output {
    pub fn new(json: bool, quiet: bool) -> Self {
        let colour =
            std::io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        Self { json, quiet, colour }
    }

    /// Prints what was asked for, which `--quiet` does not hide.
    pub fn answer(&self, kind: &str, data: Value, text: impl FnOnce() -> String) -> Result {
        let text = if self.json { envelope(kind, data).to_string() } else { printable(&text()) };
        Ok(if text.is_empty() { Ok(()) } else { writeln!(std::io::stdout(), "{text}") }?)
    }

    /// Prints what was done. With `--quiet` that is only the id of what was made, if anything was.
    pub fn done(&self, kind: &str, data: Value, made: Option<&str>, text: impl FnOnce() -> String) -> Result {
        self.answer(kind, data, || if self.quiet { made.unwrap_or_default().to_owned() } else { text() })
    }

    pub fn note(&self, text: impl Display) {
        if !self.quiet && !self.json {
            logging::write(&format!("{}\n", printable(&text.to_string())), true);
        }
    }

    pub fn warn(&self, text: impl Display) {
        logging::write(&format!("warning: {}\n", printable(&text.to_string())), true);
    }

    /// The style for a status word.
    pub fn style(&self, status: &str) -> Style {
        let colour = match status {
            "published" | "done" => AnsiColor::Green,
            "failed" => AnsiColor::Red,
            "sending" | "running" | "waiting" => AnsiColor::Yellow,
            _ => return Style::new(),
        };
        if self.colour { colour.on_default() } else { Style::new() }
    }
}

pub fn envelope(kind: &str, data: Value) -> Value {
    json!({ "schema_version": 1, "kind": kind, "data": data })
}

/// `object` without its null fields.
pub fn compact(mut object: Value) -> Value {
    if let Value::Object(fields) = &mut object {
        fields.retain(|_, value| !value.is_null());
    }
    object
}

/// "1 post", "2 posts".
pub fn count(n: u64, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

/// Rows with their columns lined up. An empty row is left out.
pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<[String; N]> = rows.into_iter().collect();
    let widths: [usize; N] = std::array::from_fn(|n| rows.iter().map(|row| row[n].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        row.iter().zip(widths).map(|(cell, width)| format!("{cell:0$}  ", width.min(200))).collect::<String>()
    };
    rows.iter().map(|row| line(row).trim_end().to_owned()).collect::<Vec<_>>().join("\n")
}
