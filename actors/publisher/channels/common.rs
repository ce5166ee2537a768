//! What several kinds need.

use std::collections::BTreeSet;

use bytes::Bytes;
use serde::Serialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use url::Url;

use crate::model::channel::keys::{Extra, Form, Key, Purpose, Role, Setup};
use crate::model::error::ContentError;
use crate::model::post::Details;
use crate::publisher::driver::Message;

/// About what a kind's JSON adds to a message's text. Reserving it saves growing the buffer.
const USUAL_WRAPPING_BYTES: usize = 192;

/// The key of a kind that signs in with a token.
pub const ACCESS_TOKEN: Key = Key {
    name: "token",
    help: "the access token",
    role: Role::Secret,
    is_required: true,
    query_names: &["token", "access_token"],
    example: "example-token",
};

/// The extra of a kind whose posts can say what language they are in.
pub const LANGUAGE: Extra = Extra {
    name: "language",
    flag: "language",
    value_name: "CODE",
    help: "the post's language, such as en or de",
    form: Form::Text,
    purpose: Purpose::Appearance,
};

pub fn text_extra<'a>(details: &'a Details, extra: &Extra) -> Option<&'a str> {
    details.extras.get(extra.name)?.as_str()
}

/// Refuses a value of `extra` unless it is text that `is_valid`. `rule` says what it must be.
pub fn checked_extra(
    details: &Details,
    extra: &Extra,
    is_valid: impl Fn(&str) -> bool,
    rule: &str,
) -> Result<(), ContentError> {
    match details.extras.get(extra.name) {
        Some(value) if !value.as_str().is_some_and(is_valid) => Err(ContentError::Format(format!(
            "`{}` must be {rule}",
            extra.name
        ))),
        _ => Ok(()),
    }
}

pub fn check_language(details: &Details) -> Result<(), ContentError> {
    let is_code = |text: &str| {
        let (language, region) = text.split_once('-').unwrap_or((text, "XX"));
        let is_language = matches!(language.len(), 2 | 3)
            && language.bytes().all(|byte| byte.is_ascii_lowercase());
        is_language && region.len() == 2 && region.bytes().all(|byte| byte.is_ascii_uppercase())
    };
    checked_extra(
        details,
        &LANGUAGE,
        is_code,
        "an ISO 639 code, such as en or pt-BR",
    )
}

/// Refuses more than `limit` of something.
pub fn check_limit(
    what: &'static str,
    count: usize,
    limit: usize,
    unit: &'static str,
) -> Result<(), ContentError> {
    if count > limit {
        return Err(ContentError::OverLimit { what, limit, unit });
    }
    Ok(())
}

/// The value of an `Authorization` header.
pub fn bearer(token: &str) -> String {
    format!("Bearer {token}")
}

/// Corrects a token that was copied from an `Authorization` header.
pub fn correct_token(pasted: &mut Setup) {
    if let Some((scheme, token)) = pasted
        .get(&ACCESS_TOKEN)
        .and_then(|text| text.split_once(' '))
        && scheme.eq_ignore_ascii_case("bearer")
    {
        let token = token.trim().to_owned();
        pasted.set(&ACCESS_TOKEN, token);
    }
}

/// The bytes to send: the user's payload as it is, or else `wrapped`.
pub fn json_body(message: &Message<'_>, wrapped: &impl Serialize) -> Bytes {
    if message.details.payload {
        return Bytes::copy_from_slice(message.text.as_bytes());
    }
    let mut bytes = Vec::with_capacity(message.text.len() + USUAL_WRAPPING_BYTES);
    serde_json::to_writer(&mut bytes, wrapped).expect("a message holds nothing that JSON cannot");
    bytes.into()
}

/// Refuses a payload that the channel's keys could not be added to.
pub fn check_is_object(payload: Option<&Value>) -> Result<(), ContentError> {
    if payload.is_some_and(|payload| !payload.is_object()) {
        return Err(ContentError::Payload("it must be a JSON object".into()));
    }
    Ok(())
}

/// The JSON object `payload`, with those of `fields` that it lacks. Its own bytes stay as they are.
pub fn with_missing_fields(payload: &str, fields: &[(&str, Value)]) -> Bytes {
    let parsed = serde_json::from_str::<std::collections::BTreeMap<String, IgnoredAny>>(payload);
    let (Ok(object), Some(end)) = (parsed, payload.rfind('}')) else {
        return Bytes::copy_from_slice(payload.as_bytes());
    };
    let mut present: BTreeSet<&str> = object.keys().map(String::as_str).collect();
    let mut out = payload[..end].to_owned();
    for (name, value) in fields {
        if present.contains(name) {
            continue;
        }
        if !present.is_empty() {
            out.push(',');
        }
        out += &format!("\"{name}\":{value}");
        present.insert(name);
    }
    out += &payload[end..];
    out.into()
}

/// `text` as one segment of a URL.
pub fn segment(text: &str) -> String {
    percent_encoding::utf8_percent_encode(text, crate::model::secret::URL_COMPONENT).to_string()
}

/// The segments of the path of `url` that are not empty.
pub fn segments(url: &Url) -> Vec<&str> {
    url.path()
        .split('/')
        .filter(|part| !part.is_empty())
        .collect()
}

/// Whether the host of `url` is `domain` or lies under it.
pub fn is_under(url: &Url, domain: &str) -> bool {
    let prefix = url.host_str().and_then(|host| host.strip_suffix(domain));
    prefix.is_some_and(|prefix| prefix.is_empty() || prefix.ends_with('.'))
}

pub fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}
