//! The options of a connection, gathered as libpq does: from the URL, then its service, then the environment.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;

use crate::model::error::{Error, Result};
use crate::model::text::causes;

/// The variables that give an option which is not set otherwise.
const VARIABLES: [(&str, &str); 18] = [
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("passfile", "PGPASSFILE"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("load_balance_hosts", "PGLOADBALANCEHOSTS"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
];

/// Where the server's socket is when no host is named.
pub const DEFAULT_SOCKET_FOLDER: &str = if cfg!(target_os = "linux") {
    "/var/run/postgresql"
} else {
    "/tmp"
};

pub fn invalid(problem: impl ToString) -> Error {
    Error::setting("database", problem.to_string())
}

/// The environment variable `name`, unless it is empty.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The file `name` in the user's home folder.
pub fn in_user_home(name: &str) -> Option<PathBuf> {
    Some(Path::new(&variable("HOME")?).join(name))
}

pub struct Setting {
    pub value: String,
    pub is_from_url: bool,
}

/// The options that have not been used yet, by their names in libpq.
pub struct Options {
    by_name: BTreeMap<String, Setting>,
    /// Where the relative paths in the URL start.
    folder: PathBuf,
}

impl Options {
    pub fn gather(url: &str, folder: &Path) -> Result<Self> {
        let mut options = Self {
            by_name: BTreeMap::new(),
            folder: folder.to_owned(),
        };
        options.read_url(url)?;
        if let Some(service) = options.take("service").or_else(|| variable("PGSERVICE")) {
            options.read_service(&service)?;
        }
        for (name, variable_name) in VARIABLES {
            if let Some(value) = variable(variable_name) {
                options.set_default(name, &value);
            }
        }
        if options.get("hostaddr").is_none() {
            options.set_default("host", DEFAULT_SOCKET_FOLDER);
        }
        let application = options.take("fallback_application_name");
        options.set_default("application_name", application.as_deref().unwrap_or("ak"));
        Ok(options)
    }

    pub fn get(&self, name: &str) -> Option<&Setting> {
        self.by_name.get(name)
    }

    pub fn take(&mut self, name: &str) -> Option<String> {
        Some(self.by_name.remove(name)?.value)
    }

    pub fn take_path(&mut self, name: &str) -> Option<PathBuf> {
        let Setting { value, is_from_url } = self.by_name.remove(name)?;
        Some(if is_from_url {
            self.folder.join(value)
        } else {
            value.into()
        })
    }

    /// Whether the server is reached only through Unix sockets.
    pub fn is_local(&self) -> bool {
        let are_folders =
            |hosts: &Setting| hosts.value.split(',').all(|host| host.starts_with('/'));
        self.get("hostaddr").is_none() && self.get("host").is_some_and(are_folders)
    }

    fn set_default(&mut self, name: &str, value: &str) {
        self.by_name
            .entry(name.to_owned())
            .or_insert_with(|| Setting {
                value: value.to_owned(),
                is_from_url: false,
            });
    }

    /// Takes a part of the URL. An empty one says nothing.
    fn set_from_url(&mut self, name: &str, encoded: &str) -> Result<()> {
        let value = percent_decode_str(encoded)
            .decode_utf8()
            .map_err(|_| invalid("a part of the URL is not UTF-8 once it is decoded"))?;
        if !value.is_empty() {
            let setting = Setting {
                value: value.into_owned(),
                is_from_url: true,
            };
            self.by_name.insert(name.to_owned(), setting);
        }
        Ok(())
    }

    /// The client's own parser is of no use here, because it fills in defaults and knows only some options.
    fn read_url(&mut self, url: &str) -> Result<()> {
        let Some(rest) = url
            .strip_prefix("postgres://")
            .or(url.strip_prefix("postgresql://"))
        else {
            return Err(invalid(
                "it must be a URL such as postgres://user:password@host/name",
            ));
        };
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (credentials, rest) = rest.split_once('@').unwrap_or(("", rest));
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        let (addresses, database) = rest.split_once('/').unwrap_or((rest, ""));
        let (hosts, ports): (Vec<_>, Vec<_>) = addresses.split(',').map(host_and_port).unzip();
        self.set_from_url("user", user)?;
        self.set_from_url("password", password)?;
        self.set_from_url("host", &hosts.join(","))?;
        self.set_from_url("port", &ports.join(","))?;
        self.set_from_url("dbname", database)?;
        for option in query.split('&').filter(|option| !option.is_empty()) {
            match option.split_once('=') {
                Some(("ssl", "true") | ("requiressl", "1")) => {
                    self.set_from_url("sslmode", "require")?
                }
                Some((name, value)) => self.set_from_url(name, value)?,
                None => {
                    return Err(invalid(
                        "each option of the URL needs a name, `=` and a value",
                    ));
                }
            }
        }
        Ok(())
    }

    /// Takes the section `service` of the user's service file.
    fn read_service(&mut self, service: &str) -> Result<()> {
        let file = variable("PGSERVICEFILE").map(PathBuf::from);
        let file = file
            .or_else(|| in_user_home(".pg_service.conf"))
            .unwrap_or_default();
        let unknown = |cause: &str| {
            invalid(format!(
                "the service `{service}` is not in {}{cause}",
                file.display()
            ))
        };
        let text =
            std::fs::read_to_string(&file).map_err(|error| unknown(&format!(": {error}")))?;
        let heading = format!("[{service}]");
        let mut lines = text
            .lines()
            .map(str::trim)
            .skip_while(|line| *line != heading);
        lines.next().ok_or_else(|| unknown(""))?;
        for line in lines.take_while(|line| !line.starts_with('[')) {
            if !line.starts_with('#')
                && let Some((name, value)) = line.split_once('=')
            {
                self.set_default(name.trim(), value.trim());
            }
        }
        Ok(())
    }

    /// The client's configuration, from all the options that are left.
    pub fn into_config(self) -> Result<Config> {
        let mut text = String::new();
        for (name, Setting { value, .. }) in &self.by_name {
            let (name, value) = match (name.as_str(), value.as_str()) {
                ("keepalives_count", count) => ("keepalives_retries", count),
                ("target_session_attrs", "primary") => ("target_session_attrs", "read-write"),
                // These ask for what ak does in any case, or are about a feature that it never uses.
                (
                    "client_encoding" | "sslcompression" | "krbsrvname" | "gsslib"
                    | "gssdelegation" | "sslpassword",
                    _,
                )
                | ("gssencmode", "disable" | "prefer")
                | ("sslcertmode", "allow")
                | ("ssl_min_protocol_version", "TLSv1" | "TLSv1.1" | "TLSv1.2")
                | ("ssl_max_protocol_version", "TLSv1.3") => continue,
                // To pass over these would connect with less protection than was asked for.
                (
                    "gssencmode"
                    | "sslcertmode"
                    | "sslcrl"
                    | "sslcrldir"
                    | "require_auth"
                    | "requirepeer"
                    | "ssl_min_protocol_version"
                    | "ssl_max_protocol_version",
                    _,
                ) => {
                    return Err(invalid(format!(
                        "ak cannot enforce that `{name}`; leave it out"
                    )));
                }
                other => other,
            };
            let quoted = value.replace('\\', "\\\\").replace('\'', "\\'");
            text += &format!("{name}='{quoted}' ");
        }
        text.parse().map_err(|error| invalid(causes(&error)))
    }
}

/// Splits `host`, `host:port` or `[address]:port`.
fn host_and_port(address: &str) -> (&str, &str) {
    match address
        .strip_prefix('[')
        .and_then(|rest| rest.split_once(']'))
    {
        Some((host, rest)) => (host, rest.strip_prefix(':').unwrap_or(rest)),
        None => address.split_once(':').unwrap_or((address, "")),
    }
}
