//! Measuring a workbook before it is parsed, so that a small file cannot unpack into more than fits in memory.
//!
//! The sizes that a zip file states are not believed, and neither are the names of its parts.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use crate::model::error::ContentError;

pub const MAX_UNPACKED_BYTES: usize = 1 << 30;
/// The limit on what the parser keeps until the end: shared strings, styles, links, merged cells and shared formulas.
const MAX_KEPT_BYTES: usize = 384 << 20;
/// The limit on what the parser holds at one time, such as a row.
const MAX_ELEMENT_BYTES: usize = super::input::MAX_ROW_BYTES;
const MAX_PARTS: usize = 20_000;
/// A sheet's rows lie this deep. The parser lets go of each before it reads the next.
const ROW_DEPTH: usize = 2;
/// What a kept element takes beside its text, with room for its list to grow.
const STRING_OVERHEAD: usize = 64;
const RECORD_OVERHEAD: usize = 384;

pub enum Refusal {
    OverLimit(ContentError),
    Unreadable(io::Error),
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        Self::Unreadable(error)
    }
}

fn check_limit(what: &'static str, bytes: usize, limit: usize) -> Result<(), Refusal> {
    if bytes > limit {
        return Err(Refusal::OverLimit(ContentError::OverLimit {
            what,
            limit: limit >> 20,
            unit: "MiB",
        }));
    }
    Ok(())
}

/// What was noticed while a workbook was measured.
pub struct Findings {
    /// Some row says whether it is hidden, or has next to no height.
    pub may_hide_rows: bool,
}

/// Unpacks every part of the workbook in `bytes` without keeping it, and stops at the first limit.
pub fn check(bytes: &[u8]) -> Result<Findings, Refusal> {
    let mut archive = zip::ZipArchive::new(Cursor::new(bytes)).map_err(io::Error::other)?;
    if archive.len() > MAX_PARTS {
        return Err(Refusal::OverLimit(ContentError::OverLimit {
            what: "workbook",
            limit: MAX_PARTS,
            unit: "parts",
        }));
    }
    let stated = archive
        .decompressed_size()
        .map_or(0, |size| usize::try_from(size).unwrap_or(usize::MAX));
    check_limit("unpacked workbook", stated, MAX_UNPACKED_BYTES)?;
    let mut totals = Totals::default();
    for index in 0..archive.len() {
        let part = archive.by_index(index).map_err(io::Error::other)?;
        Part::new(part, &mut totals).measure()?;
    }
    Ok(Findings {
        may_hide_rows: totals.may_hide_rows,
    })
}

#[derive(Default)]
struct Totals {
    unpacked: usize,
    kept: usize,
    /// Each link gets a copy of its target.
    links: usize,
    longest_target: usize,
    may_hide_rows: bool,
}

/// One part of the workbook, read as XML as far as its tags go.
struct Part<'a, R> {
    input: BufReader<R>,
    totals: &'a mut Totals,
    /// What has just been read.
    token: Vec<u8>,
    /// The names of the open elements, each after a space.
    open: Vec<u8>,
    depth: usize,
    /// The depth of the kept element that is being read.
    kept_from: Option<usize>,
    /// Once tags fail to match, there is no telling where a row ends.
    is_well_formed: bool,
    element_bytes: usize,
}

impl<'a, R: Read> Part<'a, R> {
    fn new(input: R, totals: &'a mut Totals) -> Self {
        Self {
            input: BufReader::new(input),
            totals,
            token: Vec::new(),
            open: Vec::new(),
            depth: 0,
            kept_from: None,
            is_well_formed: true,
            element_bytes: 0,
        }
    }

    fn measure(mut self) -> Result<(), Refusal> {
        loop {
            self.token.clear();
            let has_tag = self.read_through(b'<')?;
            if !has_tag {
                return Ok(());
            }
            self.token.clear();
            let is_tag_whole = self.read_markup()?;
            if !is_tag_whole {
                return Ok(());
            }
            self.follow_tag();
            if self.is_well_formed && self.depth <= ROW_DEPTH {
                self.element_bytes = 0;
            }
        }
    }

