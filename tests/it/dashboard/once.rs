//! An action happens once, to the thing that the user saw.

use serde_json::json;
use testkit::{Answer, Client, Receiver, eventually};

use super::browser::Browser;
use super::proxy::{Mode, Proxy};
use super::{Visitor, submit_job};
use crate::{home, home_with};

#[test]
fn a_second_click_on_a_decision_reaches_no_other_item() {
    let home = home();
    let job = submit_job(
        &home,
        "nodes: { ask: { for_each: [a, b, c, d, e], approval: '{{ item }}' } }",
    );
    let site = Client::start(&home);
    let Some(browser) = Browser::signed_in(&site, &format!("/jobs/{job}")) else {
        return;
    };
    for (button, outcome) in [(".primary", "Approved."), (".danger", "Rejected.")] {
        let next = format!(".approval:not(.closed) {button}");
        let place = browser.place_of(&next);
        // One click follows at once, and another after the page has changed.
        browser
            .click_at(&place, 1)
            .click_at(&place, 2)
            .sees(outcome)
            .click_at(&place, 1)
            .press_enter();
        assert_eq!(
            browser.evaluate("document.activeElement.matches('.approval.closed')"),
            true
        );
    }
    home.json(&format!("dag approve {job} ask[4]"));
    browser.sees("This no longer waits");
    let items = &home.json(&format!("dag status {job}"))["nodes"]["ask"]["items"];
    assert_eq!(
        ["1", "2", "3"].map(|item| items[item]["status"].clone()),
        ["skipped", "waiting", "waiting"]
    );
    assert_eq!(
        browser.evaluate("document.querySelectorAll('.approval').length"),
        5
    );
}

#[test]
fn a_page_that_has_just_loaded_takes_no_second_click() {
    let home = home();
    let job = submit_job(
        &home,
        "nodes: { ask: { for_each: [a, b], approval: '{{ item }}' } }",
    );
    let site = Client::start(&home);
    let page = format!("/jobs/{job}");
    let Some(browser) = Browser::signed_in(&site, &page) else {
        return;
    };
    // Each page notes whether its first button could be pressed when it appeared.
    browser.run_in_each_page(
        "addEventListener('DOMContentLoaded', () => {
            const button = document.querySelector('.approval button');
            window.wasHeld = button.ariaDisabled == 'true' || getComputedStyle(button).pointerEvents == 'none';
        })",
    );
    let place = browser.place_of(".approval button");
    browser.run(&format!(
        "{{
            const link = Object.assign(document.createElement('a'), {{ href: '{page}?again' }});
            link.style.cssText = 'position: fixed; inset: 0';
            document.body.append(link);
        }}"
    ));
    browser.click_at(&place, 1).until("window.wasHeld");
    browser.block_scripts().open(&page).until("window.wasHeld");
    browser
        .click("Approve")
        .sees("It was approved")
        .until("window.wasHeld");
}

#[test]
fn a_double_click_neither_retries_a_dismissed_job_nor_fires_twice() {
    let receiver = Receiver::ok();
    let home = home_with("webhook", &receiver, "");
    let job = submit_job(&home, "nodes: { a: { command: ['false'] } }");
    home.json("content schedule add s --cron @yearly --channel news --body hi");
    let site = Client::start(&home);
    let Some(browser) = Browser::signed_in(&site, &format!("/jobs/{job}")) else {
        return;
    };
    let place = browser.place_of("form[action$=remove] button");
    browser
        .click_at(&place, 1)
        .sees("was dismissed")
        .click_at(&place, 2);

    // Firing from the list leads to the schedule's own page, which has the same button.
    let place = browser
        .open("/schedules")
        .place_of("form[action$=trigger] button");
    browser
        .click_at(&place, 1)
        .click_at(&place, 2)
        .sees("has fired")
        .click_at(&place, 2);
    browser.click("Pause").sees("was paused");
    assert_eq!(home.posts().len(), 1);
    assert_eq!(
        home.json(&format!("dag status {job}"))["nodes"]["a"]["attempts"],
        1
    );

    // A press that is meant still fires it again, and so does the next.
    for firings in [2, 3] {
        browser.click("Fire now").until(&format!(
            "document.querySelectorAll('.rows li').length == {firings}"
        ));
    }
    receiver.wait_for(3);
}

