//! Rules and parsers, by example and by seeded property.

mod cron;
mod json;
pub mod mangled;
mod markdown;
mod retry;
mod split;
mod when;

use std::sync::LazyLock;

use ak::model::channel::Channels;
use ak::model::channel::kind::Profile;
use ak::publisher::channels::KINDS;
use proptest::test_runner::{Config, RngSeed};

pub fn seeded() -> Config {
    Config {
        cases: 200,
        rng_seed: RngSeed::Fixed(2027),
        failure_persistence: None,
        ..Config::default()
    }
}

pub fn kind_names() -> Vec<&'static str> {
    KINDS.iter().map(|kind| kind.profile().name).collect()
}

/// The chats whose message is one request with JSON. The others have suites of their own.
pub fn simple_chats() -> impl Iterator<Item = &'static Profile> + Clone {
    let profiles = KINDS.iter().map(|kind| kind.profile());
    profiles.filter(|profile| profile.chat && !["bluesky", "email"].contains(&profile.name))
}

/// A channel of each kind, named after it. Nothing is sent to them.
pub static CHANNELS: LazyLock<Channels> = LazyLock::new(|| {
    let mut config = String::new();
    for kind in KINDS {
        let profile = kind.profile();
        let name = profile.name;
        config += &format!(
            "[channels.{name}]\nkind = '{name}'\nurl = '{}'\n",
            profile.example_url
        );
        for key in profile.keys {
            config += &format!("{} = '{}'\n", key.name, key.example);
        }
    }
    ak::channels(toml::from_str(&config).unwrap()).unwrap()
});
