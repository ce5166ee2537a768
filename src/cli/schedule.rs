//! `ak content schedule`, apart from the daemon.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use ak::Service;
use ak::dag::Dag;
use ak::messages::{GetSchedule, PageOfSchedules, Switch};
use ak::model::channel::Channels;
use ak::model::draft::Draft;
use ak::model::schedule::{Action, CatchUp, Definition, Fired, Overlap, Schedule};
use ak::model::text::{check_name, excerpt, printable};
use ak::model::time::clock::Clock;
use ak::model::time::cron::Cron;
use ak::model::time::when;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::json;

use super::output::{JsonList, table};
use super::post_flags::PostFlags;
use super::{Session, choice, dag};
use crate::daemon;
use crate::failure::{Failure, Result};

const BODY_EXCERPT_CHARS: usize = 60;
const DEFAULT_NEXT_COUNT: u32 = 5;
const MAX_NEXT_COUNT: i64 = 100_000;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Deliver posts and run jobs as they come due, in the foreground, until SIGINT or SIGTERM
    Daemon(daemon::Args),
    /// Post, or run a job, again and again; a name that exists is replaced
    Add(Box<AddArgs>),
    /// List the schedules with their next firings
    #[command(after_help = "Example:\n  ak content schedule list")]
    List,
    /// Show a schedule with its latest firings and skips
    #[command(after_help = "Example:\n  ak content schedule show standup")]
    Show {
        /// The schedule's name
        name: String,
    },
    /// Fire no more until resumed
    #[command(after_help = "Example:\n  ak content schedule pause standup")]
    Pause {
        /// The schedule's name
        name: String,
    },
    /// Fire again from now on; the pause is not caught up
    #[command(after_help = "Example:\n  ak content schedule resume standup")]
    Resume {
        /// The schedule's name
        name: String,
    },
    /// Delete a schedule; what it has queued stays
    #[command(after_help = "Example:\n  ak content schedule remove standup")]
    Remove {
        /// The schedule's name
        name: String,
    },
    /// Fire once now, leaving the next firing alone
    #[command(after_help = "Example:\n  ak content schedule trigger digest")]
    Trigger {
        /// The schedule's name
        name: String,
    },
    /// Print when an expression would fire
    #[command(after_help = "Example:\n  \
        ak content schedule next --cron '30 2 * * *' --tz Europe/Berlin --from '2027-03-27 00:00'")]
    Next(NextArgs),
}

#[derive(clap::Args)]
pub struct NextArgs {
    #[command(flatten)]
    times: Times,
    /// Start after this time [default: now]
    #[arg(long, value_name = "TIME")]
    from: Option<String>,
    /// How many
    #[arg(long, default_value_t = DEFAULT_NEXT_COUNT)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=MAX_NEXT_COUNT))]
    count: u32,
}

#[derive(clap::Args)]
pub struct Times {
    /// As in a crontab, such as "0 9 * * mon" or @daily; a sixth field is leading seconds
    #[arg(long, value_name = "EXPR")]
    cron: String,
    /// Its zone [default: the config's, else the system's]
    #[arg(long, value_name = "ZONE")]
    tz: Option<String>,
}

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  \
    ak content schedule add standup --cron '0 9 * * mon-fri' --channel team --body 'Standup!'\n  \
    ak content schedule add digest --cron @daily --dag digest.yaml")]
pub struct AddArgs {
    /// The schedule's name
    name: String,
    #[command(flatten)]
    times: Times,
    /// Which firings to make up for after downtime
    #[arg(long, default_value = "latest", ignore_case = true)]
    #[arg(value_parser = choice::of::<CatchUp>())]
    catch_up: CatchUp,
    /// Run this DAG, which is read again at each firing, instead of posting
    #[arg(long, value_name = "FILE", conflicts_with = "PostFlags")]
    dag: Option<PathBuf>,
    /// The job's context
    #[arg(
        long,
        value_name = "JSON|@FILE",
        requires = "dag",
        conflicts_with = "PostFlags"
    )]
    context: Option<String>,
    /// What to do when the last job has not ended
    #[arg(long, default_value = "skip", ignore_case = true)]
    #[arg(value_parser = choice::of::<Overlap>())]
    overlap: Overlap,
    /// Check and show the schedule; store nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    post: PostFlags,
}

