//! Opening the store that a home's settings name, and refusing any other than the one that the home has used.

use std::path::{Path, PathBuf};

use super::drivers::{Access, Driver, Location, Server};
use super::files;
use super::store::transact;
use crate::host;
use crate::model::config::settings::Settings;
use crate::model::error::{Error, Result};
use crate::model::time::clock::Clock;

/// An open store, ready for a [`QueueActor`](super::QueueActor), or to be backed up, restored or moved.
pub struct Store {
    pub(super) db: Box<dyn Driver>,
    pub(super) location: Location,
    pub(super) id: String,
    /// The home's content folder.
    pub(super) folder: PathBuf,
}

impl Store {
    /// Opens the store of `home`, creating it if need be.
    pub fn open(home: &Path, settings: &Settings) -> Result<Self> {
        let mut store = Self::open_any(home, settings)?;
        store.transact(Access::Read, |tx| tx.check_fence(None))?;
        if let Location::Postgres(..) = store.location {
            match store.remembered()? {
                Some(note) if note.id == store.id => {}
                Some(note) => {
                    return Err(Error::OtherStore {
                        used: note.place,
                        given: store.db.place(),
                        note: store.note(),
                    });
                }
                None => {
                    store.check_nothing_is_left_behind()?;
                    store.remember()?;
                }
            }
        }
        Ok(store)
    }

    /// Like [`open`](Self::open), but it may be one that was replaced or has moved.
    pub fn open_any(home: &Path, settings: &Settings) -> Result<Self> {
        let folder = home.join("content");
        let server = match &settings.database {
            Some(url) => {
                let url = host::reveal(url, &settings.folder)
                    .map_err(|error| Error::setting("database", error))?;
                Some(Server::new(&url, settings)?)
            }
            None => None,
        };
        files::create_private_folder(&folder).map_err(Error::file("use the folder", &folder))?;
        match (server, read_note(&folder)?) {
            (Some(server), _) => Self::at(
                Location::Postgres(Box::new(server), folder.clone()),
                &folder,
            ),
            (None, None) => Self::at(Location::Embedded(folder.join("queue.db")), &folder),
            (None, Some(note)) => Err(Error::OtherStore {
                used: note.place,
                given: "no database URL".into(),
                note: folder.join(NOTE),
            }),
        }
    }

    pub(super) fn at(location: Location, folder: &Path) -> Result<Self> {
        let mut store = Self {
            db: location.open()?,
            location,
            id: String::new(),
            folder: folder.to_owned(),
        };
        store.id = match store.transact(Access::Read, |tx| Ok(tx.store_id()?))? {
            Some(id) => id,
            None => store.transact(Access::Write, |tx| Ok(tx.assign_id()?))?,
        };
        Ok(store)
    }

    pub(super) fn transact<T>(
        &mut self,
        access: Access,
        body: impl FnOnce(&mut super::store::Tx<'_>) -> Result<T>,
    ) -> Result<T> {
        transact(&mut *self.db, access, &Clock::default(), None, body)
    }

    /// Checks the whole store for damage.
    pub fn examine(mut self) -> Result<super::Examined> {
        self.transact(Access::Read, |tx| Ok(tx.examine()?))
    }

    /// Where the store is, without any password.
    pub fn place(&self) -> String {
        self.db.place()
    }

    fn note(&self) -> PathBuf {
        self.folder.join(NOTE)
    }

    fn remembered(&self) -> Result<Option<Note>> {
        read_note(&self.folder)
    }

    /// Notes in the home that it uses this store.
    pub(super) fn remember(&self) -> Result<()> {
        let Location::Postgres(..) = self.location else {
            return Ok(());
        };
        files::replace(
            &self.note(),
            format!("{} {}\n", self.id, self.place()).as_bytes(),
        )
        .map_err(Error::file("write", &self.note()))
    }

    fn check_nothing_is_left_behind(&self) -> Result<()> {
        let path = self.folder.join("queue.db");
        if !path.exists() {
            return Ok(());
        }
        let mut embedded = Self::at(Location::Embedded(path), &self.folder)?;
        if embedded.id == self.id || embedded.transact(Access::Read, |tx| Ok(tx.is_empty()?))? {
            return Ok(());
        }
        Err(Error::LeftBehind {
            embedded: embedded.place(),
            given: self.place(),
        })
    }
}

/// The file in which a home's [`Note`] is kept.
const NOTE: &str = "store";

/// Which PostgreSQL store a home uses.
struct Note {
    id: String,
    place: String,
}

fn read_note(folder: &Path) -> Result<Option<Note>> {
    let path = folder.join(NOTE);
    let text = match std::fs::read_to_string(&path) {
        Ok(text) => text,
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
        Err(error) => return Err(Error::file("read", &path)(error)),
    };
    let Some((id, place)) = text.trim().split_once(' ') else {
        return Ok(None);
    };
    Ok(Some(Note {
        id: id.to_owned(),
        place: place.to_owned(),
    }))
}
