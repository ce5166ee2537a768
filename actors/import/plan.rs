//! What an import changes, given what is already stored.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::options::Options;
use crate::model::error::{Advice, BadRows, Error, Place, RowProblem};
use crate::model::post::{NewPost, PostId, Status, fingerprint};
use crate::model::time::when;

/// One post that a row asks for.
#[derive(Debug)]
pub struct RowPost {
    pub place: Place,
    pub post: NewPost,
    pub stands: Stands,
}

/// Whether a row's post stands for the stored post that has its id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stands {
    Alone,
    ForSamePost,
    ForChangedPost,
}

/// What to look up in the store before some rows can be planned.
#[derive(Default)]
pub struct Questions {
    pub ids: Vec<String>,
    pub keys: Vec<String>,
    pub times: Vec<Timestamp>,
}

/// The stored posts that have the ids, the keys and the times of some [`Questions`].
pub struct Answers {
    pub with_ids: Vec<Known>,
    pub with_keys: Vec<Known>,
    pub at_times: Vec<Known>,
}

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

/// One thing that an import does to the stored posts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Change {
    Add(NewPost),
    /// Replaces the post with the same id, unless that has begun to go out.
    Update(NewPost),
    /// Does the same for a row with the post's id. The post still stands for the row that first made it.
    Edit {
        post: NewPost,
        joins_batch: bool,
    },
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
    /// Rows that are marked as not to go, or are hidden.
    pub skipped: u64,
    /// How many of the skipped rows are hidden.
    pub hidden: u64,
    /// Pending posts that stay queued, though the file no longer has them or now skips them.
    pub left_over: u64,
    /// Rows that would change a post which has gone out or failed. They count as existing.
    pub too_late: u64,
    /// Rows with an id that no stored post has. They were read as rows without one.
    pub unknown_ids: u64,
}

/// Works out, one batch of rows at a time, what an import changes.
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
    /// Where each stored post's id was seen, by the post's row number.
    ids_seen: HashMap<i64, Place>,
    /// Where each key was last seen, by a digest of it and its destination.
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
    key_slot: Option<i64>,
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

