//! The command line: a thin front on the library's requests.

mod advice;
mod channel;
mod choice;
mod dag;
mod db;
mod doctor;
mod export;
mod extra_flags;
mod help;
mod import;
mod input;
mod listing;
mod output;
mod post_flags;
mod publish;
mod queue;
mod schedule;
mod selection;
mod session;
mod show;
mod status;

use std::io::ErrorKind;
use std::path::PathBuf;

use ak::model::error::Code;
use ak::model::secret::hide_urls;
use ak::model::text::printable;
use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};
use tracing::Level;

use self::advice::Audience;
pub use self::dag::isolated::arguments as isolation_arguments;
pub use self::session::Session;
use crate::failure::{Failure, Result};
use crate::{logging, signals};

/// Delivers scheduled posts to webhooks: on time, through crashes, with a record of what happened.
#[derive(Parser)]
#[command(
    name = "ak",
    version,
    disable_version_flag = true,
    max_term_width = 110
)]
#[command(after_help = "Example:\n  \
    ak content channel add news https://discord.com/api/webhooks/ID/TOKEN\n  \
    ak content publish --channel news --body 'Doors open' --at 'in 2h'\n  \
    ak content schedule daemon\n\n\
    The config (ak.toml) and the data (content/) are in $AGENTKIT_HOME, or else in ~/.agentkit.\n\
    Exit status: 0 success, 1 failure, 2 bad flags or values, 3 bad content or interrupted.")]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    /// Print the version
    #[arg(long, action = clap::ArgAction::Version)]
    version: (),
    #[command(flatten)]
    flags: Flags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
#[allow(
    clippy::struct_excessive_bools,
    reason = "each is a switch on the command line"
)]
struct Flags {
    /// Print one line of JSON
    #[arg(long, global = true)]
    json: bool,
    /// Print only ids, results and errors
    #[arg(short, long, global = true)]
    quiet: bool,
    /// Log each step on stderr
    #[arg(short = 'V', long, global = true)]
    verbose: bool,
    /// Answer yes to every question
    #[arg(short, long, global = true)]
    yes: bool,
    /// Never ask a question
    #[arg(long, global = true)]
    no_interactive: bool,
    /// The config file [default: ak.toml in the home]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Command {
    /// Publish, queue and schedule posts
    #[command(after_help = "Example:\n  \
        ak content publish --channel news --body 'Doors open' --at 'in 2h'")]
    Content {
        #[command(subcommand)]
        command: Option<Content>,
    },
    /// Run pipelines of commands, requests, LLM calls and approvals
    #[command(
        after_help = "Example:\n  ak dag run release-notes.yaml --context '{\"tag\": \"v1.0\"}'"
    )]
    Dag {
        #[command(subcommand)]
        command: Option<dag::Command>,
    },
    /// Back up, restore or move all that is stored
    #[command(after_help = "Example:\n  ak db backup ak.db")]
    Db {
        #[command(subcommand)]
        command: Option<db::Command>,
    },
    /// Show the store, the schedulers, what is due and what is wrong; exit 1 if ak itself cannot
    /// work
    #[command(after_help = "Example:\n  ak status || echo 'posts are stuck'")]
    Status,
    /// Check the config, permissions, secrets, store and clock, and say how to mend them; nothing
    /// is posted
    #[command(after_help = "Example:\n  ak doctor")]
    Doctor,
    /// Print completions for a shell
    #[command(after_help = "Example:\n  \
        ak completions bash > ~/.local/share/bash-completion/completions/ak")]
    Completions { shell: clap_complete::Shell },
    /// Write the man pages to a folder
    #[command(after_help = "Example:\n  ak man ~/.local/share/man/man1")]
    Man {
        /// Where the pages go
        folder: PathBuf,
    },
}

#[derive(Subcommand)]
enum Content {
    /// Send a post now, or queue it for a time
    Publish(Box<publish::Args>),
    /// See and change the queue
    #[command(after_help = "Example:\n  ak content queue list --status failed")]
    Queue {
        #[command(subcommand)]
        command: Option<Box<queue::Command>>,
    },
    /// Name the places that posts go to
    #[command(after_help = "Example:\n  ak content channel test news")]
    Channel {
        #[command(subcommand)]
        command: Option<channel::Command>,
    },
    /// Run the scheduler, and keep recurring schedules
    #[command(after_help = "Example:\n  ak content schedule daemon")]
    Schedule {
        #[command(subcommand)]
        command: Option<schedule::Command>,
    },
}

