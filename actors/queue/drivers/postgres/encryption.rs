//! Whether a connection to PostgreSQL uses TLS, and whom it trusts, by the rules of libpq.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{DigitallySignedStruct, SignatureScheme};
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::link::{invalid, variable};
use crate::model::config::settings::Settings;
use crate::model::error::Result;
use crate::outbound::tls::{self, Trust};

const MODE_OPTION: &str = "sslmode=";
const ROOTS_OPTION: &str = "sslrootcert=";

/// Whether `option`, a `name=value` from a URL, is one that [`Encryption::choose`] reads.
pub fn is_tls_option(option: &str) -> bool {
    option.starts_with(MODE_OPTION) || option.starts_with(ROOTS_OPTION)
}

fn value_of(name: &str, options: &[&str]) -> Option<String> {
    let value = options
        .iter()
        .find_map(|option| option.strip_prefix(name))?;
    Some(
        percent_encoding::percent_decode_str(value)
            .decode_utf8_lossy()
            .into_owned(),
    )
}

/// Who may vouch for the server.
enum Roots {
    System,
    File(PathBuf),
}

impl Roots {
    fn named(name: &str, folder: &Path) -> Self {
        if name == "system" {
            Self::System
        } else {
            Self::File(folder.join(name))
        }
    }
}

pub struct Encryption {
    pub mode: SslMode,
    /// With `None`, any server is accepted.
    roots: Option<Roots>,
}

impl Encryption {
    /// Goes by the URL's `options`, and where they say nothing, by the environment.
    pub fn choose(options: &[&str], config: &Config, settings: &Settings) -> Result<Self> {
        // The variables say nothing about a Unix socket, where there is no TLS.
        let is_local = matches!(config.get_hosts(), [Host::Unix(_)]);
        let from_environment = |name| if is_local { None } else { variable(name) };
        let roots_in_url = value_of(ROOTS_OPTION, options);
        let roots = match &roots_in_url {
            Some(name) => Some(Roots::named(name, &settings.folder)),
            None => {
                from_environment("PGSSLROOTCERT").map(|name| Roots::named(&name, Path::new("")))
            }
        };
        let mode = value_of(MODE_OPTION, options).or_else(|| from_environment("PGSSLMODE"));
        match mode.as_deref() {
            Some("disable") => Ok(Self {
                mode: SslMode::Disable,
                roots: None,
            }),
            Some("allow" | "prefer") => Ok(Self {
                mode: SslMode::Prefer,
                roots: None,
            }),
            Some("require") => Ok(Self {
                mode: SslMode::Require,
                roots,
            }),
            Some("verify-ca" | "verify-full") => Ok(Self {
                mode: SslMode::Require,
                roots: roots.or(Some(Roots::System)),
            }),
            Some(_) => Err(invalid(
                "sslmode, or PGSSLMODE, must be disable, prefer, require or verify-full".into(),
            )),
            None if roots_in_url.is_some() => Ok(Self {
                mode: SslMode::Require,
                roots,
            }),
            None => Ok(Self {
                mode: SslMode::Prefer,
                roots,
            }),
        }
    }

    pub fn connector(&self, settings: &Settings) -> Result<MakeRustlsConnect> {
        let config = match &self.roots {
            None => {
                let algorithms = tls::provider().signature_verification_algorithms;
                tls::config(Arc::new(AnyServer(algorithms)))
            }
            Some(Roots::File(path)) => tls::trusting_only(path)?,
            Some(Roots::System) => Trust::new(settings)?.config(),
        };
        let config = config.map_err(|error| invalid(error.to_string()))?;
        Ok(MakeRustlsConnect::new(Arc::unwrap_or_clone(config)))
    }
}

/// As with libpq, `prefer` and `require` encrypt without asking who the server is.
#[derive(Debug)]
struct AnyServer(WebPkiSupportedAlgorithms);

type Verdict<T> = Result<T, rustls::Error>;

/// Accepts a version 1 certificate. `openssl x509 -req` makes those, and rustls cannot read them.
/// That is safe here, because nobody is being identified.
fn allow_version_1(error: rustls::Error) -> Verdict<HandshakeSignatureValid> {
    if error.to_string().contains("UnsupportedCertVersion") {
        Ok(HandshakeSignatureValid::assertion())
    } else {
        Err(error)
    }
}

impl ServerCertVerifier for AnyServer {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Verdict<ServerCertVerified> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        verify_tls12_signature(message, cert, signed, &self.0).or_else(allow_version_1)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        verify_tls13_signature(message, cert, signed, &self.0).or_else(allow_version_1)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
