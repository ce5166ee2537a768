//! A file that goes with a post. It is stored with the post, so the original may go away.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

/// The largest file that a post can carry.
pub const MAX_BYTES: usize = 10 << 20;

/// A file that goes out with a post.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attachment {
    pub name: String,
    pub size: usize,
    pub digest: String,
    /// The file's content. It is in memory only while its post is being submitted or sent.
    #[serde(skip)]
    pub bytes: Option<Bytes>,
}

impl Attachment {
    pub fn new(name: &str, bytes: impl Into<Bytes>) -> Self {
        let bytes = bytes.into();
        let digest = BASE64_STANDARD.encode(aws_lc_rs::digest::digest(
            &aws_lc_rs::digest::SHA256,
            &bytes,
        ));
        // The name goes into a header, in quotes, and must not break out of them.
        let name = name.replace(|c: char| c.is_control() || "\"\\/".contains(c), "_");
        Self {
            name,
            size: bytes.len(),
            digest,
            bytes: Some(bytes),
        }
    }
}
