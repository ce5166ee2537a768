//! What a user configures.

#[doc(hidden)]
pub mod address;
pub mod settings;
