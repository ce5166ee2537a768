//! Seeded properties over text as people type it.

use ak::markdown::literal;
use ak::model::post::Details;
use proptest::prelude::*;
use proptest::sample::select;

use super::readers::{Shown, shown, visible};
use super::{chats, request, requests, sent, text_of};

/// Nobody would call any of these markup. They are separated by ` ¦ `.
const WORDS: &str = r#"word ¦ Größe ¦ 東京 ¦ 🙂 ¦ it's ¦ don`t ¦ __init__.py ¦ __main__ ¦ snake_case_name ¦ MAX_LEN ¦ a__b ¦
    @_ann_@example.social ¦ #_tea_ ¦ #hashtag ¦ #1 ¦ C# ¦ my_file_v2.tar.gz ¦ _private ¦ ______ ¦ 2*3*4 ¦ 2 * 3 ¦ x**2 ¦ 2**10 ¦
    (a+b)*(c+d) ¦ 5* ¦ *.rs ¦ *.tar.* ¦ src/**/*.md ¦ f(**kw) ¦ */5 ¦ "*" ¦ Lehrer*innen ¦ f**k ¦ 长*宽*高 ¦ ~5 ¦ ~/bin ¦ 5~10 ¦ soon~ ¦
    C:\Users\ann\_old\*.txt ¦ \\server\share ¦ C:\Übung ¦ ¯\_(ツ)_/¯ ¦ \d+\.\d+ ¦ a\b ¦ \(x\) ¦ &amp; ¦ &copy; ¦ &#39; ¦ AT&T ¦ <b> ¦
    </div> ¦ Vec<String> ¦ <ann@example.com> ¦ <!-- ¦ 1 < 2 ¦ <3 ¦ -> ¦ >_< ¦ >=3 ¦ [x] ¦ [1][2] ¦ rows[0](y) ¦ [sic]: ¦ Wow! ¦ a|b ¦
    a || b ¦ :-) ¦ ^_^ ¦ *_* ¦ {{DATE(x)}} ¦ $5 ¦ 100% ¦ https://example.com/~ann/ ¦ https://example.com/__init__.py ¦
    https://example.com/?a=1&copy=2 ¦ (https://example.com/a_(b)) ¦ https://example.com/a*b*c, ¦ https://example.com/?q[]=1"#;
const LINE_STARTS: &[&str] = &[
    "",
    "",
    "",
    "  ",
    "    ",
    "\t",
    "3. ",
    "21. ",
    "2027. ",
    "1) ",
    "007. ",
    "+ ",
    "-5 ",
    "[Update]: ",
];
const WHOLE_LINES: &[&str] = &[
    "",
    "",
    "---",
    "===",
    "* * *",
    "___",
    "-",
    "#",
    "####",
    "~~~~~~",
    "[docs]: https://example.com/docs",
    "<div>",
];
/// Pieces of what a stranger might put into a title.
const MARKUP: &[&str] = &[
    "a",
    "b c",
    " ",
    "\n",
    "\n\n",
    "\r",
    "*",
    "**",
    "_",
    "__",
    "~~",
    "||",
    "|",
    "`",
    "```",
    "\\",
    "[",
    "]",
    "(",
    ")",
    "!",
    "[click](https://example.net)",
    "](https://example.net)",
    "<https://example.net|click>",
    "<",
    ">",
    "<b>",
    "<#C1>",
    "<@1>",
    "&amp;",
    "# ",
    "- ",
    "> ",
    "1. ",
    "-# ",
    "---",
    "[a]: https://example.net",
    "語",
];
const TARGET: &str = "https://example.com/1";

fn words() -> impl Strategy<Value = String> {
    let words: Vec<&str> = WORDS.split('¦').map(str::trim).collect();
    prop::collection::vec(select(words), 1..5).prop_map(|words| words.join(" "))
}

fn typed_text() -> impl Strategy<Value = String> {
    let line = prop_oneof![
        4 => (select(LINE_STARTS), words()).prop_map(|(start, words)| format!("{start}{words}")),
        1 => select(WHOLE_LINES).prop_map(str::to_owned),
    ];
    (prop::collection::vec(line, 0..5), words())
        .prop_map(|(lines, last)| format!("{}\n{last}", lines.join("\n")))
}

