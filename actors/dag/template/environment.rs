//! The template engine as ak sets it up.

use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Rest, ValueOrKwargs};
use minijinja::{
    AutoEscape, Environment, Error, State, UndefinedBehavior, Value as Jinja, filters,
};
use percent_encoding::utf8_percent_encode;

use super::json_view::to_json;
use super::numbers;
use crate::markdown;
use crate::model::json::Json;
use crate::model::secret::URL_COMPONENT;

/// The names under which templates are rendered, which tell filters what their text is for.
pub const TEXT: &str = "text";
pub const URL: &str = "url";
/// Here a string that the engine calls safe is Markdown, and every other value is made literal.
pub const MARKDOWN: &str = "markdown";

pub fn new(fuel: u64, max_bytes: usize) -> Environment<'static> {
    let mut jinja = Environment::new();
    minijinja_contrib::add_to_environment(&mut jinja);
    jinja.set_unknown_method_callback(|state, value, method, arguments| {
        let result =
            minijinja_contrib::pycompat::unknown_method_callback(state, value, method, arguments)?;
        // Markdown is still Markdown without the space around it.
        if value.is_safe() && matches!(method, "strip" | "lstrip" | "rstrip") {
            return Ok(Jinja::from_safe_string(result.to_string()));
        }
        Ok(result)
    });
    jinja.set_undefined_behavior(UndefinedBehavior::Strict);
    jinja.set_auto_escape_callback(|name| match name {
        MARKDOWN => AutoEscape::Custom(MARKDOWN.into()),
        _ => AutoEscape::None,
    });
    jinja.set_fuel(Some(fuel));
    // Debug information quotes variables, and secrets are among them.
    jinja.set_debug(false);
    jinja.set_syntax(
        SyntaxConfig::builder()
            .keep_trailing_newline(true)
            .build()
            .unwrap_or_default(),
    );
    jinja.set_formatter(move |out, state, value| {
        let json;
        let text = match value.as_str() {
            Some(text) => text,
            None => {
                json = as_text(value, max_bytes)?;
                &json
            }
        };
        if matches!(state.auto_escape(), AutoEscape::Custom(_)) && !value.is_safe() {
            return Ok(out.write_str(&markdown::literal(text))?);
        }
        Ok(out.write_str(text)?)
    });
    // In a URL every value is escaped anyway, and twice would be wrong.
    jinja.add_filter(
        "urlencode",
        move |state: &mut State<'_, '_>, value: Jinja, _: Rest<Jinja>| match state.name() {
            URL => Ok(value),
            _ => Ok::<_, Error>(
                utf8_percent_encode(&as_text(&value, max_bytes)?, URL_COMPONENT)
                    .to_string()
                    .into(),
            ),
        },
    );
    add_markdown_filters(&mut jinja, max_bytes);
    numbers::add_to(&mut jinja);
    jinja
}

fn add_markdown_filters(jinja: &mut Environment<'static>, max_bytes: usize) {
    jinja.add_filter("markdown", move |value: &Jinja| {
        as_text(value, max_bytes).map(Jinja::from_safe_string)
    });
    jinja.add_filter("literal", move |value: &Jinja| {
        let text = as_text(value, max_bytes)?;
        Ok::<_, Error>(Jinja::from_safe_string(
            markdown::literal(&text).into_owned(),
        ))
    });
    // These two call their result safe for HTML, which does not make it Markdown.
    let for_html = [
        ("safe", Jinja::from_function(filters::safe)),
        ("tojson", Jinja::from_function(filters::tojson)),
    ];
    for (name, filter) in for_html {
        jinja.add_filter(
            name,
            move |state: &mut State<'_, '_>, arguments: Rest<ValueOrKwargs>| {
                let result = filter.call(state, &arguments.into_values())?;
                Ok::<_, Error>(match state.name() {
                    MARKDOWN => Jinja::from(result.to_string()),
                    _ => result,
                })
            },
        );
    }
}

fn as_text(value: &Jinja, max_bytes: usize) -> Result<String, Error> {
    Ok(Json::from_valid(to_json(value, max_bytes)?)
        .as_text()
        .into_owned())
}
