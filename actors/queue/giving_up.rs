//! Failing all that is due in a lane, a step in each round: after an outage that outlasted the channel's patience,
//! because its destination is closed, or because the lane cannot be read.

use jiff::Timestamp;

use super::drivers::StoreResult;
use super::store::{Tx, Urgent};
use crate::model::channel::Channels;
use crate::model::delivery::alert;
use crate::model::delivery::lane::LaneId;
use crate::model::post::PostId;

#[derive(Clone)]
pub struct GivingUp {
    pub lane: LaneId,
    pub channel: String,
    pub due_by: Timestamp,
    pub error: String,
    /// An alert waits for its channel however long that is down, but fails in a lane that cannot be read.
    pub urgent: Urgent,
    /// How many posts have failed so far.
    pub failed: usize,
}

/// What one step did.
pub struct Step {
    pub failed: usize,
    pub alert: Option<PostId>,
}

impl GivingUp {
    /// Fails some more posts. It is over when a step fails none.
    pub fn step(&self, tx: &mut Tx<'_>, channels: &Channels) -> StoreResult<Step> {
        let failed = tx.fail_due(self.lane, self.due_by, &self.error, self.urgent)?;
        let mut step = Step {
            failed,
            alert: None,
        };
        let is_first = self.failed == 0 && failed > 0;
        // An alert in the very lane that is being emptied would fail too, and raise another.
        let can_alert = self.urgent == Urgent::Spare
            || channels.settings.alert_channel.as_ref() != Some(&self.channel);
        if is_first
            && can_alert
            && let Some(alert) =
                alert::channel_given_up(channels, &self.channel, &self.error, tx.now)
        {
            tx.queue_alert(&alert)?;
            step.alert = Some(alert.id);
        }
        Ok(step)
    }
}
