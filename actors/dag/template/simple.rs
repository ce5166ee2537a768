//! Telling from its text alone that a template is cheap.
//!
//! The engine's fuel does not count all work: comparing, printing or dropping a value that holds itself or is shared
//! many times over is free. Such a value takes a statement, a call or repeated `*` to build.

use super::tokens::{Role, Tag, Token, tags};

/// This also bounds how deep an expression can be nested.
const MAX_TOKENS_PER_EXPRESSION: usize = 64;
const MAX_EXPRESSIONS: usize = 200;
/// The largest number after a `*`, which may repeat a list.
const MAX_FACTOR: f64 = 100.0;
/// The largest number in a `range`.
const MAX_RANGE: u32 = 1000;
/// None of these gives a list or a map that is larger than its input.
const CHEAP_FILTERS: [&str; 20] = [
    "abs",
    "bool",
    "capitalize",
    "count",
    "d",
    "default",
    "first",
    "float",
    "int",
    "join",
    "last",
    "length",
    "literal",
    "lower",
    "markdown",
    "round",
    "string",
    "trim",
    "upper",
    "urlencode",
];
/// Words that a bracket may follow without being a call.
const OPERATORS: [&str; 6] = ["and", "or", "not", "in", "if", "else"];

/// Whether `source` is only text and short expressions that look values up, compare them and do arithmetic.
pub fn is_simple(source: &str) -> bool {
    let mut counted = tags(source).enumerate();
    counted.all(|(count, tag)| count < MAX_EXPRESSIONS && is_simple_tag(&tag))
}

/// The same for an expression without its braces.
pub fn is_simple_expression(code: &str) -> bool {
    is_simple_tag(&Tag::of_expression(code))
}

fn is_simple_tag(tag: &Tag<'_>) -> bool {
    use Token::{Number, Quoted, Symbol, Word};

    if tag.is_statement || tag.tokens.len() > MAX_TOKENS_PER_EXPRESSION {
        return false;
    }
    let mut has_multiplied = false;
    for (index, placed) in tag.tokens.iter().enumerate() {
        let is_allowed = match (tag.before(index, 2), tag.before(index, 1), placed.token) {
            (_, _, Symbol("{" | "}" | "**")) => false,
            (_, Some(Symbol("|")), Word(filter)) => CHEAP_FILTERS.contains(&filter),
            (_, Some(Symbol("*")), Number(factor)) => {
                factor.parse().is_ok_and(|factor: f64| factor <= MAX_FACTOR)
            }
            (_, Some(Symbol("|" | "*")), _) => false,
            (Some(Word("range")), Some(Symbol("(")), Number(end)) => {
                end.parse().is_ok_and(|end: u32| end <= MAX_RANGE)
                    && tag.token(index + 1) == Some(Symbol(")"))
            }
            (Some(Word("range")), Some(Symbol("(")), _) => false,
            (_, _, Symbol("*")) => !has_multiplied,
            (Some(Symbol("|")), Some(Word(_)), Symbol("(")) => true,
            (Some(Symbol(".")), Some(Word(_)), Symbol("(")) => false,
            (_, Some(Word(name)), Symbol("(")) => name == "range" || OPERATORS.contains(&name),
            (_, Some(Quoted(_) | Number(_) | Symbol(")" | "]")), Symbol("(")) => false,
            _ => true,
        };
        if !is_allowed {
            return false;
        }
        has_multiplied |= placed.token == Symbol("*");
    }
    true
}

/// Whether the expression `condition` reads `item`, `index` or `source`.
pub fn reads_item(condition: &str) -> bool {
    let tag = Tag::of_expression(condition);
    (0..tag.tokens.len()).any(|index| {
        matches!(
            tag.token(index),
            Some(Token::Word("item" | "index" | "source"))
        ) && tag.role(index) != Role::Field
    })
}
