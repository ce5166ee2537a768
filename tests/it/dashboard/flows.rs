use serde_json::json;
use testkit::{Answer, Client, Gate, Receiver};

use super::browser::Browser;
use crate::home_with;

#[test]
fn a_post_is_composed_edited_retried_and_cancelled() {
    let receiver = Receiver::script([Answer::new(500, "out of order"), Answer::ok()]);
    let home = home_with("discord", &receiver, "max_attempts = 1\nmax_length = 70");
    let site = Client::start(home.configure("timezone = 'Asia/Tokyo'"));
    let Some(browser) = Browser::signed_in(&site, "/posts") else {
        return;
    };
    browser
        .sees("No posts here")
        .click("New post")
        .fill("body", &"x".repeat(71))
        .sees("71 / 70 characters, too long");
    browser.click("Send now").sees("shorten it");
    assert_eq!(
        browser.evaluate("document.querySelector('textarea').value"),
        "x".repeat(71)
    );

    browser.fill("body", "**Doors**\nopen").sees("14 / 70");
    assert_eq!(
        browser.evaluate("document.querySelector('#preview strong').innerText"),
        "Doors"
    );
    browser
        .click("Send now")
        .sees("HTTP 500: out of order")
        .click("Edit")
        .fill("title", "News")
        .click("Save")
        .click("Retry now")
        .sees("delivered");
    assert_eq!(
        receiver.texts(),
        ["**Doors**\nopen", "**News**\n**Doors**\nopen"]
    );

    browser
        .open("/compose?at=2099-03-01T09:00")
        .fill("body", "Later")
        .click("Queue post")
        .sees("It waits for its time");
    assert_eq!(home.posts()[1]["scheduled_at"], "2099-03-01T00:00:00Z");
    browser.click("Edit").fill("title", "Soon");
    home.json(&format!(
        "content queue edit {} --body Mended",
        home.posts()[1]["id"]
    ));
    browser
        .click("Save")
        .sees("It waits for its time")
        .sees("Mended");
    browser
        .open("/calendar?month=2099-02")
        .click("Later ›")
        .sees("March 2099")
        .click("09:00 Soon")
        .click("Cancel post");
    browser
        .sees("never sent")
        .click("Cancel post")
        .sees("The post was removed");
    assert_eq!(home.posts().len(), 1);
    browser
        .click("Channels")
        .sees("healthy")
        .click("Sign out")
        .sees("Sign in to ak")
        .open("/posts")
        .sees("Sign in to ak");
}

#[test]
fn a_scheduled_job_is_watched_approved_with_edits_rejected_and_retried() {
    let (gate, receiver) = (Gate::default(), Receiver::ok());
    let source = Receiver::script([
        Answer::new(500, ""),
        Answer::new(200, "A draft").behind(&gate),
    ]);
    let home = home_with("discord", &receiver, "");
    let dag = format!(
        "nodes:
          fetch: {{ http: '{}' }}
          review: {{ needs: fetch, approval: '{{{{ nodes.fetch.result.body }}}}' }}
          post: {{ needs: review, publish: {{ channel: news, body: '{{{{ nodes.review.result }}}}' }} }}",
        source.url("/")
    );
    home.write("digest.yaml", dag)
        .json("content schedule add daily --cron @yearly --dag digest.yaml");
    let site = Client::start(&home);
    let Some(browser) = Browser::signed_in(&site, "/schedules") else {
        return;
    };
    browser
        .click("Pause")
        .sees("paused")
        .click("Resume")
        .sees("active")
        .click("Fire now")
        .click("Started a job")
        .sees("http, failed");
    browser
        .click_at(&browser.place_of("form[action$=retry] button"), 1)
        .sees("http, running");
    gate.open();
    browser
        .sees("approval, waiting")
        .fill("message", "A better\ndraft");
    let refreshes = || {
        browser
            .evaluate("performance.getEntriesByType('resource').length")
            .as_u64()
    };
    let before = refreshes();
    testkit::eventually(|| (refreshes() > before.map(|count| count + 1)).then_some(()));
    browser.click("Approve").sees("publish, done");
    receiver.wait_for_text("A better\ndraft");

    home.json("content schedule trigger daily");
    browser
        .click("Overview")
        .sees("Waiting for you")
        .click("digest")
        .fill("reason", "Dull\n")
        .sees("rejected: Dull");
    home.json("content schedule trigger daily");
    browser
        .click("Jobs")
        .click("digest")
        .click("Cancel job")
        .sees("end for good")
        .click("Cancel job")
        .sees("publish, cancelled");
    assert_eq!(receiver.hits.count(), 1);
}

#[test]
fn markup_stays_text_on_every_page() {
    const MARKUP: &str = r#""'></textarea></title><img id=bad src=x><script id=bad></script> [a](javascript:bad) ![b](http://127.0.0.1:1/bad)"#;
    let receiver = Receiver::script([Answer::new(500, MARKUP)]);
    let home = home_with("webhook", &receiver, "max_attempts = 1");
    let nodes = json!({ "say": { "command": ["echo", MARKUP] }, "ask": { "approval": MARKUP }, "fail": { "command": [MARKUP] } });
    let job = home
        .write(
            "dag.yaml",
            json!({ "name": MARKUP, "nodes": nodes }).to_string(),
        )
        .json("dag submit dag.yaml")["id"]
        .take();
    home.write("body", MARKUP)
        .json("content schedule add s --cron @yearly --channel news --body-file body");
    let site = Client::start(&home);
    let post = site.call(
        "POST /v1/posts",
        json!({ "channel": "news", "body": MARKUP, "title": MARKUP }),
        201,
    )["id"]
        .take();
    site.daemon.wait_for("failed for good");
    site.daemon.wait_for("job waiting");
    let Some(browser) = Browser::signed_in(&site, "/") else {
        return;
    };
    let (post, job) = (
        format!("/posts/{}", post.as_str().unwrap()),
        format!("/jobs/{}", job.as_str().unwrap()),
    );
    for path in [
        "/",
        "/calendar",
        "/posts?status=all",
        &post,
        &format!("{post}/edit"),
        "/jobs",
        &job,
        "/schedules",
        "/channels",
    ] {
        let text = browser.open(path).evaluate("document.body.innerText");
        assert!(
            text.as_str().unwrap().contains("<img id=bad src=x>"),
            "{path}: {text}"
        );
        assert_eq!(
            browser
                .evaluate("document.querySelectorAll('#bad, main img, [href^=javascript]').length"),
            0,
            "{path}"
        );
    }
}

#[test]
fn edits_outlast_a_refusal_and_the_decision_on_another_item() {
    let home = crate::home();
    let job = home
        .write(
            "dag.yaml",
            "nodes: { ask: { for_each: [[1], [2]], approval: '{{ item }}' } }",
        )
        .json("dag submit dag.yaml")["id"]
        .take();
    let site = Client::start(&home);
    let Some(browser) = Browser::signed_in(&site, &format!("/jobs/{}", job.as_str().unwrap()))
    else {
        return;
    };
    browser
        .sees("ask[1]?")
        .fill("message", "[3")
        .click("Approve")
        .sees("ask[1] done");
    browser.click("Approve").sees("its edit is not");
    assert_eq!(
        browser.evaluate("document.querySelector('textarea').value"),
        "[3"
    );
    browser
        .fill("message", "[3]")
        .click("Approve")
        .sees("job done");
    assert_eq!(
        home.json(&format!("dag status {job}"))["nodes"]["ask"]["result"],
        json!([[3], [2]])
    );
}
