//! Measuring JSON without parsing it, so that what would not fit in memory, or could not be read back, is refused first.

use crate::model::error::ContentError;

/// The parser stops at 128 levels, and ak wraps what it stores in a few of its own.
pub const MAX_DEPTH: usize = 100;
/// The most values in JSON that is parsed into a tree.
pub const MAX_VALUES: usize = 1_000_000;
/// The most memory that one value of a parsed tree takes, beside its text.
const BYTES_PER_VALUE: usize = 256;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct JsonSize {
    pub bytes: usize,
    /// How many lists and objects lie inside each other.
    pub depth: usize,
    /// An empty list or object counts as two.
    pub values: usize,
}

impl JsonSize {
    /// Text that is not JSON is measured as far as it looks like JSON.
    pub fn of(json: &[u8]) -> Self {
        let mut size = Self {
            bytes: json.len(),
            depth: 0,
            values: 1,
        };
        let mut depth = 0_usize;
        let mut bytes = json.iter();
        while let Some(byte) = bytes.next() {
            match byte {
                b'"' => skip_string(&mut bytes),
                b'[' | b'{' => {
                    depth += 1;
                    size.depth = size.depth.max(depth);
                    size.values += 1;
                }
                b']' | b'}' => depth = depth.saturating_sub(1),
                b',' => size.values += 1,
                _ => {}
            }
        }
        size
    }

    /// About the most memory that the JSON takes as a `serde_json::Value`.
    pub fn parsed_bytes(&self) -> usize {
        self.bytes + self.values * BYTES_PER_VALUE
    }

    /// Refuses JSON that is nested too deep to be read back, or has too many values to be parsed. `what` names it.
    pub fn check(&self, what: &'static str) -> Result<(), ContentError> {
        if self.depth > MAX_DEPTH {
            return Err(ContentError::OverLimit {
                what,
                limit: MAX_DEPTH,
                unit: "levels of nesting",
            });
        }
        if self.values > MAX_VALUES {
            return Err(ContentError::OverLimit {
                what,
                limit: MAX_VALUES,
                unit: "values",
            });
        }
        Ok(())
    }
}

/// Moves past the closing quote of a string whose opening quote has been read.
fn skip_string(bytes: &mut std::slice::Iter<'_, u8>) {
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => return,
            b'\\' => {
                bytes.next();
            }
            _ => {}
        }
    }
}
