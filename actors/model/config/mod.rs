//! What a user configures.

pub mod address;
pub mod settings;
