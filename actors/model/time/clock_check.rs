//! Keeping a wall clock that has jumped ahead from causing what cannot be undone.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use crate::model::time::clock::Moment;

/// How far two clocks that are both right may differ.
pub const SKEW: Duration = Duration::from_secs(60);
/// How long a clock must stay ahead before it is believed.
pub const PROBATION: Duration = Duration::from_secs(10 * 60);
/// A process that starts this long after its store was last used doubts its clock.
const LONGEST_BELIEVABLE_REST: Duration = Duration::from_secs(90 * 86400);

/// Follows the wall clock, but accepts a jump ahead only once it has lasted for [`PROBATION`].
#[derive(Clone, Copy, Debug)]
pub struct CautiousClock {
    believed: Timestamp,
    believed_at: Instant,
    doubted_since: Option<Instant>,
}

impl CautiousClock {
    pub fn new(wall: Timestamp, steady: Instant, store_last_used: Option<Timestamp>) -> Self {
        let long_ago = store_last_used.filter(|used| wall.after(*used) > LONGEST_BELIEVABLE_REST);
        Self {
            believed: long_ago.unwrap_or(wall),
            believed_at: steady,
            doubted_since: None,
        }
    }

    /// The time to go by, given what the two clocks say now. It is never later than `wall`.
    pub fn read(&mut self, wall: Timestamp, steady: Instant) -> Timestamp {
        let expected = self.believed.plus(steady.duration_since(self.believed_at));
        if wall.after(expected) > SKEW {
            let since = *self.doubted_since.get_or_insert(steady);
            if steady.duration_since(since) < PROBATION {
                return expected;
            }
        }
        self.doubted_since = None;
        self.believed = wall;
        self.believed_at = steady;
        wall
    }
}
