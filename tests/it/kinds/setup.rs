//! A kind's keys: in the config, as flags, and as people paste them.

use ak::model::channel::Channels;
use ak::publisher::channels::KINDS;
use serde_json::json;
use testkit::{Home, Process, Receiver};

use super::stand_ins::{ALL, stand_in};
use super::{PUBLISH, channel_to};
use crate::home;
use crate::rules::simple_chats;

/// The channel `news` as it stands in the config.
fn saved(home: &Home) -> serde_json::Value {
    let mut config: serde_json::Value = toml::from_str(&home.read("ak.toml")).unwrap();
    config["channels"]["news"].take()
}

#[test]
fn every_chat_kind_has_a_stand_in_that_agrees_with_its_profile() {
    for profile in simple_chats() {
        let kind = stand_in(profile.name).kind;
        let can_delete = ALL
            .iter()
            .any(|service| service.kind == kind && service.deletes.is_some());
        assert_eq!(profile.retracts, can_delete, "{kind}");
    }
}

#[test]
fn every_kind_can_be_added_with_its_examples_and_is_in_the_manual() {
    let manual = include_str!("../../../docs/channels.md");
    let config_page = include_str!("../../../docs/config.md");
    for kind in KINDS {
        let profile = kind.profile();
        assert_eq!(Channels::example(*kind).unwrap().channel, profile.name);
        assert!(
            manual.contains(&format!("| [`{}`]", profile.name)),
            "channels.md lacks {}",
            profile.name
        );
        let mut add = format!(
            "content channel add news {} --kind {}",
            profile.example_url, profile.name
        );
        let mut wanted = json!({ "kind": profile.name, "url": profile.example_url });
        for key in profile.keys {
            assert!(
                config_page.contains(&format!("`{}`", key.name)),
                "config.md lacks {}",
                key.name
            );
            add += &format!(" --{} '{}'", key.name.replace('_', "-"), key.example);
            wanted[key.name] = key.example.into();
        }
        let home = home();
        home.json(&add);
        assert_eq!(saved(&home), wanted);
    }
}

/// What is given to `channel add`, a key, and the value that is saved for it.
const CORRECTED: &[[&str; 3]] = &[
    [
        "https://discord.com/api/webhooks/1/a\u{200b}",
        "url",
        "https://discord.com/api/webhooks/1/a",
    ],
    [
        "https://ntfy.sh/teahttps://ntfy.sh/tea",
        "url",
        "https://ntfy.sh/tea",
    ],
    [
        "https://discord.com/api/webhooks/1/a/slack --kind slack",
        "kind",
        "slack",
    ],
    [
        "'<https://discord.com/api/webhooks/1/a>'",
        "url",
        "https://discord.com/api/webhooks/1/a",
    ],
    [
        "https://discord.com/api/webhooks/1/a/github",
        "url",
        "https://discord.com/api/webhooks/1/a",
    ],
    [
        "https://discord.com/api/webhooks/1/a --thread-id https://discord.com/channels/1/22",
        "thread_id",
        "22",
    ],
    [
        "https://api.telegram.org --token bot1:abc --chat-id 5",
        "token",
        "1:abc",
    ],
    [
        "https://api.telegram.org/bot1:abc/getUpdates --chat-id 5",
        "url",
        "https://api.telegram.org/bot1:abc",
    ],
    [
        "https://api.telegram.org/1:abc --chat-id 5",
        "url",
        "https://api.telegram.org/bot1:abc",
    ],
    [
        "https://api.telegram.org/bot --token 1:abc --chat-id 5",
        "url",
        "https://api.telegram.org/",
    ],
    [
        "https://api.telegram.org/bot1:a --chat-id https://t.me/our_news",
        "chat_id",
        "@our_news",
    ],
    [
        "https://api.telegram.org/bot1:a --chat-id https://t.me/c/123/4",
        "chat_id",
        "-100123",
    ],
    [
        "https://mastodon.social/settings/applications/1 --token t",
        "url",
        "https://mastodon.social/",
    ],
    ["https://mastodon.social --token 'Bearer t'", "token", "t"],
    [
        "https://matrix.org --token t --room 'https://matrix.to/#/!r%3Aa.org?via=a.org'",
        "room",
        "!r:a.org",
    ],
    [
        "https://ntfy.sh/alerts/json",
        "url",
        "https://ntfy.sh/alerts",
    ],
    [
        "'https://a.logic.azure.com/w?v=1&amp;sig=x'",
        "url",
        "https://a.logic.azure.com/w?v=1&sig=x",
    ],
];

