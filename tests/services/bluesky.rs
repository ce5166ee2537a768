//! Bluesky's own server, the PDS.

use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use testkit::{Answer, Hit, Home, Process, Receiver};

use crate::{exchange, free_port, get_json, home, installed, program};

const PUBLISH: &str = "content publish --channel sky";
const PIXEL: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

/// What happens to the next `putRecord` on its way.
enum Mishap {
    AnswerIsLost,
    TokenHasExpired,
}

/// A server with the channel `sky`, which leads to it through a proxy that keeps the requests.
struct Sky {
    home: Home,
    port: u16,
    proxy: Receiver,
    mishap: Arc<Mutex<Option<Mishap>>>,
    _server: Process,
}

impl Sky {
    fn start() -> Self {
        let (home, port) = (home(), free_port());
        home.write("pds.mts", include_str!("pds.ts"));
        std::os::unix::fs::symlink(installed().join("node_modules"), home.path("node_modules"))
            .unwrap();
        let mut node = program("node");
        node.args(["pds.mts", &port.to_string(), &free_port().to_string()])
            .env("TMPDIR", home.path(""))
            .current_dir(home.path(""));
        let server = Process::start(&mut node);
        server
            .log
            .wait_until("the PDS", |lines| lines.iter().any(|line| line == "ready"));

        let mishap = Arc::<Mutex<Option<Mishap>>>::default();
        let next_mishap = mishap.clone();
        let proxy = Receiver::new(move |hit| {
            let is_put = hit.uri.path().ends_with("putRecord");
            match next_mishap.lock().unwrap().take_if(|_| is_put) {
                None => forward(hit, port),
                Some(Mishap::TokenHasExpired) => {
                    Answer::json(400, json!({ "error": "ExpiredToken" }))
                }
                Some(Mishap::AnswerIsLost) => {
                    forward(hit, port);
                    Answer::reset()
                }
            }
        });
        home.channel(
            "sky",
            "bluesky",
            &proxy.url(""),
            "handle = 'ann.test'\ntoken = 's3cr3t-password'",
        );
        Self {
            home,
            port,
            proxy,
            mishap,
            _server: server,
        }
    }

    /// The account's posts, oldest first.
    fn posts(&self) -> Vec<Value> {
        let path = "/xrpc/com.atproto.repo.listRecords?repo=ann.test&collection=app.bsky.feed.post&reverse=true";
        serde_json::from_value(get_json(self.port, path)["records"].take()).unwrap()
    }

    fn calls_of(&self, name: &str) -> usize {
        self.proxy
            .hits
            .all()
            .iter()
            .filter(|hit| hit.uri.path().ends_with(name))
            .count()
    }

    fn links_mentions_and_tags_cover_their_bytes(&self) {
        let link = "https://127.0.0.1:1/a/path/that/is/far/too/long/to/be/shown_(whole)";
        let body = format!(
            "Grüße 👋 @bob.test, @nobody.test (see {link}). #Straße #1 [up](#top) «https://127.0.0.1:1/q»"
        );
        self.home
            .json(&format!("{PUBLISH} --language de --body '{body}'"));
        let record = self.posts().pop().unwrap()["value"].take();
        let text = record["text"].as_str().unwrap();
        let facet = |facet: &Value| {
            let [start, end] = ["byteStart", "byteEnd"]
                .map(|name| facet["index"][name].as_u64().unwrap() as usize);
            let feature = &facet["features"][0];
            json!([
                &text[start..end],
                feature
                    .get("did")
                    .or(feature.get("uri"))
                    .or(feature.get("tag"))
            ])
        };
        let facets: Value = record["facets"]
            .as_array()
            .unwrap()
            .iter()
            .map(facet)
            .collect();
        let bob = get_json(
            self.port,
            "/xrpc/com.atproto.identity.resolveHandle?handle=bob.test",
        );
        let shown_link = "127.0.0.1:1/a/path/that/is/far/too/long…";
        assert_eq!(
            facets,
            json!([
                ["@bob.test", bob["did"]],
                [shown_link, link],
                ["#Straße", "Straße"],
                ["127.0.0.1:1/q", "https://127.0.0.1:1/q"]
            ])
        );
        assert_eq!(record["langs"], json!(["de"]));
    }

