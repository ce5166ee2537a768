//! The DAGs that callers may name, which are the files in the home's `dags` folder.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use tokio::sync::Mutex;

use super::workers::on_another_thread;
use crate::dag::Dag;
use crate::model::error::{Error, Result};
use crate::model::text::check_name;

const EXTENSION: &str = "yaml";

/// Keeps each DAG parsed until its file changes.
pub struct DagFolder {
    folder: PathBuf,
    cache: Mutex<HashMap<PathBuf, Cached>>,
}

struct Cached {
    version: FileVersion,
    dag: Dag,
}

#[derive(PartialEq, Eq)]
struct FileVersion {
    modified_at: SystemTime,
    bytes: u64,
}

impl FileVersion {
    fn of(path: &Path) -> io::Result<Self> {
        let metadata = path.metadata()?;
        Ok(Self {
            modified_at: metadata.modified()?,
            bytes: metadata.len(),
        })
    }
}

impl DagFolder {
    pub fn new(folder: PathBuf) -> Self {
        Self {
            folder,
            cache: Mutex::default(),
        }
    }

    /// Where the DAG called `name` is, or would be.
    pub fn path(&self, name: &str) -> Result<PathBuf> {
        check_name(name).map_err(Error::BadName)?;
        Ok(self.folder.join(format!("{name}.{EXTENSION}")))
    }

    /// The DAG called `name`. Since any caller may start it, its URLs are confined as a remote caller's are.
    pub async fn get(&self, name: &str) -> Result<Dag> {
        let path = self.path(name)?;
        let Ok(version) = FileVersion::of(&path) else {
            return Err(Error::DagNotFound(name.to_owned()));
        };
        let mut cache = self.cache.lock().await;
        if let Some(cached) = cache.get(&path)
            && cached.version == version
        {
            return Ok(cached.dag.clone());
        }
        let file = path.clone();
        let dag = on_another_thread(move || Dag::from_file(&file))
            .await??
            .for_api_callers();
        cache.insert(
            path,
            Cached {
                version,
                dag: dag.clone(),
            },
        );
        Ok(dag)
    }

    /// The names that [`get`](Self::get) takes, in order.
    pub fn names(&self) -> Result<Vec<String>> {
        let entries = match self.folder.read_dir() {
            Ok(entries) => entries,
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            Err(error) => return Err(Error::file("list", &self.folder)(error)),
        };
        let mut names = Vec::new();
        for entry in entries {
            let path = entry.map_err(Error::file("list", &self.folder))?.path();
            if path
                .extension()
                .is_some_and(|extension| extension == EXTENSION)
                && let Some(name) = path.file_stem().and_then(|stem| stem.to_str())
                && check_name(name).is_ok()
            {
                names.push(name.to_owned());
            }
        }
        names.sort();
        Ok(names)
    }
}
