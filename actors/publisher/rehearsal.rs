//! Protects the process from a post that crashes it.
//!
//! If a process has died twice while sending a post, the post may be the cause, or an operator may have killed the
//! process. To tell which, the request is first built in the sandbox. The post fails only if the sandbox dies too.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::channels::KINDS;
use super::driver::{Message, Saved, dry_run};
use crate::model::channel::{Channels, Destination, fit};
use crate::model::delivery::lane::Claim;
use crate::model::post::{Content, PostId};
use crate::sandbox::{Call, Input, Routine, SandboxError};

const DEATHS_BEFORE_REHEARSAL: u32 = 2;

pub static BUILD: Routine = Routine {
    name: "build a request",
    run: |input, _| build(&input),
};

#[derive(Serialize, Deserialize)]
struct Arguments {
    kind: String,
    max_length: Option<usize>,
    id: PostId,
    content: Content,
    part: u32,
    checkpoint: serde_json::Value,
}

pub fn is_needed(claim: &Claim) -> bool {
    claim.deaths >= DEATHS_BEFORE_REHEARSAL
}

/// Why building the next request of `claim` would kill this process, if it would.
pub async fn find_danger(claim: &Claim, to: &Destination, saved: &Saved) -> Option<String> {
    let arguments = Arguments {
        kind: to.kind.profile().name.to_owned(),
        max_length: to.max_length,
        id: claim.id.clone(),
        content: claim.content.clone(),
        part: claim.progress.parts_sent,
        checkpoint: saved.checkpoint.clone(),
    };
    match Call::new(&BUILD, &arguments).run::<()>().await {
        Err(
            error @ (SandboxError::TooDeep | SandboxError::TooLarge | SandboxError::Crashed(_)),
        ) => Some(error.explain("building its request kills the process")),
        // Whatever else is wrong with it is reported when the request is built for sending.
        _ => None,
    }
}

fn build(input: &Input) -> Result<String, String> {
    let Arguments {
        kind,
        max_length,
        id,
        content,
        part,
        checkpoint,
    } = input.arguments()?;
    let kind = KINDS
        .iter()
        .find(|known| known.profile().name == kind)
        .ok_or("the kind is unknown")?;
    // The channel's keys and state may hold secrets, which stay out of the sandbox.
    let mut to = Channels::example(*kind).map_err(|error| error.to_string())?;
    to.max_length = max_length;
    let saved = Saved {
        checkpoint,
        ..Saved::default()
    };
    let texts = fit::messages_to_send(&content, &to).map_err(|error| error.to_string())?;
    let message = Message {
        id: &id,
        part,
        earlier: &[],
        saved: &saved,
        text: texts.get(part as usize).ok_or("there is no such part")?,
        title: content.details.title.as_deref(),
        details: &content.details,
        scheduled_at: Timestamp::UNIX_EPOCH,
        now: Timestamp::UNIX_EPOCH,
    };
    dry_run(&to, &message).map_err(|error| error.to_string())?;
    Ok("null".to_owned())
}
