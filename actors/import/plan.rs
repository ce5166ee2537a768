//! What an import changes, given what is already stored.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{BadRows, Options, Place};
use crate::model::error::{Advice, Error, RowProblem};
use crate::model::post::{NewPost, PostId, Status, fingerprint};
use crate::model::time::when;

/// What a plan needs to know of a stored post.
#[derive(Clone, Debug)]
pub struct Known {
    pub seq: i64,
    pub id: PostId,
    pub key: Option<String>,
    /// The fingerprint of the post as it was submitted, so that importing again does not undo `queue edit`.
    pub fingerprint: i64,
    pub status: Status,
    pub scheduled_at: Timestamp,
    pub lane_key: String,
    /// The body is filled in only for the posts of earlier imports.
    pub body: BodySummary,
    pub in_batch: bool,
    /// A request for it had an unknown outcome.
    pub may_have_arrived: bool,
}

/// Enough of a body to tell whether another is the same, or much like it.
#[derive(Clone, Debug, Default)]
pub struct BodySummary {
    digest: i64,
    start: String,
}

impl BodySummary {
    const COMPARED_CHARS: usize = 80;
    const MIN_SIMILARITY: f64 = 0.5;

    pub fn of(body: &str) -> Self {
        Self {
            digest: fingerprint(&[body.as_bytes()]),
            start: body.chars().take(Self::COMPARED_CHARS).collect(),
        }
    }

