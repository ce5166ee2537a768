//! A place that posts can be sent to now.

use std::time::Duration;

use crate::model::channel::keys::{Role, Setup};
use crate::model::channel::kind::{DriverHandle, Kind};
use crate::model::delivery::policy::{Policy, UnknownOutcome};
use crate::model::post::fingerprint;
use crate::model::secret::{Scrubber, SecretUrl};

/// A target with its secrets revealed and its defaults filled in.
pub struct Destination {
    pub channel: String,
    pub kind: &'static dyn Kind,
    /// The URL as it was given.
    pub url: SecretUrl,
    pub concurrency: usize,
    pub timeout: Duration,
    /// The longest message that the channel takes now, where its settings say.
    pub max_length: Option<usize>,
    pub policy: Policy,
    pub scrubber: Scrubber,
    pub(crate) driver: DriverHandle,
    pub(super) setup: Setup,
}

impl Destination {
    /// A number that tells the places that posts can land in apart. It is too short to give a secret away.
    pub fn fingerprint(&self) -> u32 {
        let mut place = self.setup.base();
        for key in self.kind.profile().keys {
            if key.role == Role::Place
                && let Some(value) = self.setup.get(key)
            {
                place.push(' ');
                place.push_str(value);
            }
        }
        let digest = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, place.as_bytes());
        digest
            .as_ref()
            .first_chunk()
            .map_or(0, |bytes| u32::from_be_bytes(*bytes))
    }

    /// A digest of the kind, the URL and all the kind's keys. What a driver has stored holds only while it stays the same.
    pub fn setup_digest(&self) -> i64 {
        let profile = self.kind.profile();
        let mut fields = vec![profile.name.as_bytes(), self.setup.url.as_str().as_bytes()];
        for key in profile.keys {
            if let Some(value) = self.setup.get(key) {
                fields.push(key.name.as_bytes());
                fields.push(value.as_bytes());
            }
        }
        fingerprint(&fields)
    }

    /// Whether a post may be marked as being sent shortly before its time. After a crash its outcome counts as unknown,
    /// which must not keep a post back that never left.
    pub fn may_claim_early(&self) -> bool {
        self.policy.unknown_outcome == UnknownOutcome::Resend
    }

    /// Whether more posts may be marked as being sent than have a request under way. After a crash
    /// such posts are all sent again, which is harmless only under an idempotency key.
    pub fn may_claim_ahead(&self) -> bool {
        let profile = self.kind.profile();
        profile.idempotent && !profile.chat && self.policy.unknown_outcome == UnknownOutcome::Resend
    }
}
