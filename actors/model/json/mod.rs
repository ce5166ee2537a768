//! JSON that is kept as text. A parsed tree takes up to a hundred times its text in memory, so a job's context and
//! results stay like this, and only the parts that are read get parsed.

#[doc(hidden)]
pub mod size;
mod tokens;

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::de::{DeserializeOwned, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

use self::tokens::{indented, is_long_integer, rewrite, tokens};

/// Up to this size, a value is indented for people to read.
const MAX_INDENTED_BYTES: usize = 256 << 10;

/// Every whole number with this many digits fits in 64 bits.
const MAX_SAFE_DIGITS: usize = 18;

/// Whether `number` is written the same after it has been parsed. `1.10` is not, and neither is a very long id.
pub(crate) fn keeps_its_spelling(number: &str) -> bool {
    // A very small number comes out with an exponent, and is still a number.
    number
        .parse::<serde_json::Number>()
        .is_ok_and(|parsed| parsed.to_string() == number || parsed.to_string().contains("e-"))
}

/// One valid JSON value. Clones share the text.
#[derive(Clone)]
pub struct Json(Form);

#[derive(Clone)]
enum Form {
    Text(Slice),
    /// A list whose elements each have a text of their own, such as the results of a node's items.
    List(Arc<[Json]>),
}

#[derive(Clone)]
struct Slice {
    source: Arc<String>,
    span: Span,
}

/// Where a value lies in a text. No text comes near 4 GiB, and a long list has millions of these.
type Span = Range<u32>;

impl Slice {
    fn text(&self) -> &str {
        &self.source[self.span.start as usize..self.span.end as usize]
    }

    /// Where `part`, which is borrowed from the source, lies in it.
    fn span_of(&self, part: &RawValue) -> Span {
        let start = part.get().as_ptr().addr() - self.source.as_ptr().addr();
        start as u32..(start + part.get().len()) as u32
    }

    fn at(&self, span: Span) -> Json {
        Json(Form::Text(Self {
            source: self.source.clone(),
            span,
        }))
    }
}

impl Json {
    /// The JSON form of any value that can be serialized.
    pub fn of(value: &impl Serialize) -> Self {
        Self::from_valid(
            serde_json::to_string(value).expect("ak's own types have only text as keys"),
        )
    }

    /// A JSON array of these elements.
    pub fn list(elements: Vec<Self>) -> Self {
        Self(Form::List(elements.into()))
    }

    /// JSON from outside, without its white space. Numbers keep all their digits.
    pub fn parse(text: &str) -> serde_json::Result<Self> {
        serde_json::from_str::<&RawValue>(text)?;
        rewrite(text, |_| None).map(Self::from_valid)
    }

    /// JSON that ak has written itself, and so needs only to be checked.
    pub fn from_stored(text: String) -> serde_json::Result<Self> {
        serde_json::from_str::<&RawValue>(&text)?;
        Ok(Self::from_valid(text))
    }

    pub(crate) fn from_valid(mut text: String) -> Self {
        text.shrink_to_fit();
        Self(Form::Text(Slice {
            span: 0..text.len() as u32,
            source: Arc::new(text),
        }))
    }

    /// The length of its text.
    pub fn bytes(&self) -> usize {
        match &self.0 {
            Form::Text(slice) => slice.span.len(),
            Form::List(elements) => {
                1 + elements
                    .iter()
                    .map(|element| element.bytes() + 1)
                    .sum::<usize>()
                    .max(1)
            }
        }
    }

    /// The value as JSON text.
    pub fn text(&self) -> Cow<'_, str> {
        match &self.0 {
            Form::Text(slice) => slice.text().into(),
            Form::List(_) => self.start(usize::MAX).into(),
        }
    }

    /// Its text, or at least the first `bytes` of it.
    fn start(&self, bytes: usize) -> String {
        let elements = match &self.0 {
            Form::Text(slice) => {
                return slice.text()[..slice.text().ceil_char_boundary(bytes)].to_owned();
            }
            Form::List(elements) => elements,
        };
        let mut text = String::with_capacity(self.bytes().min(bytes));
        text.push('[');
        for (index, element) in elements.iter().enumerate() {
            if text.len() >= bytes {
                return text;
            }
            if index > 0 {
                text.push(',');
            }
            text.push_str(&element.start(bytes));
        }
        text + "]"
    }

    pub fn is_string(&self) -> bool {
        matches!(&self.0, Form::Text(slice) if slice.text().starts_with('"'))
    }

    /// Reads the value into a Rust type.
    pub fn read<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_str(&self.text())
    }

    /// Whether it holds a whole number that is too long for 64 bits, which [`read`](Self::read) would round.
    pub fn has_long_integer(&self) -> bool {
        if self.is_string() {
            return false;
        }
        let text = self.text();
        let mut runs = text.as_bytes().split(|byte| !byte.is_ascii_digit());
        runs.any(|digits| digits.len() > MAX_SAFE_DIGITS) && tokens(&text).any(is_long_integer)
    }

    /// The parsed tree, or null if it is nested too deep for the parser.
    ///
    /// A whole number that is too long for 64 bits is in it as text, so that it keeps its digits.
    pub fn to_value(&self) -> Value {
        if !self.has_long_integer() {
            return self.read().unwrap_or_default();
        }
        serde_json::from_str(&tokens::quote_numbers(&self.text(), is_long_integer))
            .unwrap_or_default()
    }

    /// The same for JSON that a person typed, in which a number such as the version `1.10` is also kept as text.
    pub fn to_value_as_typed(&self) -> serde_json::Result<Value> {
        // An exponent is how programs write numbers, and no version has one.
        let stays_text = |number: &str| !number.contains(['e', 'E']) && !keeps_its_spelling(number);
        serde_json::from_str(&tokens::quote_numbers(&self.text(), stays_text))
    }

    /// The value where text is wanted: a string as it is, null as nothing, and anything else as JSON.
    pub fn as_text(&self) -> Cow<'_, str> {
        if self.is_string() {
            return self.read::<String>().unwrap_or_default().into();
        }
        let text = self.text();
        if text == "null" { "".into() } else { text }
    }

    /// Enough of [`as_text`](Self::as_text) to show its first `chars` characters.
    pub fn preview(&self, chars: usize) -> String {
        let enough = chars.saturating_add(1).saturating_mul(char::MAX_LEN_UTF8);
        if self.is_string() || self.bytes() <= enough {
            self.as_text().into_owned()
        } else {
            self.start(enough)
        }
    }

    /// A string as it is, and anything else as JSON, which is indented unless it is very long.
    pub fn for_people(&self) -> String {
        if self.is_string() || self.bytes() > MAX_INDENTED_BYTES {
            return self.as_text().into_owned();
        }
        indented(&self.text())
    }

    /// This with each string, key and number for which `replace` gives a text replaced by that text.
    pub fn replace_texts(
        &self,
        replace: impl Fn(&str) -> Option<String>,
    ) -> serde_json::Result<Self> {
        rewrite(&self.text(), replace).map(Self::from_valid)
    }

    /// This without the secrets that `scrubber` knows.
    pub fn scrubbed(&self, scrubber: &crate::model::secret::Scrubber) -> serde_json::Result<Self> {
        self.replace_texts(|text| match scrubber.scrub(text) {
            Cow::Owned(masked) => Some(masked),
            Cow::Borrowed(_) => None,
        })
    }

    fn slice(&self) -> Slice {
        match &self.0 {
            Form::Text(slice) => slice.clone(),
            Form::List(_) => Self::from_valid(self.text().into_owned()).slice(),
        }
    }

    /// Its elements, if it is a list.
    pub fn elements(&self) -> Option<Elements> {
        let list = self.slice();
        let spans = serde_json::Deserializer::from_str(list.text())
            .deserialize_seq(FindElements(&list))
            .ok()?;
        Some(Elements { list, spans })
    }

    /// Its members, if it is an object.
    pub fn members(&self) -> Option<IndexMap<String, Self>> {
        let object = self.slice();
        let members: IndexMap<String, &RawValue> = serde_json::from_str(object.text()).ok()?;
        Some(
            members
                .into_iter()
                .map(|(key, value)| (key, object.at(object.span_of(value))))
                .collect(),
        )
    }

    /// The member `key`, if this is an object that has it.
    pub fn get(&self, key: &str) -> Option<Self> {
        self.members()?.swap_remove(key)
    }
}