fn hostile_value() -> impl Strategy<Value = String> {
    let pieces = prop::collection::vec(select(MARKUP), 1..8).prop_map(|pieces| pieces.concat());
    pieces.prop_filter("it must show something", |value| !value.trim().is_empty())
}

fn as_text(text: &str) -> Shown {
    Shown {
        text: visible(text),
        ..Shown::default()
    }
}

proptest! {
    #![proptest_config(crate::rules::seeded())]

    #[test]
    fn text_that_is_not_markup_arrives_as_it_was_typed(text in typed_text()) {
        for kind in chats() {
            let request = request(kind, &text);
            prop_assert_eq!(shown(kind, &request), as_text(&text), "{}: {}", kind, request);
        }
    }

    #[test]
    fn so_it_does_beside_real_markup(text in typed_text()) {
        for kind in chats() {
            let alone = shown(kind, &request(kind, "`Note`"));
            let request = request(kind, &format!("{text}\n\n`Note`"));
            let wanted = Shown { text: visible(&text) + &alone.text, ..alone };
            prop_assert_eq!(shown(kind, &request), wanted, "{}: {}", kind, request);
        }
    }

    #[test]
    fn a_plain_post_arrives_as_it_was_typed(text in hostile_value()) {
        for kind in chats() {
            let request = requests(kind, &text, Details { plain: true, ..Details::default() }).remove(0);
            prop_assert_eq!(shown(kind, &request), as_text(&text), "{}: {}", kind, request);
        }
    }

    #[test]
    fn a_value_is_text(first in hostile_value(), second in hostile_value(), between in select(&[" ", "\n", " [new]", " *"])) {
        let body = format!("{}{between}{}", literal(&first), literal(&second));
        let wanted = format!("{first}{between}{second}");
        for kind in chats() {
            let request = request(kind, &body);
            prop_assert_eq!(shown(kind, &request), as_text(&wanted), "{}: {}", kind, request);
        }
        prop_assert_eq!(sent("webhook", &body), wanted);
    }

    #[test]
    fn a_value_stays_inside_the_markup_around_it(
        value in hostile_value(),
        template in select(&["**{}**", "_a {}_", "`{}`", "```\n{}\n```", "> {}", "- {}\n- b", "# {}", "[{}](https://example.com/1)"]),
    ) {
        let body = template.replace("{}", &literal(&value));
        // These three have a reader that knows all of their markup.
        for kind in ["telegram", "matrix", "ntfy"] {
            let harmless = shown(kind, &request(kind, &template.replace("{}", "X")));
            let request = request(kind, &body);
            let shown = shown(kind, &request);
            prop_assert_eq!(shown.text, harmless.text.replace('X', &visible(&value)), "{}: {}", kind, request);
            prop_assert_eq!(shown.labelled_links, harmless.labelled_links, "{}: {}", kind, request);
        }
        if !template.contains('`') {
            for kind in chats() {
                let links = shown(kind, &request(kind, &body)).labelled_links;
                prop_assert!(links.iter().all(|link| link == TARGET), "{}: {:?}", kind, links);
            }
        }
    }

    #[test]
    fn any_markup_gives_a_message_that_shows_something(text in hostile_value()) {
        for kind in chats() {
            let request = request(kind, &text);
            prop_assert!(!shown(kind, &request).text.is_empty(), "{}: {}", kind, request);
        }
    }
}

#[test]
fn parts_fit_after_they_have_been_escaped_and_keep_their_values_literal() {
    let value = "[a](https://example.net) *b* ".repeat(300);
    let details = Details {
        split: true,
        ..Details::default()
    };
    let parts = requests("discord", &literal(&value), details);
    assert!(
        parts
            .iter()
            .all(|part| text_of(part).chars().count() <= 2000)
    );
    let shown: Vec<Shown> = parts.iter().map(|part| shown("discord", part)).collect();
    assert!(
        shown
            .iter()
            .all(|part| part.styles == 0 && part.labelled_links.is_empty())
    );
    assert_eq!(
        shown.into_iter().map(|part| part.text).collect::<String>(),
        visible(&value)
    );
}
