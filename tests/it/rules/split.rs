use ak::model::text::split::{MIN_ROOM, Unit, parts, truncate};
use proptest::prelude::*;
use proptest::sample::select;
use unicode_segmentation::UnicodeSegmentation;

fn split(text: &str, limit: usize) -> Vec<String> {
    parts(text, Unit::CodePoints, limit, 0, |part| {
        part.chars().count()
    })
    .collect()
}

fn text_of(pieces: &'static [&'static str]) -> impl Strategy<Value = String> {
    prop::collection::vec(select(pieces), 0..300).prop_map(|pieces| pieces.concat())
}

const PROSE: &[&str] = &[
    "word",
    " ",
    "\n",
    "\n\n",
    "\r\n",
    "é",
    "e\u{301}",
    "👨‍👩‍👧",
    "🇩🇪",
    "語",
    "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa",
];
const CODE: &[&str] = &[
    "let x = 1;",
    " ",
    "\n",
    "\n\n",
    "\n```\n",
    "\n```rust\n",
    " ```inline``` ",
    "語語語語語語語語語語語語",
];

#[test]
fn a_cut_prefers_a_paragraph_then_a_line_then_a_word() {
    let (a, b, c) = ("a".repeat(40), "b".repeat(10), "c".repeat(30));
    assert_eq!(
        split(&format!("{a}\n\n{b}\n{c}"), 64),
        [a.clone(), format!("{b}\n{c}")]
    );
    assert_eq!(
        split(&format!("{a}\n{b} {c}"), 64),
        [a.clone(), format!("{b} {c}")]
    );
    assert_eq!(split(&format!("{a} {b} {c}"), 64), [format!("{a} {b}"), c]);
    assert_eq!(
        split(&format!("see {}", "u".repeat(62)), 64),
        ["see".to_owned(), "u".repeat(62)]
    );
}

#[test]
fn a_code_block_is_closed_and_opened_again() {
    let line = format!("  {}", "x".repeat(38));
    assert_eq!(
        split(&format!("```rust\n{line}\n{line}\n```"), 64),
        [(); 2].map(|()| format!("```rust\n{line}\n```"))
    );
}

proptest! {
    #![proptest_config(super::seeded())]

    #[test]
    fn parts_fit_and_keep_every_grapheme(text in text_of(PROSE), limit in MIN_ROOM..200, unit in select(&[Unit::CodePoints, Unit::Bytes])) {
        let parts: Vec<String> = parts(&text, unit, limit, 0, |part| unit.measure(part)).collect();
        prop_assert!(parts.iter().all(|part| unit.measure(part) <= limit && !part.trim().is_empty()));
        let visible = |text: &str| text.graphemes(true).filter(|g| !g.trim().is_empty()).map(str::to_owned).collect::<Vec<_>>();
        prop_assert_eq!(parts.iter().flat_map(|part| visible(part)).collect::<Vec<_>>(), visible(&text));
    }

    #[test]
    fn every_part_but_the_last_closes_its_fences(text in text_of(CODE), limit in MIN_ROOM..200) {
        let parts = split(&text, limit);
        prop_assert!(parts.iter().all(|part| part.chars().count() <= limit));
        prop_assert!(parts.iter().rev().skip(1).all(|part| part.matches("```").count() % 2 == 0), "{:#?}", parts);
        prop_assert_eq!(parts.concat().matches(['=', '語']).count(), text.matches(['=', '語']).count());
    }

    #[test]
    fn truncated_text_fits(text in prop_oneof![text_of(PROSE), text_of(CODE)], room in MIN_ROOM..200) {
        let cut = truncate(&text, Unit::Bytes, room);
        prop_assert!(cut.len() <= room && text.starts_with(cut.split('…').next().unwrap()));
    }
}
