//! Configured channels, signatures and secrets.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;
use testkit::{Answer, Process, Receiver, closed_port};

use crate::{column, home, home_with};

#[test]
fn add_keeps_the_config_as_written_and_makes_it_private() {
    let (home, receiver) = (home(), Receiver::ok());
    home.write("ak.toml", "# mine\ntimezone = 'UTC'\n");
    home.json("content channel add chat https://canary.discord.com/api/webhooks/1/token");
    home.json(&format!("content channel add hook {}", closed_port("/")));
    let again = format!("content channel add hook {}", receiver.url("/"));
    home.run(&again).failed(2, "--replace");
    home.json(&format!("{again} --replace"));
    home.run(&format!("content channel add 'a b' {}", receiver.url("/")))
        .failed(2, "letters, digits");
    assert!(
        home.read("ak.toml")
            .starts_with("# mine\ntimezone = 'UTC'\n")
    );
    assert_eq!(
        home.path("ak.toml")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o600
    );
    assert_eq!(
        column(
            home.json("content channel list")["channels"]
                .as_array()
                .unwrap(),
            "kind"
        ),
        json!(["discord", "webhook"])
    );
    home.json("content channel test hook");
    assert_eq!(receiver.hits.count(), 1);
}

#[test]
fn a_rotated_url_reaches_posts_already_queued() {
    let (home, receiver) = (home(), Receiver::ok());
    home.write(
        "ak.toml",
        "[channels.a]\nkind = 'discord'\nurl = { file = 'url' }\n[channels.b]\nkind = 'discord'\nurl = { env = 'B' }",
    );
    home.write("url", closed_port("/"))
        .queue("a", "from a file");
    home.queue("b", "from a variable");
    home.write("url", receiver.url("/\r\n"));
    Process::start(
        home.command("content queue run-pending")
            .env("B", receiver.url("/")),
    )
    .wait()
    .succeeded();
    assert_eq!(receiver.hits.count(), 2);
}

#[test]
fn signatures_pass_the_official_verifier() {
    const SECRET: &str = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw";
    let receiver = Receiver::ok();
    let home = home_with("webhook", &receiver, &format!("secret = '{SECRET}'"));
    let queued = home.json(
        "content publish --channel news --title T --body 'café \"x\"' --at 2020-01-01T00:00:00Z",
    );
    home.json("content queue run-pending");
    let (hit, verifier) = (
        &receiver.hits.all()[0],
        standardwebhooks::Webhook::new(SECRET).unwrap(),
    );
    verifier.verify(&hit.body, &hit.headers).unwrap();
    verifier.verify(b"{}", &hit.headers).unwrap_err();
    assert_eq!(queued["id"], hit.header("webhook-id"));
    let data = json!({ "id": queued["id"], "title": "T", "body": "café \"x\"" });
    assert_eq!(
        hit.json(),
        json!({ "type": "post.published", "timestamp": "2020-01-01T00:00:00Z", "data": data })
    );
}

#[test]
fn a_secret_in_a_url_shows_nowhere_even_when_echoed() {
    let receiver = Receiver::new(|hit| {
        let uri = hit.uri.to_string();
        let forms = [
            uri.clone(),
            uri.replace('/', "\\/"),
            uri.replace('/', "%2F"),
            uri.replace("%2B", "+"),
            uri.to_uppercase(),
            hit.header("authorization").into(),
        ];
        Answer::new(
            if hit.text() == "ok" { 200 } else { 400 },
            format!("no route for {}", forms.join(" ")),
        )
    });
    let url = receiver
        .url("/api/webhooks/1/s3cr3t-a?sig=s3cr3t%2Bb")
        .replace("//", "//user:s3cr3t-c@");
    let home = home();
    home.channel("news", "discord", &url, "max_attempts = 1")
        .configure("alert_channel = 'news'");
    let direct = format!("content publish -V --channel discord --webhook-url '{url}'");
    let ids = [home.queue("news", "ok"), home.queue("news", "bad")];
    let daemon = home.daemon("");
    daemon.wait_for_lines(2, "failed for good");
    let mut runs = vec![daemon.stop()];
    let mut lines = [
        "content queue list",
        "content queue export",
        "content channel list",
        "content channel test news",
        "status",
    ]
    .map(String::from)
    .to_vec();
    lines.splice(
        0..0,
        [
            "--body x",
            "--body x --at now",
            "--body x --dry-run",
            "--body ''",
        ]
        .map(|flags| format!("{direct} {flags}")),
    );
    lines.extend(ids.map(|id| format!("content queue show {id}")));
    lines.extend([
        format!("content publish '{url}'"),
        format!("content queue show '{url}'"),
        format!("content publish --body x --channel '{url}'"),
    ]);
    runs.extend(
        lines
            .iter()
            .flat_map(|line| [home.run(line), home.run(&format!("{line} --json"))]),
    );
    for config in [
        format!("[channels.a]\nurl = \"{url}"),
        format!("[channels.a]\nconcurrency = \"{url}\""),
        "channels = 's3cr3t'".into(),
    ] {
        runs.push(
            home.write("ak.toml", config)
                .run("status")
                .failed(1, "line"),
        );
    }
    assert_eq!(
        receiver.hits.all()[0].header("authorization"),
        "Basic dXNlcjpzM2NyM3QtYw=="
    );
    assert!(runs[0].stderr.contains("no route for"));
    let said = format!("{runs:#?} {:?}", receiver.texts());
    assert_eq!(
        said.lines()
            .find(|line| line.to_lowercase().contains("s3cr3t") || line.contains("dXNlcjpz")),
        None
    );
}

#[test]
fn a_channel_that_is_named_after_its_kind_is_suggested_once() {
    let home = crate::home();
    home.channel("slack", "slack", "http://127.0.0.1:9/", "");
    let ran = home
        .run("content publish --channel elsewhere --body Tea")
        .failed(2, "use one of");
    assert_eq!(ran.stderr.matches("slack").count(), 1, "{}", ran.stderr);
}
