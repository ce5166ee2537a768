//! `ak content publish`.

use std::path::PathBuf;
use std::time::Duration;

use ak::Service;
use ak::messages::{Story, SubmitAll, Submitted};
use ak::model::attachment::Attachment;
use ak::model::channel::Channels;
use ak::model::clock::{Clock, Moment};
use ak::model::draft::{Draft, Overflow, Source};
use ak::model::post::{Mention, NewPost, Outcome, Status};
use ak::model::{template, when};
use futures_util::FutureExt;
use futures_util::future::join_all;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::{Value, json};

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
    /// A configured channel, or a kind such as discord with --webhook-url; may be repeated
    #[arg(long)]
    channel: Vec<String>,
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
    /// Whether the text is Markdown [default: markdown]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// discord: attach this file, which is stored with the post; may be repeated
    #[arg(long, value_name = "FILE")]
    attach: Vec<PathBuf>,
    /// discord: add this embed; may be repeated
    #[arg(long, value_name = "JSON|@FILE")]
    embed: Vec<String>,
    /// discord: the name to post under
    #[arg(long)]
    username: Option<String>,
    /// discord: the picture to post under
    #[arg(long, value_name = "URL")]
    avatar_url: Option<String>,
    /// discord: post in this thread
    #[arg(long)]
    thread_id: Option<String>,
    /// discord: start a thread with this name, in a forum
    #[arg(long)]
    thread_name: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Markdown,
    Plain,
}

impl PostFlags {
    /// One draft for each channel, after `complete` has filled in what these flags do not say.
    pub fn drafts(self, complete: impl FnOnce(&mut Draft)) -> Result<Vec<Draft>> {
        if self.channel.iter().all(|channel| channel.trim().is_empty()) {
            return Err(Failure::NoChannel);
        }
        let (source, body) = match (self.body_file, self.template, self.payload) {
            (Some(path), ..) => (Source::Typed, input::text(&path)?),
            (_, Some(path), _) => {
                let vars = input::json("--vars", self.vars.as_deref().unwrap_or("{}"))?;
                (Source::Generated, template::render(&path.to_string_lossy(), &input::text(&path)?, &vars)?)
            }
            (.., Some(path)) => (Source::Payload, input::verbatim(&path)?),
            _ => (Source::Typed, self.body.unwrap_or_default()),
        };
        let embeds = self.embed.iter().map(|embed| input::json("--embed", embed)).collect::<Result<Vec<_>>>()?;
        let embeds: Vec<Value> =
            embeds.into_iter().flat_map(|json| if let Value::Array(list) = json { list } else { vec![json] }).collect();
        let texts = [
            ("username", self.username),
            ("avatar_url", self.avatar_url),
            ("thread_id", self.thread_id),
            ("thread_name", self.thread_name),
        ];
        let extras = texts
            .map(|(key, text)| (key, text.map(Value::from)))
            .into_iter()
            .chain([("embeds", (!embeds.is_empty()).then(|| embeds.into()))]);
        let extras = extras.filter_map(|(key, value)| Some((key.to_owned(), value?))).collect();
        let attachments = self.attach.iter().map(|path| Attachment::read(path)).collect::<ak::Result<_>>()?;
        let Self { webhook_url, title, overflow, mentions, expires_after, format, .. } = self;
        let plain = format == Some(Format::Plain);
        let mut draft = Draft {
            webhook_url,
            source,
            title,
            overflow,
            mentions,
            expires_after,
            plain,
            attachments,
            extras,
            ..Draft::new("", body)
        };
        complete(&mut draft);
        Ok(draft.to_each(self.channel)?)
    }
}

/// What to print about one channel's post.
struct Told {
    id: Option<String>,
    data: Value,
    text: String,
}

