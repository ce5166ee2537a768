//! The rules of delivery: lanes, retries, outages and alerts.

pub mod activity;
pub mod alert;
pub mod budget;
pub mod lane;
pub mod outage;
pub mod retry;
pub mod wait;
