//! What is wrong with a DAG file.

use std::fmt;

/// Something wrong with a DAG's definition.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Flaw {
    /// 0 for a DAG that was built in code.
    pub line: usize,
    pub problem: String,
}

impl Flaw {
    pub fn new(line: usize, problem: impl ToString) -> Self {
        Self {
            line,
            problem: problem.to_string(),
        }
    }
}

/// Everything that is wrong with one DAG file.
#[derive(Debug, thiserror::Error)]
pub struct Flaws {
    pub file: String,
    pub flaws: Vec<Flaw>,
}

impl fmt::Display for Flaws {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MAX_SHOWN: usize = 100;
        write!(f, "{} is not a valid DAG:", self.file)?;
        for Flaw { line, problem } in self.flaws.iter().take(MAX_SHOWN) {
            if *line == 0 {
                write!(f, "\n  {problem}")?;
            } else {
                write!(f, "\n  {}:{line}: {problem}", self.file)?;
            }
        }
        if self.flaws.len() > MAX_SHOWN {
            write!(f, "\n  and {} more", self.flaws.len() - MAX_SHOWN)?;
        }
        Ok(())
    }
}
