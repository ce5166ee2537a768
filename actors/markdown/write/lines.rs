//! Writing blocks as the lines of a message.

use super::spans::Context;
use super::tables;
use crate::markdown::dialect::{Layout, Place};
use crate::markdown::read::literal_spans;
use crate::markdown::tree::{Block, List, Table};

pub fn message(blocks: &[Block], context: Context<'_>) -> String {
    let writer = Writer {
        context,
        is_in_quote: false,
    };
    let mut message = String::new();
    for line in writer.blocks(blocks) {
        message.push_str(&line.text);
        message.push('\n');
    }
    message.trim_start_matches('\n').trim_end().to_owned()
}

#[derive(Default)]
struct Line {
    text: String,
    /// Nothing may be put before it, because it would become part of the code that the line is in.
    is_fixed: bool,
}

fn lines_of(text: &str) -> Vec<Line> {
    let line = |text: &str| Line {
        text: text.to_owned(),
        is_fixed: false,
    };
    text.split('\n').map(line).collect()
}

#[derive(Clone, Copy)]
struct Writer<'a> {
    context: Context<'a>,
    is_in_quote: bool,
}

impl Writer<'_> {
    fn blocks(self, blocks: &[Block]) -> Vec<Line> {
        let mut lines = Vec::new();
        for (index, block) in blocks.iter().enumerate() {
            lines.extend(self.block(block));
            let would_take_in_the_next = self.context.dialect.layout() == Layout::Blocks
                && matches!(block, Block::Quote(_) | Block::List(_))
                && !matches!(blocks.get(index + 1), None | Some(Block::BlankLine));
            if would_take_in_the_next {
                lines.push(Line::default());
            }
        }
        lines
    }

    fn block(self, block: &Block) -> Vec<Line> {
        let context = self.context;
        match block {
            Block::BlankLine => vec![Line::default()],
            Block::Paragraph(spans) => lines_of(&context.spans(spans)),
            Block::Heading { level, spans } if context.dialect.has_heading(*level) => lines_of(
                &format!("{} {}", "#".repeat(*level), context.heading(spans)),
            ),
            Block::Heading { spans, .. } => lines_of(&context.bold_line(spans)),
            Block::Code { language, text } => self
                .code(language, text)
                .unwrap_or_else(|| lines_of(&context.spans(&literal_spans(text)))),
            Block::Quote(blocks) => self.quote(blocks),
            Block::List(list) => self.list(list),
            Block::Table(table) => self.table(table),
        }
    }

    fn code(self, language: &str, code: &str) -> Option<Vec<Line>> {
        let dialect = self.context.dialect;
        let mut lines = lines_of(&dialect.code_block(language, code)?);
        for line in &mut lines {
            line.is_fixed = dialect.layout() == Layout::Lines;
        }
        Some(lines)
    }

    fn table(self, table: &Table) -> Vec<Line> {
        let aligned = tables::aligned(table).and_then(|text| self.code("", &text));
        aligned.unwrap_or_else(|| lines_of(&tables::rows(table, self.context)))
    }

    fn quote(self, blocks: &[Block]) -> Vec<Line> {
        let dialect = self.context.dialect;
        let inside = Self {
            is_in_quote: true,
            ..self
        };
        let mut lines = inside.blocks(blocks);
        let prefix = match dialect.quote() {
            None => "> ".to_owned(),
            // Such marks do not nest.
            Some(_) if self.is_in_quote => dialect.text("> ", Place::default()),
            Some(marks) => {
                if let Some(first) = lines.first_mut() {
                    first.text.insert_str(0, marks.before);
                }
                if let Some(last) = lines.last_mut() {
                    last.text.push_str(marks.after);
                }
                return lines;
            }
        };
        for line in lines.iter_mut().filter(|line| !line.is_fixed) {
            line.text.insert_str(0, &prefix);
        }
        lines
    }

    fn list(self, list: &List) -> Vec<Line> {
        let dialect = self.context.dialect;
        let indent = match dialect.layout() {
            Layout::Lines => " ".repeat(list.indent),
            Layout::Blocks => String::new(),
        };
        let mut lines = Vec::new();
        for item in &list.items {
            lines.resize_with(lines.len() + item.blank_lines_before, Line::default);
            let marker = if list.is_numbered {
                &item.marker
            } else {
                dialect.bullet(&item.marker)
            };
            let first_prefix = format!("{indent}{marker} ");
            let prefix = " ".repeat(first_prefix.chars().count());
            for (index, mut line) in self.blocks(&item.blocks).into_iter().enumerate() {
                if index == 0 {
                    line.text.insert_str(0, &first_prefix);
                } else if !line.is_fixed && !line.text.is_empty() {
                    line.text.insert_str(0, &prefix);
                }
                lines.push(line);
            }
        }
        lines
    }
}
