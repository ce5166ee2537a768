//! What is sent for some Markdown, kind by kind.

use ak::markdown::literal;
use ak::model::post::{Details, Mention};

use super::{chats, request, requests, sent, text_of};

#[track_caller]
fn assert_sent(body: &str, wanted: &[(&str, &str)]) {
    for (kind, text) in wanted {
        assert_eq!(sent(kind, body), *text, "{kind}");
    }
}

#[test]
fn numbers_stay_and_only_those_that_count_up_are_a_list() {
    let body = "3. Mai\n7. Mai\n\nSteps:\n1. Mix\n   - well\n2. Bake";
    assert_sent(
        body,
        &[
            (
                "telegram",
                "3. Mai\n7. Mai\n\nSteps:\n1. Mix\n   • well\n2. Bake",
            ),
            (
                "discord",
                "3\\. Mai\n7\\. Mai\n\nSteps:\n1. Mix\n   - well\n2. Bake",
            ),
            (
                "teams",
                "3\\. Mai\n\n7\\. Mai\n\nSteps:\n\n1. Mix\n   - well\n2. Bake",
            ),
            (
                "matrix",
                "<p>3. Mai<br />\n7. Mai</p>\n<p>Steps:</p>\n<ol>\n<li>Mix\n<ul>\n<li>well</li>\n</ul></li>\n<li>Bake</li>\n</ol>",
            ),
        ],
    );
    assert_sent("+ added\n- removed", &[("slack", "+ added\n- removed")]);
}

#[test]
fn a_table_is_a_table_or_aligned_or_rows() {
    assert_sent(
        "| Dish | € |\n|---|--:|\n| 寿司 | 12 |\n| a\\|b | 3 |",
        &[
            ("discord", "```\nDish |  €\n寿司 | 12\na|b  |  3\n```"),
            ("telegram", "<pre>Dish |  €\n寿司 | 12\na|b  |  3</pre>"),
            ("mastodon", "Dish | €\n寿司 | 12\na|b | 3"),
            ("teams", "**Dish** | **€**\n\n寿司 | 12\n\na|b | 3"),
        ],
    );
    assert_sent(
        "A | B\n--|--\n[x](https://example.com) | y",
        &[
            ("slack", "*A* | *B*\n<https://example.com|x> | y"),
            (
                "matrix",
                "<table>\n<tr><th>A</th><th>B</th></tr>\n<tr><td><a href=\"https://example.com\">x</a></td><td>y</td></tr>\n</table>",
            ),
        ],
    );
}

#[test]
fn bold_works_between_the_letters_of_scripts_without_spaces() {
    assert_sent(
        "**警告：**今日は**雨**です",
        &[
            ("telegram", "<b>警告：</b>今日は<b>雨</b>です"),
            ("discord", "**警告：**今日は**雨**です"),
            ("ntfy", "**警告：\u{200b}**今日は**雨**です"),
            ("slack", "*警告：*\u{200b}今日は\u{200b}*雨*\u{200b}です"),
        ],
    );
}

#[test]
fn nested_marks_are_valid_for_each_service() {
    assert_sent(
        "***a** b* **c `d` e** [`f()`](https://example.com)",
        &[
            (
                "telegram",
                "<i><b>a</b> b</i> <b>c</b> <code>d</code> <b>e</b> <a href=\"https://example.com\">f()</a>",
            ),
            ("slack", "_*a* b_ *c `d` e* <https://example.com|f()>"),
            (
                "discord",
                "***a** b* **c `d` e** [`f()`](https://example.com)",
            ),
        ],
    );
    assert_sent(
        "# A **b**\n**c\nd**\n> e\n> > f",
        &[
            ("slack", "*A b*\n*c*\n*d*\n> e\n> > f"),
            (
                "telegram",
                "<b>A b</b>\n<b>c</b>\n<b>d</b>\n<blockquote>e\n&gt; f</blockquote>",
            ),
        ],
    );
    assert_sent(
        "un**believ**able __very much__ ~~not~~ \\*this\\*",
        &[(
            "telegram",
            "un<b>believ</b>able <b>very much</b> <s>not</s> *this*",
        )],
    );
}

