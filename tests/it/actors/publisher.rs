use std::sync::Arc;
use std::time::Duration;

use actix::prelude::*;
use ak::PublisherActor;
use ak::host;
use ak::messages::{Deliver, Settled, WindDown};
use ak::model::channel::keys::Setup;
use ak::model::channel::kind::{CHAT, DriverHandle, Kind, Profile};
use ak::model::channel::{Channels, Target};
use ak::model::delivery::lane::{Claim, LaneId, Next, Pacing, Settlement};
use ak::model::owner::{Lease, OwnerId};
use ak::model::post::Outcome;
use ak::model::secret::{Schemes, SecretError};
use ak::model::time::clock::{Clock, Moment};
use ak::outbound::Outbound;
use ak::publisher::driver::over_http::{self, Endpoint};
use ak::publisher::driver::{self, Driver, Message, Step, Unsendable, Verdict};
use bytes::Bytes;
use testkit::{Answer, Receiver};
use tokio::io::AsyncReadExt;

use super::{Probe, channels, claim, probe, settings};

/// Hands a new publisher `count` posts for `channel`.
fn deliver(
    receiver: &Receiver,
    channel: &str,
    count: i64,
    lease: Lease,
) -> (Addr<PublisherActor>, Probe<Settled>) {
    deliver_through(channels(&receiver.url("/")), channel, count, lease)
}

fn deliver_through(
    channels: Arc<Channels>,
    channel: &str,
    count: i64,
    lease: Lease,
) -> (Addr<PublisherActor>, Probe<Settled>) {
    let (publisher, settled) = start(&channels, Clock::default());
    publisher.do_send(Deliver {
        claims: (0..count).map(claim).collect(),
        ..empty_delivery(&channels, channel, lease)
    });
    (publisher, settled)
}

fn start(channels: &Arc<Channels>, clock: Clock) -> (Addr<PublisherActor>, Probe<Settled>) {
    let (queue, settled) = probe();
    let outbound = Outbound::new(&channels.settings).unwrap();
    let publisher = PublisherActor::new(clock, channels.clone(), outbound, queue).start();
    (publisher, settled)
}

fn empty_delivery(channels: &Channels, channel: &str, lease: Lease) -> Deliver {
    let target = Target {
        channel: channel.into(),
        url: None,
    };
    Deliver {
        lane: LaneId(1),
        lease,
        destination: Arc::new(channels.resolve(&target).unwrap()),
        pacing: Pacing::default(),
        memory: Default::default(),
        is_up_to_date: true,
        poll_interval: Duration::from_secs(60),
        claims: Vec::new(),
        unreadable: Default::default(),
        is_recall: false,
    }
}

async fn collect(settled: &mut Probe<Settled>, count: usize) -> (Vec<Settlement>, Pacing) {
    let (mut settlements, mut pacing) = (Vec::new(), Pacing::default());
    while settlements.len() < count {
        for report in settled.next().await.0 {
            settlements.extend(report.settlements);
            pacing = report.pacing;
        }
    }
    (settlements, pacing)
}

fn outcomes(settlements: &[Settlement]) -> Vec<Option<Outcome>> {
    settlements
        .iter()
        .map(|settlement| settlement.attempt.as_ref().map(|attempt| attempt.outcome))
        .collect()
}

#[actix::test]
async fn every_claim_comes_back_settled() {
    let receiver = Receiver::ok();
    let (_publisher, mut settled) = deliver(&receiver, "hook", 200, Lease::new(OwnerId(1)));
    assert!(
        collect(&mut settled, 200)
            .await
            .0
            .iter()
            .all(|settlement| settlement.next == Next::Published)
    );
    assert_eq!(receiver.hits.count(), 200);
}

