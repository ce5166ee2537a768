//! AgentKit's `queue.json`, in and out.

use serde_json::{Value, json};
use testkit::Receiver;

use crate::{column, home};

fn entries(url: &str) -> Value {
    let entry = |id: &str, status: &str, attempts: u32| {
        json!({
            "id": id, "channel": "discord", "body": id, "scheduled_at": "2020-03-01T09:00:00.123456789+02:00",
            "status": status, "attempts": attempts, "last_error": format!("Post \"{url}\": EOF"),
            "metadata": { "webhook_url": url, "campaign": "spring" }, "created_at": "2020-02-01T00:00:00Z",
        })
    };
    json!([
        entry("due", "pending", 2),
        entry("sent", "published", 1),
        entry("lost", "failed", 3)
    ])
}

#[test]
fn it_is_taken_in_once_with_its_ids_statuses_and_attempts() {
    let (home, receiver) = (home(), Receiver::ok());
    let entries = entries(&receiver.url("/api/webhooks/1/s3cr3t-token"));
    // The second time is what a crash before the rename leaves.
    for file in [entries.clone(), json!({ "version": 1, "entries": entries })] {
        home.write("content/queue.json", file.to_string())
            .json("content queue run-pending");
        assert!(!home.path("content/queue.json").exists());
    }
    let kept = home.path("content").read_dir().unwrap().flatten();
    assert_eq!(
        kept.filter(|file| file
            .file_name()
            .to_string_lossy()
            .starts_with("queue.json.imported-"))
            .count(),
        2
    );
    assert_eq!(receiver.texts(), ["due"]);
    let posts = home.posts();
    assert_eq!(column(&posts, "id"), json!(["due", "sent", "lost"]));
    assert_eq!(
        column(&posts, "status"),
        json!(["published", "published", "failed"])
    );
    assert_eq!(column(&posts, "attempts"), json!([3, 1, 3]));
    assert_eq!(
        (&posts[0]["scheduled_at"], &posts[0]["metadata"]["campaign"]),
        (&json!("2020-03-01T07:00:00.123456Z"), &json!("spring"))
    );
    assert!(!json!(posts).to_string().contains("s3cr3t"));
}

#[test]
fn a_broken_one_is_reported_and_left_and_stored_posts_still_go_out() {
    let receiver = Receiver::ok();
    let home = crate::home_with("discord", &receiver, "");
    let twice = json!([
        entries("http://127.0.0.1/")[1],
        entries("http://127.0.0.1/")[1]
    ])
    .to_string();
    for (broken, cause) in [
        ("[{\"id\":", "EOF"),
        ("{}", "entries"),
        ("[{\"id\":\"a\"}]", "channel"),
        (&twice, "entry 2"),
    ] {
        home.write("content/queue.json", broken)
            .queue("news", cause);
        home.run("content queue run-pending").failed(1, cause);
        assert!(
            home.run("content queue list")
                .succeeded()
                .stderr
                .contains("left untouched")
        );
        assert_eq!(
            (home.read("content/queue.json"), receiver.texts().pop()),
            (broken.to_owned(), Some(cause.to_owned()))
        );
    }
}

#[test]
fn an_export_with_secrets_moves_a_queue_whole_and_one_without_is_refused() {
    let (from, to, url) = (home(), home(), testkit::closed_port("/hook/s3cr3t"));
    from.write("content/queue.json", entries(&url).to_string());
    let flags = "--title T --key k --mentions roles --overflow split --expires-after 1h --at '2099-01-01 09:00' --tz Asia/Tokyo";
    from.json(&format!(
        "content publish --channel discord --webhook-url {url} --body hi {flags}"
    ));
    let export = |home: &testkit::Home, flags: &str| {
        home.run(&format!("content queue export {flags}"))
            .succeeded()
            .stdout
    };

    to.write("content/queue.json", export(&from, ""))
        .run("content queue run-pending")
        .failed(1, "made with its secrets");
    let whole = export(&from, "--with-secrets");
    assert!(whole.contains(&url));
    assert_eq!(
        export(to.write("content/queue.json", &whole), "--with-secrets"),
        whole
    );
    let again = from
        .write("out.json", whole)
        .json("content queue import out.json");
    assert_eq!(
        (&again["existing"], &again["skipped"]),
        (&json!(2), &json!(2))
    );
}
