//! Go `text/template`, for `publish --template`.

use std::fmt;

use gotmpl::{MissingKey, Template};

use super::draft::MAX_BODY_BYTES;
use super::error::ContentError;

const MAX_RANGE_ITERATIONS: u64 = 1_000_000;

/// Renders `source` over `vars`. A missing key is an error, and so is endless output.
pub fn render(name: &str, source: &str, vars: &serde_json::Value) -> Result<String, ContentError> {
    let failed = |error: &dyn fmt::Display| ContentError::Template(format!("{name}: {error}"));
    let template = Template::new(name).missing_key(MissingKey::Error).max_range_iters(MAX_RANGE_ITERATIONS);
    let template = template.parse(source).map_err(|error| failed(&error))?;
    let vars = gotmpl::to_value(vars).map_err(|error| failed(&error))?;
    let mut output = Capped::default();
    match template.execute_fmt(&mut output, &vars) {
        Ok(()) => Ok(output.text),
        Err(_) if output.overflowed => {
            Err(ContentError::OverLimit { what: "template's output", limit: MAX_BODY_BYTES, unit: "bytes" })
        }
        Err(error) => Err(failed(&error)),
    }
}

#[derive(Default)]
struct Capped {
    text: String,
    overflowed: bool,
}

impl fmt::Write for Capped {
    fn write_str(&mut self, piece: &str) -> fmt::Result {
        self.overflowed = self.text.len() + piece.len() > MAX_BODY_BYTES;
        if self.overflowed { Err(fmt::Error) } else { self.text.write_str(piece) }
    }
}
