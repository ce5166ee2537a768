//! Masking known secrets in text that came from outside, in the spellings that echoes use.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use url::{Position, Url};

use super::escapes::Unescaped;
use super::{REDACTED, credentials};

/// A shorter secret turns up inside other words by chance.
const MIN_DISTINCTIVE: usize = 8;
/// No word or number of this length is there by chance.
const LONGER_THAN_WORDS: usize = 24;
/// Fewer characters of base64 turn up by chance.
const MIN_BASE64: usize = 6;
/// Long base64 is looked for in pieces, because tools break it into lines.
const BASE64_PIECE: usize = 12;
/// Base64 ends in at most this many `=`.
const MAX_PADDING: usize = 2;
/// An echo may be escaped twice, as HTML inside JSON is.
const ESCAPE_LAYERS: usize = 2;
/// The automaton is built only after this many direct comparisons, which cost about as much as building it.
const DIRECT_COMPARISONS: usize = 50_000;
const BASIC_SCHEME: &[u8] = b"basic ";

/// Removes known secrets from text, and changes nothing else.
#[derive(Clone, Default)]
pub struct Scrubber {
    secrets: Vec<KnownSecret>,
    /// The searcher is built on first use, because most scrubbers never see a text.
    searcher: OnceLock<Arc<Searcher>>,
}

#[derive(Clone)]
struct KnownSecret {
    text: String,
    rule: Rule,
}

/// Where a match counts as the secret.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rule {
    /// In any letter case, even inside a word.
    Anywhere,
    /// As written, and not as part of a longer word or number.
    WholeWord,
    /// As written, and not as part of a longer path or a link.
    WholePath,
    /// As written. The characters beside it hold a few of the secret's bits, and go too.
    Base64,
    /// It starts Basic credentials, which are decoded to look for a secret that is too short to find in base64.
    BasicScheme,
}

impl Scrubber {
    /// Masks this secret from now on.
    pub fn add(&mut self, secret: &str) {
        let rule = if is_word_like(secret) {
            Rule::WholeWord
        } else {
            Rule::Anywhere
        };
        self.add_with(secret, rule);
    }

    /// Adds a URL that is a secret: the whole of it and its credentials, but not the ordinary words in it.
    pub fn add_url(&mut self, url: &Url) {
        self.add(url.as_str());
        let pieces = credentials::pieces(url);
        let path = &url[Position::BeforePath..Position::AfterQuery];
        // With no credential in it, what is secret about the URL is its path.
        if pieces.is_empty() && path.len() > credentials::MIN_PIECE {
            self.add_with(path, Rule::WholePath);
        }
        for piece in pieces {
            self.add(piece);
        }
    }

    /// Adds the URL of a webhook, whose last segment is its token even if that reads like a word.
    pub fn add_webhook(&mut self, url: &Url) {
        self.add_url(url);
        let last = url
            .path()
            .rsplit('/')
            .find(|segment| !segment.is_empty())
            .unwrap_or_default();
        if last.len() >= credentials::MIN_PIECE && !last.starts_with("webhook") {
            self.add(last);
        }
    }

    fn add_with(&mut self, text: &str, rule: Rule) {
        if !text.is_empty() {
            self.secrets.push(KnownSecret {
                text: text.to_owned(),
                rule,
            });
            self.searcher = OnceLock::new();
        }
    }

    /// The text with every known secret masked.
    pub fn scrub<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if self.secrets.is_empty() || text.is_empty() {
            return Cow::Borrowed(text);
        }
        let searcher = self
            .searcher
            .get_or_init(|| Arc::new(Searcher::new(&self.secrets)));
        let mut found = searcher.find(text.as_bytes(), ESCAPE_LAYERS);
        if found.is_empty() {
            return Cow::Borrowed(text);
        }
        found.sort_by_key(|range| range.start);
        let mut masked = String::new();
        let mut copied = 0;
        for range in found {
            let start = text.floor_char_boundary(range.start);
            if start > copied || masked.is_empty() {
                masked.push_str(&text[copied..start]);
                masked.push_str(REDACTED);
            }
            copied = copied.max(text.ceil_char_boundary(range.end));
        }
        masked.push_str(&text[copied..]);
        Cow::Owned(masked)
    }
}

impl fmt::Debug for Scrubber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Scrubber")
    }
}

