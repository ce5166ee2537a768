//! Recurring schedules, and the record of their firings.

mod changes;
mod streak;
mod turn;
mod view;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use self::streak::{Streak, StreakCause};
pub use self::turn::{MakeJob, NewJob, ScheduleUpdate};
pub use self::view::{FiringView, ScheduleView};
use crate::model::channel::Channels;
use crate::model::error::{ContentError, Error};
use crate::model::job::{JobId, JobStatus};
use crate::model::json::size::JsonSize;
use crate::model::post::attachment::Attachment;
use crate::model::post::{NewPost, PostId};
use crate::model::revision::Revision;
use crate::model::secret::hide_urls;
use crate::model::text;
use crate::model::time::clock::Moment;
use crate::model::time::cron::Cron;
use crate::model::time::when::{self, TimeError};

/// The most firings that [`CatchUp::All`] makes up for, and that [`Overlap::Queue`] holds.
pub const MAX_BACKLOG: usize = 100;
/// A firing that is later than this was missed, even if the process was running: the machine slept.
pub const MISSED_AFTER: Duration = Duration::from_secs(60);
const SHOWN_FIRINGS: usize = 3;
/// The limit on a definition as JSON, where a post counts once for each of its channels.
const MAX_DEFINITION_BYTES: usize = 32 << 20;
/// How many levels of a stored definition's JSON are ak's own, around a job's context and around a post's extras.
const LEVELS_AROUND_CONTEXT: usize = 3;
const LEVELS_AROUND_EXTRAS: usize = 6;

/// What to do about firings that were missed.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
    utoipa::ToSchema,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum CatchUp {
    #[default]
    Latest,
    None,
    All,
}

/// What to do when a job's last run has not ended.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
    utoipa::ToSchema,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Overlap {
    #[default]
    Skip,
    Queue,
    Allow,
}

/// When a schedule fires, and what it does then.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Definition {
    pub cron: String,
    pub zone: String,
    pub catch_up: CatchUp,
    pub overlap: Overlap,
    pub action: Action,
    /// Its context came from an API caller.
    pub from_api: bool,
}

/// What a schedule does at each firing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Action {
    /// Each is copied at every firing.
    Posts(Vec<NewPost>),
    /// The file is read again at every firing.
    Job {
        file: PathBuf,
        context: Map<String, Value>,
    },
}

impl Action {
    /// The configured channels that the action posts to directly.
    pub fn channels(&self) -> impl Iterator<Item = &str> {
        let posts = match self {
            Self::Posts(posts) => posts.as_slice(),
            Self::Job { .. } => &[],
        };
        posts.iter().map(|post| post.target.channel.as_str())
    }
}

impl Definition {
    pub fn zone(&self) -> Result<jiff::tz::TimeZone, TimeError> {
        if self.zone == "local" {
            Ok(jiff::tz::TimeZone::system())
        } else {
            when::zone(&self.zone)
        }
    }

    pub fn cron(&self) -> Result<Cron, TimeError> {
        Cron::new(&self.cron, self.zone()?)
    }

    /// It changes whenever the definition does.
    pub fn revision(&self) -> Revision {
        Revision::of(&serde_json::to_string(self).unwrap_or_default())
    }

    /// Why the posts of a firing could not be sent from this process, if they could not.
    pub fn unresolved_channel(&self, channels: &Channels) -> Option<Error> {
        let Action::Posts(posts) = &self.action else {
            return None;
        };
        posts
            .iter()
            .find_map(|post| channels.resolve(&post.target).err())
    }

    /// The files that go out with its posts, which all carry the same.
    pub fn attachments(&self) -> &[Attachment] {
        match &self.action {
            Action::Posts(posts) => posts
                .first()
                .map_or(&[], |post| &post.content.details.attachments),
            Action::Job { .. } => &[],
        }
    }

    /// Whether it starts no job while its last one has not ended.
    pub fn waits_for_its_job(&self) -> bool {
        matches!(self.action, Action::Job { .. }) && self.overlap != Overlap::Allow
    }

