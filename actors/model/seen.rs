//! The rules of `unseen`: which items are new, and what is remembered of them.
//!
//! A memory is a set of keys, each with a holder. A key that a job holds counts as seen unless that job has failed or
//! been cancelled. A key whose holder is not the id of a job is seen for good.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::job::{JobId, JobStatus};

/// The key which marks that a scope has had a run.
const HAS_RUN: i64 = 0;
/// The key which marks that a scope's next new items must be held. A restore stores it under [`RESTORE`].
/// It then passes to the first job that uses the scope, and is deleted when that job is retried.
pub(crate) const IS_HELD: i64 = 1;
/// The key which marks a node's memory from version 0.1, which had no scopes. It is stored under [`UPGRADE`].
const IS_OLD: i64 = 2;
/// The key which marks that a scope goes on from its node's old memory.
const INHERITS: i64 = 3;
pub(crate) const MARKS: [i64; 4] = [HAS_RUN, IS_HELD, IS_OLD, INHERITS];

pub(crate) const RESTORE: &str = "restore";
pub(crate) const UPGRADE: &str = "upgrade";
/// The holder of a key in an old memory, once a scope has recognised it as its own.
const INHERITED: &str = "inherited";

/// The holder of what `job` has only taken note of.
fn noted_by(job: &JobId) -> String {
    format!("first {job}")
}

/// The holder of the items for which `job` has queued a post.
pub(crate) fn posted_by(job: &JobId) -> String {
    format!("posted {job}")
}

/// The holder of the items for which a task of `job` has failed, until that job ends.
pub(crate) fn missed_by(job: &JobId) -> String {
    format!("missed {job}")
}

/// Which items count as new in a scope's first run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FirstRun {
    /// The run only takes note, and its note stands whatever becomes of the job.
    #[default]
    None,
    /// Every item is new.
    All,
}

/// The items that one run of a node has found in one scope.
#[derive(Debug)]
pub struct Sighting {
    /// A digest of the DAG's name and the node's. It is also the scope of the items that have no other.
    pub node: i64,
    /// A digest that names the memory.
    pub scope: i64,
    /// What to do if the scope is new.
    pub first_run: FirstRun,
    /// Version 0.1 made the previous run with this context, so the node's old memory is of this scope.
    pub follows_old_run: bool,
    /// The items, in the order of the node's list.
    pub items: Vec<Item>,
}

/// One item, as digests.
#[derive(Clone, Debug, Default)]
pub struct Item {
    /// What identifies it.
    pub key: i64,
    /// What a later run may identify it by instead.
    pub alias: Option<i64>,
    /// A second key, by which it is seen just as well.
    pub second_key: Option<i64>,
    /// All of it, by which its post finds it.
    pub digest: i64,
    /// The keys that version 0.1 may have given it.
    pub old_keys: Vec<i64>,
    /// Version 0.1 queued its post, in a job that then failed.
    pub has_old_post: bool,
}

/// The items that a post is about. They stay seen even if its job fails.
#[derive(Clone, Debug)]
pub struct Carried {
    /// The digests of the `unseen` nodes that the post comes after.
    pub nodes: Vec<i64>,
    /// The digests of the items. If those nodes gave none of them, the post is taken to carry all that they gave.
    pub items: Vec<i64>,
    /// The post comes after a step that leaves out the items that fail, so it carries none of those unless it names them.
    pub lacks_missed_items: bool,
}

/// The items that a task was about when it failed. Unless a post carries them, they count as new after their job.
#[derive(Clone, Debug)]
pub struct Missed {
    /// The digests of the `unseen` nodes that the task comes after.
    pub nodes: Vec<i64>,
    /// The digests of the items.
    pub items: Vec<i64>,
}

/// What has become of the items that a job holds, since it was last saved.
#[derive(Clone, Debug, Default)]
pub struct ItemChanges {
    /// One for each new post that is about items.
    pub carried: Vec<Carried>,
    /// One for each item's task that has failed.
    pub missed: Vec<Missed>,
    /// The job has `unseen` nodes, and has ended.
    pub are_final: bool,
}

