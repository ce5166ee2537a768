//! Plain types and the rules over them, by subject. Nothing here opens a file, a store or a connection.

pub mod channel;
pub mod config;
#[doc(hidden)]
pub mod delivery;
pub mod draft;
pub mod error;
pub mod health;
pub mod job;
pub mod json;
pub mod owner;
#[doc(hidden)]
pub mod panics;
pub mod post;
pub mod request;
pub mod revision;
pub mod schedule;
pub mod secret;
#[doc(hidden)]
pub mod seen;
#[doc(hidden)]
pub mod text;
pub mod time;
