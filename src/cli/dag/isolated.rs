//! `ak dag run-isolated`: the process in which a daemon runs a job that may have crashed it.

use std::ffi::OsString;

use ak::model::job::JobId;
use ak::model::owner::OwnerId;

use crate::cli::Session;
use crate::config::Home;
use crate::failure::Result;
use crate::signals;

/// The arguments with which a daemon starts this command. It adds the job's id and its own.
pub fn arguments(home: &Home) -> Vec<OsString> {
    let mut arguments = Vec::new();
    if home.config.exists() {
        arguments.push("--config".into());
        arguments.push(home.config.clone().into());
    }
    arguments.push("dag".into());
    arguments.push("run-isolated".into());
    arguments
}

pub async fn run(id: JobId, daemon: i64, session: &Session) -> Result {
    let interruption = signals::interruption()?;
    ak::volunteer_for_the_oom_killer();
    crate::limits::allow_many_connections();
    let ak = session.start(session.home.settings()?)?;
    let daemon = OwnerId(daemon);
    tokio::select! {
        released = ak.run_isolated(id, daemon) => released?,
        () = interruption => {}
    }
    Ok(ak.stop().await?)
}
