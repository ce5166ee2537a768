//! The manual's examples, run in order against local receivers, and its links.
//!
//! A code block's language says what is done with it:
//!
//! - `sh` is run a line at a time. Each line must exit 0, or 1 if it ends in `# exits 1`.
//! - A block whose first line is a comment with a file's name is saved as that file.
//! - `text output` is what the last command prints, where `…` stands for any text.
//! - `text received` is a post that must arrive.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TextMergeStream};
use serde_json::{Value, json};
use testkit::{Answer, Client, Hit, Home, Postgres, Process, Receiver, eventually};

const AK: &str = env!("CARGO_BIN_EXE_ak");
/// These build or install ak, or need a system of their own.
const NOT_RUN: [&str; 5] = ["make", "cargo", "sudo", "docker", "#"];
/// The receiver stands in for these.
const REPLACED_HOSTS: [&str; 3] = [
    "https://discord.com",
    "https://example.com",
    "https://matrix.example.com",
];
/// A test of its own follows each of these, and checks what its text promises.
const PAGES_WITH_A_TEST: [&str; 6] = [
    "README.md",
    "docs/channels.md",
    "docs/importing.md",
    "docs/jobs.md",
    "docs/templates.md",
    "docs/tutorial.md",
];

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn pages() -> Vec<PathBuf> {
    std::fs::read_dir(root().join("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .chain([root().join("README.md")])
        .filter(|path| path.extension().is_some_and(|end| end == "md"))
        .collect()
}

struct Block {
    language: String,
    code: String,
}

impl Block {
    /// The file's name, if the first line is a comment that holds only that.
    fn file_name(&self) -> Option<&str> {
        let first_line = self.code.lines().next()?;
        let name = match self.language.as_str() {
            "yaml" | "python" => first_line.strip_prefix("# ")?,
            "gotemplate" => first_line.strip_prefix("{{/* ")?.strip_suffix(" */ -}}")?,
            _ => return None,
        };
        (!name.contains(' ')).then_some(name)
    }
}

fn blocks(page: &str) -> Vec<Block> {
    let events: Vec<Event<'_>> = TextMergeStream::new(Parser::new(page)).collect();
    let block = |pair: &[Event<'_>]| match pair {
        [
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))),
            Event::Text(code),
        ] => Some(Block {
            language: language.to_string(),
            code: code.to_string(),
        }),
        _ => None,
    };
    events.windows(2).filter_map(block).collect()
}

/// Whether `printed` starts with the lines of `shown`, whatever the widths of their columns.
fn looks_like(shown: &str, printed: &str) -> bool {
    let squeeze = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    shown.lines().count() <= printed.lines().count()
        && shown
            .lines()
            .zip(printed.lines())
            .all(|(shown, printed)| line_matches(&squeeze(shown), &squeeze(printed)))
}

fn line_matches(pattern: &str, line: &str) -> bool {
    let Some((start, later)) = pattern.split_once('…') else {
        return pattern == line;
    };
    let Some(rest) = line.strip_prefix(start) else {
        return false;
    };
    (0..=rest.len()).any(|skip| rest.get(skip..).is_some_and(|end| line_matches(later, end)))
}

/// The text of a post, or `None` for another request.
fn post_text(hit: &Hit) -> Option<String> {
    let body: Value = serde_json::from_slice(&hit.body).ok()?;
    let text = body["content"].as_str().or(body["data"]["body"].as_str())?;
    Some(text.trim_end().to_owned())
}

/// The tutorial's `receiver.py`, on a free port.
struct Inbox {
    process: Process,
    address: String,
}

/// Someone who types a page's examples, from top to bottom.
struct Reader {
    page: String,
    // The processes come before the home, so that they end before it is deleted.
    daemon: Option<Client>,
    inbox: Option<Inbox>,
    home: Home,
    receiver: Receiver,
    /// The shell's variables.
    variables: BTreeMap<String, String>,
    last_command: String,
    last_output: String,
}

impl Reader {
    /// Follows the page at `path` to its end.
    fn follow(path: impl AsRef<Path>) -> Self {
        let page = std::fs::read_to_string(root().join(path)).unwrap();
        // The dates must stay ahead, and the tutorial's wait need not be long.
        let page = page.replace("2027-", "2099-").replace("in 30s", "in 1s");
        let receiver = Receiver::new(|hit| match hit.uri.path() {
            "/orders" => Answer::new(200, format!("You sent {}", hit.header("authorization"))),
            _ => Answer::ok(),
        });
        let mut reader = Self {
            page,
            daemon: None,
            inbox: None,
            home: Home::on(AK, None),
            variables: BTreeMap::from([("URL".to_owned(), receiver.url("/"))]),
            receiver,
            last_command: String::new(),
            last_output: String::new(),
        };
        reader.furnish();
        for block in blocks(&reader.page) {
            reader.try_block(&block);
        }
        reader
    }

