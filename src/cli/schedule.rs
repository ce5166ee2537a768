//! `ak content schedule`, apart from the daemon.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use ak::Caller::Local;
use ak::Service;
use ak::dag::Dag;
use ak::model::schedule::{Action, CatchUp, Fired, Overlap, Schedule, ScheduleView};
use ak::model::text::{excerpt, printable};
use ak::model::time::clock::Clock;
use ak::model::time::when;
use ak::requests::{
    AddSchedule, CronTimes, DagFile, GetSchedule, PageOfSchedules, PauseSchedule, RemoveSchedule,
    ResumeSchedule, ScheduleReport, ScheduleRequest, ScheduledWork, TriggerSchedule,
};
use jiff::tz::TimeZone;
use serde_json::json;

use super::extra_flags::{self, ExtraFlags};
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
    #[arg(long, value_name = "FILE", conflicts_with_all = ["PostFlags", extra_flags::GROUP])]
    dag: Option<PathBuf>,
    /// The job's context
    #[arg(
        long,
        value_name = "JSON|@FILE",
        requires = "dag",
        conflicts_with_all = ["PostFlags", extra_flags::GROUP]
    )]
    context: Option<String>,
    /// What to do when the last job has not ended
    #[arg(long, default_value = "skip", ignore_case = true)]
    #[arg(conflicts_with_all = ["PostFlags", extra_flags::GROUP])]
    #[arg(value_parser = choice::of::<Overlap>())]
    overlap: Overlap,
    /// Check and show the schedule; store nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    post: PostFlags,
    #[command(flatten)]
    extras: ExtraFlags,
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
    let work = match &args.dag {
        Some(file) => ScheduledWork::Job {
            dag: DagFile::Path(file.clone()),
            context: dag::context(args.context.as_deref())?,
        },
        None => ScheduledWork::Post(Box::new(args.post.into_request(args.extras)?)),
    };
    let request = ScheduleRequest {
        name: args.name,
        cron: args.times.cron,
        timezone: args.times.tz,
        catch_up: args.catch_up,
        overlap: args.overlap,
        work,
        dry_run: false,
    };
    // The request is checked before the store is opened, so that a refusal leaves nothing behind.
    let check_dag = |_| {
        let file = args.dag.unwrap_or_default();
        for need in Dag::from_file(&file)?.unmet_needs(&channels) {
            session
                .out
                .note(format!("The daemon will need this: {need}"));
        }
        Ok(file)
    };
    let checked = request
        .clone()
        .admit(&channels, Local.reach(), now, check_dag)?;
    if args.dry_run {
        let text = || format!("Dry run: {}", describe(&checked));
        return session.out.answer(KIND, ScheduleView::from(&checked), text);
    }
    let ak = session.start(channels.settings)?;
    let schedule = ak.call(Local, AddSchedule(request)).await?;
    session
        .out
        .done(KIND, ScheduleView::from(&schedule), || describe(&schedule))?;
    session.note_missing_scheduler(&ak).await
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
        let page = ak.call(Local, query).await?;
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
            list.push(&ScheduleView::from(&schedule))?;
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
    let report = ak.call(Local, GetSchedule(name)).await?;
    let data = ScheduleView::from(report.clone());
    let ScheduleReport { schedule, firings } = report;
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
    let schedule = ak.call(Local, PauseSchedule(name)).await?;
    let data = ScheduleView::from(&schedule);
    session
        .out
        .done("content.schedule_pause", data, || describe(&schedule))
}

async fn resume(name: String, session: &Session) -> Result {
    let ak = session.open().await?;
    let schedule = ak.call(Local, ResumeSchedule(name)).await?;
    let data = ScheduleView::from(&schedule);
    session
        .out
        .done("content.schedule_resume", data, || describe(&schedule))
}

async fn remove(name: String, session: &Session) -> Result {
    let ak = session.open().await?;
    let schedule = ak.call(Local, RemoveSchedule(name)).await?;
    let data = ScheduleView::from(&schedule);
    session.out.done("content.schedule_remove", data, || {
        format!("Removed {}.", schedule.name)
    })
}

async fn trigger(name: &str, session: &Session) -> Result {
    let ak = session.open().await?;
    let firing = ak.call(Local, TriggerSchedule::new(name)).await?;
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
    let from = args.from.as_deref().unwrap_or("now");
    let next = CronTimes::of(&args.times.cron, &zone, from, args.count as usize, now)?;
    session.out.answer("content.schedule_next", &next, || {
        let mut text = format!("{} ({}):", next.description, when::zone_name(&zone));
        for time in &next.times {
            text += &format!("\n  {}", when::local(*time, &zone));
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
    let cron_in_words = schedule.description();
    let next_firings = schedule.next_firings();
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
