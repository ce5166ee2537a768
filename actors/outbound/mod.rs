//! The one HTTP client: TLS, proxies, deadlines and a cap on replies. It follows no redirect.

mod body;
mod clients;
mod connector;
mod habits;
mod link;
pub mod mail;
mod resources;
mod spares;
mod target;
pub(crate) mod tls;
mod waits;

use std::error::Error as _;
use std::fmt;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::PROXY_AUTHORIZATION;
use http::{Request, Response, Uri};
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use hyper_util::client::legacy;
use tokio::time::Sleep;

pub use self::body::RestOfBody;
use self::clients::{Clients, Upload};
use self::connector::{Client, Connector};
use self::habits::Choice;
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
    to_any_address: Arc<Clients>,
    to_public_addresses: Arc<Clients>,
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The time for the whole exchange, from connecting to the reply's last byte.
    pub timeout: Duration,
    pub max_reply_bytes: usize,
    pub reuse: Reuse,
    /// Only public addresses may be reached, because the URL came from an API caller.
    pub public_only: bool,
}

/// Whether a request may take a connection that has carried another. A server may close such a connection just as the
/// request arrives, which leaves the outcome unknown.
#[derive(Clone, Copy, Debug)]
pub enum Reuse {
    /// For a request that is safe to repeat.
    Always,
    /// Only a connection that has just been answered on, to a server that is known to keep it open.
    WithCare,
    Never,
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

/// A request whose reply has begun.
struct Answered {
    response: Response<Incoming>,
    upload: Upload,
}

enum Unanswered {
    /// The server had closed the connection before the request reached it, so it can be sent again.
    CrossedAClose,
    Failed(SendError),
}

impl Outbound {
    /// Reads the proxy variables and `ca_file`. The system's roots are read at the first HTTPS request.
    pub fn new(settings: &Settings) -> Result<Self> {
        let connector =
            Connector::new(tls::Trust::new(settings)?, settings.allow_addresses.clone())?;
        Ok(Self {
            to_any_address: Arc::new(Clients::new(connector.reaching(false))),
            to_public_addresses: Arc::new(Clients::new(connector.reaching(true))),
            connector,
        })
    }

    /// Reads the system's roots now.
    pub fn check_trust(&self) -> Result<(), rustls::Error> {
        self.connector.trust().config().map(drop)
    }

    fn clients(&self, public_only: bool) -> &Clients {
        if public_only {
            &self.to_public_addresses
        } else {
            &self.to_any_address
        }
    }

    /// Opens a connection to the server of `url`, for a request that will be made in a moment. It sends nothing.
    pub fn connect_ahead(&self, url: &url::Url, public_only: bool) {
        if matches!(url.scheme(), "http" | "https")
            && let Ok(origin) = url.origin().ascii_serialization().parse()
        {
            self.clients(public_only).connect_ahead(origin);
        }
    }

    /// Sends `request` on a fitting connection, and waits for the head of its reply.
    async fn start(
        &self,
        request: &Request<Bytes>,
        limits: Limits,
        deadline: &mut Deadline<'_>,
    ) -> Result<Answered, SendError> {
        let clients = self.clients(limits.public_only);
        let choice = match limits.reuse {
            Reuse::Always => Choice::Used,
            Reuse::WithCare => clients.habits.choose(request.uri(), || clients.separate()),
            Reuse::Never => Choice::New,
        };
        let client = match (&choice, limits.reuse) {
            (Choice::Used, Reuse::Always) => &clients.pooled,
            (Choice::Used, _) => &clients.briefly_pooled,
            (Choice::New, _) => &clients.unpooled,
            (Choice::Trial(trial), _) => &trial.client,
        };
        let result = match self.ask(client, request, deadline).await {
            Err(Unanswered::CrossedAClose) => {
                Box::pin(self.ask(&clients.last_resort, request, deadline)).await
            }
            result => result,
        };
        match result {
            Ok(answered) => {
                if let Choice::Trial(trial) = choice
                    && let Some(link) = answered.upload.link()
                {
                    trial.watch(link);
                }
                Ok(answered)
            }
            Err(Unanswered::CrossedAClose) => Err(SendError::NotSent(
                "cannot connect: the server closed the connection before the request reached it"
                    .to_owned(),
            )),
            Err(Unanswered::Failed(error)) => {
                if let (Choice::Used, Reuse::WithCare, SendError::NoReply(_)) =
                    (choice, limits.reuse, &error)
                {
                    clients.habits.distrust(request.uri());
                }
                Err(error)
            }
        }
    }

