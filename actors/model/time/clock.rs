//! The wall clock, handed to every actor so that a test can move it.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use jiff::Timestamp;

/// The system's wall clock, to the microsecond that the store keeps.
#[derive(Clone, Debug, Default)]
pub struct Clock {
    skew_micros: Arc<AtomicI64>,
}

impl Clock {
    pub fn now(&self) -> Timestamp {
        from_micros(Timestamp::now().as_microsecond() + self.skew_micros.load(Ordering::Relaxed))
    }

    /// Moves this clock and its clones forward without waking any timer, as a laptop's sleep does.
    pub fn jump(&self, by: Duration) {
        self.skew_micros.fetch_add(micros(by), Ordering::Relaxed);
    }

    /// Moves this clock and its clones back, as the correction of a wrong clock does.
    pub fn jump_back(&self, by: Duration) {
        self.skew_micros.fetch_sub(micros(by), Ordering::Relaxed);
    }
}

/// The instant `micros` after the epoch, held within the range of a timestamp.
pub fn from_micros(micros: i64) -> Timestamp {
    Timestamp::from_microsecond(micros).unwrap_or(if micros < 0 {
        Timestamp::MIN
    } else {
        Timestamp::MAX
    })
}

fn micros(duration: Duration) -> i64 {
    duration.as_micros().try_into().unwrap_or(i64::MAX)
}

/// Time arithmetic that saturates, because durations come from users and receivers.
pub trait Moment: Copy {
    fn plus(self, duration: Duration) -> Self;
    fn minus(self, duration: Duration) -> Self;
    /// How long after `earlier` this is; zero if it is not.
    fn after(self, earlier: Self) -> Duration;
}

impl Moment for Timestamp {
    fn plus(self, duration: Duration) -> Self {
        from_micros(self.as_microsecond().saturating_add(micros(duration)))
    }

    fn minus(self, duration: Duration) -> Self {
        from_micros(self.as_microsecond().saturating_sub(micros(duration)))
    }

    fn after(self, earlier: Self) -> Duration {
        self.duration_since(earlier).try_into().unwrap_or_default()
    }
}
