//! Channels that are down, posts that only look like it, and a process that runs out of files.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use ak::Service;
use ak::messages::Survey;
use ak::model::config::settings::ChannelSettings;
use ak::model::draft::Draft;
use ak::model::secret::Secret;
use serde_json::json;
use testkit::{Answer, Events, Home, Process, Receiver, closed_port};

use crate::{column, home, home_with, outcomes};

const PASS: &str = "content queue run-pending";

/// A destination that answers `status` until it is mended.
struct Broken {
    receiver: Receiver,
    is_mended: Arc<AtomicBool>,
    /// What got through, in order.
    arrived: Events<String>,
}

impl Broken {
    fn answering(status: u16) -> Self {
        let is_mended = Arc::new(AtomicBool::new(false));
        let arrived = Events::default();
        let (works, log) = (is_mended.clone(), arrived.clone());
        let receiver = Receiver::new(move |hit| {
            if !works.load(Ordering::SeqCst) {
                return Answer::new(status, "down");
            }
            log.push(hit.text());
            Answer::ok()
        });
        Self {
            receiver,
            is_mended,
            arrived,
        }
    }

    fn mend(&self) {
        self.is_mended.store(true, Ordering::SeqCst);
    }
}

fn fails_for(bad: &'static str) -> Receiver {
    Receiver::new(move |hit| {
        if hit.text().starts_with(bad) {
            Answer::new(500, "no")
        } else {
            Answer::ok()
        }
    })
}

/// Makes passes, each a process of its own, until no post is pending.
fn drain(home: &Home) {
    testkit::eventually(|| {
        home.json(PASS);
        (home.counts()["pending"] == 0).then_some(())
    });
}

/// The library on the store of `home`, with a Discord channel at each of these URLs, and alerts to `ops` if it is one.
fn service(home: &Home, channels: &[(&str, String)]) -> Service {
    let mut options = crate::options(home);
    for (name, url) in channels {
        options.settings.channels.insert(
            name.to_string(),
            ChannelSettings::new("discord", Secret::Literal(url.clone())),
        );
    }
    options.settings.alert_channel = channels
        .iter()
        .any(|(name, _)| *name == "ops")
        .then(|| "ops".to_owned());
    Service::start(options).unwrap()
}

async fn pass_after(ak: &Service, minutes: u64) {
    ak.clock.jump(Duration::from_secs(60 * minutes));
    ak.run_pending().await.unwrap();
}

#[actix::test]
async fn an_outage_keeps_a_chats_order_and_an_alert_channel_that_was_down_too_tells_of_it_afterwards()
 {
    let (home, news, ops) = (home(), Broken::answering(503), Broken::answering(500));
    let ak = service(
        &home,
        &[
            ("news", news.receiver.url("/")),
            ("ops", ops.receiver.url("/")),
        ],
    );
    for number in 0..6 {
        ak.schedule(Draft::new("news", number.to_string()))
            .await
            .unwrap();
    }
    for minutes in [0, 1, 2, 3, 15, 15] {
        pass_after(&ak, minutes).await;
    }
    let requests = news.receiver.hits.count();
    pass_after(&ak, 1).await;
    assert_eq!(
        news.receiver.hits.count(),
        requests,
        "the next probe is not due"
    );
    let lanes = ak.queue.send(Survey).await.unwrap().unwrap().lanes;
    assert_eq!(lanes[0].down.as_ref().unwrap().error, "HTTP 503: down");

    news.mend();
    ops.mend();
    for minutes in [15, 0] {
        pass_after(&ak, minutes).await;
    }
    ak.stop().await.unwrap();
    assert_eq!(news.arrived.all(), ["0", "1", "2", "3", "4", "5"]);
    let about_news: Vec<String> = ops
        .arrived
        .all()
        .into_iter()
        .filter(|alert| alert.contains("news"))
        .collect();
    assert_eq!(about_news.len(), 2, "{about_news:?}");
    assert!(
        about_news[0].contains("has been down for 6m") && about_news[1].contains("has recovered"),
        "{about_news:?}"
    );
    assert!(
        home.posts()
            .iter()
            .all(|post| post["status"] == "published" && post["attempts"] == 1)
    );
}

