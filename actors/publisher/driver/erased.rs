//! Drivers of all kinds behind one type, so that a lane can hold any of them.
//!
//! A driver's futures are written with `async fn`, and are boxed here, once for each step.

use std::any::Any;
use std::pin::pin;
use std::sync::Arc;

use futures_util::future::LocalBoxFuture;
use tokio::task::unconstrained;

use super::answer::{Answer, Verdict};
use super::steps::{Driver, Message, Retraction, Saved, Step, Unsendable};
use crate::model::channel::Destination;
use crate::model::channel::kind::DriverHandle;
use crate::model::panics;
use crate::model::post::Details;

/// A step that has ended.
pub struct Finished {
    pub answer: Answer,
    /// The post has more messages after this one.
    pub more_parts: bool,
}

/// A [`Driver`] without its types.
pub trait AnyDriver: Send + Sync {
    fn prepare(self: Arc<Self>, message: &Message<'_>) -> Result<Box<dyn Ready>, Unsendable>;

    fn is_publishing(&self, details: &Details, part: u32, saved: &Saved) -> bool;

    fn retract(self: Arc<Self>, what: Retraction, step: Step) -> LocalBoxFuture<'static, Answer>;
}

/// A step that has been prepared.
pub trait Ready: Send {
    fn send(self: Box<Self>, step: Step, more_parts: bool) -> LocalBoxFuture<'static, Finished>;

    fn into_prepared(self: Box<Self>) -> Box<dyn Any>;
}

struct PreparedStep<D: Driver> {
    driver: Arc<D>,
    prepared: D::Prepared,
}

impl<D: Driver> AnyDriver for D {
    fn prepare(self: Arc<Self>, message: &Message<'_>) -> Result<Box<dyn Ready>, Unsendable> {
        let prepared = Driver::prepare(&*self, message)?;
        Ok(Box::new(PreparedStep {
            driver: self,
            prepared,
        }))
    }

    fn is_publishing(&self, details: &Details, part: u32, saved: &Saved) -> bool {
        panics::catch(|| Driver::is_publishing(self, details, part, saved)).unwrap_or(true)
    }

    fn retract(self: Arc<Self>, what: Retraction, step: Step) -> LocalBoxFuture<'static, Answer> {
        Box::pin(async move {
            let work = pin!(async { Driver::retract(&*self, &what, &step).await });
            panics::catch_async(work).await.unwrap_or_else(after_panic)
        })
    }
}

impl<D: Driver> Ready for PreparedStep<D> {
    fn send(self: Box<Self>, step: Step, more_parts: bool) -> LocalBoxFuture<'static, Finished> {
        // All steps run in one task, so Tokio's budget of polls for a task would starve them.
        Box::pin(unconstrained(async move {
            let work = pin!(async {
                let Self { driver, prepared } = *self;
                driver.send(prepared, &step).await
            });
            let answer = panics::catch_async(work).await.unwrap_or_else(after_panic);
            Finished { answer, more_parts }
        }))
    }

    fn into_prepared(self: Box<Self>) -> Box<dyn Any> {
        Box::new(self.prepared)
    }
}

/// A driver that panics may have sent anything before it did.
fn after_panic(panic: String) -> Answer {
    Answer::new(Verdict::Unknown, format!("ak failed in mid-step ({panic})"))
}

impl<D: Driver> From<D> for DriverHandle {
    fn from(driver: D) -> Self {
        let driver: Arc<dyn AnyDriver> = Arc::new(driver);
        Self(Box::new(driver))
    }
}

pub fn driver_of(to: &Destination) -> Arc<dyn AnyDriver> {
    let driver: Option<&Arc<dyn AnyDriver>> = to.driver.0.downcast_ref();
    driver
        .expect("only a driver can be made into a handle")
        .clone()
}

/// What the driver of `to` prepares for `message`, which is its [`Driver::Prepared`]. Nothing is sent.
pub fn dry_run(to: &Destination, message: &Message<'_>) -> Result<Box<dyn Any>, Unsendable> {
    Ok(driver_of(to).prepare(message)?.into_prepared())
}
