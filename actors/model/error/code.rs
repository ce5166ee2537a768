//! The codes by which programs tell errors apart.

/// What kind of error something is. Its name in snake case is part of the API and of `--json`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Code {
    BadValue,
    BadTime,
    UnknownChannel,
    UnknownNode,
    BadContent,
    TooLong,
    OverLimit,
    BadUrl,
    BadDag,
    BadRows,
    ChannelUnresolved,
    PostNotFound,
    JobNotFound,
    ScheduleNotFound,
    DagNotFound,
    WrongStatus,
    GoneOut,
    Conflict,
    CannotRun,
    NotDelivered,
    KeyOfFailedPost,
    NotRetracted,
    Forbidden,
    BadConfig,
    File,
    Store,
    Busy,
    Stopped,
    Interrupted,
}

/// Whose fault an error is. The CLI's exit status follows from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Runtime,
    Usage,
    Content,
    Interrupted,
}

impl Code {
    /// The code as it appears in JSON.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// The broad kind of the error, from which a front picks its status or exit code.
    pub fn class(self) -> Class {
        match self {
            Self::BadValue | Self::BadTime | Self::UnknownChannel | Self::UnknownNode => {
                Class::Usage
            }
            Self::BadContent
            | Self::TooLong
            | Self::OverLimit
            | Self::BadUrl
            | Self::BadDag
            | Self::BadRows
            | Self::ChannelUnresolved => Class::Content,
            Self::Interrupted => Class::Interrupted,
            Self::PostNotFound
            | Self::JobNotFound
            | Self::ScheduleNotFound
            | Self::DagNotFound
            | Self::WrongStatus
            | Self::GoneOut
            | Self::Conflict
            | Self::CannotRun
            | Self::NotDelivered
            | Self::KeyOfFailedPost
            | Self::NotRetracted
            | Self::Forbidden
            | Self::BadConfig
            | Self::File
            | Self::Store
            | Self::Busy
            | Self::Stopped => Class::Runtime,
        }
    }
}