    /// Provides what the examples take for granted. The tutorial may take nothing for granted.
    fn furnish(&self) {
        if self.page.starts_with("# Tutorial") {
            return;
        }
        for name in ["news", "team"] {
            if !self.page.contains(&format!("channel add {name}")) {
                let url = self.receiver.url(&format!("/{name}"));
                self.home
                    .json(&format!("content channel add {name} {url} --kind discord"));
            }
        }
        self.home
            .write("notes.md", "Notes")
            .write("pictures/menu.png", "PNG")
            .write("digest.yaml", "nodes: { a: { value: 1 } }");
    }

    fn try_block(&mut self, block: &Block) {
        let code = &block.code;
        if let Some(name) = block.file_name() {
            let code = self.localise(code).replace(", 9000)", ", 0)");
            self.home.write(name, code);
            return;
        }
        match block.language.as_str() {
            "sh" => {
                for line in code.replace("\\\n", " ").lines() {
                    self.type_line(line);
                }
            }
            "text output" => self.expect_output(code),
            "text received" => self.expect_post(code.trim_end()),
            "csv" => {
                self.home.write("march.csv", code);
            }
            "toml" => {
                self.home.write("example.toml", code);
                self.home.json("content channel list --config example.toml");
            }
            // Single nodes, which may need the nodes `log` and `fetch`.
            "yaml" => {
                let nodes = code.replace('\n', "\n  ");
                let dag =
                    format!("nodes:\n  log: {{ value: 1 }}\n  fetch: {{ value: 1 }}\n  {nodes}");
                self.home.write("dag.yaml", dag);
                self.home.json("dag validate dag.yaml");
            }
            "json" => {
                serde_json::from_str::<Value>(code).unwrap();
            }
            "text" | "mermaid" | "rust,no_run" => {}
            other => panic!("no test runs {other}"),
        }
    }

    /// `text` with this test's addresses and folders in place of the manual's.
    fn localise(&self, text: &str) -> String {
        let mut text = text
            .replace("~/.agentkit", ".")
            .replace("~/ak-tutorial", ".")
            .replace("/backups/", "");
        for host in REPLACED_HOSTS {
            text = text.replace(host, &self.receiver.url(""));
        }
        if let Some(daemon) = &self.daemon {
            text = text.replace("127.0.0.1:8080", &daemon.address);
        }
        if let Some(inbox) = &self.inbox {
            text = text.replace("127.0.0.1:9000", &inbox.address);
        }
        text
    }

    fn type_line(&mut self, line: &str) {
        if NOT_RUN.iter().any(|word| line.starts_with(word)) {
            return;
        }
        if line.starts_with("ak content schedule daemon") {
            self.daemon = Some(Client::start(&self.home));
            return;
        }
        if line.starts_with("python3 ") {
            self.inbox = Some(self.start_inbox(line));
            return;
        }
        if line.starts_with("ak db restore") {
            // The text says to stop the daemon first.
            if let Some(client) = self.daemon.take() {
                client.daemon.stop();
            }
        }
        if line.contains("$DATABASE_URL") {
            let Some(server) = Postgres::shared() else {
                return testkit::skip("the example of `db copy`", "PostgreSQL");
            };
            self.variables
                .insert("DATABASE_URL".to_owned(), server.new_database());
        }

        let mut command = self.localise(line);
        if line.contains("channel add") && line.contains("https://discord.com") {
            // The receiver's URL does not tell the kind.
            command.push_str(" --kind discord");
        }
        // Adding a channel makes no request, so only that may name a real service.
        assert!(
            !command.contains("https://") || command.starts_with("ak content channel add"),
            "{command}"
        );
        if let Some((name, inner)) = command.split_once("=$(") {
            let value = self.run(inner.strip_suffix(')').unwrap());
            self.variables
                .insert(name.to_owned(), value.trim_end().to_owned());
            return;
        }
        self.last_output = self.run(&command);
        self.last_command = command;
    }

    fn shell(&self, command: &str) -> Command {
        let binaries = Path::new(AK).parent().unwrap().display();
        let path = format!("{binaries}:{}", std::env::var("PATH").unwrap());
        let mut shell = Command::new("sh");
        shell
            .args(["-c", command])
            .current_dir(self.home.path(""))
            .env_clear()
            .env("PATH", path)
            .env("AGENTKIT_HOME", self.home.path(""))
            // No example may reach a real service, even through a channel that names one.
            .env("https_proxy", self.receiver.url(""))
            .envs(&self.variables);
        shell
    }