pub async fn run(command: Command, session: &Session) -> Result {
    match command {
        Command::Daemon(args) => daemon::run(args, session).await,
        Command::Add(args) => add(*args, session).await,
        Command::List => list(session).await,
        Command::Show { name } => show(name, session).await,
        Command::Pause { name } => pause(name, session).await,
        Command::Resume { name } => resume(name, session).await,
        Command::Remove { name } => remove(name, session).await,
        Command::Trigger { name } => trigger(&name, session).await,
        Command::Next(args) => next(args, session),
    }
}

async fn add(args: AddArgs, session: &Session) -> Result {
    const KIND: &str = "content.schedule_add";
    let now = Clock::default().now();
    let channels = ak::channels(session.home.settings()?)?;
    let zone = channels.settings.zone(args.times.tz.as_deref())?;
    let first_firing = Cron::new(&args.times.cron, zone.clone())?.first_after(now)?;
    check_name(&args.name).map_err(ak::Error::BadName)?;
    let action = match args.dag {
        Some(file) => job_action(&file, args.context.as_deref(), &channels, session)?,
        None => posts_action(args.post, &zone, now, &channels)?,
    };
    let definition = Definition {
        cron: args.times.cron,
        zone: when::zone_name(&zone).to_owned(),
        catch_up: args.catch_up,
        overlap: args.overlap,
        action,
        from_api: false,
    };
    if args.dry_run {
        // A dry run must also refuse a definition that could not be stored.
        definition.to_stored()?;
        let schedule = Schedule::new(args.name, definition, Some(first_firing));
        let text = || format!("Dry run: {}", describe(&schedule));
        return session.out.answer(KIND, schedule.to_json(), text);
    }
    let ak = session.start(channels.settings)?;
    let schedule = ak.put_schedule(args.name, definition).await?;
    session
        .out
        .done(KIND, schedule.to_json(), || describe(&schedule))?;
    session.note_missing_scheduler(&ak).await
}

fn job_action(
    file: &Path,
    context: Option<&str>,
    channels: &Channels,
    session: &Session,
) -> Result<Action> {
    for need in Dag::from_file(file)?.unmet_needs(channels) {
        session
            .out
            .note(format!("The daemon will need this: {need}"));
    }
    Ok(Action::Job {
        file: std::path::absolute(file).map_err(ak::Error::file("find", file))?,
        context: dag::context(context)?,
    })
}

fn posts_action(
    flags: PostFlags,
    zone: &TimeZone,
    now: Timestamp,
    channels: &Channels,
) -> Result<Action> {
    let base = Draft {
        zone: Some(when::zone_name(zone).to_owned()),
        ..Draft::default()
    };
    let mut posts = Vec::new();
    for draft in flags.into_drafts(base)? {
        posts.push(channels.admit(draft, now)?);
    }
    Ok(Action::Posts(posts))
}

/// Reads all the schedules, a page at a time.
pub struct SchedulePages {
    /// The name after which the next page starts. `None` once the last page has been read.
    after: Option<String>,
}

impl SchedulePages {
    pub fn new() -> Self {
        Self {
            after: Some(String::new()),
        }
    }

    pub async fn next(&mut self, ak: &Service) -> Result<Option<Vec<Schedule>>> {
        let Some(after) = self.after.take() else {
            return Ok(None);
        };
        let query = PageOfSchedules {
            after,
            limit: usize::MAX,
        };
        let page = ak.queue.send(query).await??;
        self.after = page.next_after;
        Ok(Some(page.schedules))
    }
}

async fn list(session: &Session) -> Result {
    let ak = session.open().await?;
    if session.out.json {
        list_as_json(&ak).await
    } else {
        list_as_text(&ak).await
    }
}

async fn list_as_json(ak: &Service) -> Result {
    let mut pages = SchedulePages::new();
    // The first page is read before anything is printed, so that a failure leaves no broken JSON.
    let mut page = pages.next(ak).await?;
    let mut list = JsonList::start("content.schedule_list", json!({ "schedules": [] }))?;
    while let Some(schedules) = page {
        for schedule in schedules {
            list.push(&schedule.to_json())?;
        }
        page = pages.next(ak).await?;
    }
    list.finish()
}

async fn list_as_text(ak: &Service) -> Result {
    let mut out = BufWriter::new(io::stdout());
    let mut pages = SchedulePages::new();
    let mut has_printed = false;
    while let Some(schedules) = pages.next(ak).await? {
        for schedule in schedules {
            if has_printed {
                writeln!(out)?;
            }
            writeln!(out, "{}", printable(&describe(&schedule)))?;
            has_printed = true;
        }
    }
    if !has_printed {
        writeln!(out, "No schedules. Add one with `ak content schedule add`.")?;
    }
    Ok(out.flush()?)
}

