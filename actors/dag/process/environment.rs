//! Keeping ak's own secrets, and those of other DAGs, from a DAG's commands.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;

use crate::dag::file::read_file;
use crate::dag::resources::Resources;
use crate::dag::spec::yaml;
use crate::dag::task::Task;
use crate::messages::SecretVariables;
use crate::model::error::{Error, Result};
use crate::model::job::Spec;

/// What ak itself reads from the environment, and no command needs.
const OWN_VARIABLES: [&str; 5] = [
    "AK_API_TOKEN",
    "AK_DATABASE_URL",
    "NOTIFY_SOCKET",
    "WATCHDOG_USEC",
    "WATCHDOG_PID",
];
/// Withheld like another DAG's secret, so a DAG that needs it declares it.
const DATABASE_PASSWORD: &str = "PGPASSWORD";

/// The environment variables that the commands of `task` do not inherit.
pub async fn withheld_variables(task: &Task) -> Result<&BTreeSet<String>> {
    let find = || find_withheld(task.dag.spec(), &task.resources);
    task.secrets.withheld.get_or_try_init(find).await
}

async fn find_withheld(own: &Spec, resources: &Resources) -> Result<BTreeSet<String>> {
    let folder = resources.home.join("dags");
    let in_folder = tokio::task::spawn_blocking(move || declared_in(&folder));
    let stored = resources.store.secret_variables.send(SecretVariables);
    let mut names = BTreeSet::from_iter(stored.await??);
    names.extend(in_folder.await.map_err(|_| Error::Stopped)?);
    names.insert(DATABASE_PASSWORD.to_owned());
    for name in own.secret_variables() {
        names.remove(name);
    }
    let of_the_config = resources.channels.settings.secret_variables();
    names.extend(of_the_config.chain(OWN_VARIABLES).map(str::to_owned));
    Ok(names)
}

/// The variables that the DAG files in `folder` declare as secrets, whether or not those have ever run.
fn declared_in(folder: &Path) -> Vec<String> {
    struct Declared {
        modified: SystemTime,
        names: Vec<String>,
    }
    static KNOWN: Mutex<BTreeMap<PathBuf, Declared>> = Mutex::new(BTreeMap::new());

    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    let mut names = Vec::new();
    for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
        let path = entry.path();
        let Ok(modified) = path.metadata().and_then(|file| file.modified()) else {
            continue;
        };
        if path
            .extension()
            .is_none_or(|extension| extension != "yaml" && extension != "yml")
        {
            continue;
        }
        if known
            .get(&path)
            .is_none_or(|declared| declared.modified != modified)
        {
            let Ok(text) = read_file(&path) else {
                continue;
            };
            known.insert(
                path.clone(),
                Declared {
                    modified,
                    names: secret_variables(&text),
                },
            );
        }
        names.extend_from_slice(&known[&path].names);
    }
    names
}

/// The environment variables that the DAG `text` declares as secrets, whatever else is wrong with it.
fn secret_variables(text: &str) -> Vec<String> {
    let Ok(root) = yaml::parse(text, &mut Vec::new()) else {
        return Vec::new();
    };
    let secrets = root
        .get("secrets")
        .map(|secrets| secrets.value.pairs())
        .unwrap_or_default();
    let variable = |secret: &yaml::Pair| match &secret.value.get("env")?.value.form {
        yaml::Form::Scalar { text, .. } => Some(text.clone()),
        yaml::Form::List(_) | yaml::Form::Map(_) => None,
    };
    secrets.iter().filter_map(variable).collect()
}
