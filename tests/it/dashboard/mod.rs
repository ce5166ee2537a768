//! The dashboard: its guards and lists over bare HTTP, and its main flows in a browser.

mod access;
mod browser;
mod finding;
mod flows;
mod once;
mod proxy;
mod truth;
mod typing;

use serde_json::json;
use testkit::{Client, Home, Receiver, eventually};

use crate::{home, home_with};

fn post_form(site: &Client, path: &str, headers: &str, form: &str) -> String {
    site.exchange(
        &format!("POST {path}"),
        &format!("content-length: {}\r\n{headers}", form.len()),
        form,
    )
}

/// The header that a browser sends once it has signed in.
fn session_of(site: &Client) -> String {
    let signed_in = post_form(site, "/sign-in", "", &format!("token={}", site.token));
    format!(
        "cookie: {}\r\n",
        text_between(&signed_in, "set-cookie: ", ";")
    )
}

#[track_caller]
fn text_between<'a>(text: &'a str, start: &str, end: &str) -> &'a str {
    let (_, rest) = text
        .split_once(start)
        .unwrap_or_else(|| panic!("no {start} in {text}"));
    rest.split_once(end).unwrap().0
}

/// Leaves a job of this DAG for a daemon, and returns its id.
fn submit_job(home: &Home, dag: &str) -> String {
    let submitted = home.write("dag.yaml", dag).json("dag submit dag.yaml");
    submitted["id"].as_str().unwrap().to_owned()
}

/// A form as a page had it, with its hidden fields.
struct Form {
    action: String,
    body: String,
}

/// Uses the dashboard over bare HTTP, as a browser without scripts would.
struct Visitor<'a>(&'a Client);

impl Visitor<'_> {
    fn page(&self, path: &str) -> String {
        self.0.send(&format!("GET {path}"), "", "").1
    }

    /// Loads the page again and again, until its markup has `text`.
    #[track_caller]
    fn sees(&self, path: &str, text: &str) {
        eventually(|| self.page(path).contains(text).then_some(()));
    }

    /// The first form on the page whose action ends with `ending`.
    #[track_caller]
    fn form(&self, path: &str, ending: &str) -> Form {
        let page = self.page(path);
        let forms = page
            .split("<form ")
            .skip(1)
            .filter(|form| form.contains("action=\""));
        let mut forms =
            forms.filter(|form| text_between(form, "action=\"", "\"").ends_with(ending));
        let form = forms
            .next()
            .unwrap_or_else(|| panic!("no form for {ending} in {page}"));
        let mut body = url::form_urlencoded::Serializer::new(String::new());
        for field in text_between(form, ">", "</form>")
            .split("<input type=\"hidden\"")
            .skip(1)
        {
            let name = text_between(field, "name=\"", "\"");
            // Without the text that it belongs to, a digest would make that look edited.
            if !name.ends_with("-was") {
                body.append_pair(name, text_between(field, "value=\"", "\""));
            }
        }
        Form {
            action: text_between(form, "action=\"", "\"").to_owned(),
            body: body.finish(),
        }
    }

    fn send(&self, form: &Form) -> (u16, String) {
        self.0
            .send(&format!("POST {}", form.action), "", &form.body)
    }

    /// Sends a form that must be accepted, and returns the page that it leads to.
    #[track_caller]
    fn submit(&self, form: &Form) -> String {
        let reply = post_form(self.0, &form.action, &session_of(self.0), &form.body);
        text_between(&reply, "location: ", "\r\n").to_owned()
    }
}

#[test]
fn only_a_session_from_this_token_and_this_site_is_let_in() {
    let home = home_with("webhook", &Receiver::ok(), "");
    let site = Client::start(&home);
    assert!(!post_form(&site, "/sign-in", "", "token=wrong").contains("set-cookie"));
    let signed_in = post_form(
        &site,
        "/sign-in",
        "origin: https://ak\r\n",
        &format!("token={}&next=//example.com", site.token),
    );
    assert!(
        signed_in.contains("; HttpOnly; SameSite=Lax; Secure\r\n")
            && signed_in.contains("location: /\r\n"),
        "{signed_in}"
    );
    let session = signed_in
        .split_once("set-cookie: ")
        .unwrap()
        .1
        .split_once(';')
        .unwrap()
        .0;
    assert!(!session.contains(&site.token));
    let (cookie, forged) = (
        format!("cookie: a=b; {session}\r\n"),
        format!("cookie: {}\r\n", session.replacen('=', "=9", 1)),
    );
    for path in [
        "/",
        "/calendar",
        "/posts",
        "/compose?nonce=1",
        "/jobs",
        "/schedules",
        "/channels",
    ] {
        assert_eq!(
            ["", &forged, &cookie].map(|header| site.raw(&format!("GET {path}"), header, "").0),
            [401, 401, 200],
            "{path}"
        );
        assert!(
            site.exchange(&format!("GET {path}"), &cookie, "")
                .contains("content-security-policy: default-src 'none'; script-src 'self';")
        );
    }
    assert_eq!(site.raw("GET /v1/posts", &cookie, "").0, 401);

    let form = "nonce=1&channel=news&body=hi&at=2099-01-01T09:00";
    for from in [
        "sec-fetch-site: cross-site",
        "sec-fetch-site: same-site",
        "origin: http://ak:81",
        "origin: null",
    ] {
        assert!(
            post_form(&site, "/compose", &format!("{cookie}{from}\r\n"), form)
                .starts_with("HTTP/1.1 403"),
            "{from}"
        );
    }
    assert!(
        post_form(&site, "/compose", "", form).starts_with("HTTP/1.1 401")
            && home.posts().is_empty()
    );
    for _ in 0..2 {
        assert!(
            post_form(
                &site,
                "/compose",
                &format!("{cookie}origin: http://ak\r\n"),
                form
            )
            .starts_with("HTTP/1.1 303")
        );
    }
    assert_eq!(home.posts().len(), 1, "a second click is the same post");
    assert_eq!(
        site.raw("POST /sign-in", "content-length: 20000\r\n", "").0,
        413
    );
}

