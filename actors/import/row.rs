//! One row of an import, whatever the format of its file.

use super::links;
use crate::model::error::ContentError;
use crate::model::json::size::JsonSize;
use crate::model::text::excerpt;
use crate::model::time::when::DateOrder;

pub const FIELDS: [&str; 21] = [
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
    "expires_after",
    "format",
    "overflow",
    "mentions",
    "attachments",
    "extras",
    "status",
    "draft",
    "link",
    "picture",
    "id",
];

/// What an export says about a post's past. An import has no use for it, and need not say so.
const RECORD_FIELDS: [&str; 6] = [
    "attempts",
    "last_error",
    "created_at",
    "origin",
    "reach",
    "parts_sent",
];

pub const TIME_FIELDS: [&str; 3] = ["scheduled_at", "date", "time"];

/// The fields that several columns may fill.
const LIST_FIELDS: [&str; 3] = ["attachments", "link", "picture"];
/// How many of the columns that are passed over are named.
pub const MAX_PASSED_OVER: usize = 200;

/// What a row's `draft` may say.
const YES: &str = "true yes y 1 x draft wahr ja";
const NO: &str = "false no n 0 falsch nein";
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
    /// Whether each field has a column, even an empty one.
    has_column: [bool; FIELDS.len()],
    /// The headers of the cells that hold something which ak does not use.
    pub passed_over: Vec<String>,
    /// From its header.
    pub date_order: Option<DateOrder>,
    pub is_hidden: bool,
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
        .filter(|field| field.len() >= MIN_SUGGESTED_BYTES)
        .filter(|field| !["status", "draft", "picture"].contains(field))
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

/// Refuses a row that was written for a dry run of the API, and that an import would store.
fn check_is_no_dry_run(value: Result<String, String>) -> Result<(), String> {
    let (Ok(word) | Err(word)) = value;
    if is_one_of(&word, NO) {
        return Ok(());
    }
    Err(
        "one row cannot be a `dry_run`; remove that field, and make the whole import one"
            .to_owned(),
    )
}

fn is_one_of(status: &str, words: &str) -> bool {
    let status = normalise(status);
    words.split_whitespace().any(|word| word == status)
}

impl Row {
    /// A row that could not be read at all.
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

    /// Fills the cell under `header`, which is read as `name`. `Err` is a value that is not text.
    ///
    /// Columns of the user's own are passed over, unless they look like one of ours misspelt.
    pub fn set(&mut self, name: &str, header: &str, value: Result<String, String>) {
        let index = position(name).or_else(|| position(&normalise(name)));
        if let Some(index) = index {
            self.has_column[index] = true;
        }
        if value.as_ref().is_ok_and(|text| text.trim().is_empty()) {
            return;
        }
        let result = match (index, value) {
            (Some(index), Ok(text)) if LIST_FIELDS.contains(&FIELDS[index]) => {
                let was_added = self.add_to_list(index, &text);
                if !was_added {
                    self.pass_over(header);
                }
                Ok(())
            }
            // A file's own data under one of these names is no mistake.
            (Some(index), Err(_)) if ["id", "link", "picture"].contains(&FIELDS[index]) => {
                self.pass_over(header);
                Ok(())
            }
            // JSON has true and false of its own.
            (Some(index), Err(truth)) if FIELDS[index] == "draft" => {
                self.set_cell(index, Ok(truth))
            }
            (Some(index), value) => self.set_cell(index, value),
            (None, value) if normalise(name) == "dry_run" => check_is_no_dry_run(value),
            (None, _) => {
                self.pass_over(header);
                check_spelling(name)
            }
        };
        if let Err(problem) = result
            && self.problem.is_none()
        {
            self.problem = Some(ContentError::Format(problem));
        }
    }

    fn pass_over(&mut self, header: &str) {
        if header.is_empty() {
            self.passed_over.push("a column with no header".to_owned());
        } else if !RECORD_FIELDS.contains(&header) && self.passed_over.len() < MAX_PASSED_OVER {
            self.passed_over.push(excerpt(header, MAX_NAME_BYTES));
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

    /// Adds a cell to a field that several columns may fill. It returns `false` if the cell is of no use to the field.
    fn add_to_list(&mut self, index: usize, text: &str) -> bool {
        let is_usable = |item: &&str| match FIELDS[index] {
            "link" => links::is_url(item),
            "picture" => links::is_url(item) || links::is_media_file(item),
            _ => true,
        };
        if !links::items(text).iter().all(is_usable) {
            return false;
        }
        let list = self.cells[index].get_or_insert_default();
        list.push('\n');
        list.push_str(text);
        true
    }

    pub(super) fn has_column(&self, field: &str) -> bool {
        position(field).is_some_and(|index| self.has_column[index])
    }

    /// The id of the post that the row was exported from, if it has one.
    pub fn id(&self) -> Option<&str> {
        self.get("id").map(str::trim)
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
            && ["channel", "body", "title", "attachments", "link", "picture"]
                .iter()
                .all(|field| self.get(field).is_none())
    }

    /// Whether the row says that its post has gone out already, or is not to.
    pub fn is_set_aside(&self) -> bool {
        let says = |field, words| self.get(field).is_some_and(|text| is_one_of(text, words));
        says("status", SET_ASIDE) || says("draft", YES)
    }

    pub fn is_wanted(&self) -> bool {
        !self.is_hidden && !self.is_set_aside() && !self.is_blank()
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
        if let Some(draft) = self.get("draft")
            && !is_one_of(draft, NO)
        {
            let draft = excerpt(draft, 40);
            let problem = format!(
                "`draft` is {draft:?}, which is unclear; write true or false, or ignore the column"
            );
            return Err(ContentError::needs_option(problem, "ignore", "draft"));
        }
        Ok(())
    }
}
