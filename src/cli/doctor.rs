//! `ak doctor`: looks at everything that a daemon needs, and posts nothing.

mod findings;
mod permissions;

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use ak::Caller::Local;
use ak::Health;
use ak::Service;
use ak::dag::Dag;
use ak::host;
use ak::model::channel::{Channels, Target};
use ak::model::config::settings::Settings;
use ak::model::health::{Concern, ConcernKind};
use ak::model::post::entry::parse_queue_file;
use ak::model::schedule::Action;
use ak::model::time::clock::Moment;
use ak::model::time::when;
use ak::outbound::Outbound;
use ak::queue::{Examined, Store};
use ak::requests::{GetHealth, Overview};
use jiff::Timestamp;

use self::findings::{Check, Findings};
use super::output::count;
use super::schedule::SchedulePages;
use super::{Session, advice, status};
use crate::config::Home;
use crate::failure::{Failure, Result};

const CLOCK_TOLERANCE: Duration = Duration::from_secs(2);
/// The start of 2027, when this was written. A clock that shows an earlier time is wrong.
const EARLIEST_POSSIBLE_TIME: Timestamp = Timestamp::constant(1_798_761_600, 0);
const SET_THE_CLOCK: &str = "turn on time synchronisation, as with `timedatectl set-ntp true`";

pub async fn run(session: &Session) -> Result {
    let mut findings = Findings::default();
    match session.home.settings() {
        Ok(settings) => check_all(&ak::channels(settings)?, session, &mut findings).await?,
        Err(error) => findings.problem(Check::Config, advice::in_one_line(error)),
    }
    findings.print(&session.out)?;
    let problems = findings.count_problems();
    if problems > 0 {
        return Err(Failure::Unsuccessful(format!(
            "{} to mend",
            count(problems, "problem")
        )));
    }
    Ok(())
}

async fn check_all(channels: &Channels, session: &Session, findings: &mut Findings) -> Result {
    let home = &session.home;
    let settings = &channels.settings;
    check_config(home, findings);
    permissions::check(home, settings, findings);
    check_secrets(channels, findings);
    let can_start_service = check_network(settings, findings);

    let examined = check_store(home, settings, findings);
    let mut scheduled = Scheduled::default();
    if examined.is_some() && can_start_service {
        let ak = session.start(settings.clone())?;
        match Scheduled::read(&ak).await {
            Ok(read) => scheduled = read,
            Err(error) => findings.problem(Check::Store, advice::in_one_line(error)),
        }
        let health = ak.call(Local, GetHealth).await?;
        check_health(&health, &scheduled.targets, channels, findings);
        status::close(ak, &health.concerns);
    }

    check_queue_file(home, findings);
    check_dags(home, scheduled.dags, channels, findings);
    check_clock(examined.unwrap_or_default(), settings, findings)
}

/// Says where the config is. It has been parsed by now, so it has no flaw.
fn check_config(home: &Home, findings: &mut Findings) {
    let state = if home.config.exists() {
        "is valid"
    } else {
        "does not exist, so the defaults hold"
    };
    findings.ok(Check::Config, format!("{} {state}", home.config.display()));
}

fn check_secrets(channels: &Channels, findings: &mut Findings) {
    let settings = &channels.settings;
    for name in settings.channels.keys() {
        let target = Target {
            channel: name.clone(),
            url: None,
        };
        if let Err(error) = channels.resolve(&target) {
            findings.problem(Check::Secrets, advice::in_one_line(error));
        }
    }
    for (name, model) in &settings.models {
        for secret in [&model.url, &model.api_key].into_iter().flatten() {
            if let Err(error) = host::reveal(secret, &settings.folder) {
                let text = format!("model {name:?} cannot be resolved: {error}");
                findings.problem(Check::Secrets, text);
            }
        }
    }
    let channels = count(settings.channels.len() as u64, "channel");
    let models = count(settings.models.len() as u64, "model");
    findings.otherwise_ok(
        Check::Secrets,
        format!("{channels} and {models} can be resolved"),
    );
}

