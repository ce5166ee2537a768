//! Where a post goes.

use std::fmt::Write;

use serde::{Deserialize, Serialize};

use crate::model::secret::SecretUrl;

/// How much of a URL's digest a lane's key holds.
const KEY_DIGEST_BYTES: usize = 16;

/// Where a post goes: a configured channel, or a kind with a URL.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Target {
    pub channel: String,
    pub url: Option<SecretUrl>,
}

impl Target {
    /// Names this target's lane without giving its URL away.
    pub fn lane_key(&self) -> String {
        let mut key = self.channel.clone();
        if let Some(url) = &self.url {
            let digest = aws_lc_rs::digest::digest(
                &aws_lc_rs::digest::SHA256,
                url.expose().as_str().as_bytes(),
            );
            key.push(':');
            for byte in &digest.as_ref()[..KEY_DIGEST_BYTES] {
                let _ = write!(key, "{byte:02x}");
            }
        }
        key
    }
}
