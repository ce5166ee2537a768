//! The dashboard never says what is not so.

use serde_json::json;
use testkit::{Answer, Client, Receiver, Signal};

use super::browser::Browser;
use super::proxy::{Mode, Proxy};
use super::{Visitor, submit_job};
use crate::{home, home_with};

#[test]
fn a_page_says_when_it_is_no_longer_fresh_and_recovers() {
    let home = home();
    let site = Client::start(&home);
    let proxy = Proxy::to(&site.address);
    let Some(browser) = Browser::signed_in_at(&proxy.address, &site.token, "/") else {
        return;
    };
    browser.sees("Running, and on time");
    proxy.set(Mode::Unavailable);
    browser.hurry().sees("ak is not answering").sees("Up next");
    assert!(!browser.text().contains("on time"));
    proxy.set(Mode::Working);
    browser.sees("Running, and on time");
    assert!(!browser.text().contains("not answering"));
    site.daemon.stop();
    browser.hurry().sees("This page shows how things stood at");
}

#[test]
fn the_overview_is_not_green_while_something_needs_a_person() {
    let limited = Receiver::new(|_| Answer::new(429, "").header("retry-after", 600));
    let home = home_with("webhook", &limited, "");
    let site = Client::start(&home);
    let visitor = Visitor(&site);
    visitor.sees("/", "Running, and on time");

    for _ in 0..9 {
        submit_job(&home, "nodes: { a: { command: ['false'] } }");
    }
    visitor.sees("/", "Running, with 9 failed jobs");
    visitor.sees("/", "9 jobs in all");

    home.queue("news", "hi");
    visitor.sees("/", "more for its rate limit");
    submit_job(
        &home,
        "secrets: { key: { env: AK_TEST_UNSET } }\nnodes: { a: { value: 1 } }",
    );
    visitor.sees("/", "AK_TEST_UNSET");
    home.write("gone.yaml", "nodes: { a: { value: 1 } }")
        .json("content schedule add s --cron @yearly --dag gone.yaml");
    std::fs::remove_file(home.path("gone.yaml")).unwrap();
    assert_eq!(visitor.send(&visitor.form("/schedules", "/trigger")).0, 422);
    visitor.sees("/", "Schedule s ");
    assert!(!visitor.page("/").contains("notice verdict"));
}

#[test]
fn a_post_goes_out_when_its_page_says_that_it_will() {
    let receiver = Receiver::script([Answer::new(500, ""), Answer::new(500, ""), Answer::ok()]);
    let home = home_with("webhook", &receiver, "max_attempts = 1");
    let [one, two] = ["one", "two"].map(|body| home.queue("news", body));
    let site = Client::start(&home);
    site.daemon.wait_for_lines(2, "failed for good");
    let Some(browser) = Browser::signed_in(&site, &format!("/posts/{one}/edit")) else {
        return;
    };
    browser
        .sees("It stays failed")
        .set("at", "2099-03-01T09:00")
        .sees("Goes out");
    browser
        .click("Save and queue")
        .sees("It waits for its time");
    assert_eq!(home.show(&one)["status"], "pending");
    assert!(!browser.text().contains("Retry now"));

    // The post goes out while its page asks whether to cancel it.
    let visitor = Visitor(&site);
    let cancel = visitor.form(&format!("/posts/{one}"), "/cancel");
    browser
        .click("Send now")
        .sees("not at its time")
        .click("Send now")
        .sees("delivered");
    assert!(visitor.submit(&cancel).ends_with("done=changed"));
    let unguarded = super::Form {
        body: String::new(),
        ..cancel
    };
    assert!(visitor.send(&unguarded).1.contains("has gone out"));
    assert_eq!(home.show(&one)["status"], "published");

    home.json(&format!("content queue edit {two} --at 'in 1h'"));
    browser
        .open(&format!("/posts/{two}"))
        .click("Queue for its time")
        .sees("It waits for its time");
    browser.click("Cancel post").sees("never sent");
    home.json(&format!("content queue edit {two} --body changed"));
    browser.sees("changed while you were being asked");
    assert_eq!(receiver.hits.count(), 3);
}

