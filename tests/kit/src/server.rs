//! An HTTP server on a loopback port, which answers as a closure says.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use futures_util::stream;
use http_body_util::{BodyExt, Either, Full, StreamBody, combinators::BoxBody};
use hyper::body::{Frame, Incoming};
use hyper::service::service_fn;
use hyper::{HeaderMap, Method, Request, Response, Uri};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpSocket;
use tokio::sync::{oneshot, watch};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;

/// A request that arrived.
#[derive(Clone, Debug)]
pub struct Hit {
    pub at: SystemTime,
    pub method: Method,
    pub uri: Uri,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Hit {
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_slice(&self.body).expect("the request's body is JSON")
    }

    /// The post's text, whether it came as a Discord message or as a webhook event.
    pub fn text(&self) -> String {
        let json = self.json();
        json["content"]
            .as_str()
            .or(json["data"]["body"].as_str())
            .expect("the request carries text")
            .to_owned()
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers
            .get(name)
            .map_or("", |value| value.to_str().unwrap())
    }
}

/// Holds answers back until it is opened.
#[derive(Clone, Default)]
pub struct Gate(watch::Sender<bool>);

impl Gate {
    pub fn open(&self) {
        self.0.send_replace(true);
    }
}

#[derive(Clone, Default)]
pub struct Answer {
    /// 0 closes the connection without a reply.
    status: u16,
    headers: Vec<(&'static str, String)>,
    body: Bytes,
    delay: Duration,
    gate: Option<Gate>,
    /// Repeats the body for ever, with this pause in between.
    repeat: Option<Duration>,
}

impl Answer {
    pub fn new(status: u16, body: impl Into<Bytes>) -> Self {
        Self {
            status,
            body: body.into(),
            ..Self::default()
        }
    }

    pub fn json(status: u16, body: serde_json::Value) -> Self {
        Self::new(status, body.to_string()).header("content-type", "application/json")
    }

    /// What Discord says to a message that it has saved.
    pub fn ok() -> Self {
        Self::new(200, r#"{"id":"1","channel_id":"1"}"#)
    }

    pub fn reset() -> Self {
        Self::default()
    }

    pub fn hang() -> Self {
        Self::ok().behind(&Gate::default())
    }

    pub fn header(mut self, name: &'static str, value: impl ToString) -> Self {
        self.headers.push((name, value.to_string()));
        self
    }

    pub fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    pub fn behind(self, gate: &Gate) -> Self {
        Self {
            gate: Some(gate.clone()),
            ..self
        }
    }

    pub fn endless(self, pause: Duration) -> Self {
        Self {
            repeat: Some(pause),
            ..self
        }
    }

    async fn give(
        self,
    ) -> std::io::Result<Response<Either<Full<Bytes>, BoxBody<Bytes, Infallible>>>> {
        if let Some(gate) = &self.gate {
            gate.0
                .subscribe()
                .wait_for(|open| *open)
                .await
                .expect("the gate is alive");
        }
        if !self.delay.is_zero() {
            tokio::time::sleep(self.delay).await;
        }
        let body = match self.repeat {
            None => Either::Left(Full::new(self.body)),
            Some(pause) => Either::Right(BoxBody::new(StreamBody::new(stream::unfold(
                self.body,
                move |body| async move {
                    tokio::time::sleep(pause).await;
                    Some((Ok(Frame::data(body.clone())), body))
                },
            )))),
        };
        let head = self.headers.into_iter().fold(
            Response::builder().status(self.status),
            |head, (name, value)| head.header(name, value),
        );
        head.body(body).map_err(std::io::Error::other)
    }
}

type Handler = Arc<dyn Fn(Hit) -> Answer + Send + Sync>;

/// Stops when dropped.
pub struct Server {
    pub address: SocketAddr,
    /// The private CA of an HTTPS server, as PEM.
    pub ca: Option<String>,
    _stop: oneshot::Sender<()>,
}

impl Server {
    pub fn start(https: bool, handler: impl Fn(Hit) -> Answer + Send + Sync + 'static) -> Self {
        let handler: Handler = Arc::new(handler);
        let (ca, tls) = https.then(private_ca).unzip();
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap();
        let (socket, address) = bind();
        let listener = {
            let _inside = runtime.enter();
            socket.listen(4096).unwrap()
        };
        let accept = async move {
            while let Ok((stream, _)) = listener.accept().await {
                let _ = stream.set_nodelay(true);
                let (handler, tls) = (handler.clone(), tls.clone());
                tokio::spawn(async move {
                    match tls {
                        Some(tls) => serve(tls.accept(stream).await.ok()?, handler).await,
                        None => serve(stream, handler).await,
                    }
                });
            }
        };
        let (stop, stopped) = oneshot::channel();
        runtime.spawn(accept);
        std::thread::spawn(move || runtime.block_on(stopped));
        Self {
            address,
            ca,
            _stop: stop,
        }
    }

    pub fn url(&self, path: &str) -> String {
        format!(
            "{}://{}{path}",
            if self.ca.is_some() { "https" } else { "http" },
            self.address
        )
    }
}

async fn serve(stream: impl AsyncRead + AsyncWrite + Unpin, handler: Handler) -> Option<()> {
    let handler = &handler;
    let service = service_fn(move |request: Request<Incoming>| async move {
        let (head, body) = request.into_parts();
        let body = body
            .collect()
            .await
            .map_err(std::io::Error::other)?
            .to_bytes();
        handler(Hit {
            at: SystemTime::now(),
            method: head.method,
            uri: head.uri,
            headers: head.headers,
            body,
        })
        .give()
        .await
    });
    hyper::server::conn::http1::Builder::new()
        .serve_connection(TokioIo::new(stream), service)
        .await
        .ok()
}

fn bind() -> (TcpSocket, SocketAddr) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap();
    (socket, address)
}

/// A URL that refuses connections, on a port that this process keeps so that nothing else can take it.
pub fn closed_port(path: &str) -> String {
    let (socket, address) = bind();
    std::mem::forget(socket);
    format!("http://{address}{path}")
}

/// A new CA as PEM, and a certificate that it has signed, with its key.
pub(crate) fn certificate() -> (String, rcgen::Certificate, rcgen::KeyPair) {
    let mut ca = rcgen::CertificateParams::default();
    ca.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    ca.distinguished_name
        .push(rcgen::DnType::CommonName, "test CA");
    let ca = rcgen::CertifiedIssuer::self_signed(ca, rcgen::KeyPair::generate().unwrap()).unwrap();
    let key = rcgen::KeyPair::generate().unwrap();
    let names = ["127.0.0.1", "localhost", "discord.com"].map(String::from);
    let certificate = rcgen::CertificateParams::new(names)
        .unwrap()
        .signed_by(&key, &ca)
        .unwrap();
    (ca.pem(), certificate, key)
}

fn private_ca() -> (String, TlsAcceptor) {
    let (ca, certificate, key) = certificate();
    let config = ServerConfig::builder_with_provider(Arc::new(
        tokio_rustls::rustls::crypto::aws_lc_rs::default_provider(),
    ));
    let config = config
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![certificate.der().clone()], key.into());
    (ca, Arc::new(config.unwrap()).into())
}

/// A private CA, and a certificate for this machine that it has signed, all as PEM.
pub struct Certificates {
    pub ca: String,
    pub certificate: String,
    pub key: String,
}

impl Certificates {
    pub fn generate() -> Self {
        let (ca, certificate, key) = certificate();
        Self {
            ca,
            certificate: certificate.pem(),
            key: key.serialize_pem(),
        }
    }
}
