//! What can go wrong with the database.

use std::sync::Arc;

type Cause = Arc<dyn std::error::Error + Send + Sync>;

/// A failure of the database. It is `Clone` because one failed commit answers many callers.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    #[error(
        "the database {place} is damaged and was left untouched ({cause}); restore a backup, or move it away to start empty"
    )]
    Damaged { place: String, cause: Cause },
    #[error(
        "the database {place} has format {found}, newer than the {known} that this ak knows, and was left untouched; upgrade ak"
    )]
    Newer {
        place: String,
        found: i64,
        known: i64,
    },
    #[error(
        "the database {place} needs an upgrade, but process {pid} on {host}, an older ak, is still using it, so it was left untouched; stop every older daemon first"
    )]
    OlderProcess {
        place: String,
        pid: u32,
        host: String,
    },
    #[error(
        "the database {place} has the encoding {encoding}, and ak needs UTF8; make one that has it, and bring over any data"
    )]
    NotUtf8 { place: String, encoding: String },
    #[error(
        "the database {place} is behind a pooler that has lost track of prepared statements; connect directly, pool by session, or use PgBouncer 1.21 or later with max_prepared_statements at 200 or more, and then start ak again"
    )]
    UnfitPooler { place: String },
    #[error(
        "the database {place} belongs to another program and was left untouched; move it away, or use another home"
    )]
    Foreign { place: String },
    #[error(
        "the database {place} cannot be used now ({cause}); check its disk, its permissions and what else has it open"
    )]
    Unavailable { place: String, cause: Cause },
    #[error(
        "the database {place} cannot be reached ({cause}); check the server, the network and the URL"
    )]
    Disconnected { place: String, cause: String },
    #[error(
        "the database {place} was lost during a commit, so the change may or may not be stored; look before trying again"
    )]
    InDoubt { place: String },
    /// The queue runs such a transaction again, so no caller gets this.
    #[error("a transaction met another one, and must be run again alone")]
    MustRunAlone,
    #[error("the database refused a statement: {0}")]
    Statement(Cause),
    #[error("the database holds a value that ak cannot read: {0}")]
    Unreadable(String),
}
