//! Which servers to trust.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use lettre::transport::smtp;
use lettre::transport::smtp::client::{Certificate, TlsParameters};
use rustls::ClientConfig;
use rustls::client::danger::ServerCertVerifier;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls_platform_verifier::Verifier;

use super::resources::check_spare_files;
use crate::model::config::settings::Settings;
use crate::model::error::{Error, Result};

type ConfigResult = Result<Arc<ClientConfig>, rustls::Error>;

/// The system's roots plus those in `ca_file`.
pub struct Trust {
    extra_roots: Vec<CertificateDer<'static>>,
    /// Built on first use: it takes milliseconds and megabytes, and fails on a host without roots. A failure is not kept.
    config: OnceLock<Arc<ClientConfig>>,
    /// The mail library builds its own, for each host.
    for_mail: Mutex<HashMap<String, TlsParameters>>,
}

impl Trust {
    pub fn new(settings: &Settings) -> Result<Self> {
        let extra_roots = match &settings.ca_file {
            Some(path) => certificates("ca_file", &settings.folder.join(path))?,
            None => Vec::new(),
        };
        Ok(Self {
            extra_roots,
            config: OnceLock::new(),
            for_mail: Mutex::default(),
        })
    }

    pub fn for_mail(&self, host: &str) -> Result<TlsParameters, smtp::Error> {
        let mut by_host = self.for_mail.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(parameters) = by_host.get(host) {
            return Ok(parameters.clone());
        }
        let mut builder = TlsParameters::builder(host.to_owned());
        for root in &self.extra_roots {
            builder = builder.add_root_certificate(Certificate::from_der(root.to_vec())?);
        }
        let parameters = builder.build_rustls()?;
        by_host.insert(host.to_owned(), parameters.clone());
        Ok(parameters)
    }

    pub fn config(&self) -> ConfigResult {
        if let Some(config) = self.config.get() {
            return Ok(config.clone());
        }
        // Roots that cannot be opened for lack of files are skipped silently, and such a partial set must not be kept.
        let check_files =
            || check_spare_files().map_err(|error| rustls::Error::General(error.to_string()));
        check_files()?;
        let verifier = Verifier::new_with_extra_roots(self.extra_roots.clone(), provider())?;
        check_files()?;
        let built = config(Arc::new(verifier))?;
        Ok(self.config.get_or_init(|| built).clone())
    }
}

pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::aws_lc_rs::default_provider())
}

pub fn config(verifier: Arc<dyn ServerCertVerifier>) -> ConfigResult {
    let builder =
        ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    Ok(Arc::new(
        builder
            .dangerous()
            .with_custom_certificate_verifier(verifier)
            .with_no_client_auth(),
    ))
}

/// The certificates in the PEM file that `setting` names.
pub fn certificates(setting: &str, path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let found = CertificateDer::pem_file_iter(path)
        .and_then(|certificates| certificates.collect::<Result<Vec<_>, _>>())
        .map_err(|error| Error::setting(setting, format!("{}: {error}", path.display())))?;
    if found.is_empty() {
        let problem = format!("{} holds no PEM certificate", path.display());
        return Err(Error::setting(setting, problem));
    }
    Ok(found)
}
