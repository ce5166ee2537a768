//! The kinds of destination, one to a file.

mod discord;
mod markup;
mod mastodon;
mod matrix;
mod nesting;
mod ntfy;
mod slack;
mod teams;
mod telegram;
mod webhook;

use bytes::Bytes;
pub use markup::html;
use serde::Serialize;

use crate::model::channel::kind::{Kind, Message};

pub const KINDS: &[&dyn Kind] = &[
    &discord::Discord,
    &slack::Slack,
    &teams::Teams,
    &telegram::Telegram,
    &mastodon::Mastodon,
    &matrix::Matrix,
    &ntfy::Ntfy,
    &webhook::Webhook,
];

/// About what a kind's JSON adds to a message's text. Reserving it saves growing the buffer.
const USUAL_WRAPPING_BYTES: usize = 192;

/// The bytes to send: the user's payload as it is, or else `wrapped`.
fn json_body(message: &Message<'_>, wrapped: &impl Serialize) -> Bytes {
    if message.details.payload {
        return Bytes::copy_from_slice(message.text.as_bytes());
    }
    let mut bytes = Vec::with_capacity(message.text.len() + USUAL_WRAPPING_BYTES);
    serde_json::to_writer(&mut bytes, wrapped).expect("a message holds nothing that JSON cannot");
    bytes.into()
}

/// A reply's body, or null if it is not a JSON object.
fn json(reply: &http::Response<Bytes>) -> serde_json::Value {
    serde_json::from_slice(reply.body())
        .ok()
        .filter(serde_json::Value::is_object)
        .unwrap_or_default()
}

/// `text` as one segment of a URL.
fn segment(text: &str) -> String {
    percent_encoding::utf8_percent_encode(text, crate::model::secret::URL_COMPONENT).to_string()
}