    /// Adds all up to and with `end` to the token. `false` if the part ends first.
    fn read_through(&mut self, end: u8) -> Result<bool, Refusal> {
        let count = (&mut self.input)
            .take(MAX_ELEMENT_BYTES as u64 + 1)
            .read_until(end, &mut self.token)?;
        self.element_bytes += count;
        self.totals.unpacked += count;
        if self.kept_from.is_some() {
            self.totals.kept += count;
        }
        let Totals {
            unpacked,
            kept,
            links,
            longest_target,
            ..
        } = *self.totals;
        check_limit(
            "largest row or text of the workbook",
            self.element_bytes,
            MAX_ELEMENT_BYTES,
        )?;
        check_limit("unpacked workbook", unpacked, MAX_UNPACKED_BYTES)?;
        let kept = kept.saturating_add(links.saturating_mul(longest_target));
        check_limit(
            "sum of the workbook's texts, styles and links",
            kept,
            MAX_KEPT_BYTES,
        )?;
        Ok(count > 0 && self.token.last() == Some(&end))
    }

    /// Reads what follows a `<` up to its true end, which a `>` in a comment or an attribute is not.
    fn read_markup(&mut self) -> Result<bool, Refusal> {
        let mut quote = None;
        loop {
            let start = self.token.len();
            let found = self.read_through(b'>')?;
            if !found {
                return Ok(false);
            }
            let has_ended = match self.token[..] {
                [b'!', b'-', b'-', ref rest @ ..] => rest.ends_with(b"-->"),
                [b'!', b'[', ..] => self.token.ends_with(b"]]>"),
                [b'?', ..] => self.token.ends_with(b"?>"),
                // A document type may hold tags of its own, and no workbook has one.
                [b'!', ..] => {
                    self.is_well_formed = false;
                    true
                }
                _ => {
                    for byte in &self.token[start..] {
                        match quote {
                            None if matches!(byte, b'"' | b'\'') => quote = Some(*byte),
                            Some(open) if open == *byte => quote = None,
                            _ => {}
                        }
                    }
                    quote.is_none()
                }
            };
            if has_ended {
                return Ok(true);
            }
        }
    }

    fn follow_tag(&mut self) {
        let tag = std::mem::take(&mut self.token);
        match &tag[..] {
            [b'!' | b'?', ..] => {}
            [b'/', rest @ ..] => self.close(name_in(rest)),
            _ => {
                self.open(&tag);
                if tag.ends_with(b"/>") {
                    self.close(name_in(&tag));
                }
            }
        }
        self.token = tag;
    }

    fn open(&mut self, tag: &[u8]) {
        let name = name_in(tag);
        let local_name = name.rsplit(|byte| *byte == b':').next().unwrap_or(name);
        let overhead = match local_name {
            b"si" => Some(STRING_OVERHEAD),
            b"f" if tag.windows(3).any(|word| word == b"ref") => Some(RECORD_OVERHEAD),
            b"hyperlink" | b"Relationship" | b"mergeCell" | b"sheet" | b"definedName"
            | b"numFmt" | b"xf" => Some(RECORD_OVERHEAD),
            _ => None,
        };
        if let Some(overhead) = overhead {
            self.totals.kept += overhead + tag.len();
            self.kept_from.get_or_insert(self.depth);
        }
        match local_name {
            b"row" => self.totals.may_hide_rows |= may_be_hidden(tag),
            b"hyperlink" => self.totals.links += 1,
            b"Relationship" => {
                self.totals.longest_target = self.totals.longest_target.max(tag.len());
            }
            _ => {}
        }
        self.open.push(b' ');
        self.open.extend_from_slice(name);
        self.depth += 1;
    }

    fn close(&mut self, name: &[u8]) {
        let Some(outer) = self
            .open
            .strip_suffix(name)
            .and_then(|rest| rest.strip_suffix(b" "))
        else {
            self.is_well_formed = false;
            return;
        };
        self.open.truncate(outer.len());
        self.depth -= 1;
        if self.kept_from == Some(self.depth) {
            self.kept_from = None;
        }
    }
}

fn name_in(tag: &[u8]) -> &[u8] {
    tag.split(|byte| byte.is_ascii_whitespace() || matches!(byte, b'/' | b'>'))
        .next()
        .unwrap_or(tag)
}

fn may_be_hidden(row_tag: &[u8]) -> bool {
    let has = |sign: &[u8]| row_tag.windows(sign.len()).any(|part| part == sign);
    has(b"hidden") || has(b"ht=\"0") || has(b"ht='0")
}
