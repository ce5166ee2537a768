//! hyper-util's clients, and how far a request through one of them has come.

use std::error::Error as _;
use std::io;
use std::time::Duration;

use bytes::Bytes;
use http::{Extensions, Request, Response, Uri};
use hyper::body::Incoming;
use hyper_util::client::legacy;
use hyper_util::client::legacy::connect::{CaptureConnection, capture_connection};
use hyper_util::rt::{TokioExecutor, TokioTimer};

use super::body::Pieces;
use super::connector::{Client, Connector};
use super::habits::{A_MOMENT, Habits};
use super::link::LinkHandle;

/// This limit also bounds one read, so a server that floods us cannot hold the thread for long.
const MAX_HEAD_BYTES: usize = 128 << 10;
/// Shorter than any common server's keep-alive, so that a connection is seldom closed under a request.
const IDLE_TIMEOUT: Duration = Duration::from_millis(1500);

/// The clients for one address policy. Two policies share no connection.
pub struct Clients {
    connector: Connector,
    pub pooled: Client,
    /// It keeps a connection only for [`A_MOMENT`].
    pub briefly_pooled: Client,
    /// It has a new connection for each request, which may have been opened ahead.
    pub unpooled: Client,
    /// It opens a connection only when it has a request.
    pub last_resort: Client,
    pub habits: Habits,
}

fn builder() -> legacy::Builder {
    let mut builder = legacy::Client::builder(TokioExecutor::new());
    builder.http1_max_buf_size(MAX_HEAD_BYTES);
    builder
}

impl Clients {
    pub fn new(connector: Connector) -> Self {
        Self {
            pooled: builder()
                .pool_timer(TokioTimer::new())
                .pool_idle_timeout(IDLE_TIMEOUT)
                .build(connector.clone()),
            unpooled: builder().pool_max_idle_per_host(0).build(connector.clone()),
            briefly_pooled: builder()
                .pool_timer(TokioTimer::new())
                .pool_idle_timeout(A_MOMENT)
                .build(connector.clone()),
            last_resort: builder()
                .pool_max_idle_per_host(0)
                .build(connector.without_spares()),
            habits: Habits::default(),
            connector,
        }
    }

    /// A client that keeps its connection for as long as it lives, and shares it with no other.
    pub fn separate(&self) -> Client {
        builder().build(self.connector.clone())
    }

    /// Opens a connection for a request that will be made in a moment, unless it is likely to find a used one.
    pub fn connect_ahead(&self, origin: Uri) {
        if !self.habits.is_busy(&origin) {
            self.connector.connect_ahead(origin);
        }
    }
}

/// Whether the request was handed back before any of it was written.
fn was_never_written(error: &legacy::Error) -> bool {
    let cause = error.source().and_then(|cause| cause.downcast_ref());
    cause.is_some_and(hyper::Error::is_canceled)
}

/// Whether the server closed the connection in good order, with no reply.
fn is_orderly_close(error: &legacy::Error) -> bool {
    std::iter::successors(error.source(), |&cause| cause.source()).any(|cause| {
        // TLS takes it for an error if the connection ends without its own notice.
        let is_end_of_tls = cause
            .downcast_ref::<io::Error>()
            .is_some_and(|cause| cause.kind() == io::ErrorKind::UnexpectedEof);
        is_end_of_tls
            || cause
                .downcast_ref()
                .is_some_and(hyper::Error::is_incomplete_message)
    })
}

/// The writing of one request. If that is unfinished when this is dropped, its connection is cut. Otherwise the
/// connection's task would wait for ever on a server that has stopped reading.
pub struct Upload {
    connection: CaptureConnection,
    is_finished: bool,
}

impl Upload {
    pub fn start(client: &Client, request: Request<Bytes>) -> (Self, legacy::ResponseFuture) {
        let mut request = Pieces::of(request);
        let upload = Self {
            connection: capture_connection(&mut request),
            is_finished: false,
        };
        (upload, client.request(request))
    }

    /// Until the request has a connection, none of it has left.
    pub fn has_connection(&self) -> bool {
        self.connection.connection_metadata().is_some()
    }

    /// Takes note of the reply's head. A connection that is still writing then serves no other request.
    pub fn note_reply(&mut self, response: &Response<Incoming>) {
        let link = response.extensions().get::<LinkHandle>();
        self.is_finished = !link.is_some_and(LinkHandle::is_writing);
        if !self.is_finished
            && let Some(connection) = &*self.connection.connection_metadata()
        {
            connection.poison();
        }
    }

    /// Waits until the rest of the request is written, because a server may answer before it has read all of it.
    pub async fn finish(&mut self) {
        if let Some(link) = self.unfinished_link() {
            link.written().await;
            self.is_finished = true;
        }
    }

    /// Whether `error` came of a close that the server had sent before the request reached it.
    pub fn has_crossed_a_close(&self, error: &legacy::Error) -> bool {
        let has_crossed = self.link().is_some_and(|link| link.has_crossed());
        was_never_written(error) || (has_crossed && is_orderly_close(error))
    }

    fn unfinished_link(&self) -> Option<LinkHandle> {
        if self.is_finished { None } else { self.link() }
    }

    pub fn link(&self) -> Option<LinkHandle> {
        let mut extras = Extensions::new();
        self.connection
            .connection_metadata()
            .as_ref()?
            .get_extras(&mut extras);
        extras.remove()
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if let Some(link) = self.unfinished_link() {
            link.cut();
        }
    }
}
