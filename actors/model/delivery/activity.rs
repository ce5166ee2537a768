//! Deliveries, summed up over a stretch of time.

use crate::model::delivery::lane::Settlement;
use crate::model::post::Outcome;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Activity {
    pub published: u64,
    /// Requests that went wrong.
    pub failures: u64,
    /// The lateness of all that were published, added up.
    pub late_ms: u64,
    pub most_late_ms: u64,
}

impl Activity {
    /// A post that is later than a month counts as a month late, which keeps the sum within bounds.
    const MAX_LATE_MS: u128 = 30 * 86_400_000;

    pub fn count(&mut self, settlement: &Settlement) {
        if let Some(late) = settlement.late {
            let late_ms = late.as_millis().min(Self::MAX_LATE_MS) as u64;
            self.published += 1;
            self.late_ms += late_ms;
            self.most_late_ms = self.most_late_ms.max(late_ms);
        }
        if let Some(attempt) = &settlement.attempt
            && matches!(
                attempt.outcome,
                Outcome::Failed | Outcome::Gone | Outcome::Unknown
            )
        {
            self.failures += 1;
        }
    }

    pub fn mean_late_ms(&self) -> Option<u64> {
        self.late_ms.checked_div(self.published)
    }
}
