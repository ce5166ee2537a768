//! Opening a connection: directly or through the proxy that the environment names, then TLS.

use std::net::SocketAddr;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::TryFutureExt;
use futures_util::future::BoxFuture;
use http::uri::Scheme;
use http::{HeaderValue, Uri};
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tower_service::Service;

use super::body::Pieces;
use super::link::{Link, Peer};
use super::resources::check_spare_files;
use super::spares::Spares;
use super::tls::Trust;
use crate::model::config::address;
use crate::model::error::{Error, Result};

/// A client goes on connecting in the background if its request has found another connection. This ends that.
const LONGEST_CONNECT: Duration = Duration::from_secs(300);

pub type Client = hyper_util::client::legacy::Client<Connector, Pieces>;
type Stream = MaybeHttpsStream<TokioIo<Link>>;
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

#[derive(Clone)]
pub struct Connector {
    route: Route,
    spares: Spares<Result<Stream, BoxError>>,
}

/// What all connections share.
struct Config {
    tcp: HttpConnector,
    proxies: Matcher,
    trust: Trust,
    /// The networks that a URL from an API caller may reach, besides the public internet.
    allowed: Vec<ipnet::IpNet>,
}

impl Connector {
    pub fn new(trust: Trust, allowed: Vec<ipnet::IpNet>) -> Result<Self> {
        let mut tcp = HttpConnector::new();
        tcp.set_nodelay(true);
        tcp.enforce_http(false);
        let proxies = proxies_from_environment()?;
        let config = Arc::new(Config {
            tcp,
            proxies,
            trust,
            allowed,
        });
        Ok(Self {
            route: Route {
                config,
                public_only: false,
            },
            spares: Spares::new(),
        })
    }

    pub fn trust(&self) -> &Trust {
        &self.route.config.trust
    }

    /// A copy of this connector that may reach only public addresses, or any.
    pub fn reaching(&self, public_only: bool) -> Self {
        Self {
            route: Route {
                public_only,
                ..self.route.clone()
            },
            spares: Spares::new(),
        }
    }

    pub fn without_spares(&self) -> Self {
        self.reaching(self.route.public_only)
    }

    /// Opens a connection for a request to `uri` that is about to be made.
    pub fn connect_ahead(&self, uri: Uri) {
        self.spares.add(&uri, self.clone().connect(uri.clone()));
    }

    async fn spare_or_new(self, uri: Uri) -> Result<Stream, BoxError> {
        // Whatever kept a spare from connecting may have passed, so only the request's own attempt counts.
        if let Some(spare) = self.spares.take(&uri)
            && let Some(Ok(stream)) = spare.ready().await
        {
            return Ok(stream);
        }
        self.connect(uri).await
    }

    pub fn is_proxied(&self, uri: &Uri) -> bool {
        self.route.config.proxies.intercept(uri).is_some()
    }

    /// The credentials that a plain HTTP request shows its proxy. For HTTPS, the tunnel carries them.
    pub fn proxy_authorization(&self, uri: &Uri) -> Option<HeaderValue> {
        if uri.scheme() != Some(&Scheme::HTTP) {
            return None;
        }
        let proxy = self.route.config.proxies.intercept(uri)?;
        proxy.basic_auth().cloned()
    }

    async fn connect(self, uri: Uri) -> Result<Stream, BoxError> {
        check_spare_files()?;
        let mut route = self.route;
        if uri.scheme() != Some(&Scheme::HTTPS) {
            return route.call(uri).await.map(MaybeHttpsStream::Http);
        }
        let tls = route.config.trust.config();
        // A shortage of files is the better explanation if the roots could not be loaded.
        check_spare_files()?;
        HttpsConnector::from((route, tls?)).call(uri).await
    }
}

impl Service<Uri> for Connector {
    type Response = Stream;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Stream, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        let connecting = self.clone().spare_or_new(uri);
        Box::pin(async { tokio::time::timeout(LONGEST_CONNECT, connecting).await? })
    }
}

fn proxies_from_environment() -> Result<Matcher> {
    let variable = |name: &str| {
        std::env::var(name)
            .or_else(|_| std::env::var(name.to_uppercase()))
            .unwrap_or_default()
    };
    Matcher::builder()
        .all(variable("all_proxy"))
        .no(variable("no_proxy"))
        .http(variable("http_proxy"))
        .https(variable("https_proxy"))
        // A misspelt proxy is an error, because going around it would be a leak.
        .build_strict()
        .map_err(|error| Error::setting("the proxy variables", error))
}

fn default_port(uri: &Uri) -> u16 {
    if uri.scheme() == Some(&Scheme::HTTPS) {
        443
    } else {
        80
    }
}

/// The way to a server, below TLS.
#[derive(Clone)]
struct Route {
    config: Arc<Config>,
    public_only: bool,
}

impl Route {
    async fn connect(self, uri: Uri) -> Result<Link, BoxError> {
        let vetted = if self.public_only {
            Some(self.allowed_addresses(&uri).await?)
        } else {
            None
        };
        if let Some(proxy) = self.config.proxies.intercept(&uri) {
            return self.connect_through(proxy, uri).await;
        }
        let stream = match vetted {
            // The checked addresses are used as they are, because a second lookup could give others.
            Some(addresses) => TokioIo::new(TcpStream::connect(&addresses[..]).await?),
            None => self.config.tcp.clone().call(uri).await?,
        };
        stream.inner().set_nodelay(true)?;
        Ok(Link::new(stream.into_inner(), Peer::Server))
    }

    /// Those addresses of the host of `uri` that an API caller may reach. It is an error if there are none.
    async fn allowed_addresses(&self, uri: &Uri) -> Result<Vec<SocketAddr>, BoxError> {
        let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
        let port = uri.port_u16().unwrap_or(default_port(uri));
        let found = tokio::net::lookup_host((host, port)).await?;
        let allowed: Vec<_> = found
            .filter(|found| address::may_reach(found.ip(), &self.config.allowed))
            .collect();
        if allowed.is_empty() {
            return Err(address::REFUSAL.into());
        }
        Ok(allowed)
    }

    async fn connect_through(self, proxy: Intercept, uri: Uri) -> Result<Link, BoxError> {
        let mut tcp = self.config.tcp.clone();
        let address = proxy.uri().clone();
        let stream = match proxy.uri().scheme_str().unwrap_or_default() {
            "http" if uri.scheme() == Some(&Scheme::HTTP) => {
                let stream = tcp.call(address).await?;
                return Ok(Link::new(stream.into_inner(), Peer::ForwardingProxy));
            }
            "http" => {
                let mut tunnel = Tunnel::new(address, tcp);
                if let Some(credentials) = proxy.basic_auth() {
                    tunnel = tunnel.with_auth(credentials.clone());
                }
                tunnel.call(uri).await?
            }
            scheme @ ("socks5" | "socks5h") => {
                let mut socks = SocksV5::new(address, tcp).local_dns(scheme == "socks5");
                if let Some((user, password)) = proxy.raw_auth() {
                    socks = socks.with_auth(user.to_owned(), password.to_owned());
                }
                socks.call(uri).await?
            }
            scheme => {
                let problem =
                    format!("{scheme}:// proxies are not supported; use http:// or socks5://");
                return Err(problem.into());
            }
        };
        Ok(Link::new(stream.into_inner(), Peer::Server))
    }
}

impl Service<Uri> for Route {
    type Response = TokioIo<Link>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<TokioIo<Link>, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        Box::pin(self.clone().connect(uri).map_ok(TokioIo::new))
    }
}
