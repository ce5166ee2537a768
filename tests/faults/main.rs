//! `make faults`: real daemons under load and under faults, on each store. It then holds what the receiver saw
//! against what was accepted. `FAULTS` (per store) and `SEED` choose the run; arguments choose the stores.

mod audit;
mod cluster;
mod load;
mod races;
mod takeover;
mod world;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use testkit::Postgres;

use self::cluster::Cluster;
use self::load::Load;
use self::world::World;

/// How long the daemons work between one fault and the next, at least.
const BETWEEN_FAULTS: Duration = Duration::from_millis(120);

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().expect("a number"))
}

fn main() {
    let stores: Vec<String> = std::env::args()
        .skip(1)
        .filter(|word| !word.starts_with('-'))
        .collect();
    let wanted = |store: &str| stores.is_empty() || stores.iter().any(|word| word == store);
    let mut violations = if wanted("sqlite") {
        run("sqlite", None)
    } else {
        0
    };
    if wanted("postgres") {
        // A restart waits for connections that have sent nothing yet, as those of a stalled relay have.
        match Postgres::start("deadlock_timeout = 200ms\nauthentication_timeout = 2s") {
            Some(server) => violations += run("postgres", Some(&server)),
            None => testkit::skip("the fault suite on PostgreSQL", "PostgreSQL"),
        }
    }
    std::process::exit((violations > 0).into());
}

fn run(store: &str, server: Option<&Postgres>) -> usize {
    let (started, faults, seed) = (Instant::now(), setting("FAULTS", 42), setting("SEED", 1));
    let (takeovers, mut violations) = takeover::measure(server);
    let world = World::new();
    let mut cluster = Cluster::start(server, &world, seed);
    let mut load = Load::new(&cluster, &world, setting("POSTS_PER_FAULT", 200));
    let mut injected = BTreeMap::<&str, u64>::new();
    for number in 0..faults as usize {
        load.submit();
        // These come in turn, so that even a short run has each of them.
        let fault = match number % 12 {
            1 | 7 => load.submit_poison(number / 6, &world),
            4 => cluster.start_outage(),
            10 => cluster.exhaust_files(),
            _ => cluster.inject(),
        };
        *injected.entry(fault).or_default() += 1;
        cluster.work_for(BETWEEN_FAULTS);
    }
    cluster.heal();
    let (figures, found) = audit::run(&mut cluster, &load, &world);
    violations.extend(found);
    violations.append(&mut load.violations);
    // ak gets over a deadlock, but all who take part wait for it.
    let deadlocks = server.map_or(0, |server| {
        server.log().matches("deadlock detected").count()
    });
    if deadlocks > 0 {
        violations.push(format!("the database met {deadlocks} deadlocks"));
    }

    println!(
        "{store}: seed {seed}, {faults} faults in {:.0?}: {injected:?}",
        started.elapsed()
    );
    println!(
        "{store}: {figures}; work moved after {takeovers:.2?}; {} violations",
        violations.len()
    );
    for violation in violations.iter().take(20) {
        println!("  VIOLATION: {violation}");
    }
    violations.len()
}
