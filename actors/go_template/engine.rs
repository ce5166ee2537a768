//! Go `text/template`, for `publish --template`.

use std::fmt;

use gotmpl::{MissingKey, Template, TemplateError, Value};

use super::values;
use crate::model::error::ContentError;
use crate::model::post::limits::MAX_BODY_BYTES;

const MAX_RANGE_ITERATIONS: u64 = 1_000_000;
/// These functions are capped, because with them a variable could grow without end while nothing is printed.
const TEXT_FUNCTIONS: [&str; 6] = ["print", "printf", "println", "html", "js", "urlquery"];

/// Renders `source` over `vars` as Markdown. A missing key is an error, and so is endless output.
pub fn render(name: &str, source: &str, vars: &serde_json::Value) -> Result<String, ContentError> {
    let failed = |error: &dyn fmt::Display| ContentError::Template(format!("{name}: {error}"));
    let mut template = Template::new(name)
        .missing_key(MissingKey::Error)
        .max_range_iters(MAX_RANGE_ITERATIONS);
    for function in TEXT_FUNCTIONS {
        template = template.func(function, move |args| call_capped(function, args));
    }
    let template = values::add_functions(template)
        .parse(source)
        .map_err(|error| failed(&error))?;
    let template = values::make_literal(template);
    let vars = gotmpl::to_value(vars).map_err(|error| failed(&error))?;
    let mut output = Capped::default();
    match execute(&template, &mut output, &vars) {
        Ok(()) => Ok(output.text),
        Err(_) if output.overflowed => Err(ContentError::OverLimit {
            what: "template's output",
            limit: MAX_BODY_BYTES,
            unit: "bytes",
        }),
        Err(error) => Err(failed(&error)),
    }
}

fn execute(template: &Template, output: &mut Capped, vars: &Value) -> gotmpl::Result<()> {
    // Only the tree that is filed under the template's name has been rewritten. A blank template has none.
    match template.lookup(template.name()) {
        Some(_) => template.execute_template_fmt(output, template.name(), vars),
        None => template.execute_fmt(output, vars),
    }
}

/// Calls the built-in function `name` and limits its result. The library lets only a template call a built-in.
fn call_capped(name: &str, args: &[Value]) -> gotmpl::Result<Value> {
    let list: String = (0..args.len()).map(|n| format!(" (index . {n})")).collect();
    let call = ["{{", name, &list, "}}"].concat();
    let text = gotmpl::execute(&call, &Value::List(args.into()))?;
    if text.len() > MAX_BODY_BYTES {
        return Err(TemplateError::Exec(format!(
            "the result of {name} is over the limit of {MAX_BODY_BYTES} bytes"
        )));
    }
    Ok(Value::String(text.into()))
}

#[derive(Default)]
struct Capped {
    text: String,
    overflowed: bool,
}

impl fmt::Write for Capped {
    fn write_str(&mut self, piece: &str) -> fmt::Result {
        self.overflowed = self.text.len() + piece.len() > MAX_BODY_BYTES;
        if self.overflowed {
            Err(fmt::Error)
        } else {
            self.text.write_str(piece)
        }
    }
}
