//! Finding URLs and the targets of links.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use crate::markdown::guard::{unmask, unmasked};
use crate::markdown::tree::{Link, LinkForm};

const WEB_SCHEMES: [&str; 2] = ["http://", "https://"];
const MAIL_SCHEME: &str = "mailto:";
/// This keeps the search for a target's end from passing over the same text many times.
const MAX_OPEN_PARENTHESES: usize = 4;
/// References may make a text this many times longer. Any more of them stay as they were typed.
const MAX_REFERENCE_GROWTH: usize = 8;
/// What would end a URL in some service's markup.
const UNSAFE_IN_URL: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'<')
    .add(b'>')
    .add(b'\\')
    .add(b'`')
    .add(b'|');

fn after_scheme<'a>(text: &'a str, scheme: &str) -> Option<&'a str> {
    let (start, rest) = text.split_at_checked(scheme.len())?;
    start.eq_ignore_ascii_case(scheme).then_some(rest)
}

/// The URL that `text` starts with. `is_open` says whether a mark waits to be closed, and so is no part of the URL's end.
pub fn bare_url(text: &str, is_open: impl Fn(char) -> bool) -> Option<&str> {
    let rest = WEB_SCHEMES
        .iter()
        .find_map(|scheme| after_scheme(text, scheme))?;
    let scheme_length = text.len() - rest.len();
    let mut open_parentheses = 0;
    let mut length = 0;
    for (at, typed) in rest.char_indices() {
        let c = unmask(typed);
        let is_double_mark = matches!(typed, '*' | '~' | '|') && rest[at + 1..].starts_with(typed);
        let is_end = match c {
            '<' | '>' | '"' | '`' | '[' | ']' | '\\' => true,
            ')' => open_parentheses == 0,
            _ if is_double_mark => is_open(typed),
            _ => !c.is_ascii_graphic() && !c.is_alphanumeric(),
        };
        if is_end {
            break;
        }
        match c {
            '(' => open_parentheses += 1,
            ')' => open_parentheses -= 1,
            _ => {}
        }
        length = at + typed.len_utf8();
    }
    let rest = rest[..length].trim_end_matches(|c| ".,:;!?'".contains(c) || is_open(c));
    (!rest.is_empty()).then(|| &text[..scheme_length + rest.len()])
}

/// A link to `url`, if that leads to the web or to an email address.
fn link_to(url: &str, form: LinkForm) -> Option<Link> {
    let url = unmasked(url);
    let url = url.trim();
    let mut schemes = WEB_SCHEMES.iter().chain([&MAIL_SCHEME]);
    let rest = schemes.find_map(|scheme| after_scheme(url, scheme))?;
    if rest.is_empty() {
        return None;
    }
    // Letters of other scripts stay readable.
    let mut safe = String::with_capacity(url.len());
    for piece in url.split_inclusive(|_| true) {
        if piece.is_ascii() {
            safe.extend(utf8_percent_encode(piece, UNSAFE_IN_URL));
        } else {
            safe.push_str(piece);
        }
    }
    Some(Link {
        url: safe,
        tooltip: None,
        form,
    })
}

/// What follows a link's label.
pub struct Target {
    pub link: Link,
    /// How many bytes it takes.
    pub length: usize,
}

/// The `(url)` or `(url "tooltip")` that `text` starts with.
pub fn inline_target(text: &str) -> Option<Target> {
    let inner = text.strip_prefix('(')?.trim_start_matches(' ');
    let (mut link, rest) = match in_angle_brackets(inner) {
        Some(url) => (
            link_to(url, LinkForm::Bracketed)?,
            &inner[url.len() + "<>".len()..],
        ),
        None => {
            let (url, rest) = inner.split_at(target_length(inner)?);
            (link_to(url, LinkForm::Usual)?, rest)
        }
    };
    let mut rest = rest.trim_start_matches(' ');
    if let Some(quoted) = rest.strip_prefix('"') {
        let (tooltip, after) = quoted.split_at(quoted.find(['"', '\n'])?);
        link.tooltip = Some(unmasked(tooltip).replace('\n', " "));
        rest = after.strip_prefix('"')?;
    }
    let rest = rest.strip_prefix(')')?;
    Some(Target {
        link,
        length: text.len() - rest.len(),
    })
}

