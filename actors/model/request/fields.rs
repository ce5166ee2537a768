//! The small values in a request, read in the spellings that people and scripts use.

use std::fmt;
use std::str::FromStr;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::{self, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use strum::VariantNames;
use utoipa::openapi::schema::{ArrayBuilder, OneOfBuilder};
use utoipa::openapi::{RefOr, Schema};
use utoipa::{PartialSchema, ToSchema};

use crate::model::post::Mention;
use crate::model::post::attachment::Attachment;
use crate::model::text::{excerpt, suggest};

/// What a post's body is.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Deserialize, strum::EnumString, strum::VariantNames, ToSchema,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Format {
    Markdown,
    /// Text that is shown as it is.
    Plain,
    /// The destination's own JSON, which is sent byte for byte.
    Payload,
}

/// The value of `T` that `text` names in any letter case, or else what could have been written.
pub fn word<T: FromStr + VariantNames>(text: &str) -> Result<T, String> {
    text.trim().parse().map_err(|_| {
        let shown = excerpt(text, 60);
        format!("unknown value `{shown}`; {}", suggest(&shown, T::VARIANTS))
    })
}

/// For `deserialize_with`: one word, or null.
pub(super) fn optional_word<'de, D, T>(deserializer: D) -> Result<Option<T>, D::Error>
where
    D: Deserializer<'de>,
    T: FromStr + VariantNames,
{
    match Option::<String>::deserialize(deserializer)? {
        Some(text) => word(&text).map(Some).map_err(de::Error::custom),
        None => Ok(None),
    }
}

/// For `deserialize_with`: [`Names`] that are each a word, or null.
pub(super) fn optional_words<'de, D, T>(deserializer: D) -> Result<Option<Vec<T>>, D::Error>
where
    D: Deserializer<'de>,
    T: FromStr + VariantNames,
{
    let Some(Names(names)) = Option::deserialize(deserializer)? else {
        return Ok(None);
    };
    let words: Result<_, _> = names.iter().map(|name| word(name)).collect();
    words.map(Some).map_err(de::Error::custom)
}

/// The mentions to store for those that were `given`. Whoever lists none means nobody, but a stored post that lists none
/// leaves it to the destination.
pub(super) fn mentions_to_store(given: Vec<Mention>) -> Vec<Mention> {
    if given.is_empty() {
        vec![Mention::None]
    } else {
        given
    }
}

/// For `deserialize_with`: text, a whole number such as an order's, or null.
pub(super) fn optional_text<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<String>, D::Error> {
    struct Text;

    impl Visitor<'_> for Text {
        type Value = Option<String>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("text")
        }

        fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
            Ok(Some(text.to_owned()))
        }

        fn visit_u64<E>(self, number: u64) -> Result<Self::Value, E> {
            Ok(Some(number.to_string()))
        }

        fn visit_i64<E>(self, number: i64) -> Result<Self::Value, E> {
            Ok(Some(number.to_string()))
        }

        fn visit_unit<E>(self) -> Result<Self::Value, E> {
            Ok(None)
        }
    }

    deserializer.deserialize_any(Text)
}

/// A list of names. In JSON it is an array, or one string with commas between the names.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Names(pub Vec<String>);

impl Names {
    const MAX_COUNT: usize = 10_000;

    pub fn one(name: impl Into<String>) -> Self {
        Self(vec![name.into()])
    }

    fn push<E: de::Error>(&mut self, name: &str) -> Result<(), E> {
        if self.0.len() == Self::MAX_COUNT {
            let limit = Self::MAX_COUNT;
            return Err(E::custom(format!(
                "the list is over the limit of {limit} names"
            )));
        }
        if !name.trim().is_empty() {
            self.0.push(name.trim().to_owned());
        }
        Ok(())
    }
}

impl<'de> Deserialize<'de> for Names {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NamesVisitor)
    }
}

struct NamesVisitor;

impl<'de> Visitor<'de> for NamesVisitor {
    type Value = Names;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a name, or a list of names")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Names, E> {
        let mut names = Names::default();
        for name in text.split(',') {
            names.push(name)?;
        }
        Ok(names)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Names, A::Error> {
        let mut names = Names::default();
        while let Some(name) = items.next_element::<String>()? {
            names.push(&name)?;
        }
        Ok(names)
    }
}

impl PartialSchema for Names {
    fn schema() -> RefOr<Schema> {
        let list = ArrayBuilder::new().items(String::schema());
        OneOfBuilder::new().item(String::schema()).item(list).into()
    }
}

impl ToSchema for Names {}

/// A file that is sent with the request.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Upload {
    /// The name that readers see, such as `menu.png`.
    name: String,
    /// The file's content, in base64.
    data: String,
}

/// For `deserialize_with`: a list of [`Upload`]s, or null.
pub(super) fn uploads<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<Attachment>, D::Error> {
    let mut attachments = Vec::new();
    for upload in Option::<Vec<Upload>>::deserialize(deserializer)?.unwrap_or_default() {
        let bytes = BASE64_STANDARD
            .decode(&upload.data)
            .map_err(|error| de::Error::custom(format!("`data` is not base64: {error}")))?;
        attachments.push(Attachment::new(&upload.name, bytes));
    }
    Ok(attachments)
}
