//! Reaching a PostgreSQL server: its URL, its connections, and the thread that does their I/O.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures_util::future::poll_fn;
use tokio::runtime::Handle;
use tokio_postgres::config::Host;
use tokio_postgres::error::SqlState;
use tokio_postgres::{AsyncMessage, Client, Config, Notification};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::encryption::Encryption;
use super::options::{DEFAULT_SOCKET_FOLDER, Options, in_user_home, variable};
use super::passfile::{Login, find_password};
use crate::model::config::settings::Settings;
use crate::model::error::{Result, StoreError};
use crate::model::text::causes;
use crate::queue::drivers::StoreResult;

/// A server that is silent for this long counts as lost.
pub const PATIENCE: Duration = Duration::from_secs(10);
pub const CONNECT_PATIENCE: Duration = Duration::from_secs(4);

const DEFAULT_PORT: u16 = 5432;

// The classes of errors, which are the first two characters of an SQLSTATE.
const CONNECTION_EXCEPTION: &str = "08";
const INVALID_TRANSACTION_STATE: &str = "25";
const TRANSACTION_ROLLBACK: &str = "40";
const INSUFFICIENT_RESOURCES: &str = "53";
const NOT_IN_PREREQUISITE_STATE: &str = "55";
const OPERATOR_INTERVENTION: &str = "57";
const SYSTEM_ERROR: &str = "58";

/// The queue's own thread blocks while it waits for the database, so connections and leases live on this one.
pub static IO: LazyLock<Handle> = LazyLock::new(|| {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .expect("a runtime can be built");
    let handle = runtime.handle().clone();
    std::thread::spawn(move || runtime.block_on(std::future::pending::<()>()));
    handle
});

/// Waits for `work` on this thread, whether or not that is inside a runtime. `None` is a timeout.
pub fn wait<T>(patience: Duration, work: impl Future<Output = T>) -> Option<T> {
    let _timers = IO.enter();
    futures_executor::block_on(tokio::task::unconstrained(tokio::time::timeout(
        patience, work,
    )))
    .ok()
}

#[derive(Clone)]
pub struct Server {
    config: Config,
    tls: MakeRustlsConnect,
    /// The URL without its password and options.
    pub place: String,
    /// A pooler has mixed up prepared statements. It could as well run the wrong one, so nothing more is sent.
    is_unfit: Arc<AtomicBool>,
}

/// A connection, which closes when this is dropped, even if its server has stopped answering.
pub struct Link {
    pub client: Arc<Client>,
    task: tokio::task::AbortHandle,
}

impl Drop for Link {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// The first host that `config` names.
fn first_host(config: &Config) -> String {
    match config.get_hosts().first() {
        Some(Host::Tcp(name)) => name.clone(),
        Some(Host::Unix(folder)) => folder.display().to_string(),
        None => config
            .get_hostaddrs()
            .first()
            .map(ToString::to_string)
            .unwrap_or_default(),
    }
}

impl Server {
    pub fn new(url: &str, settings: &Settings) -> Result<Self> {
        let mut options = Options::gather(url, &settings.folder)?;
        let encryption = Encryption::choose(&mut options)?;
        let passfile = options
            .take_path("passfile")
            .or_else(|| in_user_home(".pgpass"));
        let mut config = options.into_config()?;
        config.ssl_mode(encryption.mode);

        let host = first_host(&config);
        let port = config
            .get_ports()
            .first()
            .unwrap_or(&DEFAULT_PORT)
            .to_string();
        let user = config
            .get_user()
            .map(str::to_owned)
            .or_else(|| variable("USER"))
            .unwrap_or_default();
        let database = config.get_dbname().unwrap_or(&user).to_owned();
        let login = Login {
            host: if host == DEFAULT_SOCKET_FOLDER {
                "localhost"
            } else {
                &host
            },
            port: &port,
            database: &database,
            user: &user,
        };
        if config.get_password().is_none()
            && let Some(password) = passfile.and_then(|file| find_password(&file, &login))
        {
            config.password(password);
        }
        Ok(Self {
            place: format!("postgres://{host}:{port}/{database}"),
            is_unfit: Arc::default(),
            config,
            tls: encryption.connector(settings)?,
        })
    }

    /// Connects, and hands `notified` each notification. It must run on [`IO`].
    pub async fn connect(
        self,
        notified: impl Fn(&Notification) + Send + 'static,
    ) -> StoreResult<Link> {
        let connecting = async {
            let (client, mut connection) = self.config.connect(self.tls.clone()).await?;
            let task = tokio::spawn(async move {
                while let Some(Ok(message)) = poll_fn(|cx| connection.poll_message(cx)).await {
                    if let AsyncMessage::Notification(notification) = message {
                        notified(&notification);
                    }
                }
            });
            Ok::<Link, tokio_postgres::Error>(Link {
                client: Arc::new(client),
                task: task.abort_handle(),
            })
        };
        tokio::time::timeout(CONNECT_PATIENCE, connecting)
            .await
            .map_err(|_| self.silent())?
            .map_err(|error| self.disconnected(causes(&error)))
    }

    fn unfit(&self) -> StoreError {
        StoreError::UnfitPooler {
            place: self.place.clone(),
        }
    }

    pub fn check_fit(&self) -> StoreResult {
        if self.is_unfit.load(Ordering::Relaxed) {
            Err(self.unfit())
        } else {
            Ok(())
        }
    }

    pub fn silent(&self) -> StoreError {
        self.disconnected("it does not answer".into())
    }

    pub fn disconnected(&self, cause: String) -> StoreError {
        StoreError::Disconnected {
            place: self.place.clone(),
            cause,
        }
    }

    pub fn classify(&self, error: &tokio_postgres::Error) -> StoreError {
        let Some(refusal) = error.as_db_error() else {
            return self.disconnected(causes(error));
        };
        // Only the message is kept, because the detail quotes the row, which may hold a webhook's URL.
        let cause = Arc::new(std::io::Error::other(refusal.message()));
        // A standby answers like this after a failover.
        if *refusal.code() == SqlState::READ_ONLY_SQL_TRANSACTION {
            return self.disconnected(cause.to_string());
        }
        if *refusal.code() == SqlState::DUPLICATE_PSTATEMENT
            || *refusal.code() == SqlState::UNDEFINED_PSTATEMENT
        {
            self.is_unfit.store(true, Ordering::Relaxed);
            return self.unfit();
        }
        match &refusal.code().code()[..2] {
            CONNECTION_EXCEPTION | OPERATOR_INTERVENTION => self.disconnected(cause.to_string()),
            INVALID_TRANSACTION_STATE
            | TRANSACTION_ROLLBACK
            | INSUFFICIENT_RESOURCES
            | NOT_IN_PREREQUISITE_STATE
            | SYSTEM_ERROR => StoreError::Unavailable {
                place: self.place.clone(),
                cause,
            },
            _ => StoreError::Statement(cause),
        }
    }
}

impl std::fmt::Debug for Server {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.place)
    }
}
