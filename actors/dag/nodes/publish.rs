//! `publish`: queues a post, in the transaction that completes the node.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::value::MapDeserializer;
use serde_json::json;
use serde_json::value::RawValue;

use super::{AttemptResult, NodeKind, PLAIN, attachments, fixed_text};
use crate::dag::attempt::{Failure, Product};
use crate::dag::budget;
use crate::dag::spec::shape::{Field, Shape, optional, required};
use crate::dag::task::Task;
use crate::messages::{KeyUse, ReserveKey};
use crate::model::channel::Channels;
use crate::model::draft::{Draft, Source};
use crate::model::error::Error;
use crate::model::job::JobEvent;
use crate::model::json::Json;
use crate::model::post::{Mention, NewPost, Origin, PostId, Status};
use crate::model::request::{PostRequest, Reach, word};
use crate::model::text::value_as_text;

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
    optional("body", Shape::Markdown, "The text to post"),
    optional(
        "payload",
        Shape::Value,
        "The destination's own JSON, instead of `body`",
    ),
    optional("title", Shape::Text, "A heading"),
    optional("at", Shape::Text, "When it goes out. Default: now"),
    optional("tz", Shape::Text, "The zone of a time that names none"),
    optional(
        "allow_past",
        Shape::Flag,
        "Accept a local time that is more than a day ago",
    ),
    optional(
        "key",
        Shape::Text,
        "A second post with this key to the same destination adds nothing",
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
        "What only the channel's kind takes, as the manual lists for each kind",
    ),
];

pub static KIND: NodeKind = NodeKind {
    name: "publish",
    fields: &[required("publish", Shape::Fields(FIELDS), "Queues a post")],
    check: |post| {
        for mention in post["mentions"].as_array().into_iter().flatten() {
            word::<Mention>(&value_as_text(mention))
                .map_err(|problem| format!("`mentions`: {problem}"))?;
        }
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

pub(super) fn knows_channel(name: Option<&str>, channels: &Channels) -> Result<(), String> {
    name.map_or(Ok(()), |name| {
        channels
            .target(name, None)
            .map(drop)
            .map_err(|error| error.to_string())
    })
}

fn origin(task: &Task) -> Origin {
    Origin::Job {
        id: task.job().clone(),
        node: task.name.to_string(),
    }
}

/// `draft` as a post that comes from `task`.
pub(super) async fn admit(draft: Draft, task: &Task) -> Result<Box<NewPost>, Failure> {
    let origin = Some(origin(task));
    let (channels, now) = (task.resources.channels.clone(), task.resources.clock.now());
    let weight = draft.body.len().saturating_mul(CONVERSION_WEIGHT);
    budget::off_thread_if_large(weight, move || {
        Ok(Box::new(channels.admit(Draft { origin, ..draft }, now)?))
    })
    .await
}

/// The node's request, and the paths of the files that it attaches.
fn read_request(node: &Json) -> serde_json::Result<(PostRequest, Vec<String>)> {
    let post = node.get("publish").unwrap_or_default();
    let text = post.text();
    let mut fields: BTreeMap<&str, &RawValue> = serde_json::from_str(&text)?;
    let paths = match fields.remove("attach") {
        Some(list) => Vec::deserialize(list)?,
        None => Vec::new(),
    };
    let request = PostRequest::deserialize(MapDeserializer::new(fields.into_iter()))?;
    Ok((request, paths))
}

async fn run(node: Json, task: &Task) -> AttemptResult {
    let (mut request, paths) = read_request(&node).map_err(Failure::permanent)?;
    request.attachments = attachments::read(&paths, &task.body()["attach"], task).await?;
    request.source = Source::Generated;
    request.origin = Some(origin(task));
    let reach = if task.is_public_only(&task.body()["webhook_url"]) {
        Reach::PublicOnly
    } else {
        Reach::Anywhere
    };
    let channels = task.resources.channels.clone();
    let now = task.resources.clock.now();
    let weight = request.bytes_to_check().saturating_mul(CONVERSION_WEIGHT);
    let admit = move || Ok(request.admit(&channels, reach, now)?);
    let posts = budget::off_thread_if_large(weight, admit).await?;
    let Ok([post]) = <[NewPost; 1]>::try_from(posts) else {
        return Err(Failure::permanent(
            "`channel` names several channels; use `for_each` to post to each",
        ));
    };
    settle_key(post, task).await
}

/// The node's product, whose id is that of the one post that will have the key.
async fn settle_key(mut post: NewPost, task: &Task) -> AttemptResult {
    let Some(key) = post.key.clone() else {
        return Ok(queueing(post, false));
    };
    let reserve = ReserveKey {
        key,
        target: post.target.clone(),
        id: post.id.clone(),
        task: origin(task).to_string(),
    };
    let key_use = task
        .resources
        .store
        .for_kinds
        .send(reserve)
        .await
        .map_err(Error::from)??;
    match key_use {
        KeyUse::Own(id) => {
            post.id = id;
            Ok(queueing(post, false))
        }
        // The post is stored all the same, in case the other task never completes.
        KeyUse::Shared(id) => {
            post.id = id;
            Ok(queueing(post, true))
        }
        KeyUse::Taken(first) if first.status == Status::Failed => {
            Err(Failure::permanent(Error::FailedEarlier {
                id: first.given.id,
                cause: first.last_error.unwrap_or_default(),
            }))
        }
        KeyUse::Taken(first) => {
            if first.status != Status::Published {
                task.log(JobEvent::EarlierPost, first.given.id.to_string());
            }
            Ok(result(&first.given.id, true).into())
        }
    }
}

fn queueing(post: NewPost, is_existing: bool) -> Product {
    Product {
        result: result(&post.id, is_existing),
        post: Some(Box::new(post)),
        ..Product::default()
    }
}

fn result(id: &PostId, is_existing: bool) -> Json {
    if is_existing {
        Json::of(&json!({ "id": id, "existing": true }))
    } else {
        Json::of(&json!({ "id": id }))
    }
}