/// What an item has turned out to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// No earlier run has had it.
    New,
    /// An earlier run has had it.
    Seen,
    /// A first run has only taken note of it.
    Noted,
    /// An earlier item of the same list has its key.
    Duplicate,
}

/// The answer to a [`Sighting`].
#[derive(Debug)]
pub struct Sifted {
    /// The scope is new.
    pub is_first_run: bool,
    /// The store was restored from a backup, so what looks new may have gone out already.
    pub is_held: bool,
    /// One for each item.
    pub verdicts: Vec<Verdict>,
}

/// Who holds a stored key.
#[derive(Debug)]
pub(crate) struct Holder {
    pub name: String,
    /// `None` unless it is a stored job. A pruned job was successful, because pruning any other deletes its keys.
    pub status: Option<JobStatus>,
}

impl Holder {
    fn has_given_up(&self) -> bool {
        matches!(self.status, Some(JobStatus::Failed | JobStatus::Cancelled))
    }
}

/// The stored keys of one scope, as far as they were asked for.
pub(crate) type Memory = HashMap<i64, Holder>;

/// A key to store, in place of any that is there.
pub(crate) struct Note {
    pub holder: String,
    /// The digest of the item that the key stands for, unless it is a mark.
    pub item: Option<i64>,
}

/// What to answer, and what to store.
pub(crate) struct Decision {
    pub sifted: Sifted,
    pub changes: Changes,
}

#[derive(Default)]
pub(crate) struct Changes {
    /// By key, for the sighting's scope.
    pub notes: BTreeMap<i64, Note>,
    /// By key, for the node's old memory.
    pub old_notes: BTreeMap<i64, Note>,
    /// The failed and cancelled jobs whose items this run takes over.
    pub superseded: BTreeSet<String>,
}

/// How a scope stands to its node's old memory.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Inheritance {
    None,
    /// This run is the scope's first since the upgrade.
    Begins,
    Continues,
}

/// Whether a scope with the marks `own` has yet to find out if it goes on from the memory with the marks `old`.
pub(crate) fn may_inherit(own: &Memory, old: &Memory) -> bool {
    old.contains_key(&IS_OLD) && !own.contains_key(&HAS_RUN)
}

impl Sighting {
    /// The keys to look up in its scope.
    pub(crate) fn keys(&self) -> Vec<i64> {
        let keys = self.items.iter().map(|item| item.key);
        let aliases = self.items.iter().filter_map(|item| item.alias);
        let second_keys = self.items.iter().filter_map(|item| item.second_key);
        keys.chain(aliases)
            .chain(second_keys)
            .chain(MARKS)
            .collect()
    }

    /// The keys to look up in its node's old memory.
    pub(crate) fn old_keys(&self) -> Vec<i64> {
        if self.scope == self.node {
            return Vec::new();
        }
        let keys = self.items.iter().flat_map(|item| &item.old_keys);
        keys.copied().chain(MARKS).collect()
    }

    /// Judges the items for `job`. Asking again, once the changes are stored, gives the same verdicts.
    pub(crate) fn decide(&self, job: &JobId, own: &Memory, old: &Memory) -> Decision {
        let mut run = Run {
            job: job.to_string(),
            noted: noted_by(job),
            own,
            old,
            inheritance: Inheritance::None,
            changes: Changes::default(),
        };
        run.inheritance = run.find_inheritance(self);
        let is_first_run = run.inheritance == Inheritance::None && !run.has_seen(HAS_RUN);
        let only_takes_note = is_first_run && self.first_run == FirstRun::None;
        let is_held = run.is_held();
        let holder = if is_held || only_takes_note {
            run.noted.clone()
        } else {
            run.job.clone()
        };
        run.note_marks(&holder, is_held);

        let mut verdicts = Vec::with_capacity(self.items.len());
        let mut listed = HashSet::new();
        for item in &self.items {
            let is_duplicate = !listed.insert(item.key);
            if let Some(earlier) = run.earlier_holder(item) {
                run.note_item(item, &earlier);
                verdicts.push(Verdict::Seen);
            } else if is_duplicate {
                verdicts.push(Verdict::Duplicate);
            } else if only_takes_note {
                run.note_item(item, &holder);
                verdicts.push(Verdict::Noted);
            } else {
                run.note_item(item, &holder);
                verdicts.push(Verdict::New);
            }
        }
        Decision {
            sifted: Sifted {
                is_first_run,
                is_held,
                verdicts,
            },
            changes: run.changes,
        }
    }
}

