//! Working out from a table's header which field each column holds.

use super::dates::Note;
use super::row::{FIELDS, TIME_FIELDS, normalise};
use crate::model::error::ContentError;

/// Each field, with the other headers that people use for it.
const OTHER_NAMES: &[(&str, &[&str])] = &[
    (
        "body",
        &[
            "text",
            "message",
            "content",
            "post",
            "copy",
            "caption",
            "post_text",
            "post_copy",
            "post_content",
            "message_text",
        ],
    ),
    (
        "scheduled_at",
        &[
            "when",
            "datetime",
            "date_time",
            "date_and_time",
            "scheduled",
            "schedule",
            "scheduled_for",
            "publish_at",
            "send_at",
            "post_at",
            "timestamp",
            "postatspecifictime",
            "post_at_specific_time",
            "date_intl_format_or_prompt",
        ],
    ),
    (
        "date",
        &[
            "publish_date",
            "post_date",
            "send_date",
            "posting_date",
            "scheduled_date",
            "day",
        ],
    ),
    (
        "time",
        &[
            "publish_time",
            "post_time",
            "send_time",
            "posting_time",
            "scheduled_time",
            "time_of_day",
        ],
    ),
    (
        "channel",
        &[
            "channels",
            "destination",
            "destinations",
            "platform",
            "platforms",
            "network",
            "networks",
            "where",
        ],
    ),
    ("title", &["subject", "heading", "headline"]),
    ("webhook_url", &["webhook"]),
    ("status", &["post_status"]),
    ("draft", &["is_draft"]),
];

/// The user's word, from `--map`, that the column under `header` holds `field`.
#[derive(Clone, Debug)]
pub struct Mapping {
    pub(super) field: String,
    pub(super) header: String,
}

/// Reads `FIELD=HEADER`, or the other way round.
pub fn mapping(text: &str) -> Result<Mapping, String> {
    if let Some((left, right)) = text.split_once('=') {
        for (field, header) in [(left, right), (right, left)] {
            let field = normalise(field);
            if FIELDS.contains(&field.as_str()) {
                return Ok(Mapping {
                    field,
                    header: header.to_owned(),
                });
            }
        }
    }
    Err(format!(
        "write it like body=Caption; the fields are {}",
        FIELDS.join(", ")
    ))
}

/// A header such as `Time (CET)`, taken apart.
pub struct Heading<'a> {
    pub name: &'a str,
    pub note: &'a str,
}

impl<'a> Heading<'a> {
    pub fn of(header: &'a str) -> Self {
        if let Some(unclosed) = header.trim().strip_suffix([')', ']'])
            && let Some((name, note)) = unclosed.split_once(['(', '['])
        {
            return Self {
                name,
                note: note.trim(),
            };
        }
        // A note needs no brackets in `Time CET`.
        if let Some((name, note)) = header.split_once(' ')
            && normalise(name) == "time"
            && names_a_zone(note)
        {
            return Self {
                name,
                note: note.trim(),
            };
        }
        Self {
            name: header,
            note: "",
        }
    }
}

fn names_a_zone(note: &str) -> bool {
    Note::default()
        .and(note)
        .is_some_and(|note| note.zone.is_some())
}

/// What a row turns out to be when it is read as a header.
pub enum Columns {
    /// The name under which each column is read.
    Named(Vec<String>),
    /// The row is a header, but two of its columns could hold the same field. The text tells the user so.
    Ambiguous(ContentError),
    /// The row lacks a column for the body or for the time, or one that `--map` names.
    NotAHeader,
}

pub fn is_header(cells: &[String], map: &[Mapping]) -> bool {
    !matches!(columns(cells, map), Columns::NotAHeader)
}

pub fn columns(headers: &[String], map: &[Mapping]) -> Columns {
    let Some(mut names) = mapped_names(headers, map) else {
        return Columns::NotAHeader;
    };
    let mut ambiguity = None;
    for &(field, other_names) in OTHER_NAMES {
        let is_taken = has(&names, field) || (field == "scheduled_at" && has(&names, "date"));
        if is_taken {
            continue;
        }
        let mut candidates =
            (0..names.len()).filter(|column| other_names.contains(&names[*column].as_str()));
        let Some(column) = candidates.next() else {
            continue;
        };
        if let Some(rival) = candidates.next() {
            let first = &headers[column];
            let second = &headers[rival];
            let problem = format!("both {first:?} and {second:?} could be the {field}; choose one");
            ambiguity = Some(ContentError::needs_option(
                problem,
                "map",
                format!("{field}={first:?}"),
            ));
        }
        names[column] = field.to_owned();
    }
    for name in &mut names {
        if let Some(field) = list_field(name) {
            *name = field.to_owned();
        }
    }
    let has_time = TIME_FIELDS.iter().any(|field| has(&names, field));
    if !has(&names, "body") || !has_time {
        return Columns::NotAHeader;
    }
    match ambiguity {
        Some(problem) => Columns::Ambiguous(problem),
        None => Columns::Named(names),
    }
}

/// The field that a column called `name` adds to, if it is one of those that several columns may fill.
fn list_field(name: &str) -> Option<&'static str> {
    // Such columns are numbered, as in `Picture Url 2`, or explain themselves, as in `Link(s) - Separated by comma`.
    let name = name.split("_separated_by").next().unwrap_or(name);
    let name = name
        .trim_end_matches(|c: char| c.is_ascii_digit())
        .replace('_', "");
    let name = name.strip_suffix('s').unwrap_or(&name);
    let without_url = name.strip_suffix("url").or(name.strip_suffix("link"));
    match (name, without_url) {
        ("link" | "linkurl", _) => Some("link"),
        ("attachment" | "attach" | "file" | "image" | "media", _) => Some("attachments"),
        ("picture" | "photo" | "video", _)
        | (_, Some("image" | "picture" | "photo" | "media" | "video" | "gif")) => Some("picture"),
        _ => None,
    }
}

/// The normalised name of each column, with `map` applied. Returns `None` if a header that it names is missing.
fn mapped_names(headers: &[String], map: &[Mapping]) -> Option<Vec<String>> {
    let mut names: Vec<String> = headers
        .iter()
        .map(|header| normalise(Heading::of(header).name))
        .collect();
    for Mapping { field, header } in map {
        // A column that has the field's own name gives way to the one that the user chose.
        for name in &mut names {
            if name == field {
                name.clear();
            }
        }
        let wanted = normalise(header);
        let column = headers
            .iter()
            .position(|header| normalise(header) == wanted)?;
        names[column] = field.clone();
    }
    Some(names)
}

fn has(names: &[String], field: &str) -> bool {
    names.iter().any(|name| name == field)
}
