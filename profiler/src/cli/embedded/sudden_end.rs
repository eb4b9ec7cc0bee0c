//! Writes the outputs for a process that cannot: after `os._exit`, exec, a crash or SIGKILL.

use std::io::stdout;
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::{fs, thread};

use anyhow::{Context, Result};
use sampler_profile::{Profile, Split};
use sampler_system::files::Caller;
use sampler_system::ids::Pid;
use sampler_system::pidfd::Pidfd;
use sampler_system::readiness::wait_for_any;

use crate::cli::Failure;
use crate::cli::outputs::Outputs;
use crate::ui::Messages;

#[derive(clap::Args)]
#[group(skip)]
pub struct Arguments {
    /// The inherited descriptor of the memory in which the process notes the records that it holds back
    #[arg(long)]
    journal: Option<u32>,
    /// A file with which the process has claimed an output
    #[arg(long)]
    claim: Vec<PathBuf>,
}

impl Arguments {
    pub fn journal(&self) -> Vec<u8> {
        self.journal.and_then(|number| fs::read(format!("/proc/self/fd/{number}")).ok()).unwrap_or_default()
    }
}

/// Ends the stream when the process ends. A forked child may hold the other end open.
pub fn hang_up_with(pid: Pid, stream: UnixStream) -> Result<()> {
    let handle = Pidfd::open(pid).with_context(|| format!("cannot watch pid {pid}"))?;
    let watch = move || {
        while wait_for_any([handle.as_fd()], None).is_ok() && !handle.has_ended() {}
        stream.shutdown(Shutdown::Both)
    };
    thread::Builder::new().spawn(watch).map(drop).context("cannot start a thread")
}

/// With no output to write, it shows the summary.
pub fn write_outputs(profile: &Profile, arguments: &super::Arguments) -> Result<(), Failure> {
    // The package gives its own standard error as this program's standard output.
    let _ = nix::unistd::dup2_stderr(stdout());
    let (wanted, options) = (arguments.outputs.named()?, arguments.view.clone().into_options()?);
    let split = Split::new(profile, &options);
    let (view, messages) = (split.view(&options), Messages { quiet: false });
    Messages { quiet: !wanted.is_empty() }.summary(&view);
    let outputs = Outputs::open(wanted, Caller::from_environment().as_ref());
    let written = outputs.and_then(|outputs| outputs.keeping_everything().write(&view, messages));
    arguments.sudden_end.claim.iter().for_each(|path| _ = fs::remove_file(path));
    written
}
