//! Running a program so that nothing of it outlives its task, or this process.
//!
//! A program gets a process group of its own. A guard kills those groups if this process dies. What leaves its
//! group still carries the task's key in its environment, by which it is found when the task is cut short or rerun.

mod environment;
mod guard;
mod sweep;
mod tree;

use std::io::{self, ErrorKind};
use std::os::unix::process::ExitStatusExt;
use std::pin::pin;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use rustix::io::Errno;
use rustix::process::Signal;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::time::Instant;

use self::guard::Guarded;
pub use self::sweep::sweep;
use self::tree::Tree;
use super::attempt::{Failure, MAX_RESULT_BYTES};
use super::output::OutputLog;
use super::task::Task;

const KEY_VARIABLE: &str = "AK_IDEMPOTENCY_KEY";
/// How long output may go on after the program has exited, from helpers such as `tee`.
const LINGER: Duration = Duration::from_millis(300);
const FLUSH_LOG_EVERY: Duration = Duration::from_millis(200);
const READ_BYTES: usize = 16 << 10;
/// The line break at the end of the output does not count towards the result.
const MAX_OUTPUT_BYTES: usize = MAX_RESULT_BYTES + "\r\n".len();
/// What starting a program fails with when this process, or the machine, is out of files, memory or processes.
const SHORTAGES: [Errno; 4] = [Errno::MFILE, Errno::NFILE, Errno::NOMEM, Errno::AGAIN];

pub struct Output {
    pub status: ExitStatus,
    pub stdout: Vec<u8>,
    /// The end of standard error, masked.
    pub stderr_tail: String,
}

impl Output {
    pub fn failure(&self, program: &str) -> Failure {
        let how = match self.status.code() {
            Some(code) => format!("exited with status {code}"),
            None => format!(
                "was killed by signal {}",
                self.status.signal().unwrap_or_default()
            ),
        };
        if self.stderr_tail.is_empty() {
            Failure::new(format!("{program} {how}"))
        } else {
            Failure::new(format!("{program} {how}: {}", self.stderr_tail))
        }
    }
}

/// `program`, with the task's ids in its environment, and no secrets but those of its own DAG.
pub async fn command(program: &str, task: &Task) -> Result<Command, Failure> {
    let mut command = Command::new(program);
    for name in environment::withheld_variables(task).await? {
        command.env_remove(name);
    }
    command
        .env("AK_JOB_ID", &*task.job().0)
        .env("AK_NODE_ID", task.name.to_string())
        .env(KEY_VARIABLE, task.idempotency_key());
    Ok(command)
}

/// Runs `command` to its end. Dropping the future ends the whole tree.
pub async fn run(
    mut command: Command,
    stdin: Option<String>,
    task: &Task,
) -> Result<Output, Failure> {
    let key = task.idempotency_key();
    if task.is_rerun {
        sweep(vec![key.clone()]).await;
    }
    let input = if stdin.is_some() {
        Stdio::piped()
    } else {
        Stdio::null()
    };
    command
        .stdin(input)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    detach(&mut command);
    let guarded = Guarded::new(&mut command);
    let mut child = command
        .spawn()
        .map_err(|error| cannot_start(&command, &error))?;
    let pipes = Pipes {
        stdin: child.stdin.take(),
        stdout: child.stdout.take(),
        stderr: child.stderr.take(),
    };
    let mut tree = Tree::new(child, key, guarded, task.unfinished.clone());

    let output = communicate(&mut tree, pipes, stdin, task).await?;
    let was_asked_to_stop = [Signal::TERM, Signal::INT]
        .iter()
        .any(|signal| output.status.signal() == Some(signal.as_raw()));
    if was_asked_to_stop {
        // A supervisor may signal all of a service at once. Our own stop must win, or this would count as a failure.
        tokio::time::sleep(LINGER).await;
    }
    tree.note_clean_end();
    Ok(output)
}