    fn resembles(&self, other: &Self) -> bool {
        strsim::normalized_damerau_levenshtein(&self.start, &other.start) >= Self::MIN_SIMILARITY
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Change {
    Add(NewPost),
    /// Replaces the post with the same id, unless that has begun to go out.
    Update(NewPost),
    /// Makes a stored post part of the batch.
    Adopt(PostId),
    /// Removes the first post. The second is the new post that corrects it, if one does.
    Remove(PostId, Option<PostId>),
}

/// How many posts an import touched, and how.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, utoipa::ToSchema)]
#[schema(as = ImportCounts)]
pub struct Summary {
    pub added: u64,
    pub updated: u64,
    pub existing: u64,
    pub removed: u64,
    /// Rows whose status says that they are not to go.
    pub skipped: u64,
    /// Pending posts from an earlier import of the file that it no longer has, and that stay.
    pub left_over: u64,
}

#[derive(Debug, Default)]
pub struct Plan {
    pub summary: Summary,
    pub bad_rows: BadRows,
    /// The pending posts of the batch that no row has accounted for yet.
    unmatched: HashMap<i64, Known>,
    /// The stored posts that a row without a key may turn out to be, by their fingerprints.
    lookalikes: HashMap<i64, Vec<SamePost>>,
    /// The store's rows that have been put in `lookalikes`.
    noted: HashSet<i64>,
    /// The times for which the store has already given posts.
    times_noted: HashSet<Timestamp>,
    /// Where each key was last seen, by its digest.
    keys_seen: HashMap<i64, Place>,
    /// The rows that may correct a post in `unmatched`.
    added: Vec<AddedRow>,
}

/// A stored post that a row leaves as it is.
#[derive(Debug)]
struct SamePost {
    seq: i64,
    /// The post's id, if it is not in the batch yet.
    outside_batch: Option<PostId>,
}

impl SamePost {
    fn of(known: &Known) -> Self {
        let outside_batch = if known.in_batch {
            None
        } else {
            Some(known.id.clone())
        };
        Self {
            seq: known.seq,
            outside_batch,
        }
    }
}

#[derive(Debug)]
struct AddedRow {
    place: Place,
    id: PostId,
    slots: Slots,
    body: BodySummary,
}

/// The two digests by which a row is matched with the post that it corrects. Each includes the destination.
#[derive(Clone, Copy, Debug)]
struct Slots {
    time: i64,
    body: i64,
}

impl Slots {
    fn new(lane_key: &str, time: Timestamp, body: &BodySummary) -> Self {
        let slot =
            |tag: &[u8], value: i64| fingerprint(&[tag, lane_key.as_bytes(), &value.to_be_bytes()]);
        Self {
            time: slot(b"time", time.as_microsecond()),
            body: slot(b"body", body.digest),
        }
    }
}

impl Plan {
    /// Starts from the pending posts that earlier imports of this batch or file made.
    pub fn new(earlier: Vec<Known>) -> Self {
        let mut plan = Self::default();
        plan.note(&earlier);
        plan.unmatched = earlier
            .into_iter()
            .map(|known| (known.seq, known))
            .collect();
        plan
    }

    fn note(&mut self, stored: &[Known]) {
        for known in stored {
            let is_new = self.noted.insert(known.seq);
            if is_new {
                self.lookalikes
                    .entry(known.fingerprint)
                    .or_default()
                    .push(SamePost::of(known));
            }
        }
    }

    /// The keys and times to look up in the store before `rows` can be planned.
    pub fn questions(&self, rows: &[(Place, NewPost)]) -> (Vec<String>, Vec<Timestamp>) {
        let keys = rows
            .iter()
            .filter_map(|(_, post)| post.key.clone())
            .collect();
        let times = rows
            .iter()
            .filter(|(_, post)| post.key.is_none())
            .map(|(_, post)| post.scheduled_at);
        let times: HashSet<_> = times
            .filter(|time| !self.times_noted.contains(time))
            .collect();
        (keys, times.into_iter().collect())
    }

    /// The changes for `rows`, given the stored posts with their keys and at their times.
    pub fn add(
        &mut self,
        rows: Vec<(Place, NewPost)>,
        with_keys: &[Known],
        at_times: &[Known],
        options: &Options,
        now: Timestamp,
    ) -> Vec<Change> {
        self.note(at_times);
        self.times_noted
            .extend(at_times.iter().map(|known| known.scheduled_at));
        let by_key: HashMap<_, _> = with_keys
            .iter()
            .map(|known| (known.key.as_deref(), known))
            .collect();
        let mut changes = Vec::new();
        for (place, post) in rows {
            let stored = by_key.get(&post.key.as_deref()).copied();
            match self.plan_row(place, post, stored, options, now) {
                Ok(Some(change)) => changes.push(change),
                Ok(None) => {}
                Err(problem) => self.bad_rows.add(place, problem),
            }
        }
        changes
    }

    /// The change for one row, given the `stored` post that has its key.
    fn plan_row(
        &mut self,
        place: Place,
        post: NewPost,
        stored: Option<&Known>,
        options: &Options,
        now: Timestamp,
    ) -> Result<Option<Change>, RowProblem> {
        self.note_key(&post, place)?;
        if let Some(same) = self.take_same_post(&post, stored) {
            self.unmatched.remove(&same.seq);
            self.summary.existing += 1;
            if options.batch.is_none() {
                return Ok(None);
            }
            return Ok(same.outside_batch.map(Change::Adopt));
        }
        let has_new_time = stored.is_none_or(|known| known.scheduled_at != post.scheduled_at);
        if has_new_time && post.scheduled_at < now && !options.allow_past {
            let time = when::local(post.scheduled_at, &options.zone);
            let advice = "correct it, or allow past times to send it now. To mend a post that has failed, edit and retry it";
            let problem = format!("{time} is in the past; {advice}");
            return Err(RowProblem::with_advice(
                problem,
                Advice::switch_on("allow_past"),
            ));
        }
        match stored {
            Some(known) => self.update(known, post).map(Some),
            None => Ok(Some(self.add_new(place, post))),
        }
    }

    /// Fails if an earlier row has the key of `post`.
    fn note_key(&mut self, post: &NewPost, place: Place) -> Result<(), RowProblem> {
        let Some(key) = &post.key else { return Ok(()) };
        let earlier = self.keys_seen.insert(fingerprint(&[key.as_bytes()]), place);
        match earlier {
            Some(earlier) => Err(RowProblem::new(format!(
                "its key is also the key of {earlier}"
            ))),
            None => Ok(()),
        }
    }

    /// The stored post that stands for `post` already, because it is equal or is past changing.
    fn take_same_post(&mut self, post: &NewPost, stored: Option<&Known>) -> Option<SamePost> {
        if let Some(known) = stored {
            let stays = known.fingerprint == post.fingerprint() || known.status != Status::Pending;
            return if stays {
                Some(SamePost::of(known))
            } else {
                None
            };
        }
        // A fingerprint costs a hash of the whole post, so none is made if nothing could match it.
        if post.key.is_some() || self.lookalikes.is_empty() {
            return None;
        }
        self.lookalikes.get_mut(&post.fingerprint())?.pop()
    }

    fn update(&mut self, known: &Known, post: NewPost) -> Result<Change, RowProblem> {
        if known.may_have_arrived {
            return Err(Error::MayHaveArrived(known.id.clone()).into());
        }
        self.unmatched.remove(&known.seq);
        self.summary.updated += 1;
        Ok(Change::Update(NewPost {
            id: known.id.clone(),
            ..post
        }))
    }

    fn add_new(&mut self, place: Place, post: NewPost) -> Change {
        if !self.unmatched.is_empty() {
            let body = BodySummary::of(&post.content.body);
            let slots = Slots::new(&post.target.lane_key(), post.scheduled_at, &body);
            self.added.push(AddedRow {
                place,
                id: post.id.clone(),
                slots,
                body,
            });
        }
        self.summary.added += 1;
        Change::Add(post)
    }

    /// The removals that follow once every row is known.
    ///
    /// A named batch loses every pending post that the file no longer has. Any other post goes only if a new row
    /// corrects it, by having its destination and either its time or its text. That could also be a script that
    /// reuses a file name, so unless the file is recognisably the earlier one, the row is refused.
    pub fn finish(&mut self, options: &Options) -> Vec<Change> {
        let mut stale: Vec<Known> = std::mem::take(&mut self.unmatched).into_values().collect();
        stale.sort_by_key(|known| known.seq);
        let is_same_file =
            self.summary.existing + self.summary.updated > 0 || options.batch.is_some();
        let mut candidates = Candidates::new(&self.added);
        let mut removals = Vec::new();
        for known in stale {
            let slots = Slots::new(&known.lane_key, known.scheduled_at, &known.body);
            let Some(row) = candidates.take_correction(&known, slots) else {
                if options.batch.is_some() && known.in_batch {
                    self.summary.removed += 1;
                    removals.push(Change::Remove(known.id, None));
                } else {
                    self.summary.left_over += 1;
                }
                continue;
            };
            if is_same_file || (row.slots.time == slots.time && row.body.resembles(&known.body)) {
                self.summary.added -= 1;
                self.summary.updated += 1;
            } else {
                let choice = "name a batch to replace that post, or rename the file to keep both";
                let problem = format!(
                    "it may be a correction of post {} from this file; {choice}",
                    known.id
                );
                self.bad_rows.add(
                    row.place,
                    RowProblem::with_advice(problem, Advice::set("batch", "NAME")),
                );
            }
            removals.push(Change::Remove(known.id, Some(row.id.clone())));
        }
        removals
    }
}

/// The added rows, as possible corrections of earlier posts. Each row corrects at most one.
struct Candidates<'a> {
    rows: &'a [AddedRow],
    /// The indexes of the rows in each slot, with the first row of the file last.
    by_slot: HashMap<i64, Vec<usize>>,
    taken: HashSet<usize>,
}

impl<'a> Candidates<'a> {
    fn new(rows: &'a [AddedRow]) -> Self {
        let mut by_slot = HashMap::<i64, Vec<usize>>::new();
        for (index, row) in rows.iter().enumerate().rev() {
            by_slot.entry(row.slots.time).or_default().push(index);
            by_slot.entry(row.slots.body).or_default().push(index);
        }
        Self {
            rows,
            by_slot,
            taken: HashSet::new(),
        }
    }

    /// The row that corrects `known`, which has these `slots`.
    fn take_correction(&mut self, known: &Known, slots: Slots) -> Option<&'a AddedRow> {
        let at_same_time = self.take_first_in(slots.time);
        if known.key.is_some() {
            // A post with a key is corrected through its key, which changes only when its row gains or loses channels.
            return at_same_time.filter(|row| row.slots.body == slots.body);
        }
        at_same_time.or_else(|| self.take_first_in(slots.body))
    }

    fn take_first_in(&mut self, slot: i64) -> Option<&'a AddedRow> {
        let indexes = self.by_slot.get_mut(&slot)?;
        while let Some(index) = indexes.pop() {
            let was_free = self.taken.insert(index);
            if was_free {
                return Some(&self.rows[index]);
            }
        }
        None
    }
}
