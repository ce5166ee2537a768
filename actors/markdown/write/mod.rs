//! Writing what has been read in a service's dialect.

mod lines;
mod spans;
mod tables;

pub use self::spans::Context;
use super::dialect::{Dialect, RepeatedMarks};
use super::tree::{Block, Span};

pub fn blocks(blocks: &[Block], dialect: &dyn Dialect) -> String {
    // Only a mark that could pair up with another needs escaping, and a first draft shows which those are.
    let draft = lines::message(blocks, Context::new(dialect, RepeatedMarks::default()));
    let repeated = RepeatedMarks::of(&draft);
    if repeated == RepeatedMarks::default() {
        return draft;
    }
    lines::message(blocks, Context::new(dialect, repeated))
}

/// `spans` as a bold line, which any text may follow.
pub fn bold(spans: &[Span], dialect: &dyn Dialect) -> String {
    Context::new(dialect, RepeatedMarks::all()).bold_line(spans)
}
