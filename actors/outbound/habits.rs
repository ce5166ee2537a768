//! Which servers keep a connection open after their answer.
//!
//! Some close it without saying so, and a request that meets such a close has an unknown outcome. So a request that
//! must not be repeated takes a used connection only from a server that has kept one open for longer than that one has
//! been idle, and has lost no request since.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use http::Uri;

use super::connector::Client;
use super::link::LinkHandle;
use super::target::Origin;

/// The longest that a connection may have been idle when such a request takes it.
pub const A_MOMENT: Duration = Duration::from_millis(50);
const TRIAL_LASTS: Duration = A_MOMENT.saturating_mul(2);
const VERDICT_LASTS: Duration = Duration::from_secs(600);
const DISTRUST_LASTS: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone, Default)]
pub struct Habits(Arc<Mutex<HashMap<Origin, Habit>>>);

enum Habit {
    /// The server closes its connections, or its trial has not ended.
    Unproven,
    KeepsConnections {
        last_used: Option<Instant>,
    },
    /// A request that may have been on a used connection got no answer.
    Distrusted,
}

/// The connection that a request should take.
pub enum Choice {
    Used,
    New,
    /// A new one, which is watched after the answer.
    Trial(Box<Trial>),
}

pub struct Trial {
    /// It holds the connection that is watched, and no other.
    pub client: Client,
    habits: Habits,
    origin: Origin,
}

impl Habits {
    fn by_origin(&self) -> MutexGuard<'_, HashMap<Origin, Habit>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn choose(&self, uri: &Uri, client_for_trial: impl FnOnce() -> Client) -> Choice {
        let origin = Origin::of(uri);
        let mut by_origin = self.by_origin();
        match by_origin.get_mut(&origin) {
            Some(Habit::KeepsConnections { last_used }) => {
                *last_used = Some(Instant::now());
                Choice::Used
            }
            Some(Habit::Unproven | Habit::Distrusted) => Choice::New,
            None => {
                by_origin.insert(origin.clone(), Habit::Unproven);
                tokio::spawn(self.clone().forget_later(origin.clone()));
                Choice::Trial(Box::new(Trial {
                    client: client_for_trial(),
                    habits: self.clone(),
                    origin,
                }))
            }
        }
    }

    pub fn distrust(&self, uri: &Uri) {
        if let Some(habit) = self.by_origin().get_mut(&Origin::of(uri)) {
            *habit = Habit::Distrusted;
        }
    }

    /// Whether requests to the server of `uri` follow each other closely enough to share connections.
    pub fn is_busy(&self, uri: &Uri) -> bool {
        match self.by_origin().get(&Origin::of(uri)) {
            Some(Habit::KeepsConnections {
                last_used: Some(last_used),
            }) => last_used.elapsed() < A_MOMENT,
            _ => false,
        }
    }

    async fn forget_later(self, origin: Origin) {
        tokio::time::sleep(VERDICT_LASTS).await;
        let is_distrusted = matches!(self.by_origin().get(&origin), Some(Habit::Distrusted));
        if is_distrusted {
            tokio::time::sleep(DISTRUST_LASTS).await;
        }
        self.by_origin().remove(&origin);
    }
}

impl Trial {
    /// Sees whether `link` stays open now that it has brought an answer.
    pub fn watch(self, link: LinkHandle) {
        tokio::spawn(async move {
            tokio::time::sleep(TRIAL_LASTS).await;
            // If this thread was held up, the connection's task has yet to read what came meanwhile.
            tokio::task::yield_now().await;
            if link.is_open()
                && let Some(habit @ Habit::Unproven) = self.habits.by_origin().get_mut(&self.origin)
            {
                *habit = Habit::KeepsConnections { last_used: None };
            }
            drop(self.client);
        });
    }
}