#[actix::test]
async fn after_its_patience_a_channels_due_posts_fail_with_one_alert() {
    let (home, ops) = (home(), Receiver::ok());
    let ak = service(&home, &[("news", closed_port("/")), ("ops", ops.url("/"))]);
    home.channel("news", "discord", &closed_port("/"), "")
        .backlog("news", 0..2100);
    home.json("content publish --channel news --body later --at 2099-01-01T00:00:00Z");
    for minutes in [0, 23 * 60, 59] {
        pass_after(&ak, minutes).await;
    }
    assert_eq!(home.counts()["failed"], 0);
    for minutes in [1, 0] {
        pass_after(&ak, minutes).await;
    }
    ak.stop().await.unwrap();
    assert_eq!(
        home.counts(),
        json!({ "pending": 1, "sending": 0, "published": 2, "failed": 2100 })
    );
    assert!(
        ops.texts()[1].contains("longer than its patience of 1d 0h: cannot connect"),
        "{:?}",
        ops.texts()
    );
}

#[test]
fn two_daemons_and_a_restart_share_what_is_known_of_an_outage() {
    let broken = Broken::answering(500);
    let home = home_with("webhook", &broken.receiver, "");
    let ids = ["one", "two"].map(|body| home.queue("news", body));
    let first = home.daemon("--poll-interval 3600");
    first.wait_for_lines(2, "will retry");
    first.stop();

    let healthy = Receiver::ok();
    home.channel("other", "webhook", &healthy.url("/"), "");
    let _daemons = [
        home.daemon("--poll-interval 3600"),
        home.daemon("--poll-interval 3600"),
    ];
    home.queue("news", "three");
    home.queue("other", "through");
    healthy.wait_for(1);
    let post = home.show(&ids[0]);
    assert_eq!(
        (&post["waits_for"], &post["attempts"]),
        (&json!("channel_down"), &json!(0))
    );
    assert_eq!(post["channel_down"]["error"], "HTTP 500: down");
    assert_eq!(broken.receiver.hits.count(), 2);

    // A post that is wanted now has its attempt, and one that gets through ends the outage.
    broken.mend();
    home.json("content publish --channel news --body now");
    broken
        .arrived
        .wait_until("the backlog", |arrived| arrived.len() == 4);
}

#[test]
fn a_daemon_probes_by_itself_and_a_post_that_is_wanted_now_still_fails_honestly() {
    let broken = Broken::answering(503);
    let home = home_with("discord", &broken.receiver, "");
    home.queue("news", "waiting");
    let daemon = home.daemon("--poll-interval 1");
    daemon.wait_for("channel down");
    home.run("content publish --channel news --body now")
        .failed(1, "HTTP 503");
    broken.mend();
    daemon.wait_for("channel recovered");
    assert_eq!(broken.arrived.all(), ["waiting"]);
}

#[test]
fn posts_that_always_get_a_500_block_no_other_and_fail() {
    for kind in ["discord", "webhook"] {
        let receiver = fails_for("bad");
        let home = home_with(kind, &receiver, "");
        home.backlog("news", ["bad", "bad too", "a", "b", "c"]);
        drain(&home);
        assert_eq!(
            column(&home.posts(), "status"),
            json!(["failed", "failed", "published", "published", "published"])
        );
        assert_eq!(column(&home.posts(), "attempts"), json!([3, 3, 1, 1, 1]));
    }
}

#[test]
fn a_run_of_bad_posts_delays_a_good_one_by_a_single_probe() {
    let receiver = fails_for("bad");
    let home = home_with("discord", &receiver, "");
    home.backlog(
        "news",
        ["bad 1", "bad 2", "bad 3", "bad 4", "bad 5", "good"],
    );
    home.json(PASS);
    home.json(PASS);
    assert_eq!(receiver.texts()[..3], ["bad 1", "bad 1", "good"]);
}

