//! Jinja templates. A value goes in once, as data: what comes out is never read as a template again.

use std::sync::LazyLock;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Rest, ValueKind};
use minijinja::{AutoEscape, Environment, Error, ErrorKind, OutputSpanKind, State, UndefinedBehavior, Value as Jinja};
use percent_encoding::utf8_percent_encode;
use serde_json::{Map, Value};

use super::spec::shape::{Field, Shape};
use crate::model::secret::URL_COMPONENT;
use crate::model::text::{excerpt, suggest, value_as_text};

/// Bounds a render's time, and its memory to about 64 bytes for each unit.
const FUEL: u64 = 3_000_000;
const MAX_VALUE_BYTES: usize = 256 << 20;
const MAX_DEPTH: usize = 100;
/// The name that tells filters that a URL is being rendered.
const URL: &str = "url";

static JINJA: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut jinja = Environment::new();
    minijinja_contrib::add_to_environment(&mut jinja);
    jinja.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    jinja.set_undefined_behavior(UndefinedBehavior::Strict);
    jinja.set_auto_escape_callback(|_| AutoEscape::None);
    jinja.set_fuel(Some(FUEL));
    // Debug information quotes variables, and secrets are among them.
    jinja.set_debug(false);
    jinja.set_syntax(SyntaxConfig::builder().keep_trailing_newline(true).build().unwrap_or_default());
    jinja.set_formatter(|out, _, value| match value.as_str() {
        Some(text) => Ok(out.write_str(text)?),
        None => Ok(out.write_str(&value_as_text(&to_json(value)?))?),
    });
    // In a URL every value is escaped anyway, and twice would be wrong.
    jinja.add_filter("urlencode", |state: &mut State<'_, '_>, value: Jinja, _: Rest<Jinja>| match state.name() {
        URL => Ok(value),
        _ => Ok::<_, Error>(utf8_percent_encode(&value_as_text(&to_json(&value)?), URL_COMPONENT).to_string().into()),
    });
    jinja
});

pub fn is_template(text: &str) -> bool {
    text.contains("{{") || text.contains("{%")
}

/// The expression that is all of `text`, if `text` is a single `{{ … }}`.
fn sole_expression(text: &str) -> Option<&str> {
    let inner = text.strip_suffix('\n').unwrap_or(text).strip_prefix("{{")?.strip_suffix("}}")?;
    let inner = inner.strip_prefix("- ").unwrap_or(inner).trim_end_matches('-');
    (!inner.contains("{{")).then_some(inner)
}

fn describe(error: &Error, source: &str) -> String {
    let cause = match (error.kind(), error.detail()) {
        (ErrorKind::OutOfFuel, _) => "it does more work or makes more text than a template may".to_owned(),
        (kind, Some(detail)) => format!("{kind}: {detail}"),
        (kind, None) => kind.to_string(),
    };
    let line = source.lines().nth(error.line().unwrap_or(1).saturating_sub(1)).unwrap_or(source);
    format!("the template `{}` failed: {cause}", excerpt(line, 100))
}

/// A variable, and the first name under it.
pub type Use = (String, Option<String>);

/// The variables that `source` reads; or how many lines in it is wrong, and why.
///
/// A template that reads none is run, so that one which can only fail is refused before a job starts.
pub fn uses(source: &str, is_condition: bool) -> Result<Vec<Use>, (usize, String)> {
    let wrapped = (is_condition && !is_template(source)).then(|| format!("{{{{ {source} }}}}"));
    let text = wrapped.as_deref().unwrap_or(source);
    if !is_template(text) {
        return Ok(Vec::new());
    }
    if is_condition && sole_expression(text).is_none() {
        return Err((0, "`when` must be one expression, such as `nodes.count.result > 0`".into()));
    }
    let located = |error: Error| (error.line().unwrap_or(1).saturating_sub(1), describe(&error, source));
    let template = JINJA.template_from_str(text).map_err(located)?;
    let paths = template.undeclared_variables(true);
    let fields = ["result", "status", "error", "attempts"];
    if let Some(wrong) = paths
        .iter()
        .filter_map(|path| path.strip_prefix("nodes.")?.split('.').nth(1))
        .find(|field| !fields.contains(field))
    {
        return Err((0, format!("a node has no `{wrong}`; {}", suggest(wrong, &fields))));
    }
    let mut uses: Vec<_> = paths
        .iter()
        .map(|path| {
            let mut names = path.split('.').map(str::to_owned);
            (names.next().unwrap_or_default(), names.next())
        })
        .filter(|(root, _)| JINJA.globals().all(|(global, _)| global != root))
        .collect();
    if uses.is_empty() {
        template.render(()).map_err(located)?;
    }
    for root in
        ["nodes", "secrets"].into_iter().filter(|root| uses.contains(&(root.to_string(), None))).collect::<Vec<_>>()
    {
        let subscripts = text
            .split(&format!("{root}["))
            .skip(1)
            .filter_map(|rest| Some(rest.split_once(']')?.0.trim()))
            .collect::<Vec<_>>();
        let quoted = subscripts.into_iter().filter_map(|key| key.strip_prefix(['"', '\''])?.strip_suffix(['"', '\'']));
        uses.extend(
            quoted.filter(|name| !name.contains(['"', '\''])).map(|name| (root.to_owned(), Some(name.to_owned()))),
        );
    }
    uses.sort();
    Ok(uses)
}

/// The value of an expression, written with or without its braces.
pub fn evaluate(source: &str, scope: &Jinja) -> Result<Jinja, String> {
    let value =
        JINJA.compile_expression(sole_expression(source).unwrap_or(source)).and_then(|code| code.eval(scope.clone()));
    let defined = |value: Jinja| if value.is_undefined() { Err(ErrorKind::UndefinedError.into()) } else { Ok(value) };
    value.and_then(defined).map_err(|error| describe(&error, source))
}

