//! `ak content channel`.

mod add;

use ak::Caller::Local;
use ak::requests::{ChannelView, Interruption, TestChannel};
use serde_json::json;

use super::output::table;
use super::{Session, publish};
use crate::failure::Result;
use crate::signals;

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
    let channels = ChannelView::all_in(&ak::channels(session.home.settings()?)?);
    let data = json!({ "channels": channels });
    session.out.answer("content.channel_list", data, || {
        if channels.is_empty() {
            return "No channels. Add one with `ak content channel add NAME URL`.".to_owned();
        }
        let mut rows = vec![["NAME", "KIND", "URL"].map(String::from)];
        for channel in channels {
            let url_or_problem = channel.url.or(channel.problem).unwrap_or_default();
            rows.push([channel.name, channel.kind, url_or_problem]);
        }
        table(rows)
    })
}

async fn test(name: String, session: &Session) -> Result {
    let ak = session.start(session.home.settings()?)?;
    let interruption = Interruption::by(signals::interruption()?);
    let result = ak
        .call(
            Local,
            TestChannel {
                name,
                key: None,
                interruption,
            },
        )
        .await;
    publish::finish_sending(&ak, vec![result], "content.channel_test", session).await
}
