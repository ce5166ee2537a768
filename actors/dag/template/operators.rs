//! Rewriting a template so that its operators treat text that is a number as that number.
//!
//! The engine sorts every text after every number, so `"0" > 0` is true, and `"21" * 2` repeats the text. It has no hook
//! for operators. So `a > b` becomes a call of [`COMPARE`], and the operands of arithmetic get a filter.

use std::borrow::Cow;
use std::ops::Range;

use super::numbers::{COMPARE, IF_DECIMAL, IF_NUMBER};
use super::tokens::{Role, Tag, Token, tags};

pub fn rewrite_template(source: &str) -> Cow<'_, str> {
    rewrite(source, tags(source))
}

/// The same for an expression without its braces.
pub fn rewrite_expression(code: &str) -> Cow<'_, str> {
    rewrite(code, [Tag::of_expression(code)])
}

fn rewrite<'a>(source: &'a str, tags: impl IntoIterator<Item = Tag<'a>>) -> Cow<'a, str> {
    let mut rewriter = Rewriter::default();
    for tag in tags {
        rewriter.read(&tag);
    }
    if rewriter.edits.is_empty() {
        return source.into();
    }
    rewriter.edits.sort_by_key(|edit| edit.range.start);
    let mut out = String::new();
    let mut copied = 0;
    for edit in rewriter.edits {
        out.push_str(&source[copied..edit.range.start]);
        out.push_str(&edit.text);
        copied = edit.range.end;
    }
    out.push_str(&source[copied..]);
    out.into()
}

struct Edit {
    range: Range<usize>,
    text: String,
}

/// What has been read inside one pair of brackets since the last comma or keyword.
#[derive(Default)]
struct Chain {
    start: Option<usize>,
    has_comparison: bool,
    /// Where the operand that is being read ends so far.
    operand_end: Option<usize>,
    /// The filter that the operator before that operand asks for.
    filter: Option<&'static str>,
}

#[derive(Default)]
struct Rewriter {
    edits: Vec<Edit>,
    chain: Chain,
    /// The chains around the brackets that are open.
    outer: Vec<Chain>,
}

impl Rewriter {
    fn read(&mut self, tag: &Tag<'_>) {
        let mut awaits_list = tag.is_statement("for");
        let mut index = usize::from(tag.is_statement);
        while let Some(placed) = tag.tokens.get(index) {
            let range = placed.start..placed.end;
            let is_negation_of_test = tag.before(index, 1) == Some(Token::Word("is"));
            match placed.token {
                Token::Word(_) if tag.role(index) != Role::Other || is_negation_of_test => {
                    self.operand(range);
                }
                Token::Word("in") if awaits_list => {
                    awaits_list = false;
                    self.end_chain();
                }
                Token::Word("in") => self.comparison("in", range),
                Token::Word("not") if tag.token(index + 1) == Some(Token::Word("in")) => {
                    index += 1;
                    self.comparison("not in", range.start..tag.tokens[index].end);
                }
                Token::Symbol(operator @ ("==" | "!=" | "<" | "<=" | ">" | ">=")) => {
                    self.comparison(operator, range);
                }
                Token::Word("recursive") if tag.is_statement("for") => self.end_chain(),
                Token::Word("and" | "or" | "not" | "if" | "else")
                | Token::Symbol("," | ":" | "=") => self.end_chain(),
                Token::Symbol("(" | "[" | "{") => {
                    self.operand(range);
                    self.outer.push(std::mem::take(&mut self.chain));
                }
                Token::Symbol(")" | "]" | "}") => {
                    self.end_chain();
                    self.chain = self.outer.pop().unwrap_or_default();
                    self.operand(range);
                }
                Token::Symbol("+" | "-" | "*" | "/" | "//" | "%" | "**" | "~") => {
                    self.chain.start.get_or_insert(range.start);
                    self.arithmetic(filter_for_operands(tag, index));
                }
                _ => self.operand(range),
            }
            index += 1;
        }
        self.end_chain();
        self.outer.clear();
    }

    fn insert(&mut self, at: usize, text: String) {
        self.edits.push(Edit {
            range: at..at,
            text,
        });
    }

    fn operand(&mut self, range: Range<usize>) {
        self.chain.start.get_or_insert(range.start);
        self.chain.operand_end = Some(range.end);
    }

    fn arithmetic(&mut self, filter: Option<&'static str>) {
        // Without an operand before it, it is a sign or it unpacks arguments.
        if self.chain.operand_end.is_some() {
            self.chain.filter = self.chain.filter.or(filter);
            self.end_operand();
            self.chain.filter = filter;
        }
    }

    fn end_operand(&mut self) {
        let end = self.chain.operand_end.take();
        let filter = self.chain.filter.take();
        if let Some(end) = end
            && let Some(filter) = filter
        {
            self.insert(end, format!("|{filter} "));
        }
    }

    fn comparison(&mut self, operator: &str, range: Range<usize>) {
        let Some(start) = self.chain.start else {
            return;
        };
        self.end_operand();
        if !self.chain.has_comparison {
            self.insert(start, format!(" {COMPARE}("));
            self.chain.has_comparison = true;
        }
        self.edits.push(Edit {
            range,
            text: format!(",'{operator}',"),
        });
    }

    fn end_chain(&mut self) {
        let end = self.chain.operand_end;
        self.end_operand();
        if self.chain.has_comparison
            && let Some(end) = end
        {
            self.insert(end, ")".to_owned());
        }
        self.chain = Chain::default();
    }
}

/// The filter for the operands of the operator at `index`. Beside text in quotes, an operator is meant to work on text.
fn filter_for_operands(tag: &Tag<'_>, index: usize) -> Option<&'static str> {
    let neighbours = [tag.before(index, 1), tag.token(index + 1)];
    let has_text = neighbours
        .iter()
        .any(|token| matches!(token, Some(Token::Quoted(_))));
    let has_number = neighbours
        .iter()
        .any(|token| matches!(token, Some(Token::Number(_))));
    match tag.token(index)? {
        Token::Symbol("~") => None,
        _ if has_text => None,
        // It also joins texts, such as a year and a month.
        Token::Symbol("+") if !has_number => Some(IF_DECIMAL),
        _ => Some(IF_NUMBER),
    }
}
