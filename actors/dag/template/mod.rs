//! Jinja templates. A value goes in once, as data: what comes out is never read as a template again.
//!
//! A [simple](simple::is_simple) template over a little data is rendered at once, on the calling thread. Any other is
//! rendered in the [sandbox](crate::sandbox), since it could hang or crash the process that renders it.

mod check;
mod compiled;
mod environment;
mod json_view;
mod lookup;
mod names;
mod number_lists;
mod numbers;
mod operators;
mod prose;
mod renderer;
mod requests;
mod simple;
pub mod tokens;
mod variables;

pub use self::check::{CHECK, Use, uses};
pub use self::names::variable_in;
pub use self::renderer::{Place, Rendered, Renderer};
pub use self::requests::{Exclusion, Plan, Query, RENDER, Request, serve};
pub use self::simple::reads_item;
pub use self::variables::Variables;

pub fn is_template(text: &str) -> bool {
    text.contains("{{") || text.contains("{%")
}

/// The expression that is all of `text`, if `text` is a single `{{ … }}`.
fn sole_expression(text: &str) -> Option<&str> {
    let inner = text
        .strip_suffix('\n')
        .unwrap_or(text)
        .strip_prefix("{{")?
        .strip_suffix("}}")?;
    let inner = inner
        .strip_prefix("- ")
        .unwrap_or(inner)
        .trim_end_matches('-');
    (!inner.contains("{{")).then_some(inner)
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
    let after_scheme = || {
        source
            .split_once("://")
            .filter(|(scheme, _)| !scheme.contains('{'))
    };
    after_secret.or_else(after_scheme).is_none_or(|(_, rest)| {
        rest.split(['/', '?', '#'])
            .next()
            .is_some_and(|host| host.contains('{'))
    })
}
