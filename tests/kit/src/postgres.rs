//! A throw-away PostgreSQL server, from the installed programs. It is gone when this process is.

use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

const NOBODY: u32 = 65534;

pub struct Postgres {
    programs: PathBuf,
    folder: PathBuf,
    /// The port that clients use. It is the pooler's if `AK_TEST_PGBOUNCER` names that program.
    pub port: u16,
    /// The CA that signed the server's certificate, as PEM.
    pub ca: String,
    databases: AtomicU32,
    /// Stops the server and removes its folder when its input closes.
    janitor: Child,
}

impl Postgres {
    /// Where `initdb` is: on the `PATH`, or where Debian puts it.
    pub fn installed() -> Option<PathBuf> {
        let debian = std::fs::read_dir("/usr/lib/postgresql")
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path().join("bin"));
        std::env::split_paths(&std::env::var_os("PATH")?)
            .chain(debian)
            .find_map(|folder| {
                Some(
                    folder
                        .join("initdb")
                        .canonicalize()
                        .ok()?
                        .parent()?
                        .to_owned(),
                )
            })
    }

    /// One server for all the tests of a process.
    pub fn shared() -> Option<&'static Self> {
        static SHARED: OnceLock<Option<Postgres>> = OnceLock::new();
        SHARED.get_or_init(|| Self::start("fsync = off")).as_ref()
    }

    /// A server with default settings but for `settings`, or `None` if PostgreSQL is not installed.
    pub fn start(settings: &str) -> Option<Self> {
        let (programs, folder) = (
            Self::installed()?,
            tempfile::Builder::new()
                .prefix("ak-pg-")
                .tempdir()
                .unwrap()
                .keep(),
        );
        let port = free_port();
        let (ca, certificate, key) = crate::server::certificate();
        own(&folder);
        let mut janitor = as_owner(Path::new("/bin/sh"), &folder);
        janitor
            .args([
                "-c",
                r#"read -r _; xargs kill -QUIT <pooler.pid; "$0/pg_ctl" -D data -m immediate stop; rm -rf "$PWD""#,
            ])
            .arg(&programs)
            .process_group(0);
        let janitor = janitor
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let mut this = Self {
            programs,
            folder,
            port,
            ca,
            databases: AtomicU32::new(0),
            janitor,
        };

        this.run(
            "initdb",
            &[
                "-D",
                "data",
                "-U",
                "ak",
                "-A",
                "trust",
                "-E",
                "UTF8",
                "--no-locale",
                "--no-sync",
            ],
        );
        let settings = format!(
            "port = {port}\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = ''\nmax_connections = 300\nssl = on\n{settings}\n"
        );
        for (name, content) in [
            ("postgresql.auto.conf", settings),
            ("server.crt", certificate.pem()),
            ("server.key", key.serialize_pem()),
        ] {
            let path = this.folder.join("data").join(name);
            std::fs::write(&path, content).unwrap();
            std::fs::set_permissions(&path, PermissionsExt::from_mode(0o600)).unwrap();
            own(&path);
        }
        this.run("pg_ctl", &["-D", "data", "-l", "log", "start"]);
        if let Some(pgbouncer) = std::env::var_os("AK_TEST_PGBOUNCER") {
            this.start_pooler(Path::new(&pgbouncer));
        }
        Some(this)
    }

    /// Puts PgBouncer in front of the server. It gives each transaction another connection, if it has several.
    fn start_pooler(&mut self, pgbouncer: &Path) {
        let server_port = self.port;
        let port = free_port();
        let config = format!(
            "[databases]
* = host=127.0.0.1 port={server_port} user=ak
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
pidfile = pooler.pid
logfile = pooler.log
auth_type = any
pool_mode = transaction
max_client_conn = 1000
server_round_robin = 1
server_idle_timeout = 2
server_login_retry = 0.2
"
        );
        std::fs::write(self.folder.join("pooler.ini"), config).unwrap();
        let started = as_owner(pgbouncer, &self.folder)
            .args(["--daemon", "--quiet", "pooler.ini"])
            .status();
        assert!(started.expect("PgBouncer is there").success());
        crate::eventually(|| TcpStream::connect(("127.0.0.1", port)).ok());
        self.port = port;
    }

    #[track_caller]
    fn run(&self, program: &str, arguments: &[&str]) -> String {
        let output = as_owner(&self.programs.join(program), &self.folder)
            .args(arguments)
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "{program} {arguments:?}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8_lossy(&output.stdout).trim().to_owned()
    }

    /// All that the server has logged.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.folder.join("log")).unwrap()).into_owned()
    }

    /// As after a crash: no checkpoint, and recovery at the start.
    pub fn crash_and_restart(&self) {
        self.run(
            "pg_ctl",
            &["-D", "data", "-l", "log", "-m", "immediate", "restart"],
        );
    }

    /// Restarts the server so that it asks every client for a password.
    pub fn require_passwords(&self) {
        std::fs::write(
            self.folder.join("data/pg_hba.conf"),
            "host all all 127.0.0.1/32 scram-sha-256\n",
        )
        .unwrap();
        self.run("pg_ctl", &["-D", "data", "-l", "log", "restart"]);
    }

    /// Restarts the server so that it asks every client for a certificate. Returns one that it accepts, and then its
    /// key, as PEM.
    pub fn require_certificates(&self) -> String {
        let (ca, certificate, key) = crate::server::certificate();
        std::fs::write(self.folder.join("clients.pem"), ca).unwrap();
        std::fs::write(
            self.folder.join("data/pg_hba.conf"),
            "hostssl all all 127.0.0.1/32 trust clientcert=verify-ca\n",
        )
        .unwrap();
        let option = "-c ssl_ca_file=../clients.pem";
        self.run(
            "pg_ctl",
            &["-D", "data", "-l", "log", "-o", option, "restart"],
        );
        certificate.pem() + &key.serialize_pem()
    }

    /// The URL of a new, empty database.
    pub fn new_database(&self) -> String {
        self.new_database_with("")
    }

    /// Likewise, with these `options` of `CREATE DATABASE`.
    pub fn new_database_with(&self, options: &str) -> String {
        let name = format!("test{}", self.databases.fetch_add(1, Ordering::Relaxed));
        let url = |name: &str| {
            format!(
                "postgres://ak:s3cr3t@127.0.0.1:{}/{name}?sslmode=disable",
                self.port
            )
        };
        self.sql(
            &url("postgres"),
            &format!("CREATE DATABASE {name} {options}"),
        );
        url(&name)
    }

    #[track_caller]
    pub fn sql(&self, url: &str, sql: &str) -> String {
        self.run("psql", &["-XAtq", "-d", url, "-c", sql])
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        let _ = self.janitor.wait();
    }
}

fn free_port() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.local_addr().unwrap().port()
}

/// PostgreSQL refuses to run as root.
fn as_owner(program: &Path, folder: &Path) -> Command {
    let mut command = Command::new(program);
    command
        .current_dir(folder)
        .env_clear()
        .env("PATH", "/usr/bin:/bin")
        .stdin(Stdio::null());
    if rustix::process::geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

fn own(path: &Path) {
    if rustix::process::geteuid().is_root() {
        chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
    }
}
