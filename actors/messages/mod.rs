//! Everything that crosses between actors. The CLI and library users send the same messages.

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

pub use control::*;
pub use delivery::*;
pub use health::*;
pub use import::*;
pub use jobs::*;
pub use posts::*;
pub use schedules::*;
pub use survey::*;
pub use unseen::*;
pub use watch::*;
