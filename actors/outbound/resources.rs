//! This process's own limits: how many connections it may open, and whether it has run out of files, memory or ports.

use std::fs::File;
use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};

use http::Uri;
use rustix::process::{Resource, getrlimit};

/// The store, the API and jobs keep half of the limit on open files, or this many if that is fewer.
const FILES_FOR_OTHERS: u64 = 2048;

/// The count is global because the limit on open files applies to the whole process.
static OPEN_CONNECTIONS: AtomicUsize = AtomicUsize::new(0);

/// How many connections, busy or idle, fit in the limit on open files.
pub fn connection_limit() -> usize {
    let files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let share = files - (files / 2).min(FILES_FOR_OTHERS);
    usize::try_from(share).unwrap_or(usize::MAX).max(1)
}

/// Counts one connection for as long as it lives.
pub struct Counted {
    opened_before: usize,
}

impl Counted {
    pub fn new() -> Self {
        Self {
            opened_before: OPEN_CONNECTIONS.fetch_add(1, Ordering::Relaxed),
        }
    }

    /// Whether the connection may wait in a pool. A pool cannot be made to close one, so it gets only a part of the files.
    pub fn may_be_kept(&self) -> bool {
        self.opened_before < connection_limit() / 2
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        OPEN_CONNECTIONS.fetch_sub(1, Ordering::Relaxed);
    }
}

/// Fails if this process could not open two more files now.
///
/// Name lookups and the loading of TLS roots need this check, because they report a lack of files as "not found".
pub fn check_spare_files() -> io::Result<()> {
    match File::open("/").and_then(|file| file.try_clone()) {
        Err(error) if is_shortage(&error) => Err(error),
        _ => Ok(()),
    }
}

fn is_shortage(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::OutOfMemory
        || matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM | libc::ENOBUFS))
        // The resolver's own code for this is only passed on as text.
        || error.to_string().contains("Memory allocation failure")
}

/// Whether connecting failed with `error` because this process ran out of something.
///
/// `direct` is the URL, unless the connection was to a proxy.
pub async fn has_run_out(
    error: &(dyn std::error::Error + Send + Sync + 'static),
    direct: Option<&Uri>,
) -> bool {
    let mut code = None;

    for cause in std::iter::successors(Some(error as &dyn std::error::Error), |cause| {
        cause.source()
    }) {
        let Some(cause) = cause.downcast_ref::<io::Error>() else {
            continue;
        };
        if is_shortage(cause) {
            return true;
        }
        code = code.or(cause.raw_os_error());
    }
    match (code, direct) {
        (Some(libc::EADDRNOTAVAIL), Some(uri)) => !needs_missing_ipv6(uri).await,
        (Some(libc::EADDRNOTAVAIL), None) => true,
        (Some(_), _) => false,
        (None, _) => check_spare_files().is_err(),
    }
}

/// A machine with no IPv6 address of its own gives the same error as one that has run out of ports.
async fn needs_missing_ipv6(uri: &Uri) -> bool {
    let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
    let Ok(mut addresses) = tokio::net::lookup_host((host, uri.port_u16().unwrap_or(443))).await
    else {
        return false;
    };
    // Connecting a datagram socket picks a source address and sends nothing.
    let has_source = |address| {
        std::net::UdpSocket::bind("[::]:0")
            .and_then(|socket| socket.connect(address))
            .is_ok()
    };
    addresses.any(|address| address.is_ipv6() && !has_source(address))
}
