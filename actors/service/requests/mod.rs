//! All that [`Service::call`](crate::Service::call) can be asked to do, with the types of the replies.
//!
//! The CLI, the API and the dashboard use nothing else, so each rule behind these requests holds for all of them.

mod channels;
mod dags;
mod import;
mod job_log;
mod job_posts;
mod jobs;
mod post_changes;
mod post_lists;
mod publishing;
mod schedules;
mod status;

pub use self::channels::{ChannelView, ListChannels, ListDestinations};
pub use self::dags::{
    CheckDag, DagReport, DagSource, ListDags, Plot, PlotDag, PlotFormat, PlotJob,
};
pub use self::import::{ImportPosts, ImportReport, PreviewAction, PreviewRow};
pub use self::job_log::{LogPage, ReadLog};
pub use self::job_posts::ListUnpublishedPosts;
pub use self::jobs::{
    ApproveTask, AwaitJob, CancelJob, GetJob, GetJobRecord, GetJobWithSpec, JobWithSpec,
    RejectTask, RemoveJob, RetryJob, StartJob, StopJob,
};
pub use self::post_changes::{EditPost, PrunePosts, RetractPost, RetryFailedPosts};
pub use self::post_lists::{ListPostPage, ListPostsByPeriod, PostPages, PostView, ReadAllPosts};
pub use self::publishing::{
    Interruption, Publication, PublishNow, QueuePosts, Queued, TestChannel,
};
pub use self::schedules::{
    AddSchedule, CronTimes, PauseSchedule, RemoveSchedule, ResumeSchedule, TriggerSchedule,
};
pub use self::status::{
    DownChannel, GetHealth, GetStatusReport, PausedChannel, StatusReport, StoreStatus,
    UnresolvableChannel,
};
pub use crate::dag::messages::Placement;
pub use crate::messages::{
    CancelPost, Counts, Cursor, Daemons, Down, Filter, GetPost, GetSchedule, Hour, JobSet,
    LaneSummary, ListJobs, ListSchedules, Overview, PageOfSchedules, PostPage, PostReport,
    RecentActivity, RemovePost, RetryPost, SchedulePage, ScheduleReport, Submitted, Tally,
};
pub use crate::model::request::{DagFile, PostEdit, PostRequest, ScheduleRequest, ScheduledWork};