/// Returns whether the HTTP client can be built, without which the service cannot start.
fn check_network(settings: &Settings, findings: &mut Findings) -> bool {
    let outbound = match Outbound::new(settings) {
        Ok(outbound) => outbound,
        Err(error) => {
            findings.problem(Check::Network, error);
            return false;
        }
    };
    match outbound.check_trust() {
        Ok(_) => findings.ok(
            Check::Network,
            "the proxy settings and the root certificates can be read",
        ),
        Err(error) => findings.problem(
            Check::Network,
            format!("HTTPS cannot work: {error}; install ca-certificates, or set `ca_file`"),
        ),
    }
    true
}

/// Returns `None` if there is no store, or if it is not sound.
fn check_store(home: &Home, settings: &Settings, findings: &mut Findings) -> Option<Examined> {
    if settings.database.is_none() && !home.folder.join("content").exists() {
        findings.ok(Check::Store, "there is none yet; the first post makes it");
        return None;
    }
    match Store::open(&home.folder, settings).and_then(Store::examine) {
        Ok(examined) => Some(examined),
        Err(error) => {
            findings.problem(Check::Store, advice::in_one_line(error));
            None
        }
    }
}

/// What the schedules post to, and what they run.
#[derive(Default)]
struct Scheduled {
    targets: HashSet<Target>,
    dags: BTreeSet<PathBuf>,
}

impl Scheduled {
    async fn read(ak: &Service) -> Result<Self> {
        let mut scheduled = Self::default();
        let mut pages = SchedulePages::new();
        while let Some(schedules) = pages.next(ak).await? {
            for schedule in schedules {
                match schedule.definition.action {
                    Action::Posts(posts) => {
                        scheduled
                            .targets
                            .extend(posts.into_iter().map(|post| post.target));
                    }
                    Action::Job { file, .. } => {
                        scheduled.dags.insert(file);
                    }
                }
            }
        }
        Ok(scheduled)
    }
}

fn check_health(
    health: &Health,
    scheduled_targets: &HashSet<Target>,
    channels: &Channels,
    findings: &mut Findings,
) {
    for concern in &health.concerns {
        if concern.is_fault {
            findings.problem(check_for(concern), &concern.text);
        } else {
            findings.warning(check_for(concern), &concern.text);
        }
    }
    let Some(overview) = &health.overview else {
        return;
    };
    findings.otherwise_ok(
        Check::Store,
        format!("{} is sound and can be written", overview.store),
    );
    check_queue(overview, scheduled_targets, channels, findings);
    if !overview.daemons.is_empty() {
        findings.otherwise_ok(
            Check::Scheduler,
            format!("{} running", overview.daemons.len()),
        );
    } else if health.fault().is_none() {
        findings.warning(
            Check::Scheduler,
            "none is running; start `ak content schedule daemon`, \
             or run `ak content queue run-pending` from cron",
        );
    }
}

/// The check under which a concern is listed.
fn check_for(concern: &Concern) -> Check {
    match concern.kind {
        ConcernKind::Store => Check::Store,
        ConcernKind::Daemon | ConcernKind::NoScheduler | ConcernKind::PostsLate => Check::Scheduler,
        ConcernKind::ChannelDown
        | ConcernKind::ChannelPaused
        | ConcernKind::ChannelUnresolvable => Check::Channels,
        ConcernKind::JobCannotRun => Check::Jobs,
        ConcernKind::ScheduleFailing => Check::Schedules,
    }
}

