//! The seam between a lane and a kind of channel.
//!
//! A driver works in steps. The lane hands it one step of one message, and it answers in terms that name no
//! protocol. The answer is committed before the lane starts that message's next step.

mod answer;
mod erased;
pub mod over_http;
mod steps;

pub use self::answer::{Answer, Down, Verdict};
pub use self::erased::dry_run;
pub(super) use self::erased::{Finished, Ready, driver_of};
pub use self::steps::{Driver, Message, Retraction, Saved, Step, Unsendable};
