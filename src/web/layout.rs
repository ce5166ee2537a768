//! What surrounds every page.

use std::time::Duration;

use axum::response::{IntoResponse, Redirect, Response};
use http::{StatusCode, Uri, header};
use maud::{DOCTYPE, Markup, html};

use super::assets;
use super::fields::Fields;
use super::outcome::{Done, problem_notice};
use super::parts::{aria_current, whole_sentence};
use super::times::Times;
use crate::handling::{Answer, Problem};

const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; \
    frame-ancestors 'none'";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Section {
    Overview,
    Calendar,
    Posts,
    Jobs,
    Schedules,
    Channels,
}

struct NavLink {
    section: Section,
    name: &'static str,
    path: &'static str,
    /// The icon is drawn from this SVG path.
    icon: &'static str,
}

const NAV_LINKS: &[NavLink] = &[
    NavLink {
        section: Section::Overview,
        name: "Overview",
        path: "/",
        icon: "M3 12h4l3-7 4 14 3-7h4",
    },
    NavLink {
        section: Section::Calendar,
        name: "Calendar",
        path: "/calendar",
        icon: "M4 6h16v14H4zM4 10h16M8 3v4M16 3v4",
    },
    NavLink {
        section: Section::Posts,
        name: "Posts",
        path: "/posts",
        icon: "M4 5h16v11h-9l-4 4v-4H4zM8 9h8M8 12h5",
    },
    NavLink {
        section: Section::Jobs,
        name: "Jobs",
        path: "/jobs",
        icon: "M9 3h6v5H9zM3 16h6v5H3zM15 16h6v5h-6zM12 8v4M6 16v-4h12v4",
    },
    NavLink {
        section: Section::Schedules,
        name: "Schedules",
        path: "/schedules",
        icon: "M12 3a9 9 0 1 0 .01 0zM12 7v5l3 3",
    },
    NavLink {
        section: Section::Channels,
        name: "Channels",
        path: "/channels",
        icon: "M10 4 8 20M16 4l-2 16M5 9h15M4 15h15",
    },
];

pub struct Page {
    section: Section,
    title: String,
    status: StatusCode,
    /// The badge stands beside the title.
    badge: Markup,
    actions: Markup,
    /// What came of the action that has led to the page.
    outcome: Markup,
    refresh: Option<Refresh>,
}

/// How often a page is fetched again.
struct Refresh {
    every: Duration,
    /// The time of day, which the page names if it cannot be fetched any more.
    as_of: String,
}

impl Page {
    pub fn new(section: Section, title: impl Into<String>) -> Self {
        Self {
            section,
            title: title.into(),
            status: StatusCode::OK,
            badge: html! {},
            actions: html! {},
            outcome: html! {},
            refresh: None,
        }
    }

    /// Says why the form that has led to this page was refused.
    pub fn with_problem(self, problem: Option<&Problem>) -> Self {
        match problem {
            Some(problem) => Self {
                status: problem.status,
                outcome: problem_notice(problem),
                ..self
            },
            None => self,
        }
    }

    pub fn with_badge(self, badge: Markup) -> Self {
        Self { badge, ..self }
    }

    pub fn with_actions(self, actions: Markup) -> Self {
        Self { actions, ..self }
    }

    /// Makes this a page that shows how things stand. It keeps itself fresh, and actions lead to it.
    pub fn live(mut self, uri: &Uri, times: &Times, every: Duration) -> Self {
        let as_of = times.format(times.now, "%H:%M:%S %Z");
        self.refresh = Some(Refresh { every, as_of });
        if let Some(done) = Done::in_query(&Fields::of_query(uri)) {
            self.outcome = done.notice();
        }
        self
    }

    pub fn show(self, content: Markup) -> Response {
        let refresh = self.refresh.as_ref();
        let seconds = refresh.map(|refresh| refresh.every.as_secs());
        let as_of = refresh.map(|refresh| &refresh.as_of);
        let body = html! {
            (sidebar(self.section))
            main #main data-refresh=[seconds] data-as-of=[as_of] {
                header #heading { h1 { (self.title) } (self.badge) .actions { (self.actions) } }
                (content)
            }
            section #messages aria-label="Messages" {
                #connection {}
                #outcome { (self.outcome) }
            }
        };
        document(self.status, &self.title, body)
    }
}

fn sidebar(current: Section) -> Markup {
    html! {
        aside.side aria-label="Dashboard" {
            a.skip href="#main" { "Skip to the content" }
            a.brand href="/" { img src=(assets::url("icon.svg")) alt=""; "ak" }
            nav aria-label="Sections" {
                @for link in NAV_LINKS {
                    a href=(link.path) aria-current=[aria_current(link.section == current)] {
                        svg viewBox="0 0 24 24" aria-hidden="true" { path d=(link.icon) {} }
                        span { (link.name) }
                    }
                }
            }
            form #sign-out method="post" action="/sign-out" { button.quiet { "Sign out" } }
        }
    }
}

pub fn document(status: StatusCode, title: &str, body: Markup) -> Response {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport"
                    content="width=device-width, initial-scale=1, viewport-fit=cover";
                title { (title) " · ak" }
                link rel="icon" href=(assets::url("icon.svg"));
                link rel="stylesheet" href=(assets::url("style.css"));
                // The page is not shown before the script guards its buttons.
                script type="module" blocking="render" src=(assets::url("main.js")) {}
            }
            body { (body) }
        }
    };
    fragment(status, page)
}

pub fn fragment(status: StatusCode, markup: Markup) -> Response {
    let headers = [
        (header::CONTENT_TYPE, "text/html; charset=utf-8"),
        (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
        (header::REFERRER_POLICY, "same-origin"),
    ];
    // The scripts tell the dashboard's own answers from those of a proxy by this.
    let mark = [("ak-dashboard", "1")];
    (status, headers, mark, markup.into_string()).into_response()
}

pub fn problem_page(problem: Problem) -> Response {
    problem_page_with(
        &problem,
        html! { p { a href="/" { "Back to the overview" } } },
    )
}

/// A page that has only the `problem`, and then `more`. A script takes the problem from it, and stays where it is.
pub fn problem_page_with(problem: &Problem, more: Markup) -> Response {
    let title = match problem.status {
        StatusCode::NOT_FOUND => "Not found",
        _ => "That did not work",
    };
    let page = Page {
        status: problem.status,
        ..Page::new(Section::Overview, title)
    };
    page.show(html! {
        p #problem .notice.bad role="alert" { (whole_sentence(&problem.detail)) }
        (more)
    })
}

/// Sends the browser on after a form, so that reloading repeats nothing.
pub fn go_to(path: &str) -> Answer {
    Ok(Redirect::to(path).into_response())
}
