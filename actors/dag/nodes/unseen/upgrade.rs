//! Finding the keys under which version 0.1 may have stored an item. It had one memory for each node, and another
//! feed parser.

use super::items::{Entry, Listed, keys_of};
use super::scopes::{Feed, Scope, each_result, fetches_a_feed};
use crate::dag::attempt::Failure;
use crate::dag::task::Task;
use crate::messages::{JobSet, ListJobs, LoadJob, MayInherit};
use crate::model::error::Error;
use crate::model::job::{NodeStatus, StoredJob, TaskRow};
use crate::model::json::{Elements, Json};
use crate::model::seen::Sighting;

/// How many of the latest jobs are searched for one that got as far as the node.
const JOBS_TO_SEARCH: usize = 10;

/// What one run of the node knows about its items.
pub(super) struct Past<'a> {
    pub list: &'a Elements,
    pub key: Option<&'a str>,
    pub listed: &'a [Listed],
    pub feeds: &'a [Feed],
    pub task: &'a Task,
}

/// What version 0.1 may have given for the item at `position`.
struct OldItem {
    position: usize,
    item: Json,
}

/// The previous run with this context, made by version 0.1.
struct OldRun {
    /// Its feeds' entries.
    entries: Vec<OldEntry>,
    /// The items for which it queued posts.
    posted: Vec<Json>,
}

struct OldEntry {
    parts: Entry,
    whole: Json,
}

impl Past<'_> {
    /// Fills in what `sightings`, one for each of `scopes`, say about version 0.1.
    pub async fn add_to(
        &self,
        sightings: &mut [Sighting],
        scopes: &[Scope],
    ) -> Result<(), Failure> {
        if sightings.iter().all(|one| one.scope == one.node) {
            return Ok(());
        }
        let old_run = self.old_run(sightings).await?;
        let mut old_keys: Vec<Vec<i64>> = self.listed.iter().map(|item| vec![item.key]).collect();
        let old_items = self.old_items(old_run.as_ref());
        let values = old_items.iter().map(|old| old.item.clone()).collect();
        for (old, key) in old_items.iter().zip(self.keys_of(values).await?) {
            old_keys[old.position].push(key);
        }
        let posted = match &old_run {
            Some(run) => self.keys_of(run.posted.clone()).await?,
            None => Vec::new(),
        };
        for (sighting, scope) in sightings.iter_mut().zip(scopes) {
            sighting.follows_old_run = old_run.is_some();
            for (item, position) in sighting.items.iter_mut().zip(&scope.positions) {
                item.old_keys.clone_from(&old_keys[*position]);
                item.has_old_post = item.old_keys.iter().any(|key| posted.contains(key));
            }
        }
        Ok(())
    }

    async fn keys_of(&self, items: Vec<Json>) -> Result<Vec<i64>, Failure> {
        let Some(items) = Json::list(items).elements().filter(|list| !list.is_empty()) else {
            return Ok(Vec::new());
        };
        match keys_of(items, self.key, self.task).await {
            Err(failure) if failure.is_ours => Err(failure),
            // If `key` does not fit the old items, no key was stored for them.
            keys => Ok(keys.unwrap_or_default()),
        }
    }

    fn old_items(&self, old_run: Option<&OldRun>) -> Vec<OldItem> {
        let has_old_forms = |feed: &Feed| !feed.identity.old_forms.is_empty();
        if old_run.is_none() && !self.feeds.iter().any(has_old_forms) {
            return Vec::new();
        }
        let mut old_items = Vec::new();
        for (position, item) in self.list.iter().enumerate() {
            let (Ok(entry), Some(mut members)) = (item.read::<Entry>(), item.members()) else {
                continue;
            };
            let forms = self.feeds.iter().map(|feed| &feed.identity.old_forms);
            for form in forms.flat_map(|forms| forms.of(&entry.id)) {
                members.extend(Json::of(form).members().unwrap_or_default());
                let item = Json::of(&members);
                old_items.push(OldItem { position, item });
            }
            // That run's own entries cover what cannot be worked out, such as a random id or a title before its edit.
            for old in old_run.iter().flat_map(|run| &run.entries) {
                if is_same_entry(&entry, &old.parts) {
                    let item = old.whole.clone();
                    old_items.push(OldItem { position, item });
                }
            }
        }
        old_items
    }

    async fn old_run(&self, sightings: &[Sighting]) -> Result<Option<OldRun>, Error> {
        if self.feeds.is_empty() {
            return Ok(None);
        }
        let store = &self.task.resources.store;
        let may_inherit = store.for_kinds.send(MayInherit {
            node: sightings[0].node,
            scopes: sightings.iter().map(|one| one.scope).collect(),
        });
        let may_inherit = may_inherit.await??;
        if !may_inherit {
            return Ok(None);
        }
        let context = self.task.scope.job.context.members().unwrap_or_default();
        let latest = store.list.send(ListJobs {
            among: JobSet::History,
            name: Some(self.task.dag.spec().name.clone()),
            context: context
                .iter()
                .map(|(key, value)| (key.clone(), value.as_text().into_owned()))
                .collect(),
            limit: Some(JOBS_TO_SEARCH),
            ..ListJobs::default()
        });
        let node = &*self.task.name.node;
        for record in latest.await?? {
            let job = match store.load.send(LoadJob(record.id)).await? {
                Ok(job) => job,
                Err(Error::JobNotFound(_)) => continue,
                Err(error) => return Err(error),
            };
            if results_of(&job, node).next().is_some() {
                return Ok(OldRun::of(&job, node));
            }
        }
        Ok(None)
    }
}

