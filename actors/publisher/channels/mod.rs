//! The kinds of destination, one to a file.

mod bluesky;
mod common;
mod discord;
mod email;
mod mastodon;
mod matrix;
mod ntfy;
mod slack;
mod teams;
mod telegram;
mod webhook;

use crate::model::channel::kind::Kind;

/// The kind of a channel whose URL no kind recognises.
pub const DEFAULT_KIND: &dyn Kind = &webhook::Webhook;

/// Every kind. A URL that several recognise belongs to the first of them.
pub const KINDS: &[&dyn Kind] = &[
    &discord::Discord,
    &slack::Slack,
    &teams::Teams,
    &telegram::Telegram,
    &mastodon::Mastodon,
    &matrix::Matrix,
    &bluesky::Bluesky,
    &ntfy::Ntfy,
    &email::Email,
    &webhook::Webhook,
];
