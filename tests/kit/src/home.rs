//! A scratch home, and the `ak` commands run in it.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::{Value, json};

use crate::watchdog::Watchdog;
use crate::{Postgres, Process};

const LONGEST_TEST: Duration = Duration::from_secs(600);

pub struct Home {
    binary: PathBuf,
    folder: tempfile::TempDir,
    /// Given to every command as `AK_DATABASE_URL`.
    pub database: Option<String>,
    /// A library that is loaded into every command.
    pub preload: Option<PathBuf>,
    /// Ends the whole run if the test that has this home hangs, as on an actor that never answers.
    _watchdog: Option<Watchdog>,
}

/// A process that has ended.
#[derive(Debug)]
pub struct Ran {
    /// `None` if a signal ended it.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    #[track_caller]
    pub fn succeeded(self) -> Self {
        assert_eq!(self.status, Some(0), "{}", self.stderr);
        self
    }

    /// Checks that it exited with `status`, gave `cause` on standard error, and printed no result.
    #[track_caller]
    pub fn failed(self, status: i32, cause: &str) -> Self {
        assert!(
            self.status == Some(status) && self.stderr.contains(cause),
            "wanted exit {status} and {cause:?}: {self:#?}"
        );
        assert_eq!(self.stdout, "");
        self
    }

    /// The `data` of its one line of JSON.
    #[track_caller]
    pub fn data(&self) -> Value {
        assert_eq!(self.stdout.lines().count(), 1, "{self:#?}");
        serde_json::from_str::<Value>(&self.stdout).unwrap()["data"].take()
    }
}

impl Home {
    /// On the store that `AK_TEST_STORE` names: `postgres`, or by default the embedded one.
    pub fn new(binary: impl Into<PathBuf>) -> Self {
        let on_postgres = std::env::var("AK_TEST_STORE").is_ok_and(|store| store == "postgres");
        let new_database = || {
            Postgres::shared()
                .expect("PostgreSQL is installed")
                .new_database()
        };
        let test = std::thread::current().name().unwrap_or_default().to_owned();
        let watchdog = Watchdog::start(LONGEST_TEST, move || {
            // Written past the test runner's capture, which an exit would lose.
            let _ = writeln!(std::io::stderr(), "the test {test} hangs");
            std::process::exit(1);
        });
        Self {
            _watchdog: Some(watchdog),
            ..Self::on(binary, on_postgres.then(new_database))
        }
    }

    pub fn on(binary: impl Into<PathBuf>, database: Option<String>) -> Self {
        Self {
            binary: binary.into(),
            folder: tempfile::Builder::new().prefix("ak-").tempdir().unwrap(),
            database,
            preload: None,
            _watchdog: None,
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap_or(Path::new("."))).unwrap();
        std::fs::write(path, content).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// Adds a channel to the config, with more of its keys in `extra`.
    pub fn channel(&self, name: &str, kind: &str, url: &str, extra: &str) -> &Self {
        self.write(
            "ak.toml",
            format!(
                "{}\n[channels.{name}]\nkind = {kind:?}\nurl = {url:?}\n{extra}\n",
                self.read("ak.toml")
            ),
        )
    }

    /// Adds top-level keys to the config.
    pub fn configure(&self, keys: &str) -> &Self {
        self.write("ak.toml", format!("{keys}\n{}", self.read("ak.toml")))
    }

    /// `ak` with the arguments in `line`, which are split as a shell would, and none of the caller's settings.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(&self.binary);
        command
            .args(shlex::split(line).expect("the quotes are balanced"))
            .current_dir(self.folder.path())
            .stdin(Stdio::null());
        command
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command
            .env("AGENTKIT_HOME", self.folder.path())
            .env("TZ", "UTC")
            .envs(self.preload.iter().map(|library| ("LD_PRELOAD", library)))
            .envs(self.database.iter().map(|url| ("AK_DATABASE_URL", url)));
        command
    }

    /// Like [`command`](Self::command), under a limit that `ulimit` sets, such as `-n 64`.
    pub fn limited(&self, limit: &str, line: &str) -> Command {
        let inner = self.command(line);
        let mut command = Command::new("/bin/sh");
        command
            .arg("-c")
            .arg(format!(r#"ulimit {limit} && exec "$0" "$@""#));
        command
            .arg(inner.get_program())
            .args(inner.get_args())
            .current_dir(self.folder.path())
            .stdin(Stdio::null());
        command.env_clear().envs(
            inner
                .get_envs()
                .filter_map(|(name, value)| Some((name, value?))),
        );
        command
    }

    /// Runs a statement on the store. `None` if that is the embedded one.
    #[track_caller]
    pub fn sql_on_postgres(&self, sql: &str) -> Option<String> {
        let url = self.database.as_ref()?;
        Some(Postgres::shared()?.sql(url, &format!("SET search_path = ak; {sql}")))
    }

    pub fn spawn(&self, line: &str) -> Process {
        Process::start(&mut self.command(line))
    }

    pub fn run(&self, line: &str) -> Ran {
        self.spawn(line).wait()
    }

    /// The `data` of a command that must succeed.
    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        self.run(&format!("--json {line}")).succeeded().data()
    }

    /// A daemon that has begun its first pass.
    #[track_caller]
    pub fn daemon(&self, flags: &str) -> Process {
        let daemon = self.spawn(&format!("content schedule daemon {flags}"));
        daemon.wait_for(" tick");
        daemon
    }

    /// Queues a post that is due now, and returns its id.
    #[track_caller]
    pub fn queue(&self, channel: &str, body: &str) -> String {
        let body = shlex::try_quote(body).unwrap();
        self.json(&format!(
            "content publish --channel {channel} --at now --body {body}"
        ))["id"]
            .as_str()
            .unwrap()
            .to_owned()
    }

    /// Queues overdue posts, in this order.
    #[track_caller]
    pub fn backlog(&self, channel: &str, bodies: impl IntoIterator<Item = impl ToString>) {
        let row = |body: String| {
            format!(
                "{}\n",
                json!({ "channel": channel, "body": body, "scheduled_at": "2020-01-01T00:00:00Z" })
            )
        };
        self.write(
            "backlog.jsonl",
            bodies
                .into_iter()
                .map(|body| row(body.to_string()))
                .collect::<String>(),
        );
        let mut import = self.command("content queue import - --allow-past");
        Process::start(import.stdin(std::fs::File::open(self.path("backlog.jsonl")).unwrap()))
            .wait()
            .succeeded();
    }

    #[track_caller]
    pub fn posts(&self) -> Vec<Value> {
        serde_json::from_value(self.json("content queue list")["entries"].take()).unwrap()
    }

    #[track_caller]
    pub fn show(&self, id: &str) -> Value {
        self.json(&format!("content queue show {id}"))
    }

    #[track_caller]
    pub fn counts(&self) -> Value {
        self.run("status --json").data()["counts"].take()
    }
}
