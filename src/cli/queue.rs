//! `ak content queue`.

use std::path::PathBuf;
use std::time::Duration;

use ak::Caller::Local;
use ak::model::draft::Overflow;
use ak::model::post::entry::{Entry, Secrets};
use ak::model::post::{Mention, PostId};
use ak::model::request::When;
use ak::model::time::when;
use ak::requests::{
    CancelPost, EditPost, PostEdit, PrunePosts, RemovePost, RetractPost, RetryFailedPosts,
    RetryPost,
};
use serde_json::json;

use super::output::{count, describe_time};
use super::selection::Selection;
use super::{Session, choice, export, import, input, listing, show};
use crate::failure::{Failure, Result};
use crate::{limits, logging, signals};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List posts in scheduled order
    #[command(after_help = "Example:\n  ak content queue list --status pending --limit 20")]
    List(Selection),
    /// Show a post, each of its attempts, and what it waits for
    #[command(after_help = "Example:\n  ak content queue show \"$ID\"")]
    Show {
        /// The post's id
        id: String,
    },
    /// Change a pending or failed post
    Edit(EditArgs),
    /// Keep a post from going out; refused if it has gone out, or may have
    #[command(after_help = "Example:\n  ak content queue cancel \"$ID\"")]
    Cancel {
        /// The post's id
        id: String,
    },
    /// Delete a post's record, whether or not it has gone out; its messages stay
    #[command(after_help = "Example:\n  ak content queue remove \"$ID\"")]
    Remove {
        /// The post's id
        id: String,
    },
    /// Delete a published message, where its service allows that
    #[command(after_help = "Example:\n  ak content queue retract \"$ID\"")]
    Retract {
        /// The post's id
        id: String,
    },
    /// Give failed posts a fresh run of attempts
    #[command(after_help = "Example:\n  ak content queue retry --failed --channel news")]
    Retry {
        /// The post's id
        #[arg(required_unless_present = "failed", conflicts_with_all = ["failed", "channel"])]
        id: Option<String>,
        /// Every failed post
        #[arg(long)]
        failed: bool,
        /// With --failed, only this channel's
        #[arg(long)]
        channel: Option<String>,
    },
    /// Try once each post that is due, then exit
    #[command(
        after_help = "Example, in a crontab:\n  * * * * * ak content queue run-pending --quiet"
    )]
    RunPending,
    /// Queue all the rows of a file, or none
    Import(import::Args),
    /// Write posts in the shape of queue.json, or as CSV
    Export(export::Args),
    /// Remove published and failed posts
    #[command(after_help = "Example:\n  ak content queue prune --older-than 30d")]
    Prune {
        /// How long ago they must have ended, such as 30d
        #[arg(long, value_name = "DURATION", value_parser = when::duration)]
        older_than: Duration,
    },
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  \
    ak content queue edit \"$ID\" --body 'Doors open at ten' --at '2027-03-01 10:00'")]
pub struct EditArgs {
    /// The post's id
    id: String,
    /// The new text
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    body: Option<String>,
    /// Read the new text from a file; - is standard input
    #[arg(long, value_name = "FILE", conflicts_with = "body")]
    body_file: Option<PathBuf>,
    /// The new title; an empty one removes it
    #[arg(long, allow_hyphen_values = true)]
    title: Option<String>,
    /// The new time
    #[arg(long, value_name = "WHEN")]
    at: Option<String>,
    /// The zone of a time that names none [default: the config's, else the system's]
    #[arg(long, value_name = "ZONE")]
    tz: Option<String>,
    /// Accept a local time that is more than a day ago
    #[arg(long)]
    allow_past: bool,
    /// The new channel
    #[arg(long)]
    channel: Option<String>,
    /// The new URL, when the channel is a kind
    #[arg(long, value_name = "URL")]
    webhook_url: Option<String>,
    /// What to do with text that is too long
    #[arg(long, ignore_case = true)]
    #[arg(value_parser = choice::of::<Overflow>())]
    overflow: Option<Overflow>,
    /// Who may be pinged
    #[arg(long, value_delimiter = ',', ignore_case = true)]
    #[arg(value_parser = choice::of::<Mention>())]
    mentions: Option<Vec<Mention>>,
}

pub async fn run(command: Command, session: &Session) -> Result {
    match command {
        Command::List(selection) => listing::run(selection, session).await,
        Command::Show { id } => show::run(PostId(id), session).await,
        Command::Edit(args) => edit(args, session).await,
        Command::Cancel { id } => cancel(id, session).await,
        Command::Remove { id } => remove(id, session).await,
        Command::Retract { id } => retract(id, session).await,
        Command::Retry { id, channel, .. } => retry(id, channel, session).await,
        Command::RunPending => run_pending(session).await,
        Command::Import(args) => import::run(args, session).await,
        Command::Export(args) => export::run(args, session).await,
        Command::Prune { older_than } => prune(older_than, session).await,
    }
}

