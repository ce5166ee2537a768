//! Good input, damaged at random: each parser answers or refuses, and none panics.
//!
//! For a longer search: `PROPTEST_CASES=100000 PROPTEST_RNG_SEED=1 cargo test --test it mangled`

use std::path::Path;

use ak::dag::{Dag, plot};
use ak::go_template::engine as template;
use ak::import::{self, DateSorter, Layout};
use ak::model::draft::{Draft, Overflow};
use ak::model::error::Class;
use ak::model::post::{Mention, NewPost};
use ak::model::time::cron::Cron;
use ak::model::time::when;
use ak::publisher::driver::{Message, Saved, dry_run};
use jiff::Timestamp;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::spreadsheets::hostile::{SHEET, STRINGS, workbook};

use super::{CHANNELS, kind_names};

const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

/// What means something to one parser or another, parted by `¦`.
const PIECES: &str = "¦ ¦\n¦\r\n¦\t¦\0¦,¦;¦:¦.¦-¦+¦/¦\\¦\"¦'¦*¦**¦_¦~~¦||¦`¦\n```\n¦#¦> ¦- ¦[¦]¦(¦)¦{¦}¦{{¦}}¦{%¦%}¦<¦>¦&¦@¦=¦?¦!¦|¦\
    0¦-1¦24¦31¦60¦9999¦1e308¦18446744073709551616¦L¦W¦Z¦T¦pm¦é¦İ¦ß¦語¦٣¦👨‍👩‍👧¦\u{301}¦\u{a0}¦\u{feff}¦\u{202e}¦*a¦&a ¦<<: ¦null¦https://¦<@1>";

/// One of `samples`, with up to five stretches cut out, replaced or repeated.
pub fn mangled(samples: &'static [&'static str]) -> impl Strategy<Value = String> {
    let edit = (
        any::<Index>(),
        0..4_usize,
        select(PIECES.split('¦').collect::<Vec<_>>()),
        select(&[1, 1, 1, 2, 70]),
    );
    (select(samples), prop::collection::vec(edit, 0..6)).prop_map(|(sample, edits)| {
        let mut text: Vec<char> = sample.chars().collect();
        for (at, length, piece, times) in edits {
            let start = at.index(text.len() + 1);
            text.splice(
                start..text.len().min(start + length),
                piece.repeat(times).chars(),
            );
        }
        text.into_iter().collect()
    })
}

const TIMES: &[&str] = &[
    "2027-03-28T02:30:00+01:00",
    "3/4/2027 9:05 pm",
    "Monday, 1 March 2027 at 09:00 CET",
    "tomorrow 9am",
    "in 1h 30m",
    "31.12.9999 23:59",
    "1800000000",
];
const CRONS: &[&str] = &[
    "0 9 * * MON-FRI",
    "*/15 2 29 2 *",
    "30 0 0 L * 5#2",
    "@daily",
];
const TABLES: &[&str] = &[
    "March\n\nDate;Time (CET);Channel;Text\n03/04/2027;9:00;webhook;\"a\nb\"\n13/04/2027;0.5;slack, ntfy;c\n",
    "when\tchannel\tbody\texpires_after\tkey\n46500.25\tdiscord\t=HYPERLINK(\"x\")\t2h\tk\n",
    r#"{"channel": "webhook", "body": "a", "scheduled_at": "2027-05-01T09:00:00Z"}"#,
    r#"[{"channel": ["ntfy"], "title": "t", "body": "a", "scheduled_at": 1900000000}]"#,
];
const MARKDOWN: &[&str] = &[
    "# Doors *open*\n\n> **now**, ~~not~~ at [the hall](https://example.com/a_(b) \"t\") <!here> @everyone @a@b.example\n\n\
     1. one\n   - `two` ||three||\n\n```rust\nlet x = 1;\n```\n\n| a | b |\n|---|---|\n| ![c](d) | <b>&amp; |\n",
];
const TEMPLATES: &[&str] =
    &["{{ range $i, $v := .items }}{{ printf \"%5d %s\" $i $v }}{{ end }}{{ slice .name 1 2 }}"];
const DAGS: &[&str] = &[
    include_str!("../../../config/fan-out.yaml"),
    include_str!("../../../config/feed-digest.yaml"),
    include_str!("../../../config/release-notes.yaml"),
];

/// The bodies of the posts in `file`. Each row must become posts that can be stored, or get a short refusal.
fn check_import(file: &[u8]) -> Result<Vec<String>, TestCaseError> {
    let mut sorter = DateSorter::default();
    let mut rows = Vec::new();
    let mut read = 0;
    let ending = import::read(file, &Layout::default(), &mut |place, row| {
        read += 1;
        rows.extend(sorter.take(place, row).0);
        Ok(())
    });
    rows.extend(sorter.finish());
    prop_assert_eq!(rows.len(), read);

    let options = import::Options::new(when::zone("UTC").unwrap());
    let mut refusals = Vec::from_iter(ending.err());
    let mut bodies = Vec::new();
    for (_, row) in rows {
        let request =
            row.into_request(&options, &mut |_| unreachable!("no sample has attachments"));
        match request
            .and_then(|request| request.admit(&CHANNELS, ak::model::request::Reach::Anywhere, NOW))
        {
            Err(error) => refusals.push(error),
            Ok(posts) => {
                prop_assert!(!posts.is_empty());
                for post in posts {
                    let stored = serde_json::to_string(&post).unwrap();
                    prop_assert_eq!(&serde_json::from_str::<NewPost>(&stored).unwrap(), &post);
                    prop_assert!(
                        !post.content.body.trim().is_empty() && !post.content.body.contains('\0')
                    );
                    bodies.push(post.content.body);
                }
            }
        }
    }
    for refusal in refusals {
        prop_assert!(
            refusal.code().class() != Class::Runtime && refusal.to_string().len() < 1500,
            "{}",
            refusal
        );
    }
    Ok(bodies)
}

