//! Text that is a number, such as a command's output or a `4.50` in a context, works as that number where one is needed.

use std::cmp::Ordering;

use minijinja::value::{Rest, ValueKind, ValueOrKwargs};
use minijinja::{Environment, Error, ErrorKind, State, Value as Jinja, filters, tests};

use crate::model::text::excerpt;

/// The names that [`operators`](super::operators) writes into templates.
pub const COMPARE: &str = "ak_compare";
pub const IF_NUMBER: &str = "ak_if_number";
pub const IF_DECIMAL: &str = "ak_if_decimal";

/// Each name of a test that compares, with its operator.
const TESTS: [(&str, &str); 16] = [
    ("eq", "=="),
    ("equalto", "=="),
    ("==", "=="),
    ("ne", "!="),
    ("!=", "!="),
    ("lt", "<"),
    ("lessthan", "<"),
    ("<", "<"),
    ("le", "<="),
    ("<=", "<="),
    ("gt", ">"),
    ("greaterthan", ">"),
    (">", ">"),
    ("ge", ">="),
    (">=", ">="),
    ("in", "in"),
];
const QUOTED_CHARS: usize = 40;

pub fn add_to(jinja: &mut Environment<'static>) {
    jinja.add_function(COMPARE, compare_chain);
    jinja.add_filter(IF_NUMBER, if_number);
    jinja.add_filter(IF_DECIMAL, |value: Jinja| match value.as_str() {
        Some(text) if text.contains('.') => if_number(value),
        _ => value,
    });
    for (name, operator) in TESTS {
        jinja.add_test(
            name,
            move |state: &State<'_, '_>, left: &Jinja, right: &Jinja| {
                compare(state, left, operator, right)
            },
        );
    }
    jinja.add_test("odd", |value: Jinja| tests::is_odd(if_number(value)));
    jinja.add_test("even", |value: Jinja| tests::is_even(if_number(value)));
    jinja.add_test("divisibleby", |value: Jinja, divisor: Jinja| {
        tests::is_divisibleby(&if_number(value), &if_number(divisor))
    });
    let filesizeformat = minijinja_contrib::filters::filesizeformat;
    retry_with_numbers(jinja, "abs", Jinja::from_function(filters::abs));
    retry_with_numbers(jinja, "round", Jinja::from_function(filters::round));
    retry_with_numbers(jinja, "format", Jinja::from_function(filters::format));
    retry_with_numbers(
        jinja,
        "filesizeformat",
        Jinja::from_function(filesizeformat),
    );
    super::number_lists::add_to(jinja, as_number);
}

/// `value` if it is a number, or the number that its text is.
fn as_number(value: &Jinja) -> Option<Jinja> {
    if value.kind() == ValueKind::Number {
        return Some(value.clone());
    }
    let text = value.as_str()?.trim();
    if let Ok(whole) = text.parse::<i64>() {
        return Some(whole.into());
    }
    if let Ok(whole) = text.parse::<i128>() {
        return Some(whole.into());
    }
    // An id such as `12e345` is no number, and neither is a whole number that would be rounded.
    if !text.contains('.') {
        return None;
    }
    let decimal: f64 = text.parse().ok()?;
    decimal.is_finite().then(|| decimal.into())
}

/// Such a value is true as text, and false as a number.
pub fn is_zero_as_text(value: &Jinja) -> bool {
    value.kind() == ValueKind::String && as_number(value).is_some_and(|number| !number.is_true())
}

fn if_number(value: Jinja) -> Jinja {
    as_number(&value).unwrap_or(value)
}

/// Adds `filter`, which gets a second try with numbers if it refuses its arguments as text.
fn retry_with_numbers(jinja: &mut Environment<'static>, name: &'static str, filter: Jinja) {
    jinja.add_filter(
        name,
        move |state: &mut State<'_, '_>, arguments: Rest<ValueOrKwargs>| {
            let arguments = arguments.into_values();
            filter.call(state, &arguments).or_else(|error| {
                let numbers: Vec<Jinja> = arguments.into_iter().map(if_number).collect();
                filter.call(state, &numbers).map_err(|_| error)
            })
        },
    );
}

/// Evaluates `a < b <= c`, given as `a, "<", b, "<=", c`.
fn compare_chain(state: &State<'_, '_>, chain: &[Jinja]) -> Result<bool, Error> {
    for link in chain.windows(3).step_by(2) {
        let operator = link[1].as_str().unwrap_or_default();
        if link[0].is_undefined() || link[2].is_undefined() {
            return Err(ErrorKind::UndefinedError.into());
        }
        if !compare(state, &link[0], operator, &link[2])? {
            return Ok(false);
        }
    }
    Ok(true)
}

fn compare(
    state: &State<'_, '_>,
    left: &Jinja,
    operator: &str,
    right: &Jinja,
) -> Result<bool, Error> {
    Ok(match operator {
        "==" => are_equal(left, right),
        "!=" => !are_equal(left, right),
        "in" => is_in(state, left, right)?,
        "not in" => !is_in(state, left, right)?,
        "<" => order(left, right)?.is_lt(),
        "<=" => order(left, right)?.is_le(),
        ">" => order(left, right)?.is_gt(),
        _ => order(left, right)?.is_ge(),
    })
}

/// Two texts are equal only if they are spelt the same, since `1.10` and `1.1` may be versions.
fn are_equal(left: &Jinja, right: &Jinja) -> bool {
    match (left.kind(), right.kind()) {
        (ValueKind::String, ValueKind::Number) => as_number(left).as_ref() == Some(right),
        (ValueKind::Number, ValueKind::String) => as_number(right).as_ref() == Some(left),
        _ => left == right,
    }
}

fn is_in(state: &State<'_, '_>, value: &Jinja, container: &Jinja) -> Result<bool, Error> {
    match container.kind() {
        ValueKind::Seq | ValueKind::Iterable => {
            for item in container.try_iter()? {
                state.consume_fuel(1)?;
                if are_equal(value, &item) {
                    return Ok(true);
                }
            }
            Ok(false)
        }
        ValueKind::String | ValueKind::Map => tests::is_in(state, value, container),
        other => Err(Error::new(
            ErrorKind::InvalidOperation,
            format!("`in` needs a list, a map or text after it, and got {other}"),
        )),
    }
}

fn order(left: &Jinja, right: &Jinja) -> Result<Ordering, Error> {
    if let Some(left) = as_number(left)
        && let Some(right) = as_number(right)
    {
        return Ok(left.cmp(&right));
    }
    let other = match (left.kind(), right.kind()) {
        (ValueKind::Number, _) => right,
        (_, ValueKind::Number) => left,
        _ => return Ok(left.cmp(right)),
    };
    let problem = match other.kind() {
        ValueKind::String => format!(
            "the text {:?} cannot be compared with a number; use `| int(0)` to count such text as 0, or `| length`",
            excerpt(other.as_str().unwrap_or_default(), QUOTED_CHARS)
        ),
        ValueKind::Seq | ValueKind::Iterable | ValueKind::Map => {
            "a list or a map cannot be compared with a number; use `| length`".to_owned()
        }
        _ => return Ok(left.cmp(right)),
    };
    Err(Error::new(ErrorKind::InvalidOperation, problem))
}
