//! Delivers scheduled posts to webhooks: on time, through crashes, with a record of what happened.
//! Runs the DAG jobs that produce them.
//!
//! [`Service::start`] opens a home's store and starts the actors. [`Service::call`] is the one door to them: it takes
//! any of the [`requests`], which are all that the `ak` command, its API and its dashboard can ask for.
//!
//! ```
//! use ak::model::post::Status;
//! use ak::requests::{GetPost, PostRequest, QueuePosts, Queued};
//! use ak::{Caller, Options, Service};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let home = tempfile::tempdir()?;
//! actix::System::new().block_on(async {
//!     let ak = Service::start(Options::new(home.path()))?;
//!     let post = PostRequest {
//!         webhook_url: Some("http://127.0.0.1:9000/hook".to_owned()),
//!         scheduled_at: Some("in 2h".to_owned().into()),
//!         ..PostRequest::new("webhook", "Good morning")
//!     };
//!     let Queued::Stored(posts) = ak.call(Caller::Local, QueuePosts(vec![post])).await? else {
//!         unreachable!("this was no dry run");
//!     };
//!
//!     let id = posts[0].post.given.id.clone();
//!     let report = ak.call(Caller::Local, GetPost(id)).await?;
//!     assert_eq!(report.post.status, Status::Pending);
//!     Ok(ak.stop().await?)
//! })
//! # }
//! ```
//!
//! | Actor | Owns |
//! |---|---|
//! | [`SchedulerActor`] | Time: passes, deadlines and wake-ups |
//! | [`QueueActor`] | Everything that is stored |
//! | [`PublisherActor`] | One lane per destination: order, concurrency and rate limits |
//! | [`DagRegistryActor`] | Live jobs and their concurrency limits; see [`dag`] |
//!
//! What these pages show is the library's interface. The hidden modules are public only so that the `ak` binary and
//! the tests can reach them, and may change in any release.

pub mod dag;
pub mod import;
pub mod messages;
pub mod model;

#[doc(hidden)]
pub mod go_template;
#[doc(hidden)]
pub mod host;
#[doc(hidden)]
pub mod markdown;
#[doc(hidden)]
pub mod metrics;
#[doc(hidden)]
pub mod outbound;
#[doc(hidden)]
pub mod publisher;
#[doc(hidden)]
pub mod queue;
#[doc(hidden)]
pub mod scheduler;

mod sandbox;
mod service;

pub use dag::DagRegistryActor;
pub use model::error::{Error, Result};
#[doc(inline)]
pub use publisher::PublisherActor;
#[doc(inline)]
pub use queue::QueueActor;
#[doc(inline)]
pub use scheduler::SchedulerActor;
pub use service::{Caller, Health, Options, Request, Service, channels, requests};

#[doc(hidden)]
pub use {sandbox::volunteer_for_the_oom_killer, service::work_on};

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