#[test]
fn a_job_is_green_only_if_it_had_its_effect_and_links_to_its_posts() {
    let receiver = Receiver::new(|_| Answer::new(500, ""));
    let home = home_with("webhook", &receiver, "max_attempts = 1");
    let site = Client::start(&home);
    let visitor = Visitor(&site);
    let rejected = submit_job(&home, "nodes: { ask: { approval: hi } }");
    let partly = submit_job(
        &home,
        "nodes: { ask: { for_each: [a, b], approval: '{{ item }}' } }",
    );
    site.daemon.wait_for_lines(2, "job waiting");
    home.json(&format!("dag reject {rejected} ask"));
    home.json(&format!("dag reject {partly} ask[0]"));
    home.json(&format!("dag approve {partly} ask[1]"));
    let posting = submit_job(
        &home,
        "nodes: { post: { publish: { channel: news, body: hi } } }",
    );
    let badges = [
        (rejected, "warning\">rejected"),
        (partly, "warning\">partly rejected"),
        (
            submit_job(&home, "nodes: { ask: { approval: hi, timeout: 1ms } }"),
            "warning\">timed out",
        ),
        (
            submit_job(
                &home,
                "nodes: { a: { value: 1 } }\non_complete: { command: ['false'] }",
            ),
            "bad\">on_complete failed",
        ),
        (
            submit_job(&home, "nodes: { a: { value: 1, when: 'false' } }"),
            "done\">done",
        ),
        (posting.clone(), "bad\">post failed"),
    ];
    for (job, badge) in badges {
        visitor.sees(
            &format!("/jobs/{job}"),
            &format!("</h1><span class=\"badge {badge}"),
        );
        let list = visitor.page("/jobs?among=history");
        let row = list.split("<li ").find(|row| row.contains(&job)).unwrap();
        assert!(row.contains(badge), "{row}");
    }
    let post = format!("/posts/{}", home.posts()[0]["id"].as_str().unwrap());
    visitor.sees(&format!("/jobs/{posting}"), &format!("href=\"{post}\""));
    visitor.sees(&post, &format!("href=\"/jobs/{posting}\""));
}

#[test]
fn a_schedule_shows_what_it_dropped_and_that_its_channel_is_gone() {
    let home = home_with("webhook", &Receiver::ok(), "");
    home.write("ask.yaml", "nodes: { ask: { approval: hi } }");
    home.json("content schedule add job --cron @yearly --dag ask.yaml --overlap queue");
    home.json("content schedule add post --cron @yearly --channel news --body hi");
    home.write("ak.toml", "");
    let site = Client::start(&home);
    let visitor = Visitor(&site);
    let fire = || visitor.submit(&visitor.form("/schedules/job", "/trigger"));
    assert!(fire().ends_with("done=fired"));
    assert!(fire().ends_with("done=firing-queued"));
    fire();
    visitor.sees(
        "/schedules/job",
        "Pausing drops the schedule’s 2 queued firings",
    );
    visitor.submit(&visitor.form("/schedules/job", "/pause"));
    visitor.sees("/schedules/job", "Dropped 2 queued firings");
    let last = &home.json("content schedule show job")["firings"][3];
    assert_eq!(
        [&last["outcome"], &last["count"]],
        [&json!("dropped"), &json!(2)]
    );

    visitor.sees("/schedules/post", "badge bad\">failing");
    visitor.sees("/schedules/post", "Its posts cannot be sent");
}

#[test]
fn a_channel_loses_the_badge_of_its_old_url_and_a_failed_test_is_not_sent_later() {
    let broken = Receiver::new(|_| Answer::new(503, ""));
    let home = home_with("discord", &broken, "");
    let site = Client::start(&home);
    let visitor = Visitor(&site);
    let test_post = visitor.submit(&visitor.form("/channels", "/test"));
    assert_eq!(site.get(&format!("/v1{test_post}"))["status"], "failed");
    visitor.sees("/channels", "HTTP 503");

    home.write("ak.toml", "")
        .channel("news", "discord", &Receiver::ok().url("/new"), "");
    site.daemon.signal(Signal::HUP);
    site.daemon.wait_for("config reloaded");
    visitor.sees("/channels", "badge unused");
    assert!(site.get("/v1/channels")["channels"][0]["last_error"].is_null());
    assert_eq!(site.get("/v1/health")["concerns"], json!([]));
}

#[test]
fn a_new_token_takes_effect_at_once_and_an_empty_file_lets_nobody_in() {
    let home = home();
    let site = Client::start(&home);
    let status = |token: &str| {
        site.raw(
            "GET /v1/posts",
            &format!("authorization: Bearer {token}\r\n"),
            "",
        )
        .0
    };
    let session = super::session_of(&site);
    home.write("content/api-token", "new\n");
    assert_eq!([status(&site.token), status("new")], [401, 200]);
    assert_eq!(site.raw("GET /", &session, "").0, 401);
    home.write("content/api-token", "");
    assert_eq!([status(""), status("new")], [401, 401]);
    home.write("content/api-token", "newer");
    assert_eq!(status("newer"), 200);
}