/// Runs the command line and returns its exit status.
pub async fn run() -> i32 {
    let mut audience = Audience::People;
    let result = match parse() {
        Ok((cli, matches)) => {
            // The daemon logs plain text, whatever the flags say.
            if cli.flags.json && command_path(&matches).last() != Some(&"daemon") {
                audience = Audience::Programs;
            }
            dispatch(cli, &matches).await
        }
        Err(error) if error.use_stderr() => return refuse_flags(&error),
        Err(help) => help.print().map_err(Failure::from),
    };
    match result {
        Ok(()) => 0,
        Err(Failure::Output(error)) if error.kind() == ErrorKind::BrokenPipe => 0,
        Err(failure) => {
            advice::report(&failure, audience);
            failure.exit_status()
        }
    }
}

/// Reports a command line that cannot be parsed, and returns the exit status.
fn refuse_flags(error: &clap::Error) -> i32 {
    // The parser quotes what it refuses, which may be a webhook URL.
    let explanation = hide_urls(&help::explain_refusal(error));
    logging::write(&printable(&explanation));
    let is_given = |word: &str| std::env::args_os().any(|argument| argument == word);
    if is_given("--json") && !is_given("daemon") {
        let message = explanation.trim().trim_start_matches("error: ");
        advice::report_as_json(Code::BadValue.name(), message, &[]);
    }
    error.exit_code()
}

fn parse() -> Result<(Cli, ArgMatches), clap::Error> {
    let matches = Cli::command().try_get_matches()?;
    Ok((Cli::from_arg_matches(&matches)?, matches))
}

async fn dispatch(cli: Cli, matches: &ArgMatches) -> Result {
    signals::install()?;
    let path = command_path(matches);
    start_logging(&path, &cli.flags);
    let session = || Session::new(&cli.flags);
    let Some(command) = cli.command else {
        return help::print(&path);
    };
    match command {
        Command::Content { command } => match command {
            Some(command) => dispatch_content(command, &cli.flags, &path).await,
            None => help::print(&path),
        },
        Command::Dag { command } => match command {
            Some(command) => dag::run(command, &session()?).await,
            None => help::print(&path),
        },
        Command::Db { command } => match command {
            Some(command) => db::run(command, &session()?),
            None => help::print(&path),
        },
        Command::Status => status::run(&session()?).await,
        Command::Doctor => doctor::run(&session()?).await,
        Command::Completions { shell } => help::print_completions(shell),
        Command::Man { folder } => help::write_man_pages(&folder),
    }
}

async fn dispatch_content(command: Content, flags: &Flags, path: &[&str]) -> Result {
    let session = || Session::new(flags);
    match command {
        Content::Publish(args) => publish::run(*args, &session()?).await,
        Content::Queue { command } => match command {
            Some(command) => queue::run(*command, &session()?).await,
            None => help::print(path),
        },
        Content::Channel { command } => match command {
            Some(command) => channel::run(command, &session()?).await,
            None => help::print(path),
        },
        Content::Schedule { command } => match command {
            Some(command) => schedule::run(command, &session()?).await,
            None => help::print(path),
        },
    }
}

/// The names of the subcommands, such as `["content", "queue", "list"]`.
fn command_path(mut matches: &ArgMatches) -> Vec<&str> {
    let mut path = Vec::new();
    while let Some((name, inner)) = matches.subcommand() {
        path.push(name);
        matches = inner;
    }
    path
}

fn start_logging(path: &[&str], flags: &Flags) {
    if flags.verbose {
        logging::start(Level::INFO, "ak::");
        return;
    }
    match path {
        [.., "daemon" | "run-isolated"] => logging::start(Level::INFO, "ak::"),
        [.., "run-pending"] => logging::start(Level::WARN, "ak::"),
        // A job is done once its posts are queued, so only the log can say that one of them failed.
        ["dag", "run" | "retry"] => logging::start(Level::WARN, "ak::publisher"),
        _ => logging::start(Level::ERROR, "ak::queue"),
    }
}