#[test]
fn lists_page_through_every_post_of_a_filter_in_both_directions() {
    let (home, receiver) = (home(), Receiver::ok());
    home.channel("many", "webhook", &receiver.url("/"), "")
        .channel("few", "webhook", &receiver.url("/"), "");
    let row = |n: usize| {
        let (channel, url) = [
            ("few", None),
            ("webhook", Some(receiver.url(&format!("/{}", n % 4)))),
        ]
        .get(n % 7)
        .cloned()
        .unwrap_or(("many", None));
        let at = format!(
            "{}-03-0{}T09:00:00Z",
            if n < 150 { 2020 } else { 2099 },
            1 + n % 150 / 60
        );
        json!({ "channel": channel, "webhook_url": url, "body": format!("«{n}»"), "scheduled_at": at }).to_string()
    };
    home.write("rows", (0..300).map(row).collect::<String>())
        .json("content queue import rows --allow-past");
    home.json("content queue run-pending");
    let site = Client::start(&home);
    let listed = |query: &str| {
        let (mut found, mut next) = (Vec::new(), Some(format!("?{query}")));
        while let Some(query) = next {
            let page = site.send(&format!("GET /posts{query}"), "", "").1;
            found.extend(
                page.split('«')
                    .skip(1)
                    .map(|rest| rest.split_once('»').unwrap().0.parse::<usize>().unwrap()),
            );
            next = page
                .split_once("\" rel=\"next\"")
                .map(|(before, _)| before.rsplit_once('"').unwrap().1.replace("&amp;", "&"));
        }
        found
    };
    assert_eq!(listed("status=pending"), Vec::from_iter(150..300));
    assert_eq!(listed("status=published"), Vec::from_iter((0..150).rev()));
    assert_eq!(listed("day=2099-03-02"), Vec::from_iter(210..270));
    for (channel, remainders) in [("few", 0..1), ("webhook", 1..2), ("many", 2..7)] {
        assert_eq!(
            listed(&format!("status=all&channel={channel}")),
            Vec::from_iter((0..300).rev().filter(|n| remainders.contains(&(n % 7))))
        );
    }
    assert!(
        site.send("GET /", "", "")
            .1
            .contains("<b>150</b>Published in 24 hours")
    );
}

#[test]
fn a_channel_that_is_down_shows_and_a_published_post_is_removed_but_not_cancelled() {
    let receiver = Receiver::script([testkit::Answer::ok(), testkit::Answer::new(503, "")]);
    let home = home_with("discord", &receiver, "");
    let [published, waiting] = ["one", "two"].map(|body| home.queue("news", body));
    home.json("content queue run-pending");
    let site = Client::start(&home);
    site.daemon.wait_for("will retry");
    testkit::eventually(|| (home.show(&waiting)["status"] == "pending").then_some(()));
    let cookie = session_of(&site);
    let page = |path: &str| site.raw(&format!("GET {path}"), &cookie, "").1;
    assert!(page("/channels").contains("Down since"));
    assert!(page(&format!("/posts/{waiting}")).contains("waits for its channel, which is down"));

    let shown = page(&format!("/posts/{published}"));
    assert!(shown.contains("Remove record"), "{shown}");
    assert!(
        post_form(&site, &format!("/posts/{published}/cancel"), &cookie, "")
            .starts_with("HTTP/1.1 409")
    );
    assert!(
        post_form(&site, &format!("/posts/{published}/remove"), &cookie, "")
            .starts_with("HTTP/1.1 303")
    );
    assert_eq!(home.posts().len(), 1);
}
