//! What users ask for, in the terms in which they ask. Every front end fills in these types, and what their fields
//! mean is decided here alone.

mod context;
mod edit;
mod fields;
mod post;
mod preview;
mod schedule;
mod schedule_edit;
mod time;

pub use self::context::context;
pub use self::edit::PostEdit;
pub use self::fields::{Format, Names, word};
pub use self::post::{PostRequest, Reach};
pub use self::preview::Preview;
pub use self::schedule::{DagFile, ScheduleRequest, ScheduledWork};
pub use self::schedule_edit::ScheduleEdit;
pub use self::time::When;
