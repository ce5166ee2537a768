//! What must hold although daemons write at the same time. A distant database makes their transactions overlap.

use std::collections::HashSet;
use std::time::Duration;

use serde_json::{Value, json};
use testkit::{Client, Home, Postgres, Receiver, Relay, eventually};

use super::{machine, with_postgres};

struct Cluster {
    sites: [Client; 3],
    homes: [Home; 3],
    _relay: Relay,
}

impl Cluster {
    fn start(server: &Postgres, url: &str, receiver: &Receiver, channels: usize) -> Self {
        let relay = Relay::distant(server.port, Duration::from_millis(2));
        let homes = [(); 3].map(|()| machine(Some(&relay.route(url)), receiver));
        for home in &homes {
            for number in 0..channels {
                home.channel(
                    &format!("c{number}"),
                    "discord",
                    &receiver.url(&format!("/{number}")),
                    "",
                );
            }
        }
        Self {
            sites: homes.each_ref().map(Client::start),
            homes,
            _relay: relay,
        }
    }

    /// Runs `work` against all daemons at once.
    fn on_each<T: Send>(&self, work: impl Fn(usize, &Client) -> T + Sync) -> Vec<T> {
        let work = &work;
        std::thread::scope(|scope| {
            let sites = self.sites.iter().enumerate();
            let threads: Vec<_> = sites
                .map(|(number, site)| scope.spawn(move || work(number, site)))
                .collect();
            threads
                .into_iter()
                .map(|thread| thread.join().unwrap())
                .collect()
        })
    }
}

fn queue(site: &Client, path: &str, body: &Value) -> Value {
    let (status, reply) = site.send(&format!("POST {path}"), "", &body.to_string());
    assert!(matches!(status, 200 | 201), "{reply}");
    serde_json::from_str(&reply).unwrap()
}

#[test]
fn daemons_that_get_the_same_keys_for_new_channels_at_once_make_one_post_of_each() {
    with_postgres(|server, url| {
        const CHANNELS: usize = 10;
        const KEYS: usize = 40;
        let receiver = Receiver::ok();
        let cluster = Cluster::start(server, &url, &receiver, CHANNELS);
        let ids = cluster.on_each(|_, site| {
            let post = |key: usize| json!({ "channel": format!("c{}", key % CHANNELS), "body": format!("p{key}"), "key": format!("k{key}") });
            (0..KEYS).map(|key| queue(site, "/v1/posts", &post(key))["id"].take()).collect::<Vec<_>>()
        });
        assert!(ids[0] == ids[1] && ids[1] == ids[2]);
        eventually(|| (cluster.homes[0].counts()["published"] == KEYS).then_some(()));
        assert_eq!(cluster.homes[0].posts().len(), KEYS);
        assert_eq!(receiver.hits.count(), KEYS);
    });
}

#[test]
fn batches_that_cross_in_their_channels_all_go_out_once_and_in_order() {
    with_postgres(|server, url| {
        const CHANNELS: usize = 6;
        const BATCHES: usize = 15;
        let receiver = Receiver::ok();
        let cluster = Cluster::start(server, &url, &receiver, CHANNELS);
        cluster.on_each(|sender, site| {
            let mut random = fastrand::Rng::with_seed(sender as u64);
            for batch in 0..BATCHES {
                let post = |channel| json!({ "channel": format!("c{channel}"), "body": format!("{channel} {sender} {batch:02}") });
                let mut posts: Vec<Value> = (0..CHANNELS).map(post).collect();
                random.shuffle(&mut posts);
                queue(site, "/v1/posts/batch", &json!(posts));
            }
        });
        // The poll is an hour away, so a lane whose summary had missed a post would keep that back.
        let total = 3 * BATCHES * CHANNELS;
        eventually(|| (cluster.homes[0].counts()["published"] == total).then_some(()));
        let texts = receiver.texts();
        assert_eq!(
            [texts.len(), HashSet::<&String>::from_iter(&texts).len()],
            [total; 2]
        );
        for channel in 0..CHANNELS {
            for sender in 0..3 {
                let prefix = format!("{channel} {sender} ");
                assert!(
                    texts
                        .iter()
                        .filter(|text| text.starts_with(&prefix))
                        .is_sorted(),
                    "{texts:?}"
                );
            }
        }
        assert_eq!(
            server.sql(&url, "SELECT sum(pending) FROM ak.lanes").trim(),
            "0"
        );
    });
}

#[test]
fn a_writer_that_is_stuck_on_one_lane_holds_up_no_other() {
    with_postgres(|server, url| {
        let receiver = Receiver::ok();
        let cluster = Cluster::start(server, &url, &receiver, 2);
        let site = &cluster.sites[0];
        queue(
            site,
            "/v1/posts",
            &json!({ "channel": "c0", "body": "later", "at": "in 1h" }),
        );
        queue(
            site,
            "/v1/posts",
            &json!({ "channel": "c1", "body": "first" }),
        );
        for site in &cluster.sites {
            eventually(|| (site.get("/v1/status")["counts"]["published"] == 1).then_some(()));
        }
        // This does what a daemon does in the middle of a round, and ends once the other lane has had its post.
        let stuck_round = "BEGIN; SELECT pg_advisory_xact_lock_shared(1634428002);
            SELECT 1 FROM ak.lanes WHERE channel = 'c0' FOR UPDATE;
            DO $$ BEGIN
                WHILE (SELECT published FROM ak.lanes WHERE channel = 'c1') < 2 LOOP PERFORM pg_sleep(0.01); END LOOP;
            END $$; COMMIT";
        std::thread::scope(|scope| {
            scope.spawn(|| server.sql(&url, stuck_round));
            let sleepers = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()";
            eventually(|| (server.sql(&url, sleepers).trim() == "1").then_some(()));
            queue(
                site,
                "/v1/posts",
                &json!({ "channel": "c1", "body": "second" }),
            );
        });
        assert_eq!(receiver.texts(), ["first", "second"]);
    });
}
