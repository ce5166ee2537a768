//! Rules and parsers, by example and by seeded property.

mod cron;
mod json;
pub mod mangled;
mod markdown;
mod retry;
mod split;
mod when;

use proptest::test_runner::{Config, RngSeed};

pub fn seeded() -> Config {
    Config {
        cases: 200,
        rng_seed: RngSeed::Fixed(2027),
        failure_persistence: None,
        ..Config::default()
    }
}
