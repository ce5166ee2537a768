//! Opening a connection to a mail server.

use lettre::transport::smtp::Error;
use lettre::transport::smtp::client::AsyncSmtpConnection;
use lettre::transport::smtp::extension::ClientId;

use super::Outbound;
use super::resources::{check_spare_files, has_run_out};

#[derive(Clone, Debug)]
pub struct MailServer {
    pub host: String,
    pub port: u16,
    pub encryption: Encryption,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encryption {
    FromTheStart,
    /// The connection fails unless the server offers STARTTLS.
    StartTls,
    None,
}

#[derive(Debug, thiserror::Error)]
pub enum MailConnectError {
    #[error("ak has run out of files, memory or ports: {0}")]
    Exhausted(String),
    #[error("cannot connect: {0}")]
    Failed(Error),
}

impl Outbound {
    /// Connects, greets the server in the name of `domain`, and encrypts. Mail takes no proxy.
    pub async fn connect_for_mail(
        &self,
        server: &MailServer,
        domain: &str,
    ) -> Result<AsyncSmtpConnection, MailConnectError> {
        // Roots that cannot be opened for lack of files are skipped silently.
        check_spare_files().map_err(|error| MailConnectError::Exhausted(error.to_string()))?;
        match self
            .greet(server, ClientId::Domain(domain.to_owned()))
            .await
        {
            Ok(connection) => Ok(connection),
            Err(error) if has_run_out(&error, None).await => {
                Err(MailConnectError::Exhausted(error.to_string()))
            }
            Err(error) => Err(MailConnectError::Failed(error)),
        }
    }

    async fn greet(
        &self,
        server: &MailServer,
        name: ClientId,
    ) -> Result<AsyncSmtpConnection, Error> {
        let tls = || self.connector.trust().for_mail(&server.host);
        let tls_from_the_start = match server.encryption {
            Encryption::FromTheStart => Some(tls()?),
            Encryption::StartTls | Encryption::None => None,
        };
        let address = (server.host.as_str(), server.port);
        let mut connection =
            AsyncSmtpConnection::connect_tokio1(address, None, &name, tls_from_the_start, None)
                .await?;
        if server.encryption == Encryption::StartTls {
            connection.starttls(tls()?, &name).await?;
        }
        Ok(connection)
    }
}
