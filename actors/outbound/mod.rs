//! The one HTTP client: TLS, proxies, deadlines and a cap on replies. It follows no redirect.

mod connector;
pub(crate) mod tls;
mod waits;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::PROXY_AUTHORIZATION;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::capture_connection;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use tokio::time::{Instant, timeout_at};

use self::connector::Connector;
pub use self::waits::{budget_reset, retry_after, seconds};
use crate::model::error::Result;
use crate::model::settings::Settings;
use crate::model::text::causes;
use crate::model::when::in_words;

/// Shorter than any common server's keep-alive, so that a connection is seldom closed under a request.
const IDLE_TIMEOUT: Duration = Duration::from_millis(1500);

const LONGEST_TIMEOUT: Duration = Duration::from_secs(365 * 86400);

#[derive(Clone)]
pub struct Outbound(Arc<Clients>);

struct Clients {
    connector: Connector,
    /// By whether they reach only public addresses, then by whether they reuse connections.
    clients: [[Client<Connector, Full<Bytes>>; 2]; 2],
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// For the whole exchange, from connecting to the reply's last byte.
    pub timeout: Duration,
    pub max_reply_bytes: usize,
    /// A server may close a kept connection just as a request leaves, which makes the outcome unknown.
    /// So only a request that is safe to repeat should reuse one.
    pub reuse_connection: bool,
    /// For a URL from an API caller.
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
    /// The request may have arrived.
    #[error("{0}")]
    NoReply(String),
}

impl Outbound {
    /// Reads the proxy variables and `ca_file`. The system's roots are read at the first HTTPS request.
    pub fn new(settings: &Settings) -> Result<Self> {
        let connector = Connector::new(tls::Trust::new(settings)?, settings.allow_addresses.clone())?;
        let client = |connector: &Connector, kept: usize| {
            let mut builder = Client::builder(TokioExecutor::new());
            builder
                .pool_timer(TokioTimer::new())
                .pool_idle_timeout(IDLE_TIMEOUT)
                .pool_max_idle_per_host(kept)
                .build(connector.clone())
        };
        let clients = [connector.clone(), connector.public_only()]
            .map(|connector| [0, usize::MAX].map(|kept| client(&connector, kept)));
        Ok(Self(Arc::new(Clients { connector, clients })))
    }

    pub async fn send(&self, request: Request<Bytes>, limits: Limits) -> Result<Reply, SendError> {
        let deadline = Instant::now() + limits.timeout.min(LONGEST_TIMEOUT);
        let mut request = request.map(Full::new);
        if let Some(credentials) = self.0.connector.proxy_authorization(request.uri()) {
            request.headers_mut().insert(PROXY_AUTHORIZATION, credentials);
        }
        let connection = capture_connection(&mut request);
        let client = &self.0.clients[usize::from(limits.public_only)][usize::from(limits.reuse_connection)];
        let waited = || in_words(limits.timeout);
        let (head, body) = match timeout_at(deadline, client.request(request)).await {
            Ok(Ok(response)) => response.into_parts(),
            Ok(Err(error)) => {
                let cause = causes(std::error::Error::source(&error).unwrap_or(&error));
                return Err(match error.is_connect() {
                    true => SendError::NotSent(format!("cannot connect: {cause}")),
                    false => SendError::NoReply(cause),
                });
            }
            Err(_) if connection.connection_metadata().is_none() => {
                return Err(SendError::NotSent(format!("cannot connect: timed out after {}", waited())));
            }
            Err(_) => return Err(SendError::NoReply(format!("timed out after {} with no reply", waited()))),
        };
        let mut bytes = Vec::new();
        let reading = timeout_at(deadline, read_body(body, &mut bytes, limits.max_reply_bytes)).await;
        let incomplete = reading.unwrap_or_else(|_| Err(format!("the reply had not ended after {}", waited()))).err();
        Ok(Reply { response: Response::from_parts(head, bytes.into()), incomplete })
    }
}

async fn read_body(mut body: Incoming, into: &mut Vec<u8>, max: usize) -> Result<(), String> {
    while let Some(frame) = body.frame().await {
        into.extend_from_slice(&frame.map_err(|error| causes(&error))?.into_data().unwrap_or_default());
        if into.len() > max {
            return Err(format!("the reply is over the limit of {max} bytes"));
        }
    }
    Ok(())
}

impl fmt::Debug for Outbound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Outbound")
    }
}
