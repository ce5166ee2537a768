//! Whether a connection to PostgreSQL uses TLS, and whom it trusts, by the rules of libpq.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::options::{Options, in_user_home, invalid};
use crate::model::config::settings::Settings;
use crate::model::error::{Error, Result};
use crate::outbound::tls::{self, Trust};

/// Who may vouch for the server.
enum Roots {
    System,
    File(PathBuf),
}

/// The files with which this client proves who it is.
struct Identity {
    certificate: PathBuf,
    key: PathBuf,
}

pub struct Encryption {
    pub mode: SslMode,
    /// With `None`, any server is accepted.
    roots: Option<Roots>,
    /// The system's roots vouch for anyone, so with those the name is checked in any case.
    checks_name: bool,
    sends_name: bool,
    identity: Option<Identity>,
}

/// The file `name` in the folder where libpq looks by default, if it is there.
fn default_file(name: &str) -> Option<PathBuf> {
    Some(in_user_home(".postgresql")?.join(name)).filter(|file| file.is_file())
}

impl Encryption {
    /// Takes the options about TLS out of `options`.
    pub fn choose(options: &mut Options) -> Result<Self> {
        let has_roots_in_url = options
            .get("sslrootcert")
            .is_some_and(|roots| roots.is_from_url);
        let mut roots = take_roots(options);
        let identity = take_identity(options);
        let sends_name = options.take("sslsni").as_deref() != Some("0");
        let asked = options.take("sslmode");
        let asked = match asked.as_deref() {
            // There is no TLS on a Unix socket.
            _ if options.is_local() => "disable",
            Some(asked) => asked,
            None if has_roots_in_url => "verify-full",
            None => "",
        };
        let mode = match asked {
            "disable" => SslMode::Disable,
            "allow" | "prefer" | "" => SslMode::Prefer,
            "require" | "verify-ca" | "verify-full" => SslMode::Require,
            _ => {
                return Err(invalid(
                    "sslmode, or PGSSLMODE, must be disable, prefer, require, verify-ca or verify-full",
                ));
            }
        };
        match asked {
            "disable" | "allow" | "prefer" => roots = None,
            "verify-ca" | "verify-full" if roots.is_none() => {
                roots = Some(default_file("root.crt").map_or(Roots::System, Roots::File));
            }
            _ => {}
        }
        Ok(Self {
            mode,
            roots,
            checks_name: !matches!(asked, "require" | "verify-ca"),
            sends_name,
            identity: if mode == SslMode::Disable {
                None
            } else {
                identity?
            },
        })
    }

    pub fn connector(&self, settings: &Settings) -> Result<MakeRustlsConnect> {
        let verifier = |roots| Verifier {
            roots,
            checks_name: self.checks_name,
            algorithms: tls::provider().signature_verification_algorithms,
        };
        let config = match &self.roots {
            None => tls::config(Arc::new(verifier(None))),
            Some(Roots::File(path)) => {
                let mut roots = RootCertStore::empty();
                roots.add_parsable_certificates(tls::certificates("sslrootcert", path)?);
                tls::config(Arc::new(verifier(Some(roots))))
            }
            Some(Roots::System) => Trust::new(settings)?.config(),
        };
        let mut config = Arc::unwrap_or_clone(config.map_err(invalid)?);
        config.enable_sni = self.sends_name;
        // A server insists on this under `sslnegotiation=direct`.
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        if let Some(identity) = &self.identity {
            config.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(identity.load()?));
        }
        Ok(MakeRustlsConnect::new(config))
    }
}

fn take_roots(options: &mut Options) -> Option<Roots> {
    let is_system = options.get("sslrootcert")?.value == "system";
    let file = options.take_path("sslrootcert")?;
    Some(if is_system {
        Roots::System
    } else {
        Roots::File(file)
    })
}

fn take_identity(options: &mut Options) -> Result<Option<Identity>> {
    let certificate = options
        .take_path("sslcert")
        .or_else(|| default_file("postgresql.crt"));
    let key = options
        .take_path("sslkey")
        .or_else(|| default_file("postgresql.key"));
    let Some(certificate) = certificate else {
        return Ok(None);
    };
    let key = key.ok_or_else(|| {
        Error::setting(
            "sslkey",
            format!("it must name the key of {}", certificate.display()),
        )
    })?;
    Ok(Some(Identity { certificate, key }))
}

impl Identity {
    fn load(&self) -> Result<CertifiedKey> {
        let chain = tls::certificates("sslcert", &self.certificate)?;
        let key = PrivateKeyDer::from_pem_file(&self.key)
            .map_err(|error| unusable_key(&self.key, error))?;
        let signer = tls::provider()
            .key_provider
            .load_private_key(key)
            .map_err(|error| unusable_key(&self.key, error))?;
        Ok(CertifiedKey::new(chain, signer))
    }
}

fn unusable_key(path: &Path, cause: impl std::fmt::Display) -> Error {
    let problem = format!(
        "{} must hold a PEM key with no passphrase: {cause}",
        path.display()
    );
    Error::setting("sslkey", problem)
}

/// Checks as much of a server's certificate as `sslmode` asks for.
#[derive(Debug)]
struct Verifier {
    /// With `None`, the connection is encrypted without asking who the server is.
    roots: Option<RootCertStore>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

type Verdict<T> = Result<T, rustls::Error>;

/// Accepts a version 1 certificate. `openssl x509 -req` makes those, and rustls cannot read them.
/// That is safe, because where a server must be identified, such a certificate has been refused before this.
fn allow_version_1(error: rustls::Error) -> Verdict<HandshakeSignatureValid> {
    if error.to_string().contains("UnsupportedCertVersion") {
        Ok(HandshakeSignatureValid::assertion())
    } else {
        Err(error)
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Verdict<ServerCertVerified> {
        if let Some(roots) = &self.roots {
            let certificate = ParsedCertificate::try_from(certificate)?;
            verify_server_cert_signed_by_trust_anchor(
                &certificate,
                roots,
                intermediates,
                now,
                self.algorithms.all,
            )?;
            if self.checks_name {
                verify_server_name(&certificate, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        verify_tls12_signature(message, cert, signed, &self.algorithms).or_else(allow_version_1)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        verify_tls13_signature(message, cert, signed, &self.algorithms).or_else(allow_version_1)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