    /// Checks the command's exit status, and returns its output.
    fn run(&self, command: &str) -> String {
        let status = i32::from(command.ends_with("# exits 1"));
        let ran = Process::start(&mut self.shell(command)).wait();
        assert_eq!(ran.status, Some(status), "{command}: {ran:#?}");
        ran.stdout
    }

    fn start_inbox(&self, command: &str) -> Inbox {
        let process = Process::start(&mut self.shell(&format!("exec {command} >&2")));
        let greeting = process.wait_for("Listening on port");
        let port = greeting.rsplit(' ').next().unwrap();
        let address = format!("127.0.0.1:{port}");
        Inbox { process, address }
    }

    /// A command that only looks is repeated, since a person would give the daemon a moment.
    fn expect_output(&self, shown: &str) {
        if looks_like(shown, &self.last_output) {
            return;
        }
        let command = &self.last_command;
        eprintln!(
            "{command} should print\n{shown}but printed\n{}",
            self.last_output
        );
        let only_looks = [" show", " status", " list"]
            .iter()
            .any(|verb| command.contains(verb));
        assert!(only_looks, "{command} printed something else");
        eventually(|| looks_like(shown, &self.run(command)).then_some(()));
    }

    fn expect_post(&self, text: &str) {
        if let Some(inbox) = &self.inbox {
            assert_eq!(inbox.process.wait_for(text), text);
            return;
        }
        self.receiver.hits.wait_until(text, |hits| {
            hits.iter().filter_map(post_text).any(|post| post == text)
        });
    }

    fn posts(&self) -> Vec<String> {
        let hits = self.receiver.hits.all();
        hits.iter().filter_map(post_text).collect()
    }

    fn request_to(&self, path: &str) -> Hit {
        let mut hits = self.receiver.hits.all().into_iter();
        hits.rfind(|hit| hit.uri.path() == path).expect(path)
    }
}

#[test]
fn embedded_examples_work() {
    for path in pages() {
        if !PAGES_WITH_A_TEST.iter().any(|page| path.ends_with(page)) {
            Reader::follow(path);
        }
    }
}

#[test]
fn embedded_readme_queues_a_post_and_runs_a_job() {
    let reader = Reader::follow("README.md");

    let sent = reader.receiver.wait_for(1);
    assert!(sent[0].text().starts_with("Filesystem"), "{sent:?}");
    let pending = reader.home.json("content queue list --status pending");
    assert_eq!(pending["entries"][0]["body"], "Doors open at ten");
    let schedule = reader.home.json("content schedule show disk");
    assert_eq!(schedule["cron"], "@daily");
}

#[test]
fn embedded_tutorial_works_from_an_empty_home() {
    if Command::new("python3").arg("--version").output().is_err() {
        return testkit::skip("the tutorial", "python3");
    }
    let reader = Reader::follow("docs/tutorial.md");

    // It ends with the token on the screen, and the schedule's job waiting for approval.
    let daemon = reader.daemon.as_ref().unwrap();
    assert_eq!(reader.last_output.trim(), daemon.token);
    let waiting = reader.home.json("dag list");
    let job = waiting["jobs"][0]["id"].as_str().unwrap();
    reader.home.json(&format!("dag approve {job} review"));

    let inbox = &reader.inbox.as_ref().unwrap().process;
    inbox.wait_for_lines(4, "Received");
    assert_eq!(
        inbox.log.all()[1..],
        [
            "Received: Hello from ak",
            "Received: Doors open",
            "Received: Hello, reader, from Linux",
            "Received: Hello, world, from Linux",
        ]
    );
}

#[test]
fn embedded_job_examples_do_what_the_text_says() {
    let reader = Reader::follow("docs/jobs.md");

    let promised = [
        "Hello, team, from Linux",
        "Waiting: menu.pdf",
        "ONE and THREE",
        "one becomes ONE",
        "three becomes THREE",
        "backup failed: tar exited with status 2",
    ];
    let posts = reader.posts();
    assert_eq!(posts.len(), promised.len(), "{posts:?}");
    for (post, text) in posts.iter().zip(promised) {
        assert!(post.starts_with(text), "{post}");
        assert!(reader.page.contains(&format!("\"{text}\"")), "{text}");
    }
    assert_eq!(
        post_text(&reader.request_to("/team")).as_ref(),
        posts.last()
    );

    // The condition keeps `on_complete` quiet after a success.
    reader.run("mkdir no-such-folder && ak dag run backup.yaml");
    assert_eq!(reader.posts(), posts);

    // The secret reaches the server, and is masked when the server echoes it.
    let request = reader.request_to("/orders");
    assert_eq!(request.header("authorization"), "Bearer s3cret-t0ken");
    let history = reader.home.json("dag history --name orders");
    let id = history["jobs"][0]["id"].as_str().unwrap();
    let job = reader.home.json(&format!("dag status {id}"));
    assert_eq!(
        job["nodes"]["orders"]["result"]["body"],
        "You sent Bearer [redacted]"
    );
}

