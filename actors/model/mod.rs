//! Plain types and the rules over them. Nothing here opens a store or a connection.

pub mod activity;
pub mod address;
pub mod alert;
pub mod attachment;
pub mod channel;
pub mod clock;
pub mod cron;
pub mod draft;
pub mod entry;
pub mod error;
pub mod import;
pub mod job;
pub mod kind;
pub mod lane;
pub mod metrics;
pub mod owner;
pub mod post;
pub mod retry;
pub mod schedule;
pub mod secret;
pub mod settings;
pub mod split;
pub mod template;
pub mod text;
pub mod when;
