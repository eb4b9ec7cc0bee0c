//! Running `sampler` and reading what it wrote.

use std::cell::Cell;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use nix::sys::signal::Signal;

use crate::{Outcome, Process, Scratch, Stacks, Totals, read_text, tools};

thread_local! {
    /// The backend that every [`Record`] of the current test names.
    pub(crate) static BACKEND: Cell<Option<&'static str>> = const { Cell::new(None) };
}

/// The bare binary, for tests of the command line itself.
pub fn sampler(scratch: &Scratch) -> Command {
    scratch.command(tools::sampler_binary())
}

/// A recording at 999 Hz into folded stacks and `.totals.json`, yet to be started.
pub struct Record<'a> {
    scratch: &'a Scratch,
    wrapper: Vec<OsString>,
    arguments: Vec<OsString>,
    environment: Vec<(OsString, OsString)>,
    rate: [String; 2],
    seconds: Option<f64>,
}

impl<'a> Record<'a> {
    /// A recording whose files go to `scratch`.
    pub fn new(scratch: &'a Scratch) -> Self {
        Self {
            scratch,
            wrapper: Vec::new(),
            arguments: Vec::new(),
            environment: Vec::new(),
            rate: ["--frequency".into(), "999".into()],
            seconds: None,
        }
    }

    /// Adds options.
    #[must_use]
    pub fn args(mut self, arguments: &[&str]) -> Self {
        self.arguments.extend(arguments.iter().map(Into::into));
        self
    }

    /// Sets a variable for `sampler`, and so for a COMMAND.
    #[must_use]
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.environment.push((name.into(), value.as_ref().into()));
        self
    }

    /// Runs `sampler` through a program such as `unshare`.
    #[must_use]
    pub fn under(mut self, wrapper: &[&str]) -> Self {
        self.wrapper = wrapper.iter().map(Into::into).collect();
        self
    }

    /// Replaces `--frequency 999`.
    #[must_use]
    pub fn rate(mut self, option: &str, value: &str) -> Self {
        self.rate = [option.into(), value.into()];
        self
    }

    /// Sets `--duration`.
    #[must_use]
    pub fn seconds(mut self, seconds: f64) -> Self {
        self.seconds = Some(seconds);
        self
    }

    /// Long enough to judge shares within 5 points. ptrace looks at random moments, so its shares vary more than
    /// those of evenly spaced samples, and it needs more of them.
    #[must_use]
    pub fn for_shares(self) -> Self {
        self.seconds(if BACKEND.get() == Some("ptrace") { 3.5 } else { 1.0 })
    }

    /// Records a running target, for one second unless [`seconds`](Self::seconds) says otherwise.
    #[track_caller]
    pub fn attach(mut self, target: &Process) -> Recording {
        self.seconds.get_or_insert(1.0);
        self.start_on(target).finish()
    }

    /// Attaches to a target that waits for its cue, gives the cue, and records until it exits.
    #[track_caller]
    pub fn attach_and_cue(self, target: &Process) -> Recording {
        let recorder = self.start_on(target);
        target.cue();
        recorder.finish()
    }

    /// Records a COMMAND, which must succeed, from start to end.
    #[track_caller]
    pub fn launch<S: AsRef<OsStr>>(self, command: impl IntoIterator<Item = S>) -> Recording {
        self.command(command).spawn().finish()
    }

    /// Adds `-- COMMAND`. No option may follow.
    #[must_use]
    pub fn command<S: AsRef<OsStr>>(mut self, command: impl IntoIterator<Item = S>) -> Self {
        self.arguments.push("--".into());
        let words = command.into_iter().map(|word| word.as_ref().to_owned());
        self.arguments.extend(words);
        self
    }

    /// Attaches to a target, and returns once samples are flowing.
    #[track_caller]
    pub fn start_on(self, target: &Process) -> Recorder {
        self.args(&["--pid", &target.pid().to_string()]).start()
    }

    /// Starts on whatever the arguments name, and returns once samples are flowing.
    #[track_caller]
    pub fn start(self) -> Recorder {
        let recorder = self.spawn();
        recorder.process.stderr_line("Recording ");
        recorder
    }

    /// Starts on whatever the arguments name, and returns at once.
    #[track_caller]
    pub fn spawn(self) -> Recorder {
        static RECORDINGS: AtomicUsize = AtomicUsize::new(0);
        let number = RECORDINGS.fetch_add(1, Ordering::Relaxed);
        let [folded_path, totals_path] =
            ["folded", "totals.json"].map(|ending| self.scratch.join(format!("profile{number}.{ending}")));

        let mut words = self.wrapper;
        words.push(tools::sampler_binary().into());
        let mut command = self.scratch.command(&words[0]);
        command.args(&words[1..]).args(self.rate);
        command.args(BACKEND.get().iter().flat_map(|backend| ["--backend", backend]));
        command.arg("-o").arg(&folded_path);
        command.arg("-o").arg(&totals_path);
        if let Some(seconds) = self.seconds {
            command.args(["--duration", &seconds.to_string()]);
        }
        Recorder {
            process: Process::spawn(command.args(self.arguments).envs(self.environment)),
            folded_path,
            totals_path,
        }
    }
}

/// A `sampler` at work.
pub struct Recorder {
    /// The `sampler` process. A COMMAND shares its standard streams.
    pub process: Process,
    /// Where the folded stacks will appear.
    pub folded_path: PathBuf,
    /// Where the totals will appear.
    pub totals_path: PathBuf,
}

impl Recorder {
    /// Ends the recording with SIGINT.
    #[track_caller]
    pub fn interrupt(self) -> Recording {
        self.process.signal(Signal::SIGINT);
        self.finish()
    }

    /// Waits for a successful end.
    #[track_caller]
    pub fn finish(self) -> Recording {
        self.finish_with_status(0)
    }

    /// Waits for the end, and reads the outputs. Every recording must account for its samples.
    #[track_caller]
    pub fn finish_with_status(self, status: i32) -> Recording {
        let outcome = self.process.finish().expect_status(status);
        let totals = Totals::parse(&read_text(&self.totals_path));
        let health = &totals.run.health;
        assert_eq!(
            health.taken,
            health.complete + health.truncated + health.lost,
            "samples are unaccounted for: {health:#?}"
        );
        Recording {
            stacks: Stacks::parse(&read_text(&self.folded_path)).with_log(&outcome.stderr),
            folded_path: self.folded_path,
            totals,
            outcome,
        }
    }
}

/// The results of a finished recording.
pub struct Recording {
    /// The folded stacks.
    pub stacks: Stacks,
    /// The file that holds them.
    pub folded_path: PathBuf,
    /// The per-function totals and the health report.
    pub totals: Totals,
    /// The status and messages.
    pub outcome: Outcome,
}
