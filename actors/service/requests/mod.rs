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
    CheckDag, DagReport, DagSource, GetDagDefaults, ListDags, Plot, PlotDag, PlotFormat, PlotJob,
};
pub use self::import::{ImportPosts, ImportReport, PreviewAction, PreviewRow};
pub use self::job_log::{LogPage, ReadLog};
pub use self::job_posts::ListUnpublishedPosts;
pub use self::jobs::{
    ApproveTask, AwaitJob, CancelJob, GetJob, GetJobRecord, InspectJob, InspectedJob, RejectTask,
    RemoveJob, RetryJob, RetryJobFromItsFile, StartJob, StartJobOnce, StartedJob, StopJob,
};
pub use self::post_changes::{EditPost, PrunePosts, RetractPost, RetryFailedPosts};
pub use self::post_lists::{
    CountPosts, ListPostPage, ListPostsByPeriod, PostPages, PostView, ReadAllPosts,
};
pub use self::publishing::{
    Interruption, Publication, PublishNow, QueuePosts, QueuePostsOnce, Queued, TestChannel,
};
pub use self::schedules::{
    AddNewSchedule, AddSchedule, CronTimes, EditSchedule, PauseSchedule, RemoveSchedule,
    ResumeSchedule, TriggerSchedule,
};
pub use self::status::{
    DownChannel, GetHealth, GetStatusReport, PausedChannel, StatusReport, StoreStatus,
    UnresolvableChannel,
};
pub use crate::dag::messages::Placement;
pub use crate::messages::{
    CancelPost, Counts, Cursor, Daemons, Down, Filter, GetPost, GetSchedule, Hour, JobSet,
    LaneSummary, ListJobPosts, ListJobs, ListSchedules, MOST_COUNTED_IN_PERIOD, Overview,
    PageOfSchedules, PostPage, PostReport, PreviewPosts, RecentActivity, RemovePost, RetryPost,
    SchedulePage, ScheduleReport, SomePosts, Submitted, SummariseJobs, Tally,
};
pub use crate::model::request::{
    DagFile, PostEdit, PostRequest, ScheduleEdit, ScheduleRequest, ScheduledWork,
};
