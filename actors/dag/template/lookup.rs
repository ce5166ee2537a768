//! Telling an expression that only looks a value up from one that may build text out of pieces.

use super::tokens::Token::{Number, Quoted, Symbol, Word};
use super::tokens::{Role, Tag};

/// The filters and methods that give their input, a part of it or an argument, and join nothing.
const PICKERS: [&str; 7] = ["d", "default", "first", "get", "last", "strip", "trim"];
const CHOOSERS: [&str; 3] = ["or", "and", "else"];

/// Whether `code` gives one value as it is, or a choice between such values and fixed texts.
pub fn is_lookup(code: &str) -> bool {
    let tag = Tag::of_expression(code);
    // For each bracket that is open, whether it holds the arguments of a call.
    let mut brackets = Vec::new();
    let mut index = 0;
    while let Some(token) = tag.token(index) {
        let follows_value = ends_value(&tag, index);
        match token {
            Word(name) if tag.role(index) == Role::Filter && !PICKERS.contains(&name) => {
                return false;
            }
            Word("if") if tag.role(index) == Role::Other => index = last_of_condition(&tag, index),
            Symbol("[") if follows_value => index = closing_bracket(&tag, index),
            Symbol("(") => {
                let calls_picker =
                    matches!(tag.before(index, 1), Some(Word(name)) if PICKERS.contains(&name));
                if follows_value && !calls_picker {
                    return false;
                }
                brackets.push(follows_value);
            }
            Symbol(")") => drop(brackets.pop()),
            Symbol("," | "=") if brackets.last() == Some(&true) => {}
            Word(_) | Quoted(_) | Number(_) | Symbol("." | "|") => {}
            Symbol(_) => return false,
        }
        index += 1;
    }
    true
}

/// Whether a value ends just before the token at `index`.
fn ends_value(tag: &Tag<'_>, index: usize) -> bool {
    match tag.before(index, 1) {
        Some(Word(word)) => !CHOOSERS.contains(&word) || tag.role(index - 1) == Role::Field,
        Some(Symbol(symbol)) => matches!(symbol, ")" | "]"),
        Some(Quoted(_) | Number(_)) => true,
        None => false,
    }
}

/// The index of the last token of the condition whose `if` is at `start`. A condition only chooses, so it may hold anything.
fn last_of_condition(tag: &Tag<'_>, start: usize) -> usize {
    let mut index = start;
    loop {
        match tag.token(index + 1) {
            None | Some(Word("else") | Symbol(")" | ",")) => return index,
            Some(Symbol("(" | "[" | "{")) => index = closing_bracket(tag, index + 1),
            Some(_) => index += 1,
        }
    }
}

/// The index of the bracket that closes the one at `start`.
fn closing_bracket(tag: &Tag<'_>, start: usize) -> usize {
    let mut depth = 0;
    for (index, placed) in tag.tokens.iter().enumerate().skip(start) {
        match placed.token {
            Symbol("(" | "[" | "{") => depth += 1,
            Symbol(")" | "]" | "}") if depth == 1 => return index,
            Symbol(")" | "]" | "}") => depth -= 1,
            _ => {}
        }
    }
    tag.tokens.len()
}
