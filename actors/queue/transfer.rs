//! Backing up, restoring and moving a store. All three are one copy of every table, with the counts verified.

pub(super) mod holds;

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::Serialize;

use self::holds::{Changes, Holds};
use super::drivers::{Access, Location, Presence, Server};
use super::store::{HeldCounts, TableCounts, Tx, transact};
use super::{Store, files};
use crate::model::config::settings::Settings;
use crate::model::error::{Error, Result, StoreError};
use crate::model::time::clock::Clock;

/// A SQLite file's header, up to the end of its application id.
const HEADER_BYTES: u64 = 72;
const APPLICATION_ID: &[u8] = b"akdb";

#[derive(Debug, Serialize)]
pub struct Transferred {
    pub from: String,
    pub to: String,
    /// Rows by table, the same on both sides.
    pub counts: TableCounts,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held: Option<HeldCounts>,
    /// What is held, and why.
    #[serde(flatten)]
    pub holds: Option<Holds>,
    /// Where a damaged store now is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub set_aside: Option<String>,
}

impl Transferred {
    fn new(from: String, to: String, counts: TableCounts) -> Self {
        Self {
            from,
            to,
            counts,
            held: None,
            holds: None,
            set_aside: None,
        }
    }
}

/// A database file that is removed, with SQLite's files beside it, when this is dropped.
struct Scratch(PathBuf);

impl Scratch {
    fn beside(path: &Path) -> Self {
        Self(path.with_added_extension(format!("{}.tmp", uuid::Uuid::now_v7().simple())))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        for suffix in ["", "-wal", "-shm"] {
            let _ = fs::remove_file(format!("{}{suffix}", self.0.display()));
        }
    }
}

/// What a restore does with the work that may have been done since its backup.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overdue {
    /// It waits for a person to release it.
    Hold,
    Send,
}

impl Store {
    /// Writes all that is stored, as it stands at one moment, to a SQLite file. Daemons may go on meanwhile.
    pub fn backup(&mut self, file: &Path, replace: bool) -> Result<Transferred> {
        files::check_is_no_store_file(file, &self.folder)?;
        if file.metadata().is_ok_and(|found| !found.is_file()) {
            let problem = std::io::Error::other("it is not a regular file; name one");
            return Err(Error::file("write the backup to", file)(problem));
        }
        if file.exists() && !replace {
            return Err(Error::WouldReplace(file.display().to_string()));
        }
        let scratch = Scratch::beside(file);
        files::open_private(&scratch.0).map_err(Error::file("write", file))?;
        let mut copy = Self::at(Location::Embedded(scratch.0.clone()), &self.folder)?;
        let id = self.id.clone();
        let counts = self.transact(Access::Read, |from| {
            copy.transact(Access::Write, |to| {
                to.set_copy_of(&id)?;
                to.copy_from(from)
            })
        })?;
        // Closing folds the log into the file; opening it again shows that nothing was left outside it.
        drop(copy);
        let _ = fs::remove_file(format!("{}-wal", scratch.0.display()));
        Self::at(Location::Embedded(scratch.0.clone()), &self.folder)?
            .transact(Access::Read, |tx| tx.check_counts(&counts))?;
        files::rename_durably(&scratch.0, file).map_err(Error::file("write", file))?;
        Ok(Transferred::new(
            self.place(),
            file.display().to_string(),
            counts,
        ))
    }

    /// Replaces all that `home` has stored with a backup.
    pub fn restore(
        home: &Path,
        settings: &Settings,
        file: &Path,
        replace: bool,
        overdue: Overdue,
    ) -> Result<Transferred> {
        let folder = home.join("content");
        files::create_private_folder(&folder).map_err(Error::file("use the folder", &folder))?;
        // An older backup is migrated as it is opened, and the user's file must stay as it is.
        let scratch = Scratch::beside(&folder.join("restore"));
        let mut backup = Self::open_backup(file, &scratch, &folder)?;
        if overdue == Overdue::Hold {
            backup.transact(Access::Write, |tx| tx.land_import())?;
        }

        let damaged = if replace {
            Self::place_if_damaged(home, settings)
        } else {
            None
        };
        let location = match &damaged {
            // A process that has the store open would go on with the renamed file.
            Some(_) if Presence::new(&folder).is_anyone_alive() => {
                return Err(Error::DamagedStoreInUse);
            }
            Some(place) => Location::Embedded(place.into()),
            None => {
                let mut store = Self::open_any(home, settings)?;
                let place = store.place();
                store.transact(Access::Write, |tx| check_replaceable(tx, replace, &place))?;
                store.location
            }
        };
        let changes = if overdue == Overdue::Send {
            None
        } else {
            Some(backup.changes_in(&location)?)
        };
        let set_aside = damaged.as_deref().map(set_aside).transpose()?;

        let mut store = Self::open_any(home, settings)?;
        let mut done = Transferred::new(
            file.display().to_string(),
            store.place(),
            TableCounts::new(),
        );
        done.set_aside = set_aside;
        let backup_id = backup.id.clone();
        backup.transact(Access::Read, |from| {
            store.transact(Access::Write, |to| {
                check_replaceable(to, replace, &done.to)?;
                done.counts = to.copy_from(from)?;
                to.set_moved_to(None)?;
                to.set_copy_of(&backup_id)?;
                if let Some(changes) = changes {
                    let (held, holds) = to.hold(changes)?;
                    done.held = Some(held);
                    done.holds = Some(holds);
                }
                Ok(())
            })
        })?;
        store.remember()?;
        Ok(done)
    }

