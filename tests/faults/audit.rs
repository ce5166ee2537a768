//! What must be true once the faults have ended and the daemons have caught up.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use ak::dag::messages::{FindJob, ListJobs};
use ak::messages::{Filter, GetPost, ReadJobLog, Survey};
use ak::model::job::{JobEvent, JobStatus};
use ak::model::post::{Origin, Outcome, PostId, Status};

use crate::cluster::Cluster;
use crate::load::Load;
use crate::races::{self, Firings};
use crate::world::World;

/// How long the backlog may stand still before it counts as stuck.
const STUCK_AFTER: Duration = Duration::from_secs(45);

/// The figures of the run, and its violations.
pub fn run(cluster: &mut Cluster<'_>, load: &Load, world: &World) -> (String, Vec<String>) {
    let (mut wrong, mut left, mut moved) = (Vec::new(), (u64::MAX, 0), Instant::now());
    load.system.block_on(races::stop_firing(&load.ak));
    while left != (0, 0) && moved.elapsed() < STUCK_AFTER {
        cluster.work_for(Duration::from_millis(250));
        let now_left = load.system.block_on(async {
            let registered = load
                .ak
                .registry
                .send(ListJobs::default())
                .await
                .unwrap()
                .unwrap();
            let jobs = registered
                .iter()
                .filter(|job| job.status.is_active())
                .count();
            let counts = load.ak.queue.send(Survey).await.unwrap().unwrap().counts;
            (counts.pending + counts.sending, jobs)
        });
        moved = if std::mem::replace(&mut left, now_left) == now_left {
            moved
        } else {
            Instant::now()
        };
    }
    wrong.extend(
        (left != (0, 0)).then(|| format!("{} posts and {} jobs are stuck", left.0, left.1)),
    );
    let (repeats, reruns) = load.system.block_on(async {
        (
            posts(load, world, &mut wrong).await,
            jobs(load, world, &mut wrong).await,
        )
    });

    let complaints = cluster.complaints.all();
    let is_bug =
        |line: &&String| line.contains("has a bug") || line.contains("refused a statement");
    wrong.extend(complaints.iter().filter(is_bug).cloned());
    // A daemon may exit only if it starts in the middle of a fault, or a job kills it.
    let exits = complaints
        .iter()
        .filter(|line| *line == "a daemon exited")
        .count();
    let accepted = load.posts.iter().flatten().count();
    let (refused, jobs) = (load.posts.len() - accepted, load.jobs.len());
    let figures = format!(
        "{accepted} posts accepted and {refused} refused, {jobs} jobs, {repeats} repeated requests, {reruns} nodes rerun, {exits} daemons restarted"
    );
    (figures, wrong)
}

async fn unknown_outcomes(load: &Load, id: &PostId) -> usize {
    let story = load
        .ak
        .queue
        .send(GetPost(id.clone()))
        .await
        .unwrap()
        .unwrap();
    story
        .history
        .iter()
        .filter(|attempt| attempt.outcome == Outcome::Unknown)
        .count()
}

/// Returns how many requests were repeats.
async fn posts(load: &Load, world: &World, wrong: &mut Vec<String>) -> usize {
    let seen = std::mem::take(&mut *world.seen());
    let (mut repeats, mut unknown_when_limited) = (0, 0);
    for (number, post) in load.posts.iter().enumerate() {
        let times = usize::from(seen.posts.get(number).copied().unwrap_or(0));
        let Some((id, channel)) = post else {
            wrong
                .extend((times > 0).then(|| format!("post {number} was refused, yet it went out")));
            continue;
        };
        let unknown = if times > 1 || *channel == "limited" {
            unknown_outcomes(load, id).await
        } else {
            0
        };
        unknown_when_limited += if *channel == "limited" { unknown } else { 0 };
        repeats += times.saturating_sub(1);
        wrong.extend((times == 0).then(|| format!("post {id} to {channel} was lost")));
        wrong.extend(
            (times > 1 + unknown).then(|| {
                format!("post {id} to {channel} came {times} times, with {unknown} unknown outcomes on record")
            }),
        );
    }
    wrong.extend(
        seen.chats
            .iter()
            .filter(|(_, order)| !order.is_sorted())
            .map(|(chat, _)| format!("{chat} got its posts out of order")),
    );
    // A reply that is lost takes its rate-limit headers with it, and its request has used up budget that nobody knows of.
    if seen.over_limit > 2 * unknown_when_limited {
        wrong.push(format!(
            "{} requests broke the rate limit, with {unknown_when_limited} unknown outcomes on record",
            seen.over_limit
        ));
    }
    world.seen().steps = seen.steps;
    repeats
}

/// Returns how many calls were reruns of unfinished nodes.
async fn jobs(load: &Load, world: &World, wrong: &mut Vec<String>) -> u32 {
    let (steps, mut reruns, mut posts_of) = (
        std::mem::take(&mut world.seen().steps),
        0,
        HashMap::<_, u32>::new(),
    );
    let all = ak::requests::ReadAllPosts(Filter::default());
    let mut pages = load.ak.call(ak::Caller::Local, all).await.unwrap();
    let mut firings = Firings::default();
    let mut stored = 0;
    while let Some(page) = pages.next().await.unwrap() {
        for post in page {
            stored += 1;
            firings.note(&post.given);
            wrong.extend(
                (post.status != Status::Published)
                    .then(|| format!("post {} is {}", post.given.id, post.status)),
            );
            if let Some(Origin::Job { id, .. }) = post.given.content.details.origin {
                *posts_of.entry(id).or_default() += 1;
            }
        }
    }
    wrong.extend(firings.violation());
    let counted = load
        .ak
        .queue
        .send(Survey)
        .await
        .unwrap()
        .unwrap()
        .counts
        .published;
    if counted != stored {
        wrong.push(format!(
            "the lanes count {counted} published posts, and {stored} are stored"
        ));
    }
    for id in &load.poison_jobs {
        let job = load
            .ak
            .registry
            .send(FindJob(id.clone()))
            .await
            .unwrap()
            .unwrap()
            .record;
        wrong.extend(
            (job.status != JobStatus::Failed)
                .then(|| format!("the poison job {id} ({}) is {}", job.name, job.status)),
        );
    }
    for id in &load.jobs {
        let job = load
            .ak
            .registry
            .send(FindJob(id.clone()))
            .await
            .unwrap()
            .unwrap();
        wrong.extend(
            (job.record.status != JobStatus::Done)
                .then(|| format!("job {id} is {}", job.record.status)),
        );
        wrong.extend(
            (posts_of.get(id) != Some(&1))
                .then(|| format!("job {id} queued {:?} posts", posts_of.get(id))),
        );
        for node in ["a", "b"] {
            let (calls, attempts) = (
                steps.get(&format!("{id}:{node}")).copied().unwrap_or(0),
                job.nodes[node].state.attempts,
            );
            reruns += calls.saturating_sub(1);
            wrong.extend(
                (!(1..=attempts).contains(&calls)).then(|| {
                    format!("node {node} of {id} made {calls} calls in {attempts} attempts")
                }),
            );
        }
        let mut finished = HashSet::new();
        for line in load
            .ak
            .queue
            .send(ReadJobLog {
                id: id.clone(),
                after: 0,
            })
            .await
            .unwrap()
            .unwrap()
            .lines
        {
            wrong.extend(
                (line.event == JobEvent::Started && finished.contains(&line.node))
                    .then(|| format!("{:?} of {id} ran again after it was done", line.node)),
            );
            finished.extend((line.event == JobEvent::Done).then_some(line.node));
        }
    }
    reruns
}