#[actix::test]
async fn an_early_claim_opens_a_connection_but_sends_nothing_and_comes_back_when_recalled() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let channels = channels(&format!("http://{}/", listener.local_addr().unwrap()));
    let clock = Clock::default();
    let due_at = clock.now().plus(Duration::from_secs(600));
    let (publisher, mut settled) = start(&channels, clock);
    let lease = Lease::new(OwnerId(1));
    publisher.do_send(Deliver {
        claims: vec![Claim {
            scheduled_at: due_at,
            due_at,
            ..claim(0)
        }],
        ..empty_delivery(&channels, "chat", lease.clone())
    });
    let (mut spare, _) = tokio::time::timeout(testkit::PATIENCE, listener.accept())
        .await
        .expect("a connection is opened")
        .unwrap();

    publisher.do_send(Deliver {
        is_recall: true,
        ..empty_delivery(&channels, "chat", lease)
    });
    let (settlements, _) = collect(&mut settled, 1).await;
    assert_eq!(outcomes(&settlements), [None]);
    assert_eq!(settlements[0].next, Next::Due(due_at));

    // Nothing has used the connection, so it is closed.
    let mut received = Vec::new();
    tokio::time::timeout(testkit::PATIENCE, spare.read_to_end(&mut received))
        .await
        .expect("the connection is closed")
        .unwrap();
    assert_eq!(received, b"");
}

#[actix::test]
async fn each_way_of_asking_for_a_pause_hands_the_rest_back_unsent() {
    let later = std::time::SystemTime::now() + Duration::from_secs(600);
    let epoch = later
        .duration_since(std::time::UNIX_EPOCH)
        .unwrap()
        .as_secs();
    let spent = || Answer::ok().header("x-ratelimit-remaining", 0);
    let answers = [
        (
            Answer::new(429, r#"{"retry_after":600.5}"#).header("x-ratelimit-reset-after", 1),
            Outcome::RateLimited,
        ),
        (
            Answer::new(429, "<html>").header("retry-after", httpdate::fmt_http_date(later)),
            Outcome::RateLimited,
        ),
        (
            Answer::new(503, "").header("retry-after", 600),
            Outcome::Failed,
        ),
        (
            spent().header("x-ratelimit-reset-after", 600.5),
            Outcome::Delivered,
        ),
        (
            spent().header("x-ratelimit-reset", epoch),
            Outcome::Delivered,
        ),
    ];
    for (answer, outcome) in answers {
        let receiver = Receiver::script([answer]);
        let (_publisher, mut settled) = deliver(&receiver, "chat", 3, Lease::new(OwnerId(1)));
        let (settlements, pacing) = collect(&mut settled, 3).await;
        assert_eq!(outcomes(&settlements), [Some(outcome), None, None]);
        assert!((500..602).contains(&pacing.paused_until.after(Clock::default().now()).as_secs()));
    }
}

#[actix::test]
async fn nothing_leaves_under_a_lost_lease() {
    let (receiver, lease) = (Receiver::ok(), Lease::new(OwnerId(1)));
    lease.revoke();
    let (_publisher, mut settled) = deliver(&receiver, "hook", 2, lease);
    assert_eq!(outcomes(&collect(&mut settled, 2).await.0), [None, None]);
}

#[actix::test]
async fn winding_down_cuts_off_what_is_under_way_and_hands_back_the_rest() {
    let receiver = Receiver::script([Answer::hang()]);
    let (publisher, mut settled) = deliver(&receiver, "chat", 2, Lease::new(OwnerId(1)));
    let hits = receiver.hits.clone();
    let arrival = move || hits.wait_until("a request", |hits| !hits.is_empty());
    tokio::task::spawn_blocking(arrival).await.unwrap();
    publisher
        .send(WindDown {
            grace: Duration::ZERO,
        })
        .await
        .unwrap();
    let (settlements, _) = collect(&mut settled, 2).await;
    assert_eq!(outcomes(&settlements), [None, Some(Outcome::Unknown)]);
    assert!(
        settlements
            .iter()
            .all(|settlement| settlement.progress.attempts == 0)
    );
}

/// Panics as it builds the request of the post "0", and as it reads any reply.
#[derive(Debug)]
struct Buggy;

impl Kind for Buggy {
    fn profile(&self) -> &'static Profile {
        &Profile {
            name: "discord",
            limit: 2000,
            ..CHAT
        }
    }

    fn open(&self, setup: &Setup) -> Result<DriverHandle, SecretError> {
        Ok(BuggyDriver(Endpoint::new(setup)?).into())
    }
}

