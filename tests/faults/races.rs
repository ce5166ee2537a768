//! Work that several processes try to do at once, and that must be done only once: keys and firings.

use std::collections::HashSet;

use ak::Caller;
use ak::messages::{Switch, SwitchSchedule};
use ak::model::draft::Draft;
use ak::model::post::{NewPost, Origin, PostId};
use ak::model::schedule::{CatchUp, Overlap};
use ak::requests::{AddSchedule, PostRequest, ScheduleRequest, ScheduledWork};
use jiff::Timestamp;

const SCHEDULE: &str = "each-second";

/// Submits one post under one key through both services at once. It is an error if that makes two posts.
pub async fn submit_twice(
    services: [&ak::Service; 2],
    draft: Draft,
) -> Result<Option<PostId>, String> {
    let [one, other] = services.map(|ak| ak.schedule(draft.clone()));
    match tokio::join!(one, other) {
        (Ok(one), Ok(other))
            if one.post.given.id != other.post.given.id || one.is_new == other.is_new =>
        {
            Err(format!("one key gave {one:?} and {other:?}"))
        }
        (Ok(accepted), _) | (_, Ok(accepted)) => Ok(Some(accepted.post.given.id)),
        (Err(_), Err(_)) => Ok(None),
    }
}

/// Adds a schedule that every daemon will try to fire each second, and that skips no firing.
pub async fn start_firing(ak: &ak::Service) {
    let request = ScheduleRequest {
        name: SCHEDULE.to_owned(),
        cron: "* * * * * *".to_owned(),
        timezone: Some("UTC".into()),
        catch_up: CatchUp::All,
        overlap: Overlap::Skip,
        work: ScheduledWork::Post(Box::new(PostRequest::new("jobs", "tick"))),
        dry_run: false,
    };
    ak.call(Caller::Local, AddSchedule(request)).await.unwrap();
}

pub async fn stop_firing(ak: &ak::Service) {
    let pause = SwitchSchedule(SCHEDULE.to_owned(), Switch::Pause);
    ak.queue.send(pause).await.unwrap().unwrap();
}

/// The times of the posts that the schedule has made.
#[derive(Default)]
pub struct Firings(pub Vec<Timestamp>);

impl Firings {
    pub fn note(&mut self, post: &NewPost) {
        if matches!(post.content.details.origin, Some(Origin::Schedule(_))) {
            self.0.push(post.scheduled_at);
        }
    }

    /// Each second from the first to the last must have had exactly one.
    pub fn violation(&self) -> Option<String> {
        let (Some(first), Some(last)) = (self.0.iter().min(), self.0.iter().max()) else {
            return Some("the schedule never fired".to_owned());
        };
        let seconds = (last.as_second() - first.as_second() + 1) as usize;
        let distinct = HashSet::<&Timestamp>::from_iter(&self.0).len();
        let posts = self.0.len();
        (posts != seconds || distinct != seconds).then(|| {
            format!("in {seconds} seconds the schedule made {posts} posts for {distinct} times")
        })
    }
}
