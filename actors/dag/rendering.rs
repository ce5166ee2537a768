//! Rendering a node's own keys, each in the way that its kind declares.

use std::borrow::Cow;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::nodes::kind_named;
use super::template::{self, Place, Query, Rendered, Renderer, Variables};
use crate::model::json::Json;
use crate::sandbox::Routine;

pub static RENDER_BODY: Routine = Routine {
    name: "render a node",
    run: template::serve::<RenderBody<'static>>,
};

/// The answer is an object with the rendered keys.
#[derive(Serialize, Deserialize)]
pub struct RenderBody<'a> {
    pub kind: Cow<'a, str>,
    pub body: Cow<'a, Map<String, Value>>,
}

impl Query for RenderBody<'_> {
    fn routine() -> &'static Routine {
        &RENDER_BODY
    }

    fn answer(&self, place: Place, variables: Variables, _: &dyn Fn(Duration)) -> Rendered<Json> {
        Renderer::new(place, variables).fields(&self.body, kind_named(&self.kind).fields)
    }
}
