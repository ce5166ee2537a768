//! A shell that outlives this process just long enough to kill the programs that it was running.
//!
//! After each change the shell is sent one line: the running groups, and the marks of the programs that are running or
//! starting. When its input closes, as it does however this process ends, it kills what the last whole line names.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustix::process::Pid;

const MARK_VARIABLE: &str = "AK_GUARD";

// The shell's own `read` would make a system call for each byte of each line.
const SCRIPT: &str = r#"trap '' INT TERM HUP
    last=$(tail -n 2)
    last=$(printf '%s\n' "$last" | grep '|$' | tail -n 1)
    for group in ${last%%|*}; do kill -9 -$group; done
    marked=$(printf '%s' "${last#*|}" | tr '|' '\n' | grep -lsxzF -f - /proc/[0-9]*/environ | cut -d/ -f3)
    for process in $marked; do kill -9 -$process; kill -9 $process; done"#;

static GUARD: Mutex<Guard> = Mutex::new(Guard {
    shell: None,
    groups: BTreeSet::new(),
    marks: BTreeSet::new(),
});

struct Guard {
    shell: Option<Child>,
    groups: BTreeSet<i32>,
    /// The entries in their environment by which the programs are known.
    marks: BTreeSet<String>,
}

fn lock() -> MutexGuard<'static, Guard> {
    GUARD.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A program that the guard is to kill if this process dies. Dropping this lets it off.
pub struct Guarded {
    mark: String,
    group: Option<Pid>,
}

impl Guarded {
    /// Puts a mark in the environment of `command`. The program is found by that before this process learns its group,
    /// and so is whatever leaves the group. A rerun gets another mark, since it may start while the guard is at work.
    pub fn new(command: &mut tokio::process::Command) -> Self {
        let value = format!("{:x}", fastrand::u64(..));
        command.env(MARK_VARIABLE, &value);
        let mark = format!("{MARK_VARIABLE}={value}");
        let mut guard = lock();
        guard.marks.insert(mark.clone());
        guard.update();
        Self { mark, group: None }
    }

    pub fn add_group(&mut self, group: Pid) {
        self.group = Some(group);
        let mut guard = lock();
        guard.groups.insert(group.as_raw_pid());
        guard.update();
    }
}

impl Drop for Guarded {
    fn drop(&mut self) {
        let mut guard = lock();
        guard.marks.remove(&self.mark);
        if let Some(group) = self.group {
            guard.groups.remove(&group.as_raw_pid());
        }
        guard.update();
    }
}

impl Guard {
    /// Sends the shell its line, and starts the shell first if it is not running.
    fn update(&mut self) {
        let groups: String = self
            .groups
            .iter()
            .map(|group| format!("{group} "))
            .collect();
        let marks: String = self
            .marks
            .iter()
            .flat_map(|mark| [mark.as_str(), "|"])
            .collect();
        let line = format!("{groups}|{marks}\n");
        let sent = self.send(&line);
        if sent.is_err() {
            self.shell = start_shell().ok();
            let _ = self.send(&line);
        }
    }

    fn send(&mut self, line: &str) -> io::Result<()> {
        let input = self.shell.as_mut().and_then(|shell| shell.stdin.as_mut());
        input
            .ok_or(ErrorKind::NotConnected)?
            .write_all(line.as_bytes())
    }
}

fn start_shell() -> io::Result<Child> {
    Command::new("/bin/sh")
        .args(["-c", SCRIPT, "ak-guard"])
        .env_clear()
        .current_dir("/")
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
}