pub fn text(source: &str, scope: &Jinja) -> Result<String, String> {
    if !is_template(source) {
        return Ok(source.to_owned());
    }
    JINJA.render_str(source, scope.clone()).map_err(|error| describe(&error, source))
}

/// `template` with its strings rendered. One that is a single `{{ … }}` keeps its value's type.
pub fn value(template: &Value, scope: &Jinja) -> Result<Value, String> {
    Ok(match template {
        Value::String(source) if sole_expression(source).is_some() => {
            to_json(&evaluate(source, scope)?).map_err(|error| describe(&error, source))?
        }
        Value::String(source) => text(source, scope)?.into(),
        Value::Array(items) => items.iter().map(|item| value(item, scope)).collect::<Result<_, _>>()?,
        Value::Object(pairs) => {
            pairs.iter().map(|(key, item)| Ok((key.clone(), value(item, scope)?))).collect::<Result<_, String>>()?
        }
        other => other.clone(),
    })
}

/// A URL in which each value stays inside the part where it was put. A value at the very start is the base.
fn url(source: &str, scope: &Jinja) -> Result<String, String> {
    let template = JINJA.template_from_named_str(URL, source.trim());
    let (raw, spans) = template
        .and_then(|template| template.render_with_spans(scope.clone()))
        .map_err(|error| describe(&error, source))?;
    let (mut url, mut copied) = (String::new(), 0);
    for range in spans.iter().filter(|span| span.kind() == OutputSpanKind::Expression).map(|span| span.output_range()) {
        if range.start == 0 || range.start < copied {
            continue;
        }
        url.push_str(&raw[copied..range.start]);
        copied = range.end;
        let value = &raw[range];
        let in_host = url.split_once("://").is_some_and(|(_, rest)| !rest.contains(['/', '?', '#']));
        match value.rsplit_once(':').filter(|(_, port)| in_host && port.parse::<u16>().is_ok()) {
            Some((host, port)) => url.extend(utf8_percent_encode(host, URL_COMPONENT).chain([":", port])),
            // No escape keeps these from climbing the path.
            None if matches!(value, "." | "..") && !url.contains(['?', '#']) => {
                return Err(format!("the value {value:?} cannot be part of a URL's path"));
            }
            None => url.extend(utf8_percent_encode(value, URL_COMPONENT)),
        }
    }
    Ok(url + &raw[copied..])
}

/// Whether anything but fixed text and secrets can decide the host of the URL that `source` gives.
pub fn has_open_host(source: &str) -> bool {
    let source = source.trim();
    let is_secret = |expression: &str| {
        expression
            .trim()
            .strip_prefix("secrets.")
            .is_some_and(|name| name.chars().all(|c| c.is_alphanumeric() || c == '_'))
    };
    let after_secret = source
        .strip_prefix("{{")
        .and_then(|rest| rest.split_once("}}"))
        .filter(|(expression, _)| is_secret(expression));
    let after_scheme = || source.split_once("://").filter(|(scheme, _)| !scheme.contains('{'));
    after_secret
        .or_else(after_scheme)
        .is_none_or(|(_, rest)| rest.split(['/', '?', '#']).next().is_some_and(|host| host.contains('{')))
}

/// Renders each part of `body` as its field's shape says.
pub fn fields(body: &Map<String, Value>, fields: &[Field], scope: &Jinja) -> Result<Value, String> {
    let shape = |key: &str| fields.iter().find(|field| field.name == key).map_or(Shape::Data, |field| field.shape);
    body.iter().map(|(key, part)| Ok((key.clone(), shaped(part, shape(key), scope)?))).collect()
}

fn shaped(part: &Value, shape: Shape, scope: &Jinja) -> Result<Value, String> {
    match (shape, part) {
        (Shape::Text, Value::String(source)) => text(source, scope).map(Into::into),
        (Shape::Url, Value::String(source)) if is_template(source) => url(source, scope).map(Into::into),
        (Shape::Value, _) => value(part, scope),
        (Shape::List(shape), Value::Array(items)) => items.iter().map(|item| shaped(item, *shape, scope)).collect(),
        (Shape::Map(shape), Value::Object(pairs)) => {
            pairs.iter().map(|(key, part)| Ok((key.clone(), shaped(part, *shape, scope)?))).collect()
        }
        (Shape::Fields(inner), Value::Object(body)) => fields(body, inner, scope),
        _ => Ok(part.clone()),
    }
}

/// Unlike serialising, this refuses what is undefined, and lazy values that would never end.
pub fn to_json(value: &Jinja) -> Result<Value, Error> {
    fn convert(value: &Jinja, depth: usize, bytes: &mut usize) -> Result<Value, Error> {
        *bytes += size_of::<Value>() + value.as_str().map_or(0, str::len);
        if depth > MAX_DEPTH || *bytes > MAX_VALUE_BYTES {
            return Err(ErrorKind::OutOfFuel.into());
        }
        match value.kind() {
            ValueKind::Undefined => Err(ErrorKind::UndefinedError.into()),
            ValueKind::Seq | ValueKind::Iterable => {
                value.try_iter()?.map(|item| convert(&item, depth + 1, bytes)).collect()
            }
            ValueKind::Map => value
                .try_iter()?
                .map(|key| Ok((key.to_string(), convert(&value.get_item(&key)?, depth + 1, bytes)?)))
                .collect(),
            _ => {
                serde_json::to_value(value).map_err(|error| Error::new(ErrorKind::BadSerialization, error.to_string()))
            }
        }
    }
    convert(value, 0, &mut 0)
}
