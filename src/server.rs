//! The listener for the API and the dashboard, with its limits. It has a thread of its own, so no client delays a delivery.

use std::convert::Infallible;
use std::io::Write;
use std::net::SocketAddr;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use ak::{Error, Service};
use bytes::Bytes;
use http::{Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::{Body, Incoming};
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use crate::api::{self, Answer, Api, Call, Problem, Route, Token};
use crate::failure::{Failure, Result};
use crate::web;

const MAX_CONNECTIONS: usize = 512;
const MAX_BODY_BYTES: usize = 8 << 20;
/// For a route that anyone may call.
const MAX_PUBLIC_BODY_BYTES: usize = 16 << 10;
/// For a request's head, and again for its body.
const CLIENT_PATIENCE: Duration = Duration::from_secs(10);
/// Ends a connection whose client has stopped reading, too.
const CONNECTION_LIFETIME: Duration = Duration::from_secs(300);
const BUSY: &[u8] =
    b"HTTP/1.1 503 Service Unavailable\r\nretry-after: 1\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";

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
    let token = Token::find(home)?;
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
        let api = Rc::new(Api::new(ak, token, dags));
        actix::spawn(accept(TcpListener::from_std(listener).expect("a listening socket can join a runtime"), api));
    });
    Ok(Listener { address, thread: Some(thread) })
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
        async { Ok::<_, Infallible>(answered.await.map(Full::new)) }
    });
    let mut builder = hyper::server::conn::http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(CLIENT_PATIENCE).max_buf_size(64 << 10);
    let mut connection = std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service));
    if timeout(CONNECTION_LIFETIME, connection.as_mut()).await.is_err() {
        connection.as_mut().graceful_shutdown();
        let _ = timeout(api::LONGEST_WAIT + CLIENT_PATIENCE, connection).await;
    }
}

async fn answer(request: Request<Incoming>, api: Rc<Api>) -> Response<Bytes> {
    let (method, path) = (request.method(), request.uri().path());
    let wants_page =
        || request.headers().get("accept").is_some_and(|accept| accept.as_bytes().starts_with(b"text/html"));
    let no_page = || {
        (wants_page() && api::find(api::ROUTES, method, path).is_none())
            .then(|| Err(Problem::new(StatusCode::NOT_FOUND, "there is no such page")))
    };
    match api::find(web::ROUTES, method, path).or_else(no_page) {
        None => {
            let unknown = || Err(Problem::new(StatusCode::NOT_FOUND, "no such route; /openapi.json lists them"));
            let found = api::find(api::ROUTES, method, path).unwrap_or_else(unknown);
            if !is_public(&found) && !api.token.is_bearer(request.headers()) {
                let advice = "send `Authorization: Bearer` with AK_API_TOKEN, or the token in content/api-token";
                return Problem::new(StatusCode::UNAUTHORIZED, advice).into();
            }
            handle(found, request, api).await.unwrap_or_else(Response::from)
        }
        Some(_) if method != Method::GET && api::is_cross_site(request.headers()) => {
            web::trouble(Problem::new(StatusCode::FORBIDDEN, "the request came from another site, so nothing was done"))
        }
        Some(found) if is_public(&found) || api.token.is_signed_in(request.headers(), api.ak.clock.now()) => {
            handle(found, request, api).await.unwrap_or_else(web::trouble)
        }
        Some(_) => web::ask_for_token(
            request.uri().path_and_query().filter(|_| method == Method::GET).map_or("/", |next| next.as_str()),
        ),
    }
}

type Found = Result<(&'static Route, String), Problem>;

fn is_public(found: &Found) -> bool {
    found.as_ref().is_ok_and(|(route, _)| route.is_public)
}

async fn handle(found: Found, request: Request<Incoming>, api: Rc<Api>) -> Answer {
    let ((route, name), (head, body)) = (found?, request.into_parts());
    let body = read(body, if route.is_public { MAX_PUBLIC_BODY_BYTES } else { MAX_BODY_BYTES }).await?;
    // A task of its own goes on to the end even if the client hangs up.
    let handled = actix::spawn(async move { (route.handle)(&api, Call { name, head, body }).await });
    handled.await.map_err(|_| Error::Stopped)?
}

async fn read(body: Incoming, limit: usize) -> Result<Bytes, Problem> {
    let too_large =
        || Problem::new(StatusCode::PAYLOAD_TOO_LARGE, format!("the body is over the limit of {limit} bytes"));
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large());
    }
    match timeout(CLIENT_PATIENCE, Limited::new(body, limit).collect()).await {
        Ok(Ok(body)) => Ok(body.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large()),
        Ok(Err(error)) => Err(Problem::new(StatusCode::BAD_REQUEST, error)),
        Err(_) => Err(Problem::new(StatusCode::REQUEST_TIMEOUT, "the body did not arrive in time")),
    }
}