    async fn ask(
        &self,
        client: &Client,
        request: &Request<Bytes>,
        deadline: &mut Deadline<'_>,
    ) -> Result<Answered, Unanswered> {
        let (mut upload, replying) = Upload::start(client, request.clone());
        match deadline.run(replying).await {
            Some(Ok(response)) => {
                upload.note_reply(&response);
                Ok(Answered { response, upload })
            }
            Some(Err(error)) if upload.has_crossed_a_close(&error) => {
                Err(Unanswered::CrossedAClose)
            }
            Some(Err(error)) => Err(Unanswered::Failed(
                Box::pin(self.explain(error, request.uri())).await,
            )),
            None => Err(Unanswered::Failed(timed_out(&upload, deadline.timeout))),
        }
    }

    /// Tells a request that cannot have arrived from one that may have.
    async fn explain(&self, error: legacy::Error, uri: &Uri) -> SendError {
        let cause = causes(error.source().unwrap_or(&error));
        let direct = if self.connector.is_proxied(uri) {
            None
        } else {
            Some(uri)
        };
        if error.is_connect() && resources::has_run_out(&error, direct).await {
            SendError::Exhausted(format!("ak has run out of files, memory or ports: {cause}"))
        } else if error.is_connect() {
            SendError::NotSent(format!("cannot connect: {cause}"))
        } else {
            SendError::NoReply(cause)
        }
    }

    pub async fn send(&self, request: Request<Bytes>, limits: Limits) -> Result<Reply, SendError> {
        self.send_with_room(request, limits, async |_| {}).await
    }

    /// Like [`send`](Self::send), but it lets the caller reserve memory for a large reply.
    ///
    /// Before the rest of such a reply is read, `make_room` is awaited with the most bytes that the reply can have.
    pub async fn send_with_room(
        &self,
        mut request: Request<Bytes>,
        limits: Limits,
        make_room: impl AsyncFnOnce(usize),
    ) -> Result<Reply, SendError> {
        let timer = pin!(tokio::time::sleep(limits.timeout.min(LONGEST_TIMEOUT)));
        let mut deadline = Deadline {
            timer,
            timeout: limits.timeout,
        };

        if let Some(credentials) = self.connector.proxy_authorization(request.uri()) {
            request
                .headers_mut()
                .insert(PROXY_AUTHORIZATION, credentials);
        }
        let Answered {
            response,
            mut upload,
        } = self.start(&request, limits, &mut deadline).await?;

        let (head, body) = response.into_parts();
        let mut bytes = Vec::new();
        let read = deadline
            .run(pin!(read_reply(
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
            deadline.run(pin!(upload.finish())).await;
        }
        Ok(Reply {
            response: Response::from_parts(head, bytes.into()),
            incomplete,
        })
    }
}

fn timed_out(upload: &Upload, timeout: Duration) -> SendError {
    let timeout = in_words(timeout);
    if upload.has_connection() {
        SendError::NoReply(format!("timed out after {timeout} with no reply"))
    } else {
        SendError::NotSent(format!("cannot connect: timed out after {timeout}"))
    }
}

/// The one timer that all steps of an exchange share.
struct Deadline<'a> {
    timer: Pin<&'a mut Sleep>,
    timeout: Duration,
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
    mut body: Incoming,
    into: &mut Vec<u8>,
    max: usize,
    make_room: impl AsyncFnOnce(usize),
) -> Result<(), String> {
    let declared_length = body
        .size_hint()
        .exact()
        .map_or(max, |length| length as usize);
    let mut has_ended = read_body(&mut body, into, max.min(LARGE_REPLY_BYTES)).await?;
    if !has_ended && declared_length <= max {
        make_room(declared_length).await;
        has_ended = read_body(&mut body, into, max).await?;
    }
    if has_ended {
        Ok(())
    } else {
        Err(format!("the reply is over the limit of {max} bytes"))
    }
}

/// Reads `body` until it ends, or `into` holds more than `max` bytes. Returns whether it has ended.
async fn read_body(body: &mut Incoming, into: &mut Vec<u8>, max: usize) -> Result<bool, String> {
    while into.len() <= max {
        let Some(frame) = body.frame().await else {
            return Ok(true);
        };
        if let Ok(data) = frame.map_err(|error| causes(&error))?.into_data() {
            into.extend_from_slice(&data);
        }
    }
    Ok(false)
}

impl fmt::Debug for Outbound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Outbound")
    }
}
