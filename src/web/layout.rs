//! What surrounds every page.

use std::sync::LazyLock;
use std::time::Duration;

use axum::response::{IntoResponse, Redirect, Response};
use http::{StatusCode, Uri, header};
use maud::{DOCTYPE, Markup, html};

use super::parts::{aria_current, sentence};
use crate::handling::{Answer, Problem};

const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; \
    frame-ancestors 'none'";

const HTMX_CONFIG: &str = concat!(
    r#"{"includeIndicatorCSS":false,"history":false,"#,
    r#""morphIgnore":["data-htmx-powered","open"],"noSwap":[204,304,502,504]}"#
);

/// The assets' URLs hold this number. It changes when they do, so browsers may cache them.
static ASSET_VERSION: LazyLock<i64> = LazyLock::new(|| {
    ak::model::post::fingerprint(&[
        include_bytes!("assets/style.css"),
        env!("CARGO_PKG_VERSION").as_bytes(),
    ])
});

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
    refresh: Option<Refresh>,
}

/// Where htmx fetches a page again, and how often.
struct Refresh {
    path: String,
    every: Duration,
}

impl Page {
    pub fn new(section: Section, title: impl Into<String>) -> Self {
        Self {
            section,
            title: title.into(),
            status: StatusCode::OK,
            badge: html! {},
            actions: html! {},
            refresh: None,
        }
    }

    pub fn with_status(self, status: StatusCode) -> Self {
        Self { status, ..self }
    }

    pub fn with_badge(self, badge: Markup) -> Self {
        Self { badge, ..self }
    }

    pub fn with_actions(self, actions: Markup) -> Self {
        Self { actions, ..self }
    }

    pub fn refreshed(mut self, uri: &Uri, every: Duration) -> Self {
        if let Some(path) = uri.path_and_query() {
            let path = path.to_string();
            self.refresh = Some(Refresh { path, every });
        }
        self
    }

    pub fn show(self, content: Markup) -> Response {
        let refresh = self.refresh.as_ref();
        let source = refresh.map(|refresh| &refresh.path);
        let trigger = refresh.map(|refresh| format!("every {}s", refresh.every.as_secs()));
        let body = html! {
            a.skip href="#main" { "Skip to the content" }
            (sidebar(self.section))
            main #main hx-get=[source] hx-trigger=[trigger] hx-select="main" hx-swap="outerMorph" {
                header { h1 { (self.title) } (self.badge) .actions { (self.actions) } }
                (content)
            }
        };
        document(self.status, &self.title, body)
    }
}

fn sidebar(current: Section) -> Markup {
    html! {
        .side {
            a.brand href="/" { img src="/assets/icon.svg" alt=""; "ak" }
            nav aria-label="Sections" {
                @for link in NAV_LINKS {
                    a href=(link.path) aria-current=[aria_current(link.section == current)] {
                        svg viewBox="0 0 24 24" aria-hidden="true" { path d=(link.icon) {} }
                        span { (link.name) }
                    }
                }
            }
            form method="post" action="/sign-out" { button.quiet { "Sign out" } }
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
                meta name="htmx-config" content=(HTMX_CONFIG);
                title { (title) " · ak" }
                link rel="icon" href="/assets/icon.svg";
                link rel="stylesheet" href={ "/assets/style.css?" (*ASSET_VERSION) };
                script src={ "/assets/htmx.min.js?" (*ASSET_VERSION) } defer {}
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
    (status, headers, markup.into_string()).into_response()
}

pub fn problem_page(problem: Problem) -> Response {
    let title = match problem.status {
        StatusCode::NOT_FOUND => "Not found",
        _ => "That did not work",
    };
    let page = Page::new(Section::Overview, title);
    page.with_status(problem.status).show(html! {
        p.notice.bad role="alert" { (sentence(&problem.detail)) }
        p { a href="/" { "Back to the overview" } }
    })
}

/// Sends the browser on after a form, so that reloading repeats nothing.
pub fn go_to(path: &str) -> Answer {
    Ok(Redirect::to(path).into_response())
}
