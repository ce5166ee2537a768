//! Making a post acceptable to its destination, or saying why it is not.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde_json::Value;

use crate::model::channel::destination::Destination;
use crate::model::channel::keys::Purpose;
use crate::model::channel::kind::Kind;
use crate::model::error::{ContentError, Result};
use crate::model::json::size::JsonSize;
use crate::model::panics;
use crate::model::post::limits::{MAX_BODY_BYTES, MAX_PARTS, MAX_TITLE_CHARS, Overflow};
use crate::model::post::{Content, Details};
use crate::model::text::split;

/// The limits on a post's `extras`, and on the metadata that a `queue.json` gives it.
pub const MAX_EXTRAS_BYTES: usize = 1 << 20;
pub const MAX_EXTRAS_VALUES: usize = 50_000;

pub(crate) fn check_text(
    what: &'static str,
    text: &str,
    unit: split::Unit,
    limit: usize,
) -> Result<(), ContentError> {
    if unit.measure(text) > limit {
        Err(ContentError::OverLimit {
            what,
            limit,
            unit: unit.name(),
        })
    } else if text.contains('\0') {
        Err(ContentError::Nul(what))
    } else {
        Ok(())
    }
}

/// Refuses JSON that is stored with a post, if it could not be read back. `what` names it.
pub fn check_stored_json(what: &'static str, size: JsonSize) -> Result<(), ContentError> {
    if size.bytes > MAX_EXTRAS_BYTES {
        return Err(ContentError::OverLimit {
            what,
            limit: MAX_EXTRAS_BYTES,
            unit: "bytes",
        });
    }
    if size.values > MAX_EXTRAS_VALUES {
        return Err(ContentError::OverLimit {
            what,
            limit: MAX_EXTRAS_VALUES,
            unit: "values",
        });
    }
    size.check(what)
}

pub(crate) fn size_as_json(fields: &BTreeMap<String, Value>) -> JsonSize {
    if fields.is_empty() {
        return JsonSize::default();
    }
    JsonSize::of(&serde_json::to_vec(fields).unwrap_or_default())
}

fn check_supported(details: &Details, kind: &dyn Kind) -> Result<(), ContentError> {
    let profile = kind.profile();
    if let Some(key) = details
        .extras
        .keys()
        .find(|key| profile.extra(key).is_none())
    {
        return Err(ContentError::Unsupported {
            kind: profile.name,
            what: crate::model::text::excerpt(key, 60),
        });
    }
    if !details.attachments.is_empty() && !profile.takes_attachments {
        return Err(ContentError::Unsupported {
            kind: profile.name,
            what: "attachments".to_owned(),
        });
    }
    Ok(())
}

fn too_many_messages() -> ContentError {
    ContentError::OverLimit {
        what: "post",
        limit: MAX_PARTS,
        unit: "messages",
    }
}

/// The text of each message of a stored post, or why it cannot go `to` its destination as that is now.
pub fn messages_to_send<'a>(
    content: &'a Content,
    to: &Destination,
) -> Result<Vec<Cow<'a, str>>, ContentError> {
    let details = &content.details;
    let profile = to.kind.profile();
    check_supported(details, to.kind)?;
    if let Some(kind) = &details.made_for
        && kind != profile.name
    {
        return Err(ContentError::Format(format!(
            "it was made for {kind}, and its channel is now {}; edit it, or set the channel back",
            profile.name
        )));
    }
    let messages = to.kind.messages(content);
    if messages.len() > MAX_PARTS {
        return Err(too_many_messages());
    }
    if profile.chat && !details.payload && !details.split {
        let (length, limit) = to.kind.length_and_limit(content);
        let limit = limit.max(to.max_length.unwrap_or(0));
        if length > limit {
            return Err(ContentError::TooLong {
                kind: profile.name,
                length,
                limit,
                unit: profile.unit.name(),
            });
        }
    }
    Ok(messages)
}

