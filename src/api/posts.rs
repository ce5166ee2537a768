//! `/v1/posts`.

use ak::import::{Options, Row};
use ak::messages::{Cancel, Filter, GetPost, RemovePost, Retry, Submit, SubmitAll};
use ak::model::channel::Channels;
use ak::model::channel::fit;
use ak::model::draft::{self, Edit};
use ak::model::error::ContentError;
use ak::model::json::size::JsonSize;
use ak::model::post::entry::{Entry, Secrets};
use ak::model::post::{NewPost, PostId, Status};
use ak::model::time::when;
use http::StatusCode;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Api;
use super::openapi::{Field, Type};
use super::problem::{Answer, Problem, json as answer, no_content};
use super::routes::{Call, Limit};

const MAX_BATCH: usize = 1000;

pub const ROW: &[Field] = &[
    (
        "channel!",
        Type::Name,
        "A configured channel, or a kind with webhook_url",
    ),
    ("body!", Type::Text, "The text"),
    ("scheduled_at", Type::Text, "When it goes out. Default: now"),
    ("timezone", Type::Text, "The zone of a time that names none"),
    ("title", Type::Text, "A heading"),
    (
        "webhook_url",
        Type::Text,
        "It may reach only public addresses",
    ),
    (
        "key",
        Type::Text,
        "A second post with this key is the first. The Idempotency-Key header sets it too",
    ),
    (
        "format",
        Type::Word(&["markdown", "plain", "payload"]),
        "What the body is",
    ),
    (
        "overflow",
        Type::Word(&["refuse", "split", "truncate"]),
        "For text that is too long",
    ),
    (
        "mentions",
        Type::Text,
        "Who may be pinged: none, users, roles, everyone or all",
    ),
    (
        "expires_at",
        Type::Text,
        "Fail it instead of sending it after this time",
    ),
];
pub const BATCH: &[Field] = &[(
    "entries!",
    Type::ListOf(ROW),
    "Up to 1,000 posts. A bare array will do too",
)];
pub const PAGE: &[Field] = &[
    (
        "status",
        Type::Word(&["pending", "sending", "published", "failed"]),
        "Only posts in this status",
    ),
    ("channel", Type::Text, "Only this channel's posts"),
    ("limit", Type::Limit, "How many at most"),
    ("cursor", Type::Text, "The next_cursor of the page before"),
];
pub const EDIT: &[Field] = &[
    ("body", Type::Text, "The new text"),
    ("title", Type::Text, "An empty one removes it"),
    ("scheduled_at", Type::Text, "The new time"),
    ("timezone", Type::Text, "The zone of a time that names none"),
    ("channel", Type::Text, "The new channel"),
    (
        "webhook_url",
        Type::Text,
        "The new URL, when the channel is a kind",
    ),
];

/// The posts that a caller's `fields` ask for, one to each channel.
pub async fn admit(
    api: &Api,
    fields: Map<String, Value>,
    bytes: usize,
) -> Result<Vec<NewPost>, Problem> {
    let (channels, now) = (api.ak.channels(), api.ak.clock.now());
    api.ak
        .work_on(bytes, move || admit_row(&channels, fields, now))
        .await?
}

fn admit_row(
    channels: &Channels,
    fields: Map<String, Value>,
    now: Timestamp,
) -> Result<Vec<NewPost>, Problem> {
    // `extras` is JSON inside a string, so the limits on the request's body have not measured it.
    if let Some(extras) = fields.get("extras").and_then(Value::as_str) {
        fit::check_stored_json("JSON in `extras`", JsonSize::of(extras.as_bytes()))?;
    }
    let options = Options {
        from_api: true,
        ..Options::new(channels.settings.zone(None)?)
    };
    let no_files =
        &mut |_: &str| Err(ContentError::Format("the API takes no attachments".into()).into());
    Ok(Row::from_json(fields).admit(channels, &options, now, no_files)?)
}

pub async fn create(api: &Api, call: Call) -> Answer {
    let channels = api.ak.channels();
    let now = api.ak.clock.now();
    let bytes = call.body.len();
    let post = api
        .ak
        .work_on(bytes, move || admit_one(&call, &channels, now))
        .await??;
    let submitted = api.ak.queue.send(Submit(post)).await??;
    let status = if submitted.is_new {
        StatusCode::CREATED
    } else {
        StatusCode::OK
    };
    api.ak
        .work_on(bytes, move || {
            answer(status, Entry::new(submitted.post, Secrets::Redacted))
        })
        .await?
}

fn admit_one(call: &Call, channels: &Channels, now: Timestamp) -> Result<NewPost, Problem> {
    let mut fields: Map<String, Value> = call.json()?;
    if let Some(header) = call.head.headers.get("idempotency-key") {
        let header_key = Value::from(String::from_utf8_lossy(header.as_bytes()));
        if fields
            .get("key")
            .is_some_and(|body_key| *body_key != header_key)
        {
            return Err(Problem::invalid(
                "`key` and Idempotency-Key differ; give one",
            ));
        }
        fields.insert("key".to_owned(), header_key);
    }
    let [post] = admit_row(channels, fields, now)?
        .try_into()
        .map_err(|_| Problem::invalid("it names several channels; use /v1/posts/batch"))?;
    Ok(post)
}