async fn edit(args: EditArgs, session: &Session) -> Result {
    let settings = session.home.settings()?;
    let zone = settings.zone(args.tz.as_deref())?;
    let edit = PostEdit {
        channel: args.channel,
        webhook_url: args.webhook_url,
        body: input::inline_or_file(args.body, args.body_file)?,
        title: args.title,
        scheduled_at: args.at.map(When::Text),
        timezone: args.tz,
        allow_past: args.allow_past,
        overflow: args.overflow,
        mentions: args.mentions,
    };
    edit.check()?;
    let id = PostId(args.id);
    let ak = session.open_with(settings).await?;
    let post = ak
        .call(
            Local,
            EditPost {
                id,
                edit,
                seen: None,
            },
        )
        .await?;
    let entry = Entry::new(post, Secrets::Redacted);
    session.out.done("content.queue_edit", json!(entry), || {
        let time = describe_time(entry.scheduled_at, &zone, ak.clock.now());
        format!(
            "Edited {}: {} for {} at {time}.",
            entry.id, entry.status, entry.channel
        )
    })
}

async fn cancel(id: String, session: &Session) -> Result {
    let ak = session.open().await?;
    ak.call(Local, CancelPost(PostId(id.clone()))).await?;
    let data = json!({ "id": id });
    session
        .out
        .done("content.queue_cancel", data, || format!("Cancelled {id}."))
}

async fn remove(id: String, session: &Session) -> Result {
    let ak = session.open().await?;
    ak.call(Local, RemovePost(PostId(id.clone()))).await?;
    let data = json!({ "id": id });
    session.out.done("content.queue_remove", data, || {
        format!("Removed the record of {id}.")
    })
}

async fn retract(id: String, session: &Session) -> Result {
    let ak = session.open().await?;
    let messages = ak.call(Local, RetractPost(PostId(id.clone()))).await?;
    let data = json!({ "id": id, "messages": messages });
    session.out.done("content.queue_retract", data, || {
        let messages = count(messages as u64, "message");
        format!("Retracted {id}: {messages} deleted.")
    })
}

/// Retries the post `id`. Without one, it retries every failed post, or those of `channel`.
async fn retry(id: Option<String>, channel: Option<String>, session: &Session) -> Result {
    let ak = session.open().await?;
    let retried = match id {
        Some(id) => {
            ak.call(Local, RetryPost(PostId(id))).await?;
            1
        }
        None => ak.call(Local, RetryFailedPosts { channel }).await?,
    };
    let data = json!({ "retried": retried });
    session.out.done("content.queue_retry", data, || {
        format!("{} due again.", count(retried, "post"))
    })
}

async fn prune(older_than: Duration, session: &Session) -> Result {
    let age = when::in_words(older_than);
    session.confirm(&format!("Remove the posts that ended more than {age} ago?"))?;
    let ak = session.open().await?;
    let pruned = ak.call(Local, PrunePosts { older_than }).await?;
    let data = json!({ "pruned": pruned });
    session.out.done("content.queue_prune", data, || {
        format!("Removed {}.", count(pruned, "post"))
    })
}

async fn run_pending(session: &Session) -> Result {
    limits::allow_many_connections();
    let ak = session.start(session.home.settings()?)?;
    let interrupted = signals::interruption()?;
    let pass = tokio::select! {
        pass = ak.run_pending() => pass.map_err(Failure::from),
        () = interrupted => Err(Failure::Interrupted),
    };
    // A pass only logs a broken queue.json, so the file is tried again to fail this command.
    let taken_in = if matches!(pass, Ok(Some(_))) {
        ak.take_in_queue_file().await.map(drop)
    } else {
        Ok(())
    };
    let stopped = ak.stop().await;

    let tally = pass?;
    let was_skipped = tally.is_none();
    if was_skipped {
        logging::write("Another process holds the lock; skipping this pass.\n");
    }
    stopped?;
    taken_in?;

    let tally = tally.unwrap_or_default();
    let data = json!({
        "fired": tally.published + tally.failed,
        "published": tally.published,
        "failed": tally.failed,
        "retrying": tally.retrying,
        "skipped": was_skipped,
    });
    session.out.done("content.queue_run_pending", data, || {
        format!(
            "{} published, {} failed, {} to retry.",
            tally.published, tally.failed, tally.retrying
        )
    })
}
