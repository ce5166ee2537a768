//! A place that posts can be sent to now.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderValue, Uri};
use percent_encoding::percent_decode_str;
use url::Url;

use crate::model::channel::kind::Kind;
use crate::model::delivery::retry::{Policy, UnknownOutcome};
use crate::model::error::Result;
use crate::model::secret::{Scrubber, SecretUrl};

/// A target with its secrets revealed and its defaults filled in.
pub struct Destination {
    pub channel: String,
    pub kind: &'static dyn Kind,
    pub url: SecretUrl,
    pub endpoint: Uri,
    /// The header made from the user name and password in the URL.
    pub authorization: Option<HeaderValue>,
    pub signing_key: Option<aws_lc_rs::hmac::Key>,
    pub concurrency: usize,
    pub timeout: Duration,
    /// The longest message that the channel takes now, where its settings say.
    pub max_length: Option<usize>,
    pub policy: Policy,
    pub scrubber: Scrubber,
    pub(super) options: Options,
}

/// The values of a kind's own keys.
pub(super) type Options = BTreeMap<&'static str, String>;

impl Destination {
    /// A destination that leads nowhere and holds no secret, for building a request that is not sent.
    pub(crate) fn stand_in(kind: &'static dyn Kind, max_length: Option<usize>) -> Self {
        const NOWHERE: &str = "http://nowhere.invalid/";
        Self {
            channel: kind.profile().name.to_owned(),
            kind,
            url: SecretUrl::parse(NOWHERE).expect("it is a URL"),
            endpoint: Uri::from_static(NOWHERE),
            authorization: None,
            signing_key: None,
            concurrency: 1,
            timeout: Duration::ZERO,
            max_length,
            policy: Policy {
                max_attempts: 1,
                backoff: Default::default(),
                unknown_outcome: UnknownOutcome::default(),
                patience: Duration::ZERO,
            },
            scrubber: Scrubber::default(),
            options: Options::new(),
        }
    }

    pub fn option(&self, key: &str) -> Option<&str> {
        self.options.get(key).map(String::as_str)
    }

    /// A number that tells the places that posts can land in apart. It is too short to give a secret away.
    pub fn fingerprint(&self) -> u32 {
        let mut place = self.base("?");
        for &key in self.kind.profile().required {
            if key != "token"
                && let Some(value) = self.option(key)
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

    pub fn bearer(&self) -> String {
        format!("Bearer {}", self.option("token").unwrap_or_default())
    }

    /// The endpoint up to `marker` or its query, with no slash at the end.
    pub fn base(&self, marker: &str) -> String {
        let scheme = self.endpoint.scheme_str().unwrap_or_default();
        let host = self.endpoint.authority().map_or("", |host| host.as_str());
        let path = self
            .endpoint
            .path()
            .split(marker)
            .next()
            .unwrap_or_default();
        format!("{scheme}://{host}{}", path.trim_end_matches('/'))
    }

    /// Whether a post may be marked as being sent well before its request leaves. After a crash
    /// such posts are all sent again, which is harmless only under an idempotency key.
    pub fn may_claim_ahead(&self) -> bool {
        let profile = self.kind.profile();
        profile.idempotent && !profile.chat && self.policy.unknown_outcome == UnknownOutcome::Resend
    }
}

/// `url` as HTTP wants it: a user name and password travel in a header.
pub fn request_target(mut url: Url) -> Result<(Uri, Option<HeaderValue>), &'static str> {
    let authorization = basic_authorization(&url);
    // These fail only for a URL that cannot have credentials.
    let _ = url.set_username("");
    let _ = url.set_password(None);
    let uri = url
        .as_str()
        .parse()
        .map_err(|_| "it holds a character that must be percent-encoded")?;
    Ok((uri, authorization))
}

fn basic_authorization(url: &Url) -> Option<HeaderValue> {
    if url.username().is_empty() && url.password().is_none() {
        return None;
    }
    let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    let decoded: Vec<u8> = percent_decode_str(&pair).collect();
    HeaderValue::try_from(format!("Basic {}", BASE64_STANDARD.encode(decoded))).ok()
}
