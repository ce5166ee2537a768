use std::sync::Arc;
use std::time::Duration;

use actix::prelude::*;
use ak::QueueActor;
use ak::messages::*;
use ak::model::channel::Channels;
use ak::model::delivery::lane::{LEAD, Next, Settlement};
use ak::model::delivery::outage::{DEFAULT_PATIENCE, FailedProbe, judge};
use ak::model::delivery::retry::unsent;
use ak::model::draft::Draft;
use ak::model::post::attachment::Attachment;
use ak::model::post::{NewPost, PostId, Status};
use ak::model::time::clock::{Clock, Moment};
use ak::queue::{Neighbours, Store};
use futures_util::future::join_all;
use testkit::Home;

use super::{Probe, channels, probe, settings};

const MINUTE: Duration = Duration::from_secs(60);
const URL: &str = "http://127.0.0.1/never-called";

struct Rig {
    queue: Addr<QueueActor>,
    clock: Clock,
    delivered: Probe<Deliver>,
    next_checks: Probe<NextCheck>,
}

impl Rig {
    fn new(home: &Home) -> Self {
        Self::with_channels(home, channels(URL))
    }

    fn with_channels(home: &Home, channels: Arc<Channels>) -> Self {
        let ((publisher, delivered), (scheduler, next_checks), clock) =
            (probe(), probe(), Clock::default());
        let neighbours = Neighbours {
            publisher,
            scheduler,
            wakeups: tokio::sync::mpsc::channel(1).0,
        };
        let queue = QueueActor::new(
            Store::open(&home.path(""), &crate::options(home).settings).unwrap(),
            clock.clone(),
            channels,
            neighbours,
        )
        .start();
        Self {
            queue,
            clock,
            delivered,
            next_checks,
        }
    }

    fn post(&self, channel: &str, body: &str, ahead: Duration) -> NewPost {
        let now = self.clock.now();
        channels(URL)
            .admit(
                Draft {
                    at: Some(now.plus(ahead)),
                    ..Draft::new(channel, body)
                },
                now,
            )
            .unwrap()
    }

    async fn submit(&self, channel: &str, body: &str, ahead: Duration) -> NewPost {
        self.queue
            .send(Submit(self.post(channel, body, ahead)))
            .await
            .unwrap()
            .unwrap()
            .post
            .given
    }

    fn tick(&self) {
        self.queue.do_send(Tick {
            scope: Scope::Everything {
                poll_interval: MINUTE,
            },
            reason: TickCause::Nudge,
        });
    }

    /// Moves the clock to the moment at which a daemon claims `post` if it may do so early.
    fn come_close_to(&self, post: &NewPost) {
        let ahead = post.scheduled_at.after(self.clock.now());
        self.clock.jump(ahead - LEAD.end);
        self.tick();
    }

    fn settle(&self, deliver: &Deliver, next: Next) {
        let settlements = deliver
            .claims
            .iter()
            .map(|claim| Settlement {
                next,
                ..unsent(claim)
            })
            .collect();
        self.queue.do_send(Settled(vec![LaneReport {
            lane: deliver.lane,
            owner: deliver.lease.owner,
            pacing: deliver.pacing,
            setup: 0,
            memory: None,
            settlements,
            alerts: Vec::new(),
            given_up: None,
        }]));
    }

    async fn status(&self, post: &NewPost) -> Status {
        self.queue
            .send(GetPost(post.id.clone()))
            .await
            .unwrap()
            .unwrap()
            .post
            .status
    }
}

fn bodies(deliver: &Deliver) -> Vec<&str> {
    deliver
        .claims
        .iter()
        .map(|claim| claim.content.body.as_str())
        .collect()
}

#[actix::test]
async fn a_tick_claims_what_is_due_and_reports_the_next_deadline() {
    let home = crate::home();
    let mut rig = Rig::new(&home);
    let (later, due) = (
        rig.submit("hook", "later", MINUTE).await,
        rig.submit("hook", "due", Duration::ZERO).await,
    );
    rig.tick();
    assert_eq!(bodies(&rig.delivered.next().await), ["due"]);
    assert_eq!(
        (rig.status(&due).await, rig.status(&later).await),
        (Status::Sending, Status::Pending)
    );
    assert_eq!(
        rig.next_checks.next().await.next_due,
        Some(later.scheduled_at - LEAD.start)
    );
}

