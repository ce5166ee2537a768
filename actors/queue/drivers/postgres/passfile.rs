//! Finding a password in a `.pgpass` file.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// The permissions of a file's group and of other users.
const SHARED: u32 = 0o077;

/// What a line of the file must match.
pub struct Login<'a> {
    pub host: &'a str,
    pub port: &'a str,
    pub database: &'a str,
    pub user: &'a str,
}

/// The password of the first line that matches. As with libpq, a file that others can read is not used.
pub fn find_password(file: &Path, login: &Login<'_>) -> Option<String> {
    let metadata = file.metadata().ok().filter(|metadata| metadata.is_file())?;
    if metadata.permissions().mode() & SHARED != 0 {
        tracing::warn!(file = %file.display(), "the password file is not used until only you can read it");
        return None;
    }
    let text = std::fs::read(file).ok()?;
    let wanted = [login.host, login.port, login.database, login.user];
    for line in String::from_utf8_lossy(&text).lines() {
        let fields = fields_of(line);
        let matches = fields
            .iter()
            .zip(wanted)
            .all(|(field, wanted)| field == "*" || field == wanted);
        if matches && let Some(password) = fields.get(wanted.len()) {
            return Some(password.clone());
        }
    }
    None
}

/// Colons part the fields, and a backslash makes the next character an ordinary one.
fn fields_of(line: &str) -> Vec<String> {
    let mut fields = Vec::new();
    let mut field = String::new();
    let mut characters = line.chars();
    while let Some(character) = characters.next() {
        match character {
            ':' => fields.push(std::mem::take(&mut field)),
            '\\' => field.push(characters.next().unwrap_or('\\')),
            other => field.push(other),
        }
    }
    fields.push(field);
    fields
}
