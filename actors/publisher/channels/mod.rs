//! The kinds of destination, one to a file.

mod discord;
mod webhook;

use bytes::Bytes;
use serde::Serialize;

use crate::model::kind::{Kind, Message};

pub const KINDS: &[&dyn Kind] = &[&discord::Discord, &webhook::Webhook];

/// The bytes to send: the user's payload as it is, or else `wrapped`.
fn json_body(message: &Message<'_>, wrapped: &impl Serialize) -> Bytes {
    if message.details.payload {
        return Bytes::copy_from_slice(message.text.as_bytes());
    }
    let mut bytes = Vec::with_capacity(message.text.len() + 192);
    serde_json::to_writer(&mut bytes, wrapped).expect("a message holds nothing that JSON cannot");
    bytes.into()
}
