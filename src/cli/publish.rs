//! `ak content publish`.

use std::path::PathBuf;
use std::time::Duration;

use ak::Service;
use ak::messages::{Daemons, Submitted};
use ak::model::channel::Channels;
use ak::model::clock::{Clock, Moment};
use ak::model::draft::{Draft, Overflow, Source};
use ak::model::post::{Mention, NewPost, Status};
use ak::model::{template, when};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::json;

use super::output::compact;
use super::{Session, input};
use crate::failure::{Failure, Result};
use crate::signals;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  ak content publish --channel news --body 'We are live'\n  \
    ak content publish --channel news --body-file notes.md --at '2027-03-01 09:00' --tz Europe/Berlin\n  \
    ak content publish --channel discord --webhook-url \"$URL\" --template release.tmpl --vars '{\"tag\":\"v2\"}'")]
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

/// What a post says and where it goes.
#[derive(clap::Args)]
pub struct PostFlags {
    /// A configured channel, or a kind (discord, webhook) with --webhook-url
    #[arg(long)]
    channel: Option<String>,
    /// Where to send it, when --channel is a kind
    #[arg(long, value_name = "URL")]
    webhook_url: Option<String>,
    /// The text to post
    #[arg(long, value_name = "TEXT", group = "text", allow_hyphen_values = true)]
    body: Option<String>,
    /// Read the text from a file; - is standard input
    #[arg(long, value_name = "FILE", group = "text")]
    body_file: Option<PathBuf>,
    /// Render the text from a Go text/template
    #[arg(long, value_name = "FILE", group = "text")]
    template: Option<PathBuf>,
    /// The template's values
    #[arg(long, value_name = "JSON|@FILE", requires = "template", conflicts_with_all = ["body", "body_file", "payload"])]
    vars: Option<String>,
    /// Send the destination's own JSON, byte for byte
    #[arg(long, value_name = "FILE", group = "text", conflicts_with_all = ["title", "mentions", "overflow"])]
    payload: Option<PathBuf>,
    /// A heading for the post
    #[arg(long, allow_hyphen_values = true)]
    title: Option<String>,
    /// What to do with text that is too long [default: refuse; split for a template]
    #[arg(long, ignore_case = true)]
    overflow: Option<Overflow>,
    /// Who may be pinged [default: as the destination does; none for a template]
    #[arg(long, value_delimiter = ',', ignore_case = true)]
    mentions: Vec<Mention>,
    /// Fail the post instead of sending it more than this late, such as 30m
    #[arg(long, value_name = "DURATION", value_parser = when::duration)]
    expires_after: Option<Duration>,
}

impl PostFlags {
    pub fn draft(self) -> Result<Draft> {
        let channel = self.channel.filter(|channel| !channel.trim().is_empty()).ok_or(Failure::NoChannel)?;
        let (source, body) = match (self.body_file, self.template, self.payload) {
            (Some(path), ..) => (Source::Typed, input::text(&path)?),
            (_, Some(path), _) => {
                let vars = input::json("--vars", self.vars.as_deref().unwrap_or("{}"))?;
                (Source::Generated, template::render(&path.to_string_lossy(), &input::text(&path)?, &vars)?)
            }
            (.., Some(path)) => (Source::Payload, input::verbatim(&path)?),
            _ => (Source::Typed, self.body.unwrap_or_default()),
        };
        let Self { webhook_url, title, overflow, mentions, expires_after, .. } = self;
        Ok(Draft { webhook_url, source, title, overflow, mentions, expires_after, ..Draft::new(channel, body) })
    }
}

pub async fn run(args: Args, session: &Session) -> Result {
    let channels = ak::channels(session.home.settings()?)?;
    let (zone, now) = (channels.settings.zone(args.tz.as_deref())?, Clock::default().now());
    let at = args.at.map(|text| when::parse(&text, &zone, now)).transpose()?;
    let draft = Draft { at, zone: at.map(|_| when::zone_name(&zone).to_owned()), key: args.key, ..args.post.draft()? };
    // Checked before the store is opened, so that a refusal leaves nothing behind.
    let post = channels.admit(draft.clone(), now)?;
    if args.dry_run {
        return preview(&post, at, &zone, &channels, session);
    }
    let ak = session.start(channels.settings)?;
    if at.is_some() {
        return report_queued(&ak, ak.schedule(draft).await?, &zone, session).await;
    }
    send_now(&ak, draft, "content.publish", session).await
}

