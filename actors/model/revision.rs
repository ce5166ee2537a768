//! Telling whether something is still as a person saw it.

use serde::{Deserialize, Serialize};

use super::post::{NewPost, fingerprint};

/// A digest of what was shown. A request that carries one is refused if the thing has changed since.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Revision(i64);

impl Revision {
    /// The revision of anything that is wholly described by `text`.
    pub fn of(text: &str) -> Self {
        Self(fingerprint(&[text.as_bytes()]))
    }

    /// The revision of where `post` goes, when it goes, and what it says.
    pub fn of_post(post: &NewPost) -> Self {
        Self(post.fingerprint())
    }
}

impl std::fmt::Display for Revision {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:x}", self.0.cast_unsigned())
    }
}

impl std::str::FromStr for Revision {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(Self(u64::from_str_radix(text, 16)?.cast_signed()))
    }
}
