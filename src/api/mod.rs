//! The HTTP API: a thin front on the same messages as the CLI. It has a thread of its own, so no client delays a delivery.

mod health;
mod jobs;
mod openapi;
mod posts;
mod problem;
mod routes;
mod schedules;

use std::convert::Infallible;
use std::io::{ErrorKind, Write};
use std::net::SocketAddr;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use ak::{Error, Service};
use aws_lc_rs::digest::{Digest, SHA256, digest};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use bytes::Bytes;
use http::header::AUTHORIZATION;
use http::{Request, Response, StatusCode};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::{Body, Incoming};
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use self::problem::{Answer, Problem};
use self::routes::Call;
use crate::failure::{Failure, Result};

const MAX_CONNECTIONS: usize = 512;
const MAX_BODY_BYTES: usize = 8 << 20;
/// For a request's head, and again for its body.
const CLIENT_PATIENCE: Duration = Duration::from_secs(10);
/// Ends a connection whose client has stopped reading, too.
const CONNECTION_LIFETIME: Duration = Duration::from_secs(300);
const BUSY: &[u8] =
    b"HTTP/1.1 503 Service Unavailable\r\nretry-after: 1\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";

pub struct Api {
    ak: Service,
    token: Digest,
    dags: jobs::Library,
    readiness: health::Readiness,
}

/// Serves until it is dropped.
pub struct Listener {
    pub address: SocketAddr,
    thread: Option<actix::Arbiter>,
}

impl Drop for Listener {
    fn drop(&mut self) {
        let _ = self.thread.take().filter(actix::Arbiter::stop).map(actix::Arbiter::join);
    }
}

pub fn listen(address: SocketAddr, ak: Service, home: &Path) -> Result<Listener> {
    let token = digest(&SHA256, token(home)?.as_bytes());
    let bind = || {
        let socket = if address.is_ipv4() { tokio::net::TcpSocket::new_v4() } else { tokio::net::TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        let listener = socket.listen(1024)?.into_std()?;
        Ok((listener.local_addr()?, listener))
    };
    let (address, listener) = bind().map_err(|source| Failure::Listen { address, source })?;
    let (thread, dags) = (actix::Arbiter::new(), home.join("dags"));
    thread.spawn_fn(move || {
        let api = Rc::new(Api { ak, token, dags: jobs::Library::new(dags), readiness: health::Readiness::default() });
        actix::spawn(accept(TcpListener::from_std(listener).expect("a listening socket can join a runtime"), api));
    });
    Ok(Listener { address, thread: Some(thread) })
}

/// `AK_API_TOKEN`, or else the one in `content/api-token`, which is made at the first need.
fn token(home: &Path) -> Result<String> {
    if let Some(token) = std::env::var("AK_API_TOKEN").ok().filter(|token| !token.trim().is_empty()) {
        return Ok(token.trim().to_owned());
    }
    let path = home.join("content/api-token");
    let read_or_make = || {
        let mut file = ak::queue::files::open_private(&path)?;
        file.lock()?;
        let stored = std::io::read_to_string(&file)?;
        if !stored.trim().is_empty() {
            return Ok(stored.trim().to_owned());
        }
        let mut random = [0; 32];
        aws_lc_rs::rand::fill(&mut random).map_err(|_| ErrorKind::Other)?;
        let token = BASE64_URL_SAFE_NO_PAD.encode(random);
        writeln!(file, "{token}").and_then(|()| file.sync_all()).map(|()| token)
    };
    Ok(read_or_make().map_err(Error::file("use the token in", &path))?)
}

async fn accept(listener: TcpListener, api: Rc<Api>) {
    let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    loop {
        match (listener.accept().await, slots.clone().try_acquire_owned()) {
            (Ok((stream, _)), Ok(slot)) => {
                let api = api.clone();
                actix::spawn(async move { (serve(stream, api).await, slot) });
            }
            (Ok((stream, _)), Err(_)) => drop(stream.into_std().and_then(|mut stream| stream.write(BUSY))),
            // Out of files, most likely, which passes.
            (Err(_), _) => tokio::time::sleep(Duration::from_millis(50)).await,
        }
    }
}

async fn serve(stream: TcpStream, api: Rc<Api>) {
    let _ = stream.set_nodelay(true);
    let service = service_fn(|request| {
        let answered = answer(request, api.clone());
        async { Ok::<_, Infallible>(answered.await.unwrap_or_else(Response::from).map(Full::new)) }
    });
    let mut builder = hyper::server::conn::http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(CLIENT_PATIENCE).max_buf_size(64 << 10);
    let mut connection = std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service));
    if timeout(CONNECTION_LIFETIME, connection.as_mut()).await.is_err() {
        connection.as_mut().graceful_shutdown();
        let _ = timeout(jobs::LONGEST_WAIT + CLIENT_PATIENCE, connection).await;
    }
}

async fn answer(request: Request<Incoming>, api: Rc<Api>) -> Answer {
    let (head, body) = request.into_parts();
    let found = routes::find(&head.method, head.uri.path());
    if !found.as_ref().is_ok_and(|(route, _)| route.is_public) {
        let given = head.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let given =
            given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map_or("", |(_, token)| token.trim());
        aws_lc_rs::constant_time::verify_slices_are_equal(
            digest(&SHA256, given.as_bytes()).as_ref(),
            api.token.as_ref(),
        )
        .map_err(|_| {
            Problem::new(
                StatusCode::UNAUTHORIZED,
                "send `Authorization: Bearer` with AK_API_TOKEN, or the token in content/api-token",
            )
        })?;
    }
    let (route, name) = found?;
    let body = if route.body.is_some() { read(body).await? } else { Bytes::new() };
    // A task of its own goes on to the end even if the client hangs up.
    let handled = actix::spawn(async move { (route.handle)(&api, Call { name, head, body }).await });
    handled.await.map_err(|_| Error::Stopped)?
}

async fn read(body: Incoming) -> Result<Bytes, Problem> {
    let too_large =
        || Problem::new(StatusCode::PAYLOAD_TOO_LARGE, format!("the body is over the limit of {MAX_BODY_BYTES} bytes"));
    if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
        return Err(too_large());
    }
    match timeout(CLIENT_PATIENCE, Limited::new(body, MAX_BODY_BYTES).collect()).await {
        Ok(Ok(body)) => Ok(body.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large()),
        Ok(Err(error)) => Err(Problem::new(StatusCode::BAD_REQUEST, error)),
        Err(_) => Err(Problem::new(StatusCode::REQUEST_TIMEOUT, "the body did not arrive in time")),
    }
}