pub async fn send_now(ak: &Service, draft: Draft, kind: &str, session: &Session) -> Result {
    let story = ak.publish_now(draft, signals::interruption()?).await;
    ak.stop().await?;
    let story = story?;
    if story.post.status != Status::Published {
        let zone = ak.channels().settings.zone(None)?;
        return report_queued(ak, Submitted { post: story.post, is_new: false }, &zone, session).await;
    }
    let NewPost { id, target, content, .. } = story.post.given;
    let remote_id = story.history.iter().find_map(|attempt| attempt.remote_id.as_ref());
    let data =
        json!({ "dry_run": false, "channel": target.channel, "post_id": remote_id, "body": content.body, "id": id });
    session.out.done(kind, compact(data), Some(&id.0), || format!("Published {id} to {}.", target.channel))
}

async fn report_queued(
    ak: &Service,
    Submitted { post, is_new }: Submitted,
    zone: &TimeZone,
    session: &Session,
) -> Result {
    let NewPost { id, target, content, scheduled_at, zone: stored_zone, .. } = &post.given;
    let data = json!({
        "id": id, "channel": target.channel, "scheduled_at": scheduled_at, "body": content.body,
        "timezone": stored_zone, "existing": (!is_new).then_some(true),
    });
    session.out.done("content.publish_enqueued", compact(data), Some(&id.0), || {
        let time = describe_time(*scheduled_at, zone, ak.clock.now());
        match is_new {
            true => format!("Queued {id} for {} at {time}.", target.channel),
            false => format!(
                "That key belongs to {id}, which is {} and was queued for {time}. Nothing was added.",
                post.status
            ),
        }
    })?;
    if let Err(error) = ak.channels().resolve(target) {
        session.out.note(format!("Only a process that has its secrets can send it: {error}."));
    }
    if is_new && !session.out.json && !session.out.quiet && ak.queue.send(Daemons).await??.is_empty() {
        session.out.note("No scheduler is running; start one with `ak content schedule daemon`.");
    }
    Ok(())
}

fn preview(post: &NewPost, at: Option<Timestamp>, zone: &TimeZone, channels: &Channels, session: &Session) -> Result {
    let NewPost { target, content, created_at, .. } = post;
    let parts: Option<Vec<String>> =
        channels.kind_of(target).and_then(|kind| kind.parts(content)).map(Iterator::collect);
    let data = json!({
        "dry_run": true, "channel": target.channel, "body": content.body, "title": content.details.title,
        "scheduled_at": at, "timezone": post.zone, "parts": parts,
    });
    session.out.answer("content.publish", compact(data), || {
        let time = at.map_or("now".to_owned(), |at| format!("at {}", describe_time(at, zone, *created_at)));
        let title = content.details.title.as_ref().map(|title| format!("{title}\n")).unwrap_or_default();
        let numbered = |parts: Vec<String>| {
            parts.iter().zip(1..).map(|(part, n)| format!("--- message {n} ---\n{part}\n")).collect()
        };
        let text = parts.map_or(content.body.clone(), numbered);
        format!("Dry run: this would go to {} {time}.\n\n{title}{}", target.channel, text.trim_end())
    })
}

/// A time with its zone and its distance from now.
pub fn describe_time(time: Timestamp, zone: &TimeZone, now: Timestamp) -> String {
    let distance = match time.after(now) {
        ahead if ahead.is_zero() => format!("{} ago", when::in_words(now.after(time))),
        ahead => {
            format!("in {}", when::in_words(ahead + Duration::from_millis(if ahead.as_secs() > 0 { 500 } else { 0 })))
        }
    };
    format!("{} ({}, {distance})", when::local(time, zone), when::zone_name(zone))
}
