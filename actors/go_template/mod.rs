//! Go templates for `publish --template`, rendered in the sandbox, since one can loop or grow without end.

pub mod engine;
mod values;

use serde_json::Value;

use crate::model::error::ContentError;
use crate::model::json::Json;
use crate::sandbox::{Call, Input, Routine};

pub(crate) static RENDER: Routine = Routine {
    name: "render a Go template",
    run: |input, _| serve(&input),
};

/// Renders the template `source` of the file `name` over `vars`.
pub fn render(name: &str, source: &str, vars: &Value) -> Result<String, ContentError> {
    let rendered = Call::new(&RENDER, &(name, source, vars)).run_blocking();
    rendered.map_err(|error| ContentError::Template(error.explain(name)))
}

fn serve(input: &Input) -> Result<String, String> {
    let (name, source, vars): (String, String, Value) = input.arguments()?;
    match engine::render(&name, &source, &vars) {
        Ok(text) => Ok(Json::of(&text).text().into_owned()),
        Err(ContentError::Template(message)) => Err(message),
        Err(other) => Err(format!("{name}: {other}")),
    }
}
