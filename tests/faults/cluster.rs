//! Three daemons, and all that can be done to them.

use std::io::{BufRead, BufReader, PipeReader};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};
use testkit::{Answer, Events, Home, Postgres, Process, Relay, Signal};

use crate::world::World;

const PAST_THE_LEASE: Duration = Duration::from_millis(11_500);
const FAILING_WRITES: &str = "CREATE TABLE public.disk_full ();
    CREATE FUNCTION public.fail() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        IF EXISTS (SELECT FROM public.disk_full) THEN RAISE 'no space left' USING ERRCODE = 'disk_full'; END IF; RETURN NEW; END $$;
    CREATE TRIGGER fail BEFORE INSERT ON ak.commits FOR EACH ROW EXECUTE FUNCTION public.fail()";

struct Machine {
    home: Arc<Home>,
    relay: Option<Relay>,
    daemon: Option<Process>,
    /// Standard error's other end, held but never read.
    stalled_log: Option<PipeReader>,
    /// When its present affliction ends.
    ill_until: Option<Instant>,
}

pub struct Cluster<'a> {
    server: Option<&'a Postgres>,
    world: &'a World,
    /// With a direct connection. On SQLite it is every daemon's home too.
    pub home: Arc<Home>,
    machines: Vec<Machine>,
    random: fastrand::Rng,
    /// The daemons' errors, and their deaths of their own accord.
    pub complaints: Events<String>,
}

pub fn binary() -> PathBuf {
    env!("CARGO_BIN_EXE_ak").into()
}

fn furnish(database: Option<String>, world: &World) -> Arc<Home> {
    let home = Home::on(binary(), database);
    for name in [
        "chat0", "chat1", "chat2", "limited", "rough", "jobs", "hook0", "hook1", "hook2", "hook3",
    ] {
        let kind = if name.starts_with("chat") || name == "limited" {
            "discord"
        } else {
            "webhook"
        };
        // A chat's post must never time out, because it would then rightly step aside.
        let timeout = if name == "rough" { "300ms" } else { "10m" };
        home.channel(
            name,
            kind,
            &world.server.url(&format!("/{name}")),
            &format!("max_attempts = 1000\ntimeout = '{timeout}'"),
        );
    }
    // With the default three attempts, which an outage must not use up.
    home.channel("outage", "webhook", &world.server.url("/outage"), "");
    Arc::new(home)
}

impl<'a> Cluster<'a> {
    pub fn start(server: Option<&'a Postgres>, world: &'a World, seed: u64) -> Self {
        let home = furnish(server.map(Postgres::new_database), world);
        home.counts();
        server
            .zip(home.database.as_ref())
            .map(|(server, url)| server.sql(url, FAILING_WRITES));
        let machine = |_| Machine {
            home: home.clone(),
            relay: server.map(|server| Relay::distant(server.port, round_trip())),
            daemon: None,
            stalled_log: None,
            ill_until: None,
        };
        let machines = (0..3).map(machine).collect();
        let mut this = Self {
            server,
            world,
            home,
            machines,
            random: fastrand::Rng::with_seed(seed),
            complaints: Events::default(),
        };
        for index in 0..3 {
            this.restart(index, true, "read");
        }
        this
    }

    pub fn options(&self) -> ak::Options {
        let mut options = ak::Options::new(self.home.path(""));
        options.settings = toml::from_str(&self.home.read("ak.toml")).unwrap();
        options.settings.database = self
            .home
            .database
            .clone()
            .map(ak::model::secret::Secret::Literal);
        options
    }

    /// Kills the daemon and starts another. On a `new_machine`, nothing but its lease tells that the old one is dead.
    fn restart(&mut self, index: usize, new_machine: bool, log: &str) {
        let machine = &mut self.machines[index];
        machine.daemon = None;
        if let Some((relay, url)) = machine
            .relay
            .as_ref()
            .zip(self.home.database.as_ref())
            .filter(|_| new_machine)
        {
            machine.home = furnish(Some(relay.route(url)), self.world);
        }
        let (reader, writer) = std::io::pipe().unwrap();
        machine.daemon = Some(Process::start_logging_to(
            &mut machine
                .home
                .command("content schedule daemon --poll-interval 1"),
            writer,
        ));
        machine.stalled_log = (log == "stalled").then(|| reader.try_clone().unwrap());
        if log == "read" {
            let complaints = self.complaints.clone();
            let lines = BufReader::new(reader).lines().map_while(Result::ok);
            std::thread::spawn(move || {
                for line in lines.filter(|line| line.contains("ERROR") || line.starts_with("error"))
                {
                    complaints.push(line);
                }
            });
        }
    }

    /// Sets a soft limit of a daemon. `None` lifts it.
    fn limit(&self, index: usize, resource: Resource, value: Option<u64>) {
        let pid = self.machines[index]
            .daemon
            .as_ref()
            .and_then(|daemon| Pid::from_raw(daemon.pid() as i32));
        let maximum = getrlimit(resource).maximum;
        let _ = prlimit(
            pid,
            resource,
            Rlimit {
                current: value.or(maximum),
                maximum,
            },
        );
    }

