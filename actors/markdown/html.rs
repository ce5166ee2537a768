//! HTML, for the dashboard and for services that take all of its usual elements.

use super::dialect::{Dialect, Marks, Place, RepeatedMarks};
use super::escape::{escape_html, unbreakable};
use super::tree::{Alignment, Block, Link, List, Span, Style, Table};
use super::write::Context;

struct Html;

impl Dialect for Html {
    fn text(&self, text: &str, _: Place<'_>) -> String {
        escape_html(text)
    }

    fn marks(&self, style: Style, typed: &'static str) -> Marks {
        match style {
            Style::Bold => Marks::new("<strong>", "</strong>"),
            Style::Italic => Marks::new("<em>", "</em>"),
            Style::Struck => Marks::new("<del>", "</del>"),
            Style::Code => Marks::new("<code>", "</code>"),
            Style::Spoiler => Marks::both(typed),
        }
    }

    fn code(&self, code: &str, _: Place<'_>) -> Option<String> {
        Some(escape_html(code))
    }

    fn link(&self, label: &str, link: &Link) -> String {
        let url = escape_html(&link.url);
        let label = if label.is_empty() { &url } else { label };
        match &link.tooltip {
            Some(tooltip) => {
                format!(
                    "<a href=\"{url}\" title=\"{}\">{label}</a>",
                    escape_html(tooltip)
                )
            }
            None => format!("<a href=\"{url}\">{label}</a>"),
        }
    }

    fn indentation(&self, spaces: &str) -> String {
        unbreakable(spaces)
    }
}

fn spans(spans: &[Span]) -> String {
    let context = Context::new(&Html, RepeatedMarks::default());
    context.spans(spans).replace('\n', "<br />\n")
}

pub fn blocks(blocks: &[Block]) -> String {
    let elements: Vec<String> = blocks.iter().filter_map(element).collect();
    elements.join("\n")
}

fn element(block: &Block) -> Option<String> {
    Some(match block {
        Block::BlankLine => return None,
        Block::Paragraph(text) => format!("<p>{}</p>", spans(text)),
        Block::Heading { level, spans: text } => format!("<h{level}>{}</h{level}>", spans(text)),
        Block::Code { language, text } if language.is_empty() => {
            format!("<pre><code>{}\n</code></pre>", escape_html(text))
        }
        Block::Code { language, text } => format!(
            "<pre><code class=\"language-{language}\">{}\n</code></pre>",
            escape_html(text)
        ),
        Block::Quote(inner) => format!("<blockquote>\n{}\n</blockquote>", blocks(inner)),
        Block::List(items) => list(items),
        Block::Table(rows) => table(rows),
    })
}

fn list(list: &List) -> String {
    let tag = if list.is_numbered { "ol" } else { "ul" };
    let mut html = format!("<{tag}>\n");
    for item in &list.items {
        // An item's first lines are no paragraph, which would be set apart from its bullet.
        let content = match &item.blocks[..] {
            [Block::Paragraph(first)] => spans(first),
            [Block::Paragraph(first), rest @ ..] => format!("{}\n{}", spans(first), blocks(rest)),
            all => blocks(all),
        };
        html.push_str(&format!("<li>{content}</li>\n"));
    }
    format!("{html}</{tag}>")
}

fn table(table: &Table) -> String {
    let mut html = "<table>\n".to_owned();
    for (index, row) in table.rows.iter().enumerate() {
        let tag = if index == 0 { "th" } else { "td" };
        html.push_str("<tr>");
        for (column, cell) in row.iter().enumerate() {
            let align = match table.alignments.get(column) {
                Some(Alignment::Right) => " align=\"right\"",
                _ => "",
            };
            html.push_str(&format!("<{tag}{align}>{}</{tag}>", spans(cell)));
        }
        html.push_str("</tr>\n");
    }
    html + "</table>"
}
