//! Splitting a template's code into tokens. The engine keeps its own reading private.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token<'a> {
    Word(&'a str),
    Number(&'a str),
    /// What is between the quotes.
    Quoted(&'a str),
    Symbol(&'a str),
}

const LONG_SYMBOLS: [&str; 6] = ["==", "!=", "<=", ">=", "//", "**"];

/// A token with its place in the template.
#[derive(Clone, Copy)]
pub struct Placed<'a> {
    pub token: Token<'a>,
    pub start: usize,
    pub end: usize,
}

/// The code of one `{{ … }}` or `{% … %}`.
pub struct Tag<'a> {
    pub is_statement: bool,
    /// Where its opening brace is.
    pub start: usize,
    pub tokens: Vec<Placed<'a>>,
}

impl<'a> Tag<'a> {
    /// An expression that was written without braces.
    pub fn of_expression(code: &'a str) -> Self {
        Self {
            is_statement: false,
            start: 0,
            tokens: read_code(code, 0, None).tokens,
        }
    }

    /// The token at `index`, if there is one.
    pub fn token(&self, index: usize) -> Option<Token<'a>> {
        self.tokens.get(index).map(|placed| placed.token)
    }

    /// The token `steps` before the one at `index`, if there is one.
    pub fn before(&self, index: usize, steps: usize) -> Option<Token<'a>> {
        self.token(index.checked_sub(steps)?)
    }

    pub fn is_statement(&self, keyword: &str) -> bool {
        self.is_statement && self.token(0) == Some(Token::Word(keyword))
    }

    /// What the word at `index` names, going by what stands before it.
    pub fn role(&self, index: usize) -> Role {
        match (self.before(index, 2), self.before(index, 1)) {
            (_, Some(Token::Symbol("."))) => Role::Field,
            (_, Some(Token::Symbol("|"))) => Role::Filter,
            (None, Some(_)) if self.is_statement("filter") => Role::Filter,
            (Some(Token::Symbol(".")), _) => Role::Other,
            (_, Some(Token::Word("is"))) if self.token(index) != Some(Token::Word("not")) => {
                Role::Test
            }
            (Some(Token::Word("is")), Some(Token::Word("not"))) => Role::Test,
            _ => Role::Other,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Field,
    Filter,
    Test,
    /// A variable, a function or a keyword.
    Other,
}

/// The tags of `source`, without its comments and what is marked as `raw`.
pub fn tags(source: &str) -> impl Iterator<Item = Tag<'_>> {
    let mut at = 0;
    std::iter::from_fn(move || {
        loop {
            let start = at + source[at..].find('{')?;
            let closing = match source.as_bytes().get(start + 1) {
                Some(b'{') => "}}",
                Some(b'%') => "%}",
                Some(b'#') => {
                    at = start + source[start..].find("#}")?;
                    continue;
                }
                _ => {
                    at = start + 1;
                    continue;
                }
            };
            let inner = start + "{{".len();
            let trim_mark = usize::from(source[inner..].starts_with(['-', '+']));
            let code = read_code(source, inner + trim_mark, Some(closing));
            at = code.end;
            let tag = Tag {
                is_statement: closing == "%}",
                start,
                tokens: code.tokens,
            };
            if tag.is_statement("raw") {
                at += source[at..].find("endraw")?;
            }
            return Some(tag);
        }
    })
}

struct Code<'a> {
    tokens: Vec<Placed<'a>>,
    /// Where its closing braces start.
    end: usize,
}

fn read_code<'a>(source: &'a str, mut at: usize, closing: Option<&str>) -> Code<'a> {
    let mut tokens: Vec<Placed<'a>> = Vec::new();
    let mut open_braces = 0_usize;
    loop {
        let rest = source[at..].trim_start();
        at = source.len() - rest.len();
        let untrimmed = rest.strip_prefix(['-', '+']).unwrap_or(rest);
        let is_closed = closing.is_some_and(|closing| untrimmed.starts_with(closing));
        if rest.is_empty() || (is_closed && open_braces == 0) {
            return Code { tokens, end: at };
        }
        let follows_dot = tokens.last().map(|last| last.token) == Some(Token::Symbol("."));
        let placed = read_token(rest, at, follows_dot);
        match placed.token {
            Token::Symbol("{") => open_braces += 1,
            Token::Symbol("}") => open_braces = open_braces.saturating_sub(1),
            _ => {}
        }
        at = placed.end;
        tokens.push(placed);
    }
}

/// The token that `code`, which is not empty and lies at `start`, begins with.
fn read_token(code: &str, start: usize, follows_dot: bool) -> Placed<'_> {
    let first = code.chars().next().unwrap_or_default();
    let placed = |token, length| Placed {
        token,
        start,
        end: start + length,
    };
    if first.is_ascii_digit() && !follows_dot {
        let length = number_length(code);
        return placed(Token::Number(&code[..length]), length);
    }
    if is_word_character(first) {
        let length = word_length(code);
        return placed(Token::Word(&code[..length]), length);
    }
    if first == '"' || first == '\'' {
        let length = quoted_length(code, first);
        let inner = &code[1..length];
        return placed(
            Token::Quoted(inner.strip_suffix(first).unwrap_or(inner)),
            length,
        );
    }
    let long = LONG_SYMBOLS
        .iter()
        .find(|symbol| code.starts_with(**symbol));
    let length = long.map_or(first.len_utf8(), |symbol| symbol.len());
    placed(Token::Symbol(&code[..length]), length)
}

fn is_word_character(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn word_length(code: &str) -> usize {
    code.find(|c| !is_word_character(c)).unwrap_or(code.len())
}

/// The length of a number such as `12`, `1.5` or `2.5e-3`.
fn number_length(code: &str) -> usize {
    let digit_follows = |at: usize| code[at + 1..].starts_with(|c: char| c.is_ascii_digit());
    let mut length = word_length(code);
    if code[length..].starts_with('.') && digit_follows(length) {
        length += 1 + word_length(&code[length + 1..]);
    }
    let is_before_exponent = code[..length].ends_with(['e', 'E']);
    if is_before_exponent && code[length..].starts_with(['-', '+']) && digit_follows(length) {
        length += 1 + word_length(&code[length + 1..]);
    }
    length
}

/// The length of the string that `code` starts with, its quotes included.
fn quoted_length(code: &str, quote: char) -> usize {
    let mut characters = code.char_indices().skip(1);
    while let Some((at, c)) = characters.next() {
        if c == quote {
            return at + 1;
        }
        if c == '\\' {
            characters.next();
        }
    }
    code.len()
}