fn cannot_start(command: &Command, error: &io::Error) -> Failure {
    let program = command.as_std().get_program();
    let mut cause = format!("cannot run {program:?}: {error}");
    if error.kind() == ErrorKind::ArgumentListTooLong {
        cause += "; pass long text through `stdin`";
    }
    let is_ours = Errno::from_io_error(error).is_some_and(|errno| SHORTAGES.contains(&errno));
    Failure {
        is_ours,
        ..Failure::new(cause)
    }
}

/// Each output is `None` once it has closed.
struct Pipes {
    stdin: Option<ChildStdin>,
    stdout: Option<ChildStdout>,
    stderr: Option<ChildStderr>,
}

/// Feeds the program its `input` and reads its output, until it has exited and its pipes have closed.
async fn communicate(
    tree: &mut Tree,
    pipes: Pipes,
    input: Option<String>,
    task: &Task,
) -> Result<Output, Failure> {
    let Pipes {
        stdin,
        mut stdout,
        mut stderr,
    } = pipes;
    let mut feeding = pin!(feed(stdin, input));
    let mut timer = pin!(tokio::time::sleep(FLUSH_LOG_EVERY));
    let mut log = OutputLog::new(task);
    let mut whole_stdout = Vec::new();
    let mut stdout_piece = Vec::with_capacity(READ_BYTES);
    let mut stderr_piece = Vec::with_capacity(READ_BYTES);
    let mut status = None;
    let mut has_killed_the_rest = false;
    while status.is_none() || stdout.is_some() || stderr.is_some() {
        tokio::select! {
            () = read(&mut stdout, &mut stdout_piece) => {
                log.stdout(&stdout_piece);
                whole_stdout.extend_from_slice(&stdout_piece);
                if whole_stdout.len() > MAX_OUTPUT_BYTES {
                    return Err(Failure::too_large());
                }
            }
            () = read(&mut stderr, &mut stderr_piece) => log.stderr(&stderr_piece),
            exit = tree.wait(), if status.is_none() => {
                status = Some(exit.map_err(Failure::new)?);
                timer.as_mut().reset(Instant::now() + LINGER);
            }
            () = &mut feeding => {}
            () = &mut timer => {
                if has_killed_the_rest {
                    break;
                }
                if status.is_some() {
                    // Something else holds the pipes open. They are read for one more period after its death.
                    tree.signal(Signal::KILL);
                    has_killed_the_rest = true;
                }
                log.flush();
                timer.as_mut().reset(Instant::now() + FLUSH_LOG_EVERY);
            }
        }
    }
    Ok(Output {
        status: status.unwrap_or_default(),
        stdout: whole_stdout,
        stderr_tail: log.finish(),
    })
}

/// Writes `input` and closes the pipe. It never resolves.
async fn feed(pipe: Option<ChildStdin>, input: Option<String>) {
    if let Some((mut pipe, text)) = pipe.zip(input) {
        // A program that does not read its input has not failed for that.
        let _ = pipe.write_all(text.as_bytes()).await;
    }
    std::future::pending::<()>().await;
}

/// Gives `command` a process group of its own.
fn detach(command: &mut Command) {
    // A background group that prompts on the terminal is paused for ever; in a session of its own, it gets an error.
    if std::fs::File::open("/dev/tty").is_ok() {
        // SAFETY: `setsid` is one system call, which is safe between fork and exec.
        unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
    } else {
        command.process_group(0);
    }
}

/// Reads the next piece of `pipe` into `buffer`. Once it has closed, this never resolves.
async fn read(pipe: &mut Option<impl AsyncRead + Unpin>, buffer: &mut Vec<u8>) {
    let Some(open) = pipe else {
        return std::future::pending().await;
    };
    buffer.clear();
    let read = open.read_buf(buffer).await;
    if !matches!(read, Ok(1..)) {
        *pipe = None;
    }
}
