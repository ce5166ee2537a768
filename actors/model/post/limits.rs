//! The limits on one post, and what to do with text that is past its destination's.

use serde::{Deserialize, Serialize};

/// The longest body.
pub const MAX_BODY_BYTES: usize = 4 << 20;
/// The longest title.
pub const MAX_TITLE_CHARS: usize = 256;
/// The longest key.
pub const MAX_KEY_BYTES: usize = 512;
/// The most messages that one post may be split into.
pub const MAX_PARTS: usize = 100;

/// What to do with text that is longer than its destination takes.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::EnumString,
    strum::VariantNames,
    utoipa::ToSchema,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Overflow {
    Refuse,
    Split,
    Truncate,
}