#[derive(Serialize)]
struct Entries {
    entries: Vec<Entry>,
}

pub async fn create_many(api: &Api, call: Call) -> Answer {
    let channels = api.ak.channels();
    let now = api.ak.clock.now();
    let posts = api
        .ak
        .work_on(call.body.len(), move || admit_many(&call, &channels, now))
        .await??;
    let submitted = api.ak.queue.send(SubmitAll(posts)).await??;
    let entries: Vec<Entry> = submitted
        .into_iter()
        .map(|one| Entry::new(one.post, Secrets::Redacted))
        .collect();
    let bytes = entries.iter().map(|entry| entry.body.len()).sum();
    api.ak
        .work_on(bytes, move || {
            answer(StatusCode::CREATED, Entries { entries })
        })
        .await?
}

fn admit_many(call: &Call, channels: &Channels, now: Timestamp) -> Result<Vec<NewPost>, Problem> {
    let mut body: Value = call.json()?;
    let rows = body.get_mut("entries").map(Value::take).unwrap_or(body);
    let rows: Vec<Map<String, Value>> = serde_json::from_value(rows)
        .map_err(|_| Problem::invalid("send an array of posts, or an object with `entries`"))?;
    if rows.len() > MAX_BATCH {
        return Err(Problem::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("the batch is over the limit of {MAX_BATCH} posts"),
        ));
    }
    let mut posts = Vec::new();
    let mut total_weight = 0;
    for (row, number) in rows.into_iter().zip(1..) {
        let admitted = admit_row(channels, row, now)
            .map_err(|problem| problem.within(format_args!("row {number}")))?;
        for post in admitted {
            total_weight += draft::weight(&post.content.body, &post.content.details.extras);
            posts.push(post);
        }
        draft::check_total(total_weight)
            .map_err(|error| Problem::new(StatusCode::PAYLOAD_TOO_LARGE, error))?;
    }
    Ok(posts)
}

#[derive(Serialize)]
struct PageOfEntries {
    entries: Vec<Entry>,
    next_cursor: Option<String>,
}

pub async fn list(api: &Api, call: Call) -> Answer {
    #[derive(Deserialize)]
    struct Page {
        status: Option<Status>,
        channel: Option<String>,
        #[serde(default)]
        limit: Limit,
        cursor: Option<String>,
    }
    let page: Page = call.query()?;
    let after = page
        .cursor
        .map(|cursor| cursor.parse())
        .transpose()
        .map_err(|problem| Problem::new(StatusCode::BAD_REQUEST, problem))?;
    let filter = Filter {
        status: page.status,
        channel: page.channel,
        limit: Some(page.limit.0 as u64),
        after,
        ..Filter::default()
    };
    let (posts, next) = api.ak.page(filter).await?;
    let reply = PageOfEntries {
        entries: posts
            .into_iter()
            .map(|post| Entry::new(post, Secrets::Redacted))
            .collect(),
        next_cursor: next.map(|cursor| cursor.to_string()),
    };
    answer(StatusCode::OK, reply)
}

pub async fn show(api: &Api, call: Call) -> Answer {
    let story = api.ak.queue.send(GetPost(PostId(call.name))).await??;
    answer(StatusCode::OK, story.to_json())
}

pub async fn edit(api: &Api, call: Call) -> Answer {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Changes {
        body: Option<String>,
        title: Option<String>,
        scheduled_at: Option<String>,
        timezone: Option<String>,
        channel: Option<String>,
        webhook_url: Option<String>,
    }
    let changes: Changes = call.json()?;
    let zone = api
        .ak
        .channels()
        .settings
        .zone(changes.timezone.as_deref())?;
    let mut edit = Edit {
        body: changes.body,
        title: changes.title,
        channel: changes.channel,
        webhook_url: changes.webhook_url,
        public_only: true,
        ..Edit::default()
    };
    if let Some(text) = changes.scheduled_at {
        edit.at = Some(when::parse(&text, &zone, api.ak.clock.now())?);
        edit.zone = Some(when::zone_name(&zone).to_owned());
    }
    let post = api.ak.edit(PostId(call.name), edit).await?;
    answer(StatusCode::OK, Entry::new(post, Secrets::Redacted))
}

pub async fn cancel(api: &Api, call: Call) -> Answer {
    api.ak.queue.send(Cancel(PostId(call.name))).await??;
    no_content()
}

pub async fn remove(api: &Api, call: Call) -> Answer {
    api.ak.queue.send(RemovePost(PostId(call.name))).await??;
    no_content()
}

pub async fn retry(api: &Api, call: Call) -> Answer {
    let id = PostId(call.name.clone());
    api.ak.queue.send(Retry(id)).await??;
    show(api, call).await
}
