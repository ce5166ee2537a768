//! The API under 64 clients, and every page and list over a large store.

use std::time::{Duration, Instant, SystemTime};

use ak::outbound::{Limits, Outbound, Reuse};
use futures_util::future::join_all;
use serde_json::{Value, json};
use testkit::{Client, Home, Process};

use crate::sink::{Sink, body, millis};
use crate::stored::{Rows, with_idle_channel};
use crate::usage::{megabytes, seconds};
use crate::{Figures, Workload, home};

pub const WORKLOADS: &[Workload] = &[
    ("http-posts", posts),
    ("http-many", many),
    ("approvals-10k", approvals),
    ("pages", pages),
];

const DIAMOND: &str = "nodes:
  a: { value: 1 }
  b: { needs: a, value: '{{ nodes.a.result + 1 }}' }
  c: { needs: a, value: '{{ nodes.a.result * 2 }}' }
  d: { needs: [b, c], value: '{{ nodes.b.result + nodes.c.result }}' }";

pub fn listening(home: &Home) -> Client {
    home.write("dags/diamond.yaml", DIAMOND)
        .write("dags/ask.yaml", "nodes: { ask: { approval: draft } }");
    let mut command = home.command("content schedule daemon --listen 127.0.0.1:0");
    let daemon = Process::start_logging_to(
        command.env("AK_API_TOKEN", "token"),
        std::fs::File::create(home.path("log")).unwrap(),
    );
    let address = testkit::eventually(|| {
        Some(
            home.read("log")
                .split_once("address=")?
                .1
                .split_once('\n')?
                .0
                .to_owned(),
        )
    });
    Client {
        address,
        token: "token".into(),
        daemon,
    }
}

/// Requests a second, from 64 clients that each wait for an answer before they ask again.
fn rate(site: &Client, path: &str, body: Value, count: usize) -> f64 {
    rate_of(64, site, path, &body, count)
}

pub fn rate_of(clients: usize, site: &Client, path: &str, body: &Value, count: usize) -> f64 {
    let request = http::Request::post(format!("http://{}{path}", site.address))
        .header("authorization", "Bearer token");
    let request = request.body(body.to_string().into()).unwrap();
    actix::System::new().block_on(async {
        let (client, started) = (Outbound::new(&Default::default()).unwrap(), Instant::now());
        let limits = Limits {
            timeout: Duration::from_secs(60),
            max_reply_bytes: 1 << 20,
            reuse: Reuse::Always,
            public_only: false,
        };
        let caller = |first| {
            let (client, request) = (client.clone(), request.clone());
            actix::spawn(async move {
                for _ in (first..count).step_by(clients) {
                    assert!(
                        client
                            .send(request.clone(), limits)
                            .await
                            .unwrap()
                            .response
                            .status()
                            .is_success()
                    );
                }
            })
        };
        for outcome in join_all((0..clients).map(caller)).await {
            outcome.unwrap();
        }
        count as f64 / started.elapsed().as_secs_f64()
    })
}

pub fn posts() -> Figures {
    let post = json!({ "channel": "sink", "body": body(0, 0, 200), "scheduled_at": "2099-01-01T00:00:00Z" });
    let home = with_idle_channel(home());
    vec![(
        "posts/s",
        rate(&listening(&home), "/v1/posts", post, 50_000),
    )]
}

pub fn many() -> Figures {
    let home = home();
    vec![(
        "jobs/s",
        rate(
            &listening(&home),
            "/v1/jobs?wait=true",
            json!({ "dag": "diamond" }),
            6400,
        ),
    )]
}

/// 10,000 jobs that wait for approval.
fn approvals() -> Figures {
    let home = home();
    let site = listening(&home);
    let started = rate(&site, "/v1/jobs", json!({ "dag": "ask" }), 10_000);
    let id = site.get("/v1/jobs?skip=5000")["jobs"][0]["id"].take();
    let ms = |line: &str| 1e3 * seconds(|| home.run(line).succeeded());
    vec![
        ("jobs/s", started),
        ("MB", megabytes(site.daemon.pid(), "VmRSS")),
        ("ms status", ms("status")),
        ("ms approve", ms(&format!("dag approve {id} ask"))),
        ("ms dag list", ms("dag list")),
    ]
}

