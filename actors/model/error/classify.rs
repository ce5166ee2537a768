//! The code and the advice of each error.

use super::{Advice, Code, ContentError, Error, RowProblem, StoreError};
use crate::model::secret::SecretError;
use crate::model::time::when::TimeError;

impl Error {
    /// What kind of error this is.
    pub fn code(&self) -> Code {
        match self {
            Self::InBatch { source, .. } => source.code(),
            Self::BadName(_) | Self::BadRequest(_) | Self::ChannelHasUrl(_) => Code::BadValue,
            Self::Time(_) => Code::BadTime,
            Self::UnknownChannel { .. } => Code::UnknownChannel,
            Self::UnknownNode { .. } => Code::UnknownNode,
            Self::Content(ContentError::TooLong { .. }) => Code::TooLong,
            Self::Content(ContentError::OverLimit { .. }) => Code::OverLimit,
            Self::Content(_) => Code::BadContent,
            Self::BadUrl(_) => Code::BadUrl,
            Self::Dag(_) => Code::BadDag,
            Self::Rows(_) => Code::BadRows,
            Self::Unresolved { .. } => Code::ChannelUnresolved,
            Self::PostNotFound(_) => Code::PostNotFound,
            Self::JobNotFound(_) => Code::JobNotFound,
            Self::ScheduleNotFound { .. } => Code::ScheduleNotFound,
            Self::DagNotFound(_) => Code::DagNotFound,
            Self::WrongStatus { .. }
            | Self::WrongJobStatus { .. }
            | Self::NotWaiting { .. }
            | Self::UnreadablePost { .. } => Code::WrongStatus,
            Self::PartlySent(_)
            | Self::MayHaveArrived(_)
            | Self::HasGoneOut(_)
            | Self::MayHaveGoneOut(_) => Code::GoneOut,
            Self::EditConflict(_)
            | Self::Changed(_)
            | Self::ScheduleExists(_)
            | Self::KeyTaken(_)
            | Self::OtherBatch
            | Self::Superseded { .. }
            | Self::JobTakenOver(_) => Code::Conflict,
            Self::CannotRun { .. } => Code::CannotRun,
            Self::NotDelivered { .. } => Code::NotDelivered,
            Self::FailedEarlier { .. } => Code::KeyOfFailedPost,
            Self::NotRetracted { .. } => Code::NotRetracted,
            Self::LocalOnly(_) => Code::Forbidden,
            Self::Setting { .. } => Code::BadConfig,
            Self::File { .. } | Self::QueueFile { .. } | Self::NotABackup { .. } => Code::File,
            Self::Store(_)
            | Self::ImportLost
            | Self::ImportNotLanded(_)
            | Self::Fenced
            | Self::OtherStore { .. }
            | Self::LeftBehind { .. }
            | Self::Moved { .. }
            | Self::StoreInUse { .. }
            | Self::DamagedStoreInUse
            | Self::TargetInUse(_)
            | Self::WouldReplace(_) => Code::Store,
            Self::Busy(_) | Self::OwnerSilent(_) => Code::Busy,
            Self::Stopped => Code::Stopped,
            Self::Interrupted(_) => Code::Interrupted,
        }
    }

    /// The steps that would help, if a front end has a way to take them.
    pub fn advice(&self) -> Vec<Advice> {
        match self {
            Self::InBatch { source, .. } => source.advice(),
            Self::Content(error) => error.advice(),
            Self::Rows(rows) => rows.advice.clone(),
            Self::Time(TimeError::LongPast(_)) => vec![Advice::switch_on("allow_past")],
            Self::Unresolved {
                source: SecretError::NotConfigured,
                ..
            } => vec![Advice::AddChannel],
            Self::PostNotFound(_) => vec![Advice::ListPosts],
            Self::WrongStatus { id, .. } | Self::Interrupted(id) | Self::KeyTaken(id) => {
                vec![Advice::ShowPost(id.clone())]
            }
            Self::PartlySent(id) | Self::MayHaveArrived(id) | Self::MayHaveGoneOut(id) => {
                vec![Advice::RemovePost(id.clone())]
            }
            Self::HasGoneOut(id) => vec![
                Advice::RetractPost(id.clone()),
                Advice::RemovePost(id.clone()),
            ],
            Self::FailedEarlier { id, .. } => vec![Advice::RetryPost(id.clone())],
            Self::JobNotFound(_) => vec![Advice::ListJobs],
            Self::OwnerSilent(id) => vec![Advice::ShowJob(id.clone())],
            Self::Superseded { node, .. } => vec![Advice::set("from", node)],
            Self::DagNotFound(_) => vec![Advice::ListDags],
            Self::WouldReplace(_) => vec![Advice::Confirm],
            Self::Store(StoreError::Damaged { .. }) => vec![Advice::RestoreBackup],
            Self::Store(StoreError::NotUtf8 { .. }) => vec![Advice::CreateUtf8Database],
            _ => Vec::new(),
        }
    }
}

impl ContentError {
    fn advice(&self) -> Vec<Advice> {
        match self {
            Self::NoUrl(_) => vec![Advice::set("webhook_url", "URL"), Advice::AddChannel],
            Self::TooLong { .. } => vec![Advice::set("overflow", "split")],
            Self::Unconvertible(_) => vec![Advice::set("format", "plain")],
            Self::NoHeader(_) => vec![
                Advice::set("map", "body=HEADER"),
                Advice::set("columns", "scheduled_at,body"),
            ],
            Self::NeedsOption { advice, .. } => vec![advice.clone()],
            _ => Vec::new(),
        }
    }
}

impl From<Error> for RowProblem {
    fn from(error: Error) -> Self {
        let mut advice = error.advice();
        // Only an import can be told in which order its dates are.
        if let Error::Time(TimeError::AmbiguousDate(_)) = error {
            advice.push(Advice::set("date_order", "dmy"));
            advice.push(Advice::set("date_order", "mdy"));
        }
        Self {
            text: error.to_string(),
            advice,
        }
    }
}
