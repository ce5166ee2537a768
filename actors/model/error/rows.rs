//! What is wrong with the rows of a file.

use std::fmt;

use super::advice::Advice;

/// What is wrong with one row.
#[derive(Debug)]
pub struct RowProblem {
    pub text: String,
    pub advice: Vec<Advice>,
}

impl RowProblem {
    pub fn new(text: String) -> Self {
        Self {
            text,
            advice: Vec::new(),
        }
    }

    pub fn with_advice(text: String, advice: Advice) -> Self {
        Self {
            text,
            advice: vec![advice],
        }
    }
}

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
    /// What would help with some of them, each step once.
    pub advice: Vec<Advice>,
}

impl BadRows {
    const MAX_NAMED: usize = 200;
    const MAX_ADVICE: usize = 10;

    pub fn add(&mut self, place: Place, problem: RowProblem) {
        for step in problem.advice {
            if self.advice.len() < Self::MAX_ADVICE && !self.advice.contains(&step) {
                self.advice.push(step);
            }
        }
        if self.named.len() < Self::MAX_NAMED {
            let index = self.named.partition_point(|(other, _)| *other <= place);
            self.named.insert(index, (place, problem.text));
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
        let mut lines: Vec<String> = self
            .named
            .iter()
            .map(|(place, problem)| format!("  {place}: {problem}"))
            .collect();
        if self.unnamed > 0 {
            lines.push(format!("  and {} more", self.unnamed));
        }
        f.write_str(&lines.join("\n"))
    }
}