/// 1,000,000 posts, of which 300,000 have gone out, 300,000 are overdue and 10 are in a channel of their own;
/// 100,000 jobs, of which 10,000 wait; and 100 schedules.
fn pages() -> Figures {
    let (home, sink, now) = (
        home(),
        Sink::new(false, Duration::ZERO),
        millis(SystemTime::now()) as u64,
    );
    home.channel("sink", "webhook", &sink.server.url("/"), "")
        .channel("rare", "webhook", &sink.server.url("/"), "");
    home.configure("channels.stuck = { kind = 'webhook', url = { env = 'UNSET' } }");
    Rows {
        due_ms: &|n| now - 2000 * n as u64,
        ..Rows::overdue(300_000)
    }
    .import(&home);
    Rows {
        channel: "stuck",
        due_ms: &|n| now - 2000 * n as u64,
        ..Rows::overdue(300_000)
    }
    .import(&home);
    Rows {
        due_ms: &|n| now + 3_600_000 + 5000 * n as u64,
        ..Rows::overdue(399_990)
    }
    .import(&home);
    Rows {
        channel: "rare",
        ..Rows::future(10)
    }
    .import(&home);
    home.json("content queue run-pending");
    let site = listening(&home);
    rate(
        &site,
        "/v1/jobs?wait=true",
        json!({ "dag": "diamond" }),
        90_000,
    );
    rate(&site, "/v1/jobs", json!({ "dag": "ask" }), 10_000);
    for n in 0..100 {
        site.call(
            "POST /v1/schedules",
            json!({ "name": format!("s{n}"), "cron": "@daily", "channel": "sink", "body": "hi" }),
            201,
        );
    }

    let id = |path: &str, list: &str| site.get(path)[list][0]["id"].as_str().unwrap().to_owned();
    let post = id("/v1/posts?status=pending", "entries");
    let job = id("/v1/jobs", "jobs");
    let fixed = "/ /metrics /calendar /calendar?channel=rare /calendar?channel=stuck /calendar?status=failed /posts?from=2020-01-01&channel=rare /compose?nonce=1 /channels /schedules /schedules/s1 /jobs /jobs?among=waiting \
        /jobs?among=failed /jobs?among=history /v1/jobs /v1/jobs?history=true /v1/jobs?history=true&name=ask /v1/jobs?name=none /v1/schedules /v1/posts";
    let mut paths: Vec<String> = fixed.split_whitespace().map(str::to_owned).collect();
    paths.extend([
        format!("/posts/{post}"),
        format!("/posts/{post}/edit"),
        format!("/jobs/{job}"),
    ]);
    for status in ["pending", "sending", "published", "failed"] {
        paths.extend(
            ["", "&channel=sink", "&channel=rare", "&channel=stuck"]
                .iter()
                .flat_map(|channel| {
                    ["", "/v1"].map(|root| format!("{root}/posts?status={status}{channel}"))
                }),
        );
    }
    time_pages(&site, paths)
}

/// The median time of all `paths`, and the times of the slowest.
fn time_pages(site: &Client, paths: Vec<String>) -> Figures {
    let time = |path: String| {
        let mut times = [(); 5].map(|()| {
            1e3 * seconds(|| assert_eq!(site.send(&format!("GET {path}"), "", "").0, 200, "{path}"))
        });
        times.sort_by(f64::total_cmp);
        (times[2], path)
    };
    let mut times: Vec<(f64, String)> = paths.into_iter().map(time).collect();
    times.sort_by(|a, b| b.0.total_cmp(&a.0));
    let slowest = times[..4]
        .iter()
        .map(|(ms, path)| (&*format!("ms {path}").leak(), *ms));
    [("ms for the median page", times[times.len() / 2].0)]
        .into_iter()
        .chain(slowest)
        .collect()
}