/// Makes `content` acceptable to `kind` in the way that `overflow` allows.
pub(crate) fn fit(
    content: Content,
    kind: &'static dyn Kind,
    overflow: Overflow,
) -> Result<Content, ContentError> {
    panics::catch(|| check_and_fit(content, kind, overflow)).map_err(ContentError::Unconvertible)?
}

fn check_and_fit(
    mut content: Content,
    kind: &'static dyn Kind,
    overflow: Overflow,
) -> Result<Content, ContentError> {
    content.details.made_for = None;
    check_any_content(&content, kind)?;
    if content.details.payload {
        check_payload(&content, kind)?;
        content.details.made_for = Some(kind.profile().name.to_owned());
        return Ok(content);
    }
    kind.check(&content.details, None)?;
    if !content.details.plain {
        kind.check_markdown(&content.body)?;
    }
    fit_length(content, kind, overflow)
}

/// The checks that hold for both text and payloads.
fn check_any_content(content: &Content, kind: &dyn Kind) -> Result<(), ContentError> {
    let details = &content.details;
    let title = details.title.as_deref().unwrap_or_default();
    check_text("body", &content.body, split::Unit::Bytes, MAX_BODY_BYTES)?;
    check_text("title", title, split::Unit::CodePoints, MAX_TITLE_CHARS)?;
    check_stored_json("JSON in `extras`", size_as_json(&details.extras))?;
    check_supported(details, kind)?;
    if content.body.trim().is_empty()
        && details.attachments.is_empty()
        && !purposes_of_extras(details, kind).any(|purpose| purpose == Purpose::Content)
    {
        return Err(ContentError::Blank);
    }
    Ok(())
}

fn purposes_of_extras(details: &Details, kind: &dyn Kind) -> impl Iterator<Item = Purpose> {
    let profile = kind.profile();
    let extras = details.extras.keys().filter_map(|name| profile.extra(name));
    extras.map(|extra| extra.purpose)
}

fn check_payload(content: &Content, kind: &dyn Kind) -> Result<(), ContentError> {
    let details = &content.details;
    if details.title.is_some()
        || !details.mentions.is_empty()
        || purposes_of_extras(details, kind).any(|purpose| purpose != Purpose::Routing)
    {
        return Err(ContentError::Payload(
            "it goes out as it is, so put the title, mentions and the like inside it".into(),
        ));
    }
    JsonSize::of(content.body.as_bytes()).check("payload")?;
    let json = serde_json::from_str(&content.body)
        .map_err(|error| ContentError::Payload(format!("it is not JSON: {error}")))?;
    kind.check(details, Some(&json))
}

/// Applies `overflow` to text that is too long for one message.
fn fit_length(
    mut content: Content,
    kind: &'static dyn Kind,
    overflow: Overflow,
) -> Result<Content, ContentError> {
    let profile = kind.profile();
    let room = kind.room_for_text(&content);
    content.details.split = overflow == Overflow::Split;
    if kind.text_length(&content) <= room {
        return Ok(content);
    }
    let can_be_cut = room >= split::MIN_ROOM;
    match overflow {
        Overflow::Split if can_be_cut => {
            if kind.messages(&content).len() > MAX_PARTS {
                return Err(too_many_messages());
            }
            content.details.made_for = Some(profile.name.to_owned());
        }
        Overflow::Truncate if can_be_cut => {
            // Markup can make the text longer than its source, so the source is cut 5% shorter until the text fits.
            let mut source_length = room;
            while kind.text_length(&content) > room {
                content.body = split::truncate(&content.body, profile.unit, source_length);
                source_length = source_length * 19 / 20;
            }
        }
        Overflow::Refuse | Overflow::Split | Overflow::Truncate => {
            let (length, limit) = kind.length_and_limit(&content);
            return Err(ContentError::TooLong {
                kind: profile.name,
                length,
                limit,
                unit: profile.unit.name(),
            });
        }
    }
    Ok(content)
}