struct BuggyDriver(Endpoint);

impl Driver for BuggyDriver {
    type Prepared = http::Request<Bytes>;

    fn prepare(&self, message: &Message<'_>) -> Result<Self::Prepared, Unsendable> {
        assert!(message.text != "0", "a bug in building");
        Ok(self.0.post().body(Bytes::new())?)
    }

    async fn send(&self, request: Self::Prepared, step: &Step) -> driver::Answer {
        over_http::send(request, step, |_| panic!("a bug in reading")).await
    }
}

#[actix::test]
async fn a_panic_in_a_kind_fails_at_most_its_own_post() {
    let receiver = Receiver::ok();
    let mut settings = settings(&receiver.url("/"));
    settings.channels.remove("hook");
    let channels = Arc::new(Channels::new(settings, &[&Buggy], host::reveal).unwrap());
    let (_publisher, mut settled) = deliver_through(channels, "chat", 2, Lease::new(OwnerId(1)));
    let (settlements, _) = collect(&mut settled, 2).await;
    assert_eq!(
        [settlements[0].next, settlements[1].next],
        [Next::Failed, Next::Published]
    );
    assert!(
        settlements[0]
            .error
            .as_ref()
            .unwrap()
            .contains("a bug in building")
    );
    assert!(
        settlements[1]
            .attempt
            .as_ref()
            .unwrap()
            .reply
            .contains("a bug in reading")
    );
}

/// A kind with no HTTP in it. Its driver answers by the post's text.
#[derive(Debug)]
struct Pager;

impl Kind for Pager {
    fn profile(&self) -> &'static Profile {
        &Profile {
            name: "discord",
            limit: 10,
            schemes: Schemes {
                names: &["pager"],
                problem: "it must start with pager://",
            },
            ..CHAT
        }
    }

    fn open(&self, _: &Setup) -> Result<DriverHandle, SecretError> {
        Ok(Pager.into())
    }
}

impl Driver for Pager {
    type Prepared = String;

    fn prepare(&self, message: &Message<'_>) -> Result<String, Unsendable> {
        Ok(message.text.to_owned())
    }

    async fn send(&self, text: String, _: &Step) -> driver::Answer {
        let verdict = match text.as_str() {
            "0" => Verdict::Down(driver::Down::ServerError),
            "1" => Verdict::Done(None),
            "2" => Verdict::Rejected,
            _ => panic!("a bug in sending"),
        };
        driver::Answer::new(verdict, text)
    }
}

#[actix::test]
async fn the_rules_of_a_lane_hold_for_a_driver_without_http() {
    let mut settings = settings("pager://me:password@service.invalid/7");
    settings.channels.remove("hook");
    let channels = Arc::new(Channels::new(settings, &[&Pager], host::reveal).unwrap());
    let (target, _) = channels.target("chat", None).unwrap();
    let shown = channels.resolve(&target).unwrap().url.to_string();
    assert_eq!(shown, "pager://service.invalid/[redacted]");

    let (_publisher, mut settled) = deliver_through(channels, "chat", 4, Lease::new(OwnerId(1)));
    let (settlements, pacing) = collect(&mut settled, 4).await;
    let wanted = [
        Outcome::Failed,
        Outcome::Delivered,
        Outcome::Failed,
        Outcome::Unknown,
    ];
    assert_eq!(outcomes(&settlements), wanted.map(Some));
    // The second post got through, so the first one's error was its own.
    assert!(settlements[0].progress.is_at_fault && pacing.outage.is_none());
    assert_eq!(settlements[2].next, Next::Failed);
}
