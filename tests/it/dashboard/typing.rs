//! Typed text is never lost.

use testkit::{Client, Receiver};

use super::browser::Browser;
use super::proxy::{Mode, Proxy};
use super::submit_job;
use crate::home_with;

#[test]
fn an_edit_outlasts_a_dead_proxy_a_slow_answer_and_an_ended_session() {
    let home = home_with("webhook", &Receiver::ok(), "");
    let job = submit_job(&home, "nodes: { ask: { approval: draft } }");
    let site = Client::start(&home);
    let proxy = Proxy::to(&site.address);
    let Some(browser) = Browser::signed_in_at(&proxy.address, &site.token, &format!("/jobs/{job}"))
    else {
        return;
    };
    browser.fill("message", "better");
    proxy.set(Mode::Unavailable);
    browser
        .click("Approve")
        .sees("No answer came from ak")
        .sees("ak is not answering");
    proxy.set(Mode::Working);
    browser
        .until("!document.body.classList.contains('stale')")
        .sees("No answer came from ak");

    home.write("content/api-token", "second");
    browser.click("Approve").sees("so nothing was done");
    assert_eq!(
        browser.evaluate("document.querySelector('[name=token]')"),
        serde_json::Value::Null
    );
    browser
        .click("Sign in again")
        .sign_in("second")
        .sees("has been put back");
    assert_eq!(browser.value_of("message"), "better");

    proxy.set(Mode::Stalled);
    browser.click("Approve").sees("Working…");
    proxy.set(Mode::Working);
    browser.sees("It was approved");
    assert_eq!(
        home.json(&format!("dag wait {job}"))["nodes"]["ask"]["result"],
        "better"
    );

    browser
        .open("/compose")
        .fill("title", "Title")
        .fill("body", "Text")
        .sees("It is due at once");
    home.write("content/api-token", "third");
    browser
        .click("Send now")
        .click("Sign in again")
        .sign_in("third")
        .sees("It is due at once");
    assert_eq!(
        [browser.value_of("title"), browser.value_of("body")],
        ["Title", "Text"]
    );
    assert!(home.posts().is_empty());
}

#[test]
fn a_link_from_another_site_opens_signed_in_and_two_daemons_keep_their_sessions() {
    let homes = [crate::home(), crate::home()];
    let [one, two] = [&homes[0], &homes[1]].map(Client::start);
    let Some(browser) = Browser::signed_in(&one, "/") else {
        return;
    };
    browser
        .visit(&format!("http://{}/", two.address))
        .sign_in(&two.token);
    browser.visit(&format!(
        "data:text/html,<a href='http://{}/jobs'>From a chat</a>",
        one.address
    ));
    browser
        .click("From a chat")
        .sees("No jobs here")
        .click("Sign out")
        .sees("Sign in to ak");
    browser
        .visit(&format!("http://{}/", two.address))
        .sees("Running, and on time");
}
