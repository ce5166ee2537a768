//! `unseen` nodes over feeds: scopes, failed posts, and stores from version 0.1.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use ak::model::post::fingerprint;
use rusqlite::params;
use serde_json::{Value, json};
use testkit::{Answer, Home, Receiver};

use super::feeds::rss;
use super::id;

const FETCH: &str = r#"
name: news
nodes:
  get: { http: { url: "{{ context.feed }}", parse: feed } }
"#;
const SIFT: &str = r#"  new: { needs: get, unseen: { items: "{{ nodes.get.result.body }}" } }"#;
/// An entry with the title `bad` cannot be posted, unless the context has `mended`.
const POST_EACH: &str = r#"
  post:
    needs: new
    for_each: "{{ nodes.new.result }}"
    publish:
      channel: "{{ 'nowhere' if item.title == 'bad' and context.mended is undefined else 'chat' }}"
      body: "{{ item.title or item.summary }}"
"#;

struct World {
    home: Home,
    feeds: Arc<Mutex<HashMap<String, String>>>,
    server: Receiver,
    chat: Receiver,
}

struct Polled {
    job: Value,
    posts: Vec<String>,
}

impl World {
    fn new(dag: &[&str]) -> Self {
        Self::in_home(crate::home(), dag)
    }

    fn in_home(home: Home, dag: &[&str]) -> Self {
        let feeds = Arc::<Mutex<HashMap<String, String>>>::default();
        let served = feeds.clone();
        let server = Receiver::new(move |hit| {
            Answer::new(200, served.lock().unwrap()[hit.uri.path()].clone())
        });
        let chat = Receiver::ok();
        home.channel("chat", "discord", &chat.url("/"), "")
            .write("dag.yaml", dag.concat());
        Self {
            home,
            feeds,
            server,
            chat,
        }
    }

    fn serve(&self, path: &str, items: &[&str]) {
        let items: String = items
            .iter()
            .map(|item| format!("<item>{item}</item>"))
            .collect();
        self.feeds
            .lock()
            .unwrap()
            .insert(path.to_owned(), rss(&items));
    }

    fn run(&self, context: &Value) -> Polled {
        let before = self.chat.hits.count();
        let ran = self
            .home
            .run(&format!("dag run dag.yaml --json --context '{context}'"));
        assert!(!ran.stdout.is_empty(), "{}", ran.stderr);
        let mut posts = self.chat.texts().split_off(before);
        posts.sort();
        Polled {
            job: ran.data(),
            posts,
        }
    }

    /// Serves `items` at `path`, runs the DAG on it, and gives the posts with commas between them.
    fn poll(&self, path: &str, items: &[&str]) -> String {
        self.serve(path, items);
        let polled = self.run(&json!({ "feed": self.server.url(path) }));
        assert_eq!(
            polled.job["nodes"]["new"]["status"], "done",
            "{:#}",
            polled.job
        );
        polled.posts.join(",")
    }

    fn log(&self, polled: &Polled) -> String {
        self.home
            .run(&format!("dag logs {}", id(&polled.job)))
            .stdout
    }
}

fn item(guid: u32, title: &str) -> String {
    format!("<guid>{guid}</guid><title>{title}</title>")
}

#[test]
fn each_feed_has_its_own_memory_and_its_own_first_run() {
    let world = World::new(&[FETCH, SIFT, POST_EACH]);
    assert_eq!(world.poll("/a", &[&item(1, "a1")]), "");

    world.serve("/b", &[&item(2, "b2")]);
    let context = json!({ "feed": world.server.url("/b?token=t0ken") });
    let first = world.run(&context);
    let log = world.log(&first);
    assert!(first.posts.is_empty());
    assert!(
        log.contains("/b: took note of 1 item") && !log.contains("t0ken"),
        "{log}"
    );
    assert!(!world.log(&world.run(&context)).contains("first run"));

    assert_eq!(world.poll("/a", &[&item(2, "a2"), &item(1, "a1")]), "a2");
    assert_eq!(world.poll("/empty", &[]), "");
    assert_eq!(world.poll("/empty", &[&item(1, "first")]), "first");
}

#[test]
fn a_scope_joins_feeds() {
    let sift = SIFT.replace("unseen: {", "unseen: { scope: all,");
    let world = World::new(&[FETCH, &sift, POST_EACH]);
    assert_eq!(world.poll("/a", &[&item(1, "one")]), "");
    assert_eq!(world.poll("/b", &[&item(1, "one"), &item(2, "two")]), "two");
}

