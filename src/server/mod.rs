//! The listener for the API and the dashboard, with its limits. It has a thread of its own, so
//! that no client delays a delivery.

mod body;
mod budget;
mod connections;
mod guard;
mod router;
mod running;

use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use ak::Service;
use axum::Router;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::time::timeout;
use tower_service::Service as _;

use self::body::READ_TIMEOUT;
use self::connections::{Connection, Connections, TimedWrites};
use crate::api;
use crate::failure::{Failure, Result};
use crate::handling::{App, TokenSource};

/// How long a client that took another's place may take to send its first byte.
const FIRST_BYTE_TIMEOUT_WHEN_FULL: Duration = Duration::from_secs(1);
const CONNECTION_LIFETIME: Duration = Duration::from_secs(300);
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(50);
const LISTEN_BACKLOG: u32 = 1024;
const CONNECTION_BUFFER_BYTES: usize = 64 << 10;
const BUSY_RESPONSE: &[u8] = b"HTTP/1.1 503 Service Unavailable\r\n\
    retry-after: 1\r\n\
    connection: close\r\n\
    content-length: 0\r\n\r\n";

/// Serves until it is dropped.
pub struct Listener {
    pub address: SocketAddr,
    thread: Option<actix::Arbiter>,
}

impl Drop for Listener {
    fn drop(&mut self) {
        let Some(thread) = self.thread.take() else {
            return;
        };
        let is_stopping = thread.stop();
        if is_stopping {
            let _ = thread.join();
        }
    }
}

pub fn listen(address: SocketAddr, ak: Service, home: &Path) -> Result<Listener> {
    let token = TokenSource::find(home)?;
    let cannot_listen = |source| Failure::Listen { address, source };
    let listener = bind(address).map_err(cannot_listen)?;
    let bound_address = listener.local_addr().map_err(cannot_listen)?;
    let thread = actix::Arbiter::new();
    thread.spawn_fn(move || {
        let router = router::build(Arc::new(App::new(ak, token)));
        let listener =
            TcpListener::from_std(listener).expect("a listening socket can join a runtime");
        actix::spawn(accept(listener, router));
    });
    Ok(Listener {
        address: bound_address,
        thread: Some(thread),
    })
}

fn bind(address: SocketAddr) -> io::Result<std::net::TcpListener> {
    let socket = match address {
        SocketAddr::V4(_) => TcpSocket::new_v4()?,
        SocketAddr::V6(_) => TcpSocket::new_v6()?,
    };
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(LISTEN_BACKLOG)?.into_std()
}

async fn accept(listener: TcpListener, router: Router) {
    let connections = Connections::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // The process has most likely run out of files, so one is freed for the next try.
            connections.close_oldest_anonymous();
            tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
            continue;
        };
        let router = router.clone();
        if !connections.is_full() {
            connections.open(|connection| serve(stream, connection, router));
            continue;
        }
        let made_room = connections.close_oldest_anonymous();
        if made_room {
            connections.open(|connection| serve_if_prompt(stream, connection, router));
        } else {
            refuse_as_busy(stream);
        }
        // The closed connection gives its file back only when its task next runs.
        tokio::task::yield_now().await;
    }
}

fn refuse_as_busy(stream: TcpStream) {
    if let Ok(mut stream) = stream.into_std() {
        let _ = stream.write(BUSY_RESPONSE);
    }
}

async fn serve_if_prompt(stream: TcpStream, connection: Connection, router: Router) {
    match timeout(FIRST_BYTE_TIMEOUT_WHEN_FULL, stream.peek(&mut [0])).await {
        Ok(_) => serve(stream, connection, router).await,
        Err(_) => refuse_as_busy(stream),
    }
}

async fn serve(stream: TcpStream, connection: Connection, router: Router) {
    let _ = stream.set_nodelay(true);
    let service = service_fn(|mut request: http::Request<Incoming>| {
        request.extensions_mut().insert(connection.clone());
        router.clone().call(request)
    });
    let mut builder = hyper::server::conn::http1::Builder::new();
    builder
        .timer(TokioTimer::new())
        .header_read_timeout(READ_TIMEOUT)
        .max_buf_size(CONNECTION_BUFFER_BYTES);
    let mut serving =
        pin!(builder.serve_connection(TokioIo::new(TimedWrites::new(stream)), service));
    let closed_in_time = timeout(CONNECTION_LIFETIME, serving.as_mut()).await.is_ok();
    if !closed_in_time {
        serving.as_mut().graceful_shutdown();
        let _ = timeout(api::LONGEST_WAIT + READ_TIMEOUT, serving).await;
    }
}
