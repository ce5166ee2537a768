//! How processes on one machine see and wake each other: a locked file and a socket each.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::{Path, PathBuf};

use tokio::task::AbortHandle;

use super::nudge::{NudgeKind, Wakeups};
use crate::model::owner::OwnerId;
use crate::queue::files::{PRIVATE_FILE, create_private_folder, open_private};

/// The extension of the file that a process keeps locked for as long as it lives.
const LOCK_FILE: &str = "alive";
/// The extension of the socket on which a process hears nudges.
const SOCKET: &str = "wake";

// A nudge is a datagram of one of these bytes.
const WORK: u8 = 0;
const COMMIT: u8 = 1;

pub struct Presence {
    folder: PathBuf,
    own: Option<Own>,
}

struct Own {
    owner: OwnerId,
    /// The system releases the lock however the process ends.
    _lock: File,
    listener: Option<AbortHandle>,
}

impl Presence {
    pub fn new(store_folder: &Path) -> Self {
        Self {
            folder: store_folder.join("owners"),
            own: None,
        }
    }

    fn path(&self, owner: OwnerId, extension: &str) -> PathBuf {
        self.folder.join(format!("{:x}.{extension}", owner.0))
    }

    pub fn announce(&mut self, owner: OwnerId, wakeups: Option<Wakeups>) -> io::Result<()> {
        create_private_folder(&self.folder)?;
        let lock = open_private(&self.path(owner, LOCK_FILE))?;
        lock.lock()?;
        let mut listener = None;
        if let Some(wakeups) = wakeups {
            match listen(&self.path(owner, SOCKET), wakeups) {
                Ok(task) => listener = Some(task),
                Err(error) => {
                    tracing::warn!(%error, "cannot listen for wake-ups; posts that others add wait for the next poll");
                }
            }
        }
        self.own = Some(Own {
            owner,
            _lock: lock,
            listener,
        });
        Ok(())
    }

    /// Whether `owner` is alive, or `None` if it has no file here.
    pub fn is_alive(&self, owner: OwnerId) -> io::Result<Option<bool>> {
        match is_locked(&self.path(owner, LOCK_FILE)) {
            Ok(is_locked) => Ok(Some(is_locked)),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// The files and sockets of all processes, as far as they can be listed.
    fn all_paths(&self) -> impl Iterator<Item = PathBuf> {
        let entries = fs::read_dir(&self.folder).into_iter().flatten();
        entries.filter_map(Result::ok).map(|entry| entry.path())
    }

    pub fn is_anyone_alive(&self) -> bool {
        self.all_paths()
            .any(|path| is_locked(&path).unwrap_or(false))
    }

    pub fn depart(&mut self, owner: OwnerId) {
        let own = self.own.take_if(|own| own.owner == owner);
        if let Some(listener) = own.and_then(|own| own.listener) {
            listener.abort();
        }
        for extension in [LOCK_FILE, SOCKET] {
            let _ = fs::remove_file(self.path(owner, extension));
        }
    }

    pub fn nudge_others(&self, nudge: NudgeKind) {
        let own = self.own.as_ref().map(|own| self.path(own.owner, SOCKET));
        for path in self.all_paths() {
            let is_socket = path
                .extension()
                .is_some_and(|extension| extension == SOCKET);
            if is_socket && Some(&path) != own.as_ref() {
                // A full socket already holds a wake-up, and a dead one needs none.
                let _ = send(nudge, &path);
            }
        }
    }
}

fn is_locked(path: &Path) -> io::Result<bool> {
    match File::open(path)?.try_lock_shared() {
        Ok(()) => Ok(false),
        Err(TryLockError::WouldBlock) => Ok(true),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

fn send(nudge: NudgeKind, path: &Path) -> io::Result<()> {
    let byte = match nudge {
        NudgeKind::Work => WORK,
        NudgeKind::Commit => COMMIT,
    };
    let socket = UnixDatagram::unbound()?;
    socket.set_nonblocking(true)?;
    with_short_path(path, |path| socket.send_to(&[byte], path))?;
    Ok(())
}

fn listen(path: &Path, wakeups: Wakeups) -> io::Result<AbortHandle> {
    let socket = with_short_path(path, |path| tokio::net::UnixDatagram::bind(path))?;
    fs::set_permissions(path, fs::Permissions::from_mode(PRIVATE_FILE))?;
    let task = tokio::spawn(async move {
        let mut datagram = [WORK];
        while socket.recv(&mut datagram).await.is_ok() {
            wakeups.pass_on(match datagram {
                [COMMIT] => NudgeKind::Commit,
                _ => NudgeKind::Work,
            });
        }
    });
    Ok(task.abort_handle())
}

/// A socket's path may be only about 100 bytes long, so a deep one is reached through its open folder.
fn with_short_path<T>(path: &Path, act: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let is_too_long = SocketAddr::from_pathname(path).is_err();
    if is_too_long
        && let Some(folder) = path.parent()
        && let Some(name) = path.file_name()
    {
        let folder = File::open(folder)?;
        let open_folder = format!("/proc/self/fd/{}", folder.as_raw_fd());
        return act(&Path::new(&open_folder).join(name));
    }
    act(path)
}