    /// Takes the destination of one channel down for a moment.
    pub fn start_outage(&mut self) -> &'static str {
        self.world.seen().down_until =
            Some(Instant::now() + Duration::from_millis(self.random.u64(200..1500)));
        "destination down"
    }

    /// Leaves one daemon no file or socket to open for a moment.
    pub fn exhaust_files(&mut self) -> &'static str {
        let index = self.random.usize(..3);
        self.limit(index, Resource::Nofile, Some(8));
        self.work_for(Duration::from_millis(300));
        self.limit(index, Resource::Nofile, None);
        "out of open files"
    }

    /// Does one thing at random to a daemon that is well, and names it.
    pub fn inject(&mut self) -> &'static str {
        let well: Vec<usize> = (0..3)
            .filter(|index| self.machines[*index].ill_until.is_none())
            .collect();
        let (index, short) = (
            self.random.choice(&well).copied().unwrap(),
            Duration::from_millis(self.random.u64(50..600)),
        );
        // One daemon always stays well, so that work has somewhere to go.
        let may_linger = well.len() > 1;
        let (machine, database) = (
            &mut self.machines[index],
            self.server.zip(self.home.database.clone()),
        );
        match (self.random.u32(..100), database) {
            (..25, _) => self.kill(index, false, "read", "kill -9"),
            (..29, _) => self.kill(index, false, "stalled", "stderr stalled"),
            (..33, _) => self.kill(index, false, "closed", "stderr closed"),
            (..35, Some(_)) => self.kill(index, true, "read", "machine lost"),
            (..42, Some(_)) if may_linger => {
                if let Some(daemon) = &machine.daemon {
                    daemon.signal(Signal::STOP);
                }
                machine.ill_until = Some(Instant::now() + PAST_THE_LEASE);
                "SIGSTOP past the lease"
            }
            (..45, Some((server, _))) => {
                server.crash_and_restart();
                "PostgreSQL restarted"
            }
            (..53, Some(_)) if may_linger => {
                if let Some(relay) = &machine.relay {
                    relay.stall(true);
                }
                machine.ill_until = Some(
                    Instant::now()
                        + if self.random.u8(..4) == 0 {
                            PAST_THE_LEASE
                        } else {
                            short
                        },
                );
                "connection stalled"
            }
            (..70, Some(_)) => {
                let fault = if self.random.bool() {
                    Relay::cut
                } else {
                    Relay::lose_next_commit_answer
                };
                if let Some(relay) = &machine.relay {
                    fault(relay);
                }
                "connection cut"
            }
            (..75, Some((server, url))) => {
                server.sql(&url, "INSERT INTO public.disk_full DEFAULT VALUES");
                self.work_for(short);
                server.sql(&url, "DELETE FROM public.disk_full");
                "writes failing"
            }
            (..45, None) => {
                // On SQLite a paused process keeps what it owns, the write lock included, so the load waits too.
                if let Some(daemon) = &machine.daemon {
                    daemon.signal(Signal::STOP);
                }
                self.work_for(short);
                for daemon in self.machines[index].daemon.iter() {
                    daemon.signal(Signal::CONT);
                }
                "SIGSTOP"
            }
            (..60, None) if may_linger => {
                machine.ill_until = Some(Instant::now() + short);
                self.limit(index, Resource::Fsize, Some(0));
                "writes failing"
            }
            (..75, None) => {
                let _ = std::fs::remove_file(self.home.path("content/queue.json.lock"));
                "lock file deleted"
            }
            _ => {
                let drip = Answer::new(200, "x").endless(Duration::from_millis(50));
                let flood = Answer::new(200, vec![b'x'; 16 << 10]).endless(Duration::ZERO);
                let kinds = [
                    ("receiver hangs", Answer::hang()),
                    ("receiver resets", Answer::reset()),
                    ("receiver drips", drip),
                    ("endless reply", flood),
                ];
                let (name, answer) = self.random.choice(kinds).unwrap();
                self.world
                    .seen()
                    .mischief
                    .extend(std::iter::repeat_n(answer, 8));
                name
            }
        }
    }

    fn kill(
        &mut self,
        index: usize,
        new_machine: bool,
        log: &str,
        name: &'static str,
    ) -> &'static str {
        self.restart(index, new_machine, log);
        name
    }

    /// Lets `time` pass, ends the afflictions that have run their course, and restarts what has exited, as a supervisor would.
    pub fn work_for(&mut self, time: Duration) {
        std::thread::sleep(time);
        for index in 0..3 {
            let machine = &mut self.machines[index];
            if machine
                .ill_until
                .take_if(|until| *until <= Instant::now())
                .is_some()
            {
                if let Some(relay) = &machine.relay {
                    relay.stall(false);
                }
                if let Some(daemon) = &machine.daemon {
                    daemon.signal(Signal::CONT);
                }
                self.limit(index, Resource::Fsize, None);
            }
            let machine = &mut self.machines[index];
            if machine.ill_until.is_none()
                && machine.daemon.as_mut().is_some_and(Process::has_exited)
            {
                self.complaints.push("a daemon exited".to_owned());
                self.restart(index, false, "read");
            }
        }
    }

    pub fn heal(&mut self) {
        while self
            .machines
            .iter()
            .any(|machine| machine.ill_until.is_some())
        {
            self.work_for(Duration::from_millis(100));
        }
    }
}

/// How far away the database is.
fn round_trip() -> Duration {
    Duration::from_millis(crate::setting("DATABASE_MS", 0))
}
