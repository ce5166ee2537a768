//! Discord's Execute Webhook.

mod markup;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Method, Request, Response};
use serde_json::{Value, json};
use url::Url;

use self::markup::DiscordMarkdown;
use super::common::{check_limit, is_number, is_under, json_body, segment, segments};
use crate::markdown;
use crate::model::channel::keys::{Extra, Form, Key, Purpose, Role, Setup, unusable_url};
use crate::model::channel::kind::{CHAT, DriverHandle, Kind, Profile};
use crate::model::error::ContentError;
use crate::model::post::attachment::Attachment;
use crate::model::post::{Details, Mention};
use crate::model::secret::SecretError;
use crate::model::text::value_as_text;
use crate::outbound::RestOfBody;
use crate::publisher::driver::over_http::{self, Address, Endpoint, Reading};
use crate::publisher::driver::{Answer, Driver, Message, Retraction, Step, Unsendable, Verdict};

const UNKNOWN_MESSAGE: u64 = 10008;
const UNKNOWN_WEBHOOK: u64 = 10015;
const INVALID_WEBHOOK_TOKEN: u64 = 50027;

const MAX_CONTENT_CHARS: usize = 2000;
const MAX_ATTACHMENTS: usize = 10;
const MAX_BYTES_OF_ALL_ATTACHMENTS: usize = 25 << 20;
const MAX_EMBEDS: usize = 10;
const MAX_FIELDS_OF_AN_EMBED: usize = 25;
const MAX_CHARS_OF_ALL_EMBEDS: usize = 6000;

/// Cloudflare may block a user agent of any other form.
const USER_AGENT: &str = concat!("DiscordBot (ak-scheduler, ", env!("CARGO_PKG_VERSION"), ")");

const USERNAME: Key = Key {
    name: "username",
    help: "the name to post under",
    role: Role::Preference,
    is_required: false,
    query_names: &["username"],
    example: "ak",
};
const AVATAR_URL: Key = Key {
    name: "avatar_url",
    help: "the picture to post under",
    role: Role::Preference,
    is_required: false,
    query_names: &["avatar_url"],
    example: "https://service.invalid/ak.png",
};
/// Each message's thread is stored as its address, so this key may change without harm to a retraction.
const THREAD_ID: Key = Key {
    name: "thread_id",
    help: "post in this thread",
    role: Role::Preference,
    is_required: false,
    query_names: &["thread_id"],
    example: "7",
};

const EXTRAS: &[Extra] = &[
    Extra {
        name: "embeds",
        flag: "embed",
        value_name: "JSON|@FILE",
        help: "add this embed; may be repeated",
        form: Form::JsonList,
        purpose: Purpose::Content,
    },
    Extra {
        name: "username",
        flag: "username",
        value_name: "USERNAME",
        help: "the name to post under",
        form: Form::Text,
        purpose: Purpose::Appearance,
    },
    Extra {
        name: "avatar_url",
        flag: "avatar-url",
        value_name: "URL",
        help: "the picture to post under",
        form: Form::Text,
        purpose: Purpose::Appearance,
    },
    Extra {
        name: "thread_id",
        flag: "thread-id",
        value_name: "THREAD_ID",
        help: "post in this thread",
        form: Form::Text,
        purpose: Purpose::Routing,
    },
    Extra {
        name: "thread_name",
        flag: "thread-name",
        value_name: "THREAD_NAME",
        help: "start a thread with this name, in a forum",
        form: Form::Text,
        purpose: Purpose::Appearance,
    },
];

#[derive(Debug)]
pub struct Discord;