fn check_queue(
    overview: &Overview,
    scheduled_targets: &HashSet<Target>,
    channels: &Channels,
    findings: &mut Findings,
) {
    if overview.counts.failed > 0 {
        let posts = count(overview.counts.failed, "post");
        let advice = "see why with `ak content queue list --status failed` and `show`";
        findings.warning(Check::Queue, format!("{posts} failed; {advice}"));
    }
    let queued_targets = overview.lanes.iter().map(|lane| &lane.target);
    let unknown_channels: BTreeSet<&String> = queued_targets
        .chain(scheduled_targets)
        .filter(|target| channels.kind_of(target).is_none())
        .map(|target| &target.channel)
        .collect();
    for name in unknown_channels {
        let text = format!(
            "posts are queued or scheduled for {name:?}, which is not in the config; \
             add it with `ak content channel add`"
        );
        findings.problem(Check::Queue, text);
    }
    let posts = count(overview.counts.pending, "post");
    findings.otherwise_ok(Check::Queue, format!("{posts} pending"));
}

fn check_queue_file(home: &Home, findings: &mut Findings) {
    let Ok(bytes) = std::fs::read(home.folder.join("content/queue.json")) else {
        return;
    };
    match parse_queue_file(&bytes, Timestamp::now()) {
        Ok(posts) => {
            let posts = count(posts.len() as u64, "post");
            findings.ok(
                Check::Queue,
                format!("the next pass takes in {posts} from queue.json"),
            );
        }
        Err(problem) => {
            let text = format!("queue.json cannot be taken in: {problem}; mend it or move it away");
            findings.problem(Check::Queue, text);
        }
    }
}

/// Checks the DAGs that schedules run, and those in the home's `dags` folder, which the API runs.
fn check_dags(
    home: &Home,
    scheduled: BTreeSet<PathBuf>,
    channels: &Channels,
    findings: &mut Findings,
) {
    if findings.has_problem(Check::Store) {
        findings.warning(
            Check::Jobs,
            "those of schedules were not checked; mend the store first",
        );
    }
    let mut files: BTreeSet<PathBuf> = files_in(&home.folder.join("dags"))
        .into_iter()
        .filter(|path| path.extension().is_some_and(|end| end == "yaml"))
        .collect();
    files.extend(scheduled);
    for file in &files {
        match Dag::from_file(file) {
            Ok(dag) => {
                for need in dag.unmet_needs(channels) {
                    findings.problem(Check::Jobs, format!("{}: {need}", file.display()));
                }
            }
            Err(error) => {
                let text = format!("{error}; mend the file, or remove what runs it");
                findings.problem(Check::Jobs, text);
            }
        }
    }
    let dags = count(files.len() as u64, "DAG");
    let text = format!("nothing is wrong with the {dags} that schedules and the API run");
    findings.otherwise_ok(Check::Jobs, text);
}

fn check_clock(examined: Examined, settings: &Settings, findings: &mut Findings) -> Result {
    let now = Timestamp::now();
    let zone = settings.zone(None)?;
    let apart = examined
        .server_is_ahead_by
        .unwrap_or_default()
        .unsigned_abs();
    let last_request = examined.last_request.unwrap_or_default();
    let behind = last_request.max(EARLIEST_POSSIBLE_TIME).after(now);
    if apart > CLOCK_TOLERANCE {
        let apart = when::in_words(apart);
        let text =
            format!("this machine and the database's are {apart} apart; on both, {SET_THE_CLOCK}");
        findings.problem(Check::Clock, text);
    } else if behind > CLOCK_TOLERANCE {
        let behind = when::in_words(behind);
        let text = format!("it is at least {behind} behind, or was ahead before; {SET_THE_CLOCK}");
        findings.problem(Check::Clock, text);
    } else {
        let time = when::local(now, &zone);
        findings.ok(
            Check::Clock,
            format!("it is {time} ({})", when::zone_name(&zone)),
        );
    }
    Ok(())
}

/// What is in `folder`, as far as it can be read.
fn files_in(folder: &Path) -> Vec<PathBuf> {
    let Ok(entries) = std::fs::read_dir(folder) else {
        return Vec::new();
    };
    entries.flatten().map(|entry| entry.path()).collect()
}
