//! One suite for every chat kind, and then what is particular to some.

mod email;
mod options;
mod replies;
mod retraction;
mod setup;
mod stand_ins;
mod steps;

use serde_json::json;
use testkit::{Answer, Home, Receiver, Signal};

use self::stand_ins::{ALL, StandIn, TOKEN, stand_in};
use crate::rules::simple_chats;
use crate::{column, home, home_with, tamper};

const PUBLISH: &str = "content publish --channel news";

fn channel_to(service: &StandIn, receiver: Receiver) -> (Home, Receiver) {
    let home = home();
    home.channel(
        "news",
        service.kind,
        &receiver.url(service.path),
        service.keys,
    );
    (home, receiver)
}

fn strict(service: &'static StandIn) -> (Home, Receiver) {
    let mut count = 0;
    let answer = move |hit: &testkit::Hit| {
        count += 1;
        let is_delete = hit.method == "DELETE"
            || ["deleteMessage", "redact", "chat.delete"]
                .iter()
                .any(|word| hit.uri.path().contains(word));
        if is_delete {
            Answer::new(200, "{}")
        } else {
            (service.judge)(hit)
                .map_or_else(|why| Answer::new(400, why), |_| (service.accept)(count))
        }
    };
    channel_to(service, Receiver::new(answer))
}

fn posted(service: &StandIn, receiver: &Receiver) -> Vec<String> {
    receiver
        .hits
        .all()
        .iter()
        .map(|hit| (service.judge)(hit).unwrap())
        .collect()
}

#[test]
fn one_body_reads_right_everywhere() {
    const BODY: &str = "**Big** _news_ & [a link](https://example.com/?a=1&b=2)\n1 < 2 <!channel>\n\n- `x<y`\n- two";
    for service in ALL {
        let wanted = match service.kind {
            "discord" => format!("**T**\n{BODY}"),
            "slack" => "*T*\n*Big* _news_ &amp; <https://example.com/?a=1&amp;b=2|a link>\n1 &lt; 2 &lt;!channel&gt;\n\n• `x&lt;y`\n• two".into(),
            "teams" => "T\n**Big** _news_ & [a link](https://example.com/?a=1&b=2)\n\n1 < 2 \\<!channel>\n\n- x\\<y\n- two".into(),
            "telegram" => "<b>T</b>\n<b>Big</b> <i>news</i> &amp; <a href=\"https://example.com/?a=1&amp;b=2\">a link</a>\n1 &lt; 2 &lt;!channel&gt;\n\n• <code>x&lt;y</code>\n• two".into(),
            "mastodon" => "T\n\nBig news & a link (https://example.com/?a=1&b=2)\n1 < 2 <!channel>\n\n• `x<y`\n• two".into(),
            "matrix" => "<p><strong>T</strong></p><p><strong>Big</strong> <em>news</em> &amp; <a href=\"https://example.com/?a=1&amp;b=2\">a link</a><br />\n\
             1 &lt; 2 &lt;!channel&gt;</p>\n<ul>\n<li><code>x&lt;y</code></li>\n<li>two</li>\n</ul>".into(),
            "ntfy" => format!("T\n{}", BODY.replace("<!", "\\<!")),
            other => panic!("say here how {other} shows this body"),
        };
        let (home, receiver) = strict(service);
        home.write("body", BODY)
            .json(&format!("{PUBLISH} --title T --body-file body"));
        home.json(&format!("{PUBLISH} --body '*a* <b>' --format plain"));
        let literal = match service.kind {
            "discord" => "\\*a\\* <b>",
            "slack" | "telegram" => "*a* &lt;b&gt;",
            _ => "*a* <b>",
        };
        assert_eq!(
            posted(service, &receiver),
            [wanted.as_str(), literal],
            "{}",
            service.kind
        );
    }
}

#[test]
fn every_kind_sends_a_title_once() {
    for service in ALL {
        let (home, receiver) = strict(service);
        home.json(&format!("{PUBLISH} --title Headline --body Text"));
        let shown = posted(service, &receiver).concat();
        assert_eq!(
            shown.matches("Headline").count(),
            1,
            "{} must send `message.title`",
            service.kind
        );
    }
}

#[test]
fn a_number_sign_before_of_is_no_heading() {
    let service = stand_in("slack");
    let (home, receiver) = strict(service);
    home.json(&format!("{PUBLISH} --body '# of tickets: 5'"));
    assert_eq!(posted(service, &receiver), ["# of tickets: 5"]);
}