fn target_length(text: &str) -> Option<usize> {
    let mut open_parentheses = 0;
    for (at, c) in text.char_indices() {
        match c {
            ')' if open_parentheses == 0 => return Some(at),
            ')' => open_parentheses -= 1,
            '(' if open_parentheses == MAX_OPEN_PARENTHESES => return None,
            '(' => open_parentheses += 1,
            ' ' | '\n' => return Some(at),
            _ => {}
        }
    }
    None
}

/// What is between the `<` that `text` starts with and its `>` on the same line.
pub fn in_angle_brackets(text: &str) -> Option<&str> {
    let rest = text.strip_prefix('<')?;
    let (inner, after) = rest.split_at(rest.find(['<', '>', '\n'])?);
    after.starts_with('>').then_some(inner)
}

pub struct AngleLink<'a> {
    pub link: Link,
    pub label: &'a str,
}

/// The link that `<inner>` is, as in `<url>` and `<url|label>`.
pub fn angle_link(inner: &str) -> Option<AngleLink<'_>> {
    let (url, label) = inner.split_once('|').unwrap_or((inner, ""));
    if url.contains(' ') {
        return None;
    }
    let form = if label.is_empty() {
        LinkForm::Bracketed
    } else {
        LinkForm::Usual
    };
    let link = link_to(url, form)?;
    Some(AngleLink { link, label })
}

/// The lines such as `[1]: https://example.com` to which a `[label][1]` refers. All others are text.
pub struct Definitions {
    links: HashMap<String, Link>,
    /// How many more bytes references may add.
    room: Cell<usize>,
}

impl Definitions {
    pub fn of(text: &str) -> Self {
        let mut used = HashSet::new();
        for (at, _) in text.match_indices("][") {
            if let Some(label) = label_before(&text[..at])
                && let Some(name) = reference(&text[at + 1..])
            {
                used.insert(name_of(label, name));
            }
        }
        let mut links = HashMap::new();
        if !used.is_empty() {
            for (name, link) in text.lines().filter_map(definition) {
                if used.contains(&name) {
                    links.entry(name).or_insert(link);
                }
            }
        }
        let room = Cell::new(text.len() * MAX_REFERENCE_GROWTH);
        Self { links, room }
    }

    pub fn is_used_definition(&self, line: &str) -> bool {
        if self.links.is_empty() {
            return false;
        }
        definition(line).is_some_and(|(name, link)| {
            self.links
                .get(&name)
                .is_some_and(|used| used.url == link.url)
        })
    }

    /// The `[name]` that `text` starts with, after the link's `label`.
    pub fn target(&self, label: &str, text: &str) -> Option<Target> {
        if self.links.is_empty() || label.contains(['[', ']']) {
            return None;
        }
        let name = reference(text)?;
        let link = self.links.get(&name_of(label, name))?;
        self.room.set(self.room.get().checked_sub(link.url.len())?);
        Some(Target {
            link: link.clone(),
            length: name.len() + "[]".len(),
        })
    }
}

/// The label that ends where `text` does. The `[0]` of `rows[0][1]` is none.
fn label_before(text: &str) -> Option<&str> {
    let (before, rest) = text.split_at(text.rfind(['[', ']'])?);
    if before.ends_with(|c: char| c.is_ascii_alphanumeric()) {
        return None;
    }
    rest.strip_prefix('[')
}

fn reference(text: &str) -> Option<&str> {
    let rest = text.strip_prefix('[')?;
    let (name, after) = rest.split_at(rest.find(['[', ']', '\n'])?);
    after.starts_with(']').then_some(name)
}

/// In `[label][]`, the label is the name.
fn name_of(label: &str, name: &str) -> String {
    if name.is_empty() { label } else { name }.to_lowercase()
}

fn definition(line: &str) -> Option<(String, Link)> {
    let (name, url) = line.strip_prefix('[')?.split_once("]:")?;
    if url.trim().contains(' ') {
        return None;
    }
    Some((name.to_lowercase(), link_to(url, LinkForm::Usual)?))
}