    fn long_text_becomes_a_thread_that_is_retracted_whole(&self) {
        let before = self.posts().len();
        self.home
            .write("body", "Wort ".repeat(100) + &"👨‍👩‍👧‍👦".repeat(200));
        let post = self.home.json(&format!(
            "{PUBLISH} --title Lang --body-file body --overflow split"
        ));
        let thread = self.posts().split_off(before);
        let reference = |post: &Value| json!({ "uri": post["uri"], "cid": post["cid"] });
        assert!(thread.len() > 3);
        for pair in thread.windows(2) {
            assert_eq!(
                pair[1]["value"]["reply"],
                json!({ "root": reference(&thread[0]), "parent": reference(&pair[0]) })
            );
        }
        let text: String = thread
            .iter()
            .map(|post| post["value"]["text"].as_str().unwrap())
            .collect();
        assert_eq!(
            [text.matches("Wort").count(), text.matches('👨').count()],
            [100, 200]
        );
        self.home
            .json(&format!("content queue retract {}", post["id"]));
        assert_eq!(self.posts().len(), before);
    }

    fn a_lone_link_gets_a_card_only_if_its_address_is_allowed(&self) {
        let page = "<title>Plain</title><meta property=og:title content='Tea &amp; cake'><meta property=og:image content=/pixel>";
        let site = Receiver::new(move |hit| match hit.uri.path() {
            "/short" => Answer::new(301, "").header("location", "/page"),
            "/page" => Answer::new(200, page).header("content-type", "text/html"),
            _ => Answer::new(200, BASE64_STANDARD.decode(PIXEL).unwrap())
                .header("content-type", "image/png"),
        });
        let publish = format!("{PUBLISH} --body 'Read {}'", site.url("/short"));
        self.home.json(&publish);
        assert!(self.posts().pop().unwrap()["value"]["embed"].is_null() && site.hits.count() == 0);

        self.home
            .configure("allow_addresses = ['127.0.0.1/32']")
            .json(&publish);
        let card = self.posts().pop().unwrap()["value"]["embed"]["external"].take();
        assert_eq!(
            [&card["uri"], &card["title"], &card["thumb"]["mimeType"]],
            [site.url("/short").as_str(), "Tea & cake", "image/png"]
        );
    }

    fn a_resend_leaves_one_post(&self) {
        let before = self.posts().len();
        *self.mishap.lock().unwrap() = Some(Mishap::AnswerIsLost);
        let id = self.home.queue("sky", "once");
        for _ in 0..2 {
            self.home.json("content queue run-pending");
        }
        let history = self.home.show(&id)["history"].take();
        assert_eq!(
            [&history[0]["outcome"], &history[1]["outcome"]],
            ["unknown", "delivered"]
        );
        assert_eq!(self.posts().len(), before + 1);
    }

    fn an_expired_token_is_refreshed_and_costs_no_attempt(&self) {
        // A token that has only just been issued would not be refreshed.
        let make_old =
            r#"UPDATE lanes SET state = replace(state, '"issuedAt":"20', '"issuedAt":"19')"#;
        if self
            .home
            .sql_on_postgres(&make_old.replace("lanes", "ak.lanes"))
            .is_none()
        {
            rusqlite::Connection::open(self.home.path("content/queue.db"))
                .unwrap()
                .execute(make_old, [])
                .unwrap();
        }
        *self.mishap.lock().unwrap() = Some(Mishap::TokenHasExpired);
        let post = self.home.json(&format!("{PUBLISH} --body again"));
        assert_eq!(self.home.show(post["id"].as_str().unwrap())["attempts"], 1);
        assert_eq!(self.calls_of("refreshSession"), 1);
    }

    fn a_wrong_password_is_tried_once(&self) {
        let logins = self.calls_of("createSession");
        self.home.write(
            "ak.toml",
            self.home.read("ak.toml").replace("s3cr3t", "wr0ng"),
        );
        self.home.backlog("sky", ["one", "two", "three"]);
        self.home.run("content queue run-pending");
        assert_eq!(self.home.counts()["failed"], 3);
        assert_eq!(self.calls_of("createSession"), logins + 1);
    }
}

fn forward(hit: &Hit, port: u16) -> Answer {
    let mut headers = String::new();
    for name in ["authorization", "content-type"] {
        if !hit.header(name).is_empty() {
            headers += &format!("{name}: {}\r\n", hit.header(name));
        }
    }
    let (status, body) = exchange(
        port,
        &format!("{} {}", hit.method, hit.uri),
        &headers,
        &hit.body,
    );
    Answer::new(status, body)
}

/// The server takes seconds to start, so these share one.
#[test]
fn an_account_posts_through_one_login() {
    let sky = Sky::start();
    sky.links_mentions_and_tags_cover_their_bytes();
    sky.long_text_becomes_a_thread_that_is_retracted_whole();
    sky.a_lone_link_gets_a_card_only_if_its_address_is_allowed();
    sky.a_resend_leaves_one_post();
    sky.an_expired_token_is_refreshed_and_costs_no_attempt();
    assert_eq!(sky.calls_of("createSession"), 1);
    sky.a_wrong_password_is_tried_once();
}