/// What is given to `channel add`, and a part of the refusal.
const REFUSED: &[[&str; 2]] = &[
    [
        "https://hooks.slack.com/services/T/B/x --kind discord",
        "one of slack",
    ],
    [
        "https://api.telegram.org --token ABC --chat-id 1",
        "digits and a colon",
    ],
    [
        "https://api.telegram.org/botABC --chat-id 1",
        "digits and a colon",
    ],
    ["https://discord.com/channels/1/2", "not a webhook"],
    ["https://discord.gg/invite", "not a webhook"],
    ["https://discord.com/api/webhooks/1", "token is missing"],
    [
        "https://app.slack.com/client/T1/C1",
        "not an incoming webhook",
    ],
    ["https://hooks.slack.com/services/T1/B1", "end is missing"],
    [
        "https://teams.microsoft.com/l/channel/1",
        "create a workflow",
    ],
    ["https://a.logic.azure.com/w?api-version=1", "no `sig`"],
    ["https://t.me/our_news", "link to a chat"],
    [
        "https://api.telegram.org/bot1:a --chat-id https://t.me/+invite",
        "--chat-id",
    ],
    [
        "https://api.telegram.org/bot1:a --token 2:b --chat-id 1",
        "another token",
    ],
    [
        "https://api.telegram.org --token 1:t --chat-id 1 --thread-id abc",
        "number",
    ],
    [
        "https://example.org/@me --kind mastodon --token t",
        "profile",
    ],
    [
        "https://mastodon.social --token t --visibility all",
        "unlisted",
    ],
    [
        "https://matrix.to/#/!r:a.org --token t --room '!r:a.org'",
        "homeserver",
    ],
    [
        "https://matrix.org --token t --room '#news:example.org'",
        "room's id",
    ],
    ["https://ntfy.sh/", "topic"],
    ["https://ntfy.sh/app", "topic"],
    [
        "https://ntfy.sh/alerts --room '!r:a.org'",
        "ntfy has no such key",
    ],
];

#[test]
fn what_people_paste_by_mistake_is_corrected_or_refused() {
    for [given, key, value] in CORRECTED {
        let home = home();
        home.json(&format!("content channel add news {given}"));
        assert_eq!(saved(&home)[key], *value, "{given}");
    }
    let home = home();
    for [given, hint] in REFUSED {
        home.run(&format!("content channel add news {given}"))
            .failed(2, hint);
    }
    assert_eq!(home.read("ak.toml"), "");
}

#[test]
fn another_kind_keeps_none_of_the_old_kinds_keys() {
    let home = home();
    let keys = "token = '1:a'\nchat_id = 5\nthread_id = 7\nmax_length = 4000\ntimeout = '5s'";
    home.channel("news", "telegram", "https://api.telegram.org", keys);
    home.run("content channel add news https://bots.example.org --replace")
        .failed(2, "give --token. The old one is not carried over");
    let url = "https://discord.com/api/webhooks/1/a";
    home.json(&format!("content channel add news {url} --replace"));
    assert_eq!(
        saved(&home),
        json!({ "kind": "discord", "url": url, "timeout": "5s" })
    );
}

#[test]
fn a_queued_attachment_is_not_dropped_when_its_channel_changes_kind() {
    let (home, receiver) = channel_to(stand_in("discord"), Receiver::ok());
    home.write("menu.png", "x")
        .json(&format!("{PUBLISH} --at now --body Menu --attach menu.png"));
    home.json(&format!(
        "content channel add news {} --kind slack --replace",
        receiver.url("/")
    ));
    assert_eq!(home.json("content queue run-pending")["failed"], 1);
    let error = home.posts()[0]["last_error"].to_string();
    assert!(error.contains("slack takes no attachments"), "{error}");
    assert_eq!(receiver.hits.count(), 0);
}

#[test]
fn keys_come_from_variables_and_from_the_query_but_a_webhook_keeps_its_own() {
    let home = home();
    let receiver = Receiver::ok();
    let keys = "token = { env = 'TOKEN' }\nthread_id = { env = 'TOPIC' }";
    home.channel("news", "telegram", &receiver.url("/?chat_id=-5"), keys)
        .channel("hook", "webhook", &receiver.url("/?secret=a&token=b"), "");
    let mut publish = home.command(&format!("{PUBLISH} --body hi"));
    Process::start(publish.env("TOKEN", "1:a").env("TOPIC", "7"))
        .wait()
        .succeeded();
    home.json("content channel test hook");
    let hits = receiver.hits.all();
    assert_eq!(hits[0].uri, "/bot1:a/sendMessage");
    assert_eq!(hits[0].json()["chat_id"], -5);
    assert_eq!(hits[0].json()["message_thread_id"], 7);
    assert_eq!(hits[1].uri, "/?secret=a&token=b");
}

#[test]
fn a_payload_gets_the_channels_topic_or_chat_unless_it_names_its_own() {
    let cases = [
        [
            "ntfy",
            "{\"message\": 1.10 }\n",
            "{\"message\": 1.10 ,\"topic\":\"s3cr3t-token\"}\n",
        ],
        ["ntfy", "{}", r#"{"topic":"s3cr3t-token"}"#],
        ["ntfy", r#"{"topic": "own"}"#, r#"{"topic": "own"}"#],
        [
            "telegram",
            r#"{"text": "}"}"#,
            r#"{"text": "}","chat_id":-100}"#,
        ],
        [
            "telegram",
            r#"{"chat_id": 1, "text": "a"}"#,
            r#"{"chat_id": 1, "text": "a"}"#,
        ],
    ];
    for [kind, payload, sent] in cases {
        let (home, receiver) = channel_to(stand_in(kind), Receiver::ok());
        home.write("payload", payload)
            .json(&format!("{PUBLISH} --payload payload"));
        assert_eq!(receiver.hits.all()[0].body, sent);
        home.write("payload", "[]")
            .run(&format!("{PUBLISH} --payload payload"))
            .failed(3, "JSON object");
    }
}
