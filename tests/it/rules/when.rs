use ak::model::time::when::{DateOrder, TimeError, parse, parse_fixed, zone};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use proptest::prelude::*;
use proptest::sample::select;

#[test]
fn usual_spellings_mean_the_same_time() {
    let berlin = zone("Europe/Berlin").unwrap();
    let spellings = [
        "2027-03-13T13:00:00Z",
        "2027-03-13t13:00:00.000000001z",
        "2027-03-13T15:00:00+02:00",
        "2027-03-13T08:00[America/New_York]",
        " 2027-03-13 14:00 ",
        "2027-03-13 13:00:00 UTC",
        "2027-03-13 12:00:00 -0100",
        "2027/3/13 14:00",
        "13.03.2027 14:00",
        "3/13/2027 2:00:00 PM",
        "3/13/2027, 2:00\u{202f}p.m.",
        "13-Mar-27 14:00",
        "Saturday, March 13th, 2027 at 2pm",
        "2027-03-13 08:00 America/New_York",
        "2027-03-13 14:00 CET",
        "2027-03-13 5am PST",
        "Sat Mar 13 13:00:00 UTC 2027",
        "Sat Mar 13 04:00:00 PM +03 2027",
        "2pm on 13 March 2027",
    ];
    for text in spellings {
        assert_eq!(
            parse_fixed(text, &berlin, None).expect(text).to_string(),
            "2027-03-13T13:00:00Z",
            "{text}"
        );
    }
}

#[test]
fn a_day_that_is_left_open_is_the_next_one_that_fits() {
    let berlin = zone("Europe/Berlin").unwrap();
    let friday_noon = "2027-03-26T11:00:00Z".parse().unwrap();
    for (text, wanted) in [
        ("17:00", "2027-03-26T16:00:00Z"),
        ("9 am", "2027-03-27T08:00:00Z"),
        ("today 9am", "2027-03-26T08:00:00Z"),
        ("Tomorrow at noon", "2027-03-27T11:00:00Z"),
        ("9am tomorrow Asia/Tokyo", "2027-03-27T00:00:00Z"),
        ("friday 10:00", "2027-04-02T08:00:00Z"),
        ("Jan 8 9am", "2028-01-08T08:00:00Z"),
        ("2027-10-31 02:30 CEST", "2027-10-31T00:30:00Z"),
    ] {
        assert_eq!(
            parse(text, &berlin, friday_noon).expect(text).to_string(),
            wanted,
            "{text}"
        );
    }
    for text in [
        "tomorrow",
        "next friday 9am",
        "Feb 30 9am",
        "2027-07-01 9:00 CET",
        "2027-07-01 9:00 IST",
    ] {
        assert!(parse(text, &berlin, friday_noon).is_err(), "{text}");
    }
    assert!(parse_fixed("tomorrow 9am", &berlin, None).is_err());
}

#[test]
fn an_ambiguous_date_needs_its_order() {
    let read = |text, order| parse_fixed(text, &TimeZone::UTC, order).map(|time| time.to_string());
    assert!(matches!(
        read("01/03/2027 9:00", None),
        Err(TimeError::AmbiguousDate(_))
    ));
    assert!(matches!(
        read("27/03/01 9:00", None),
        Err(TimeError::AmbiguousDate(_))
    ));
    assert_eq!(
        read("01/03/2027 9:00", Some(DateOrder::Dmy)).unwrap(),
        "2027-03-01T09:00:00Z"
    );
    assert_eq!(
        read("01/03/27 12am", Some(DateOrder::Mdy)).unwrap(),
        "2027-01-03T00:00:00Z"
    );
}

proptest! {
    #![proptest_config(super::seeded())]

    #[test]
    fn a_local_time_reads_back_unless_the_clocks_repeat_it(
        minute in 29_000_000..35_000_000_i64,
        name in select(&["Europe/Berlin", "America/Santiago", "Australia/Lord_Howe", "Asia/Kolkata"]),
        format in select(&["%Y-%m-%d %H:%M", "%d.%m.%Y %H:%M:%S", "%b %-d, %Y %-I:%M %p"]),
    ) {
        let (zone, time) = (zone(name).unwrap(), Timestamp::from_second(minute * 60).unwrap());
        match parse_fixed(&time.to_zoned_datetime(zone.clone()).strftime(format).to_string(), &zone, Some(DateOrder::Dmy)) {
            Ok(read) => prop_assert_eq!(read, time),
            Err(error) => prop_assert!(matches!(error, TimeError::Repeated { .. }), "{}", error),
        }
    }

    #[test]
    fn a_relative_time_never_lies_in_the_past(text in "in [-0-9. ]{0,12}(s|m|h|d|y| ago|é){0,3}") {
        let now = Timestamp::constant(1_800_000_000, 0);
        prop_assert!(parse(&text, &TimeZone::UTC, now).ok().is_none_or(|time| time >= now));
    }
}
