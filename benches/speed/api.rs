//! 64 HTTP clients, each waiting for its answer before it asks again.

use std::time::{Duration, Instant};

use ak::outbound::{Limits, Outbound};
use futures_util::future::join_all;
use serde_json::{Value, json};
use testkit::Process;

use crate::sink::body;
use crate::{Figures, Workload, home};

pub const WORKLOADS: &[Workload] = &[
    ("http-posts", || {
        ask(
            "/v1/posts",
            json!({ "channel": "sink", "body": body(0, 0, 200), "scheduled_at": "2099-01-01T00:00:00Z" }),
            800,
        )
    }),
    ("http-many", || ask("/v1/jobs?wait=true", json!({ "dag": "diamond" }), 100)),
];

const DIAMOND: &str = "nodes:
  a: { value: 1 }
  b: { needs: a, value: '{{ nodes.a.result + 1 }}' }
  c: { needs: a, value: '{{ nodes.a.result * 2 }}' }
  d: { needs: [b, c], value: '{{ nodes.b.result + nodes.c.result }}' }";

fn ask(path: &str, body: Value, each: usize) -> Figures {
    let home = home();
    home.channel("sink", "webhook", &testkit::closed_port("/"), "").write("dags/diamond.yaml", DIAMOND);
    let mut command = home.command("content schedule daemon --listen 127.0.0.1:0");
    let _daemon = Process::start_logging_to(
        command.env("AK_API_TOKEN", "token"),
        std::fs::File::create(home.path("log")).unwrap(),
    );
    let address =
        testkit::eventually(|| Some(home.read("log").split_once("address=")?.1.split_once('\n')?.0.to_owned()));
    let request = http::Request::post(format!("http://{address}{path}"))
        .header("authorization", "Bearer token")
        .body(body.to_string().into())
        .unwrap();
    actix::System::new().block_on(async {
        let (client, started) = (Outbound::new(&Default::default()).unwrap(), Instant::now());
        let limits = Limits {
            timeout: Duration::from_secs(60),
            max_reply_bytes: 1 << 20,
            reuse_connection: true,
            public_only: false,
        };
        let caller = async |_| {
            for _ in 0..each {
                assert!(client.send(request.clone(), limits).await.unwrap().response.status().is_success());
            }
        };
        join_all((0..64).map(caller)).await;
        vec![("requests/s", (64 * each) as f64 / started.elapsed().as_secs_f64())]
    })
}