    /// The definition as it is stored, unless it could not be read back.
    pub fn to_stored(&self) -> Result<String, ContentError> {
        let (what, own_levels) = match self.action {
            Action::Job { .. } => ("schedule's context", LEVELS_AROUND_CONTEXT),
            Action::Posts(_) => ("schedule's post", LEVELS_AROUND_EXTRAS),
        };
        let json = serde_json::to_string(self).map_err(|error| {
            ContentError::Format(format!("the schedule cannot be stored: {error}"))
        })?;
        let size = JsonSize::of(json.as_bytes());
        JsonSize {
            depth: size.depth.saturating_sub(own_levels),
            ..size
        }
        .check(what)?;
        if size.bytes > MAX_DEFINITION_BYTES {
            return Err(ContentError::OverLimit {
                what,
                limit: MAX_DEFINITION_BYTES >> 20,
                unit: "MiB",
            });
        }
        Ok(json)
    }

    /// Reads a stored definition of this `size`, or says why it cannot be read.
    pub fn from_stored(json: &str, size: JsonSize) -> Result<Self, String> {
        // The parser has its own limit on depth, and what an older ak stored within that still works.
        JsonSize { depth: 0, ..size }
            .check("schedule")
            .map_err(|error| error.to_string())?;
        serde_json::from_str(json).map_err(|error| hide_urls(&error.to_string()))
    }

    /// Stands in for a definition that cannot be read. It does nothing.
    pub fn blank() -> Self {
        Self {
            cron: String::new(),
            zone: "UTC".to_owned(),
            catch_up: CatchUp::default(),
            overlap: Overlap::default(),
            action: Action::Posts(Vec::new()),
            from_api: false,
        }
    }
}

/// A stored schedule: its definition and how far it has got.
#[derive(Clone, Debug)]
pub struct Schedule {
    pub name: String,
    pub definition: Definition,
    /// When the schedule fires next. It is `None` while the schedule is paused.
    pub next_at: Option<Timestamp>,
    pub revision: i64,
    /// How many firings wait for the last job to end.
    pub queued: u32,
    pub last_job: Option<JobId>,
    pub last_job_is_open: bool,
    pub last_job_status: Option<JobStatus>,
    pub streak: Option<Streak>,
    /// Why its stored definition cannot be read. A blank one then stands in.
    pub unreadable: Option<String>,
    /// About the memory that its definition takes.
    pub weight: usize,
    /// What the clock showed when its next time was set.
    pub moved_at: Timestamp,
    /// `moved_at` is later than what the clock shows now.
    pub clock_went_back: bool,
    /// What `next_at` was before a rewind or a pause. Earlier times may have fired already.
    pub fired_until: Option<Timestamp>,
    /// The record of firings is loaded only for a schedule whose times may have fired already.
    pub past: Past,
}

/// What the record of firings says about a schedule's times.
#[derive(Clone, Debug, Default)]
pub struct Past {
    pub fired: BTreeSet<Timestamp>,
    /// Where the record starts, if earlier firings have been dropped from it.
    pub known_since: Option<Timestamp>,
    pub rewound_at: Option<Timestamp>,
}

impl Past {
    pub fn of(firings: &[Firing], is_whole: bool) -> Self {
        let has_fired = |firing: &&Firing| {
            !matches!(
                firing.outcome,
                Fired::Missed { .. } | Fired::Rewound { .. } | Fired::Dropped { .. }
            )
        };
        let earliest = firings.iter().map(|firing| firing.at).min();
        Self {
            fired: firings
                .iter()
                .filter(has_fired)
                .map(|firing| firing.at)
                .collect(),
            known_since: if is_whole { None } else { earliest },
            rewound_at: firings
                .iter()
                .rfind(|firing| matches!(firing.outcome, Fired::Rewound { .. }))
                .map(|firing| firing.at),
        }
    }
}

