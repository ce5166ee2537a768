//! Writing the record of a post.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::rich_text::{Feature, RichText};
use super::session::{Account, Session, error_in};
use super::{COLLECTION, card};
use crate::model::post::Mention;
use crate::publisher::channels::common::{LANGUAGE, text_extra};
use crate::publisher::driver::{Answer, Message, Step, Unsendable, Verdict};

/// The digits of a record's key, in the order of their values.
const KEY_DIGITS: &[u8; 32] = b"234567abcdefghijklmnopqrstuvwxyz";
const KEY_LENGTH: usize = 13;
const BITS_PER_DIGIT: usize = 5;
/// A key is the time in microseconds, followed by this many random bits.
const RANDOM_BITS: u32 = 10;

/// All of a record that can be written without asking any server.
pub struct Draft {
    value: Value,
    rich_text: RichText,
    may_mention: bool,
}

/// A record that is ready to be put. It is the message's checkpoint.
#[derive(Serialize, Deserialize)]
pub struct Record {
    pub key: String,
    pub value: Value,
}

impl Draft {
    pub fn of(message: &Message<'_>) -> Result<Self, Unsendable> {
        let details = message.details;
        let may_mention = details.mentions.is_empty() || details.may_ping(Mention::Users);
        if details.payload {
            let fields = serde_json::from_str(message.text)
                .map_err(|error| Unsendable(format!("the payload is no record: {error}")))?;
            return Ok(Self {
                value: Value::Object(fields),
                rich_text: RichText::default(),
                may_mention,
            });
        }
        let heading = message
            .title
            .map(|title| format!("{title}\n\n"))
            .unwrap_or_default();
        let rich_text = RichText::of(&(heading + message.text));
        let mut value = json!({ "text": rich_text.text });
        if let Some(language) = text_extra(details, &LANGUAGE) {
            value["langs"] = json!([language]);
        }
        if let (Some(first), Some(last)) = (message.earlier.first(), message.earlier.last()) {
            value["reply"] = json!({ "root": first.address, "parent": last.address });
        }
        Ok(Self {
            value,
            rich_text,
            may_mention,
        })
    }

    pub async fn complete(
        self,
        account: &Account,
        session: &Session,
        step: &Step,
    ) -> Result<Record, Answer> {
        let facets = self.facets(account, step).await?;
        let mut value = self.value;
        if !facets.is_empty() {
            value["facets"] = facets.into();
        }
        if let Some(url) = self.rich_text.lone_link()
            && let Some(card) = card::make(url, account, session, step).await?
        {
            value["embed"] = json!({ "$type": "app.bsky.embed.external", "external": card });
        }
        let now = step.clock.now();
        value["$type"] = COLLECTION.into();
        if value["createdAt"].is_null() {
            value["createdAt"] = format!("{now:.3}").into();
        }
        Ok(Record {
            key: new_key(now),
            value,
        })
    }

    async fn facets(&self, account: &Account, step: &Step) -> Result<Vec<Value>, Answer> {
        let mut facets = Vec::new();
        for facet in &self.rich_text.facets {
            let feature = match &facet.feature {
                Feature::Link(link) => match url::Url::parse(link) {
                    Ok(url) => json!({ "$type": "app.bsky.richtext.facet#link", "uri": url }),
                    Err(_) => continue,
                },
                Feature::Tag(tag) => json!({ "$type": "app.bsky.richtext.facet#tag", "tag": tag }),
                Feature::Mention(_) if !self.may_mention => continue,
                Feature::Mention(handle) => match account.resolve(handle, step).await? {
                    Some(did) => json!({ "$type": "app.bsky.richtext.facet#mention", "did": did }),
                    None => continue,
                },
            };
            let index = json!({ "byteStart": facet.bytes.start, "byteEnd": facet.bytes.end });
            facets.push(json!({ "index": index, "features": [feature] }));
        }
        Ok(facets)
    }
}

impl Record {
    /// A server deletes an upload that no record has used for a while. The post then goes without its card's picture.
    pub fn without_lost_picture(mut self, refusal: Answer) -> Answer {
        let card = self
            .value
            .pointer_mut("/embed/external")
            .and_then(Value::as_object_mut);
        let picture = card.and_then(|card| card.remove("thumb"));
        if picture.is_some() && error_in(&refusal) == "BlobNotFound" {
            Answer::new(Verdict::GoOn(json!(self)), "")
        } else {
            refusal
        }
    }
}

fn new_key(now: Timestamp) -> String {
    let number =
        (now.as_microsecond().unsigned_abs() << RANDOM_BITS) | fastrand::u64(..1 << RANDOM_BITS);
    let digit = |place: usize| {
        char::from(KEY_DIGITS[(number >> (place * BITS_PER_DIGIT)) as usize % KEY_DIGITS.len()])
    };
    (0..KEY_LENGTH).rev().map(digit).collect()
}
