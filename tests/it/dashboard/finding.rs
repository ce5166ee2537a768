//! People can find, read and make things.

use serde_json::json;
use testkit::{Answer, Client, Gate, Receiver};

use super::browser::Browser;
use super::{Visitor, submit_job};
use crate::{column, home, home_with};

#[test]
fn posts_are_searched_counted_and_paged_alike_in_every_interface() {
    let gate = Gate::default();
    let receiver = Receiver::script([Answer::ok().behind(&gate)]);
    let home = home_with("webhook", &receiver, "");
    home.configure("timezone = 'Asia/Tokyo'");
    let row = |n: usize| {
        let word = if n % 1100 == 7 { "GRÜSSE" } else { "plain" };
        let at = format!("2099-03-{:02}T23:30:00+09:00", 1 + n / 100);
        json!({ "channel": "news", "body": format!("«{n}» {word} 50%"), "scheduled_at": at })
            .to_string()
    };
    home.write("rows", (0..2300).map(row).collect::<String>())
        .json("content queue import rows");
    let found = json!(["«7» GRÜSSE 50%", "«1107» GRÜSSE 50%", "«2207» GRÜSSE 50%"]);
    let listed = |flags: &str| {
        column(
            home.json(&format!("content queue list {flags}"))["entries"]
                .as_array()
                .unwrap(),
            "body",
        )
    };
    assert_eq!(listed("--search '50% grüsse'"), found);
    assert_eq!(
        listed("--search grüsse --from 2099-03-02 --to 2099-03-12"),
        json!([found[1]])
    );
    home.run("content queue list --from 2099-03-05 --to 2099-03-01")
        .failed(2, "swap");

    let site = Client::start(&home);
    let first = site.get("/v1/posts?search=gr%C3%BCsse&limit=2");
    let rest = site.get(&format!(
        "/v1/posts?search=gr%C3%BCsse&cursor={}",
        first["next_cursor"].as_str().unwrap()
    ));
    assert_eq!(
        [&first["entries"][1]["body"], &rest["entries"][0]["body"]],
        [&found[1], &found[2]]
    );
    assert!(rest["next_cursor"].is_null());

    home.queue("news", "on its way");
    let Some(browser) = Browser::signed_in(&site, "/posts") else {
        return;
    };
    browser
        .sees("Queued 2,300 Sending 1")
        .sees("50 of 2,300 posts")
        .sees("23:30 JST");
    browser
        .click("Next page")
        .sees("«50»")
        .click("Next page")
        .sees("«100»");
    browser
        .click("Previous page")
        .sees("«50»")
        .sees("«99»")
        .click("Previous page")
        .sees("«0»");
    assert!(!browser.text().contains("Previous page"));
    browser.click("Sending").sees("on its way");
    browser
        .open("/posts")
        .set("from", "2099-03-02")
        .set("to", "2099-03-03")
        .click("Filter");
    browser.sees("50 of 200 posts").sees("«100»");
    browser
        .open("/posts")
        .fill("search", "grüsse\n")
        .sees("3 posts")
        .sees("«2207»");
    browser
        .open("/posts?from=2099-03-05&to=2099-03-01")
        .sees("swap the two dates");
    assert_eq!(browser.value_of("from"), "2099-03-05");
    gate.open();
}

#[test]
fn the_calendar_shows_each_firing_and_marks_hidden_failures() {
    let receiver = Receiver::new(|hit| {
        if hit.text().contains("bad") {
            Answer::new(500, "")
        } else {
            Answer::ok()
        }
    });
    let home = home_with("webhook", &receiver, "max_attempts = 1");
    home.configure("timezone = 'UTC'");
    for (hour, body) in ["a", "b", "c", "d", "e", "bad"].into_iter().enumerate() {
        home.json(&format!(
            "content publish --channel news --body {body} --at 2020-03-04T0{hour}:00:00Z"
        ));
    }
    home.json("content schedule add thrice --cron '0 9,13,17 * * *' --channel news --body hi");
    let site = Client::start(&home);
    site.daemon.wait_for("failed for good");
    let visitor = Visitor(&site);
    visitor.sees("/calendar?month=2020-03", "2 more");
    visitor.sees("/calendar?month=2020-03", "✕ 1 failed");
    let entries = |page: &str| visitor.page(page).matches("class=\"entry ").count();
    assert_eq!(entries("/calendar?week=2020-03-04"), 6);
    assert_eq!(entries("/calendar?month=2020-03&status=failed"), 1);
    assert_eq!(entries("/calendar?week=2099-03-04"), 21);
    let day = visitor.page("/posts?day=2099-03-04");
    assert_eq!(day.matches("badge recurring").count(), 3);
    assert!(!day.contains("No posts here"));
}