#[test]
fn embedded_filters_exist_and_give_what_the_text_says() {
    let reader = Reader::follow("docs/templates.md");

    let job = reader.home.json("dag run filters.yaml");
    let examples = reader.home.read("filters.yaml");
    let (_, nodes) = examples.split_once("nodes:\n").unwrap();
    for line in nodes.lines() {
        let (name, _) = line.trim().split_once(':').unwrap();
        let (_, comment) = line.rsplit_once(" # ").unwrap();
        let promised: Value = serde_json::from_str(comment).unwrap();
        assert_eq!(job["nodes"][name]["result"], promised, "{line}");
    }

    let (_, from_table) = reader.page.split_once("| For | Filters |").unwrap();
    let (table, _) = from_table.split_once("\n\n").unwrap();
    let mut names: Vec<&str> = table.split('`').skip(1).step_by(2).collect();
    // The text says that this one does not exist.
    names.push("dateformat");
    let dag = json!({
        "context": { "names": names },
        "nodes": { "unknown": { "value": "{{ context.names | reject('filter') }}" } },
    });
    reader.home.write("names.yaml", dag.to_string());
    let job = reader.home.json("dag run names.yaml");
    assert_eq!(job["nodes"]["unknown"]["result"], json!(["dateformat"]));
}

#[test]
fn embedded_set_up_steps_give_a_channel_of_each_kind() {
    let reader = Reader::follow("docs/channels.md");

    let config: toml::Table = toml::from_str(&reader.home.read("ak.toml")).unwrap();
    for (name, kind) in [
        ("office", "slack"),
        ("sales", "teams"),
        ("club", "telegram"),
        ("social", "mastodon"),
        ("room", "matrix"),
        ("sky", "bluesky"),
        ("phone", "ntfy"),
        ("readers", "email"),
        ("orders", "webhook"),
    ] {
        assert_eq!(config["channels"][name]["kind"].as_str(), Some(kind));
    }

    let upload = reader.request_to("/api/webhooks/ID/TOKEN");
    let form = String::from_utf8_lossy(&upload.body);
    assert!(
        form.contains("menu.png") && form.contains("Kitchen"),
        "{form}"
    );

    let secret = config["channels"]["orders"]["secret"].as_str().unwrap();
    let signed = reader.request_to("/hook");
    let verifier = standardwebhooks::Webhook::new(secret).unwrap();
    verifier.verify(&signed.body, &signed.headers).unwrap();
}

#[test]
fn embedded_sheet_gives_three_posts_however_often_it_is_imported() {
    let reader = Reader::follow("docs/importing.md");

    assert_eq!(
        crate::column(&reader.home.posts(), "channel"),
        json!(["news", "team", "news"])
    );
}

/// The anchor that GitHub gives a heading.
fn anchor_of(heading: &str) -> String {
    heading
        .trim_start_matches(['#', ' '])
        .to_lowercase()
        .replace(' ', "-")
        .replace(|c: char| !c.is_alphanumeric() && c != '-' && c != '_', "")
}

fn has_anchor(page: &Path, anchor: &str) -> bool {
    std::fs::read_to_string(page)
        .unwrap()
        .lines()
        .any(|line| line.starts_with('#') && anchor_of(line) == anchor)
}

#[test]
fn embedded_links_lead_somewhere() {
    for path in pages().into_iter().chain([root().join("CHANGELOG.md")]) {
        let page = std::fs::read_to_string(&path).unwrap();
        for event in Parser::new(&page) {
            let Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) = event
            else {
                continue;
            };
            if dest_url.starts_with("https://") {
                continue;
            }
            let (file, anchor) = dest_url.split_once('#').unwrap_or((&dest_url, ""));
            let target = if file.is_empty() {
                path.clone()
            } else {
                path.with_file_name(file)
            };
            assert!(
                target.exists() && (anchor.is_empty() || has_anchor(&target, anchor)),
                "{}: {dest_url}",
                path.display()
            );
        }
    }
}
