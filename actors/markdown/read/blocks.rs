//! Reading lines into blocks.

use super::links::Definitions;
use super::{fences, inline, lines, lists, tables};
use crate::markdown::guard::unmasked;
use crate::markdown::tree::{Block, Item, List, MAX_DEPTH, Table, TooDeep};

/// The blocks of `lines`, which lie inside `depth` quotes and list items.
pub fn read(lines: &[&str], links: &Definitions, depth: usize) -> Result<Vec<Block>, TooDeep> {
    if depth > MAX_DEPTH {
        return Err(TooDeep);
    }
    let mut reader = Reader {
        lines,
        links,
        depth,
        is_text: vec![false; lines.len()],
        last_tilde_fence: lines
            .iter()
            .rposition(|line| line.trim() == fences::TILDE_FENCE),
    };
    let mut blocks = Vec::new();
    let mut paragraph = Vec::new();
    let mut at = 0;
    while at < lines.len() {
        if let Some(found) = reader.block_at(at)? {
            end_paragraph(&mut paragraph, links, &mut blocks)?;
            blocks.push(found.block);
            at += found.lines;
            continue;
        }
        if !links.is_used_definition(lines[at]) {
            paragraph.push(lines[at]);
        }
        at += 1;
    }
    end_paragraph(&mut paragraph, links, &mut blocks)?;
    Ok(blocks)
}

fn end_paragraph(
    lines: &mut Vec<&str>,
    links: &Definitions,
    blocks: &mut Vec<Block>,
) -> Result<(), TooDeep> {
    if !lines.is_empty() {
        blocks.push(Block::Paragraph(inline::read(&lines.join("\n"), links)?));
        lines.clear();
    }
    Ok(())
}

struct Found {
    block: Block,
    /// How many lines it takes.
    lines: usize,
}

struct Reader<'a> {
    lines: &'a [&'a str],
    links: &'a Definitions,
    depth: usize,
    /// For each line, whether it has turned out to be text although it looks like the start of a block.
    is_text: Vec<bool>,
    last_tilde_fence: Option<usize>,
}

impl Reader<'_> {
    /// The block that starts on line `at`, or `None` if that line belongs to a paragraph.
    fn block_at(&mut self, at: usize) -> Result<Option<Found>, TooDeep> {
        let line = self.lines[at];
        if lines::is_blank(line) {
            let block = Block::BlankLine;
            return Ok(Some(Found { block, lines: 1 }));
        }
        if self.is_text[at] {
            return Ok(None);
        }
        if let Some(lines::Heading { level, text }) = lines::heading(line) {
            let spans = inline::read(text, self.links)?;
            let block = Block::Heading { level, spans };
            return Ok(Some(Found { block, lines: 1 }));
        }
        if lines::starts_quote(line) {
            return self.quote(at).map(Some);
        }
        if let Some(code) = self.code(at) {
            return Ok(Some(code));
        }
        if let Some(list) = self.list(at)? {
            return Ok(Some(list));
        }
        self.table(at)
    }

    fn quote(&self, at: usize) -> Result<Found, TooDeep> {
        let quoted: Vec<&str> = self.lines[at..]
            .iter()
            .map_while(|line| lines::quoted(line))
            .collect();
        Ok(Found {
            block: Block::Quote(read(&quoted, self.links, self.depth + 1)?),
            lines: quoted.len(),
        })
    }

    fn code(&mut self, at: usize) -> Option<Found> {
        let has_tildes = self.lines[at].trim_start().starts_with('~');
        let can_be_closed = self.last_tilde_fence.is_some_and(|last| last > at);
        if has_tildes && !can_be_closed {
            return None;
        }
        let fenced = fences::read(&self.lines[at..])?;
        let text = unmasked(&fenced.code.join("\n"));
        if text.trim().is_empty() {
            self.is_text[at..at + fenced.lines].fill(true);
            return None;
        }
        Some(Found {
            block: Block::Code {
                language: fenced.language.to_owned(),
                text: text.trim_end().to_owned(),
            },
            lines: fenced.lines,
        })
    }

    fn list(&mut self, at: usize) -> Result<Option<Found>, TooDeep> {
        let Some(list) = lists::read(&self.lines[at..]) else {
            return Ok(None);
        };
        if !list.is_regular() {
            for item in &list.items {
                self.is_text[at + item.start] = true;
            }
            return Ok(None);
        }
        let mut items = Vec::new();
        for item in &list.items {
            items.push(Item {
                blank_lines_before: item.blank_lines_before,
                marker: item.marker.to_owned(),
                blocks: read(&item.lines, self.links, self.depth + 1)?,
            });
        }
        Ok(Some(Found {
            block: Block::List(List {
                indent: list.indent,
                is_numbered: list.is_numbered,
                items,
            }),
            lines: list.lines,
        }))
    }

    fn table(&self, at: usize) -> Result<Option<Found>, TooDeep> {
        let Some(table) = tables::read(&self.lines[at..]) else {
            return Ok(None);
        };
        let mut rows = Vec::new();
        for row in &table.rows {
            let cells = row.iter().map(|cell| inline::read(cell, self.links));
            rows.push(cells.collect::<Result<_, _>>()?);
        }
        Ok(Some(Found {
            block: Block::Table(Table {
                alignments: table.alignments,
                rows,
            }),
            lines: table.lines,
        }))
    }
}
