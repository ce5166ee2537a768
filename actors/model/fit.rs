//! Making a post acceptable to its destination, or saying why it is not.

use super::draft::{MAX_BODY_BYTES, MAX_PARTS, MAX_TITLE_CHARS, Overflow};
use super::error::{ContentError, Result};
use super::kind::Kind;
use super::post::Content;
use super::split;

pub fn check_text(what: &'static str, text: &str, unit: split::Unit, limit: usize) -> Result<(), ContentError> {
    if unit.measure(text) > limit {
        Err(ContentError::OverLimit { what, limit, unit: unit.name() })
    } else if text.contains('\0') {
        Err(ContentError::Nul(what))
    } else {
        Ok(())
    }
}

/// Makes `content` acceptable to `kind` in the way that `overflow` allows.
pub fn fit(mut content: Content, kind: &'static dyn Kind, overflow: Overflow) -> Result<Content, ContentError> {
    check_text("body", &content.body, split::Unit::Bytes, MAX_BODY_BYTES)?;
    check_text(
        "title",
        content.details.title.as_deref().unwrap_or_default(),
        split::Unit::CodePoints,
        MAX_TITLE_CHARS,
    )?;
    let (profile, details) = (kind.profile(), &content.details);
    let unknown = details.extras.keys().find(|key| !profile.extras.contains(&key.as_str())).cloned();
    if let Some(what) =
        unknown.or((!details.attachments.is_empty() && !profile.takes_attachments).then(|| "attachments".into()))
    {
        return Err(ContentError::Unsupported { kind: profile.name, what });
    }
    if content.body.trim().is_empty() && details.attachments.is_empty() && !details.extras.contains_key("embeds") {
        return Err(ContentError::Blank);
    }
    if details.payload {
        if details.title.is_some()
            || !details.mentions.is_empty()
            || details.extras.keys().any(|key| key != "thread_id")
        {
            return Err(ContentError::Payload(
                "it goes out as it is, so put the title, mentions and the like inside it".into(),
            ));
        }
        let json = serde_json::from_str(&content.body)
            .map_err(|error| ContentError::Payload(format!("it is not JSON: {error}")))?;
        return kind.check(details, Some(&json)).map(|()| content);
    }
    kind.check(details, None)?;

    let ((limit, room), unit) = (kind.limit_and_room(&content), profile.unit);
    let length = |content: &Content| kind.length(&kind.text(content), &content.details);
    content.details.split = overflow == Overflow::Split;
    match overflow {
        _ if length(&content) <= room => {}
        Overflow::Split if room >= split::MIN_ROOM && kind.messages(&content).len() <= MAX_PARTS => {}
        Overflow::Split if room >= split::MIN_ROOM => {
            return Err(ContentError::OverLimit { what: "post", limit: MAX_PARTS, unit: "messages" });
        }
        Overflow::Truncate if room >= split::MIN_ROOM => {
            // Markup can make the text longer than its source.
            let mut share = room;
            while length(&content) > room {
                content.body = split::truncate(&content.body, unit, share);
                share = share * 19 / 20;
            }
        }
        _ => {
            return Err(ContentError::TooLong {
                kind: profile.name,
                length: kind.gauge(&content).0,
                limit,
                unit: unit.name(),
            });
        }
    }
    Ok(content)
}
