//! hyper-util's clients, and how far a request through one of them has come.

use std::error::Error as _;
use std::time::Duration;

use http::{Extensions, Request, Response};
use hyper::body::Incoming;
use hyper_util::client::legacy::connect::{CaptureConnection, capture_connection};
use hyper_util::client::legacy::{self, Client};
use hyper_util::rt::{TokioExecutor, TokioTimer};

use super::body::Pieces;
use super::connector::Connector;
use super::link::LinkHandle;

/// This limit also bounds one read, so a server that floods us cannot hold the thread for long.
const MAX_HEAD_BYTES: usize = 128 << 10;
/// Shorter than any common server's keep-alive, so that a connection is seldom closed under a request.
const IDLE_TIMEOUT: Duration = Duration::from_millis(1500);

/// The clients for one address policy. Two policies share no connection.
pub struct Clients {
    pub pooled: Client<Connector, Pieces>,
    /// It opens a connection for each request.
    pub unpooled: Client<Connector, Pieces>,
}

impl Clients {
    pub fn new(connector: Connector) -> Self {
        let mut builder = Client::builder(TokioExecutor::new());
        builder
            .http1_max_buf_size(MAX_HEAD_BYTES)
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(IDLE_TIMEOUT);
        Self {
            pooled: builder.build(connector.clone()),
            unpooled: builder.pool_max_idle_per_host(0).build(connector),
        }
    }
}

/// Whether the request was handed back before any of it was written.
pub fn was_never_written(error: &legacy::Error) -> bool {
    let cause = error.source().and_then(|cause| cause.downcast_ref());
    cause.is_some_and(hyper::Error::is_canceled)
}

/// The writing of one request. If that is unfinished when this is dropped, its connection is cut. Otherwise the
/// connection's task would wait for ever on a server that has stopped reading.
pub struct Upload {
    connection: CaptureConnection,
    is_finished: bool,
}

impl Upload {
    pub fn of(request: &mut Request<Pieces>) -> Self {
        Self {
            connection: capture_connection(request),
            is_finished: false,
        }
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

    fn unfinished_link(&self) -> Option<LinkHandle> {
        if self.is_finished {
            return None;
        }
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
