//! Turning templates into text, URLs and values.

use std::rc::Rc;
use std::sync::LazyLock;

use minijinja::{Environment, Error, ErrorKind, OutputSpanKind, Value as Jinja};
use percent_encoding::utf8_percent_encode;
use serde_json::{Map, Value};

use super::compiled::{Cache, Compiled};
use super::environment::{self, MARKDOWN, TEXT, URL};
use super::json_view::to_json;
use super::lookup::is_lookup;
use super::numbers::is_zero_as_text;
use super::operators::{rewrite_expression, rewrite_template};
use super::simple::{is_simple, is_simple_expression};
use super::variables::Variables;
use super::{is_template, sole_expression};
use crate::dag::spec::shape::{Field, Shape};
use crate::model::json::Json;
use crate::model::secret::URL_COMPONENT;
use crate::model::text::excerpt;

/// Bounds a render's time, and its memory to about 64 bytes for each unit.
const FUEL: u64 = 3_000_000;
/// What a template gets on the calling thread, before it is left to the sandbox.
const QUICK_FUEL: u64 = 5_000;
const MAX_QUICK_BYTES: usize = 256 << 10;
/// The most that the templates of one node or item may give.
const MAX_OUTPUT_BYTES: usize = 64 << 20;

static FULL_JINJA: LazyLock<Environment<'static>> =
    LazyLock::new(|| environment::new(FUEL, MAX_OUTPUT_BYTES));
static QUICK_JINJA: LazyLock<Environment<'static>> =
    LazyLock::new(|| environment::new(QUICK_FUEL, MAX_QUICK_BYTES));

thread_local! {
    static FULL_EXPRESSIONS: Cache = Cache::new();
    static QUICK_EXPRESSIONS: Cache = Cache::new();
}

/// Where templates are being rendered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// On a thread that has other work, where only what is sure to be quick may run.
    Caller,
    Sandbox,
}

impl Place {
    pub fn jinja(self) -> &'static Environment<'static> {
        match self {
            Self::Caller => &QUICK_JINJA,
            Self::Sandbox => &FULL_JINJA,
        }
    }

    /// Compiles the expression in `source`, which is written with or without its braces.
    fn compile(self, source: &str) -> Rendered<Compiled> {
        let cache = match self {
            Self::Caller => &QUICK_EXPRESSIONS,
            Self::Sandbox => &FULL_EXPRESSIONS,
        };
        let code = sole_expression(source).unwrap_or(source);
        if let Some(compiled) = cache.with(|cache| cache.get(code)) {
            return Ok(compiled);
        }
        if self == Self::Caller && !is_simple_expression(code) {
            return Err(RenderError::NeedsSandbox);
        }
        let rewritten = rewrite_expression(code).into_owned();
        let compiled = self.jinja().compile_expression_owned(rewritten);
        let compiled = Rc::new(compiled.map_err(|error| self.explain(&error, source))?);
        cache.with(|cache| cache.keep(code, &compiled));
        Ok(compiled)
    }

    /// Says why `source` gave `error`.
    pub fn explain(self, error: &Error, source: &str) -> RenderError {
        let cause = match (error.kind(), error.detail()) {
            (ErrorKind::OutOfFuel, _) if self == Self::Caller => return RenderError::NeedsSandbox,
            (ErrorKind::OutOfFuel, _) => {
                "it does more work or makes more text than a template may".to_owned()
            }
            (kind, Some(detail)) if detail.contains("unsupported types") => {
                format!(
                    "{kind}: {detail}; use `| int` or `| float` to make a number, or `~` to join texts"
                )
            }
            (kind, Some(detail)) => format!("{kind}: {detail}"),
            (kind, None) => kind.to_string(),
        };
        let line = source
            .lines()
            .nth(error.line().unwrap_or(1).saturating_sub(1))
            .unwrap_or(source);
        RenderError::Failed(format!(
            "the template `{}` failed: {cause}",
            excerpt(line, 100)
        ))
    }
}

#[derive(Debug)]
pub enum RenderError {
    Failed(String),
    /// It is too much for [`Place::Caller`].
    NeedsSandbox,
}

pub type Rendered<T> = Result<T, RenderError>;

pub struct Renderer {
    place: Place,
    variables: Jinja,
    /// How much more the templates may give.
    room: usize,
}

