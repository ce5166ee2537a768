//! Finding the home, and reading and adding to its config file.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use ak::Error;
use ak::model::config::settings::{ChannelSettings, Settings};
use ak::model::secret::{Secret, hide_urls};
use ak::model::text::{decode, explain_unknown, nearest};
use ak::queue::files;
use toml_edit::{DocumentMut, Item, Table};

use crate::failure::{Failure, Result};

const DATABASE_VARIABLE: &str = "AK_DATABASE_URL";
const MAX_MEBIBYTES: u64 = 16;
const MAX_BYTES: u64 = MAX_MEBIBYTES << 20;
const PRIVATE_FOLDER_MODE: u32 = 0o700;

pub struct Home {
    pub folder: PathBuf,
    pub config: PathBuf,
    if_missing: IfMissing,
}

/// What a config file that does not exist means.
#[derive(Clone, Copy, PartialEq, Eq)]
enum IfMissing {
    Fail,
    UseDefaults,
}

/// What to do when a channel is saved under a name that is taken.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IfExists {
    Fail,
    Replace,
}

impl Home {
    /// Finds the home folder. `config` is the file that the user named, which must then exist.
    pub fn find(config: Option<PathBuf>) -> Result<Self> {
        let folder = path_from_env("AGENTKIT_HOME")
            .or_else(|| Some(path_from_env("HOME")?.join(".agentkit")))
            .ok_or(Failure::NoHome)?;
        let absolute = |path: &Path| std::path::absolute(path).map_err(Error::file("find", path));
        let if_missing = match config {
            Some(_) => IfMissing::Fail,
            None => IfMissing::UseDefaults,
        };
        Ok(Self {
            config: absolute(&config.unwrap_or(folder.join("ak.toml")))?,
            folder: absolute(&folder)?,
            if_missing,
        })
    }

    pub fn settings(&self) -> Result<Settings> {
        let mut settings = self.parse(&self.read(self.if_missing)?)?;
        if std::env::var_os(DATABASE_VARIABLE).is_some_and(|url| !url.is_empty()) {
            settings.database = Some(Secret::Env(DATABASE_VARIABLE.to_owned()));
        }
        Ok(settings)
    }

    fn read(&self, if_missing: IfMissing) -> Result<String> {
        let metadata = self.config.metadata();
        if metadata.is_ok_and(|file| file.len() > MAX_BYTES) {
            let problem = format!("it is over the limit of {MAX_MEBIBYTES} MiB");
            return Err(self.invalid(None, problem));
        }
        let bytes = fs::read(&self.config);
        if if_missing == IfMissing::UseDefaults && bytes.as_ref().is_err_and(is_missing) {
            return Ok(String::new());
        }
        let bytes = bytes.map_err(Error::file("read the config", &self.config))?;
        let text = decode(&bytes).map_err(|error| self.invalid(None, error.to_string()))?;
        Ok(text.into_owned())
    }

    fn parse(&self, text: &str) -> Result<Settings> {
        let line_at = |offset: usize| {
            text.as_bytes()[..offset.min(text.len())]
                .split(|byte| *byte == b'\n')
                .count()
        };
        // The parser's own report quotes the line, which may hold a secret.
        let mut settings: Settings = toml::from_str(text).map_err(|error| {
            if let Some(stray) = stray_key(text, error.message()) {
                return self.invalid(stray.offset.map(line_at), stray.problem);
            }
            self.invalid(
                error.span().map(|span| line_at(span.start)),
                explain(error.message()),
            )
        })?;
        settings.folder = self.config.parent().unwrap_or(&self.folder).to_owned();
        match ak::channels(settings) {
            Ok(channels) => Ok(channels.settings),
            Err(Error::Setting { setting, problem }) => Err(self.invalid(
                offset_of(text, &setting).map(line_at),
                explain_setting(&setting, problem),
            )),
            Err(error) => Err(error.into()),
        }
    }

    fn invalid(&self, line: Option<usize>, problem: String) -> Failure {
        Failure::Config {
            path: self.config.clone(),
            line,
            problem,
        }
    }

    /// Refuses to let a command write its output over the store or the config.
    pub fn check_output(&self, path: &Path) -> Result {
        files::check_is_no_store_file(path, &self.folder.join("content"))?;
        files::check_is_not(path, &self.config, "the config")?;
        files::check_is_not(path, &self.folder.join("ak.toml"), "the config")?;
        Ok(())
    }

    /// Sets `keys` of the channel `name`, keeping the rest of the file as it is written.
    ///
    /// If the channel exists, `outdated` names those of its keys that must not be kept.
    /// Returns the keys that were removed.
    pub fn save_channel(
        &self,
        name: &str,
        keys: &[(&str, String)],
        if_exists: IfExists,
        outdated: impl FnOnce(&ChannelSettings, &Settings) -> Vec<String>,
    ) -> Result<Vec<String>> {
        let path = fs::canonicalize(&self.config).unwrap_or(self.config.clone());
        let folder = path.parent().unwrap_or(&self.folder);
        let _lock = lock_folder(folder).map_err(Error::file("use the folder", folder))?;

        let text = self.read(IfMissing::UseDefaults)?;
        let settings = self.parse(&text)?;
        let mut removed = Vec::new();
        if let Some(old) = settings.channels.get(name) {
            if if_exists == IfExists::Fail {
                return Err(Failure::Usage(format!(
                    "channel {name:?} exists; give --replace to change it"
                )));
            }
            removed = outdated(old, &settings);
            removed.retain(|old_key| keys.iter().all(|(new_key, _)| new_key != old_key));
        }

        let mut document: DocumentMut = text
            .parse()
            .map_err(|_| self.invalid(None, "it is not valid TOML".into()))?;
        edit_channel(&mut document, name, &removed, keys);
        let text = document.to_string();
        self.check_edited(&text)?;

        // The file now holds a secret, and a crash must leave it whole.
        files::replace(&path, text.as_bytes()).map_err(Error::file("write the config", &path))?;
        Ok(removed)
    }