impl Kind for Discord {
    fn profile(&self) -> &'static Profile {
        &Profile {
            name: "discord",
            limit: MAX_CONTENT_CHARS,
            retracts: true,
            keys: &[USERNAME, AVATAR_URL, THREAD_ID],
            extras: EXTRAS,
            takes_attachments: true,
            ..CHAT
        }
    }

    fn open(&self, setup: &Setup) -> Result<DriverHandle, SecretError> {
        let mut endpoint = Endpoint::new(setup)?;
        endpoint.user_agent = HeaderValue::from_static(USER_AGENT);
        let hook = Hook {
            endpoint,
            base: setup.base(),
            username: setup.get(&USERNAME).map(str::to_owned),
            avatar_url: setup.get(&AVATAR_URL).map(str::to_owned),
            thread_id: setup.get(&THREAD_ID).map(str::to_owned),
        };
        Ok(hook.into())
    }

    fn owns(&self, url: &Url) -> bool {
        // There, a webhook takes Slack's messages.
        self.recognises(url) && segments(url).last() != Some(&"slack")
    }

    fn recognises(&self, url: &Url) -> bool {
        ["discord.com", "discordapp.com", "discord.gg"]
            .iter()
            .any(|domain| is_under(url, domain))
    }

    fn correct(&self, pasted: &mut Setup) -> Result<(), SecretError> {
        if let Some(thread) = pasted.get(&THREAD_ID) {
            let id = thread_in_link(thread)
                .ok_or(THREAD_ID.unusable("it must be the thread's id, which is a number"))?;
            pasted.set(&THREAD_ID, id);
        }
        let parts = segments(&pasted.url);
        let is_page = matches!(parts[..], ["channels", server, _, ..] if is_number(server) || server == "@me");
        if !is_page && !self.recognises(&pasted.url) {
            return Ok(());
        }
        let hook_at = parts.iter().position(|part| *part == "webhooks");
        match hook_at.map(|at| &parts[at..]) {
            Some([_, _id, _token]) => Ok(()),
            // What follows the token asks for another service's format, or names a message.
            Some([_, id, token, ..]) => {
                let path = format!("/api/webhooks/{id}/{token}");
                pasted.url.set_path(&path);
                Ok(())
            }
            Some(_) => Err(unusable_url(
                "its token is missing; copy the whole URL of the webhook",
            )),
            None => Err(unusable_url(
                "it is not a webhook; copy the webhook's URL from Integrations in the channel's settings",
            )),
        }
    }

    fn endpoint(&self, mut url: Url) -> Url {
        // A URL without a version gets v6, where `retry_after` is in milliseconds.
        if self.recognises(&url)
            && let Some((_, hook)) = url.path().split_once("/webhooks/")
        {
            url.set_path(&format!("/api/v10/webhooks/{hook}"));
        }
        url
    }

    fn title_length(&self, title: &str) -> usize {
        heading(title).chars().count()
    }

    fn length(&self, text: &str, details: &Details) -> usize {
        markdown::convert(text, details, &DiscordMarkdown)
            .chars()
            .count()
    }

    fn check(&self, details: &Details, payload: Option<&Value>) -> Result<(), ContentError> {
        if details.attachments.is_empty() && payload.is_some_and(shows_nothing) {
            return Err(ContentError::Payload(
                "Discord needs one of `content`, `embeds`, `components` or `poll`".into(),
            ));
        }
        if details.extras.contains_key("thread_id") && details.extras.contains_key("thread_name") {
            return Err(ContentError::Format(
                "give a thread's id or a new thread's name, not both".into(),
            ));
        }
        check_attachments(&details.attachments)?;

        let extras = json!(details.extras);
        let body = payload.unwrap_or(&extras);
        checked_length("payload's content", &body["content"], MAX_CONTENT_CHARS)?;
        checked_length("username", &body["username"], 80)?;
        checked_length("thread's name", &body["thread_name"], 100)?;
        check_embeds(list(&body["embeds"]))
    }
}

fn shows_nothing(payload: &Value) -> bool {
    let empty_values = [Value::Null, json!(""), json!([])];
    ["content", "embeds", "components", "poll"]
        .into_iter()
        .all(|field| empty_values.contains(&payload[field]))
}

/// The length of the text in `value` as Discord counts it, or an error if that is over `limit`.
fn checked_length(what: &'static str, value: &Value, limit: usize) -> Result<usize, ContentError> {
    let length = value.as_str().unwrap_or_default().trim().chars().count();
    check_limit(what, length, limit, "characters")?;
    Ok(length)
}