/// Whether `secret` could be part of an ordinary word or number.
fn is_word_like(secret: &str) -> bool {
    let length = secret.chars().count();
    let is_word =
        secret.chars().all(char::is_alphabetic) && !secret.chars().skip(1).any(char::is_uppercase);
    let is_number = secret.bytes().all(|byte| byte.is_ascii_digit());
    length < MIN_DISTINCTIVE || (length < LONGER_THAN_WORDS && (is_word || is_number))
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Needle {
    bytes: Vec<u8>,
    rule: Rule,
}

/// Finds every spelling of every secret.
struct Searcher {
    needles: Vec<Needle>,
    comparisons: AtomicUsize,
    /// Finds them all in one pass. `None` if the secrets are too large for it, and every text is then masked whole.
    automaton: OnceLock<Option<AhoCorasick>>,
}

impl Searcher {
    fn new(secrets: &[KnownSecret]) -> Self {
        let mut needles = vec![Needle {
            bytes: BASIC_SCHEME.to_vec(),
            rule: Rule::BasicScheme,
        }];
        for KnownSecret { text, rule } in secrets {
            let mut spellings = vec![text.clone().into_bytes()];
            if let Some(unescaped) = Unescaped::of(text.as_bytes()) {
                spellings.push(unescaped.bytes);
            }
            for spelling in spellings {
                // Other URLs share the start of a URL or a path, so a piece of one gives nothing away.
                let in_pieces = !text.contains("://") && *rule != Rule::WholePath;
                for bytes in in_base64(&spelling, in_pieces) {
                    needles.push(Needle {
                        bytes,
                        rule: Rule::Base64,
                    });
                }
                needles.push(Needle {
                    bytes: swap(&spelling, b' ', b'+'),
                    rule: *rule,
                });
                if text.contains('%') {
                    needles.push(Needle {
                        bytes: swap(&spelling, b'+', b' '),
                        rule: *rule,
                    });
                }
                needles.push(Needle {
                    bytes: spelling,
                    rule: *rule,
                });
            }
        }
        needles.sort();
        needles.dedup();
        Self {
            needles,
            comparisons: AtomicUsize::new(0),
            automaton: OnceLock::new(),
        }
    }

    fn automaton(&self) -> Option<&AhoCorasick> {
        // This kind is the quickest to build, which matters more here than the last bit of speed in a search.
        let build = || {
            AhoCorasick::builder()
                .kind(Some(AhoCorasickKind::NoncontiguousNFA))
                .dense_depth(1)
                .ascii_case_insensitive(true)
                .build(self.needles.iter().map(|needle| &needle.bytes))
        };
        self.automaton.get_or_init(|| build().ok()).as_ref()
    }

    /// Hands `each` every match of a needle in `text`, in any letter case. `None` if it cannot be searched.
    fn search(&self, text: &[u8], mut each: impl FnMut(&Needle, Range<usize>)) -> Option<()> {
        let cost = text.len().saturating_mul(self.needles.len());
        let spent = self
            .comparisons
            .load(Ordering::Relaxed)
            .saturating_add(cost);
        self.comparisons.store(spent, Ordering::Relaxed);
        if spent > DIRECT_COMPARISONS {
            for hit in self.automaton()?.find_overlapping_iter(text) {
                each(&self.needles[hit.pattern()], hit.range());
            }
            return Some(());
        }
        for needle in &self.needles {
            for (start, window) in text.windows(needle.bytes.len()).enumerate() {
                if window[0].eq_ignore_ascii_case(&needle.bytes[0])
                    && window.eq_ignore_ascii_case(&needle.bytes)
                {
                    each(needle, start..start + window.len());
                }
            }
        }
        Some(())
    }

    /// Where secrets are in `text`, as it stands and beneath up to `layers` of escapes.
    fn find(&self, text: &[u8], layers: usize) -> Vec<Range<usize>> {
        let mut found: Vec<Range<usize>> = Vec::new();
        let searched = self.search(text, |needle, range| {
            let Some(range) = self.range_to_mask(needle, text, range) else {
                return;
            };
            match found.last_mut() {
                Some(last) if (last.start..=last.end).contains(&range.start) => {
                    last.end = last.end.max(range.end);
                }
                _ => found.push(range),
            }
        });
        if searched.is_none() {
            found.push(0..text.len());
        }
        if layers > 0
            && let Some(unescaped) = Unescaped::of(text)
        {
            for range in self.find(&unescaped.bytes, layers - 1) {
                found.push(
                    unescaped.offset_in_source(range.start)..unescaped.offset_in_source(range.end),
                );
            }
        }
        found
    }

    /// What to mask for a match of `needle` at `range`, if anything.
    fn range_to_mask(
        &self,
        needle: &Needle,
        text: &[u8],
        range: Range<usize>,
    ) -> Option<Range<usize>> {
        let before = &text[..range.start];
        let after = &text[range.end..];
        let is_as_written = text[range.clone()] == needle.bytes;
        match needle.rule {
            Rule::Anywhere => Some(range),
            Rule::BasicScheme => {
                let length = self.length_of_secret_credentials(after)?;
                Some(range.end..range.end + length)
            }
            Rule::WholeWord if is_as_written && !continues_a_word(before, &needle.bytes, after) => {
                Some(range)
            }
            Rule::WholePath if is_as_written && !continues_a_path(before, after) => Some(range),
            Rule::Base64 if is_as_written => {
                let shared_before = usize::from(before.last().is_some_and(|byte| is_base64(*byte)));
                let shared_after = usize::from(after.first().is_some_and(|byte| is_base64(*byte)));
                let padding = count_padding(after[shared_after..].iter().take(MAX_PADDING));
                Some(range.start - shared_before..range.end + shared_after + padding)
            }
            Rule::WholeWord | Rule::WholePath | Rule::Base64 => None,
        }
    }

    /// The length of the Basic credentials that `text` starts with, if their user or password is a secret.
    fn length_of_secret_credentials(&self, text: &[u8]) -> Option<usize> {
        let length = text.iter().take_while(|byte| is_base64(**byte)).count();
        let decoded = BASE64_STANDARD_NO_PAD.decode(&text[..length]).ok()?;
        let colon = decoded.iter().position(|byte| *byte == b':')?;
        let user = &decoded[..colon];
        let password = &decoded[colon + 1..];
        let is_secret = |part: &[u8]| self.needles.iter().any(|needle| needle.bytes == part);
        if !is_secret(user) && !is_secret(password) {
            return None;
        }
        Some(length + count_padding(text[length..].iter()))
    }
}

fn count_padding<'a>(bytes: impl Iterator<Item = &'a u8>) -> usize {
    bytes.take_while(|byte| **byte == b'=').count()
}

