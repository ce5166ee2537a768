//! The one HTTP client: TLS, proxies, deadlines and a cap on replies. It follows no redirect.

mod body;
mod connection;
mod connector;
mod link;
mod pool;
mod resources;
mod target;
pub(crate) mod tls;
mod waits;

use std::fmt;
use std::pin::{Pin, pin};
use std::time::Duration;

use bytes::Bytes;
use http::header::PROXY_AUTHORIZATION;
use http::uri::Scheme;
use http::{Request, Response, Uri};
use hyper::body::{Body, Incoming};
use tokio::time::{Instant, Sleep};

use self::body::Pieces;
pub use self::body::RestOfBody;
use self::connection::{Connection, Outgoing};
use self::connector::Connector;
use self::pool::{Origin, Pool};
pub use self::resources::connection_limit;
pub use self::target::request_target;
pub use self::waits::{budget_reset, retry_after, seconds};
use crate::model::config::settings::Settings;
use crate::model::error::Result;
use crate::model::text::causes;
use crate::model::time::when::in_words;

const LARGE_REPLY_BYTES: usize = 1 << 20;
const LONGEST_TIMEOUT: Duration = Duration::from_secs(365 * 86400);

#[derive(Clone)]
pub struct Outbound {
    connector: Connector,
    pool: Pool,
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The time for the whole exchange, from connecting to the reply's last byte.
    pub timeout: Duration,
    pub max_reply_bytes: usize,
    /// A server may close a kept connection just as a request leaves, which makes the outcome unknown.
    /// So only a request that is safe to repeat should reuse one.
    pub reuse_connection: bool,
    /// Only public addresses may be reached, because the URL came from an API caller.
    pub public_only: bool,
}

#[derive(Debug)]
pub struct Reply {
    pub response: Response<Bytes>,
    /// Why the body is not whole, if it is not.
    pub incomplete: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum SendError {
    /// Nothing reached the server.
    #[error("{0}")]
    NotSent(String),
    /// Nothing left, because this process ran out of files, memory or ports.
    #[error("{0}")]
    Exhausted(String),
    /// The request may have arrived.
    #[error("{0}")]
    NoReply(String),
}

impl Outbound {
    /// Reads the proxy variables and `ca_file`. The system's roots are read at the first HTTPS request.
    pub fn new(settings: &Settings) -> Result<Self> {
        Ok(Self {
            connector: Connector::new(
                tls::Trust::new(settings)?,
                settings.allow_addresses.clone(),
            )?,
            pool: Pool::default(),
        })
    }

    /// Reads the system's roots now.
    pub fn check_trust(&self) -> Result<(), rustls::Error> {
        self.connector.trust().config().map(drop)
    }

    async fn connect(&self, uri: &Uri, public_only: bool) -> Result<Connection, SendError> {
        self.pool.close_while(resources::is_at_connection_limit);
        let error = match Connection::open(self.connector.reaching(public_only), uri.clone()).await
        {
            Ok(connection) => return Ok(connection),
            Err(error) => error,
        };
        let cause = causes(&*error);
        let direct = if self.connector.is_proxied(uri) {
            None
        } else {
            Some(uri)
        };
        if resources::has_run_out(&*error, direct).await {
            self.pool.close_all();
            return Err(SendError::Exhausted(format!(
                "ak has run out of files, memory or ports: {cause}"
            )));
        }
        Err(SendError::NotSent(format!("cannot connect: {cause}")))
    }

    pub async fn send(&self, request: Request<Bytes>, limits: Limits) -> Result<Reply, SendError> {
        self.send_with_room(request, limits, async |_| {}).await
    }

