//! What a service shows for the text in a request, by the service's own rules and without ak's code.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use serde_json::Value;

use super::text_of;

#[derive(Debug, Default, PartialEq)]
pub struct Shown {
    pub text: String,
    /// How many times it has formatting.
    pub styles: usize,
    /// The targets of the links that show something else than their target.
    pub labelled_links: Vec<String>,
}

/// `text` without white space and invisible characters.
pub fn visible(text: &str) -> String {
    let is_invisible = |c: char| c.is_whitespace() || "\u{200b}\u{ad}".contains(c);
    text.replace(is_invisible, "")
}

pub fn shown(kind: &str, request: &Value) -> Shown {
    let text = text_of(request);
    let is_literal = request["mrkdwn"] == false
        || request["markdown"] == false
        || request
            .pointer("/attachments/0/content/body/0/inlines")
            .is_some()
        || (request.get("msgtype").is_some() && request.get("format").is_none());
    let literally = |text: String| Shown {
        text,
        ..Shown::default()
    };
    let mut shown = match kind {
        "slack" if is_literal => literally(unescape(text)),
        "mastodon" => literally(text.to_owned()),
        _ if is_literal => literally(text.to_owned()),
        "telegram" | "matrix" => html(text),
        "teams" | "ntfy" => commonmark(text),
        "discord" => discord(text),
        "slack" => slack(text),
        other => panic!("{other} needs a reader"),
    };
    shown.text = visible(&shown.text);
    shown
}

fn unescape(text: &str) -> String {
    text.replace("&lt;", "<")
        .replace("&gt;", ">")
        .replace("&amp;", "&")
}

fn html(html: &str) -> Shown {
    let mut pieces = html.split('<');
    let mut shown = Shown {
        text: unescape(pieces.next().unwrap()),
        ..Shown::default()
    };
    let mut open = Vec::new();
    for piece in pieces {
        let (tag, text) = piece.split_once('>').unwrap();
        let name = tag.split(' ').next().unwrap();
        match name {
            "br" => {}
            _ if name.starts_with('/') => assert_eq!(open.pop(), Some(&name[1..]), "{html}"),
            _ => open.push(name),
        }
        if name == "a" {
            shown
                .labelled_links
                .push(unescape(tag.split('"').nth(1).unwrap()));
        } else if !name.starts_with('/') && !["p", "br"].contains(&name) {
            shown.styles += 1;
        }
        shown.text += &unescape(text);
    }
    assert!(open.is_empty(), "{html}");
    shown
}

fn commonmark(markdown: &str) -> Shown {
    let mut shown = Shown::default();
    let mut link = None;
    for event in Parser::new_ext(
        markdown,
        Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TABLES,
    ) {
        match event {
            Event::Text(text) => shown.text += &text,
            Event::Code(code) => {
                shown.text += &code;
                shown.styles += 1;
            }
            Event::Start(Tag::Link { dest_url, .. }) => link = Some((dest_url, shown.text.len())),
            Event::End(TagEnd::Link) => {
                let (url, start) = link.take().unwrap();
                if shown.text[start..]
                    != url
                        .replace("%28", "(")
                        .replace("%29", ")")
                        .replace("%3B", ";")
                    && shown.text[start..] != *url
                {
                    shown.labelled_links.push(url.to_string());
                }
            }
            Event::Start(Tag::Paragraph) | Event::End(_) | Event::SoftBreak => {}
            _ => shown.styles += 1,
        }
    }
    shown
}

/// Discord pairs marks by patterns, without CommonMark's rules about what is beside them.
fn discord(text: &str) -> Shown {
    let mut shown = Shown::default();
    let mut rest = text;
    while let Some(first) = rest.chars().next() {
        let done = &text[..text.len() - rest.len()];
        let after = &rest[first.len_utf8()..];
        let mut length = first.len_utf8();
        if done.rsplit('\n').next().unwrap().trim().is_empty() && starts_discord_block(rest) {
            shown.styles += 1;
        }
        if first == '\\'
            && after.starts_with(|c: char| !c.is_ascii_alphanumeric() && !c.is_whitespace())
        {
            let escaped = after.chars().next().unwrap();
            shown.text.push(escaped);
            length += escaped.len_utf8();
        } else if first == '<'
            && after.starts_with("http")
            && let Some((url, _)) = after.split_once('>')
            && !url.contains(char::is_whitespace)
        {
            shown.text += url;
            length = url.len() + 2;
        } else if rest.starts_with("http://") || rest.starts_with("https://") {
            length = rest
                .find(|c: char| c.is_whitespace() || c == '<')
                .unwrap_or(rest.len());
            shown.text += &rest[..length];
        } else if let Some(target) = rest.strip_prefix("](") {
            let url = target.split(')').next().unwrap();
            shown.labelled_links.push(url.to_owned());
            length = (url.len() + "]()".len()).min(rest.len());
        } else {
            shown.styles += usize::from(opens_discord_style(rest));
            shown.text.push(first);
        }
        rest = &rest[length..];
    }
    shown
}

fn starts_discord_block(line: &str) -> bool {
    let after_number = line.trim_start_matches(|c: char| c.is_ascii_digit());
    let starts = ["# ", "## ", "### ", "-# ", "- ", "* ", "> ", ">>> "];
    starts.iter().any(|start| line.starts_with(start))
        || (after_number != line && after_number.starts_with(". "))
}

fn opens_discord_style(text: &str) -> bool {
    ["**", "__", "~~", "||", "`", "*", "_"]
        .into_iter()
        .any(|mark| {
            let Some(rest) = text.strip_prefix(mark) else {
                return false;
            };
            let mut ends = rest
                .match_indices(mark)
                .filter(|(at, _)| *at > 0 && !rest[..*at].ends_with('\\'));
            match mark {
                "*" => !rest.starts_with(' ') && ends.any(|(at, _)| !rest[..at].ends_with(' ')),
                "_" => ends.next().is_some_and(|(at, _)| {
                    let is_in_url = rest[..at]
                        .rsplit(char::is_whitespace)
                        .next()
                        .unwrap()
                        .contains("://");
                    !is_in_url && !rest[at + 1..].starts_with(|c: char| c.is_ascii_alphanumeric())
                }),
                _ => ends.next().is_some(),
            }
        })
}

/// Slack takes a mark that stands at the edge of a word and has a partner on its line.
fn slack(text: &str) -> Shown {
    let mut shown = Shown::default();
    let mut outside_links = String::new();
    for piece in text.split('<') {
        let (link, rest) = piece.split_once('>').unwrap_or(("", piece));
        let (url, label) = link.split_once('|').unwrap_or((link, link));
        if url != label {
            shown.labelled_links.push(unescape(url));
        }
        shown.text += &(unescape(label) + &unescape(rest));
        outside_links += rest;
    }
    let is_edge = |c: char| c.is_whitespace() || "?.,-!^;:{([%$#+=\"\u{200b}".contains(c);
    for line in outside_links.lines() {
        for (at, mark) in line.match_indices(['*', '_', '~', '`']) {
            if line[..at].chars().next_back().is_none_or(is_edge) && line[at + 1..].contains(mark) {
                shown.styles += 1;
            }
        }
    }
    shown
}