/// The digest by which a row is matched with a post that had its key at another destination.
fn key_slot(key: &str) -> i64 {
    fingerprint(&[b"key", key.as_bytes()])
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

    /// What the store must be asked before these rows can be planned.
    pub fn questions(&self, rows: &[RowPost]) -> Questions {
        let mut questions = Questions::default();
        let mut times = HashSet::new();
        for RowPost { post, stands, .. } in rows {
            if *stands != Stands::Alone {
                questions.ids.push(post.id.to_string());
            } else if let Some(key) = &post.key {
                questions.keys.push(key.clone());
            } else if !self.times_noted.contains(&post.scheduled_at) {
                times.insert(post.scheduled_at);
            }
        }
        questions.times = times.into_iter().collect();
        questions
    }

    /// The changes for `rows`, given the `answers` to their questions.
    pub fn add(
        &mut self,
        rows: Vec<RowPost>,
        answers: &Answers,
        options: &Options,
        now: Timestamp,
    ) -> Vec<Change> {
        self.note(&answers.at_times);
        self.times_noted
            .extend(answers.at_times.iter().map(|known| known.scheduled_at));
        let by_id: HashMap<&PostId, &Known> = answers
            .with_ids
            .iter()
            .map(|known| (&known.id, known))
            .collect();
        let mut by_key = HashMap::new();
        for known in &answers.with_keys {
            by_key.insert((known.key.clone(), known.lane_key.clone()), known);
        }
        let mut changes = Vec::new();
        for row in rows {
            let place = row.place;
            let stored = match (row.stands, &row.post.key) {
                (Stands::Alone, None) => None,
                (Stands::Alone, key) => by_key.get(&(key.clone(), row.post.target.lane_key())),
                (Stands::ForSamePost | Stands::ForChangedPost, _) => by_id.get(&row.post.id),
            };
            match self.plan_row(row, stored.copied(), options, now) {
                Ok(Some(change)) => changes.push(change),
                Ok(None) => {}
                Err(problem) => self.bad_rows.add(place, problem),
            }
        }
        changes
    }

    /// The change for one row, given the `stored` post that has its id or its key.
    fn plan_row(
        &mut self,
        RowPost {
            place,
            post,
            stands,
        }: RowPost,
        stored: Option<&Known>,
        options: &Options,
        now: Timestamp,
    ) -> Result<Option<Change>, RowProblem> {
        self.note_key(&post, place)?;
        let same = match stands {
            Stands::Alone => self.take_same_post(&post, stored),
            Stands::ForSamePost | Stands::ForChangedPost => {
                self.same_post_by_id(stands, stored, place)?
            }
        };
        if let Some(same) = same {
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
            let problem = format!(
                "{time} is in the past; correct it, or allow past times to send it now. \
                 To mend a post that has failed, edit and retry it"
            );
            return Err(RowProblem::with_advice(
                problem,
                Advice::switch_on("allow_past"),
            ));
        }
        let Some(known) = stored else {
            return Ok(Some(self.add_new(place, post)));
        };
        let post = self.update(known, post)?;
        if stands == Stands::Alone {
            return Ok(Some(Change::Update(post)));
        }
        let joins_batch = options.batch.is_some();
        Ok(Some(Change::Edit { post, joins_batch }))
    }

    /// The `stored` post that has a row's id, if the row leaves it as it is.
    fn same_post_by_id(
        &mut self,
        stands: Stands,
        stored: Option<&Known>,
        place: Place,
    ) -> Result<Option<SamePost>, RowProblem> {
        let Some(known) = stored else {
            let problem =
                "the post with its id was removed during the import; import the file again";
            return Err(RowProblem::new(problem.to_owned()));
        };
        if let Some(earlier) = self.ids_seen.insert(known.seq, place) {
            let problem = format!(
                "its id is also the id of {earlier}; clear the id of a row that is a new post"
            );
            return Err(RowProblem::new(problem));
        }
        if stands == Stands::ForChangedPost {
            if known.status == Status::Pending {
                return Ok(None);
            }
            self.summary.too_late += 1;
        }
        Ok(Some(SamePost::of(known)))
    }

    /// Fails if an earlier row has the key of `post`.
    fn note_key(&mut self, post: &NewPost, place: Place) -> Result<(), RowProblem> {
        let Some(key) = &post.key else { return Ok(()) };
        let digest = fingerprint(&[key.as_bytes(), post.target.lane_key().as_bytes()]);
        let earlier = self.keys_seen.insert(digest, place);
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

    /// `post` as the next state of `known`.
    fn update(&mut self, known: &Known, post: NewPost) -> Result<NewPost, RowProblem> {
        if known.may_have_arrived {
            return Err(Error::MayHaveArrived(known.id.clone()).into());
        }
        self.unmatched.remove(&known.seq);
        self.summary.updated += 1;
        Ok(NewPost {
            id: known.id.clone(),
            ..post
        })
    }

    fn add_new(&mut self, place: Place, post: NewPost) -> Change {
        if !self.unmatched.is_empty() {
            let body = BodySummary::of(&post.content.body);
            let slots = Slots::new(&post.target.lane_key(), post.scheduled_at, &body);
            self.added.push(AddedRow {
                place,
                id: post.id.clone(),
                slots,
                key_slot: post.key.as_deref().map(key_slot),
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
            let has_same_key =
                row.key_slot.is_some() && row.key_slot == known.key.as_deref().map(key_slot);
            if is_same_file
                || has_same_key
                || (row.slots.time == slots.time && row.body.resembles(&known.body))
            {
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
            if let Some(slot) = row.key_slot {
                by_slot.entry(slot).or_default().push(index);
            }
        }
        Self {
            rows,
            by_slot,
            taken: HashSet::new(),
        }
    }

    /// The row that corrects `known`, which has these `slots`.
    fn take_correction(&mut self, known: &Known, slots: Slots) -> Option<&'a AddedRow> {
        let Some(key) = &known.key else {
            return self
                .take_first_in(slots.time)
                .or_else(|| self.take_first_in(slots.body));
        };
        // A post with a key is corrected through that key, unless its row has a new destination or a new key.
        let with_same_key = self.take_first_in(key_slot(key));
        with_same_key.or_else(|| {
            self.take_first_in(slots.time)
                .filter(|row| row.slots.body == slots.body)
        })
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