#[test]
fn a_post_that_comes_after_a_lone_bad_one_does_not_wait_for_a_probe() {
    let receiver = fails_for("bad");
    let home = home_with("discord", &receiver, "");
    let bad = home.queue("news", "bad");
    let daemon = home.daemon("--poll-interval 3600");
    daemon.wait_for("channel down");
    home.queue("news", "good");
    daemon.wait_for("channel recovered");
    daemon.stop();
    assert_eq!(receiver.texts(), ["bad", "bad", "good"]);
    assert_eq!(home.show(&bad)["attempts"], 1);
}

#[test]
fn an_own_url_max_attempts_alone_and_no_patience_count_every_error() {
    let (home, dead) = (home(), closed_port("/"));
    home.channel("counted", "discord", &dead, "max_attempts = 3")
        .channel("impatient", "discord", &dead, "patience = '0s'")
        .channel(
            "patient",
            "discord",
            &dead,
            "max_attempts = 3\npatience = '1h'",
        );
    home.json(&format!(
        "content publish --channel discord --webhook-url {dead} --body hi --at now"
    ));
    for channel in ["counted", "impatient", "patient"] {
        home.queue(channel, "hi");
    }
    for _ in 0..3 {
        home.json(PASS);
    }
    assert_eq!(
        column(&home.posts(), "status"),
        json!(["failed", "failed", "failed", "pending"])
    );
    assert_eq!(column(&home.posts(), "attempts"), json!([3, 3, 3, 0]));
}

#[test]
fn a_low_limit_on_open_files_costs_no_attempt() {
    let receiver = Receiver::new(|_| Answer::ok().after(Duration::from_millis(20)));
    let home = home();
    for channel in ["a", "b", "c", "d"] {
        home.channel(channel, "webhook", &receiver.url("/"), "max_attempts = 1")
            .backlog(channel, 0..40);
    }
    let pass = home.command(PASS);
    let mut limited = std::process::Command::new("sh");
    limited
        .args(["-c", "ulimit -n 80 && exec \"$@\"", "sh"])
        .arg(pass.get_program())
        .args(pass.get_args());
    limited.env_clear().envs(
        pass.get_envs()
            .filter_map(|(name, value)| Some((name, value?))),
    );
    Process::start(&mut limited).wait().succeeded();
    assert_eq!(home.counts()["published"], 160);
}

#[cfg(target_os = "linux")]
#[test]
fn embedded_a_daemon_with_no_file_to_spare_waits_and_then_sends() {
    use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

    let receiver = Receiver::https();
    let home = home();
    home.write("ca.pem", receiver.ca.as_ref().unwrap());
    let url = receiver.url("/").replace("127.0.0.1", "localhost");
    let daemon = Process::start(
        home.command("content schedule daemon")
            .env("SSL_CERT_FILE", "ca.pem"),
    );
    // The pass lock's file is open from here on, because this post's reply never comes.
    let hung = Receiver::script([Answer::hang()]);
    home.json(&format!(
        "content publish --channel webhook --webhook-url {} --body hi --at now",
        hung.url("/")
    ));
    hung.wait_for(1);
    let pid = Pid::from_raw(daemon.pid() as i32);
    let maximum = getrlimit(Resource::Nofile).maximum;
    let usual = prlimit(
        pid,
        Resource::Nofile,
        Rlimit {
            current: Some(3),
            maximum,
        },
    )
    .unwrap();

    let post = home.json(&format!(
        "content publish --channel webhook --webhook-url {url} --body hi --at now"
    ));
    daemon.wait_for_lines(4, "run out of files");
    prlimit(pid, Resource::Nofile, usual).unwrap();
    daemon.wait_for("published");
    let story = testkit::eventually(|| {
        Some(home.show(post["id"].as_str().unwrap())).filter(|story| story["status"] == "published")
    });
    assert_eq!(
        (outcomes(&story), &story["attempts"]),
        (json!(["delivered"]), &json!(1))
    );
}

#[test]
fn the_log_names_the_status_behind_an_unknown_outcome() {
    let receiver = Receiver::script([Answer::new(502, "")]);
    let home = home_with("discord", &receiver, "");
    home.queue("news", "hi");
    let line = home.daemon("").wait_for("outcome unknown");
    assert!(line.contains("status=502"), "{line}");
}
