//! Connections that are opened shortly before their request is due, so that it waits for no handshake.
//!
//! A spare has carried no request, and is dropped long before a server would close it for being idle.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use http::Uri;
use tokio::task::JoinHandle;

use super::target::Origin;

const KEPT_FOR: Duration = Duration::from_secs(1);

/// The connections that are open or being opened.
pub struct Spares<T>(Arc<Mutex<ByOrigin<T>>>);

type ByOrigin<T> = HashMap<Origin, VecDeque<Spare<T>>>;

/// Dropping it ends the connecting.
pub struct Spare<T>(JoinHandle<T>);

impl<T> Drop for Spare<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl<T> Spare<T> {
    pub async fn ready(mut self) -> Option<T> {
        (&mut self.0).await.ok()
    }
}

impl<T> Clone for Spares<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Send + 'static> Spares<T> {
    pub fn new() -> Self {
        Self(Arc::default())
    }

    fn by_origin(&self) -> MutexGuard<'_, ByOrigin<T>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn add(&self, uri: &Uri, connecting: impl Future<Output = T> + Send + 'static) {
        let origin = Origin::of(uri);
        let task = tokio::spawn(connecting);
        let id = task.id();
        self.by_origin()
            .entry(origin.clone())
            .or_default()
            .push_back(Spare(task));
        let spares = self.clone();
        tokio::spawn(async move {
            tokio::time::sleep(KEPT_FOR).await;
            spares.remove(&origin, |spare| spare.0.id() == id);
        });
    }

    /// The oldest spare that leads to the server of `uri`.
    pub fn take(&self, uri: &Uri) -> Option<Spare<T>> {
        self.remove(&Origin::of(uri), |_| true)
    }

    fn remove(&self, origin: &Origin, is_wanted: impl Fn(&Spare<T>) -> bool) -> Option<Spare<T>> {
        let mut by_origin = self.by_origin();
        let spares = by_origin.get_mut(origin)?;
        let spare = spares.remove(spares.iter().position(is_wanted)?);
        if spares.is_empty() {
            by_origin.remove(origin);
        }
        spare
    }
}