/// Whether a path that stands between `before` and `after` is only a part of a longer one.
fn continues_a_path(before: &[u8], after: &[u8]) -> bool {
    let is_in_path = |byte: &u8| byte.is_ascii_alphanumeric() || b"/-_".contains(byte);
    before.last().is_some_and(is_in_path) || after.first().is_some_and(is_in_path)
}

fn swap(bytes: &[u8], from: u8, to: u8) -> Vec<u8> {
    bytes
        .iter()
        .map(|byte| if *byte == from { to } else { *byte })
        .collect()
}

fn is_base64(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"+/-_".contains(&byte)
}

/// The characters that `secret` alone decides in base64, wherever it starts, in both alphabets.
fn in_base64(secret: &[u8], in_pieces: bool) -> Vec<Vec<u8>> {
    const BITS_PER_CHARACTER: usize = 6;
    let mut spellings = Vec::new();
    // Base64 encodes three bytes at a time, so a secret has three spellings, by where in such a group it starts.
    for offset in 0..3 {
        let shifted = [&[0; 2][..offset], secret].concat();
        let encoded = BASE64_STANDARD_NO_PAD.encode(&shifted).into_bytes();
        let first = (offset * 8).div_ceil(BITS_PER_CHARACTER);
        let own = &encoded[first..shifted.len() * 8 / BITS_PER_CHARACTER];
        if own.len() < MIN_BASE64 {
            continue;
        }
        let piece = if in_pieces {
            own.len().min(BASE64_PIECE)
        } else {
            own.len()
        };
        for standard in own.chunks_exact(piece).chain([&own[own.len() - piece..]]) {
            spellings.push(swap(&swap(standard, b'+', b'-'), b'/', b'_'));
            spellings.push(standard.to_vec());
        }
    }
    spellings
}

/// Whether `word` is only a part of the word or number that stands between `before` and `after`.
fn continues_a_word(before: &[u8], word: &[u8], after: &[u8]) -> bool {
    // Scripts without letter case, such as Chinese, put no space before a word in Latin letters.
    let is_letter = |c: Option<char>| {
        c.is_some_and(|c| c.is_ascii_digit() || c.is_lowercase() || c.is_uppercase())
    };
    let starts_inside = is_letter(last_char(before)) && is_letter(first_char(word));
    let ends_inside = is_letter(last_char(word)) && is_letter(first_char(after));
    let is_number = word.iter().all(u8::is_ascii_digit);
    let is_fraction =
        matches!(before, [.., b'0'..=b'9', b'.']) || matches!(after, [b'.', b'0'..=b'9', ..]);
    starts_inside || ends_inside || (is_number && is_fraction)
}

fn first_char(bytes: &[u8]) -> Option<char> {
    let start = &bytes[..bytes.len().min(char::MAX_LEN_UTF8)];
    start.utf8_chunks().next()?.valid().chars().next()
}

fn last_char(bytes: &[u8]) -> Option<char> {
    let end = &bytes[bytes.len().saturating_sub(char::MAX_LEN_UTF8)..];
    end.utf8_chunks().last()?.valid().chars().next_back()
}
