//! `ak content publish`.

use ak::Service;
use ak::messages::{PostReport, SubmitAll};
use ak::model::channel::Channels;
use ak::model::draft::Draft;
use ak::model::post::{NewPost, Outcome, Post, Status};
use ak::model::time::clock::Clock;
use ak::model::time::when;
use futures_util::FutureExt;
use futures_util::future::join_all;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::{Value, json};

use super::Session;
use super::output::{describe_time, without_nulls};
use super::post_flags::PostFlags;
use crate::failure::Result;
use crate::signals;

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  ak content publish --channel news --body 'We are live'\n  \
    ak content publish --channel news --body-file notes.md --at '2027-03-01 09:00' \
    --tz Europe/Berlin\n  \
    ak content publish --channel discord --webhook-url \"$URL\" --template release.tmpl \
    --vars '{\"tag\":\"v2\"}'"
)]
pub struct Args {
    #[command(flatten)]
    post: PostFlags,
    /// Queue it for this time: RFC 3339, "2027-03-01 09:00" or "in 2h"
    #[arg(long, value_name = "WHEN")]
    at: Option<String>,
    /// The zone of a time that names none [default: the config's, else the system's]
    #[arg(long, value_name = "ZONE")]
    tz: Option<String>,
    /// A second post with this key returns the first
    #[arg(long)]
    key: Option<String>,
    /// Check and show the post; store and send nothing
    #[arg(long)]
    dry_run: bool,
}

/// What to print about one channel's post.
struct Receipt {
    /// A dry run's post has no id.
    id: Option<String>,
    data: Value,
    text: String,
}

pub async fn run(args: Args, session: &Session) -> Result {
    let channels = ak::channels(session.home.settings()?)?;
    let zone = channels.settings.zone(args.tz.as_deref())?;
    let now = Clock::default().now();
    let mut base = Draft {
        key: args.key,
        ..Draft::default()
    };
    if let Some(text) = args.at {
        base.at = Some(when::parse(&text, &zone, now)?);
        base.zone = Some(when::zone_name(&zone).to_owned());
    }
    let at = base.at;
    let drafts = args.post.into_drafts(base)?;
    // The posts are checked before the store is opened, so that a refusal leaves nothing behind.
    let posts = drafts
        .iter()
        .map(|draft| channels.admit(draft.clone(), now))
        .collect::<ak::Result<Vec<_>>>()?;
    if args.dry_run {
        let receipts: Vec<_> = posts
            .iter()
            .map(|post| preview(post, at, &zone, &channels))
            .collect();
        return print("content.publish", &receipts, session);
    }
    let ak = session.start(channels.settings)?;
    match at {
        Some(_) => enqueue(&ak, posts, &zone, now, session).await,
        None => send_now(&ak, drafts, "content.publish", session).await,
    }
}

async fn enqueue(
    ak: &Service,
    posts: Vec<NewPost>,
    zone: &TimeZone,
    now: Timestamp,
    session: &Session,
) -> Result {
    let mut receipts = Vec::new();
    for submitted in ak.queue.send(SubmitAll(posts)).await?? {
        let post = &submitted.post;
        if let Err(error) = ak.channels().resolve(&post.given.target) {
            session.out.note(format!(
                "Only a process that has its secrets can send it: {error}."
            ));
        }
        if submitted.is_new {
            receipts.push(queued(&post.given, zone, now));
        } else {
            receipts.push(already_queued(post, zone, now));
        }
    }
    print("content.publish_enqueued", &receipts, session)?;
    session.note_missing_scheduler(ak).await
}

