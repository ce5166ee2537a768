//! Every page can be used on a phone and with assistive technology.

use serde_json::json;
use testkit::{Answer, Client, Home, Receiver};

use super::browser::Browser;
use super::submit_job;
use crate::home_with;

/// Where `make axe` puts the accessibility checker.
const AXE: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/target/axe/node_modules/axe-core/axe.min.js"
);

/// Gives every page something to show, and returns the pages.
fn fill_pages(home: &Home, site: &Client) -> Vec<String> {
    let post = home.queue("news", "A post that [fails](https://example.com)");
    home.write(
        "dags/ask.yaml",
        "nodes: { ask: { approval: hi }, bad: { command: ['false'] } }",
    );
    home.json("content schedule add daily --cron @daily --channel news --body hi");
    let job = submit_job(home, &home.read("dags/ask.yaml"));
    site.daemon.wait_for("failed for good");
    site.daemon.wait_for("job waiting");
    let fixed = [
        "/",
        "/calendar",
        "/posts?status=all",
        "/compose?body=hi",
        "/jobs",
        "/dags",
        "/dags/ask",
        "/schedules",
        "/schedules/daily",
        "/new-schedule?work=job",
        "/schedules/daily/edit",
        "/channels",
        "/sign-in",
    ];
    let mut pages = fixed.map(str::to_owned).to_vec();
    pages.extend([
        format!("/posts/{post}?done=changed"),
        format!("/jobs/{job}"),
    ]);
    pages
}

fn failing_receiver() -> Receiver {
    Receiver::new(|_| Answer::new(500, "out of order"))
}

#[test]
fn embedded_pages_fit_a_phone_and_have_large_targets() {
    let receiver = failing_receiver();
    let home = home_with("discord", &receiver, "max_attempts = 1\nmax_length = 70");
    let site = Client::start(&home);
    let pages = fill_pages(&home, &site);
    let Some(browser) = Browser::signed_in(&site, "/") else {
        return;
    };
    browser.become_a_phone();
    let faults = "(() => {
        const shown = selector => [...document.querySelectorAll(selector)].filter(part => part.checkVisibility());
        const targets = shown('a:not(p a, .skip), .byline a, button, select, summary, .tick, input:not(.tick input)');
        const hasText = part => [...part.childNodes].some(child => child.nodeType == 3 && child.data.trim());
        return [
            ...targets.filter(part => Math.min(part.offsetWidth, part.offsetHeight) < 44),
            ...shown('body *').filter(part => hasText(part) && parseFloat(getComputedStyle(part).fontSize) < 12),
        ].map(part => part.outerHTML).concat(document.documentElement.scrollWidth > 375 ? ['too wide'] : []);
    })()";
    for page in &pages {
        assert_eq!(browser.open(page).run(faults), json!([]), "{page}");
    }

    let is_in_view = |selector: &str| {
        format!(
            "(box => box.top >= 0 && box.bottom <= innerHeight)(document.querySelector('{selector}').getBoundingClientRect())"
        )
    };
    browser
        .open("/compose")
        .fill("body", &"x".repeat(71))
        .sees("too long")
        .until(&is_in_view("#length.failed"));
    browser
        .click_at(&browser.place_of("#submit"), 1)
        .until(&is_in_view("[role=alert]"));
}

#[test]
fn embedded_pages_pass_the_accessibility_checker() {
    let Ok(axe) = std::fs::read_to_string(AXE) else {
        return testkit::skip(
            "the dashboard's accessibility",
            "axe-core, which `make axe` installs",
        );
    };
    let receiver = failing_receiver();
    let home = home_with("discord", &receiver, "max_attempts = 1");
    let site = Client::start(&home);
    let pages = fill_pages(&home, &site);
    let Some(browser) = Browser::signed_in(&site, "/") else {
        return;
    };
    let check = "axe.run().then(found => found.violations.flatMap(rule => rule.nodes.map(node => `${rule.id}: ${node.html}`)))";
    let mut violations = Vec::new();
    for page in &pages {
        browser.open(page).run(&axe);
        for scheme in ["light", "dark"] {
            for violation in browser
                .prefer_colours(scheme)
                .run(check)
                .as_array()
                .unwrap()
            {
                violations.push(format!("{page}, {scheme}, {violation}"));
            }
        }
    }
    assert!(violations.is_empty(), "{violations:#?}");
}
