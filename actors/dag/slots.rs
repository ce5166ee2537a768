//! Concurrency limits per category, over all the jobs of a process. Jobs take turns.

use std::collections::{HashMap, VecDeque};
use std::io::Write;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::graph::Group;
use crate::model::config::settings::Settings;
use crate::model::job::JobId;
use crate::model::json::Json;

/// From an isolated process to its daemon.
#[derive(Serialize, Deserialize)]
pub enum SlotRequest {
    Borrow {
        category: Arc<str>,
        has_own_limit: bool,
    },
    Return {
        category: Arc<str>,
    },
}

impl SlotRequest {
    /// If the daemon is gone, this process learns that from the end of its input.
    pub fn send(&self) {
        let _ = writeln!(std::io::stdout(), "{}", Json::of(self).text());
    }
}

#[derive(Default)]
pub struct Slots {
    categories: HashMap<Arc<str>, Category>,
    /// This is an isolated process, which has only the slots that its daemon lends it.
    borrows: bool,
}

#[derive(Default)]
struct Category {
    running: usize,
    line: VecDeque<Place>,
    loan: Loan,
}

/// Where an isolated process stands with its next slot of a category.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Loan {
    #[default]
    Unasked,
    Asked,
    Received,
}

struct Place {
    job: JobId,
    taker: Taker,
    /// The job's own `max_concurrency` covers the tasks.
    has_own_limit: bool,
}

/// Who wants a slot.
#[derive(Clone, Copy)]
pub enum Taker {
    /// The group of a live job's nodes with this index, for as long as it has a task ready.
    Group(usize),
    /// The job's isolated process, for one task.
    Process,
}

/// Is offered a slot of a category for a job, and says whether it took it.
type Offer<'a> = dyn FnMut(&Arc<str>, &JobId, Taker) -> bool + 'a;

impl Slots {
    pub fn borrow_from_now_on(&mut self) {
        self.borrows = true;
    }

    pub fn join(&mut self, job: &JobId, index: usize, group: &Group) {
        let place = Place {
            job: job.clone(),
            taker: Taker::Group(index),
            has_own_limit: !group.limits.is_empty(),
        };
        self.categories
            .entry(group.category.clone())
            .or_default()
            .line
            .push_back(place);
    }

    pub fn join_to_borrow(&mut self, job: JobId, category: Arc<str>, has_own_limit: bool) {
        let place = Place {
            job,
            taker: Taker::Process,
            has_own_limit,
        };
        self.categories
            .entry(category)
            .or_default()
            .line
            .push_back(place);
    }

    pub fn receive_loan(&mut self, category: Arc<str>) {
        self.categories.entry(category).or_default().loan = Loan::Received;
    }

    pub fn leave_lines(&mut self, job: &JobId, groups: &[Group]) {
        for group in groups {
            let Some(category) = self.categories.get_mut(&group.category) else {
                continue;
            };
            // The search starts at the back, where a job that has just joined stands.
            if let Some(position) = category.line.iter().rposition(|place| place.job == *job) {
                category.line.remove(position);
            }
        }
    }

    pub fn line_length(&self, category: &str) -> usize {
        self.categories
            .get(category)
            .map_or(0, |category| category.line.len())
    }

    pub fn lines_longer_than(&self, length: usize) -> impl Iterator<Item = &str> {
        self.categories
            .iter()
            .filter(move |(_, category)| category.line.len() > length)
            .map(|(name, _)| &**name)
    }

    pub fn release(&mut self, name: &Arc<str>) {
        if let Some(category) = self.categories.get_mut(name) {
            category.running -= 1;
        }
        if self.borrows {
            SlotRequest::Return {
                category: name.clone(),
            }
            .send();
        }
    }

    /// Offers the free slots, at most `most` of a category. Whoever does not take one leaves the line.
    /// Returns whether some category had more to give.
    pub fn fill(&mut self, settings: &Settings, most: usize, offer: &mut Offer<'_>) -> bool {
        let mut has_more = false;
        for (name, category) in &mut self.categories {
            if self.borrows {
                category.fill_from_loan(name, offer);
            } else {
                let started = category.fill(name, limit_of(name, settings), most, offer);
                has_more |= started == most;
            }
        }
        self.categories.retain(|_, category| category.is_in_use());
        has_more
    }
}

impl Category {
    fn is_in_use(&self) -> bool {
        self.running > 0 || !self.line.is_empty() || self.loan != Loan::Unasked
    }

    /// Returns how many tasks it started.
    fn fill(
        &mut self,
        name: &Arc<str>,
        limit: Option<usize>,
        most: usize,
        offer: &mut Offer<'_>,
    ) -> usize {
        let mut started = 0;
        let mut passed_over_in_a_row = 0;
        while self.running < limit.unwrap_or(usize::MAX)
            && started < most
            && passed_over_in_a_row < self.line.len()
        {
            let Some(place) = self.line.pop_front() else {
                break;
            };
            let runs_alone = limit.is_none() && !place.has_own_limit;
            if runs_alone && self.running > 0 {
                passed_over_in_a_row += 1;
                self.line.push_back(place);
                continue;
            }
            let took_the_slot = offer(name, &place.job, place.taker);
            if took_the_slot {
                self.running += 1;
                started += 1;
                passed_over_in_a_row = 0;
                if matches!(place.taker, Taker::Group(_)) {
                    self.line.push_back(place);
                }
            }
        }
        started
    }

    /// Uses or returns the slot that the daemon has lent, and asks for the next if someone is still in line.
    fn fill_from_loan(&mut self, name: &Arc<str>, offer: &mut Offer<'_>) {
        if self.loan == Loan::Received {
            self.loan = Loan::Unasked;
            let started = self.fill(name, Some(self.running + 1), 1, offer);
            if started == 0 {
                SlotRequest::Return {
                    category: name.clone(),
                }
                .send();
            }
        }
        if self.loan == Loan::Unasked
            && let Some(next) = self.line.front()
        {
            self.loan = Loan::Asked;
            SlotRequest::Borrow {
                category: name.clone(),
                has_own_limit: next.has_own_limit,
            }
            .send();
        }
    }
}

/// The limit from the config, or else the default of a built-in category.
fn limit_of(category: &str, settings: &Settings) -> Option<usize> {
    if let Some(limit) = settings.concurrency.get(category) {
        return Some(limit.get() as usize);
    }
    match category {
        "sync" => Some(usize::MAX),
        "process" => Some(16),
        "http" => Some(128),
        "llm" => Some(4),
        _ => None,
    }
}
