//! What the registry and its tasks have of the rest of the process.

use std::path::PathBuf;
use std::sync::Arc;

use actix::prelude::{Message, Recipient, RecipientRequest};

use crate::messages::{
    AcquireJob, ClaimJobs, Commit, EndIsolation, GetJobRecord, ListJobs, LoadJob, SecretVariables,
    TakeOverJob, Watch,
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
    pub secret_variables: Recipient<SecretVariables>,
    pub take_over: Recipient<TakeOverJob>,
    pub end_isolation: Recipient<EndIsolation>,
    pub for_kinds: KindMessages,
}

/// Where the messages go that only some kinds of node send, by their type. The registry knows none of them.
#[derive(Clone, Default)]
pub struct KindMessages(Arc<http::Extensions>);

impl KindMessages {
    /// Lets nodes send `M` to `recipient`.
    pub fn with<M>(mut self, recipient: Recipient<M>) -> Self
    where
        M: Message<Result: Send> + Send + 'static,
    {
        Arc::make_mut(&mut self.0).insert(recipient);
        self
    }

    /// # Panics
    /// If `M` has no recipient. That fails only the node that sends it.
    pub(super) fn send<M>(&self, message: M) -> RecipientRequest<M>
    where
        M: Message<Result: Send> + Send + 'static,
    {
        match self.0.get::<Recipient<M>>() {
            Some(recipient) => recipient.send(message),
            None => panic!("{} has no recipient", std::any::type_name::<M>()),
        }
    }
}