#[test]
fn long_and_awkward_text_is_split_into_messages_that_the_service_takes() {
    let pieces = [
        "Ω ",
        "🙂🙂🙂 ",
        "**bold ",
        "_it_ ",
        "<tag> & ",
        "\n\n",
        "\n> quote ",
        "\n- item ",
        "\n```\n",
        "https://a.bc ",
        "[l](https://a.bc/d) ",
        "@name ",
        "\"\\",
    ];
    for service in ALL {
        let seed = service.kind.bytes().map(u64::from).sum();
        let mut random = fastrand::Rng::with_seed(seed);
        let body: String = (0..3000).map(|_| random.choice(pieces).unwrap()).collect();
        let (home, receiver) = strict(service);
        home.write("body", &body)
            .run(&format!("{PUBLISH} --body-file body"))
            .failed(3, service.kind);
        home.json(&format!(
            "{PUBLISH} --title 'A <title>' --body-file body --overflow split --mentions none"
        ));
        let parts = posted(service, &receiver);
        assert!(
            parts.len() > 1 && parts.concat().matches('Ω').count() == body.matches('Ω').count(),
            "{}",
            service.kind
        );
        home.json(&format!(
            "{PUBLISH} --body-file body --overflow truncate --format plain"
        ));
    }
}

#[test]
fn each_kind_knows_a_rate_limit_and_a_gone_destination() {
    for service in ALL {
        for (answer, status, attempts) in [
            ((service.limited)(), "pending", 0),
            ((service.gone)(), "failed", 1),
        ] {
            let (home, receiver) = channel_to(service, Receiver::script([answer]));
            let id = home.queue("news", "hi");
            let log = home.run("content queue run-pending").succeeded().stderr;
            let post = home.show(&id);
            assert_eq!(
                (&post["status"], &post["attempts"], receiver.hits.count()),
                (&json!(status), &json!(attempts), 1),
                "{}",
                service.kind
            );
            assert!(!format!("{log}{post}{}", home.json("content channel list")).contains(TOKEN));
        }
    }
}

#[test]
fn a_resend_after_a_crash_has_the_same_idempotency_key() {
    for profile in simple_chats().filter(|profile| profile.idempotent) {
        let service = stand_in(profile.name);
        let (home, receiver) = channel_to(
            service,
            Receiver::script([Answer::hang(), (service.accept)(1)]),
        );
        let id = home.queue("news", "hi");
        let daemon = home.daemon("");
        receiver.wait_for(1);
        daemon.end_with(Signal::KILL);
        home.run(&format!("content queue edit {id} --body other"))
            .failed(1, "may already have arrived");
        home.json("content queue run-pending");
        let keys: Vec<_> = receiver
            .hits
            .all()
            .iter()
            .map(|hit| format!("{} {}", hit.uri, hit.header("idempotency-key")))
            .collect();
        assert!(keys.len() == 2 && keys[0] == keys[1]);
    }
}

#[test]
fn add_recognises_a_kind_and_asks_for_what_else_it_needs() {
    let home = home();
    let urls = [
        ("https://hooks.slack.com/services/T/B/x", "slack", ""),
        (
            "https://prod-1.westeurope.logic.azure.com/workflows/1?sig=x",
            "teams",
            "",
        ),
        (
            "https://api.telegram.org/bot1:x",
            "telegram",
            "--chat-id -100",
        ),
        ("https://mastodon.social", "mastodon", "--token x"),
        (
            "https://matrix.org",
            "matrix",
            "--token x --room '!r:matrix.org'",
        ),
        ("https://ntfy.sh/topic", "ntfy", ""),
    ];
    for (url, kind, flags) in urls {
        let add = format!("content channel add {kind}1 {url}");
        if let Some(flag) = flags.split_whitespace().next() {
            home.run(&add).failed(2, flag);
        }
        assert_eq!(home.json(&format!("{add} {flags}"))["kind"], kind);
    }
    home.run("content publish --channel slack1 --attach ak.toml --body x --at 'in 1h'")
        .failed(3, "slack takes no attachments");
}

#[test]
fn each_channels_post_stands_alone() {
    let (good, bad) = (Receiver::ok(), Receiver::script([Answer::new(500, "")]));
    let home = home_with("discord", &good, "");
    home.channel("other", "slack", &bad.url("/"), "");
    assert_eq!(
        home.run(&format!("{PUBLISH} --channel other --body hi --key k"))
            .status,
        Some(1)
    );
    assert_eq!(
        column(&home.posts(), "status"),
        json!(["published", "failed"])
    );
    let again = home.json(&format!(
        "{PUBLISH} --channel other --body hi --key k --at now"
    ));
    assert_eq!(
        column(again["posts"].as_array().unwrap(), "existing"),
        json!([true, true])
    );
}

