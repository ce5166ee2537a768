//! The steps of an import. Changes are staged out of sight, committed at one stroke, then landed in
//! short transactions that any process can finish.

use std::collections::HashMap;

use actix::Message;
use jiff::Timestamp;

use crate::model::attachment::Attachment;
use crate::model::error::Result;
use crate::model::import::{Change, Known};

/// Begin an import into `batch`. The answer is `false` while another import is under way.
#[derive(Debug, Message)]
#[rtype("Result<bool>")]
pub struct BeginImport {
    pub batch: Option<String>,
}

/// Some changes, serialised by the sender so that the queue's thread only has to write them.
#[derive(Debug, Message)]
#[rtype("Result<()>")]
pub struct Stage(pub(crate) String, pub(crate) Vec<Attachment>);

impl Stage {
    pub fn new(changes: &[Change]) -> Self {
        let posts = changes
            .iter()
            .filter_map(|change| if let Change::Add(post) | Change::Update(post) = change { Some(post) } else { None });
        let files: HashMap<_, _> =
            posts.flat_map(|post| &post.content.details.attachments).map(|file| (&file.digest, file)).collect();
        Self(
            serde_json::to_string(changes).expect("changes hold nothing that JSON cannot"),
            files.into_values().cloned().collect(),
        )
    }
}

#[derive(Debug, Message)]
#[rtype("Result<()>")]
pub struct CommitImport;

#[derive(Debug, Message)]
#[rtype("Result<()>")]
pub struct AbandonImport;

/// Land the committed import, if there is one, whichever process began it.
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
