//! Delivers scheduled posts to webhooks: on time, through crashes, with a record of what happened.
//! Runs the DAG jobs that produce them.
//!
//! [`Service::start`] opens a home's store and starts the actors. Its methods are short conversations in
//! [`messages`], which you can also send yourself through its public addresses.
//!
//! | Actor | Owns |
//! |---|---|
//! | [`SchedulerActor`] | Time: passes, deadlines and wake-ups |
//! | [`QueueActor`] | Everything that is stored |
//! | [`PublisherActor`] | One lane per destination: order, concurrency and rate limits |
//! | [`DagRegistryActor`] | Live jobs and their concurrency limits; see [`dag`] |
//!
//! ```
//! use std::time::Duration;
//!
//! use ak::messages::{GetPost, Start, Stop};
//! use ak::model::{draft::Draft, post::Status};
//! use ak::{Options, Service};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let home = tempfile::tempdir()?;
//! actix::System::new().block_on(async {
//!     let ak = Service::start(Options::new(home.path()))?;
//!     ak.scheduler.send(Start { poll_interval: Duration::from_secs(60) }).await??;
//!
//!     let draft = Draft {
//!         webhook_url: Some("http://127.0.0.1:9000/hook".into()),
//!         at: Some("2099-03-01T09:00:00Z".parse()?),
//!         ..Draft::new("webhook", "Good morning")
//!     };
//!     let id = ak.schedule(draft).await?.post.given.id;
//!     assert_eq!(ak.queue.send(GetPost(id)).await??.post.status, Status::Pending);
//!
//!     ak.scheduler.send(Stop).await??;
//!     Ok(())
//! })
//! # }
//! ```

pub mod dag;
pub mod go_template;
pub mod import;
pub mod markdown;
pub mod messages;
pub mod metrics;
pub mod model;
pub mod outbound;
pub mod publisher;
pub mod queue;
mod sandbox;
pub mod scheduler;
mod service;

pub use dag::DagRegistryActor;
pub use model::error::{Error, Result};
pub use publisher::PublisherActor;
pub use queue::QueueActor;
pub use scheduler::SchedulerActor;
pub use service::{Caller, Health, Options, Request, Service, channels, requests, work_on};

pub use sandbox::volunteer_for_the_oom_killer;

/// Lets templates, feeds and schemas be worked on in processes of their own, under limits on time and memory.
///
/// Call it first in `main`: those processes are this program, and in them the call does not return. Without it that
/// work is done on a thread, where a stack overflow ends the program and an endless loop cannot be stopped.
pub fn install_sandbox() {
    sandbox::install(
        &[
            &dag::ROUTINES[..],
            &[&go_template::RENDER, &publisher::rehearsal::BUILD],
        ]
        .concat(),
    );
}

/// Compiles the manual's example.
#[cfg(doctest)]
#[doc = include_str!("../docs/library.md")]
struct Manual;