async fn show(name: String, session: &Session) -> Result {
    let ak = session.open().await?;
    let (schedule, firings) = ak.queue.send(GetSchedule(name)).await??;
    let mut data = schedule.to_json();
    data["firings"] = json!(firings);
    session.out.answer("content.schedule_show", data, || {
        let zone = zone_of(&schedule);
        let rows = firings
            .iter()
            .map(|firing| [when::local(firing.at, &zone), firing.outcome.to_string()]);
        let text = format!("{}\n\n{}", describe(&schedule), table(rows));
        text.trim_end().to_owned()
    })
}

async fn pause(name: String, session: &Session) -> Result {
    let ak = session.open().await?;
    let schedule = ak.switch_schedule(name, Switch::Pause).await?;
    let data = schedule.to_json();
    session
        .out
        .done("content.schedule_pause", data, || describe(&schedule))
}

async fn resume(name: String, session: &Session) -> Result {
    let ak = session.open().await?;
    let schedule = ak.switch_schedule(name, Switch::Resume).await?;
    let data = schedule.to_json();
    session
        .out
        .done("content.schedule_resume", data, || describe(&schedule))
}

async fn remove(name: String, session: &Session) -> Result {
    let ak = session.open().await?;
    let schedule = ak.switch_schedule(name, Switch::Remove).await?;
    let data = schedule.to_json();
    session.out.done("content.schedule_remove", data, || {
        format!("Removed {}.", schedule.name)
    })
}

async fn trigger(name: &str, session: &Session) -> Result {
    let ak = session.open().await?;
    let firing = ak.trigger(name).await?;
    if let Fired::Failed { error } = firing.outcome {
        return Err(Failure::Unsuccessful(format!(
            "{name} could not fire: {error}"
        )));
    }
    let data = json!(firing);
    session.out.done("content.schedule_trigger", data, || {
        format!("{name}: {}.", firing.outcome)
    })?;
    session.note_missing_scheduler(&ak).await
}

fn next(args: NextArgs, session: &Session) -> Result {
    let now = Clock::default().now();
    let zone = session.home.settings()?.zone(args.times.tz.as_deref())?;
    let cron = Cron::new(&args.times.cron, zone.clone())?;
    let from = match args.from {
        Some(text) => when::parse(&text, &zone, now)?,
        None => now,
    };
    // An expression that never fires is an error, not an empty list.
    cron.first_after(from)?;
    let times: Vec<Timestamp> = cron.after(from).take(args.count as usize).collect();
    let data = json!({ "times": times, "description": cron.in_words() });
    session.out.answer("content.schedule_next", data, || {
        let mut text = format!("{} ({}):", cron.in_words(), when::zone_name(&zone));
        for time in times {
            text += &format!("\n  {}", when::local(time, &zone));
        }
        text
    })
}

fn zone_of(schedule: &Schedule) -> TimeZone {
    schedule.definition.zone().unwrap_or(TimeZone::UTC)
}

fn describe(schedule: &Schedule) -> String {
    let name = &schedule.name;
    let problem = schedule.problem();
    if schedule.unreadable.is_some() {
        return format!("{name} {}", problem.unwrap_or_default());
    }
    let definition = &schedule.definition;
    let (cron_in_words, next_firings) = schedule.outlook();
    let mut lines = vec![
        format!("{name} {}", describe_action(&definition.action)),
        format!("{cron_in_words} ({}, {})", definition.cron, definition.zone),
    ];
    if next_firings.is_empty() {
        lines.push("Paused".to_owned());
    } else {
        let zone = zone_of(schedule);
        let times: Vec<String> = next_firings
            .iter()
            .map(|time| when::local(*time, &zone))
            .collect();
        lines.push(format!("Next: {}", times.join(", ")));
    }
    if let Some(problem) = problem {
        lines.push(format!("It {problem}"));
    }
    lines.join("\n  ")
}

fn describe_action(action: &Action) -> String {
    match action {
        Action::Job { file, .. } => format!("runs {}", file.display()),
        Action::Posts(posts) => {
            let channels: Vec<&str> = action.channels().collect();
            let body = posts.first().map_or("", |post| &post.content.body);
            format!(
                "posts to {}: {}",
                channels.join(", "),
                excerpt(body, BODY_EXCERPT_CHARS)
            )
        }
    }
}