    fn place_if_damaged(home: &Path, settings: &Settings) -> Option<String> {
        match Self::open_any(home, settings).and_then(Self::examine) {
            Err(Error::Store(StoreError::Damaged { place, .. })) => Some(place),
            _ => None,
        }
    }

    /// Copies the backup `file` to `scratch`, and opens it there if it is sound.
    fn open_backup(file: &Path, scratch: &Scratch, folder: &Path) -> Result<Self> {
        let not_a_backup = |why: String| Error::NotABackup {
            path: file.to_owned(),
            why,
        };
        let header = copy_privately(file, &scratch.0).map_err(Error::file("read", file))?;
        // SQLite would take an empty or foreign file for a new store, and that would replace everything.
        if header.is_empty() {
            return Err(not_a_backup("it is empty".into()));
        }
        if !header.ends_with(APPLICATION_ID) {
            return Err(not_a_backup("ak did not write it".into()));
        }
        if fs::metadata(format!("{}-wal", file.display())).is_ok_and(|log| log.len() > 0) {
            return Err(not_a_backup(
                "its last changes are in the -wal file beside it; run `ak db backup` in its home"
                    .into(),
            ));
        }
        let open = || Self::at(Location::Embedded(scratch.0.clone()), folder);
        let backup = open().and_then(Self::examine).and_then(|_| open());
        backup.map_err(|error| {
            // The scratch file's name would mean nothing to the user.
            let scratch_name = format!(" {}", scratch.0.display());
            not_a_backup(error.to_string().replace(&scratch_name, ""))
        })
    }

    /// What the store at `later` shows to have happened since this backup. It is not changed, and may be damaged.
    fn changes_in(&mut self, later: &Location) -> Result<Changes> {
        self.transact(Access::Read, |backup| {
            let mut changes = Ok(Changes::default());
            if let Ok(mut db) = later.connect() {
                // A store that cannot be read must not keep its own restore from going ahead.
                let _ = transact(&mut *db, Access::Read, &Clock::default(), None, |later| {
                    changes = backup.changes_in(later);
                    Ok(())
                });
            }
            Ok(changes?)
        })
    }

    /// Moves all that is stored to an empty PostgreSQL database. This store then refuses all work.
    pub fn move_to(&mut self, url: &str, settings: &Settings) -> Result<Transferred> {
        let mut target = Self::at(
            Location::Postgres(Box::new(Server::new(url, settings)?), self.folder.clone()),
            &self.folder,
        )?;
        let id = self.id.clone();
        let place = target.place();
        let has_arrived = |to: &mut Tx<'_>| Ok(to.store_id()?.as_ref() == Some(&id));
        let check_target = |to: &mut Tx<'_>| {
            if !to.is_empty()? || has_arrived(to)? {
                return Err(Error::TargetInUse(place.clone()));
            }
            to.check_unused()
        };
        // An earlier run that died just after the copy left only the last step undone.
        let fence = self.transact(Access::Read, |tx| tx.check_fence(None));
        let is_retired = matches!(fence, Err(Error::Moved { to, .. }) if to == place);
        if is_retired && target.transact(Access::Write, has_arrived)? {
            return self.finish_move(target);
        }
        target.transact(Access::Write, check_target)?;
        // This store is retired first. A crash then leaves no two stores that deliver, and the copy can be run again.
        self.transact(Access::Write, |tx| {
            match tx.check_fence(None) {
                Err(Error::Moved { to, .. }) if to == place => {}
                fence => fence?,
            }
            tx.check_unused()?;
            Ok(tx.set_moved_to(Some(&place))?)
        })?;
        let copied = self.transact(Access::Read, |from| {
            target.transact(Access::Write, |to| {
                check_target(to)?;
                to.set_store_id(&id)?;
                to.copy_from(from)
            })
        });
        if let Err(error) = copied {
            // Only a target that is seen not to have the data lets this store deliver again.
            let has_data = target.transact(Access::Write, has_arrived)?;
            if !has_data {
                self.transact(Access::Write, |tx| Ok(tx.set_moved_to(None)?))?;
                return Err(error);
            }
        }
        self.finish_move(target)
    }

    fn finish_move(&self, mut target: Self) -> Result<Transferred> {
        target.id.clone_from(&self.id);
        target.remember()?;
        let counts = target.transact(Access::Read, |tx| Ok(tx.table_counts()?))?;
        Ok(Transferred::new(self.place(), target.place(), counts))
    }
}

/// Copies the file `from`, which may be a pipe, and returns its first [`HEADER_BYTES`].
fn copy_privately(from: &Path, to: &Path) -> std::io::Result<Vec<u8>> {
    let mut source = fs::File::open(from)?;
    let mut header = Vec::new();
    source
        .by_ref()
        .take(HEADER_BYTES)
        .read_to_end(&mut header)?;
    std::io::copy(&mut header.chain(source), &mut files::open_private(to)?)?;
    Ok(header)
}

fn check_replaceable(tx: &mut Tx<'_>, replace: bool, place: &str) -> Result<()> {
    tx.check_unused()?;
    if !replace && !tx.is_empty()? {
        return Err(Error::WouldReplace(place.to_owned()));
    }
    Ok(())
}

/// Renames the damaged database at `place` with its side files, and says where it now is.
fn set_aside(place: &str) -> Result<String> {
    let aside = format!("{place}.damaged-{}", jiff::Timestamp::now().as_second());
    for suffix in ["-wal", "-shm", ""] {
        let file = PathBuf::from(format!("{place}{suffix}"));
        if file.exists() {
            fs::rename(&file, format!("{aside}{suffix}")).map_err(Error::file("rename", &file))?;
        }
    }
    Ok(aside)
}