pub async fn run(args: Args, session: &Session) -> Result {
    let channels = ak::channels(session.home.settings()?)?;
    let (zone, now) = (channels.settings.zone(args.tz.as_deref())?, Clock::default().now());
    let at = args.at.map(|text| when::parse(&text, &zone, now)).transpose()?;
    let drafts = args.post.drafts(|draft| {
        (draft.at, draft.zone, draft.key) = (at, at.map(|_| when::zone_name(&zone).to_owned()), args.key)
    })?;
    // Checked before the store is opened, so that a refusal leaves nothing behind.
    let posts = drafts.iter().map(|draft| channels.admit(draft.clone(), now)).collect::<ak::Result<Vec<_>>>()?;
    if args.dry_run {
        return print(
            "content.publish",
            posts.iter().map(|post| preview(post, at, &zone, &channels)).collect(),
            session,
        );
    }
    let ak = session.start(channels.settings)?;
    if at.is_none() {
        return send(&ak, drafts, "content.publish", session).await;
    }
    let mut told = Vec::new();
    for submitted in ak.queue.send(SubmitAll(posts)).await?? {
        if let Err(error) = ak.channels().resolve(&submitted.post.given.target) {
            session.out.note(format!("Only a process that has its secrets can send it: {error}."));
        }
        told.push(queued(submitted, &zone, now));
    }
    print("content.publish_enqueued", told, session)?;
    session.note_missing_scheduler(&ak).await
}

/// Sends each draft now. One that fails does not keep the others back.
pub async fn send(ak: &Service, drafts: Vec<Draft>, kind: &str, session: &Session) -> Result {
    let (interrupted, zone) = (signals::interruption()?.shared(), ak.channels().settings.zone(None)?);
    let stories = join_all(drafts.into_iter().map(|draft| ak.publish_now(draft, interrupted.clone()))).await;
    ak.stop().await?;
    let (mut told, mut failure) = (Vec::new(), None);
    for story in stories {
        match story {
            Ok(story) if story.post.status == Status::Published => told.push(published(&story)),
            Ok(story) => told.push(queued(Submitted { post: story.post, is_new: false }, &zone, ak.clock.now())),
            Err(error) => failure.replace(error).into_iter().for_each(|earlier| session.out.warn(earlier)),
        }
    }
    print(kind, told, session)?;
    failure.map_or(Ok(()), |error| Err(error.into()))
}

/// With several channels, the data is that of the first, with all of them under `posts`.
fn print(kind: &str, told: Vec<Told>, session: &Session) -> Result {
    let Some(mut data) = told.first().map(|first| first.data.clone()) else { return Ok(()) };
    if told.len() > 1 {
        data["posts"] = told.iter().map(|one| one.data.clone()).collect();
    }
    let (ids, texts): (Vec<_>, Vec<_>) =
        told.into_iter().map(|one| (one.id.unwrap_or(one.text.clone()), one.text)).unzip();
    session.out.done(kind, data, Some(&ids.join("\n")), || texts.join("\n"))
}

fn published(story: &Story) -> Told {
    let NewPost { id, target, content, .. } = &story.post.given;
    let remote_ids = story.remote_ids(Outcome::Delivered);
    let data = json!({ "dry_run": false, "channel": target.channel, "post_id": remote_ids.first(), "body": content.body, "id": id });
    Told { id: Some(id.to_string()), data: compact(data), text: format!("Published {id} to {}.", target.channel) }
}

fn queued(Submitted { post, is_new }: Submitted, zone: &TimeZone, now: Timestamp) -> Told {
    let NewPost { id, target, content, scheduled_at, zone: stored_zone, .. } = &post.given;
    let data = json!({
        "id": id, "channel": target.channel, "scheduled_at": scheduled_at, "body": content.body,
        "timezone": stored_zone, "existing": (!is_new).then_some(true),
    });
    let time = describe_time(*scheduled_at, zone, now);
    let text = match is_new {
        true => format!("Queued {id} for {} at {time}.", target.channel),
        false => {
            format!("That key belongs to {id}, which is {} and was queued for {time}. Nothing was added.", post.status)
        }
    };
    Told { id: Some(id.to_string()), data: compact(data), text }
}

fn preview(post: &NewPost, at: Option<Timestamp>, zone: &TimeZone, channels: &Channels) -> Told {
    let NewPost { target, content, created_at, .. } = post;
    let messages = channels.kind_of(target).map(|kind| kind.messages(content)).unwrap_or_default();
    let data = json!({
        "dry_run": true, "channel": target.channel, "body": content.body, "title": content.details.title,
        "scheduled_at": at, "timezone": post.zone, "parts": Some(&messages).filter(|parts| parts.len() > 1),
    });
    let time = at.map_or("now".to_owned(), |at| format!("at {}", describe_time(at, zone, *created_at)));
    let title = content.details.title.as_ref().map(|title| format!("{title}\n")).unwrap_or_default();
    let text = format!(
        "Dry run: this would go to {} {time}.\n\n{title}{}",
        target.channel,
        messages.join("\n--- next message ---\n").trim_end()
    );
    Told { id: None, data: compact(data), text }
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