impl OldRun {
    /// `None` if `job` was made since the upgrade, or fetched no feed.
    fn of(job: &StoredJob, unseen: &str) -> Option<Self> {
        let mut fetched = Vec::new();
        for (name, node) in &job.spec.nodes {
            if fetches_a_feed(node) {
                fetched.extend(results_of(job, name).flat_map(each_result));
            }
        }
        if fetched.is_empty() || fetched.iter().any(|result| result.get("feed").is_some()) {
            return None;
        }
        let mut entries = Vec::new();
        for body in fetched.iter().filter_map(|result| result.get("body")) {
            for whole in each_result(&body) {
                if let Ok(parts) = whole.read() {
                    entries.push(OldEntry { parts, whole });
                }
            }
        }
        Some(Self {
            entries,
            posted: posted_items(job, unseen),
        })
    }
}

fn results_of<'a>(job: &'a StoredJob, node: &'a str) -> impl Iterator<Item = &'a Json> {
    job.tasks
        .iter()
        .filter(move |row| *row.name.node == *node && row.state.status == NodeStatus::Done)
        .filter_map(|row| row.state.result.as_ref())
}

/// The items of the node `unseen` that got a post each. Only a `for_each` over its very result can be traced.
fn posted_items(job: &StoredJob, unseen: &str) -> Vec<Json> {
    let Some(given) = results_of(job, unseen).next().and_then(Json::elements) else {
        return Vec::new();
    };
    let whole_result = format!("{{{{nodes.{unseen}.result}}}}");
    let mut posted = Vec::new();
    for TaskRow { name, state } in &job.tasks {
        let (Some(node), Some(index)) = (job.spec.nodes.get(&*name.node), name.item) else {
            continue;
        };
        let list = node.for_each.as_ref().and_then(|list| list.as_str());
        let is_over_result = list.is_some_and(|list| list.replace(' ', "") == whole_result);
        if is_over_result
            && node.body.contains_key("publish")
            && state.status == NodeStatus::Done
            && let Some(item) = given.get(index as usize)
        {
            posted.push(item);
        }
    }
    posted
}

fn is_same_entry(entry: &Entry, old: &Entry) -> bool {
    if entry.id == old.id.trim() {
        return true;
    }
    match &entry.link {
        Some(link) => entry.id == *link && entry.link == old.link,
        None => old.link.is_none() && entry.title == old.title && entry.summary == old.summary,
    }
}
