//! One row of an import, whatever the format of its file.

use crate::model::error::ContentError;
use crate::model::json::size::JsonSize;
use crate::model::text::excerpt;
use crate::model::time::when::DateOrder;

pub const FIELDS: [&str; 16] = [
    "channel",
    "body",
    "scheduled_at",
    "date",
    "time",
    "title",
    "webhook_url",
    "key",
    "timezone",
    "expires_at",
    "format",
    "overflow",
    "mentions",
    "attachments",
    "extras",
    "status",
];

pub const TIME_FIELDS: [&str; 3] = ["scheduled_at", "date", "time"];

/// What a row's `status` may say. Any other word is refused, since it might mean either.
const TO_SEND: &str =
    "pending sending scheduled queued ready approved planned final todo to_do active";
const SET_ASIDE: &str = "published failed posted sent done live draft idea in_progress review in_review needs_review \
    hold on_hold paused cancelled canceled rejected skip skipped archived";
/// A longer header is not taken for a misspelt field.
const MAX_NAME_BYTES: usize = 40;
/// A field with a shorter name is one letter away from too many ordinary words to be suggested.
const MIN_SUGGESTED_BYTES: usize = 5;
/// Headers are told apart by this much of their start.
const MAX_HEADER_BYTES: usize = 1024;
/// What a spreadsheet saves for a formula that broke.
const FORMULA_ERRORS: [&str; 7] = [
    "#REF!", "#N/A", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#ERROR!",
];

/// `Scheduled At` as `scheduled_at`.
pub fn normalise(header: &str) -> String {
    let header = &header[..header.floor_char_boundary(MAX_HEADER_BYTES)];
    let words = header
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty());
    match words.collect::<Vec<_>>().join("_").to_lowercase().as_str() {
        "scheduledat" | "at" => "scheduled_at".to_owned(),
        "webhookurl" => "webhook_url".to_owned(),
        "time_zone" | "tz" | "zone" => "timezone".to_owned(),
        name => name.to_owned(),
    }
}

/// The cells of a row that mean something, as text.
#[derive(Debug, Default)]
pub struct Row {
    cells: [Option<String>; FIELDS.len()],
    /// The first thing found wrong while the cells were read.
    problem: Option<ContentError>,
    /// From its header.
    pub date_order: Option<DateOrder>,
}

fn position(field: &str) -> Option<usize> {
    FIELDS.iter().position(|name| *name == field)
}

/// The field that `header` misses by one letter.
fn misspelt_field(header: &str) -> Option<&'static str> {
    let name = normalise(header);
    if name.len() > MAX_NAME_BYTES {
        return None;
    }
    FIELDS
        .into_iter()
        .filter(|field| field.len() >= MIN_SUGGESTED_BYTES && *field != "status")
        .find(|field| strsim::osa_distance(field, &name) == 1)
}

/// Refuses a column of the user's own that looks like one of ours misspelt.
fn check_spelling(header: &str) -> Result<(), String> {
    match misspelt_field(header) {
        Some(meant) => Err(format!(
            "unknown field `{}`; did you mean `{meant}`?",
            excerpt(header, 40)
        )),
        None => Ok(()),
    }
}

fn is_one_of(status: &str, words: &str) -> bool {
    let status = normalise(status);
    words.split_whitespace().any(|word| word == status)
}

impl Row {
    pub fn unreadable(problem: ContentError) -> Self {
        Self {
            problem: Some(problem),
            ..Self::default()
        }
    }

    pub(super) fn get(&self, field: &str) -> Option<&str> {
        self.cells[position(field)?].as_deref()
    }

    pub(super) fn take(&mut self, field: &str) -> Option<String> {
        self.cells[position(field)?].take()
    }

    /// Fills the cell under `header`; `Err` is a value that is not text.
    ///
    /// Columns of the user's own are passed over, unless they look like one of ours misspelt.
    pub fn set(&mut self, header: &str, value: Result<String, String>) {
        if value.as_ref().is_ok_and(|text| text.trim().is_empty()) {
            return;
        }
        let result = match position(header).or_else(|| position(&normalise(header))) {
            Some(index) => self.set_cell(index, value),
            None => check_spelling(header),
        };
        if let Err(problem) = result
            && self.problem.is_none()
        {
            self.problem = Some(ContentError::Format(problem));
        }
    }

    fn set_cell(&mut self, index: usize, value: Result<String, String>) -> Result<(), String> {
        let field = FIELDS[index];
        let text = value.map_err(|found| format!("`{field}` must be text, not {found}"))?;
        if FORMULA_ERRORS.contains(&text.trim()) {
            return Err(format!(
                "`{field}` holds the formula error {}; mend the formula",
                text.trim()
            ));
        }
        let earlier = self.cells[index].replace(text);
        match earlier {
            Some(_) => Err(format!("it has `{field}` twice")),
            None => Ok(()),
        }
    }

    /// Gives `field` a value if it has none.
    pub(super) fn fill(&mut self, field: &str, value: &str) {
        if let Some(index) = position(field)
            && self.cells[index].is_none()
        {
            self.cells[index] = Some(value.to_owned());
        }
    }

    /// About the most memory that the row, or a post made of it, takes.
    pub fn weight(&self) -> usize {
        let texts = self.cells.iter().flatten();
        let text_bytes: usize = texts.map(String::len).sum();
        let parsed_extras = self
            .get("extras")
            .map_or(0, |json| JsonSize::of(json.as_bytes()).parsed_bytes());
        text_bytes + parsed_extras
    }

    /// Whether it has nothing to post. A calendar's free days have only their date.
    pub fn is_blank(&self) -> bool {
        self.problem.is_none()
            && ["channel", "body", "title", "attachments"]
                .iter()
                .all(|field| self.get(field).is_none())
    }

    /// Whether the row says that its post has gone out already, or is not to.
    pub fn is_set_aside(&self) -> bool {
        self.get("status")
            .is_some_and(|status| is_one_of(status, SET_ASIDE))
    }

    pub fn is_wanted(&self) -> bool {
        !self.is_set_aside() && !self.is_blank()
    }

    /// Refuses a row that was found wrong while it was read, or whose meaning is unclear.
    pub(super) fn check(&mut self) -> Result<(), ContentError> {
        if let Some(problem) = self.problem.take() {
            return Err(problem);
        }
        if let Some(status) = self.get("status")
            && !is_one_of(status, TO_SEND)
        {
            let status = excerpt(status, 40);
            return Err(ContentError::Format(format!(
                "the status `{status}` is unclear; write `ready` to send it, or `draft` to skip it"
            )));
        }
        Ok(())
    }
}