#[test]
fn a_form_that_is_sent_twice_acts_once_and_ends_on_no_error_page() {
    let receiver = Receiver::new(|_| Answer::new(500, ""));
    let home = home_with("webhook", &receiver, "max_attempts = 1");
    home.write("dags/fails.yaml", "nodes: { a: { command: ['false'] } }");
    home.json("content schedule add s --cron @yearly --channel news --body fired");
    let failed = home.queue("news", "failed");
    let later = home.json("content publish --channel news --body later --at 'in 1h'")["id"].take();
    let waiting = submit_job(&home, "nodes: { ask: { approval: hi } }");
    let site = Client::start(&home);
    let visitor = Visitor(&site);
    let sent = |text: &str| {
        receiver
            .texts()
            .iter()
            .filter(|sent| sent.contains(text))
            .count()
    };
    let await_failure =
        |id: &str| eventually(|| (home.show(id)["status"] == "failed").then_some(()));

    await_failure(&failed);
    let retry = visitor.form(&format!("/posts/{failed}"), "/retry");
    assert!(visitor.submit(&retry).ends_with("done=retried"));
    eventually(|| (sent("failed") == 2).then_some(()));
    await_failure(&failed);
    assert!(visitor.submit(&retry).ends_with("done=changed"));

    let cancel = visitor.form(&format!("/posts/{}", later.as_str().unwrap()), "/cancel");
    assert_eq!(
        [(); 2].map(|()| visitor.submit(&cancel)),
        ["/posts?done=cancelled", "/posts?done=gone"]
    );
    let cancel = visitor.form(&format!("/jobs/{waiting}"), "/cancel");
    assert_eq!(visitor.submit(&cancel), visitor.submit(&cancel));

    // On PostgreSQL as on SQLite, the second press may reach another daemon.
    let other_site = Client::start(&home);
    let other = Visitor(&other_site);
    let test = visitor.form("/channels", "/test");
    assert_eq!(visitor.submit(&test), other.submit(&test));
    assert_eq!(sent("This is a test"), 1);
    let fire = visitor.form("/schedules", "/trigger");
    let start = visitor.form("/dags/fails?nonce=1", "/dags/fails");
    let started: Vec<String> = std::thread::scope(|scope| {
        let press = |visitor: &Visitor<'_>| {
            visitor.submit(&fire);
            visitor.submit(&start)
        };
        let presses =
            [&visitor, &other, &visitor, &other].map(|visitor| scope.spawn(move || press(visitor)));
        presses.map(|press| press.join().unwrap()).to_vec()
    });
    assert_eq!(
        home.json("content schedule show s")["firings"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
    assert_eq!(
        started
            .iter()
            .filter(|page| page.ends_with("done=job-started"))
            .count(),
        1,
        "{started:?}"
    );

    let page = started[0].split_once('?').unwrap().0;
    let attempts = || site.get(&format!("/v1{page}"))["nodes"]["a"]["attempts"].take();
    let await_job = |count: u64| {
        eventually(|| {
            (attempts() == count && site.get(&format!("/v1{page}"))["status"] == "failed")
                .then_some(())
        })
    };
    await_job(1);
    let retry = visitor.form(page, "/retry");
    assert!(visitor.submit(&retry).ends_with("done=job-retried"));
    await_job(2);
    assert!(visitor.submit(&retry).ends_with("done=changed"));
    assert_eq!(sent("failed"), 2);
}

#[test]
fn neither_enter_nor_back_nor_a_lost_answer_sends_a_post_that_was_not_meant() {
    let receiver = Receiver::ok();
    let home = home_with("webhook", &receiver, "");
    let site = Client::start(&home);
    let proxy = Proxy::to(&site.address);
    let Some(browser) = Browser::signed_in_at(&proxy.address, &site.token, "/compose") else {
        return;
    };
    browser
        .fill("body", "Half")
        .fill("title", "News\n")
        .fill("body", "Whole")
        .sees("It is due at once");
    browser.click("Send now").sees("The post was queued");
    browser
        .back()
        .until("document.querySelector('textarea')?.value == 'Whole'");
    browser
        .click("Send now")
        .sees("You had queued this already");

    browser
        .open("/compose")
        .fill("body", "Lost")
        .sees("It is due at once");
    proxy.set(Mode::LosingAnswers);
    browser
        .click("Send now")
        .sees("may or may not have been done");
    proxy.set(Mode::Working);
    browser
        .click("Send now")
        .sees("You had queued this already");
    browser
        .back()
        .until("document.querySelector('textarea')?.value == 'Lost'");
    browser
        .fill("body", "Mended")
        .click("Send now")
        .sees("has already queued a post to news");
    assert_eq!(home.posts().len(), 2);
    browser.click("Send now").sees("The post was queued");

    browser
        .open("/compose")
        .fill("body", "Unsent")
        .set("at", "2099-01-01T09:00")
        .sees("Queue post");
    proxy.set(Mode::Stalled);
    browser.set("at", "").sees("Send now");
    proxy.set(Mode::Working);
    browser
        .click("Calendar")
        .click("New post")
        .sees("has been put back");
    assert_eq!(browser.value_of("body"), "Unsent");

    browser
        .block_scripts()
        .open("/compose")
        .fill("title", "Bare\n")
        .fill("body", "No script");
    browser.click("Send now").sees("The post was queued");
    browser
        .back()
        .until("document.querySelector('textarea')?.value == 'No script'");
    browser
        .click("Send now")
        .sees("You had queued this already");
    assert_eq!(
        crate::column(&home.posts(), "body"),
        json!(["Whole", "Lost", "Mended", "No script"])
    );
}

#[test]
fn a_refresh_moves_nothing_under_the_focus() {
    let broken = Receiver::new(|_| Answer::new(404, "no such hook ".repeat(20)));
    let receiver = Receiver::ok();
    let home = home();
    for name in ["a", "b", "d"] {
        home.channel(name, "webhook", &broken.url("/"), "max_attempts = 1");
    }
    home.channel("c", "webhook", &receiver.url("/"), "");
    let site = Client::start(&home);
    let Some(browser) = Browser::signed_in(&site, "/channels") else {
        return;
    };
    let button = "form[action*='/c/'] button";
    let place = browser.place_of(button);
    browser.run(&format!("document.querySelector({button:?}).focus()"));
    for name in ["a", "d"] {
        site.call(
            "POST /v1/posts",
            json!({ "channel": name, "body": "x" }),
            201,
        );
    }
    site.daemon.wait_for_lines(2, "failed for good");
    browser.until("document.querySelectorAll('.badge.failing').length == 2");
    assert_eq!(browser.place_of(button), place);
    browser.press_enter().sees("Post to c");
    assert_eq!([receiver.hits.count(), broken.hits.count()], [1, 2]);
}

#[test]
fn a_link_that_comes_under_the_pointer_is_held_for_a_moment() {
    let home = home_with("webhook", &Receiver::ok(), "");
    let queue = |body: &str, at: &str| {
        home.json(&format!(
            "content publish --channel news --body {body} --at '{at}'"
        ))
    };
    let first = queue("first", "in 1h");
    queue("second", "in 2h");
    let site = Client::start(&home);
    let Some(browser) = Browser::signed_in(&site, "/posts") else {
        return;
    };
    browser.point_at(&browser.place_of("a.row"));
    browser.run(
        "new MutationObserver(() => { window.held ??= document.querySelector('[aria-disabled]')?.innerText })
            .observe(document.body, { attributes: true, subtree: true })",
    );
    home.json(&format!("content queue cancel {}", first["id"]));
    browser.hurry().until("window.held?.includes('second')");
}

#[test]
fn a_decision_or_an_edit_on_an_old_page_is_refused() {
    let receiver = Receiver::ok();
    let home = home_with("webhook", &receiver, "");
    let dag = "nodes:
      draft: { command: [cat, text] }
      ask: { needs: draft, approval: '{{ nodes.draft.result }}' }";
    let job = submit_job(home.write("text", "old"), dag);
    let post = home.json("content publish --channel news --body first --at 'in 1h'")["id"].take();
    let site = Client::start(&home);
    let visitor = Visitor(&site);
    let page = format!("/jobs/{job}");
    site.daemon.wait_for("job waiting");
    let decisions = ["/approve", "/reject"].map(|action| visitor.form(&page, action));
    home.write("text", "new");
    site.call(&format!("POST /v1{page}/stop"), json!({}), 200);
    site.call(
        &format!("POST /v1{page}/retry"),
        json!({ "from": "draft" }),
        200,
    );
    eventually(|| {
        (site.get(&format!("/v1{page}"))["nodes"]["ask"]["result"] == "new").then_some(())
    });
    for decision in &decisions {
        let (status, text) = visitor.send(decision);
        assert_eq!(status, 409);
        assert!(text.contains("has changed since it was shown"), "{text}");
    }
    assert_eq!(site.get(&format!("/v1{page}"))["status"], "waiting");

    let Some(browser) =
        Browser::signed_in(&site, &format!("/posts/{}/edit", post.as_str().unwrap()))
    else {
        return;
    };
    browser.fill("body", "mine");
    home.json(&format!("content queue edit {post} --body theirs"));
    browser
        .click("Save")
        .sees("nothing was saved")
        .sees("Changed meanwhile Text theirs");
    assert_eq!(home.posts()[0]["body"], "theirs");
    assert_eq!(browser.value_of("body"), "mine");
    browser.click("Save").sees("changes were saved");
    assert_eq!(home.posts()[0]["body"], "mine");
}