impl Renderer {
    pub fn new(place: Place, variables: Variables) -> Self {
        let room = if place == Place::Caller {
            MAX_QUICK_BYTES
        } else {
            MAX_OUTPUT_BYTES
        };
        Self {
            place,
            variables: Jinja::from_object(variables),
            room,
        }
    }

    /// Lets the templates give up to `bytes` in the sandbox, in place of the usual limit.
    pub fn with_room(mut self, bytes: usize) -> Self {
        if self.place == Place::Sandbox {
            self.room = bytes;
        }
        self
    }

    fn take_room(&mut self, bytes: usize, source: &str) -> Rendered<()> {
        let exhausted = || self.place.explain(&ErrorKind::OutOfFuel.into(), source);
        self.room = self.room.checked_sub(bytes).ok_or_else(exhausted)?;
        Ok(())
    }

    /// The value of an expression, written with or without its braces.
    pub fn evaluate(&self, source: &str) -> Rendered<Jinja> {
        match self.place.compile(source)?.eval(self.variables.clone()) {
            Ok(value) if value.is_undefined() => Err(self
                .place
                .explain(&ErrorKind::UndefinedError.into(), source)),
            Ok(value) => Ok(value),
            Err(error) => Err(self.place.explain(&error, source)),
        }
    }

    /// Whether the expression `condition` holds.
    pub fn decide(&self, condition: &str) -> Rendered<bool> {
        let value = self.evaluate(condition)?;
        if is_zero_as_text(&value) {
            let problem = "it gives the text \"0\", which could mean yes or no; write `!= 0` to test the number, \
                or `!= ''` to test for any text";
            let error = Error::new(ErrorKind::InvalidOperation, problem);
            return Err(self.place.explain(&error, condition));
        }
        Ok(value.is_true())
    }

    pub fn text(&mut self, source: &str) -> Rendered<String> {
        self.render(TEXT, source)
    }

    /// Renders `source` under the `name` that tells the engine what its text is for.
    fn render(&mut self, name: &str, source: &str) -> Rendered<String> {
        if !is_template(source) {
            return Ok(source.to_owned());
        }
        if self.place == Place::Caller && !is_simple(source) {
            return Err(RenderError::NeedsSandbox);
        }
        let text = self.place.jinja().render_named_str(
            name,
            &rewrite_template(source),
            self.variables.clone(),
        );
        let text = text.map_err(|error| self.place.explain(&error, source))?;
        self.take_room(text.len(), source)?;
        Ok(text)
    }

    /// Writes a text that is Markdown. A value that is looked up and is all of it is Markdown too. Any other is literal.
    fn write_markdown(&mut self, source: &str, whole: Shape, out: &mut String) -> Rendered<()> {
        let variables = self.variables.downcast_object_ref::<Variables>();
        let variables = variables
            .expect("a renderer is made from variables")
            .for_markdown();
        let mut renderer = Self {
            variables: Jinja::from_object(variables),
            ..*self
        };
        let is_one_value = match sole_expression(source.trim()) {
            Some(code) if is_lookup(code) => true,
            // What is not text keeps its type, however it was built.
            Some(code) if matches!(whole, Shape::Value) => {
                renderer.evaluate(code)?.as_str().is_none()
            }
            Some(_) | None => false,
        };
        if is_one_value {
            renderer.write(&source.into(), whole, out)?;
        } else {
            push_json(out, &renderer.render(MARKDOWN, source)?);
        }
        self.room = renderer.room;
        Ok(())
    }

    /// A URL in which each value stays inside the part where it was put. A value at the very start is the base.
    fn url(&mut self, source: &str) -> Rendered<String> {
        if self.place == Place::Caller && !is_simple(source) {
            return Err(RenderError::NeedsSandbox);
        }
        let rewritten = rewrite_template(source.trim());
        let template = self.place.jinja().template_from_named_str(URL, &rewritten);
        let (raw, spans) = template
            .and_then(|template| template.render_with_spans(self.variables.clone()))
            .map_err(|error| self.place.explain(&error, source))?;
        self.take_room(raw.len(), source)?;
        let mut url = String::new();
        let mut copied = 0;
        for span in spans
            .iter()
            .filter(|span| span.kind() == OutputSpanKind::Expression)
        {
            let range = span.output_range();
            if range.start == 0 || range.start < copied {
                continue;
            }
            url.push_str(&raw[copied..range.start]);
            copied = range.end;
            push_escaped(&mut url, &raw[range])?;
        }
        Ok(url + &raw[copied..])
    }

