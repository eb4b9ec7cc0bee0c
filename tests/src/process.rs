//! Children that say when they are ready and die on drop.

use std::fmt;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill, killpg};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::Pid;

use crate::Transcript;
use crate::transcript::PATIENCE;

/// A running child, leading a process group of its own. Dropping it kills the whole group.
///
/// The child is reaped only on drop, so its id cannot pass to a stranger while this value lives.
pub struct Process {
    child: Child,
    command_line: String,
    stdout: Transcript,
    stderr: Transcript,
}

impl Process {
    /// Starts a command with pipes for all three standard streams.
    #[track_caller]
    pub fn spawn(command: &mut Command) -> Self {
        command.stdin(Stdio::piped());
        Self::spawn_redirected(command.stdout(Stdio::piped()).stderr(Stdio::piped()))
    }

    /// Starts a command with the streams that the caller has set. Piped ones are collected.
    #[track_caller]
    pub fn spawn_redirected(command: &mut Command) -> Self {
        let command_line = format!("{command:?}");
        let mut child = match command.process_group(0).spawn() {
            Ok(child) => child,
            Err(error) => panic!("cannot start {command_line}: {error}"),
        };
        let nothing = || Transcript::of(io::empty());
        Self {
            stdout: child.stdout.take().map_or_else(nothing, Transcript::of),
            stderr: child.stderr.take().map_or_else(nothing, Transcript::of),
            child,
            command_line,
        }
    }

    /// Starts a target and waits for it to print a line that starts with `ready`.
    #[track_caller]
    pub fn ready(command: &mut Command) -> Self {
        let process = Self::spawn(command);
        process.stdout_line("ready");
        process
    }

    /// The process id.
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Waits for a line of standard output that starts with `prefix`, and returns the rest of it.
    #[track_caller]
    pub fn stdout_line(&self, prefix: &str) -> String {
        self.line_of(&self.stdout, prefix)
    }

    /// Waits for a line of standard error that starts with `prefix`, and returns the rest of it.
    #[track_caller]
    pub fn stderr_line(&self, prefix: &str) -> String {
        self.line_of(&self.stderr, prefix)
    }

    /// Sends a line to standard input, on which targets wait for their cue.
    pub fn cue(&self) {
        let mut stdin = self.child.stdin.as_ref().expect("standard input is a pipe");
        stdin.write_all(b"\n").expect("write to the child");
    }

    /// Signals the process alone.
    pub fn signal(&self, signal: Signal) {
        kill(self.id(), signal).expect("signal the child");
    }

    /// Signals the process and its descendants, as a terminal does on Ctrl-C.
    pub fn signal_group(&self, signal: Signal) {
        killpg(self.id(), signal).expect("signal the child's group");
    }

    /// Whether it has yet to exit.
    pub fn is_running(&self) -> bool {
        self.status().is_none()
    }

    /// Waits for the exit, and kills any descendants that are left.
    #[track_caller]
    pub fn finish(self) -> Outcome {
        let Some(status) = poll(|| self.status()) else {
            panic!("it never exited: {self}");
        };
        self.kill_group();
        Outcome {
            command_line: self.command_line.clone(),
            status,
            stdout: self.stdout.whole_text(),
            stderr: self.stderr.whole_text(),
        }
    }

    fn id(&self) -> Pid {
        Pid::from_raw(self.pid().cast_signed())
    }

    fn kill_group(&self) {
        // This fails only when nobody is left to kill.
        let _ = killpg(self.id(), Signal::SIGKILL);
    }

    fn status(&self) -> Option<i32> {
        let flags = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
        match waitid(Id::Pid(self.id()), flags).expect("ask for the child's status") {
            WaitStatus::Exited(_, code) => Some(code),
            WaitStatus::Signaled(_, signal, _) => Some(-(signal as i32)),
            _ => None,
        }
    }

    #[track_caller]
    fn line_of(&self, stream: &Transcript, prefix: &str) -> String {
        match stream.wait_for_line(prefix) {
            Some(line) => line.get(prefix.len()..).unwrap_or("").trim().to_owned(),
            None => panic!("no line starts with {prefix:?}: {self}"),
        }
    }
}

impl fmt::Display for Process {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (stdout, stderr) = (self.stdout.text(), self.stderr.text());
        describe(formatter, &self.command_line, &stdout, &stderr)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill_group();
        // Targets are often stopped mid-run, so their status means nothing.
        let _ = self.child.wait();
    }
}

/// What a finished command left behind.
pub struct Outcome {
    command_line: String,
    /// The exit code, or the negated number of the signal that killed it.
    pub status: i32,
    /// Standard output.
    pub stdout: String,
    /// Standard error.
    pub stderr: String,
}

impl Outcome {
    /// Requires this status.
    #[track_caller]
    pub fn expect_status(self, status: i32) -> Self {
        assert!(self.status == status, "expected status {status}: {self}");
        self
    }

    /// The lines of standard error of one kind: `error`, `warning` or `note`.
    pub fn messages(&self, kind: &str) -> Vec<&str> {
        let prefix = format!("sampler: {kind}: ");
        let lines = self.stderr.lines();
        lines.filter(|line| line.starts_with(&prefix)).collect()
    }

    /// Requires one message of this kind that holds all of `facts`, in either case.
    #[track_caller]
    pub fn assert_message(&self, kind: &str, facts: &[&str]) {
        let found = self.messages(kind).iter().any(|message| {
            let message = message.to_lowercase();
            facts.iter().all(|fact| message.contains(&fact.to_lowercase()))
        });
        assert!(found, "no {kind} mentions {facts:?}: {self}");
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "status {} from ", self.status)?;
        describe(formatter, &self.command_line, &self.stdout, &self.stderr)
    }
}

fn describe(formatter: &mut fmt::Formatter<'_>, command_line: &str, stdout: &str, stderr: &str) -> fmt::Result {
    write!(formatter, "{command_line}")?;
    write!(formatter, "\n--- stdout\n{stdout:.3000}")?;
    write!(formatter, "\n--- stderr\n{stderr:.6000}")
}

/// Runs a command to its end.
#[track_caller]
pub fn run(command: &mut Command) -> Outcome {
    Process::spawn(command).finish()
}

/// Waits for a condition that nothing announces, such as a file appearing.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let met = poll(|| condition().then_some(()));
    assert!(met.is_some(), "gave up waiting until {what}");
}

fn poll<T>(mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        let found = probe();
        if found.is_some() || Instant::now() > deadline {
            return found;
        }
        std::thread::sleep(Duration::from_millis(5));
    }
}