#[test]
fn a_list_from_several_feeds_is_sifted_feed_by_feed() {
    let merge = r#"
nodes:
  get: { for_each: "{{ context.feeds }}", http: { url: "{{ item }}", parse: feed } }
  new: { needs: get, unseen: { items: "{{ nodes.get.result[0].body + nodes.get.result[1].body }}" } }"#;
    let world = World::new(&[merge, POST_EACH]);
    let poll = |paths: [&str; 2]| {
        world
            .run(&json!({ "feeds": paths.map(|path| world.server.url(path)) }))
            .posts
    };
    world.serve("/a", &[&item(1, "a1")]);
    world.serve("/b", &[&item(2, "b2")]);
    world.serve("/c", &[&item(3, "c3")]);
    assert!(poll(["/a", "/b"]).is_empty());
    world.serve("/a", &[&item(2, "a2"), &item(4, "both")]);
    world.serve("/b", &[&item(2, "b2"), &item(1, "b1")]);
    assert_eq!(poll(["/a", "/b"]), ["a2", "b1", "both"]);
    world.serve("/b", &[&item(4, "both")]);
    assert!(poll(["/a", "/b"]).is_empty());
    assert!(poll(["/a", "/c"]).is_empty());
}

#[test]
fn entries_without_a_usable_id_are_posted_once_each() {
    let world = World::new(&[FETCH, SIFT, POST_EACH]);
    let linked = |title: &str| format!("<title>{title}</title><link>https://example.com/1</link>");
    let note = "<description>note</description>";
    world.poll("/", &[]);
    assert_eq!(
        world.poll("/", &[note, &linked("Helo"), &item(1, "Tea")]),
        "Helo,Tea,note"
    );
    assert_eq!(
        world.poll("/", &[note, &linked("Hello"), &item(1, "Tea")]),
        ""
    );
    assert_eq!(
        world.poll("/", &[&item(1, "Tea"), &item(1, "Cake")]),
        "Cake"
    );
    assert_eq!(
        world.poll("/", &[&item(1, "Cake"), &item(1, "Tea"), &item(1, "Tea")]),
        ""
    );
    assert_eq!(world.poll("/", &[&item(1, "Cake")]), "");
}

#[test]
fn an_item_whose_post_was_queued_is_never_given_back() {
    let notice = "  notice: { needs: new, when: context.notice is defined, publish: { channel: chat, body: hi } }";
    let world = World::new(&[FETCH, SIFT, POST_EACH, notice]);
    let feed = world.server.url("/");
    world.poll("/", &[]);
    world.serve("/", &[&item(1, "one"), &item(2, "bad"), &item(3, "two")]);
    let failed = world.run(&json!({ "feed": feed, "notice": true }));
    assert_eq!(failed.posts, ["hi", "one", "two"]);
    assert!(world.run(&json!({ "feed": feed })).posts.is_empty());

    world.home.json(&format!("dag remove {}", id(&failed.job)));
    world.home.json("content queue prune --yes --older-than 0s");
    assert_eq!(
        world.run(&json!({ "feed": feed, "mended": true })).posts,
        ["bad"]
    );
}

#[test]
fn a_post_finds_its_item_through_other_steps() {
    let steps = r#"
  title: { needs: new, for_each: "{{ nodes.new.result | reverse }}", value: { title: "{{ item.title }}" } }"#;
    let post = POST_EACH.replace("new", "title");
    let world = World::new(&[FETCH, SIFT, steps, &post]);
    world.poll("/", &[]);
    assert_eq!(world.poll("/", &[&item(1, "one"), &item(2, "bad")]), "one");
    let mended = world.run(&json!({ "feed": world.server.url("/"), "mended": true }));
    assert_eq!(mended.posts, ["bad"]);
}

#[test]
fn a_digest_keeps_all_its_items_when_a_later_node_fails() {
    let digest = r#"
  post:
    needs: new
    when: nodes.new.result | length > 0
    publish: { channel: chat, body: "{{ nodes.new.result | map(attribute='title') | join(' ') }}" }
  later: { needs: post, command: ["false"] }
"#;
    let world = World::new(&[FETCH, SIFT, digest]);
    world.poll("/", &[]);
    assert_eq!(world.poll("/", &[&item(1, "a"), &item(2, "b")]), "a b");
    assert_eq!(
        world.poll("/", &[&item(1, "a"), &item(2, "b"), &item(3, "c")]),
        "c"
    );
}