    /// Checks the config after an edit. A flaw is a usage error, since the file was valid before.
    fn check_edited(&self, text: &str) -> Result {
        match self.parse(text) {
            Ok(_) => Ok(()),
            Err(Failure::Config { problem, .. }) => Err(Failure::Usage(problem)),
            Err(other) => Err(other),
        }
    }
}

/// The path in an environment variable, unless that is unset or empty.
fn path_from_env(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable)
        .filter(|value| !value.is_empty())
        .map(PathBuf::from)
}

fn is_missing(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

/// Creates and locks `folder`, so that two commands do not edit the config at once.
fn lock_folder(folder: &Path) -> io::Result<File> {
    DirBuilder::new()
        .recursive(true)
        .mode(PRIVATE_FOLDER_MODE)
        .create(folder)?;
    let lock = File::open(folder)?;
    lock.lock()?;
    Ok(lock)
}

fn edit_channel(document: &mut DocumentMut, name: &str, remove: &[String], set: &[(&str, String)]) {
    let channels = document.entry("channels").or_insert_with(|| {
        let mut table = Table::new();
        table.set_implicit(true);
        Item::Table(table)
    });
    if channels.is_table() {
        channels[name].or_insert(toml_edit::table());
    }
    if let Some(channel) = channels[name].as_table_like_mut() {
        for key in remove {
            channel.remove(key);
        }
    }
    for (key, value) in set {
        channels[name][key] = toml_edit::value(value);
    }
}

/// Rewords a message of the TOML parser, so that it helps and quotes no secret.
fn explain(message: &str) -> String {
    if let Some(key) = unknown_field(message)
        && is_top_level_key(key)
    {
        return misplaced(key);
    }
    let message = hide_urls(message);
    explain_unknown(&message)
        .or_else(|| without_quoted_value(&message))
        .unwrap_or(message)
}

/// Words a flaw that was found after parsing. A channel's keys are checked only then, since they depend on its kind.
fn explain_setting(setting: &str, problem: String) -> String {
    if !problem.starts_with("unknown key") {
        return format!("{setting}: {problem}");
    }
    match setting.rsplit_once('.') {
        Some((_, key)) if is_top_level_key(key) => misplaced(key),
        _ => problem,
    }
}

struct StrayKey {
    offset: Option<usize>,
    problem: String,
}

/// The misplaced or misspelt key behind a `message` that a channel lacks a key. The parser takes any key that it does
/// not know for one of the channel's kind.
fn stray_key(text: &str, message: &str) -> Option<StrayKey> {
    let missing = message.strip_prefix("missing field `")?.strip_suffix('`')?;
    if !["kind", "url"].contains(&missing) {
        return None;
    }
    let document = toml_edit::Document::parse(text).ok()?;
    let channels = document.get("channels")?.as_table_like()?;
    let mut tables = channels.iter().filter_map(|(_, item)| item.as_table_like());
    let channel = tables.find(|table| !table.contains_key(missing))?;
    for (key, value) in channel.iter() {
        let problem = if is_top_level_key(key) {
            misplaced(key)
        } else if nearest(key, [missing]).is_some() {
            format!(
                "unknown key `{}`; did you mean `{missing}`?",
                hide_urls(key)
            )
        } else {
            continue;
        };
        let offset = value.span().map(|span| span.start);
        return Some(StrayKey { offset, problem });
    }
    None
}

fn misplaced(top_level_key: &str) -> String {
    format!("`{top_level_key}` belongs at the top of the file, above the first [section]")
}

fn unknown_field(message: &str) -> Option<&str> {
    let (key, _) = message.strip_prefix("unknown field `")?.split_once('`')?;
    Some(key)
}

/// Asks the parser about `key`: it objects to the type of the value only if it knows the key.
fn is_top_level_key(key: &str) -> bool {
    toml::from_str::<Settings>(&format!("{key} = false"))
        .is_err_and(|error| error.message().starts_with("invalid type"))
}

fn without_quoted_value(message: &str) -> Option<String> {
    let (before, _) = message.split_once("string \"")?;
    let (_, after) = message.rsplit_once('"')?;
    Some(format!("{before}text in quotes{after}"))
}

/// Where the value of the dotted `key` starts in `text`.
fn offset_of(text: &str, key: &str) -> Option<usize> {
    let document = toml_edit::Document::parse(text).ok()?;
    let mut item = document.as_item();
    for segment in key.split('.') {
        item = item.get(segment)?;
    }
    Some(item.span()?.start)
}
