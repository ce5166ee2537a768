//! What the registry and its tasks have of the rest of the process.

use std::path::PathBuf;
use std::sync::Arc;

use actix::Recipient;

use crate::messages::{
    AcquireJob, ClaimJobs, Commit, EndIsolation, GetJobRecord, ListJobs, LoadJob, MayInherit,
    NoteSeenKeys, PostWithKey, RecallFeed, SaveFeed, SecretVariables, TakeOverJob, Watch,
};
use crate::model::channel::Channels;
use crate::model::time::clock::Clock;
use crate::outbound::Outbound;

/// What all tasks of a process use.
#[derive(Clone)]
pub struct Resources {
    pub clock: Clock,
    pub channels: Arc<Channels>,
    pub outbound: Outbound,
    pub store: Store,
    pub home: PathBuf,
}

/// The queue, as the registry and its nodes see it.
#[derive(Clone)]
pub struct Store {
    pub commit: Recipient<Commit>,
    pub claim: Recipient<ClaimJobs>,
    pub acquire: Recipient<AcquireJob>,
    pub load: Recipient<LoadJob>,
    pub record: Recipient<GetJobRecord>,
    pub list: Recipient<ListJobs>,
    pub watch: Recipient<Watch>,
    pub note_seen: Recipient<NoteSeenKeys>,
    pub may_inherit: Recipient<MayInherit>,
    pub recall_feed: Recipient<RecallFeed>,
    pub save_feed: Recipient<SaveFeed>,
    pub post_with_key: Recipient<PostWithKey>,
    pub secret_variables: Recipient<SecretVariables>,
    pub take_over: Recipient<TakeOverJob>,
    pub end_isolation: Recipient<EndIsolation>,
}
