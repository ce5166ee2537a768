//! The messages that a program may send to an actor's address itself. [`Service::call`](crate::Service::call) is the
//! usual way in.
//!
//! The rest of this module is the protocol between the actors. It is hidden, because sending it out of turn would break
//! their guarantees.

mod control;
mod delivery;
mod health;
mod import;
mod jobs;
mod posts;
mod schedules;
mod survey;
mod unseen;
mod watch;

pub use control::{Start, Stop};
pub use posts::GetPost;

#[doc(hidden)]
pub use control::*;
#[doc(hidden)]
pub use delivery::*;
#[doc(hidden)]
pub use health::*;
#[doc(hidden)]
pub use import::*;
#[doc(hidden)]
pub use jobs::*;
#[doc(hidden)]
pub use posts::*;
#[doc(hidden)]
pub use schedules::*;
#[doc(hidden)]
pub use survey::*;
#[doc(hidden)]
pub use unseen::*;
#[doc(hidden)]
pub use watch::*;