    /// `template` with its strings rendered. One that is a single `{{ … }}` keeps its value's type.
    pub fn value(&mut self, template: &Value) -> Rendered<Json> {
        let mut out = String::new();
        self.write(template, Shape::Value, &mut out)?;
        Ok(Json::from_valid(out))
    }

    /// `body` with each part rendered as its field's shape says.
    pub fn fields(&mut self, body: &Map<String, Value>, fields: &[Field]) -> Rendered<Json> {
        let mut out = String::new();
        self.write_object(body, |key| shape_of(key, fields), &mut out)?;
        Ok(Json::from_valid(out))
    }

    fn write(&mut self, part: &Value, shape: Shape, out: &mut String) -> Rendered<()> {
        match (shape, part) {
            (Shape::Markdown, Value::String(source)) => {
                self.write_markdown(source, Shape::Text, out)?
            }
            (Shape::MarkdownOrValue, Value::String(source)) => {
                self.write_markdown(source, Shape::Value, out)?;
            }
            (Shape::MarkdownOrValue, _) => self.write(part, Shape::Value, out)?,
            (Shape::AsTyped(inner), _) => self.write(part, *inner, out)?,
            (Shape::Value, Value::String(source)) if sole_expression(source).is_some() => {
                let json = to_json(&self.evaluate(source)?, self.room);
                let json = json.map_err(|error| self.place.explain(&error, source))?;
                self.take_room(json.len(), source)?;
                out.push_str(&json);
            }
            (Shape::Value | Shape::Text, Value::String(source)) => {
                push_json(out, &self.text(source)?)
            }
            (Shape::Url, Value::String(source)) if is_template(source) => {
                push_json(out, &self.url(source)?)
            }
            (Shape::Value, Value::Array(items)) => self.write_list(items, Shape::Value, out)?,
            (Shape::List(inner), Value::Array(items)) => self.write_list(items, *inner, out)?,
            (Shape::Value, Value::Object(pairs)) => {
                self.write_object(pairs, |_| Shape::Value, out)?
            }
            (Shape::Map(inner), Value::Object(pairs)) => {
                self.write_object(pairs, |_| *inner, out)?
            }
            (Shape::Fields(fields), Value::Object(pairs)) => {
                self.write_object(pairs, |key| shape_of(key, fields), out)?;
            }
            _ => push_json(out, part),
        }
        Ok(())
    }

    fn write_list(&mut self, items: &[Value], shape: Shape, out: &mut String) -> Rendered<()> {
        out.push('[');
        for (position, item) in items.iter().enumerate() {
            if position > 0 {
                out.push(',');
            }
            self.write(item, shape, out)?;
        }
        out.push(']');
        Ok(())
    }

    fn write_object(
        &mut self,
        pairs: &Map<String, Value>,
        shape_of: impl Fn(&str) -> Shape,
        out: &mut String,
    ) -> Rendered<()> {
        out.push('{');
        for (position, (key, part)) in pairs.iter().enumerate() {
            if position > 0 {
                out.push(',');
            }
            push_json(out, key);
            out.push(':');
            self.write(part, shape_of(key), out)?;
        }
        out.push('}');
        Ok(())
    }
}

fn shape_of(key: &str, fields: &[Field]) -> Shape {
    fields
        .iter()
        .find(|field| field.name == key)
        .map_or(Shape::Data, |field| field.shape)
}

fn push_json(out: &mut String, value: &impl serde::Serialize) {
    out.push_str(
        &serde_json::to_string(value).expect("text and JSON values can be written as JSON"),
    );
}

/// Adds `value` to `url` so that it cannot reach into the next part of the URL.
fn push_escaped(url: &mut String, value: &str) -> Rendered<()> {
    let is_in_host = url
        .split_once("://")
        .is_some_and(|(_, rest)| !rest.contains(['/', '?', '#']));
    if let Some((host, port)) = value.rsplit_once(':')
        && is_in_host
        && port.parse::<u16>().is_ok()
    {
        url.extend(utf8_percent_encode(host, URL_COMPONENT).chain([":", port]));
        return Ok(());
    }
    // No escape keeps these from climbing the path.
    if matches!(value, "." | "..") && !url.contains(['?', '#']) {
        return Err(RenderError::Failed(format!(
            "the value {value:?} cannot be part of a URL's path"
        )));
    }
    url.extend(utf8_percent_encode(value, URL_COMPONENT));
    Ok(())
}
