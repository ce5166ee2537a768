//! Waiting until a post that has not gone out is worth another try.

use jiff::Timestamp;

use super::Service;
use crate::messages::{PostReport, Watched, Watcher};
use crate::model::error::Result;
use crate::model::time::clock::Moment;

/// It keeps its watcher from one wait to the next, so that no change between them is missed.
#[derive(Default)]
pub(super) struct PostWait {
    watcher: Option<Watcher>,
}

impl PostWait {
    /// Returns when the post or its lane has changed, when its next try has come, or at `deadline`.
    ///
    /// `tried_at` is the time before the caller last asked the queue to send the post.
    pub async fn wait(
        &mut self,
        ak: &Service,
        report: &PostReport,
        tried_at: Timestamp,
        deadline: Timestamp,
    ) -> Result<()> {
        let watched = Watched::Post(report.post.given.id.clone());
        self.watcher
            .take_if(|watcher| *watcher.watched() != watched);
        let watcher = self
            .watcher
            .get_or_insert_with(|| Watcher::new(ak.queue.clone(), watched));
        // A time that had passed by the last try is not what holds the post back.
        let times = report.next_try.into_iter().chain([deadline]);
        match times.filter(|at| *at > tried_at).min() {
            Some(at) => watcher.changed_within(at.after(ak.clock.now())).await,
            None => watcher.changed().await,
        }
    }
}