#[test]
fn a_restore_holds_the_new_items_of_a_feed() {
    let world = World::new(&[FETCH, SIFT, POST_EACH]);
    world.poll("/", &[&item(1, "old")]);
    world.home.json("db backup backup.db");
    assert_eq!(world.poll("/", &[&item(2, "later")]), "later");
    world.home.json("db restore backup.db --yes");
    let held = world.run(&json!({ "feed": world.server.url("/") }));
    assert!(super::error(&held.job, "new").contains("held by a restore"));
    assert!(held.posts.is_empty());
}

/// A home whose store is of version 0.1, and remembers `keys` for the node `new`.
fn upgraded(dag: &[&str], keys: &[&str], holder: &str) -> World {
    let home = Home::on(env!("CARGO_BIN_EXE_ak"), None);
    home.write(
        "content/queue.db",
        include_bytes!("../../fixtures/0.1.0/queue.db"),
    );
    let world = World::in_home(home, dag);
    let store = store_of(&world);
    let scope = fingerprint(&[b"news", b"new"]);
    let insert = "INSERT INTO seen (scope, key, job) VALUES (?1, ?2, ?3)";
    store
        .execute(insert, params![scope, 0, "first run"])
        .unwrap();
    for key in keys {
        let key = fingerprint(&[key.as_bytes()]);
        store.execute(insert, params![scope, key, holder]).unwrap();
    }
    world
}

fn store_of(world: &World) -> rusqlite::Connection {
    rusqlite::Connection::open(world.home.path("content/queue.db")).unwrap()
}

const WITH_COMMENTS: &str = "<title>Tea</title><comments>https://example.com/talk</comments><link>https://example.com/story</link>";

#[test]
fn the_upgrade_neither_repeats_an_item_nor_drops_one() {
    // The second is the id that version 0.1 made for the entry with comments.
    let keys = ["1", "20250296e37210a65f7268b49da5aebb", "3", "50"];
    let world = upgraded(&[FETCH, SIFT, POST_EACH], &keys, "pruned");
    assert_eq!(
        world.poll("/a", &[&item(2, "a2"), &item(1, "a1"), WITH_COMMENTS]),
        "a2"
    );
    assert_eq!(
        world.poll("/b", &[&item(51, "b51"), &item(50, "b50"), &item(1, "a1")]),
        "b51"
    );
    assert_eq!(
        world.poll("/a", &[&item(50, "a50"), &item(3, "back"), WITH_COMMENTS]),
        "a50"
    );
    assert_eq!(world.poll("/new", &[&item(90, "old news")]), "");
}

#[test]
fn the_upgrade_knows_keys_that_were_made_from_links_and_titles() {
    let sift = SIFT.replace(
        "unseen: {",
        r#"unseen: { key: "{{ item.title }} {{ item.link or '-' }}","#,
    );
    let keys = [
        "Tea https://example.com/talk",
        "Caf&eacute; https://example.com/",
        "Pie -",
    ];
    let world = upgraded(&[FETCH, &sift, POST_EACH], &keys, "pruned");
    let cafe = "<guid>1</guid><title>Caf&eacute;</title><link>https://example.com</link>";
    let pie = "<guid>https://example.com/pie</guid><title>Pie</title>";
    let new = "<title>New</title><link>https://example.com/new</link>";
    assert_eq!(world.poll("/", &[new, WITH_COMMENTS, cafe, pie]), "New");
}

