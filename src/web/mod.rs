//! The dashboard, whose pages are rendered here from the same requests as the CLI's. Every page
//! works without scripts; htmx only keeps the pages fresh and updates the preview.

mod assets;
mod calendar;
mod channels;
mod compose;
mod day;
mod fields;
mod job;
mod jobs;
mod layout;
mod overview;
mod parts;
mod plots;
mod post;
mod posts;
mod schedules;
mod session;

use std::sync::Arc;

use axum::Router;
use axum::routing::{get, post};

pub use self::layout::problem_page;
pub use self::session::ask_for_token;
use crate::handling::App;

/// The routes that need no sign-in.
pub fn public_routes() -> Router<Arc<App>> {
    Router::new()
        .route("/sign-in", get(session::form).post(session::sign_in))
        .route("/assets/{name}", get(assets::serve))
}

pub fn private_routes() -> Router<Arc<App>> {
    Router::new()
        .route("/", get(overview::show))
        .route("/calendar", get(calendar::show))
        .route("/posts", get(posts::list))
        .route("/compose", get(compose::blank).post(compose::queue))
        .route("/preview", post(compose::preview_new))
        .route("/posts/{id}", get(self::post::show))
        .route("/posts/{id}/edit", get(compose::filled).post(compose::save))
        .route("/posts/{id}/preview", post(compose::preview_edit))
        .route("/posts/{id}/cancel", post(self::post::cancel))
        .route("/posts/{id}/remove", post(self::post::remove))
        .route("/posts/{id}/retry", post(self::post::retry))
        .route("/jobs", get(jobs::list))
        .route("/jobs/{id}", get(job::show))
        .route("/jobs/{id}/approve", post(jobs::approve))
        .route("/jobs/{id}/reject", post(jobs::reject))
        .route("/jobs/{id}/retry", post(jobs::retry))
        .route("/jobs/{id}/cancel", post(jobs::cancel))
        .route("/jobs/{id}/remove", post(jobs::remove))
        .route("/schedules", get(schedules::list))
        .route("/schedules/{name}", get(schedules::show))
        .route("/schedules/{name}/pause", post(schedules::pause))
        .route("/schedules/{name}/resume", post(schedules::resume))
        .route("/schedules/{name}/trigger", post(schedules::trigger))
        .route("/channels", get(channels::list))
        .route("/channels/{name}/test", post(channels::test))
        .route("/sign-out", post(session::sign_out))
}
