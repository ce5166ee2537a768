//! Choosing the next message of a post, and having its driver prepare it.

use jiff::Timestamp;

use super::driver::{Message, Ready, Saved, driver_of};
use crate::model::channel::{Destination, fit};
use crate::model::delivery::lane::Claim;
use crate::model::panics;

pub struct PreparedMessage {
    pub ready: Box<dyn Ready>,
    /// The post has more messages after this one.
    pub more_parts: bool,
}

/// The next step of `claim`, or why its post can never be sent.
pub fn prepare(
    claim: &Claim,
    to: &Destination,
    saved: &Saved,
    now: Timestamp,
) -> Result<PreparedMessage, String> {
    panics::catch(|| build(claim, to, saved, now))
        .map_err(|panic| format!("ak could not build its request ({panic})"))?
}

fn build(
    claim: &Claim,
    to: &Destination,
    saved: &Saved,
    now: Timestamp,
) -> Result<PreparedMessage, String> {
    let repeats = claim.earlier.iter().filter(|sent| sent.is_partial).count();
    let index = claim.progress.parts_sent as usize - repeats;
    let texts = fit::messages_to_send(&claim.content, to).map_err(|error| error.to_string())?;
    let Some(text) = texts.get(index) else {
        return Err(
            "its channel has changed since its first messages went out; publish the rest anew"
                .to_owned(),
        );
    };
    let title = if index == 0 {
        claim.content.details.title.as_deref()
    } else {
        None
    };
    let message = Message {
        id: &claim.id,
        part: index as u32,
        earlier: &claim.earlier,
        text,
        title,
        details: &claim.content.details,
        scheduled_at: claim.scheduled_at,
        now,
        saved,
    };
    Ok(PreparedMessage {
        ready: driver_of(to).prepare(&message).map_err(|error| error.0)?,
        more_parts: texts.len() > index + 1,
    })
}
