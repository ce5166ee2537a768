//! Next steps, which each front end puts in its own terms.

use crate::model::job::JobId;
use crate::model::post::PostId;

/// A step that would help with an error. The CLI shows it as a command or a flag, and the API as a route or a field.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Advice {
    /// Repeat the request with an option. `option` is its name in the API, and a switch has an empty `value`.
    Set {
        option: &'static str,
        value: String,
    },
    /// Repeat the request, and confirm that it may destroy something.
    Confirm,
    AddChannel,
    ListPosts,
    ShowPost(PostId),
    RetryPost(PostId),
    RetractPost(PostId),
    RemovePost(PostId),
    ListJobs,
    ShowJob(JobId),
    ListDags,
    RestoreBackup,
    CreateUtf8Database,
}

impl Advice {
    /// Advises giving the option this value.
    pub fn set(option: &'static str, value: impl Into<String>) -> Self {
        Self::Set {
            option,
            value: value.into(),
        }
    }

    /// Advises turning on an option that takes no value.
    pub fn switch_on(option: &'static str) -> Self {
        Self::set(option, "")
    }
}
