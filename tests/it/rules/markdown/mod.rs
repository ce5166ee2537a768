//! What each kind of chat is sent for a text, and what its reader then sees.

mod examples;
mod readers;
mod typed;

use ak::model::channel::Channels;
use ak::model::channel::fit::messages_to_send;
use ak::model::post::{Content, Details, PostId};
use ak::publisher::channels::KINDS;
use ak::publisher::driver::{Message, Saved, dry_run};
use jiff::Timestamp;
use serde_json::Value;

fn chats() -> impl Iterator<Item = &'static str> {
    super::simple_chats().map(|profile| profile.name)
}

/// The JSON of each request that `kind` makes for a post.
fn requests(kind: &str, body: &str, details: Details) -> Vec<Value> {
    let kind = KINDS
        .iter()
        .find(|known| known.profile().name == kind)
        .unwrap();
    let to = Channels::example(*kind).unwrap();
    let content = Content {
        body: body.to_owned(),
        details,
    };
    let request = |text: &str| {
        let message = Message {
            id: &PostId::generate(),
            text,
            title: content.details.title.as_deref(),
            details: &content.details,
            scheduled_at: Timestamp::UNIX_EPOCH,
            now: Timestamp::UNIX_EPOCH,
            part: 0,
            earlier: &[],
            saved: &Saved::default(),
        };
        let request = dry_run(&to, &message).unwrap();
        let request = request.downcast::<http::Request<bytes::Bytes>>().unwrap();
        serde_json::from_slice(request.body()).unwrap()
    };
    let texts = messages_to_send(&content, &to).unwrap();
    texts.iter().map(|text| request(text)).collect()
}

/// The text in a request.
fn text_of(request: &Value) -> &str {
    let places = [
        "/formatted_body",
        "/content",
        "/text",
        "/status",
        "/message",
        "/body",
        "/data/body",
        "/attachments/0/content/body/0/text",
        "/attachments/0/content/body/0/inlines/0/text",
    ];
    let text = places.iter().find_map(|place| request.pointer(place));
    text.and_then(Value::as_str).unwrap()
}

fn request(kind: &str, body: &str) -> Value {
    requests(kind, body, Details::default()).remove(0)
}

fn sent(kind: &str, body: &str) -> String {
    text_of(&request(kind, body)).to_owned()
}