#[test]
fn discord_gets_a_stored_attachment_with_its_embeds_and_a_forum_post_stays_in_its_thread() {
    let receiver = Receiver::script([Answer::json(200, json!({ "id": "77" }))]);
    let (home, bytes) = (
        home_with("discord", &receiver, "username = 'Bot'"),
        b"\x89PNG\0\r\n--",
    );
    home.write("a \"b\".png", bytes)
        .write("body", "word ".repeat(500));
    home.run(&format!(
        "{PUBLISH} --embed '{}'",
        json!({ "title": "x".repeat(257) })
    ))
    .failed(3, "embed's title");
    home.json(&format!(r#"{PUBLISH} --at now --attach 'a "b".png' --embed '{{"title": "E"}}' --thread-name Topic --body-file body --overflow split"#));
    std::fs::remove_file(home.path("a \"b\".png")).unwrap();
    home.json("db backup copy");
    home.json("db restore copy --yes --send-overdue");
    home.json("content queue run-pending");

    let hits = receiver.hits.all();
    let body = futures_util::stream::iter([Ok::<_, std::io::Error>(hits[0].body.clone())]);
    let mut form = multer::Multipart::new(
        body,
        multer::parse_boundary(hits[0].header("content-type")).unwrap(),
    );
    let mut next = || {
        let field = futures_executor::block_on(form.next_field())
            .unwrap()
            .unwrap();
        (
            format!("{} {:?}", field.name().unwrap(), field.file_name()),
            futures_executor::block_on(field.bytes()).unwrap(),
        )
    };
    let (payload, file) = (next(), next());
    assert_eq!(
        (payload.0.as_str(), file.0.as_str(), &file.1[..]),
        (
            "payload_json None",
            "files[0] Some(\"a _b_.png\")",
            &bytes[..]
        )
    );
    let payload: serde_json::Value = serde_json::from_slice(&payload.1).unwrap();
    assert_eq!(
        [
            &payload["thread_name"],
            &payload["embeds"][0]["title"],
            &payload["username"]
        ],
        ["Topic", "E", "Bot"]
    );
    assert_eq!(
        (hits[1].uri.query(), hits[1].json().get("thread_name")),
        (Some("thread_id=77&wait=true"), None)
    );

    home.json("content queue prune --older-than 0s");
    assert_eq!(home.json("db backup copy --yes")["counts"]["files"], 0);
}

#[test]
fn bare_links_and_sums_keep_their_marks() {
    for service in ALL {
        let (home, receiver) = strict(service);
        let links = [
            "https://example.com/__init__.py",
            "(https://example.com/a_b/_c_/d)",
        ];
        home.write("body", format!("{} {} 2*3*4", links[0], links[1]))
            .json(&format!("{PUBLISH} --body-file body"));
        let text = posted(service, &receiver).concat();
        assert!(
            links.iter().all(|link| text.contains(link))
                && text.replace('\\', "").contains("2*3*4"),
            "{text}"
        );
    }
}

#[test]
fn slack_pings_only_whom_the_post_may() {
    let slack = stand_in("slack");
    let (home, receiver) = channel_to(slack, Receiver::ok());
    for mentions in ["none", "users", "roles"] {
        home.json(&format!(
            "{PUBLISH} --body '<@U1> <!subteam^S2> <@a b>' --mentions {mentions}"
        ));
    }
    let texts: Vec<_> = receiver
        .hits
        .all()
        .iter()
        .map(|hit| hit.json()["text"].clone())
        .collect();
    let wanted = [
        "&lt;@U1&gt; &lt;!subteam^S2&gt; &lt;@a b&gt;",
        "<@U1> &lt;!subteam^S2&gt; &lt;@a b&gt;",
        "&lt;@U1&gt; <!subteam^S2> &lt;@a b&gt;",
    ];
    assert_eq!(texts, wanted);
}

#[test]
fn length_is_what_the_service_counts() {
    let link = "[link](https://example.com/a/long/path)";
    let cases = [
        ("telegram", format!("{link}**{}**", "x".repeat(4092))),
        (
            "mastodon",
            format!("@me@example.social {}", "x".repeat(496)),
        ),
    ];
    for (kind, body) in cases {
        let (home, _receiver) = channel_to(stand_in(kind), Receiver::ok());
        home.write("body", &body)
            .json(&format!("{PUBLISH} --body-file body"));
        home.write("body", format!("y {body}"))
            .run(&format!("{PUBLISH} --body-file body"))
            .failed(3, "shorten it");
    }
}

#[test]
fn slack_and_telegram_are_paced_before_they_have_to_refuse() {
    for (kind, url, keys, gap) in [
        ("slack", "http://hooks.slack.com/x", "", 1),
        (
            "telegram",
            "http://api.telegram.org/bot1",
            "chat_id = -1",
            3,
        ),
    ] {
        let (home, proxy) = (home(), Receiver::ok());
        let ids = ["one", "two"].map(|body| home.channel(body, kind, url, keys).queue("one", body));
        testkit::Process::start(
            home.command("content queue run-pending")
                .env("http_proxy", proxy.url("")),
        )
        .wait()
        .succeeded();
        let [first, second] = ids.map(|id| {
            home.show(&id)["history"][0]["at"]
                .as_str()
                .unwrap()
                .parse::<jiff::Timestamp>()
                .unwrap()
        });
        assert!(second.duration_since(first).as_secs() >= gap);
    }
}

#[test]
fn an_import_does_not_change_a_post_that_may_have_arrived() {
    let receiver = Receiver::script([Answer::reset()]);
    let home = home_with("webhook", &receiver, "");
    let import = |body: &str| {
        home.write(
            "rows",
            format!("channel,key,when,text\nnews,k,2020-01-01 9:00,{body}"),
        )
        .run("content queue import rows --allow-past")
    };
    import("first").succeeded();
    home.json("content queue run-pending");
    import("second").failed(3, "may already have arrived");
}

#[test]
fn matrix_and_telegram_ping_only_whom_the_post_may() {
    let sent = |kind: &str, body: &str, mentions: &str| {
        let (home, receiver) = strict(stand_in(kind));
        home.json(&format!("{PUBLISH} --body '{body}' --mentions {mentions}"));
        receiver.hits.all()[0].json()
    };
    for (mentions, wanted) in [
        ("none", json!({})),
        ("users", json!({ "user_ids": ["@roomba:a.org"] })),
        ("everyone", json!({ "room": true })),
    ] {
        assert_eq!(
            sent("matrix", "@room, meet @roomba:a.org.", mentions)["m.mentions"],
            wanted
        );
    }
    assert_eq!(
        sent(
            "matrix",
            "_@room_ and _@al:a.org_ ping:@cy:a.org, not me@room",
            "all"
        )["m.mentions"],
        json!({ "room": true, "user_ids": ["@al:a.org", "@cy:a.org"] })
    );
    let text = sent("telegram", "@a/@b by=@c https://a.org/@d me@a.org", "none")["text"].take();
    assert_eq!(
        text,
        "@\u{2060}a/@\u{2060}b by=@\u{2060}c https://a.org/@d me@a.org"
    );
}

/// The processes that `parent` has started.
#[cfg(target_os = "linux")]
fn children_of(parent: u32) -> Vec<String> {
    let mut commands = Vec::new();
    for process in std::fs::read_dir("/proc").unwrap().flatten() {
        let status = std::fs::read_to_string(process.path().join("status")).unwrap_or_default();
        if status.contains(&format!("PPid:\t{parent}\n")) {
            commands
                .push(std::fs::read_to_string(process.path().join("cmdline")).unwrap_or_default());
        }
    }
    commands
}

#[cfg(target_os = "linux")]
#[test]
fn after_two_deaths_a_post_is_rehearsed_in_the_sandbox_and_sent_if_it_is_harmless() {
    let receiver = Receiver::script([Answer::hang()]);
    let home = home_with("discord", &receiver, "");
    home.queue("news", "hi");
    for (deaths, children) in [(0, 0), (1, 0), (2, 1)] {
        let daemon = home.daemon("");
        receiver.wait_for(deaths + 1);
        assert_eq!(children_of(daemon.pid()), vec!["ak-sandbox\0"; children]);
        daemon.end_with(Signal::KILL);
    }
}

#[test]
fn every_kind_passes_a_rehearsal() {
    for service in ALL {
        let (home, receiver) = strict(service);
        home.queue("news", "hi");
        tamper(&home, "UPDATE posts SET deaths = 2");
        assert_eq!(home.json("content queue run-pending")["published"], 1);
        assert!(posted(service, &receiver).concat().contains("hi"));
    }
}
