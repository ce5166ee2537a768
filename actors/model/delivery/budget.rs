//! How much memory the posts that a process is sending may take.

use crate::model::post::Content;

/// A post whose text and details are no larger is bounded by the count of requests alone, and never waits for memory.
pub const SMALL_POST_BYTES: usize = 16 << 10;
/// How many times a byte of details counts towards [`SMALL_POST_BYTES`], since details grow when they are parsed.
pub const DETAILS_WEIGHT: usize = 8;
/// Parsed details take up to about this many times the bytes of their JSON.
pub const PARSED_FACTOR: usize = 32;

const BUDGET: usize = 256 << 20;
/// A lane that already holds a large post leaves the rest to lanes that hold none.
const FOR_BUSY_LANES: usize = BUDGET / 4 * 3;
const FOR_ONE_LANE: usize = BUDGET / 4;
/// Posts up to this size may go beyond the budget, so that the largest ones cannot keep them waiting.
const MODEST_POST_BYTES: usize = 256 << 10;
const FOR_MODEST_POSTS: usize = BUDGET + BUDGET / 4;

/// Whether a lane that holds `in_lane` of the `in_use` bytes may load a post that is `stored_bytes` large.
pub fn may_load(stored_bytes: usize, in_lane: usize, in_use: usize) -> bool {
    if in_lane > 0 {
        return in_lane < FOR_ONE_LANE && in_use < FOR_BUSY_LANES;
    }
    let limit = if stored_bytes <= MODEST_POST_BYTES {
        FOR_MODEST_POSTS
    } else {
        BUDGET
    };
    in_use < limit
}

/// About the most memory that sending `content` takes, without its files: the text, and the same again as JSON.
pub fn cost_of_sending(content: &Content, details_bytes: usize) -> usize {
    const LONGEST_ESCAPE: usize = r"\u0000".len();
    let escaped = content
        .body
        .bytes()
        .filter(|byte| matches!(byte, ..b' ' | b'"' | b'\\'))
        .count();
    2 * content.body.len() + LONGEST_ESCAPE * escaped + PARSED_FACTOR * details_bytes
}
