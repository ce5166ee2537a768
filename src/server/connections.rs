//! The open connections: how many there may be, which one is closed to make room, and when a
//! client has stopped reading.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use rustix::process::{Resource, getrlimit};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::task::AbortHandle;
use tokio::time::{Sleep, sleep};

const MAX_CONNECTIONS: usize = 512;
/// How long a client may go without reading any of its reply.
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Connections {
    limit: usize,
    last_number: Cell<u64>,
    /// The open connections by their numbers, and so oldest first.
    open: RefCell<BTreeMap<u64, OpenConnection>>,
}

struct OpenConnection {
    task: AbortHandle,
    connection: Connection,
}

/// What a request knows of the connection that it came on.
#[derive(Clone, Default)]
pub struct Connection {
    is_authenticated: Arc<AtomicBool>,
}

impl Connection {
    /// Notes that the client has shown the token. Its connection is then never closed to make room.
    pub fn mark_authenticated(&self) {
        self.is_authenticated.store(true, Ordering::Relaxed);
    }

    fn is_anonymous(&self) -> bool {
        !self.is_authenticated.load(Ordering::Relaxed)
    }
}

impl Connections {
    pub fn new() -> Rc<Self> {
        // Clients must leave files for the store and for deliveries.
        let half_the_files = getrlimit(Resource::Nofile)
            .current
            .and_then(|files| usize::try_from(files / 2).ok());
        let limit = half_the_files
            .unwrap_or(MAX_CONNECTIONS)
            .min(MAX_CONNECTIONS);
        Rc::new(Self {
            limit,
            last_number: Cell::new(0),
            open: RefCell::default(),
        })
    }

    pub fn is_full(&self) -> bool {
        self.open.borrow().len() >= self.limit
    }

    /// Closes the oldest connection that has not shown the token. `false` if there is none.
    pub fn close_oldest_anonymous(&self) -> bool {
        let mut open = self.open.borrow_mut();
        let mut anonymous = open.extract_if(.., |_, open| open.connection.is_anonymous());
        let Some((_, oldest)) = anonymous.next() else {
            return false;
        };
        oldest.task.abort();
        true
    }

    /// Runs `serve` for a new connection.
    pub fn open<F: Future<Output = ()> + 'static>(
        self: &Rc<Self>,
        serve: impl FnOnce(Connection) -> F,
    ) {
        let number = self.last_number.get() + 1;
        self.last_number.set(number);
        let connection = Connection::default();
        let serving = serve(connection.clone());
        let connections = self.clone();
        let task = actix::spawn(async move {
            serving.await;
            connections.open.borrow_mut().remove(&number);
        });
        let task = task.abort_handle();
        self.open
            .borrow_mut()
            .insert(number, OpenConnection { task, connection });
    }
}

/// A stream whose writes fail once the client has stopped reading, which frees the reply.
pub struct TimedWrites {
    stream: TcpStream,
    stall: Option<Pin<Box<Sleep>>>,
}

impl TimedWrites {
    pub fn new(stream: TcpStream) -> Self {
        Self {
            stream,
            stall: None,
        }
    }
}

impl AsyncRead for TimedWrites {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl AsyncWrite for TimedWrites {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write_vectored(cx, slices);
        if written.is_ready() {
            self.stall = None;
            return written;
        }
        let stall = self
            .stall
            .get_or_insert_with(|| Box::pin(sleep(WRITE_TIMEOUT)));
        ready!(stall.as_mut().poll(cx));
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
