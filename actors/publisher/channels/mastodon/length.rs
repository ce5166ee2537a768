//! How Mastodon counts: graphemes, with every link as 23 and a mention without its domain.

use crate::model::text::split::{Counting, Unit};

const LINK_LENGTH: usize = 23;
const MAX_HOST_BYTES: usize = 253;

pub const CHARACTERS: Unit = Unit::Own(&Counting {
    leading_atom: leading_link_or_mention,
    length,
});

fn length(atom: &str) -> usize {
    if is_link(atom) {
        return LINK_LENGTH;
    }
    match atom.rfind('@') {
        Some(domain_start @ 1..) if atom.starts_with('@') => domain_start,
        _ => 1,
    }
}

fn leading_link_or_mention(text: &str, starts_word: bool) -> Option<&str> {
    let may_be_one = is_link(text) || (starts_word && text.starts_with('@'));
    if !may_be_one {
        return None;
    }
    let word = text.split(|c: char| !c.is_ascii_graphic()).next()?;
    let word = word.trim_end_matches(['.', ',', ')', '!', '?', ';', ':', '"', '\'']);
    if is_link(word) || is_remote_mention(word) {
        Some(word)
    } else {
        None
    }
}

fn is_link(text: &str) -> bool {
    let rest = text
        .strip_prefix("https://")
        .or(text.strip_prefix("http://"));
    let host = rest.and_then(|rest| {
        rest.split(|c: char| !c.is_ascii_alphanumeric() && !".-".contains(c))
            .next()
    });
    host.and_then(|host| host.rsplit_once('.'))
        .is_some_and(|(_, top)| top.len() > 1 && top.starts_with(char::is_alphabetic))
}

fn is_remote_mention(word: &str) -> bool {
    let is_name = |name: &str| {
        !name.is_empty()
            && name
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))
    };
    word.strip_prefix('@')
        .and_then(|rest| rest.split_once('@'))
        .is_some_and(|(user, host)| is_name(user) && is_name(host) && host.len() <= MAX_HOST_BYTES)
}
