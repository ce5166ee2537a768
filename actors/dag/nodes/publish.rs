//! `publish`: queues a post, in the transaction that completes the node.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{AttemptResult, NodeKind, PLAIN, attachments, fixed_text, settings};
use crate::dag::attempt::{Failure, Product};
use crate::dag::budget;
use crate::dag::spec::shape::{Field, Shape, optional, required};
use crate::dag::task::Task;
use crate::messages::PostWithKey;
use crate::model::channel::Channels;
use crate::model::draft::{Draft, Overflow, Source};
use crate::model::error::Error;
use crate::model::json::Json;
use crate::model::json::size::JsonSize;
use crate::model::post::{Mention, NewPost, Origin};
use crate::model::text::value_as_text;
use crate::model::time::when;

/// About how many times longer converting Markdown takes than reading as much JSON.
const CONVERSION_WEIGHT: usize = 32;

const FIELDS: &[Field] = &[
    required(
        "channel",
        Shape::Text,
        "A configured channel, or a kind with `webhook_url`",
    ),
    optional(
        "webhook_url",
        Shape::Url,
        "Where to send it, when `channel` is a kind",
    ),
    optional("body", Shape::Text, "The text to post"),
    optional(
        "payload",
        Shape::Value,
        "The destination's own JSON, instead of `body`",
    ),
    optional("title", Shape::Text, "A heading"),
    optional("at", Shape::Text, "When it goes out. Default: now"),
    optional("tz", Shape::Text, "The zone of a time that names none"),
    optional(
        "key",
        Shape::Text,
        "A second post with this key is the first",
    ),
    optional(
        "overflow",
        Shape::Word(&["refuse", "split", "truncate"]),
        "For text that is too long. Default: split",
    ),
    optional(
        "mentions",
        Shape::Names,
        "Who may be pinged: users, roles, everyone or all. Default: nobody",
    ),
    optional(
        "expires_after",
        Shape::Duration,
        "Fail it instead of sending it more than this late",
    ),
    optional(
        "format",
        Shape::Word(&["markdown", "plain"]),
        "Whether `body` is Markdown. Default: markdown",
    ),
    optional(
        "attach",
        Shape::List(&Shape::Text),
        "Files to attach, from the DAG file's folder",
    ),
    optional(
        "extras",
        Shape::Map(&Shape::Value),
        "For Discord: username, avatar_url, thread_id, thread_name, embeds",
    ),
];

pub static KIND: NodeKind = NodeKind {
    name: "publish",
    fields: &[required("publish", Shape::Fields(FIELDS), "Queues a post")],
    check: |post| {
        let mentions = post["mentions"].as_array().into_iter().flatten();
        mentions
            .map(|word| mention(&value_as_text(word)))
            .collect::<Result<Vec<_>, _>>()?;
        if post.get("body").is_some() == post.get("payload").is_some() {
            Err("`publish` needs one of `body` and `payload`".into())
        } else {
            Ok(())
        }
    },
    needs: |post, _, channels| {
        if post.get("webhook_url").is_some() {
            // `channel` is then a kind, and needs nothing from the config.
            return Ok(());
        }
        knows_channel(fixed_text(post, "channel"), channels)
    },
    run: |node, task| Box::pin(run(node, task)),
    ..PLAIN
};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Post {
    channel: String,
    webhook_url: Option<String>,
    body: String,
    payload: Option<Json>,
    title: Option<String>,
    at: Option<String>,
    tz: Option<String>,
    key: Option<String>,
    overflow: Option<Overflow>,
    mentions: Vec<String>,
    format: String,
    attach: Vec<String>,
    extras: Option<Json>,
    #[serde(with = "when::optional_duration")]
    expires_after: Option<std::time::Duration>,
}

fn mention(word: &str) -> Result<Mention, String> {
    word.parse::<Mention>().map_err(|_| {
        format!("`mentions` cannot be {word:?}; use none, users, roles, everyone or all")
    })
}

fn read_extras(extras: &Json) -> Result<BTreeMap<String, Value>, Failure> {
    crate::model::channel::fit::check_stored_json(
        "JSON in `extras`",
        JsonSize::of(extras.text().as_bytes()),
    )
    .map_err(Failure::permanent)?;
    extras.read().map_err(Failure::permanent)
}

pub(super) fn knows_channel(name: Option<&str>, channels: &Channels) -> Result<(), String> {
    name.map_or(Ok(()), |name| {
        channels
            .target(name, None)
            .map(drop)
            .map_err(|error| error.to_string())
    })
}

/// `draft` as a post that comes from `task`.
pub(super) async fn admit(draft: Draft, task: &Task) -> Result<Box<NewPost>, Failure> {
    let origin = Some(Origin::Job {
        id: task.job().clone(),
        node: task.name.to_string(),
    });
    let (channels, now) = (task.resources.channels.clone(), task.resources.clock.now());
    let weight = draft.body.len().saturating_mul(CONVERSION_WEIGHT);
    budget::off_thread_if_large(weight, move || {
        Ok(Box::new(channels.admit(Draft { origin, ..draft }, now)?))
    })
    .await
}

async fn run(node: Json, task: &Task) -> AttemptResult {
    let Post {
        channel,
        webhook_url,
        body,
        payload,
        title,
        at,
        tz,
        key,
        overflow,
        mentions,
        format,
        attach,
        extras,
        expires_after,
    } = settings(&node, "publish")?;
    if let Some(key) = key.clone()
        && let Some(first) = task
            .resources
            .store
            .post_with_key
            .send(PostWithKey(key))
            .await
            .map_err(Error::from)??
    {
        return Ok(Json::of(&json!({ "id": first })).into());
    }
    let zone = task.resources.channels.settings.zone(tz.as_deref())?;
    let at = at
        .map(|text| when::parse(&text, &zone, task.resources.clock.now()))
        .transpose()
        .map_err(Failure::permanent)?;
    let (source, body) = payload.map_or((Source::Generated, body), |json| {
        (Source::Payload, json.as_text().into_owned())
    });
    let mentions = mentions
        .iter()
        .map(|word| mention(word))
        .collect::<Result<_, _>>()
        .map_err(Failure::permanent)?;
    let zone = at.map(|_| when::zone_name(&zone).to_owned());
    let attachments = attachments::read(&attach, &task.body()["attach"], task).await?;
    let extras = extras
        .map(|extras| read_extras(&extras))
        .transpose()?
        .unwrap_or_default();
    let draft = Draft {
        public_only: task.is_public_only(&task.body()["webhook_url"]),
        plain: format == "plain",
        attachments,
        extras,
        webhook_url,
        source,
        title,
        at,
        zone,
        expires_after,
        key,
        overflow,
        mentions,
        ..Draft::new(channel, body)
    };
    let post = admit(draft, task).await?;
    Ok(Product {
        result: Json::of(&json!({ "id": post.id })),
        post: Some(post),
        ..Product::default()
    })
}
