//! Importing a file of posts: reading its rows, and working out what they change.

mod json;
mod plan;
mod row;

use std::fmt;

pub use json::read_json;
pub use plan::{Change, Gist, Known, Plan, Summary};
pub use row::{Options, Row};

/// Where a row stands in its file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    Line(usize),
    Row(usize),
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(number) => write!(f, "line {number}"),
            Self::Row(number) => write!(f, "row {number}"),
        }
    }
}

/// The rows that keep a file from being imported.
#[derive(Debug, Default)]
pub struct BadRows {
    pub named: Vec<(Place, String)>,
    /// How many more there are than can usefully be listed.
    pub unnamed: usize,
}

impl BadRows {
    const MAX_NAMED: usize = 200;

    pub fn add(&mut self, place: Place, problem: impl ToString) {
        if self.named.len() < Self::MAX_NAMED {
            self.named.insert(self.named.partition_point(|(other, _)| *other <= place), (place, problem.to_string()));
        } else {
            self.unnamed += 1;
        }
    }

    pub fn is_empty(&self) -> bool {
        self.named.is_empty()
    }
}

impl fmt::Display for BadRows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines: Vec<String> =
            self.named.iter().map(|(place, problem)| format!("  {place}: {problem}")).collect();
        lines.extend((self.unnamed > 0).then(|| format!("  and {} more", self.unnamed)));
        f.write_str(&lines.join("\n"))
    }
}