#[test]
fn a_job_is_started_watched_and_retried_with_its_mended_file() {
    let gate = Gate::default();
    let source = Receiver::script([Answer::ok().behind(&gate)]);
    let home = home();
    let dag = |status: u8| {
        let mut nodes = json!({
            "wait": { "http": source.url("/") },
            "build": { "needs": "wait", "shell": format!(r"printf '\033[31mred\033[0m text' | tee /dev/stderr; exit {status}") },
        });
        for number in 0..6 {
            nodes[format!("side{number}")] = json!({ "value": number });
        }
        json!({ "context": { "env": "staging" }, "nodes": nodes }).to_string()
    };
    home.write("dags/release.yaml", dag(1));
    let asking = submit_job(
        &home,
        "nodes: { ask: { for_each: '{{ range(25) }}', approval: '{{ item }}', timeout: 1h } }",
    );
    let site = Client::start(&home);
    let Some(browser) = Browser::signed_in(&site, "/jobs") else {
        return;
    };
    browser
        .click("Start a job")
        .click("release")
        .sees("env staging");
    browser
        .fill("context", "{oops")
        .click("Start job")
        .sees("not a JSON object");
    let context = r#"{"version": 1.10, "hook": "https://user:hunter2@example.com/"}"#;
    browser
        .fill("context", context)
        .click("Start job")
        .sees("version 1.10")
        .sees("http, running");
    gate.open();
    browser
        .until("document.querySelector('#node-build').open")
        .sees("red text");
    assert!(!browser.text().contains("[31m") && !browser.text().contains("hunter2"));
    assert_eq!(
        browser.evaluate(
            "(graph => graph.scrollWidth - graph.clientWidth)(document.querySelector('.graph'))"
        ),
        0
    );
    assert_eq!(
        browser.evaluate("document.querySelector('.node rect').getBoundingClientRect().width"),
        184
    );

    home.write("dags/release.yaml", dag(0));
    browser
        .click("Retry with the mended file")
        .sees("job done")
        .click("build")
        .sees("red text");
    assert!(!browser.text().contains("[31m"));
    assert_eq!(source.hits.count(), 1);
    browser.open("/jobs?among=history").sees("version: 1.10");
    assert!(!browser.text().contains("hunter2"));
    browser
        .open(&format!("/jobs/{asking}"))
        .sees("It expires on")
        .sees("25 approvals wait. The other 5");
}

#[test]
fn schedules_are_made_and_edited_without_losing_what_the_form_does_not_show() {
    let receiver = Receiver::ok();
    let home = home_with("discord", &receiver, "");
    home.channel("more", "discord", &receiver.url("/more"), "");
    home.write("chart.txt", "the chart").write(
        "dags/show.yaml",
        "nodes: { a: { value: '{{ context.hook | length }}' } }",
    );
    home.json(
        "content schedule add chart --cron @yearly --channel news --body old --attach chart.txt",
    );
    let site = Client::start(&home);
    let Some(browser) = Browser::signed_in(&site, "/schedules") else {
        return;
    };
    browser
        .click("New schedule")
        .fill("name", "chart\n")
        .fill("cron", "0 9 * * mon-fri");
    browser
        .fill("timezone", "Asia/Tokyo")
        .sees("09:00 JST")
        .click("more")
        .fill("body", "Stand up");
    browser
        .click("Add schedule")
        .sees("exists already")
        .fill("name", "standup")
        .click("Add schedule");
    browser
        .sees("was added")
        .sees("Friday 0 9 * * mon-fri in Asia/Tokyo");
    assert_eq!(
        home.json("content schedule show standup")["channels"],
        json!(["more"])
    );

    browser
        .open("/schedules/chart/edit")
        .fill("body", "new")
        .click("more")
        .click("Save")
        .sees("were saved");
    browser.click("Fire now");
    for hit in receiver.wait_for(2) {
        let body = String::from_utf8_lossy(&hit.body);
        assert!(
            body.contains("the chart") && body.contains("\"new\""),
            "{body}"
        );
    }

    let hook = "https://user:hunter2@example.com/";
    browser
        .open("/new-schedule")
        .click("Run a job")
        .sees("If its last job")
        .fill("name", "job")
        .fill("cron", "@yearly");
    browser
        .fill("context", &json!({ "hook": hook, "n": 1 }).to_string())
        .click("Add schedule")
        .sees("was added")
        .click("Edit");
    let shown = browser.sees("It runs").value_of("context");
    assert!(!shown.to_string().contains("hunter2"));
    browser
        .fill("context", &shown.as_str().unwrap().replace('1', "2"))
        .click("Save")
        .sees("were saved");
    let job = home.json("content schedule trigger job")["id"].take();
    let job = home.json(&format!("dag wait {job}"));
    assert_eq!(
        [&job["context"]["n"], &job["nodes"]["a"]["result"]],
        [&json!(2), &json!(hook.len())]
    );
    browser
        .click("Remove")
        .sees("will be removed")
        .click("Remove")
        .sees("The schedule was removed");
}

#[test]
fn a_repeated_hour_can_be_chosen_and_several_posts_are_confirmed() {
    let receiver = Receiver::ok();
    let home = home_with("webhook", &receiver, "");
    home.channel("more", "webhook", &receiver.url("/"), "")
        .configure("timezone = 'Europe/Berlin'");
    let site = Client::start(&home);
    let Some(browser) = Browser::signed_in(&site, "/compose?channel=news&channel=more") else {
        return;
    };
    browser
        .fill("body", "Twice")
        .set("at", "2099-10-25T02:30")
        .sees("this time happens twice");
    browser
        .click("Queue post")
        .sees("choose the first or the second");
    browser
        .click("The second")
        .click("Queue post")
        .sees("Post to 2 channels")
        .sees("02:30 CET");
    assert_eq!(
        column(&home.posts(), "scheduled_at"),
        json!(["2099-10-25T01:30:00Z", "2099-10-25T01:30:00Z"])
    );
    browser
        .click("Twice")
        .click("Edit")
        .fill("title", "Same hour")
        .click("Save")
        .sees("were saved")
        .sees("02:30 CET");
    browser
        .click("Edit")
        .click("The first")
        .click("Save")
        .sees("02:30 CEST");
}