/// Sends each draft now. One that fails does not keep the others back.
pub async fn send_now(ak: &Service, drafts: Vec<Draft>, kind: &str, session: &Session) -> Result {
    let interrupted = signals::interruption()?.shared();
    let zone = ak.channels().settings.zone(None)?;
    let sending = drafts
        .into_iter()
        .map(|draft| ak.publish_now(draft, interrupted.clone()));
    let results = join_all(sending).await;
    ak.stop().await?;

    let mut receipts = Vec::new();
    let mut errors = Vec::new();
    for result in results {
        match result {
            Ok(story) if story.post.status == Status::Published => receipts.push(published(&story)),
            Ok(story) => receipts.push(already_queued(&story.post, &zone, ak.clock.now())),
            Err(error) => errors.push(error),
        }
    }
    // A command fails with one error, so those before the last are shown as warnings.
    let last_error = errors.pop();
    for error in errors {
        session.out.warn(error);
    }
    print(kind, &receipts, session)?;
    match last_error {
        Some(error) => Err(error.into()),
        None => Ok(()),
    }
}

/// Prints the receipts. The JSON is that of the first, with all under `posts` if there are several.
fn print(kind: &str, receipts: &[Receipt], session: &Session) -> Result {
    let Some(first) = receipts.first() else {
        return Ok(());
    };
    let mut data = first.data.clone();
    if receipts.len() > 1 {
        data["posts"] = receipts
            .iter()
            .map(|receipt| receipt.data.clone())
            .collect();
    }
    let mut quiet_lines = Vec::new();
    let mut lines = Vec::new();
    for Receipt { id, text, .. } in receipts {
        quiet_lines.push(id.as_ref().unwrap_or(text).as_str());
        lines.push(text.as_str());
    }
    session
        .out
        .made(kind, data, &quiet_lines.join("\n"), || lines.join("\n"))
}

fn published(story: &PostReport) -> Receipt {
    let post = &story.post.given;
    let remote_ids = story.remote_ids(Outcome::Delivered);
    let data = json!({
        "dry_run": false,
        "channel": post.target.channel,
        "post_id": remote_ids.first(),
        "body": post.content.body,
        "id": post.id,
    });
    Receipt {
        id: Some(post.id.to_string()),
        data: without_nulls(data),
        text: format!("Published {} to {}.", post.id, post.target.channel),
    }
}

fn queued(post: &NewPost, zone: &TimeZone, now: Timestamp) -> Receipt {
    let data = json!({
        "id": post.id,
        "channel": post.target.channel,
        "scheduled_at": post.scheduled_at,
        "body": post.content.body,
        "timezone": post.zone,
    });
    let time = describe_time(post.scheduled_at, zone, now);
    Receipt {
        id: Some(post.id.to_string()),
        data: without_nulls(data),
        text: format!("Queued {} for {} at {time}.", post.id, post.target.channel),
    }
}

/// The receipt for an earlier post that has the same key.
fn already_queued(post: &Post, zone: &TimeZone, now: Timestamp) -> Receipt {
    let time = describe_time(post.given.scheduled_at, zone, now);
    let mut receipt = queued(&post.given, zone, now);
    receipt.data["existing"] = true.into();
    receipt.text = format!(
        "That key belongs to {}, which is {} and was queued for {time}. Nothing was added.",
        post.given.id, post.status
    );
    receipt
}

fn preview(post: &NewPost, at: Option<Timestamp>, zone: &TimeZone, channels: &Channels) -> Receipt {
    let content = &post.content;
    let messages = match channels.kind_of(&post.target) {
        Some(kind) => kind.messages(content),
        None => Vec::new(),
    };
    let mut data = json!({
        "dry_run": true,
        "channel": post.target.channel,
        "body": content.body,
        "title": content.details.title,
        "scheduled_at": at,
        "timezone": post.zone,
    });
    if messages.len() > 1 {
        data["parts"] = json!(messages);
    }

    let time = match at {
        Some(at) => format!("at {}", describe_time(at, zone, post.created_at)),
        None => "now".to_owned(),
    };
    let mut text = format!(
        "Dry run: this would go to {} {time}.\n\n",
        post.target.channel
    );
    if let Some(title) = &content.details.title {
        text += &format!("{title}\n");
    }
    text += messages.join("\n--- next message ---\n").trim_end();
    Receipt {
        id: None,
        data: without_nulls(data),
        text,
    }
}
