//! The rules of delivery: lanes, retries, outages and alerts.

pub mod activity;
pub mod alert;
pub mod budget;
pub mod lane;
pub mod memory;
pub mod outage;
pub mod policy;
pub mod retraction;
pub mod retry;
pub mod wait;
