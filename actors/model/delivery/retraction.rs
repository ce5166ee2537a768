//! Which of a post's messages a retraction deletes next.

use crate::model::channel::Destination;
use crate::model::delivery::memory::Remote;

/// A message of a post that has arrived.
#[derive(Clone, Debug)]
pub struct SentPart {
    /// Which message of the post it is, from 1.
    pub part: u32,
    /// `None` if the service gave no id.
    pub remote: Option<Remote>,
    /// The destination's fingerprint when the message was sent.
    pub home: Option<u32>,
    /// The digest of the destination's set-up when the message was sent, if that was recorded.
    pub setup: Option<i64>,
    pub is_retracted: bool,
}

/// The next step of a retraction.
pub(crate) struct Deletion<'a> {
    pub sent: &'a SentPart,
    pub remote: &'a Remote,
    /// Other messages of the post are still there.
    pub is_followed: bool,
}

/// Whether all of a post's messages have been deleted.
pub(crate) fn is_complete(parts: &[SentPart]) -> bool {
    !parts.is_empty() && parts.iter().all(|sent| sent.is_retracted)
}

/// The message to delete next, or why the retraction cannot go on.
pub(crate) fn next_deletion<'a>(
    parts: &'a [SentPart],
    to: &Destination,
) -> Result<Deletion<'a>, String> {
    let profile = to.kind.profile();
    let remaining = || parts.iter().filter(|sent| !sent.is_retracted);
    let fingerprint = to.fingerprint();
    if remaining().any(|sent| sent.home.is_some_and(|home| home != fingerprint)) {
        // There, the same id may belong to another message.
        return Err(
            "its channel now leads somewhere else; set it back, or delete the post by hand".into(),
        );
    }
    // The last message goes first, because the first may be what holds a thread.
    if profile.retracts
        && let Some(sent) = remaining().rfind(|sent| sent.remote.is_some())
        && let Some(remote) = &sent.remote
    {
        return Ok(Deletion {
            sent,
            remote,
            is_followed: remaining().count() > 1,
        });
    }
    Err(format!(
        "{} gave ak no way to delete it; do that by hand",
        profile.name
    ))
}
