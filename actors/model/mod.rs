//! Plain types and the rules over them, by subject. Nothing here opens a file, a store or a connection.

pub mod channel;
pub mod config;
pub mod delivery;
pub mod draft;
pub mod error;
pub mod health;
pub mod job;
pub mod json;
pub mod owner;
pub mod panics;
pub mod post;
pub mod request;
pub mod schedule;
pub mod secret;
pub mod seen;
pub mod text;
pub mod time;
