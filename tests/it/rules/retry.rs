use std::time::{Duration, Instant};

use ak::model::delivery::lane::{Next, Pacing};
use ak::model::delivery::outage::{
    ALERT_AFTER, DEFAULT_PATIENCE, FailedProbe, LONGEST_PROBE_WAIT, Outage, Verdict, judge,
};
use ak::model::delivery::policy::{Backoff, Policy, UnknownOutcome};
use ak::model::delivery::retry::{
    MAX_PAUSE, MAX_STRIKES, MIN_PAUSE, StepResult, Trouble, after_sending, backoff,
};
use ak::model::post::Outcome;
use ak::model::time::clock::Moment;
use ak::model::time::clock_check::{CautiousClock, PROBATION};
use jiff::Timestamp;
use proptest::prelude::*;
use proptest::sample::select;

use crate::actors::claim;

const START: Timestamp = Timestamp::constant(1_800_000_000, 0);
const MINUTE: Duration = Duration::from_secs(60);
const YEAR: Duration = Duration::from_secs(365 * 86400);

fn fail_probe(earlier: Option<Outage>, at: Timestamp) -> Verdict {
    judge(
        earlier,
        FailedProbe {
            at,
            waiting_since: START,
            lone_post: None,
        },
        DEFAULT_PATIENCE,
        MINUTE,
    )
}

#[test]
fn probes_grow_apart_with_one_alert_after_five_minutes_until_the_patience_runs_out() {
    let mut verdict = fail_probe(None, START);
    let mut waits = Vec::new();
    let mut alerts = Vec::new();
    while !verdict.gives_up {
        let Outage {
            probed_at,
            next_probe,
            ..
        } = verdict.outage;
        waits.push(next_probe.after(probed_at).as_secs() / 60);
        verdict = fail_probe(Some(verdict.outage), next_probe);
        alerts.extend(verdict.raises_alert.then(|| next_probe.after(START)));
    }
    assert_eq!(waits[..7], [1, 2, 2, 6, 12, 15, 15]);
    assert_eq!(
        waits.iter().max(),
        Some(&(LONGEST_PROBE_WAIT.as_secs() / 60))
    );
    assert_eq!(alerts, [ALERT_AFTER]);
    assert_eq!(verdict.outage.probed_at.after(START), DEFAULT_PATIENCE);
}

#[test]
fn a_clock_that_is_ahead_for_a_moment_does_not_use_up_the_patience() {
    for ahead in [DEFAULT_PATIENCE + MINUTE, YEAR] {
        let during = fail_probe(Some(fail_probe(None, START).outage), START.plus(ahead));
        let after = fail_probe(Some(during.outage), START.plus(MINUTE));
        assert!(!during.gives_up && !after.gives_up && after.outage.lasted <= MINUTE);
    }
}

#[test]
fn retention_believes_a_jump_of_the_clock_only_once_it_has_lasted() {
    let steady = Instant::now();
    let mut running = CautiousClock::new(START, steady, None);
    assert_eq!(
        running.read(START.plus(YEAR), steady + MINUTE),
        START.plus(MINUTE)
    );
    assert_eq!(
        running.read(START.plus(2 * MINUTE), steady + 2 * MINUTE),
        START.plus(2 * MINUTE)
    );

    let mut just_started = CautiousClock::new(START.plus(YEAR), steady, Some(START));
    assert_eq!(just_started.read(START.plus(YEAR), steady), START);
    assert_eq!(
        just_started.read(START.plus(YEAR + PROBATION), steady + PROBATION),
        START.plus(YEAR + PROBATION)
    );
}

#[test]
fn running_out_of_files_never_uses_an_attempt() {
    let policy = Policy {
        max_attempts: 1,
        backoff: Backoff::None,
        unknown_outcome: UnknownOutcome::Hold,
        patience: Duration::ZERO,
    };
    let claim = claim(1);
    let mut pacing = Pacing::default();
    let mut now = START;
    for _ in 0..100 {
        let report = StepResult {
            trouble: Some(Trouble::Exhausted),
            ..StepResult::cut_short(&claim, "no files", now)
        };
        let settled = after_sending(&claim, report, policy, &mut pacing, now, 0.5);
        assert_eq!(
            (settled.progress, settled.next),
            (claim.progress, Next::Due(claim.due_at))
        );
        assert!((MIN_PAUSE..2 * MINUTE).contains(&pacing.paused_until.after(now)));
        now = pacing.paused_until;
    }
}

proptest! {
    #![proptest_config(super::seeded())]

    #[test]
    fn a_post_that_never_gets_through_fails_within_its_attempts(
        replies in prop::collection::vec(
            (select(&[Outcome::Failed, Outcome::RateLimited, Outcome::Unknown]), prop::option::of(0..u64::MAX)),
            30 * MAX_STRIKES as usize,
        ),
        max_attempts in 1..5_u32,
        backoff in select(&[Backoff::None, Backoff::Exponential]),
    ) {
        let policy = Policy { max_attempts, backoff, unknown_outcome: UnknownOutcome::Resend, patience: Duration::ZERO };
        let (mut claim, mut pacing, mut now) = (claim(1), Pacing::default(), Timestamp::constant(1_800_000_000, 0));
        for (outcome, wait) in replies {
            let mut report = StepResult { trouble: None, wait: wait.map(Duration::from_nanos), ..StepResult::cut_short(&claim, "", now) };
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
