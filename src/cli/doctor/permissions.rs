//! Checks that other users cannot get at the secrets, and that this user owns the data.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use ak::model::config::settings::Settings;
use ak::model::secret::Secret;

use super::files_in;
use super::findings::{Check, Findings};
use crate::config::Home;

const OTHERS_MAY_ENTER: u32 = 0o001;
const OTHERS_MAY_READ_OR_WRITE: u32 = 0o006;

pub fn check(home: &Home, settings: &Settings, findings: &mut Findings) {
    for file in files_with_secrets(home, settings) {
        if is_open_to_others(&file) {
            let file = file.display();
            let text =
                format!("other users can get at the secrets in {file}; run `chmod o-rwx {file}`");
            findings.problem(Check::Permissions, text);
        }
    }
    if let Some(path) = data_of_another_user(home) {
        let text = format!(
            "{} belongs to another user; run ak as that user, or `chown -R` the home",
            path.display()
        );
        findings.problem(Check::Permissions, text);
    }
    findings.otherwise_ok(Check::Permissions, "the data and the secrets are private");
}

fn files_with_secrets(home: &Home, settings: &Settings) -> BTreeSet<PathBuf> {
    settings
        .secrets()
        .filter_map(|secret| match secret {
            Secret::Literal(_) => Some(home.config.clone()),
            Secret::File(path) => Some(settings.folder.join(path)),
            Secret::Env(_) => None,
        })
        .collect()
}

fn is_open_to_others(file: &Path) -> bool {
    let Ok(file) = file.canonicalize() else {
        return false;
    };
    let folder = file.parent().unwrap_or(&file);
    has_any_mode_bit(folder, OTHERS_MAY_ENTER) && has_any_mode_bit(&file, OTHERS_MAY_READ_OR_WRITE)
}

fn has_any_mode_bit(path: &Path, bits: u32) -> bool {
    path.metadata().is_ok_and(|file| file.mode() & bits != 0)
}

/// The data folder if another user owns it, or else a file in it that another user owns.
fn data_of_another_user(home: &Home) -> Option<PathBuf> {
    let this_user = rustix::process::geteuid().as_raw();
    let is_foreign = |path: &PathBuf| path.metadata().is_ok_and(|file| file.uid() != this_user);
    let folder = home.folder.join("content");
    if is_foreign(&folder) {
        return Some(folder);
    }
    files_in(&folder).into_iter().rfind(is_foreign)
}
