//! The dashboard, whose pages are rendered here from the same requests as the CLI's.
//!
//! Every page works without scripts. Those in `assets` keep a page fresh and steady, and keep what was typed.

mod action;
mod assets;
mod calendar;
mod channels;
mod compose;
mod dags;
mod day;
mod fields;
mod firings;
mod inputs;
mod job;
mod jobs;
mod layout;
mod outcome;
mod overview;
mod parts;
mod plots;
mod post;
mod posts;
mod rows;
mod schedule_form;
mod schedules;
mod session;
mod times;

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
        .route("/assets/{version}/{*name}", get(assets::serve))
}

pub fn private_routes() -> Router<Arc<App>> {
    Router::new()
        .route("/", get(overview::show))
        .route("/calendar", get(calendar::show))
        .route("/posts", get(posts::list))
        .route("/compose", get(compose::blank).post(compose::queue))
        .route("/preview", post(compose::preview_new))
        .route("/queued", get(compose::confirmation::show))
        .route("/posts/{id}", get(self::post::show))
        .route("/posts/{id}/edit", get(compose::filled).post(compose::save))
        .route("/posts/{id}/preview", post(compose::preview_edit))
        .route("/posts/{id}/cancel", post(self::post::actions::cancel))
        .route("/posts/{id}/remove", post(self::post::actions::remove))
        .route("/posts/{id}/retry", post(self::post::actions::retry))
        .route("/posts/{id}/send", post(self::post::actions::send_now))
        .route("/jobs", get(jobs::list))
        .route("/jobs/{id}", get(job::show))
        .route("/jobs/{id}/approve", post(job::approvals::approve))
        .route("/jobs/{id}/reject", post(job::approvals::reject))
        .route("/jobs/{id}/retry", post(job::actions::retry))
        .route(
            "/jobs/{id}/retry-from-file",
            post(job::actions::retry_from_file),
        )
        .route("/jobs/{id}/cancel", post(job::actions::cancel))
        .route("/jobs/{id}/remove", post(job::actions::remove))
        .route("/dags", get(dags::list))
        .route("/dags/{name}", get(dags::show).post(dags::start))
        .route("/schedules", get(schedules::list))
        .route(
            "/new-schedule",
            get(schedule_form::blank).post(schedule_form::add),
        )
        .route("/cron-preview", post(schedule_form::preview))
        .route("/schedules/{name}", get(schedules::show))
        .route(
            "/schedules/{name}/edit",
            get(schedule_form::filled).post(schedule_form::save),
        )
        .route("/schedules/{name}/pause", post(schedules::actions::pause))
        .route("/schedules/{name}/resume", post(schedules::actions::resume))
        .route(
            "/schedules/{name}/trigger",
            post(schedules::actions::trigger),
        )
        .route("/schedules/{name}/remove", post(schedules::actions::remove))
        .route("/channels", get(channels::list))
        .route("/channels/{name}/test", post(channels::test))
        .route("/sign-out", post(session::sign_out))
}
