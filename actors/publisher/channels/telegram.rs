//! The Telegram Bot API's `sendMessage`.

mod markup;

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::Url;

use super::common::{
    ACCESS_TOKEN, check_is_object, is_number, is_under, json_body, segments, with_missing_fields,
};
use crate::markdown;
use crate::model::channel::keys::{Key, Role, Setup, unusable_url};
use crate::model::channel::kind::{CHAT, DriverHandle, Kind, Profile};
use crate::model::error::ContentError;
use crate::model::post::Details;
use crate::model::secret::SecretError;
use crate::model::text::split::Unit;
use crate::model::text::value_as_text;
use crate::publisher::driver::over_http::{self, Address, Endpoint, Reading};
use crate::publisher::driver::{Answer, Driver, Message, Retraction, Step, Unsendable, Verdict};

/// Telegram allows one message a second to a person, and twenty a minute to a group or channel.
const SPACING_FOR_A_PERSON: Duration = Duration::from_secs(1);
const SPACING_FOR_A_GROUP: Duration = Duration::from_secs(3);

const API_HOST: &str = "api.telegram.org";

/// The token may stand in the URL's path instead.
const TOKEN: Key = Key {
    is_required: false,
    ..ACCESS_TOKEN
};
const CHAT_ID: Key = Key {
    name: "chat_id",
    help: "the chat's number or @name",
    role: Role::Place,
    is_required: true,
    query_names: &["chat_id"],
    example: "-100",
};
const THREAD_ID: Key = Key {
    name: "thread_id",
    help: "post in this topic",
    // A message's id holds in its whole chat.
    role: Role::Preference,
    is_required: false,
    query_names: &["thread_id"],
    example: "7",
};

#[derive(Debug)]
pub struct Telegram;

impl Kind for Telegram {
    fn profile(&self) -> &'static Profile {
        &Profile {
            name: "telegram",
            limit: 4096,
            unit: Unit::Utf16,
            retracts: true,
            keys: &[TOKEN, CHAT_ID, THREAD_ID],
            ..CHAT
        }
    }

    fn open(&self, setup: &Setup) -> Result<DriverHandle, SecretError> {
        // The URL may hold the bot's token and a method, or be only the server's.
        let mut url = setup.base_before("/sendMessage");
        if !setup.url.path().contains("/bot") {
            url = format!("{url}/bot{}", setup.require(&TOKEN)?);
        }
        let chat = setup.require(&CHAT_ID)?;
        let bot = Bot {
            endpoint: Endpoint::new(setup)?,
            url,
            chat: chat.parse::<i64>().map_or(chat.into(), Value::from),
            topic: setup.parse(&THREAD_ID, "it must be the topic's number")?,
            has_limits: self.recognises(&setup.url),
        };
        Ok(bot.into())
    }

    fn correct(&self, pasted: &mut Setup) -> Result<(), SecretError> {
        if self.recognises(&pasted.url) && pasted.url.host_str() != Some(API_HOST) {
            return Err(unusable_url(
                "it is a link to a chat; give https://api.telegram.org, with the bot's token and the chat's id",
            ));
        }
        if let Some(token) = pasted
            .get(&TOKEN)
            .and_then(|token| token.strip_prefix("bot"))
            && is_token(token)
        {
            let token = token.to_owned();
            pasted.set(&TOKEN, token);
        }
        if let Some(chat) = pasted.get(&CHAT_ID) {
            let chat = corrected_chat(chat)?;
            pasted.set(&CHAT_ID, chat);
        }
        correct_path(pasted)?;
        if pasted.url.host_str() == Some(API_HOST) {
            check_token(pasted)?;
        }
        Ok(())
    }

    fn check(&self, _: &Details, payload: Option<&Value>) -> Result<(), ContentError> {
        check_is_object(payload)
    }

    fn owns(&self, url: &Url) -> bool {
        self.recognises(url)
    }

    fn recognises(&self, url: &Url) -> bool {
        is_under(url, "telegram.org") || is_under(url, "t.me")
    }

    fn length(&self, text: &str, details: &Details) -> usize {
        markup::length(text, details, self.profile().limit)
    }

    fn check_markdown(&self, markdown: &str) -> Result<(), ContentError> {
        markdown::check(markdown)
    }
}

/// Whether `text` has the form of a bot's token, such as `123456:ABC`.
fn is_token(text: &str) -> bool {
    text.split_once(':').is_some_and(|(bot, _)| is_number(bot))
}

