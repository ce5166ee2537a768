//! Discord's Execute Webhook.

use std::borrow::Cow;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::request::Builder;
use http::{Method, Request, Response};
use serde_json::{Value, json};
use url::Url;

use super::markup::escape_markdown;
use super::segment;
use crate::model::channel::Destination;
use crate::model::channel::kind::{CHAT, Kind, Message, Profile, Reading, Retraction};
use crate::model::error::ContentError;
use crate::model::post::attachment::Attachment;
use crate::model::post::{Content, Details, Mention};
use crate::model::text::value_as_text;
use crate::outbound::RestOfBody;

const UNKNOWN_MESSAGE: u64 = 10008;
const UNKNOWN_WEBHOOK: u64 = 10015;
const INVALID_WEBHOOK_TOKEN: u64 = 50027;

const MAX_CONTENT_CHARS: usize = 2000;
const MAX_ATTACHMENTS: usize = 10;
const MAX_BYTES_OF_ALL_ATTACHMENTS: usize = 25 << 20;
const MAX_EMBEDS: usize = 10;
const MAX_FIELDS_OF_AN_EMBED: usize = 25;
const MAX_CHARS_OF_ALL_EMBEDS: usize = 6000;

#[derive(Debug)]
pub struct Discord;

impl Kind for Discord {
    fn profile(&self) -> &'static Profile {
        &Profile {
            name: "discord",
            limit: MAX_CONTENT_CHARS,
            // Cloudflare may block a user agent of any other form.
            user_agent: concat!("DiscordBot (ak-scheduler, ", env!("CARGO_PKG_VERSION"), ")"),
            optional: &["username", "avatar_url", "thread_id"],
            extras: &[
                "username",
                "avatar_url",
                "thread_id",
                "thread_name",
                "embeds",
            ],
            takes_attachments: true,
            ..CHAT
        }
    }

    fn recognises(&self, url: &Url) -> bool {
        let host = url.host_str().unwrap_or_default();
        let domain = ["ptb.", "canary.", "www."]
            .iter()
            .find_map(|prefix| host.strip_prefix(prefix))
            .unwrap_or(host);
        ["discord.com", "discordapp.com"].contains(&domain)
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

    fn text<'a>(&self, content: &'a Content) -> Cow<'a, str> {
        if content.details.plain {
            escape_markdown(&content.body).into()
        } else {
            content.body.as_str().into()
        }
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

    fn request(
        &self,
        request: Builder,
        to: &Destination,
        message: &Message<'_>,
    ) -> http::Result<Request<Bytes>> {
        let details = message.details;
        // Without `wait`, Discord answers 204 even when it did not save the message.
        let has_components = details.payload && message.text.contains("\"components\"");
        let options = if has_components {
            "wait=true&with_components=true"
        } else {
            "wait=true"
        };
        let mut request = request.uri(uri(
            to,
            "",
            details,
            message.earlier_ids.first(),
            Some(options),
        ));

        let mut body = message_body(to, message);
        if message.part > 0 || details.attachments.is_empty() {
            return request.body(super::json_body(message, &body));
        }
        let files = details.attachments.iter().enumerate();
        body["attachments"] = files
            .map(|(id, file)| json!({ "id": id, "filename": file.name }))
            .collect();
        let boundary = uuid::Uuid::now_v7().simple().to_string();
        let form = multipart(
            &boundary,
            super::json_body(message, &body),
            &details.attachments,
        );
        if let Some(headers) = request.headers_mut() {
            headers.remove(CONTENT_TYPE);
        }
        request
            .header(
                CONTENT_TYPE,
                format!("multipart/form-data; boundary={boundary}"),
            )
            .extension(RestOfBody(form))
            .body(Bytes::new())
    }

    fn read(&self, reply: &Response<Bytes>) -> Reading {
        let body = super::json(reply);
        Reading {
            remote_id: body["id"].as_str().map(str::to_owned),
            gone: matches!(
                body["code"].as_u64(),
                Some(UNKNOWN_WEBHOOK | INVALID_WEBHOOK_TOKEN)
            ),
            retry_after: body["retry_after"].as_f64().map(crate::outbound::seconds),
            already_retracted: body["code"] == UNKNOWN_MESSAGE,
        }
    }

    fn retract(
        &self,
        request: Builder,
        to: &Destination,
        what: &Retraction<'_>,
    ) -> Option<http::Result<Request<Bytes>>> {
        let uri = uri(
            to,
            &format!("/messages/{}", segment(what.remote_id)),
            what.details,
            what.all_ids.first(),
            None,
        );
        Some(request.method(Method::DELETE).uri(uri).body(Bytes::new()))
    }
}

fn shows_nothing(payload: &Value) -> bool {
    let empty_values = [Value::Null, json!(""), json!([])];
    ["content", "embeds", "components", "poll"]
        .into_iter()
        .all(|field| empty_values.contains(&payload[field]))
}

fn check_limit(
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

fn message_body(to: &Destination, message: &Message<'_>) -> Value {
    let details = message.details;
    let content = message.title.map(heading).unwrap_or_default() + message.text;
    let mut body = json!({ "content": content });
    let keys: &[&str] = if message.part == 0 {
        &["username", "avatar_url", "thread_name", "embeds"]
    } else {
        &["username", "avatar_url"]
    };
    for &key in keys {
        if let Some(value) = details.extras.get(key) {
            body[key] = value.clone();
        } else if let Some(value) = to.option(key) {
            body[key] = value.into();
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

/// The webhook's URL plus `path`, in the post's thread.
fn uri(
    to: &Destination,
    path: &str,
    details: &Details,
    first_id: Option<&String>,
    options: Option<&str>,
) -> String {
    let thread = thread_parameter(to, details, first_id);
    let own_parameters = to.endpoint.query().unwrap_or_default().split('&');
    let query = own_parameters
        .filter(|pair| !pair.is_empty() && !pair.starts_with("wait="))
        .chain(thread.as_deref())
        .chain(options)
        .collect::<Vec<_>>()
        .join("&");

    let mut uri = if path.is_empty() {
        // Unlike `base`, this keeps a slash at the end.
        let endpoint = to.endpoint.to_string();
        endpoint.split('?').next().unwrap_or_default().to_owned()
    } else {
        to.base("?") + path
    };
    if !query.is_empty() {
        uri.push('?');
        uri.push_str(&query);
    }
    uri
}

fn thread_parameter(
    to: &Destination,
    details: &Details,
    first_id: Option<&String>,
) -> Option<String> {
    let id = if details.extras.contains_key("thread_name") {
        // A thread that a post has made has the id of the post's first message.
        segment(first_id?)
    } else if let Some(id) = details.extras.get("thread_id") {
        segment(&value_as_text(id))
    } else {
        segment(to.option("thread_id")?)
    };
    Some(format!("thread_id={id}"))
}

/// `title` as a bold line, with its own Markdown made literal.
fn heading(title: &str) -> String {
    format!(
        "**{}**\n",
        escape_markdown(&title.trim().replace(char::is_control, " "))
    )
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