fn check_attachments(files: &[Attachment]) -> Result<(), ContentError> {
    check_limit("list of attachments", files.len(), MAX_ATTACHMENTS, "files")?;
    let bytes = files.iter().map(|file| file.size).sum();
    check_limit(
        "sum of the attachments",
        bytes,
        MAX_BYTES_OF_ALL_ATTACHMENTS,
        "bytes",
    )
}

fn check_embeds(embeds: &[Value]) -> Result<(), ContentError> {
    check_limit("list of embeds", embeds.len(), MAX_EMBEDS, "embeds")?;
    let mut total = 0;
    for embed in embeds {
        total += checked_length("embed's title", &embed["title"], 256)?;
        total += checked_length("embed's description", &embed["description"], 4096)?;
        total += checked_length("embed's footer", &embed["footer"]["text"], 2048)?;
        total += checked_length("embed's author", &embed["author"]["name"], 256)?;
        let fields = list(&embed["fields"]);
        check_limit(
            "embed's list of fields",
            fields.len(),
            MAX_FIELDS_OF_AN_EMBED,
            "fields",
        )?;
        for field in fields {
            total += checked_length("field's name", &field["name"], 256)?;
            total += checked_length("field's value", &field["value"], 1024)?;
        }
    }
    check_limit(
        "text of all embeds",
        total,
        MAX_CHARS_OF_ALL_EMBEDS,
        "characters",
    )
}

/// The id of a thread that was given as its id or as a link to it.
fn thread_in_link(text: &str) -> Option<String> {
    let id = match text.split_once("/channels/") {
        Some((_, path)) => path.split('/').nth(1)?,
        None => text,
    };
    if is_number(id) {
        Some(id.to_owned())
    } else {
        None
    }
}

struct Hook {
    endpoint: Endpoint,
    base: String,
    username: Option<String>,
    avatar_url: Option<String>,
    thread_id: Option<String>,
}

impl Driver for Hook {
    type Prepared = Request<Bytes>;

    fn prepare(&self, message: &Message<'_>) -> Result<Request<Bytes>, Unsendable> {
        let details = message.details;
        let first_id = message.earlier.first().map(|first| first.id.as_str());
        let thread = self.thread(details, first_id);
        // Without `wait`, Discord answers 204 even when it did not save the message.
        let mut parameters = vec!["wait=true"];
        if details.payload && message.text.contains("\"components\"") {
            parameters.push("with_components=true");
        }
        // Unlike `base`, this keeps a slash at the end.
        let endpoint = self.endpoint.uri.to_string();
        let url = endpoint.split('?').next().unwrap_or_default();
        let mut request = self
            .endpoint
            .post()
            .uri(self.with_query(url, thread.as_deref(), &parameters))
            .extension(Address(json!({ "thread_id": thread })));

        let mut body = self.body(message);
        if message.part > 0 || details.attachments.is_empty() {
            return Ok(request.body(json_body(message, &body))?);
        }
        let files = details.attachments.iter().enumerate();
        body["attachments"] = files
            .map(|(id, file)| json!({ "id": id, "filename": file.name }))
            .collect();
        let boundary = uuid::Uuid::now_v7().simple().to_string();
        let form = multipart(&boundary, json_body(message, &body), &details.attachments);
        if let Some(headers) = request.headers_mut() {
            headers.remove(CONTENT_TYPE);
        }
        let request = request
            .header(
                CONTENT_TYPE,
                format!("multipart/form-data; boundary={boundary}"),
            )
            .extension(RestOfBody(form));
        Ok(request.body(Bytes::new())?)
    }

    async fn send(&self, request: Request<Bytes>, step: &Step) -> Answer {
        over_http::send(request, step, read).await
    }

    async fn retract(&self, what: &Retraction, step: &Step) -> Answer {
        let address = &what.remote.address;
        let thread = if address.is_null() || what.details.extras.contains_key("thread_name") {
            self.thread(&what.details, Some(&what.first_id))
        } else {
            address["thread_id"].as_str().map(str::to_owned)
        };
        let url = format!("{}/messages/{}", self.base, segment(&what.remote.id));
        let request = self
            .endpoint
            .post()
            .method(Method::DELETE)
            .uri(self.with_query(&url, thread.as_deref(), &[]))
            .body(Bytes::new());
        over_http::send_built(request, step, read).await
    }
}