/// Refuses a token of which only the part after the colon was copied.
fn check_token(pasted: &Setup) -> Result<(), SecretError> {
    const PROBLEM: &str =
        "a bot's token starts with digits and a colon, as in 123456:ABC; copy all of it";
    if pasted.get(&TOKEN).is_some_and(|token| !is_token(token)) {
        return Err(TOKEN.unusable(PROBLEM));
    }
    if pasted
        .url
        .path()
        .strip_prefix("/bot")
        .is_some_and(|token| !is_token(token))
    {
        return Err(unusable_url(PROBLEM));
    }
    Ok(())
}

/// Makes a path that holds a token end in `/botTOKEN`, or in `sendMessage` after that.
fn correct_path(pasted: &mut Setup) -> Result<(), SecretError> {
    let path = pasted.url.path().replace("%3A", ":").replace("%3a", ":");
    let parts: Vec<&str> = path.split('/').filter(|part| !part.is_empty()).collect();
    let found = parts
        .iter()
        .position(|part| is_token(part.trim_start_matches("bot")));
    let Some(index) = found else {
        if segments(&pasted.url) == ["bot"] {
            pasted.url.set_path("");
        }
        return Ok(());
    };
    let token = parts[index].trim_start_matches("bot");
    if pasted.get(&TOKEN).is_some_and(|given| given != token) {
        return Err(TOKEN.unusable("the URL holds another token; give only one of them"));
    }
    let bot = format!("bot{token}");
    let mut corrected = parts[..index].to_vec();
    corrected.push(&bot);
    if parts[index + 1..] == ["sendMessage"] {
        corrected.push("sendMessage");
    }
    pasted.url.set_path(&corrected.join("/"));
    Ok(())
}