#[actix::test]
async fn a_chat_gets_its_next_post_only_when_the_last_is_saved_and_a_failed_one_steps_aside() {
    let home = crate::home();
    let mut rig = Rig::new(&home);
    let first = rig.submit("chat", "first", Duration::ZERO).await;
    rig.submit("chat", "second", Duration::ZERO).await;
    rig.tick();
    let deliver = rig.delivered.next().await;
    assert_eq!(bodies(&deliver), ["first"]);
    rig.settle(&deliver, Next::NextPass(rig.clock.now()));
    let deliver = rig.delivered.next().await;
    assert_eq!(
        (bodies(&deliver), rig.status(&first).await),
        (vec!["second"], Status::Pending)
    );
    rig.settle(&deliver, Next::Published);
    rig.queue.send(AwaitIdle).await.unwrap().unwrap();
    assert!(rig.delivered.is_empty());
    rig.clock.jump(MINUTE);
    rig.tick();
    assert_eq!(bodies(&rig.delivered.next().await), ["first"]);
}

#[actix::test]
async fn a_chats_early_claim_is_recalled_for_a_post_that_must_go_first() {
    let home = crate::home();
    let mut rig = Rig::new(&home);
    let later = rig.submit("chat", "later", MINUTE).await;
    rig.come_close_to(&later);
    let early = rig.delivered.next().await;
    assert_eq!(bodies(&early), ["later"]);

    // However long the steps above took, the claim is now ahead of its time.
    rig.clock.jump_back(MINUTE / 2);
    rig.submit("chat", "sooner", Duration::ZERO).await;
    let recall = rig.delivered.next().await;
    assert!(recall.is_recall && recall.claims.is_empty());
    rig.settle(&early, Next::Due(later.scheduled_at));
    assert_eq!(bodies(&rig.delivered.next().await), ["sooner"]);
    assert_eq!(rig.status(&later).await, Status::Pending);
}

#[actix::test]
async fn a_channel_that_holds_unknown_outcomes_claims_no_post_before_its_time() {
    let home = crate::home();
    let mut settings = settings(URL);
    let careful = format!("kind = 'discord'\nurl = '{URL}'\nunknown_outcome = 'hold'");
    settings
        .channels
        .insert("chat".to_owned(), toml::from_str(&careful).unwrap());
    let mut rig = Rig::with_channels(&home, Arc::new(ak::channels(settings).unwrap()));
    let post = rig.submit("chat", "careful", MINUTE).await;
    rig.come_close_to(&post);
    loop {
        let status = rig.status(&post).await;
        if rig.clock.now() >= post.scheduled_at {
            break;
        }
        assert_eq!(status, Status::Pending);
    }
    rig.tick();
    assert_eq!(bodies(&rig.delivered.next().await), ["careful"]);
}

#[actix::test]
async fn waits_that_were_stored_while_the_clock_was_a_year_ahead_end_when_it_is_right() {
    let home = crate::home();
    let mut wrong = Rig::new(&home);
    for (channel, body) in [
        ("chat", "paused"),
        ("hook", "backing off"),
        ("hook", "aside"),
    ] {
        wrong.submit(channel, body, Duration::ZERO).await;
    }
    wrong.clock.jump(365 * 1440 * MINUTE);
    wrong.tick();
    let now = wrong.clock.now();
    for _ in 0..2 {
        let mut deliver = wrong.delivered.next().await;
        if deliver.claims.len() == 1 {
            let probe = FailedProbe {
                at: now,
                waiting_since: now,
                lone_post: None,
            };
            deliver.pacing.paused_until = now.plus(MINUTE);
            deliver.pacing.outage = Some(judge(None, probe, DEFAULT_PATIENCE, MINUTE).outage);
            wrong.settle(&deliver, Next::Due(deliver.claims[0].due_at));
        } else {
            let aside = deliver.claims.split_off(1);
            wrong.settle(&deliver, Next::Due(now.plus(MINUTE)));
            wrong.settle(
                &Deliver {
                    claims: aside,
                    ..deliver
                },
                Next::NextPass(now),
            );
        }
    }
    wrong.queue.send(Close).await.unwrap().unwrap();

    let mut right = Rig::new(&home);
    right.tick();
    let deliveries = [right.delivered.next().await, right.delivered.next().await];
    let mut claimed: Vec<&str> = deliveries.iter().flat_map(bodies).collect();
    claimed.sort();
    assert_eq!(claimed, ["aside", "backing off", "paused"]);
}