#[test]
fn a_picture_is_a_link() {
    let body = "![Map](https://example.com/m.png) ![](https://example.com/n.png) [![CI](https://example.com/b.svg)](https://example.com/ci)";
    assert_sent(
        body,
        &[
            (
                "discord",
                "[Map](https://example.com/m.png) https://example.com/n.png [CI](https://example.com/ci)",
            ),
            (
                "mastodon",
                "Map (https://example.com/m.png) https://example.com/n.png CI (https://example.com/ci)",
            ),
        ],
    );
}

#[test]
fn a_definition_is_markup_only_if_a_link_uses_it() {
    let body = "See [the plan][1].\n\n[2]: https://example.com/b\n[1]: https://example.com/a";
    assert_sent(
        body,
        &[(
            "mastodon",
            "See the plan (https://example.com/a).\n\n[2]: https://example.com/b",
        )],
    );
    assert_sent(
        "[a](javascript:b)",
        &[("matrix", "<p>[a](javascript:b)</p>")],
    );
}

#[test]
fn markup_with_nothing_in_it_is_sent_as_it_was_typed() {
    for body in ["```\n```", "[]()", ">", "** **", "# "] {
        assert_sent(body, &[("mastodon", body.trim())]);
    }
    assert_sent("```\n```", &[("telegram", "```\n```")]);
}

#[test]
fn a_services_own_markup_can_be_typed_but_not_planted() {
    let for_slack = "<#C1|dev> <!date^1^{date}|today> <https://example.com|site> <@U1>";
    let all = Details {
        mentions: vec![Mention::All],
        ..Details::default()
    };
    assert_eq!(
        text_of(&requests("slack", for_slack, all.clone())[0]),
        for_slack
    );
    assert!(!text_of(&requests("slack", &literal(for_slack), all)[0]).contains('<'));

    let for_discord = "||shh|| <@1> <#2> <:a_b_:3> <t:4:R> <https://example.com> [a](<https://example.com>)\n-# small";
    assert_sent(for_discord, &[("discord", for_discord)]);
    assert_sent(
        &literal("||shh|| <@1>\n-# small"),
        &[("discord", "\\|\\|shh\\|\\| \\<@1>\n\\-# small")],
    );
}

#[test]
fn a_url_that_is_a_value_stays_whole() {
    let url = "https://example.com/_a_/~b*(c)";
    for kind in chats().filter(|kind| *kind != "teams") {
        assert!(
            sent(kind, &format!("**New:** {}", literal(url))).contains(url),
            "{kind}"
        );
    }
    let link = format!("[a]({})", literal("https://example.com/_b) [c](d\n"));
    assert_sent(&link, &[("slack", "<https://example.com/_b)%20[c](d|a>")]);
}

#[test]
fn code_that_holds_a_fence_does_not_end_early() {
    let body = format!("```\n{}\n```", literal("```\n*a*"));
    assert_sent(
        &body,
        &[
            ("ntfy", "````\n```\n*a*\n````"),
            ("discord", "```\n`\u{200b}`\u{200b}`\u{200b}\n*a*\n```"),
            ("slack", "```\n`\u{ad}`\u{ad}`\u{ad}\n*a*\n```"),
        ],
    );
}

#[test]
fn text_without_formatting_needs_no_escapes_where_markup_can_be_switched_off() {
    let body = "__init__.py and 2*3*4";
    assert_sent(body, &[("slack", body), ("ntfy", body)]);
    assert_eq!(request("slack", body)["mrkdwn"], false);
    assert_eq!(request("ntfy", body)["markdown"], false);
}

#[test]
fn a_title_is_never_markdown() {
    let details = Details {
        title: Some("[a](https://example.net) *b*".into()),
        ..Details::default()
    };
    for (kind, wanted) in [
        ("discord", "**\\[a\\]\\(https://example.net) \\*b\\***\nc"),
        (
            "slack",
            "*[a](<https://example.net>) \u{ad}*\u{ad}b\u{ad}*\u{ad}*\nc",
        ),
    ] {
        assert_eq!(text_of(&requests(kind, "c", details.clone())[0]), wanted);
    }
}