/// One job's look at the memory of one scope.
struct Run<'a> {
    job: String,
    /// The holder of what this job only takes note of.
    noted: String,
    own: &'a Memory,
    old: &'a Memory,
    inheritance: Inheritance,
    changes: Changes,
}

impl Run<'_> {
    /// This job's own keys do not count, so that an attempt that is repeated finds the same items.
    fn counts(&self, holder: &Holder) -> bool {
        !holder.has_given_up() && holder.name != self.job && holder.name != self.noted
    }

    fn has_seen(&self, key: i64) -> bool {
        self.own.get(&key).is_some_and(|holder| self.counts(holder))
    }

    /// The old memory does not say which feeds it is of, and a feed that is new to the node must start afresh.
    fn find_inheritance(&self, sighting: &Sighting) -> Inheritance {
        if self.own.contains_key(&INHERITS) {
            return Inheritance::Continues;
        }
        let mut old_keys = sighting.items.iter().flat_map(|item| &item.old_keys);
        let is_recognised = old_keys.any(|key| self.old.contains_key(key));
        if may_inherit(self.own, self.old) && (is_recognised || sighting.follows_old_run) {
            Inheritance::Begins
        } else {
            Inheritance::None
        }
    }

    fn is_held(&self) -> bool {
        let memory = if self.inheritance == Inheritance::Begins {
            self.old
        } else {
            self.own
        };
        memory
            .get(&IS_HELD)
            .is_some_and(|holder| holder.name == RESTORE || holder.name == self.job)
    }

    fn note_marks(&mut self, holder: &str, is_held: bool) {
        let mark = |holder: &str| Note {
            holder: holder.to_owned(),
            item: None,
        };
        if !self.has_seen(HAS_RUN) {
            self.changes.notes.insert(HAS_RUN, mark(holder));
        }
        if self.inheritance == Inheritance::Begins {
            self.changes.notes.insert(HAS_RUN, mark(INHERITED));
            self.changes.notes.insert(INHERITS, mark(INHERITED));
        }
        if is_held {
            self.changes.notes.insert(IS_HELD, mark(&self.job));
        }
    }

    /// Who has had `item` before. A key of the old memory that this finds is marked as inherited.
    fn earlier_holder(&mut self, item: &Item) -> Option<String> {
        let mut keys = [Some(item.key), item.second_key].into_iter().flatten();
        if let Some(key) = keys.find(|key| self.has_seen(*key)) {
            return Some(self.own[&key].name.clone());
        }
        if self.inheritance == Inheritance::None {
            return None;
        }
        let mut earlier = None;
        for key in &item.old_keys {
            let Some(holder) = self.old.get(key) else {
                continue;
            };
            // Feeds may share entries, so each takes all that it has at first. Later, another feed's id means nothing.
            if holder.name == INHERITED && self.inheritance == Inheritance::Continues {
                continue;
            }
            if item.has_old_post {
                earlier = Some(INHERITED.to_owned());
            } else if self.counts(holder) {
                earlier = Some(holder.name.clone());
            } else {
                self.take_over_from(holder);
                continue;
            }
            let inherited = Note {
                holder: INHERITED.to_owned(),
                item: None,
            };
            self.changes.old_notes.insert(*key, inherited);
        }
        earlier
    }

    /// Stores those of the item's keys that nobody else holds.
    fn note_item(&mut self, item: &Item, holder: &str) {
        for key in [Some(item.key), item.alias, item.second_key]
            .into_iter()
            .flatten()
        {
            if self.has_seen(key) {
                continue;
            }
            if let Some(former) = self.own.get(&key) {
                self.take_over_from(former);
            }
            self.changes.notes.entry(key).or_insert_with(|| Note {
                holder: holder.to_owned(),
                item: Some(item.digest),
            });
        }
    }

    fn take_over_from(&mut self, holder: &Holder) {
        if holder.has_given_up() && holder.name != self.job {
            self.changes.superseded.insert(holder.name.clone());
        }
    }
}
