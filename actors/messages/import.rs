//! The steps of an import. Changes are staged out of sight, committed at one stroke, then landed in
//! short transactions that any process can finish.

use actix::Message;
use indexmap::IndexSet;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::import::{Change, Known};
use crate::model::channel::Target;
use crate::model::error::Result;
use crate::model::post::NewPost;

/// Begin an import into `batch`. The answer is `false` while another import is under way.
#[derive(Debug, Message)]
#[rtype("Result<bool>")]
pub struct BeginImport {
    pub batch: Option<String>,
}

/// Some changes, made ready by the sender so that the queue's thread only has to write them.
#[derive(Debug, Default, Message)]
#[rtype("Result<()>")]
pub struct StageImport {
    /// Without their keys, and each with its fingerprint.
    pub(crate) added: Vec<(NewPost, i64)>,
    pub(crate) rest: Staged,
}

/// What waits for the commit of an import. The new posts' contents are in their table already.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Staged {
    pub targets: Vec<Target>,
    pub added: Vec<Added>,
    pub others: Vec<Change>,
}

/// A new post of an import. It is stored as an array, which for a million posts is much quicker than an object.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(into = "AddedAsArray")]
pub(crate) struct Added {
    /// Its index in [`Staged::targets`].
    pub target: usize,
    pub scheduled_at_micros: i64,
    pub expires_at_micros: Option<i64>,
    pub key: Option<String>,
}

type AddedAsArray = (usize, i64, Option<i64>, Option<String>);

impl From<Added> for AddedAsArray {
    fn from(added: Added) -> Self {
        (
            added.target,
            added.scheduled_at_micros,
            added.expires_at_micros,
            added.key,
        )
    }
}

impl StageImport {
    pub fn new(changes: Vec<Change>) -> Self {
        let mut this = Self::default();
        let mut targets = IndexSet::new();
        for change in changes {
            let Change::Add(mut post) = change else {
                this.rest.others.push(change);
                continue;
            };
            let target = targets
                .get_index_of(&post.target)
                .unwrap_or_else(|| targets.insert_full(post.target.clone()).0);
            this.rest.added.push(Added {
                target,
                scheduled_at_micros: post.scheduled_at.as_microsecond(),
                expires_at_micros: post.expires_at.map(Timestamp::as_microsecond),
                key: post.key.take(),
            });
            let fingerprint = post.fingerprint();
            this.added.push((post, fingerprint));
        }
        this.rest.targets = targets.into_iter().collect();
        this
    }
}

/// Makes the staged import count, all at once.
#[derive(Debug, Message)]
#[rtype("Result<()>")]
pub struct CommitImport;

/// Gives up the staged import. None of it becomes visible.
#[derive(Debug, Message)]
#[rtype("Result<()>")]
pub struct AbandonImport;

/// Land the committed import, or clear away the abandoned one, whichever process began it.
#[derive(Debug, Message)]
#[rtype("Result<()>")]
pub struct LandImport;

/// Look up stored posts for a plan.
#[derive(Debug, Message)]
#[rtype("Result<Vec<Known>>")]
pub struct FindKnown {
    pub by: Lookup,
    pub batch: Option<String>,
}

/// Which stored posts an import asks about.
#[derive(Debug)]
pub enum Lookup {
    /// The pending posts of this batch.
    PendingIn(String),
    /// The posts that have these keys, at any destination. Each is given with the key and the lane that it has it in.
    Keys(Vec<String>),
    Ids(Vec<String>),
    Times(Vec<Timestamp>),
}

impl Lookup {
    /// Whether it can find nothing, so that the store need not be asked.
    pub fn is_empty(&self) -> bool {
        match self {
            Self::PendingIn(_) => false,
            Self::Keys(texts) | Self::Ids(texts) => texts.is_empty(),
            Self::Times(times) => times.is_empty(),
        }
    }
}