/// The elements of a list, which share its text.
#[derive(Clone)]
pub struct Elements {
    list: Slice,
    spans: Vec<Span>,
}

impl Elements {
    pub fn len(&self) -> usize {
        self.spans.len()
    }

    pub fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    pub fn get(&self, index: usize) -> Option<Json> {
        Some(self.list.at(self.spans.get(index)?.clone()))
    }

    pub fn iter(&self) -> impl Iterator<Item = Json> {
        self.spans.iter().map(|span| self.list.at(span.clone()))
    }

    pub fn whole(&self) -> Json {
        Json(Form::Text(self.list.clone()))
    }
}

struct FindElements<'a>(&'a Slice);

impl<'de> Visitor<'de> for FindElements<'_> {
    type Value = Vec<Span>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Vec<Span>, A::Error> {
        let mut spans = Vec::new();
        while let Some(element) = list.next_element::<&RawValue>()? {
            spans.push(self.0.span_of(element));
        }
        Ok(spans)
    }
}

impl Default for Json {
    fn default() -> Self {
        Self::of(&())
    }
}

impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        self.text() == other.text()
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text())
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.0 {
            Form::Text(slice) => {
                let raw: &RawValue =
                    serde_json::from_str(slice.text()).map_err(serde::ser::Error::custom)?;
                raw.serialize(serializer)
            }
            Form::List(elements) => serializer.collect_seq(elements.iter()),
        }
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text: Box<str> = Box::<RawValue>::deserialize(deserializer)?.into();
        Ok(Self::from_valid(text.into()))
    }
}

impl Serialize for Elements {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.whole().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Elements {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Json::deserialize(deserializer)?
            .elements()
            .ok_or_else(|| serde::de::Error::custom("it is not a list"))
    }
}
