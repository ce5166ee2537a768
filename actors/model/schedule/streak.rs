//! What keeps going wrong with a schedule.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::model::job::JobStatus;
use crate::model::text::excerpt;

const MAX_DETAIL_CHARS: usize = 300;

/// Why a schedule keeps failing to do its work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StreakCause {
    FailsToFire,
    JobsFail,
    BehindStoppedJob,
    PausedByError,
    Unreadable,
}

/// The same trouble in the latest firings of a schedule.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Streak {
    pub trouble: StreakCause,
    pub in_a_row: u32,
    /// The latest error, or the id of the job that is at fault.
    pub detail: String,
}

impl Streak {
    /// The streak after `earlier` has met `trouble` once more.
    pub fn after(earlier: Option<&Self>, trouble: StreakCause, detail: &str) -> Self {
        let before = earlier
            .filter(|earlier| earlier.trouble == trouble)
            .map_or(0, |earlier| earlier.in_a_row);
        Self {
            trouble,
            in_a_row: before.saturating_add(1),
            detail: excerpt(detail, MAX_DETAIL_CHARS),
        }
    }

    /// Whether it goes on, now that the schedule's last job is in this status.
    pub fn goes_on(&self, last_job: Option<JobStatus>) -> bool {
        match self.trouble {
            StreakCause::BehindStoppedJob => last_job == Some(JobStatus::Stopped),
            StreakCause::JobsFail => last_job != Some(JobStatus::Done),
            StreakCause::FailsToFire | StreakCause::PausedByError | StreakCause::Unreadable => true,
        }
    }
}

/// The cause and the next step, to follow the schedule's name.
impl fmt::Display for Streak {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            trouble,
            in_a_row,
            detail,
        } = self;
        let times = if *in_a_row == 1 {
            "once".to_owned()
        } else {
            format!("{in_a_row} times in a row")
        };
        match trouble {
            StreakCause::FailsToFire => write!(f, "has failed to fire {times}: {detail}"),
            StreakCause::JobsFail => write!(
                f,
                "has had its job fail {times}; see `ak dag status {detail}`"
            ),
            StreakCause::BehindStoppedJob => {
                write!(
                    f,
                    "has been held up {times} by its stopped job {detail}; retry or cancel that job"
                )
            }
            StreakCause::PausedByError => {
                write!(f, "was paused by an error: {detail}; add it again")
            }
            StreakCause::Unreadable => write!(
                f,
                "cannot be read and is set aside: {detail}; add it again, or remove it"
            ),
        }
    }
}
