//! Rows from JSON or JSON Lines, read as a stream.

use std::cell::Cell;
use std::fmt;
use std::io::{BufReader, Read};

use serde::Deserializer;
use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use super::input::{Layout, Metered, RowSink};
use super::row::Row;
use super::table;
use crate::model::error::{ContentError, Error, Place, Result};
use crate::model::secret::hide_urls;
use crate::model::text::excerpt;

/// Hands `each` the rows of `text`: an array of objects, an object with `entries`, or one object after another.
pub fn read(text: impl Read, layout: &Layout, each: &mut RowSink<'_>) -> Result<()> {
    let row_bytes = Cell::new(0);
    let mut json = serde_json::Deserializer::from_reader(BufReader::new(Metered {
        input: text,
        row_bytes: &row_bytes,
    }));
    let mut rows = Rows {
        each: &mut |place, row| each(place, row),
        layout,
        count: 0,
        row_bytes: &row_bytes,
        refusal: None,
    };
    // `end` fails for as long as another value follows.
    while json.end().is_err() {
        if let Err(error) = (&mut rows).deserialize(&mut json) {
            let problem = format!(
                "{} is not valid JSON: {}",
                Place::Row(rows.count + 1),
                excerpt(&hide_urls(&error.to_string()), 300)
            );
            return Err(rows.refusal.unwrap_or(ContentError::Format(problem).into()));
        }
    }
    Ok(())
}

struct Rows<'a> {
    each: &'a mut RowSink<'a>,
    layout: &'a Layout,
    count: usize,
    row_bytes: &'a Cell<usize>,
    /// Why `each` ended the reading.
    refusal: Option<Error>,
}

impl Rows<'_> {
    fn emit<E: de::Error>(&mut self, row: Row) -> Result<(), E> {
        self.count += 1;
        self.row_bytes.set(0);
        if let Err(refusal) = (self.each)(Place::Row(self.count), row) {
            // The parser can only pass on errors of its own type, so the real one is kept aside.
            let error = E::custom(&refusal);
            self.refusal = Some(refusal);
            return Err(error);
        }
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for &mut Rows<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Rows<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object with `channel`, `body` and `scheduled_at`")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        // Each element emits its rows as it is read.
        while items.next_element_seed(&mut *self)?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        let mut row = Row::default();
        let mut wraps_rows = false;
        let mut has_values = false;
        while let Some(name) = fields.next_key::<String>()? {
            if name.eq_ignore_ascii_case("entries") && row.is_blank() {
                fields.next_value_seed(&mut *self)?;
                wraps_rows = true;
                continue;
            }
            if self.layout.ignores(&name) {
                fields.next_value::<IgnoredAny>()?;
                continue;
            }
            let mapped = self
                .layout
                .map
                .iter()
                .find(|mapping| mapping.header.eq_ignore_ascii_case(&name));
            let field = mapped.map_or(&name, |mapping| &mapping.field);
            let is_metadata = field.eq_ignore_ascii_case("metadata");
            let metadata_of = if is_metadata { Some(&mut row) } else { None };
            match fields.next_value_seed(Field { metadata_of })? {
                Some(cell) => {
                    has_values |= cell.as_deref() != Ok("");
                    row.set(field, &name, cell);
                }
                None => has_values = true,
            }
        }
        if row.is_blank() && wraps_rows {
            return Ok(());
        }
        if row.is_blank() && has_values {
            let problem = "it has no `body`; name the field so, or map another field to it";
            row = Row::unreadable(ContentError::needs_option(problem, "map", "body=FIELD"));
        }
        self.emit(row)
    }
}

/// Reads one field as a cell. Lists and objects are passed over, because as trees they could fill the memory.
struct Field<'a> {
    /// The row that takes the fields of this one, if it is an object.
    metadata_of: Option<&'a mut Row>,
}

impl<'de> DeserializeSeed<'de> for Field<'_> {
    type Value = Option<table::Cell>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Field<'_> {
    /// `None` for metadata, which has gone into its row.
    type Value = Option<table::Cell>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        Ok(Some(Ok(text.to_owned())))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Self::Value, E> {
        Ok(Some(as_text(number.into())))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Self::Value, E> {
        Ok(Some(as_text(number.into())))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Self::Value, E> {
        Ok(Some(as_text(number.into())))
    }

    fn visit_bool<E>(self, truth: bool) -> Result<Self::Value, E> {
        Ok(Some(as_text(truth.into())))
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(Some(as_text(Value::Null)))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self::Value, A::Error> {
        IgnoredAny.visit_seq(items)?;
        Ok(Some(as_text(Value::Array(Vec::new()))))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Self::Value, A::Error> {
        let Some(row) = self.metadata_of else {
            IgnoredAny.visit_map(fields)?;
            return Ok(Some(as_text(Value::Object(serde_json::Map::new()))));
        };
        while let Some(name) = fields.next_key::<String>()? {
            if let Some(cell) = fields.next_value_seed(Field { metadata_of: None })? {
                row.set(&name, &name, cell);
            }
        }
        Ok(None)
    }
}

fn as_text(value: Value) -> Result<String, String> {
    match value {
        Value::String(text) => Ok(text),
        Value::Number(number) => Ok(number.to_string()),
        Value::Null => Ok(String::new()),
        Value::Bool(truth) => Err(truth.to_string()),
        Value::Array(_) => Err("a list".into()),
        Value::Object(_) => Err("an object".into()),
    }
}
