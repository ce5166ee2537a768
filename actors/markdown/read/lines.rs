//! What the start of one line says about it.

const TAB_WIDTH: usize = 4;
/// Indentation is not measured past this, and a line with so much starts no list.
pub const MAX_INDENT: usize = 128;
const MAX_HEADING_LEVEL: usize = 6;
/// A heading or a quote may be indented this far.
const MAX_SLIGHT_INDENT: usize = 3;

fn width(byte: u8) -> Option<usize> {
    match byte {
        b' ' => Some(1),
        b'\t' => Some(TAB_WIDTH),
        _ => None,
    }
}

pub fn indent(line: &str) -> usize {
    line.bytes().take(MAX_INDENT).map_while(width).sum()
}

/// `line` with up to `columns` of its indentation removed.
pub fn unindent(line: &str, columns: usize) -> &str {
    let mut removed = 0;
    let mut bytes = 0;
    for width in line.bytes().map_while(width) {
        if removed >= columns {
            break;
        }
        removed += width;
        bytes += 1;
    }
    &line[bytes..]
}

pub fn is_blank(line: &str) -> bool {
    line.trim_end().is_empty()
}

pub struct Heading<'a> {
    pub level: usize,
    pub text: &'a str,
}

pub fn heading(line: &str) -> Option<Heading<'_>> {
    let line = unindent(line, MAX_SLIGHT_INDENT);
    let rest = line.trim_start_matches('#');
    let level = line.len() - rest.len();
    let text = rest.strip_prefix(' ')?.trim();
    // A row of `#` is a decoration.
    let has_text = text.contains(|c| c != '#' && c != ' ');
    // As in `# of tickets: 5`.
    let means_number = level == 1 && text.starts_with("of ");
    ((1..=MAX_HEADING_LEVEL).contains(&level) && has_text && !means_number)
        .then_some(Heading { level, text })
}

/// Whether `line` starts a quote. `>5`, `>_<` and the prompt `>>> ` do not.
pub fn starts_quote(line: &str) -> bool {
    let line = unindent(line, MAX_SLIGHT_INDENT);
    let rest = line.trim_start_matches('>');
    line.starts_with('>')
        && !line.starts_with(">>> ")
        && !is_blank(rest)
        && rest.starts_with(|c: char| c == ' ' || c == '*' || c.is_alphabetic())
}

/// What `line` adds to a quote, if it belongs to one.
pub fn quoted(line: &str) -> Option<&str> {
    let rest = unindent(line, MAX_SLIGHT_INDENT).strip_prefix('>')?;
    if !is_blank(rest) && !starts_quote(line) {
        return None;
    }
    Some(rest.strip_prefix(' ').unwrap_or(rest))
}
