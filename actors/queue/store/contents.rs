//! Reading what a post says, whatever its size and whatever state its row is in.
//!
//! A statement that selects many posts gets only the small contents. Each large one is read by itself, once the
//! caller has found memory for it.

use super::Tx;
use crate::model::channel::Target;
use crate::model::channel::fit::MAX_EXTRAS_VALUES;
use crate::model::delivery::budget::{DETAILS_WEIGHT, PARSED_FACTOR, SMALL_POST_BYTES};
use crate::model::json::size::JsonSize;
use crate::model::post::{Content, Details};
use crate::model::secret::{SecretUrl, hide_urls};
use crate::model::text::excerpt;
use crate::queue::drivers::{Cell, Columns, StoreResult, params};

/// Earlier versions stored details of any size.
const MOST_PARSED_VALUES: usize = 4 * MAX_EXTRAS_VALUES;
/// How much of an error's text goes into a flaw.
const CAUSE_LENGTH: usize = 200;
/// Stands in for a URL that cannot be read. No such host can exist.
const NO_URL: &str = "http://unreadable.invalid/";

/// The columns of the content `c` that [`Reader::content`] takes.
pub(super) fn columns() -> String {
    let body_bytes = "CAST(octet_length(c.body) AS BIGINT)";
    let details_bytes = "CAST(coalesce(octet_length(c.details), 0) AS BIGINT)";
    let is_small =
        format!("{body_bytes} + {DETAILS_WEIGHT} * {details_bytes} <= {SMALL_POST_BYTES}");
    format!(
        "{body_bytes}, {details_bytes}, CASE WHEN {is_small} THEN c.body ELSE '' END, CASE WHEN {is_small} THEN c.details END"
    )
}

/// The bytes of a content in the store.
#[derive(Clone, Copy, Debug, Default)]
pub struct Size {
    pub body: usize,
    pub details: usize,
}

impl Size {
    pub fn stored(self) -> usize {
        self.body + self.details
    }

    pub fn in_memory(self) -> usize {
        self.body + PARSED_FACTOR * self.details
    }

    /// A large content is left empty until [`Tx::large_content`] reads it.
    pub fn is_large(self) -> bool {
        self.body + DETAILS_WEIGHT * self.details > SMALL_POST_BYTES
    }
}

/// Takes a row's columns, with a default in place of each that cannot be read.
pub(super) struct Reader<'r, 'a> {
    row: &'r mut Columns<'a>,
    /// The first thing that could not be read, as a clause.
    pub flaw: Option<String>,
}

impl<'r, 'a> Reader<'r, 'a> {
    pub fn new(row: &'r mut Columns<'a>) -> Self {
        Self { row, flaw: None }
    }

    fn note(&mut self, what: &str, cause: impl std::fmt::Display) {
        let cause = excerpt(&hide_urls(&cause.to_string()), CAUSE_LENGTH);
        self.flaw
            .get_or_insert(format!("its stored {what} cannot be read ({cause})"));
    }

    pub fn take<T: Cell<'a> + Default>(&mut self, what: &str) -> T {
        match self.row.take() {
            Ok(value) => value,
            Err(error) => {
                self.note(what, error);
                T::default()
            }
        }
    }

    /// Like [`take`](Self::take), for a JSON column.
    pub fn json<T: serde::de::DeserializeOwned + Default>(&mut self, what: &str) -> T {
        match self.row.json() {
            Ok(value) => value,
            Err(error) => {
                self.note(what, error);
                T::default()
            }
        }
    }

    /// Takes a column for which no default will do, because the row could not be found again without it.
    pub fn require<T: Cell<'a>>(&mut self) -> StoreResult<T> {
        self.row.take()
    }

    /// A lane's `channel` and `url`.
    pub fn target(&mut self) -> Target {
        let channel = self.take("channel");
        let url = match self.row.take::<Option<&str>>() {
            Ok(text) => text.map(SecretUrl::parse).transpose(),
            Err(_) => Err("it is not text"),
        };
        match url {
            Ok(url) => Target { channel, url },
            Err(problem) => {
                self.note("webhook URL", problem);
                Target {
                    channel,
                    url: SecretUrl::parse(NO_URL).ok(),
                }
            }
        }
    }

    pub fn content(&mut self) -> (Content, Size) {
        let size = Size {
            body: self.take::<u64>("body") as usize,
            details: self.take::<u64>("details") as usize,
        };
        (self.body_and_details(), size)
    }

    fn body_and_details(&mut self) -> Content {
        let body = self.take("body");
        let json: Option<&str> = self.take("details");
        let details = match json.map(parse_details) {
            None => Details::default(),
            Some(Ok(details)) => details,
            Some(Err(cause)) => {
                self.note("details", cause);
                Details::default()
            }
        };
        Content { body, details }
    }
}

fn parse_details(json: &str) -> Result<Details, String> {
    if json.len() > MOST_PARSED_VALUES && JsonSize::of(json.as_bytes()).values > MOST_PARSED_VALUES
    {
        return Err(format!("they hold more than {MOST_PARSED_VALUES} values"));
    }
    serde_json::from_str(json).map_err(|error| error.to_string())
}

impl Tx<'_> {
    /// The content `seq`. If some of it cannot be read, `flaw` says so, unless it names something else already.
    pub(super) fn large_content(
        &mut self,
        seq: i64,
        flaw: &mut Option<String>,
    ) -> StoreResult<Content> {
        let content = self.row(
            "SELECT body, details FROM contents WHERE seq = ?1",
            params![seq],
            |row| {
                let mut reader = Reader::new(row);
                let content = reader.body_and_details();
                if flaw.is_none() {
                    *flaw = reader.flaw;
                }
                Ok(content)
            },
        )?;
        Ok(content.unwrap_or_default())
    }
}