#[actix::test]
async fn large_posts_wait_for_memory_and_hold_up_no_other_lane() {
    let home = crate::home();
    let mut rig = Rig::new(&home);
    // Each of these characters takes six in JSON, so three such posts fill a lane's share.
    let large = rig.post("hook", &"\u{1}".repeat(3 << 20), Duration::ZERO);
    let copies = (0..5)
        .map(|_| NewPost {
            id: PostId::generate(),
            ..large.clone()
        })
        .collect();
    rig.queue.send(SubmitAll(copies)).await.unwrap().unwrap();
    rig.tick();
    let first = rig.delivered.next().await;
    assert_eq!(first.claims.len(), 3);
    rig.submit("chat", "small", Duration::ZERO).await;
    assert_eq!(bodies(&rig.delivered.next().await), ["small"]);
    rig.settle(&first, Next::Published);
    assert_eq!(rig.delivered.next().await.claims.len(), 2);
}

#[actix::test]
async fn a_file_that_several_posts_send_is_held_once() {
    let home = crate::home();
    let mut rig = Rig::new(&home);
    for hook in ["a", "b"] {
        let attachments = vec![Attachment::new("menu.png", "PNG")];
        let draft = Draft {
            webhook_url: Some(format!("{URL}/{hook}")),
            attachments,
            ..Draft::new("discord", "hi")
        };
        rig.queue
            .send(Submit(channels(URL).admit(draft, rig.clock.now()).unwrap()))
            .await
            .unwrap()
            .unwrap();
    }
    rig.tick();
    let [a, b] = [rig.delivered.next().await, rig.delivered.next().await].map(|deliver| {
        deliver.claims[0].content.details.attachments[0]
            .bytes
            .clone()
            .unwrap()
    });
    assert_eq!((&a[..], a.as_ptr()), (&b"PNG"[..], b.as_ptr()));
}

#[actix::test]
async fn one_bad_write_does_not_fail_its_neighbours() {
    let home = crate::home();
    let rig = Rig::new(&home);
    let [a, b] = ["a", "b"].map(|body| rig.post("hook", body, MINUTE));
    let answers = join_all([a.clone(), a, b].map(|post| rig.queue.send(Submit(post)))).await;
    assert_eq!(
        answers
            .into_iter()
            .map(|answer| answer.unwrap().is_ok())
            .collect::<Vec<_>>(),
        [true, false, true]
    );
    assert_eq!(
        rig.queue
            .send(Survey)
            .await
            .unwrap()
            .unwrap()
            .counts
            .pending,
        2
    );
}

#[actix::test]
async fn embedded_an_outcome_that_cannot_be_saved_is_kept_and_nothing_new_starts() {
    let home = crate::home();
    let mut rig = Rig::new(&home);
    let first = rig.submit("chat", "first", Duration::ZERO).await;
    rig.submit("chat", "second", Duration::ZERO).await;
    rig.tick();
    let deliver = rig.delivered.next().await;
    let db = rusqlite::Connection::open(home.path("content/queue.db")).unwrap();
    db.execute_batch(
        "CREATE TRIGGER full BEFORE UPDATE ON posts WHEN NEW.status = 1 BEGIN SELECT RAISE(FAIL, 'full'); END",
    )
    .unwrap();
    rig.settle(&deliver, Next::Published);
    rig.queue.send(AwaitIdle).await.unwrap().unwrap_err();
    assert!(rig.delivered.is_empty());
    db.execute_batch("DROP TRIGGER full").unwrap();
    assert_eq!(bodies(&rig.delivered.next().await), ["second"]);
    assert_eq!(rig.status(&first).await, Status::Published);
}

#[actix::test]
async fn embedded_the_late_writes_of_an_owner_taken_for_dead_are_refused() {
    let home = crate::home();
    let mut rig = Rig::new(&home);
    rig.submit("chat", "hi", Duration::ZERO).await;
    rig.tick();
    let stale = rig.delivered.next().await;
    std::fs::remove_dir_all(home.path("content/owners")).unwrap();
    Rig::new(&home).queue.send(Reap).await.unwrap().unwrap();
    rig.settle(&stale, Next::Published);
    let again = rig.delivered.next().await;
    assert!(again.claims[0].interrupted && again.lease.is_held() && !stale.lease.is_held());
}

#[actix::test]
async fn a_claim_made_under_an_earlier_owner_takes_no_job() {
    let home = crate::home();
    home.write("job.yaml", "name: job\nnodes:\n  a: { value: 1 }\n")
        .json("dag submit job.yaml");
    let rig = Rig::new(&home);
    let claim = |as_owner| {
        rig.queue.send(ClaimJobs {
            limit: 1,
            as_owner: Some(as_owner),
            ..ClaimJobs::default()
        })
    };
    let stale = claim(ak::model::owner::OwnerId::generate())
        .await
        .unwrap()
        .unwrap();
    assert_eq!(stale.jobs.len(), 0);
    assert_eq!(
        claim(stale.lease.owner).await.unwrap().unwrap().jobs.len(),
        1
    );
}
