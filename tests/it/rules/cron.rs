use ak::model::time::cron::Cron;
use ak::model::time::when::{parse_fixed, zone};
use jiff::Timestamp;
use proptest::prelude::*;
use proptest::sample::select;

/// The firings after the local time `from`, as day, time and offset.
fn firings(expression: &str, name: &str, from: &str, count: usize) -> String {
    let zone = zone(name).unwrap();
    let (cron, from) = (
        Cron::new(expression, zone.clone()).unwrap(),
        parse_fixed(from, &zone, None).unwrap(),
    );
    let shown = cron.after(from).take(count).map(|time| {
        time.to_zoned_datetime(zone.clone())
            .strftime("%-d %H:%M%z")
            .to_string()
    });
    shown.collect::<Vec<_>>().join(", ")
}

#[test]
fn a_range_may_wrap_around() {
    for (wrapping, listed) in [
        ("0 9 1 nov-mar *", "0 9 1 1,2,3,11,12 *"),
        ("0 9 * * fri-mon", "0 9 * * 5,6,0,1"),
        ("0 22-2/2,12 * * *", "0 0,2,12,22 * * *"),
    ] {
        let first_ten = |expression| firings(expression, "UTC", "2027-01-01 00:00", 10);
        assert_eq!(first_ten(wrapping), first_ten(listed));
    }
}

#[test]
fn a_fixed_time_fires_once_when_the_clocks_change_and_an_interval_keeps_its_spacing() {
    let cases = [
        (
            "30 2 * * *",
            "Europe/Berlin",
            "2027-03-27 12:00",
            "28 03:00+0200, 29 02:30+0200",
        ),
        (
            "30 2,14 * * *",
            "America/New_York",
            "2027-03-14 00:00",
            "14 03:00-0400, 14 14:30-0400",
        ),
        (
            "30 2 * * *",
            "Europe/Berlin",
            "2027-10-30 12:00",
            "31 02:30+0200, 1 02:30+0100",
        ),
        (
            "0 * * * *",
            "Europe/Berlin",
            "2027-10-31 01:30",
            "31 02:00+0200, 31 02:00+0100, 31 03:00+0100",
        ),
        (
            "*/30 * * * *",
            "Australia/Sydney",
            "2027-10-03 01:15",
            "3 01:30+1000, 3 03:00+1100, 3 03:30+1100",
        ),
        (
            "@daily",
            "America/Santiago",
            "2027-09-04 12:00",
            "5 01:00-0300, 6 00:00-0300",
        ),
        (
            "15 2 * * *",
            "Australia/Lord_Howe",
            "2027-10-02 12:00",
            "3 02:30+1100, 4 02:15+1100",
        ),
        (
            "45 1 * * *",
            "Australia/Lord_Howe",
            "2027-04-03 12:00",
            "4 01:45+1100, 5 01:45+1030",
        ),
        (
            "*/15 * * * *",
            "Australia/Lord_Howe",
            "2027-04-04 01:20",
            "4 01:30+1100, 4 01:45+1100, 4 01:30+1030, 4 01:45+1030",
        ),
    ];
    for (expression, zone, from, wanted) in cases {
        assert_eq!(
            firings(expression, zone, from, wanted.split(',').count()),
            wanted,
            "{expression} in {zone}"
        );
    }
}

#[test]
fn days_mean_what_crontab_means() {
    // 1 March 2027 is a Monday.
    let cases = [
        ("0 0 * * 0", "7, 14"),
        ("0 0 * * 7", "7, 14"),
        ("0 0 * * FRI-sun", "5, 6, 7, 12"),
        ("0 0 3 * mon", "3, 8, 15"),
        ("0 0 */2 * mon", "15, 29"),
        ("0 0 0 2 * *", "2, 2"),
        ("@weekly", "7, 14"),
    ];
    for (expression, days) in cases {
        assert_eq!(
            firings(
                expression,
                "UTC",
                "2027-03-01 12:00",
                days.split(',').count()
            )
            .replace(" 00:00+0000", ""),
            days,
            "{expression}"
        );
    }
    for expression in [
        "0 0 30 2 *",
        "* * * *",
        "61 * * * *",
        "0 0 0 * * * 2027",
        "@reboot",
        "",
    ] {
        assert!(
            Cron::new(expression, jiff::tz::TimeZone::UTC)
                .and_then(|cron| cron.first_after(Timestamp::UNIX_EPOCH))
                .is_err(),
            "{expression}"
        );
    }
}

proptest! {
    #![proptest_config(super::seeded())]

    #[test]
    fn the_next_firing_lies_ahead_and_none_is_passed_over(
        expression in select(&["30 2 * * *", "0 */3 * * *", "*/20 * * * *", "0 0 1 * 1", "45 1,2 * * 0"]),
        name in select(&["Europe/Berlin", "America/Santiago", "Australia/Lord_Howe"]),
        change in select(&[1_806_195_600_i64, 1_824_944_400, 1_806_764_400, 1_822_491_000]),
        offset in -10_000..10_000_i64,
        share in 0.0..1.0,
    ) {
        let (cron, from) = (Cron::new(expression, zone(name).unwrap()).unwrap(), Timestamp::from_second(change + offset).unwrap());
        let next = cron.first_after(from).unwrap();
        let between = Timestamp::from_second(from.as_second() + ((next.as_second() - from.as_second()) as f64 * share) as i64).unwrap();
        prop_assert!(next > from);
        prop_assert_eq!(cron.first_after(between).unwrap(), next);
    }
}
