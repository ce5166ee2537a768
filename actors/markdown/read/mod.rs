//! Reading Markdown. A line break is one, and HTML, entities, rules and indented lines are just text.

mod blocks;
mod fences;
mod inline;
mod lines;
mod links;
mod lists;
mod marks;
mod tables;

use self::links::Definitions;
use super::guard;
use super::tree::{Block, Span, TooDeep, push_text};

pub fn blocks(markdown: &str) -> Result<Vec<Block>, TooDeep> {
    let text = guard::masked(markdown);
    let lines: Vec<&str> = text.trim_end().split('\n').collect();
    blocks::read(&lines, &Definitions::of(&text), 0)
}

/// `text` with nothing read as markup. Its URLs are still told apart, since a writer must not escape them.
pub fn literal_spans(text: &str) -> Vec<Span> {
    let text = guard::unmasked(&guard::masked(text));
    let mut spans = Vec::new();
    let mut copied = 0;
    for (at, _) in text.match_indices("http") {
        if at >= copied
            && let Some(url) = links::bare_url(&text[at..], |_| false)
        {
            push_text(&mut spans, &text[copied..at]);
            spans.push(Span::Url(url.to_owned()));
            copied = at + url.len();
        }
    }
    push_text(&mut spans, &text[copied..]);
    spans
}
