//! The files that a `publish` node attaches. A template may choose a file, but not lead out of its folder.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::dag::attempt::Failure;
use crate::dag::task::Task;
use crate::dag::{budget, template};
use crate::host;
use crate::model::error::Error;
use crate::model::post::attachment::{Attachment, MAX_BYTES};
use crate::model::secret::Secret;

/// More than any kind of channel takes.
const MAX_ATTACHMENTS: usize = 20;

/// Reads the files at `paths`, which were rendered from the list `templates`.
pub async fn read(
    paths: &[String],
    templates: &Value,
    task: &Task,
) -> Result<Vec<Attachment>, Failure> {
    if paths.is_empty() {
        return Ok(Vec::new());
    }
    if paths.len() > MAX_ATTACHMENTS {
        return Err(Failure::permanent(format!(
            "`attach` is over the limit of {MAX_ATTACHMENTS} files"
        )));
    }
    let folder = &task.dag.spec().folder;
    let mut files = Vec::new();
    for (position, path) in paths.iter().enumerate() {
        let file = folder.join(path);
        if let Some(source) = templates[position]
            .as_str()
            .filter(|source| template::is_template(source))
        {
            check_confined(&file, &folder.join(fixed_folder(source)), task)?;
        }
        files.push(file);
    }
    let read_all = move || {
        files
            .iter()
            .map(|file| Ok(host::read_attachment(file)?))
            .collect()
    };
    budget::off_thread_if_large(MAX_BYTES, read_all).await
}

/// The folder that the text before the first template in `source` names.
fn fixed_folder(source: &str) -> &str {
    let first_template = ["{{", "{%"]
        .into_iter()
        .filter_map(|opening| source.find(opening))
        .min();
    let fixed = &source[..first_template.unwrap_or(source.len())];
    fixed.rfind('/').map_or("", |slash| &fixed[..=slash])
}

fn check_confined(file: &Path, folder: &Path, task: &Task) -> Result<(), Failure> {
    let real_file = file.canonicalize().map_err(Error::file("read", file))?;
    let real_folder = folder.canonicalize().map_err(Error::file("read", folder))?;
    if !real_file.starts_with(&real_folder) {
        return Err(Failure::permanent(format!(
            "the attachment {} is outside {}; to attach from another folder, write that folder before the template",
            file.display(),
            real_folder.display()
        )));
    }
    let is_private = |path: &PathBuf| {
        path.canonicalize()
            .is_ok_and(|private| real_file.starts_with(private))
    };
    if private_paths(task).iter().any(is_private) {
        return Err(Failure::permanent(format!(
            "the attachment {} is one of ak's own files, or a secret",
            file.display()
        )));
    }
    Ok(())
}

/// The store, the config and the files that hold secrets. A DAG may well lie in the same folder.
fn private_paths(task: &Task) -> Vec<PathBuf> {
    let settings = &task.resources.channels.settings;
    let spec = task.dag.spec();
    let mut paths = vec![
        task.resources.home.join("content"),
        task.resources.home.join("ak.toml"),
    ];
    let of_config = settings.secrets().map(|secret| (&settings.folder, secret));
    let of_dag = spec.secrets.values().map(|secret| (&spec.folder, secret));
    for (folder, secret) in of_config.chain(of_dag) {
        if let Secret::File(path) = secret {
            paths.push(folder.join(path));
        }
    }
    paths
}