proptest! {
    #![proptest_config(super::seeded())]

    #[test]
    fn a_time_that_is_accepted_reads_the_same_when_written_out(text in mangled(TIMES)) {
        let zone = when::zone("Europe/Berlin").unwrap();
        match when::parse(&text, &zone, NOW) {
            Ok(time) => prop_assert_eq!(when::parse(&time.to_string(), &zone, NOW).ok(), Some(time)),
            Err(error) => prop_assert!(!error.to_string().contains(['\0', '\u{202e}']), "{}", error),
        }
    }

    #[test]
    fn a_cron_that_is_accepted_has_the_same_times_in_both_directions(text in mangled(CRONS)) {
        if let Ok(cron) = Cron::new(&text, when::zone("Australia/Lord_Howe").unwrap()) {
            let times: Vec<Timestamp> = cron.after(NOW).take(3).collect();
            prop_assert!([NOW].iter().chain(&times).is_sorted_by(|a, b| a < b));
            // Catching up walks the same times backwards.
            if let Some(last) = times.last() {
                prop_assert!(cron.until(*last).take(times.len()).eq(times.iter().copied().rev()), "{}", cron.in_words());
            }
        }
    }

    #[test]
    fn every_row_that_is_read_becomes_posts_or_is_refused(text in mangled(TABLES)) {
        check_import(text.as_bytes())?;
    }

    #[test]
    fn a_damaged_workbook_becomes_posts_or_is_refused(
        sheet in mangled(&[SHEET]),
        strings in mangled(&[STRINGS]),
        flipped in prop::option::weighted(0.2, any::<Index>()),
    ) {
        let mut file = workbook(&sheet, &strings);
        if let Some(at) = flipped {
            *at.get_mut(&mut file) ^= 0x55;
        }
        check_import(&file)?;
    }

    #[test]
    fn any_text_comes_through_each_format_unchanged(text in mangled(MARKDOWN), separator in select(&b",;\t|"[..])) {
        let body = format!("a{}z", text.replace(['\0', '\r'], ""));
        let row = ["webhook", &body, "2027-05-01T09:00Z"];
        let mut csv = csv::WriterBuilder::new().delimiter(separator).from_writer(Vec::new());
        for record in [["channel", "body", "when"], row] {
            csv.write_record(record).unwrap();
        }
        let json = serde_json::json!({ "channel": row[0], "metadata": { "x": [{}], "body": body }, "scheduled_at": row[2] });
        let strings = STRINGS.replace("Doors open", &body.replace('&', "&amp;").replace('<', "&lt;"));
        for file in [csv.into_inner().unwrap(), json.to_string().into_bytes(), workbook(SHEET, &strings)] {
            prop_assert_eq!(check_import(&file)?, [body.clone()]);
        }
    }

    #[test]
    fn a_body_that_is_accepted_can_be_sent(
        body in mangled(MARKDOWN),
        copies in select(&[1, 4, 25]),
        kind in select(kind_names()),
        overflow in select(&[Overflow::Split, Overflow::Truncate]),
        (plain, pings) in any::<(bool, bool)>(),
    ) {
        let mentions = Vec::from_iter(pings.then_some(Mention::All));
        let draft = Draft { overflow: Some(overflow), plain, mentions, ..Draft::new(kind, body.repeat(copies)) };
        let Ok(post) = CHANNELS.admit(draft, NOW) else { return Ok(()) };
        let (to, details) = (CHANNELS.resolve(&post.target).unwrap(), &post.content.details);
        for text in to.kind.messages(&post.content) {
            prop_assert!(to.kind.length(&text, details) <= to.kind.profile().limit, "{}", text);
            let (id, text) = (&post.id, &*text);
            let message = Message { id, text, title: None, details, scheduled_at: NOW, now: NOW, part: 0, earlier: &[], saved: &Saved::default() };
            prop_assert!(dry_run(&to, &message).is_ok());
        }
    }

    #[test]
    fn a_template_that_renders_leaves_the_text_around_it_alone(source in mangled(TEMPLATES)) {
        let vars = serde_json::json!({ "items": ["a", "é"], "name": "é語" });
        if let Ok(text) = template::render("t", &source, &vars) {
            let wrapped = template::render("t", &format!("<{source}>"), &vars);
            let shown = |text: String| ak::markdown::without_guards(&text).into_owned();
            prop_assert_eq!(wrapped.ok().map(shown), Some(format!("<{}>", shown(text))));
        }
    }

    #[test]
    fn a_dag_that_is_accepted_can_be_drawn(text in mangled(DAGS)) {
        if let Ok(dag) = Dag::from_yaml(&text, Path::new("dag.yaml")) {
            let drawing = plot::svg(dag.spec(), None).unwrap();
            prop_assert_eq!(drawing.matches("<rect").count(), dag.spec().nodes.len());
        }
    }
}