#[test]
fn the_upgrade_goes_on_from_the_last_run_even_if_that_failed() {
    const FAILED: i64 = 4;
    const DONE: i64 = 3;
    let world = upgraded(&[FETCH, SIFT, POST_EACH], &["random", "2"], "last");
    let entries =
        json!([{ "id": "random", "summary": "note" }, { "id": "2", "title": "unposted" }]);
    let store = store_of(&world);
    let sql = "SELECT spec FROM definitions WHERE spec LIKE '%\"unseen\"%'";
    let spec: String = store.query_row(sql, [], |row| row.get(0)).unwrap();
    let mut spec: Value = serde_json::from_str(&spec).unwrap();
    for (name, body) in [
        (
            "get",
            json!({ "http": { "url": "{{ context.feed }}", "parse": "feed" } }),
        ),
        (
            "post",
            json!({ "publish": { "channel": "chat", "body": "{{ item.title }}" } }),
        ),
    ] {
        spec["nodes"][name] = body;
    }
    spec["nodes"]["post"]["for_each"] = "{{ nodes.new.result }}".into();
    let context = json!({ "feed": world.server.url("/") });
    let sql = "INSERT INTO jobs (seq, id, name, status, registered, created_at, completed_at, counts, input_tokens,
        output_tokens, resumable, log_lines, waiting) VALUES (999, 'last', 'news', ?1, 1, 1, 2, '{}', 0, 0, 1, 0, 0)";
    store.execute(sql, [FAILED]).unwrap();
    let sql = "INSERT INTO definitions (job, context, spec) VALUES (999, ?1, ?2)";
    store
        .execute(sql, [context.to_string(), spec.to_string()])
        .unwrap();
    let sql = "INSERT INTO tasks (job, node, item, status, attempts, failures, round, input_tokens, output_tokens, result)
        VALUES (999, ?1, ?2, ?3, 1, 0, 0, 0, 0, ?4)";
    for (node, index, result) in [
        ("get", -1, json!({ "body": entries })),
        ("new", -1, entries.clone()),
        ("post", 0, json!({ "id": "p" })),
    ] {
        store
            .execute(sql, params![node, index, DONE, result.to_string()])
            .unwrap();
    }
    drop(store);

    let items = [
        "<description>note</description>",
        "<description>another</description>",
        &item(2, "unposted"),
    ];
    assert_eq!(world.poll("/", &items), "another,unposted");
    assert_eq!(world.poll("/", &items), "");
}

/// It fails for an entry with the title `bad`, until the file `mended` exists.
const OPTIONAL_STEP: &str = r#"
  step:
    needs: new
    optional: true
    for_each: "{{ nodes.new.result }}"
    when: item.title != "dull"
    shell: test "$TITLE" != bad -o -e mended && echo "$TITLE"
    env: { TITLE: "{{ item.title }}" }
"#;

#[test]
fn an_item_whose_optional_step_failed_comes_back_unless_it_was_posted() {
    let each = |list: &str, body: &str| {
        format!(
            "  post: {{ needs: step, for_each: '{{{{ {list} }}}}', publish: {{ channel: chat, body: '{body}' }} }}"
        )
    };
    let digest = "  post: { needs: step, when: nodes.step.result, publish: { channel: chat, body: '{{ nodes.step.result | join }}' } }";
    for (post, first, mended) in [
        (each("nodes.step.result", "{{ item }}"), "good", "bad"),
        (digest.to_owned(), "good", "bad"),
        (
            each("nodes.new.result", "{{ item.title }}"),
            "bad,dull,good",
            "",
        ),
    ] {
        let world = World::new(&[FETCH, SIFT, OPTIONAL_STEP, &post]);
        let items = [&*item(1, "good"), &item(2, "bad"), &item(3, "dull")];
        assert_eq!(world.poll("/a", &[]), "");
        assert_eq!(world.poll("/a", &items), first, "{post}");
        assert_eq!(world.poll("/a", &items), "", "{post}");
        world.home.write("mended", "");
        assert_eq!(world.poll("/a", &items), mended, "{post}");
        assert_eq!(world.poll("/a", &items), "", "{post}");
    }
}

#[test]
fn an_entry_with_only_a_link_is_new_once_both_its_title_and_its_date_are() {
    let world = World::new(&[FETCH, SIFT, POST_EACH]);
    let poll = |path: &str, guid: &str, title: &str, day: u32| {
        let entry = format!(
            "{guid}<link>https://example.com/status</link><title>{title}</title><pubDate>{day} Jan 2027 10:00:00 GMT</pubDate>"
        );
        world.poll(path, &[&entry])
    };
    assert_eq!(poll("/a", "", "Closed", 11), "");
    assert_eq!(poll("/a", "", "Opne", 12), "Opne");
    assert_eq!(poll("/a", "", "Open", 12), "");
    assert_eq!(poll("/a", "", "Open", 13), "");

    let guid = "<guid>https://example.com/status</guid>";
    assert_eq!(poll("/b", guid, "Closed", 11), "");
    assert_eq!(poll("/b", guid, "Open", 12), "");
}