impl Hook {
    fn body(&self, message: &Message<'_>) -> Value {
        let details = message.details;
        let text = markdown::convert(message.text, details, &DiscordMarkdown);
        let content = message.title.map(heading).unwrap_or_default() + &text;
        let mut body = json!({ "content": content });
        for (key, of_channel) in [
            ("username", &self.username),
            ("avatar_url", &self.avatar_url),
        ] {
            if let Some(value) = details.extras.get(key) {
                body[key] = value.clone();
            } else if let Some(value) = of_channel {
                body[key] = value.as_str().into();
            }
        }
        for key in ["thread_name", "embeds"] {
            if message.part == 0
                && let Some(value) = details.extras.get(key)
            {
                body[key] = value.clone();
            }
        }
        if !details.mentions.is_empty() {
            let groups: Vec<_> = [Mention::Users, Mention::Roles, Mention::Everyone]
                .into_iter()
                .filter(|group| details.may_ping(*group))
                .collect();
            body["allowed_mentions"] = json!({ "parse": groups });
        }
        body
    }

    /// The id of the thread that a post goes to, given that of its first message if that is out.
    fn thread(&self, details: &Details, first_id: Option<&str>) -> Option<String> {
        if details.extras.contains_key("thread_name") {
            // A thread that a post has made has the id of the post's first message.
            return first_id.map(str::to_owned);
        }
        match details.extras.get("thread_id") {
            Some(id) => Some(value_as_text(id).into_owned()),
            None => self.thread_id.clone(),
        }
    }

    /// `url` with the webhook's own query, the `thread` and more `parameters`.
    fn with_query(&self, url: &str, thread: Option<&str>, parameters: &[&str]) -> String {
        let thread = thread.map(|id| format!("thread_id={}", segment(id)));
        let own_parameters = self.endpoint.uri.query().unwrap_or_default().split('&');
        let query = own_parameters
            .filter(|pair| !pair.is_empty() && !pair.starts_with("wait="))
            .chain(thread.as_deref())
            .chain(parameters.iter().copied())
            .collect::<Vec<_>>()
            .join("&");
        if query.is_empty() {
            url.to_owned()
        } else {
            format!("{url}?{query}")
        }
    }
}

fn read(reply: &Response<Bytes>) -> Reading {
    let body = over_http::json(reply);
    let error = match body["code"].as_u64() {
        // Discord bans an address that goes on calling such a webhook.
        Some(UNKNOWN_WEBHOOK | INVALID_WEBHOOK_TOKEN) => Some(Verdict::Closed),
        Some(UNKNOWN_MESSAGE) => Some(Verdict::Missing),
        // All of Discord's codes for a refused message have five digits or more.
        Some(10_000..) => Some(Verdict::Refused),
        _ => None,
    };
    Reading {
        remote_id: body["id"].as_str().map(str::to_owned),
        error,
        retry_after: body["retry_after"].as_f64().map(crate::outbound::seconds),
        ..Reading::default()
    }
}

/// `title` as a bold line, with its own Markdown made literal.
fn heading(title: &str) -> String {
    markdown::title(title, &DiscordMarkdown) + "\n"
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A form in pieces, which share the files' bytes instead of copying them.
fn multipart(boundary: &str, json: Bytes, files: &[Attachment]) -> Vec<Bytes> {
    let head = |disposition: &str, kind: &str| {
        format!(
            "--{boundary}\r\nContent-Disposition: form-data; {disposition}\r\nContent-Type: {kind}\r\n\r\n"
        )
    };
    let mut form = vec![
        head("name=\"payload_json\"", "application/json").into(),
        json,
    ];
    for (index, file) in files.iter().enumerate() {
        let disposition = format!("name=\"files[{index}]\"; filename=\"{}\"", file.name);
        form.push(format!("\r\n{}", head(&disposition, "application/octet-stream")).into());
        form.push(file.bytes.clone().unwrap_or_default());
    }
    form.push(format!("\r\n--{boundary}--\r\n").into());
    form
}
