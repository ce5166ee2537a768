//! The files that pages load, which are built into the program.

use std::sync::LazyLock;

use ak::model::revision::Revision;
use axum::response::IntoResponse;
use http::StatusCode;
use http::header::{CACHE_CONTROL, CONTENT_TYPE};

use crate::handling::{Answer, Path, Problem};

macro_rules! assets {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("assets/", $name)))),*]
    };
}

/// Each file's name and content.
const ASSETS: &[(&str, &str)] = assets![
    "icon.svg",
    "style.css",
    "actions.js",
    "drafts.js",
    "main.js",
    "messages.js",
    "preview.js",
    "refresh.js",
    "server.js",
    "steady.js",
    "update.js",
    "vendor/idiomorph.js",
];

/// The files' URLs hold this. It changes when any of them does, so browsers may keep them.
static VERSION: LazyLock<Revision> = LazyLock::new(|| {
    let contents: String = ASSETS.iter().map(|(_, content)| *content).collect();
    Revision::of(&contents)
});

pub fn url(name: &str) -> String {
    format!("/assets/{}/{name}", *VERSION)
}

pub async fn serve(Path((version, name)): Path<(String, String)>) -> Answer {
    let Some((_, content)) = ASSETS.iter().find(|(known, _)| *known == name) else {
        return Err(Problem::new(StatusCode::NOT_FOUND, "no such file"));
    };
    let content_type = match name.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    // During an upgrade, the page may have come from a daemon of another version.
    let caching = if version == VERSION.to_string() {
        "max-age=86400"
    } else {
        "no-store"
    };
    Ok((
        [(CONTENT_TYPE, content_type), (CACHE_CONTROL, caching)],
        *content,
    )
        .into_response())
}
