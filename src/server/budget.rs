//! The memory that requests and replies may take between them.

use std::sync::Arc;

use ak::Error;
use ak::model::json::size::JsonSize;
use bytes::Bytes;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Requests up to this weight have their own budget, so that large ones never crowd them out.
const MAX_SMALL_REQUEST_WEIGHT: usize = 128 << 10;
const SMALL_REQUESTS_BUDGET: usize = 96 << 20;
/// This budget has room for the heaviest body that the limits allow.
const LARGE_REQUESTS_BUDGET: usize = 320 << 20;
/// What a request weighs without its body. This bounds the number of requests that run on after
/// their clients have hung up.
const REQUEST_OVERHEAD: usize = 8 << 10;
/// Besides its parsed form, a body is held as it came, and again on its way to the store.
const UNPARSED_COPIES: usize = 2;

/// Replies up to this size are not counted, because the limit on connections bounds them.
const MAX_SMALL_REPLY_BYTES: u64 = 64 << 10;
const REPLIES_TO_READS_BUDGET: usize = 192 << 20;
const REPLIES_TO_WRITES_BUDGET: usize = 128 << 20;

/// A part of a budget, which is given back when this is dropped.
pub struct Share(OwnedSemaphorePermit);

pub struct Budget {
    free: Arc<Semaphore>,
    total: usize,
}

impl Budget {
    fn new(total: usize) -> Self {
        Self {
            free: Arc::new(Semaphore::new(total)),
            total,
        }
    }

    /// Takes a share if there is room. A share that is larger than the whole budget is cut down
    /// to it, and so is granted only when no other is held.
    fn take(&self, bytes: usize) -> Option<Share> {
        let bytes = u32::try_from(bytes.min(self.total)).ok()?;
        self.free
            .clone()
            .try_acquire_many_owned(bytes)
            .ok()
            .map(Share)
    }

    /// Whether a reply of `bytes` is large enough to be counted.
    pub fn counts_reply_of(bytes: u64) -> bool {
        bytes > MAX_SMALL_REPLY_BYTES
    }

    /// Counts `reply` against this budget until all of it is sent. `None` if there is no room.
    pub fn hold(&self, reply: Bytes) -> Option<Bytes> {
        let share = self.take(reply.len())?;
        Some(Bytes::from_owner(HeldReply {
            reply,
            _share: share,
        }))
    }
}

struct HeldReply {
    reply: Bytes,
    _share: Share,
}

impl AsRef<[u8]> for HeldReply {
    fn as_ref(&self) -> &[u8] {
        &self.reply
    }
}

pub struct Budgets {
    small_requests: Budget,
    large_requests: Budget,
    pub replies_to_reads: Budget,
    /// Writes have their own budget, because a write that is done can no longer be refused.
    pub replies_to_writes: Budget,
}

impl Budgets {
    pub fn new() -> Self {
        Self {
            small_requests: Budget::new(SMALL_REQUESTS_BUDGET),
            large_requests: Budget::new(LARGE_REQUESTS_BUDGET),
            replies_to_reads: Budget::new(REPLIES_TO_READS_BUDGET),
            replies_to_writes: Budget::new(REPLIES_TO_WRITES_BUDGET),
        }
    }

    /// Takes a share for a request whose body has this size, in place of the one that it `held`.
    pub fn admit(&self, size: JsonSize, held: Option<Share>) -> Result<Share, Error> {
        let weight = REQUEST_OVERHEAD + size.parsed_bytes() + UNPARSED_COPIES * size.bytes;
        if let Some(share) = held
            && share.0.num_permits() >= weight
        {
            return Ok(share);
        }
        let budget = if weight <= MAX_SMALL_REQUEST_WEIGHT {
            &self.small_requests
        } else {
            &self.large_requests
        };
        budget
            .take(weight)
            .ok_or(Error::Busy("too many requests are under way"))
    }
}
