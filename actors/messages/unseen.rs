//! What `unseen` nodes, and the `http` nodes that poll feeds, ask of the queue.

use actix::Message;

use crate::model::error::Result;
use crate::model::job::JobId;
use crate::model::json::Json;
use crate::model::seen::{Sifted, Sighting};

/// Record what `job` has found at an `unseen` node. The answer has one element for each sighting.
#[derive(Debug, Message)]
#[rtype("Result<Vec<Sifted>>")]
pub struct NoteSeenKeys {
    /// The job that will hold the new items.
    pub job: JobId,
    /// One for each scope.
    pub sightings: Vec<Sighting>,
}

/// Whether one of `scopes` is new, and `node` has a memory from version 0.1 that it may go on from.
#[derive(Debug, Message)]
#[rtype("Result<bool>")]
pub struct MayInherit {
    /// A digest of the DAG's name and the node's.
    pub node: i64,
    /// The digests of the scopes.
    pub scopes: Vec<i64>,
}

/// A feed as it was last fetched.
#[derive(Clone, Debug)]
pub struct SavedFeed {
    /// A digest of the URL that answered, after any redirects.
    pub final_url: i64,
    /// The reply's `ETag`.
    pub etag: Option<String>,
    /// The reply's `Last-Modified`.
    pub last_modified: Option<String>,
    /// The result that the node had.
    pub result: Json,
}

/// What is stored for the request with this digest.
#[derive(Debug, Message)]
#[rtype("Result<RecalledFeed>")]
pub struct RecallFeed(pub i64);

/// The answer to [`RecallFeed`].
#[derive(Debug)]
pub struct RecalledFeed {
    /// The last reply, if it can be used again.
    pub saved: Option<SavedFeed>,
    /// Some `unseen` node has a memory from version 0.1.
    pub has_old_memory: bool,
}

/// Replace what is stored for a request, and forget the feeds that have not been saved for long.
#[derive(Debug, Message)]
#[rtype("Result<()>")]
pub struct SaveFeed {
    /// A digest of the node and of what it asks for.
    pub request: i64,
    /// `None` if the last reply cannot be used again.
    pub feed: Option<SavedFeed>,
}