impl Schedule {
    /// A schedule that has never fired.
    pub fn new(name: String, definition: Definition, next_at: Option<Timestamp>) -> Self {
        Self {
            name,
            definition,
            next_at,
            revision: 0,
            queued: 0,
            last_job: None,
            last_job_is_open: false,
            last_job_status: None,
            streak: None,
            unreadable: None,
            weight: 0,
            moved_at: Timestamp::UNIX_EPOCH,
            clock_went_back: false,
            fired_until: None,
            past: Past::default(),
        }
    }

    /// About the most memory that a turn at `now` takes. Each firing copies the definition.
    pub fn weight_of_turn(&self, now: Timestamp) -> usize {
        let seconds_late = self.next_at.map_or(0, |at| now.after(at).as_secs());
        let firings = match self.definition.catch_up {
            CatchUp::All => usize::try_from(seconds_late + 1)
                .unwrap_or(MAX_BACKLOG)
                .min(MAX_BACKLOG),
            CatchUp::Latest | CatchUp::None => 1,
        };
        self.weight * firings
    }

    /// What is wrong with it, as a phrase to follow its name.
    pub fn problem(&self) -> Option<String> {
        if let Some(problem) = &self.unreadable {
            return Some(Streak::after(None, StreakCause::Unreadable, problem).to_string());
        }
        self.streak
            .as_ref()
            .filter(|streak| streak.goes_on(self.last_job_status))
            .map(Streak::to_string)
    }

    /// Its expression in words.
    pub fn description(&self) -> String {
        match self.definition.cron() {
            Ok(cron) => cron.in_words(),
            Err(_) => self.definition.cron.clone(),
        }
    }

    /// Its next few firings. There are none while it is paused.
    pub fn next_firings(&self) -> Vec<Timestamp> {
        let (Ok(cron), Some(next)) = (self.definition.cron(), self.next_at) else {
            return Vec::new();
        };
        std::iter::once(next)
            .chain(cron.after(next))
            .take(SHOWN_FIRINGS)
            .collect()
    }
}

/// The record of one of a schedule's times.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Firing {
    pub at: Timestamp,
    #[serde(flatten)]
    pub outcome: Fired,
    /// The key of the request that fired the schedule by hand, if it had one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
}

impl Firing {
    /// A firing that has no key.
    pub fn new(at: Timestamp, outcome: Fired) -> Self {
        Self {
            at,
            outcome,
            key: None,
        }
    }
}

/// What came of one firing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(tag = "outcome", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Fired {
    Posted {
        ids: Vec<PostId>,
    },
    Started {
        id: JobId,
    },
    /// It will start when the last job has ended.
    Queued,
    /// The last job had not ended.
    Overlapped,
    /// This many firings, from `at` on, passed while nothing ran. Past 10,000 they are not counted.
    Missed {
        count: usize,
    },
    Failed {
        error: String,
    },
    /// The clock had gone back, so the next firing was brought forward from this time.
    Rewound {
        from: Timestamp,
    },
    /// This time had fired before the clock went back.
    Repeated,
    /// This many queued firings will not start, because the schedule was paused, replaced or restored.
    Dropped {
        count: usize,
    },
}

impl std::fmt::Display for Fired {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Posted { ids } => {
                write!(
                    f,
                    "queued post {}",
                    ids.iter().map(|id| &*id.0).collect::<Vec<_>>().join(", ")
                )
            }
            Self::Started { id } => write!(f, "started job {id}"),
            Self::Queued => f.write_str("queued behind its last job"),
            Self::Overlapped => f.write_str("skipped, because its last job has not ended"),
            Self::Missed { count } => write!(f, "skipped {count} missed"),
            Self::Failed { error } => write!(f, "failed: {error}"),
            Self::Rewound { from } => {
                write!(f, "the clock went back, so it no longer waits until {from}")
            }
            Self::Dropped { count } => {
                write!(
                    f,
                    "dropped {}, which will not start",
                    text::count(*count as u64, "queued firing")
                )
            }
            Self::Repeated => {
                f.write_str("skipped, because this time fired before the clock went back")
            }
        }
    }
}
