//! Running other programs, with errors that say which one failed.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

/// Ways to run a [`Command`] that treat a failing exit status as an error.
pub trait Checked {
    /// Runs the command on our own standard streams.
    fn run(&mut self) -> Result<()>;
    /// Runs the command and returns its standard output.
    fn read(&mut self) -> Result<String>;
}

impl Checked for Command {
    fn run(&mut self) -> Result<()> {
        self.stdout(Stdio::inherit()).read().map(drop)
    }

    fn read(&mut self) -> Result<String> {
        let output = self
            .stdin(Stdio::inherit())
            .stderr(Stdio::inherit())
            .output()
            .with_context(|| format!("cannot start `{}`", self.get_program().display()))?;
        ensure!(output.status.success(), "`{}` failed ({})", command_line(self), output.status);
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}

fn command_line(command: &Command) -> String {
    let mut line = command.get_program().to_owned();
    for argument in command.get_args() {
        line.push(" ");
        line.push(argument);
    }
    line.to_string_lossy().into_owned()
}

/// A command that runs as root with `variables` set, through sudo unless we are root already.
pub fn as_root(program: impl AsRef<OsStr>, variables: &[(&str, OsString)]) -> Command {
    if nix::unistd::geteuid().is_root() {
        let mut command = Command::new(program);
        command.envs(variables.iter().cloned());
        return command;
    }
    // sudo clears the environment, so `env` sets the variables on its far side.
    let mut command = Command::new("sudo");
    // These go by name, since a proxy's address may hold a password.
    let names = env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    command.args(names.filter(|name| is_for_downloads(name)).map(|name| format!("--preserve-env={name}")));
    command.arg("env");
    for (name, value) in variables {
        let mut assignment = OsString::from(format!("{name}="));
        assignment.push(value);
        command.arg(assignment);
    }
    command.arg(program);
    command
}

/// Whether apt, cargo or pip may need this variable to reach their packages.
fn is_for_downloads(name: &str) -> bool {
    name.to_uppercase().ends_with("_PROXY")
        || name.ends_with("_CA_BUNDLE")
        || ["CARGO_HTTP_", "CARGO_NET_", "PIP_", "SSL_CERT_"].iter().any(|start| name.starts_with(start))
}

/// Where `program` is on `PATH`.
pub fn find_on_path(program: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(program)).find(|path| path.is_file())
}

/// `PATH` with `folder` in front.
pub fn path_starting_with(folder: &Path) -> Result<OsString> {
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = std::iter::once(folder.to_owned()).chain(env::split_paths(&path));
    Ok(env::join_paths(folders)?)
}
