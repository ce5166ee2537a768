//! Choosing a feed's character set. The server and the document each name one, and either may be wrong.

use std::borrow::Cow;

use encoding_rs::{Encoding, ISO_2022_JP, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use feedparser_rs::util::encoding::{detect_encoding, extract_charset_from_content_type};

/// `bytes` as text. What is not valid in its character set becomes U+FFFD.
pub(super) fn decode<'a>(bytes: &'a [u8], content_type: &str) -> Cow<'a, str> {
    // A byte order mark overrides the choice.
    choose(bytes, content_type).decode(bytes).0
}

fn choose(bytes: &[u8], content_type: &str) -> &'static Encoding {
    match bytes {
        [0, _, ..] => return UTF_16BE,
        [_, 0, ..] => return UTF_16LE,
        _ => {}
    }
    let labels = [
        extract_charset_from_content_type(content_type),
        Some(detect_encoding(bytes.trim_ascii_start())),
    ];
    let mut named: Vec<&Encoding> = labels
        .into_iter()
        .flatten()
        .filter_map(|label| Encoding::for_label(label.as_bytes()))
        .collect();
    if named.contains(&ISO_2022_JP) && bytes.is_ascii() {
        return ISO_2022_JP;
    }
    // Text in another character set is hardly ever valid as UTF-8, so the bytes outweigh the labels.
    if is_mostly_utf8(bytes) {
        return UTF_8;
    }
    named.retain(|encoding| encoding.is_ascii_compatible() && *encoding != UTF_8);
    // Servers claim Latin-1 by default, so any other label is more likely to be meant.
    named.sort_by_key(|encoding| *encoding == WINDOWS_1252);
    named.first().copied().unwrap_or(UTF_8)
}

/// Whether any bytes that are not UTF-8 are few enough to be strays.
fn is_mostly_utf8(bytes: &[u8]) -> bool {
    const VALID_BYTES_PER_STRAY: usize = 8;
    let mut valid = 0;
    let mut strays = 0;
    for chunk in bytes.utf8_chunks() {
        valid += chunk
            .valid()
            .bytes()
            .filter(|byte| !byte.is_ascii())
            .count();
        strays += chunk.invalid().len();
    }
    strays * VALID_BYTES_PER_STRAY <= valid
}