    /// Like [`send`](Self::send), but it lets the caller reserve memory for a large reply.
    ///
    /// Before the rest of such a reply is read, `make_room` is awaited with the most bytes that the reply can have.
    pub async fn send_with_room(
        &self,
        request: Request<Bytes>,
        limits: Limits,
        make_room: impl AsyncFnOnce(usize),
    ) -> Result<Reply, SendError> {
        let started = Instant::now();
        let timer = pin!(tokio::time::sleep_until(
            started + limits.timeout.min(LONGEST_TIMEOUT)
        ));
        let mut deadline = Deadline { started, timer };

        let mut request = Pieces::of(request);
        if let Some(credentials) = self.connector.proxy_authorization(request.uri()) {
            request
                .headers_mut()
                .insert(PROXY_AUTHORIZATION, credentials);
        }
        let origin = Origin {
            authority: request.uri().authority().cloned(),
            is_tls: request.uri().scheme() == Some(&Scheme::HTTPS),
            public_only: limits.public_only,
        };
        let (mut connection, response) = self
            .send_request(request, &origin, limits, &mut deadline)
            .await?;

        let (head, body) = response.into_parts();
        let mut bytes = Vec::new();
        let read = deadline
            .run(pin!(read_reply(
                &mut connection,
                body,
                &mut bytes,
                limits.max_reply_bytes,
                make_room
            )))
            .await;
        let incomplete = match read {
            Some(result) => result.err(),
            None => Some(format!(
                "the reply had not ended after {}",
                in_words(limits.timeout)
            )),
        };
        // A server that answers early gets the time to read the rest. Its answer stands even if it does not.
        if head.status.is_success() {
            deadline.run(connection.finish_writing()).await;
        }
        if limits.reuse_connection && incomplete.is_none() && connection.can_be_used_again() {
            self.pool.keep(origin, connection);
        }
        Ok(Reply {
            response: Response::from_parts(head, bytes.into()),
            incomplete,
        })
    }

    /// Sends `request` on an idle connection or a new one. Returns that connection and the reply's head.
    async fn send_request(
        &self,
        mut request: Outgoing,
        origin: &Origin,
        limits: Limits,
        deadline: &mut Deadline<'_>,
    ) -> Result<(Connection, Response<Incoming>), SendError> {
        let uri = request.uri().clone();
        let timeout = || in_words(limits.timeout);
        loop {
            let idle = if limits.reuse_connection {
                self.pool.take(origin, deadline.started)
            } else {
                None
            };
            let is_new = idle.is_none();
            let mut connection = match idle {
                Some(idle) => idle,
                None => {
                    let connecting = Box::pin(self.connect(&uri, limits.public_only));
                    let Some(connected) = deadline.run(connecting).await else {
                        let cause = format!("cannot connect: timed out after {}", timeout());
                        return Err(SendError::NotSent(cause));
                    };
                    connected?
                }
            };
            let answer = deadline.run(pin!(connection.request(request))).await;
            let mut error = match answer {
                Some(Ok(response)) => return Ok((connection, response)),
                Some(Err(error)) => error,
                None => {
                    let cause = format!("timed out after {} with no reply", timeout());
                    return Err(SendError::NoReply(cause));
                }
            };
            let Some(unsent) = error.take_message() else {
                return Err(SendError::NoReply(causes(error.error())));
            };
            if is_new {
                let cause = format!("cannot connect: {}", causes(error.error()));
                return Err(SendError::NotSent(cause));
            }
            // The server had closed the idle connection before anything was written, so another may be tried.
            request = unsent;
            *request.uri_mut() = uri.clone();
        }
    }
}

/// The one timer that all steps of an exchange share.
struct Deadline<'a> {
    started: Instant,
    timer: Pin<&'a mut Sleep>,
}

impl Deadline<'_> {
    /// Returns the output of `work`, or `None` if the time runs out first.
    async fn run<T>(&mut self, work: impl Future<Output = T> + Unpin) -> Option<T> {
        tokio::select! {
            biased;
            output = work => Some(output),
            () = &mut self.timer => None,
        }
    }
}

async fn read_reply(
    connection: &mut Connection,
    mut body: Incoming,
    into: &mut Vec<u8>,
    max: usize,
    make_room: impl AsyncFnOnce(usize),
) -> Result<(), String> {
    let declared_length = body
        .size_hint()
        .exact()
        .map_or(max, |length| length as usize);
    let mut has_ended = connection
        .read_body(&mut body, into, max.min(LARGE_REPLY_BYTES))
        .await?;
    if !has_ended && declared_length <= max {
        make_room(declared_length).await;
        has_ended = connection.read_body(&mut body, into, max).await?;
    }
    if has_ended {
        Ok(())
    } else {
        Err(format!("the reply is over the limit of {max} bytes"))
    }
}

impl fmt::Debug for Outbound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Outbound")
    }
}
