//! What can be done with a post as it stands. The store enforces these rules, and the dashboard offers what they allow.

use crate::model::error::{Error, Result};
use crate::model::post::{Post, Status};

/// A change that a user can ask for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PostAction {
    Edit,
    Retry,
    Cancel,
    Remove,
}

impl PostAction {
    /// Refuses this action unless `post` allows it. `may_have_gone_out` says that some of the post may have arrived.
    pub fn check(self, post: &Post, may_have_gone_out: bool) -> Result<()> {
        let id = || post.given.id.clone();
        let has_been_tried = post.attempts > 0 || post.last_error.is_some();
        match (self, post.status) {
            (Self::Cancel, Status::Published) => Err(Error::HasGoneOut(id())),
            (Self::Cancel, Status::Pending | Status::Failed) if may_have_gone_out => {
                Err(Error::MayHaveGoneOut(id()))
            }
            (Self::Retry, Status::Pending) if has_been_tried => Ok(()),
            (Self::Edit | Self::Cancel | Self::Remove, Status::Pending)
            | (Self::Remove, Status::Published)
            | (_, Status::Failed) => Ok(()),
            (_, status) => Err(Error::WrongStatus {
                id: id(),
                status,
                action: self.past_participle(),
            }),
        }
    }

    fn past_participle(self) -> &'static str {
        match self {
            Self::Edit => "edited",
            Self::Retry => "retried",
            Self::Cancel => "cancelled",
            Self::Remove => "removed",
        }
    }
}
