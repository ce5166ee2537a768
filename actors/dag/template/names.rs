//! Finding the names in a template that the engine would miss until it runs.

use std::borrow::Cow;

use minijinja::Environment;

use super::tokens::{Role, Tag, Token, tags};
use crate::model::text::{excerpt, nearest};

/// The variables that a template may read.
const VARIABLES: [&str; 7] = [
    "context", "nodes", "job", "item", "index", "source", "secrets",
];
/// For suggestions only. The engine says which names exist, but cannot list them.
const USUAL_FILTERS: &str = "abs attr batch bool capitalize chain count default dictsort escape filesizeformat first \
    float format groupby indent int items join last length lines list literal lower map markdown max min pluralize reject \
    rejectattr replace reverse round select selectattr slice sort split string striptags sum title tojson trim truncate \
    unique upper urlencode zip";
const USUAL_TESTS: &str = "boolean defined divisibleby endingwith equalto even float integer iterable mapping none \
    number odd sequence startingwith string undefined";
const QUOTED_CHARS: usize = 60;

pub struct Unknown {
    /// Where in the template it is.
    pub at: usize,
    pub problem: String,
}

/// The first filter or test in `source` that `jinja` does not have.
pub fn unknown_filter_or_test(source: &str, jinja: &Environment<'_>) -> Option<Unknown> {
    let mut state = jinja.empty_state();
    for tag in tags(source) {
        for (index, placed) in tag.tokens.iter().enumerate() {
            let (name, role) = match placed.token {
                Token::Word(name) => (name, tag.role(index)),
                Token::Quoted(name) => (name, role_of_argument(&tag, index)),
                _ => continue,
            };
            // The engine has a test of each of these names, which says whether there is such a thing.
            let (noun, usual) = match role {
                Role::Filter => ("filter", USUAL_FILTERS),
                Role::Test => ("test", USUAL_TESTS),
                Role::Field | Role::Other => continue,
            };
            if state.perform_test(noun, &[name.into()]).unwrap_or(true) {
                continue;
            }
            let hint = match nearest(name, usual.split(' ')) {
                Some(near) => format!("did you mean `{near}`?"),
                None => "the manual's page on templates lists them".to_owned(),
            };
            return Some(Unknown {
                at: placed.start,
                problem: format!(
                    "there is no {noun} `{}`; {hint}",
                    excerpt(name, QUOTED_CHARS)
                ),
            });
        }
    }
    None
}

/// What the text in quotes at `index` names, as in `map('upper')` and `selectattr('n', 'odd')`.
fn role_of_argument(tag: &Tag<'_>, index: usize) -> Role {
    let is_whole_argument = matches!(tag.token(index + 1), Some(Token::Symbol("," | ")")));
    let is_filter = |steps: usize, names: &[&str]| {
        matches!(tag.before(index, steps), Some(Token::Word(name)) if names.contains(&name))
            && tag.role(index - steps) == Role::Filter
    };
    match tag.before(index, 1) {
        _ if !is_whole_argument => Role::Other,
        Some(Token::Symbol("(")) if is_filter(2, &["map"]) => Role::Filter,
        Some(Token::Symbol("(")) if is_filter(2, &["select", "reject"]) => Role::Test,
        Some(Token::Symbol(",")) if is_filter(4, &["selectattr", "rejectattr"]) => Role::Test,
        _ => Role::Other,
    }
}

/// `source` with each slice as a subscript. The engine does not list the variables in a slice such as `title[:10]`.
pub fn without_slices(source: &str) -> Cow<'_, str> {
    if !source.contains(':') {
        return source.into();
    }
    let mut out = String::new();
    let mut copied = 0;
    for tag in tags(source) {
        let mut open = Vec::new();
        for (index, placed) in tag.tokens.iter().enumerate() {
            match placed.token {
                Token::Symbol(bracket @ ("(" | "[" | "{")) => open.push(bracket),
                Token::Symbol(")" | "]" | "}") => drop(open.pop()),
                Token::Symbol(":") if open.last() == Some(&"[") => {
                    out.push_str(&source[copied..placed.start]);
                    if matches!(tag.before(index, 1), Some(Token::Symbol("[" | ":"))) {
                        out.push('0');
                    }
                    out.push_str(" or ");
                    if tag.token(index + 1) == Some(Token::Symbol("]")) {
                        out.push('0');
                    }
                    copied = placed.end;
                }
                _ => {}
            }
        }
    }
    Cow::Owned(out + &source[copied..])
}

/// The first variable of a job that `text` reads as a template would, for text that is none.
///
/// Other programs use the same braces, as in `docker inspect -f '{{index .Args 0}}'` and GitHub's `${{ secrets.X }}`.
pub fn variable_in(text: &str) -> Option<&'static str> {
    for tag in tags(text).filter(|tag| !text[..tag.start].ends_with('$')) {
        for (index, placed) in tag.tokens.iter().enumerate() {
            let is_go_function = placed.token == Token::Word("index")
                && matches!(
                    tag.token(index + 1),
                    Some(Token::Symbol("." | "$" | "(" | "\\"))
                );
            let is_own_name =
                tag.role(index) == Role::Other && tag.before(index, 1) != Some(Token::Symbol("$"));
            let variable = VARIABLES
                .into_iter()
                .find(|name| placed.token == Token::Word(name));
            if variable.is_some() && is_own_name && !is_go_function {
                return variable;
            }
        }
    }
    None
}
