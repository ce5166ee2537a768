//! `ak content publish`.

use ak::Caller::Local;
use ak::Service;
use ak::model::post::{NewPost, Outcome, Post};
use ak::model::request::{Preview, When};
use ak::model::time::clock::Clock;
use ak::requests::{
    Interruption, PostReport, PostRequest, Publication, PublishNow, QueuePosts, Queued,
};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::{Value, json};

use super::Session;
use super::extra_flags::ExtraFlags;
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
    #[command(flatten)]
    extras: ExtraFlags,
    /// Queue it for this time: RFC 3339, "2027-03-01 09:00" or "in 2h"
    #[arg(long, value_name = "WHEN")]
    at: Option<String>,
    /// The zone of a time that names none [default: the config's, else the system's]
    #[arg(long, value_name = "ZONE")]
    tz: Option<String>,
    /// Accept a local time that is more than a day ago; the post is then due at once
    #[arg(long)]
    allow_past: bool,
    /// A second post with this key to the same destination adds nothing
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
    let request = PostRequest {
        scheduled_at: args.at.map(When::Text),
        timezone: args.tz,
        allow_past: args.allow_past,
        key: args.key,
        ..args.post.into_request(args.extras)?
    };
    // The request is checked before the store is opened, so that a refusal leaves nothing behind.
    let previews = request.clone().preview(&channels, Local.reach(), now)?;
    if args.dry_run {
        if request.key.is_some() {
            session.out.note(
                "A dry run does not look up the key. If it is taken, nothing would be added.",
            );
        }
        let receipts: Vec<_> = previews
            .iter()
            .map(|post| previewed(post, &zone, now))
            .collect();
        return print("content.publish", &receipts, session);
    }
    let ak = session.start(channels.settings)?;
    if request.has_time() {
        return enqueue(&ak, request, &zone, session).await;
    }
    let publish = PublishNow {
        post: request,
        interruption: Interruption::by(signals::interruption()?),
    };
    let results = ak.call(Local, publish).await?;
    finish_sending(&ak, results, "content.publish", session).await
}

async fn enqueue(ak: &Service, request: PostRequest, zone: &TimeZone, session: &Session) -> Result {
    let Queued::Stored(posts) = ak.call(Local, QueuePosts(vec![request])).await? else {
        unreachable!("a dry run does not open the store");
    };
    let now = ak.clock.now();
    let mut receipts = Vec::new();
    for submitted in posts {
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

/// Stops the service, and prints what became of the posts that were wanted now.
pub async fn finish_sending(
    ak: &Service,
    results: Vec<ak::Result<Publication>>,
    kind: &str,
    session: &Session,
) -> Result {
    ak.stop().await?;
    let zone = ak.channels().settings.zone(None)?;
    let mut receipts = Vec::new();
    let mut errors = Vec::new();
    for result in results {
        match result {
            Ok(publication) if publication.is_new => receipts.push(published(&publication.report)),
            Ok(publication) => {
                receipts.push(already_there(&publication.report, &zone, ak.clock.now()))
            }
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

fn published(report: &PostReport) -> Receipt {
    let post = &report.post.given;
    let remote_ids = report.remote_ids(Outcome::Delivered);
    let data = json!({
        "dry_run": false,
        "channel": post.target.channel,
        "post_id": remote_ids.first(),
        "body": post.content.body,
        "id": post.id,
        "warning": report.post.last_error,
    });
    let warning = report
        .post
        .last_error
        .as_ref()
        .map(|warning| format!(", but {warning}"));
    Receipt {
        id: Some(post.id.to_string()),
        data: without_nulls(data),
        text: format!(
            "Published {} to {}{}.",
            post.id,
            post.target.channel,
            warning.unwrap_or_default()
        ),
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

/// The receipt for a post that was wanted now, whose key belongs to an earlier one.
fn already_there(earlier: &PostReport, zone: &TimeZone, now: Timestamp) -> Receipt {
    let mut receipt = already_queued(&earlier.post, zone, now);
    // A script that reads the fields of a published post finds them on a rerun too.
    receipt.data["dry_run"] = false.into();
    if let Some(remote_id) = earlier.remote_ids(Outcome::Delivered).first() {
        receipt.data["post_id"] = remote_id.as_str().into();
    }
    receipt
}

fn previewed(preview: &Preview, zone: &TimeZone, now: Timestamp) -> Receipt {
    let time = match preview.scheduled_at {
        Some(at) => format!("at {}", describe_time(at, zone, now)),
        None => "now".to_owned(),
    };
    let mut text = format!("Dry run: this would go to {} {time}.\n\n", preview.channel);
    if let Some(title) = &preview.title {
        text += &format!("{title}\n");
    }
    text += preview.parts.join("\n--- next message ---\n").trim_end();
    Receipt {
        id: None,
        data: json!(preview),
        text,
    }
}
