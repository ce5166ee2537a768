//! Reporting a failure, with advice in the command line's terms.

use ak::model::error::Advice;
use ak::model::text::printable;
use serde_json::json;

use super::output::envelope;
use crate::failure::Failure;
use crate::logging;

/// Whether a failure is also reported as a line of JSON.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Audience {
    People,
    Programs,
}

/// Writes `failure` to standard error.
pub fn report(failure: &Failure, audience: Audience) {
    let message = failure.to_string();
    let hints: Vec<String> = failure.advice().iter().map(hint).collect();
    let mut text = format!("error: {message}\n");
    for hint in &hints {
        text += &format!("hint: {hint}\n");
    }
    logging::write(&printable(&text));
    if audience == Audience::Programs {
        report_as_json(failure.code(), &message, &hints);
    }
}

/// An error with its hints, for a list that has one line for each.
pub fn in_one_line(error: impl Into<Failure>) -> String {
    let failure = error.into();
    let mut pieces = vec![failure.to_string()];
    pieces.extend(failure.advice().iter().map(hint));
    pieces.join("; ")
}

pub fn report_as_json(code: &str, message: &str, hints: &[String]) {
    let data = json!({ "code": code, "message": printable(message), "hints": hints });
    logging::write(&format!("{}\n", envelope("error", data)));
}

/// The command or flag that takes a step.
fn hint(advice: &Advice) -> String {
    match advice {
        Advice::Set { option, value } => {
            let flag = format!("--{} {value}", option.replace('_', "-"));
            format!("give {}", flag.trim_end())
        }
        Advice::Confirm => "give --yes".to_owned(),
        Advice::AddChannel => "`ak content channel add NAME URL` saves a channel".to_owned(),
        Advice::ListPosts => "`ak content queue list` shows the ids".to_owned(),
        Advice::ShowPost(id) => format!("`ak content queue show {id}` shows the post"),
        Advice::RetryPost(id) => format!("`ak content queue retry {id}` sends it again"),
        Advice::RetractPost(id) => format!("`ak content queue retract {id}` deletes its messages"),
        Advice::RemovePost(id) => format!("`ak content queue remove {id}` deletes its record"),
        Advice::ListJobs => "`ak dag list` and `ak dag history` show the ids".to_owned(),
        Advice::ShowJob(id) => format!("`ak dag status {id}` shows the job"),
        Advice::ListDags => "the DAGs that have names are in the home's dags folder".to_owned(),
        Advice::RestoreBackup => "`ak db restore FILE --yes` restores a backup".to_owned(),
        Advice::CreateUtf8Database => "run `createdb --encoding UTF8 --template template0 NAME`, \
             and then `pg_dump --schema ak OLD | psql NAME`"
            .to_owned(),
    }
}
