//! Starts the `COMMAND`, as it would have run without the profiler.
#![allow(unsafe_code, reason = "code that runs between fork and exec")]

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, ErrorKind, PipeWriter, Read};
use std::os::fd::AsFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitCode, ExitStatus, Stdio};

use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::{SigSet, Signal};
use nix::unistd::{AccessFlags, access, setgid, setgroups, setsid, setuid};
use sampler_record::Mode;
use sampler_sources::has_interpreter;
use sampler_system::files::Caller;
use sampler_system::limits::Limits;

use super::Failure;
use super::loading::ask_to_be_held;
use crate::windows::push::CREDENTIAL_VARIABLES;

#[derive(Clone)]
pub struct Launch {
    /// Under sudo this may not be what the user's own `PATH` finds, so it is shown.
    pub executable: PathBuf,
    words: Vec<OsString>,
    is_held: bool,
}

/// What the profiler changed about itself, and the command must not inherit.
#[derive(Clone, Copy)]
pub struct Inheritance {
    pub signal_mask: SigSet,
    pub limits: Limits,
}

impl Launch {
    /// `words` must not be empty.
    pub fn find(words: Vec<OsString>) -> Result<Self, Failure> {
        let name = Path::new(&words[0]);
        let folders = env::var_os("PATH").unwrap_or("/usr/local/bin:/usr/bin:/bin".into());
        let candidates: Vec<PathBuf> = if name.as_os_str().as_encoded_bytes().contains(&b'/') {
            Some(name.to_owned()).into_iter().filter(|path| path.exists()).collect()
        } else {
            env::split_paths(&folders)
                .map(|folder| Path::new(".").join(folder).join(name))
                .filter(|path| path.is_file())
                .collect()
        };
        match candidates.iter().find(|path| path.is_file() && access(*path, AccessFlags::X_OK).is_ok()) {
            Some(executable) => Ok(Self { executable: executable.clone(), words, is_held: false }),
            None => Err(cannot_start(
                name,
                &if candidates.is_empty() { ErrorKind::NotFound } else { ErrorKind::PermissionDenied }.into(),
            )),
        }
    }

    /// As this mode needs it started. The caller must then use [`super::loading::when_loaded`].
    pub fn for_mode(&self, mode: Mode) -> Self {
        Self { is_held: mode == Mode::Memory, ..self.clone() }
    }

    pub fn name(&self) -> &OsStr {
        self.executable.file_name().unwrap_or_default()
    }

    /// True for any script or shell too, since it may start anything.
    pub fn may_run_python(&self) -> bool {
        const STARTERS: [&str; 14] = [
            "sh", "bash", "dash", "zsh", "env", "make", "timeout", "nice", "taskset", "uv", "uvx", "pixi", "mpirun",
            "srun",
        ];
        let mut start = [0; 2];
        let is_script =
            File::open(&self.executable).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == *b"#!";
        let names_python =
            |word: &OsString| word.to_string_lossy().contains("python") || word.as_encoded_bytes().ends_with(b".py");
        is_script
            || STARTERS.iter().any(|starter| self.name() == *starter)
            || self.words.iter().any(names_python)
            || has_interpreter(&self.executable)
    }

    pub fn spawn(
        &self,
        user: Option<Caller>,
        inheritance: Inheritance,
        is_stdout_taken: bool,
    ) -> Result<Child, Failure> {
        let mut command = self.command(user, inheritance);
        if is_stdout_taken && let Ok(stderr) = io::stderr().as_fd().try_clone_to_owned() {
            command.stdout(stderr);
        }
        self.start(command)
    }

    /// Starts it in a session of its own, so that all that it starts can be found and ended.
    /// It reads nothing, and writes to `output`.
    pub fn spawn_apart(
        &self,
        user: Option<Caller>,
        inheritance: Inheritance,
        variables: &[(&str, &str)],
        output: PipeWriter,
    ) -> Result<Child, Failure> {
        let mut command = self.command(user, inheritance);
        let errors = output.try_clone().map_err(|error| cannot_start(&self.executable, &error))?;
        command.envs(variables.iter().copied()).stdin(Stdio::null()).stdout(output).stderr(errors);
        // SAFETY: the closure only makes system calls, and does not allocate.
        unsafe { command.pre_exec(|| Ok(setsid().and_then(|_| set_pdeathsig(Signal::SIGKILL))?)) };
        self.start(command)
    }

    /// The same command, as the last arguments of another.
    pub fn run_by(&self, runner: &Self, options: impl IntoIterator<Item = OsString>) -> Self {
        let words = runner.words.iter().cloned().chain(options).chain(self.words.iter().cloned());
        Self { executable: runner.executable.clone(), words: words.collect(), is_held: false }
    }

    fn start(&self, mut command: Command) -> Result<Child, Failure> {
        command.spawn().map_err(|error| cannot_start(&self.executable, &error))
    }

    fn command(&self, user: Option<Caller>, inheritance: Inheritance) -> Command {
        let mut command = Command::new(&self.executable);
        command.arg0(&self.words[0]).args(&self.words[1..]);
        sampler_system::capabilities::withhold_from(&mut command);
        CREDENTIAL_VARIABLES.iter().for_each(|name| _ = command.env_remove(name));
        if let Some(account) = user.as_ref().and_then(|user| user.account.as_ref()) {
            command.env("HOME", &account.dir).env("USER", &account.name).env("LOGNAME", &account.name);
        }
        // It is this signal that stops a traced process at its exec.
        let is_held = self.is_held && !inheritance.signal_mask.contains(Signal::SIGTRAP);
        let prepare = move || {
            // While it still has our privileges, or a setuid command would lose its own.
            if is_held {
                ask_to_be_held();
            }
            inheritance.limits.restore()?;
            if let Some(user) = &user {
                setgroups(&user.groups)?;
                setgid(user.group)?;
                setuid(user.user)?;
            }
            Ok(inheritance.signal_mask.thread_set_mask()?)
        };
        // SAFETY: the closure only makes system calls, and does not allocate.
        unsafe { command.pre_exec(prepare) };
        command
    }
}

fn cannot_start(path: &Path, error: &io::Error) -> Failure {
    let (name, is_under_sudo) = (path.display(), Caller::from_environment().is_some());
    if error.kind() != ErrorKind::NotFound {
        let remedy =
            if is_under_sudo { "the calling user may execute it, or use --as-root" } else { "you may execute it" };
        return Failure::new(126, format_args!("cannot start {name}: {error}; check that {remedy}"));
    }
    let remedy = match path.as_os_str().as_encoded_bytes().contains(&b'/') {
        true if path.exists() => "install the interpreter that it names",
        true => "check its path",
        false if is_under_sudo => "give its full path, since sudo resets PATH",
        false => "check its name and PATH",
    };
    Failure::new(127, format_args!("command not found: {name}; {remedy}"))
}

/// As a shell reports it.
pub fn exit_code(status: ExitStatus) -> ExitCode {
    (status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8).into()
}
