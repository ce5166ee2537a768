//! Clocks, and times as people write them.

pub mod clock;
#[doc(hidden)]
pub mod clock_check;
pub mod cron;
pub mod period;
pub mod when;
