//! Between JSON text and the values of templates, without a parsed copy of anything large.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use indexmap::IndexMap;
use minijinja::value::{Enumerator, Object, ObjectRepr, ValueKind};
use minijinja::{Error, ErrorKind, Value as Jinja};

use crate::model::json::size::MAX_DEPTH;
use crate::model::json::{Elements, Json};

/// A smaller value is parsed whole each time that it is read, and not kept.
const LARGE_BYTES: usize = 4 << 10;

/// `json` for a template. Of a large list or object, only the parts that the template reads are parsed.
pub fn view(json: &Json) -> Jinja {
    if json.bytes() >= LARGE_BYTES && !json.is_string() {
        let parts = json
            .elements()
            .map(Parts::Elements)
            .or_else(|| json.members().map(Parts::Members));
        if let Some(parts) = parts {
            return Jinja::from_object(LargeJson {
                json: json.clone(),
                parts,
                large_parts: Mutex::default(),
            });
        }
    }
    if json.has_long_integer() {
        return with_long_integers(json);
    }
    json.read()
        .unwrap_or_else(|error| Error::new(ErrorKind::BadSerialization, error.to_string()).into())
}

/// The parser would round a whole number that is too long for 64 bits. Past 128 bits it is kept as text.
fn with_long_integers(json: &Json) -> Jinja {
    if let Some(elements) = json.elements() {
        return elements.iter().map(|element| view(&element)).collect();
    }
    if let Some(members) = json.members() {
        let members = members
            .iter()
            .map(|(key, member)| (Jinja::from(key), view(member)));
        return Jinja::from_object(members.collect::<IndexMap<Jinja, Jinja>>());
    }
    let digits = json.text();
    digits
        .parse::<i128>()
        .map_or_else(|_| Jinja::from(&*digits), Jinja::from)
}

struct LargeJson {
    json: Json,
    parts: Parts,
    /// The views of those parts that are large too, by position.
    large_parts: Mutex<HashMap<usize, Jinja>>,
}

enum Parts {
    Elements(Elements),
    Members(IndexMap<String, Json>),
}

impl std::fmt::Debug for LargeJson {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.json.fmt(f)
    }
}

impl Object for LargeJson {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        match self.parts {
            Parts::Elements(_) => ObjectRepr::Seq,
            Parts::Members(_) => ObjectRepr::Map,
        }
    }

    fn get_value(self: &Arc<Self>, key: &Jinja) -> Option<Jinja> {
        let (position, part) = match &self.parts {
            Parts::Elements(elements) => {
                let position = key.as_usize()?;
                (position, elements.get(position)?)
            }
            Parts::Members(members) => {
                let (position, _, member) = members.get_full(key.as_str()?)?;
                (position, member.clone())
            }
        };
        if part.bytes() < LARGE_BYTES {
            return Some(view(&part));
        }
        let mut large_parts = self
            .large_parts
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        Some(
            large_parts
                .entry(position)
                .or_insert_with(|| view(&part))
                .clone(),
        )
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        match &self.parts {
            Parts::Elements(elements) => Enumerator::Seq(elements.len()),
            Parts::Members(members) => {
                Enumerator::Values(members.keys().map(Jinja::from).collect())
            }
        }
    }

    fn enumerator_len(self: &Arc<Self>) -> Option<usize> {
        match &self.parts {
            Parts::Elements(elements) => Some(elements.len()),
            Parts::Members(members) => Some(members.len()),
        }
    }
}

/// `value` as JSON of at most about `max_bytes`. Unlike serialising, this refuses what is undefined or never ends.
pub fn to_json(value: &Jinja, max_bytes: usize) -> Result<String, Error> {
    let mut writer = JsonWriter {
        out: Vec::new(),
        max_bytes,
    };
    writer.write(value, 0)?;
    Ok(String::from_utf8(writer.out).expect("JSON is UTF-8"))
}

struct JsonWriter {
    out: Vec<u8>,
    max_bytes: usize,
}

impl JsonWriter {
    fn write(&mut self, value: &Jinja, depth: usize) -> Result<(), Error> {
        if depth > MAX_DEPTH {
            let problem = format!("its value is nested past the limit of {MAX_DEPTH} levels");
            return Err(Error::new(ErrorKind::InvalidOperation, problem));
        }
        if let Some(large) = value.downcast_object_ref::<LargeJson>() {
            self.out.extend_from_slice(large.json.text().as_bytes());
        } else {
            match value.kind() {
                ValueKind::Undefined => return Err(ErrorKind::UndefinedError.into()),
                ValueKind::Seq | ValueKind::Iterable => self.write_list(value, depth)?,
                ValueKind::Map => self.write_map(value, depth)?,
                _ => self.write_scalar(value)?,
            }
        }
        if self.out.len() > self.max_bytes {
            return Err(ErrorKind::OutOfFuel.into());
        }
        Ok(())
    }

    fn write_list(&mut self, list: &Jinja, depth: usize) -> Result<(), Error> {
        self.out.push(b'[');
        for (position, element) in list.try_iter()?.enumerate() {
            if position > 0 {
                self.out.push(b',');
            }
            self.write(&element, depth + 1)?;
        }
        self.out.push(b']');
        Ok(())
    }

    fn write_map(&mut self, map: &Jinja, depth: usize) -> Result<(), Error> {
        self.out.push(b'{');
        for (position, key) in map.try_iter()?.enumerate() {
            if position > 0 {
                self.out.push(b',');
            }
            self.write_scalar(&key.to_string())?;
            self.out.push(b':');
            self.write(&map.get_item(&key)?, depth + 1)?;
        }
        self.out.push(b'}');
        Ok(())
    }

    fn write_scalar(&mut self, value: &impl serde::Serialize) -> Result<(), Error> {
        serde_json::to_writer(&mut self.out, value)
            .map_err(|error| Error::new(ErrorKind::BadSerialization, error.to_string()))
    }
}
