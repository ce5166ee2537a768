//! `ak content channel`.

mod add;

use ak::model::channel::Target;
use ak::model::draft::Draft;
use serde_json::json;

use super::output::{table, without_nulls};
use super::{Session, publish};
use crate::failure::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Save a destination in the config under a name
    #[command(after_help = "Example:\n  \
        ak content channel add news https://discord.com/api/webhooks/ID/TOKEN")]
    Add(Box<add::AddArgs>),
    /// List the configured channels
    #[command(after_help = "Example:\n  ak content channel list --json")]
    List,
    /// Send a test post to a channel now
    #[command(after_help = "Example:\n  ak content channel test news")]
    Test {
        /// The channel's name, as --channel takes it
        name: String,
    },
}

pub async fn run(command: Command, session: &Session) -> Result {
    match command {
        Command::Add(args) => add::run(*args, session),
        Command::List => list(session),
        Command::Test { name } => test(name, session).await,
    }
}

fn list(session: &Session) -> Result {
    let channels = ak::channels(session.home.settings()?)?;
    let mut entries = Vec::new();
    let mut rows = vec![["NAME", "KIND", "URL"].map(String::from)];
    for (name, settings) in &channels.settings.channels {
        let target = Target {
            channel: name.clone(),
            url: None,
        };
        let url = match channels.resolve(&target) {
            Ok(destination) => Ok(destination.url.to_string()),
            Err(error) => Err(error.to_string()),
        };
        entries.push(without_nulls(json!({
            "name": name,
            "kind": settings.kind,
            "url": url.as_ref().ok(),
            "problem": url.as_ref().err(),
        })));
        let url_or_problem = url.unwrap_or_else(|problem| problem);
        rows.push([name.clone(), settings.kind.clone(), url_or_problem]);
    }
    let data = json!({ "channels": entries });
    session.out.answer("content.channel_list", data, || {
        if entries.is_empty() {
            "No channels. Add one with `ak content channel add NAME URL`.".to_owned()
        } else {
            table(rows)
        }
    })
}

async fn test(name: String, session: &Session) -> Result {
    let ak = session.start(session.home.settings()?)?;
    let drafts = vec![Draft::test_of(name)];
    publish::send_now(&ak, drafts, "content.channel_test", session).await
}
