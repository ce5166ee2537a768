//! Telling from its text alone that a template is cheap.
//!
//! The engine's fuel does not count all work: comparing, printing or dropping a value that holds itself or is shared
//! many times over is free. Such a value takes a statement, a call or repeated `*` to build.

/// This also bounds how deep an expression can be nested.
const MAX_TOKENS_PER_EXPRESSION: usize = 64;
const MAX_EXPRESSIONS: usize = 200;
/// The largest number after a `*`, which may repeat a list.
const MAX_FACTOR: u32 = 100;
/// The largest number in a `range`.
const MAX_RANGE: u32 = 1000;
/// None of these gives a list or a map that is larger than its input.
const CHEAP_FILTERS: [&str; 18] = [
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
    "lower",
    "round",
    "string",
    "trim",
    "upper",
    "urlencode",
];
/// Words that a bracket may follow without being a call.
const OPERATORS: [&str; 6] = ["and", "or", "not", "in", "if", "else"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Token<'a> {
    /// A name or a number.
    Word(&'a str),
    Quoted,
    Symbol(char),
}

/// Splits Jinja code into tokens, up to the `}}` that ends it.
struct Tokens<'a> {
    rest: &'a str,
}

impl<'a> Iterator for Tokens<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        self.rest = self.rest.trim_start();
        if self.rest.starts_with("}}") {
            return None;
        }
        let first = self.rest.chars().next()?;
        let (token, length) = if is_word_character(first) {
            let length = self
                .rest
                .find(|c| !is_word_character(c))
                .unwrap_or(self.rest.len());
            (Token::Word(&self.rest[..length]), length)
        } else if first == '"' || first == '\'' {
            (Token::Quoted, quoted_length(self.rest, first))
        } else {
            (Token::Symbol(first), first.len_utf8())
        };
        self.rest = &self.rest[length..];
        Some(token)
    }
}

fn is_word_character(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// The length of the string that `code` starts with, its quotes included.
fn quoted_length(code: &str, quote: char) -> usize {
    let mut characters = code.char_indices().skip(1);
    while let Some((at, c)) = characters.next() {
        if c == quote {
            return at + 1;
        }
        if c == '\\' {
            characters.next();
        }
    }
    code.len()
}

/// Whether `source` is only text and short expressions that look values up, compare them and do arithmetic.
pub fn is_simple(source: &str) -> bool {
    // A comment could hide a quote from the reading below.
    if source.contains("{%") || source.contains("{#") {
        return false;
    }
    let mut rest = source;
    for _ in 0..=MAX_EXPRESSIONS {
        let Some((_, code)) = rest.split_once("{{") else {
            return true;
        };
        let mut tokens = Tokens { rest: code };
        if !is_simple_code(&mut tokens) {
            return false;
        }
        rest = tokens.rest;
    }
    false
}

/// The same for an expression without its braces.
pub fn is_simple_expression(code: &str) -> bool {
    let mut tokens = Tokens { rest: code };
    is_simple_code(&mut tokens) && tokens.rest.is_empty()
}

fn is_simple_code(tokens: &mut Tokens<'_>) -> bool {
    use Token::{Quoted, Symbol, Word};

    let mut last = None;
    let mut before_last = None;
    let mut has_multiplied = false;
    let mut is_in_range = false;
    for (count, token) in tokens.enumerate() {
        if is_in_range && token != Symbol(')') {
            return false;
        }
        let is_allowed = match (before_last, last, token) {
            // A map could end in `}}`, which would end this reading early.
            (_, _, Symbol('{' | '}')) => false,
            (_, Some(Symbol('|')), Word(filter)) => CHEAP_FILTERS.contains(&filter),
            (_, Some(Symbol('*')), Word(factor)) => {
                factor.parse().is_ok_and(|factor: u32| factor <= MAX_FACTOR)
            }
            (_, Some(Symbol('|' | '*')), _) => false,
            (Some(Word("range")), Some(Symbol('(')), Word(end)) => {
                end.parse().is_ok_and(|end: u32| end <= MAX_RANGE)
            }
            (Some(Word("range")), Some(Symbol('(')), _) => false,
            (_, _, Symbol('*')) => !has_multiplied,
            (Some(Symbol('|')), Some(Word(_)), Symbol('(')) => true,
            (Some(Symbol('.')), Some(Word(_)), Symbol('(')) => false,
            (_, Some(Word(name)), Symbol('(')) => name == "range" || OPERATORS.contains(&name),
            (_, Some(Quoted | Symbol(')' | ']')), Symbol('(')) => false,
            _ => true,
        };
        if !is_allowed || count == MAX_TOKENS_PER_EXPRESSION {
            return false;
        }
        has_multiplied |= token == Symbol('*');
        is_in_range = before_last == Some(Word("range")) && last == Some(Symbol('('));
        before_last = last;
        last = Some(token);
    }
    true
}

/// Whether the expression `condition` reads `item`, `index` or `source`.
pub fn reads_item(condition: &str) -> bool {
    // Without its closing braces, a nested map does not end the reading.
    let code = condition.replace('}', " ");
    let mut last = None;
    for token in (Tokens { rest: &code }) {
        if matches!(token, Token::Word("item" | "index" | "source"))
            && last != Some(Token::Symbol('.'))
        {
            return true;
        }
        last = Some(token);
    }
    false
}
