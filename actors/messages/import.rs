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

/// Which of the targets it has, when it is due and when it expires in microseconds, and its key.
pub(crate) type Added = (usize, i64, Option<i64>, Option<String>);

impl StageImport {
    pub fn new(changes: Vec<Change>) -> Self {
        let (mut this, mut targets) = (Self::default(), IndexSet::new());
        for change in changes {
            let Change::Add(mut post) = change else {
                this.rest.others.push(change);
                continue;
            };
            let target = targets
                .get_index_of(&post.target)
                .unwrap_or_else(|| targets.insert_full(post.target.clone()).0);
            this.rest.added.push((
                target,
                post.scheduled_at.as_microsecond(),
                post.expires_at.map(Timestamp::as_microsecond),
                post.key.take(),
            ));
            let fingerprint = post.fingerprint();
            this.added.push((post, fingerprint));
        }
        this.rest.targets = targets.into_iter().collect();
        this
    }
}

#[derive(Debug, Message)]
#[rtype("Result<()>")]
pub struct CommitImport;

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

#[derive(Debug)]
pub enum Lookup {
    /// The pending posts of this batch.
    PendingIn(String),
    Keys(Vec<String>),
    Times(Vec<Timestamp>),
}