/// The id or `@name` of a chat that was given as a link, or as a bare name.
fn corrected_chat(text: &str) -> Result<String, SecretError> {
    if text.parse::<i64>().is_ok() || text.starts_with('@') {
        return Ok(text.to_owned());
    }
    let path = text.split_once("t.me/").map_or(text, |(_, path)| path);
    let is_name = |name: &str| {
        name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    match path.split('/').collect::<Vec<_>>()[..] {
        // A link to a private channel has its id without the prefix that the API wants.
        ["c", number, ..] if is_number(number) => Ok(format!("-100{number}")),
        ["s", name, ..] | [name, ..] if is_name(name) && name != "joinchat" => {
            Ok(format!("@{name}"))
        }
        _ => Err(CHAT_ID.unusable("it must be the chat's number, or the @name of a public one")),
    }
}

struct Bot {
    endpoint: Endpoint,
    /// The URL under which the bot has its methods.
    url: String,
    chat: Value,
    topic: Option<i64>,
    /// A server that only speaks Telegram's protocol does not have its limits.
    has_limits: bool,
}

/// The channel's state.
#[derive(Default, Serialize, Deserialize)]
struct State {
    /// The ids of groups that have become supergroups, by their old ids.
    migrated: BTreeMap<String, i64>,
}

impl State {
    fn read(saved: &Value) -> Self {
        Self::deserialize(saved).unwrap_or_default()
    }

    fn new_id(&self, chat: &Value) -> Option<i64> {
        self.migrated.get(&*value_as_text(chat)).copied()
    }
}

/// A message's JSON, and the chat that it goes to.
struct Body {
    bytes: Bytes,
    chat: Value,
}

impl Bot {
    fn text_body(&self, message: &Message<'_>, state: &State) -> Body {
        let chat = self.own_chat(state);
        let mut body = json!({
            "chat_id": chat,
            "text": markup::html(message.title, message.text, message.details),
            "parse_mode": "HTML",
        });
        if let Some(topic) = self.topic {
            body["message_thread_id"] = topic.into();
        }
        let bytes = json_body(message, &body);
        Body { bytes, chat }
    }

    /// A payload goes to the channel's chat and topic, unless it names a chat of its own.
    fn payload_body(&self, payload: &str, state: &State) -> Body {
        let mut parsed: Value = serde_json::from_str(payload).unwrap_or_default();
        let Some(named) = parsed.get_mut("chat_id") else {
            let chat = self.own_chat(state);
            let mut fields = vec![("chat_id", chat.clone())];
            if let Some(topic) = self.topic {
                fields.push(("message_thread_id", topic.into()));
            }
            let bytes = with_missing_fields(payload, &fields);
            return Body { bytes, chat };
        };
        let Some(new_id) = state.new_id(named) else {
            let bytes = Bytes::copy_from_slice(payload.as_bytes());
            return Body {
                bytes,
                chat: named.take(),
            };
        };
        *named = new_id.into();
        Body {
            bytes: parsed.to_string().into(),
            chat: new_id.into(),
        }
    }

    fn own_chat(&self, state: &State) -> Value {
        state
            .new_id(&self.chat)
            .map_or_else(|| self.chat.clone(), Value::from)
    }

    /// Reads the reply to a message for `chat`.
    fn read_sent(&self, reply: &Response<Bytes>, chat: &Value, step: &Step) -> Reading {
        let body = over_http::json(reply);
        let mut reading = read(reply.status(), &body);
        if self.has_limits {
            // Only a person's chat has an id that is a positive number.
            let is_person = chat.as_u64().is_some();
            reading.spacing = Some(if is_person {
                SPACING_FOR_A_PERSON
            } else {
                SPACING_FOR_A_GROUP
            });
        }
        let mut state = State::read(&step.saved.state);
        // A supergroup never moves again.
        let is_supergroup = state.migrated.values().any(|id| chat == id);
        if let Some(new_id) = body["parameters"]["migrate_to_chat_id"].as_i64()
            && !is_supergroup
        {
            let old_id = value_as_text(chat).into_owned();
            tracing::warn!(
                old_id,
                new_id,
                "a Telegram group has become a supergroup; put the new chat_id in the config"
            );
            state.migrated.insert(old_id, new_id);
            reading.state = Some(json!(state));
            reading.error = Some(Verdict::GoOn(Value::Null));
        }
        reading
    }
}

impl Driver for Bot {
    type Prepared = Request<Bytes>;

    fn prepare(&self, message: &Message<'_>) -> Result<Request<Bytes>, Unsendable> {
        let state = State::read(&message.saved.state);
        let body = if message.details.payload {
            self.payload_body(message.text, &state)
        } else {
            self.text_body(message, &state)
        };
        let request = self
            .endpoint
            .post()
            .uri(format!("{}/sendMessage", self.url))
            .extension(Address(body.chat));
        Ok(request.body(body.bytes)?)
    }

    async fn send(&self, request: Request<Bytes>, step: &Step) -> Answer {
        let address = request.extensions().get::<Address>();
        let chat = address.map(|chat| chat.0.clone()).unwrap_or_default();
        over_http::send(request, step, |reply| self.read_sent(reply, &chat, step)).await
    }

    /// A deletion does not follow a group that has moved, because there the same id belongs to another message.
    async fn retract(&self, what: &Retraction, step: &Step) -> Answer {
        let chat = match &what.remote.address {
            Value::Null if what.details.payload => {
                return Answer::new(
                    Verdict::Unsendable,
                    "the chat that its payload named is not on record; delete it by hand",
                );
            }
            Value::Null => &self.chat,
            chat => chat,
        };
        let body = json!({ "chat_id": chat, "message_id": what.remote.id.parse::<i64>().ok() });
        let request = self
            .endpoint
            .post()
            .uri(format!("{}/deleteMessage", self.url))
            .body(body.to_string().into());
        over_http::send_built(request, step, |reply| {
            read(reply.status(), &over_http::json(reply))
        })
        .await
    }
}

fn read(status: StatusCode, body: &Value) -> Reading {
    let description = body["description"].as_str().unwrap_or_default();
    let retry_after = body["parameters"]["retry_after"].as_f64();
    let is_shut_out =
        matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) && body["ok"] == false;
    let error = if is_shut_out || description.contains("chat not found") {
        Some(Verdict::Gone)
    } else if description.contains("message to delete not found") {
        Some(Verdict::Missing)
    } else if description.contains("message can't be deleted") {
        Some(Verdict::Rejected)
    } else if body["error_code"] == StatusCode::TOO_MANY_REQUESTS.as_u16() {
        Some(Verdict::RateLimited)
    } else {
        None
    };
    Reading {
        remote_id: body["result"]["message_id"]
            .as_i64()
            .map(|id| id.to_string()),
        error,
        retry_after: retry_after.map(crate::outbound::seconds),
        ..Reading::default()
    }
}
