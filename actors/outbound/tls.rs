//! Which servers to trust.

use std::sync::{Arc, OnceLock};

use rustls::ClientConfig;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls_platform_verifier::Verifier;

use crate::model::error::{Error, Result};
use crate::model::settings::Settings;

/// The system's roots plus those in `ca_file`.
pub struct Trust {
    extra_roots: Vec<CertificateDer<'static>>,
    /// Built on first use: it takes milliseconds and megabytes, and fails on a host without roots.
    config: OnceLock<Result<Arc<ClientConfig>, rustls::Error>>,
}

impl Trust {
    pub fn new(settings: &Settings) -> Result<Self> {
        let mut extra_roots = Vec::new();
        if let Some(path) = settings.ca_file.as_ref().map(|path| settings.folder.join(path)) {
            let read = CertificateDer::pem_file_iter(&path).and_then(Iterator::collect);
            extra_roots = read.map_err(|error| Error::setting("ca_file", format!("{}: {error}", path.display())))?;
            if extra_roots.is_empty() {
                return Err(Error::setting("ca_file", format!("{} holds no PEM certificate", path.display())));
            }
        }
        Ok(Self { extra_roots, config: OnceLock::new() })
    }

    pub fn config(&self) -> Result<Arc<ClientConfig>, rustls::Error> {
        let build = || {
            let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
            let verifier = Verifier::new_with_extra_roots(self.extra_roots.clone(), provider.clone())?;
            let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
            Ok(Arc::new(builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier)).with_no_client_auth()))
        };
        self.config.get_or_init(build).clone()
    }
}
