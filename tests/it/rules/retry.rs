use std::time::Duration;

use ak::model::clock::Moment;
use ak::model::lane::{Next, Pacing};
use ak::model::post::Outcome;
use ak::model::retry::{
    Backoff, MAX_PAUSE, MAX_STRIKES, MIN_PAUSE, Policy, Report, UnknownOutcome, after_sending, backoff,
};
use jiff::Timestamp;
use proptest::prelude::*;
use proptest::sample::select;

use crate::actors::claim;

proptest! {
    #![proptest_config(super::seeded())]

    #[test]
    fn a_post_that_never_gets_through_fails_within_its_attempts(
        replies in prop::collection::vec(
            (select(&[Outcome::Failed, Outcome::RateLimited, Outcome::Unknown]), prop::option::of(0..u64::MAX)),
            5 * MAX_STRIKES as usize,
        ),
        max_attempts in 1..5_u32,
        backoff in select(&[Backoff::None, Backoff::Exponential]),
    ) {
        let policy = Policy { max_attempts, backoff, unknown_outcome: UnknownOutcome::Resend };
        let (mut claim, mut pacing, mut now) = (claim(1), Pacing::default(), Timestamp::constant(1_800_000_000, 0));
        for (outcome, wait) in replies {
            let mut report = Report { cut_short: false, wait: wait.map(Duration::from_nanos), ..Report::cut_short(&claim, "", now) };
            report.attempt.outcome = outcome;
            let settled = after_sending(&claim, report, policy, &mut pacing, now, 0.5);
            prop_assert!(settled.progress.attempts <= max_attempts);
            if settled.next == Next::Failed {
                return Ok(());
            }
            if outcome == Outcome::RateLimited {
                prop_assert!((MIN_PAUSE..=MAX_PAUSE).contains(&pacing.paused_until.after(now)));
                prop_assert_eq!((settled.progress.attempts, settled.next), (claim.progress.attempts, Next::Due(claim.due_at)));
            }
            (claim.progress, now) = (settled.progress, now.max(pacing.paused_until));
        }
        prop_assert!(false, "it never failed");
    }

    #[test]
    fn backoff_grows_to_an_hour(failures in 1..100_u32, jitter in 0.0..1.0) {
        prop_assert!(backoff(failures, jitter) <= backoff(failures + 1, jitter));
        prop_assert!((Duration::from_secs(1)..=Duration::from_secs(3600)).contains(&backoff(failures, jitter)));
    }
}
