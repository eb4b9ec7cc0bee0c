//! `sampler agent`.

use std::io::stdin;
use std::os::fd::{AsFd, RawFd};
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use clap::builder::RangedU64ValueParser;
use sampler_sources::ebpf::kernel::kernel_offsets;

use super::setup::debug_folders;
use super::watch::Watch;
use super::{Failure, values};
use crate::agent::{Audience, Handover, Limits, Server, Socket, socket_path, worker};
use crate::ui::Messages;

/// The option that makes it the recorder of one run, on the socket that is its standard input.
pub const ONE_RUN: &str = "one-run";

#[derive(clap::Args)]
pub struct Arguments {
    /// Listen here [default: $SAMPLER_SOCKET, or /run/sampler.sock]
    #[arg(long, value_name = "PATH")]
    socket: Option<PathBuf>,
    /// Also look for debug files in this folder, with each caller's rights (repeatable)
    #[arg(long, value_name = "DIR")]
    debug_dir: Vec<PathBuf>,
    /// Record for users even where kernel.yama.ptrace_scope is 2 or 3
    #[arg(long)]
    ignore_yama: bool,
    /// Do not log each run
    #[arg(short, long)]
    quiet: bool,

    /// The most runs that each user may have at once
    #[arg(long, help_heading = "Limits", value_name = "N", default_value_t = 8, value_parser = count())]
    max_runs: usize,
    /// The most runs that all users together may have at once
    #[arg(long, help_heading = "Limits", value_name = "N", default_value_t = 64, value_parser = count())]
    max_total_runs: usize,
    /// The most runs that each user may start in a minute
    #[arg(long, help_heading = "Limits", value_name = "N", default_value_t = 300, value_parser = count())]
    max_starts: usize,
    /// The highest rate that a user may ask for, in samples a second of one event
    #[arg(long, help_heading = "Limits", value_name = "HZ", default_value_t = 5000, value_parser = count())]
    max_frequency: usize,
    /// The longest run that a caller may ask for
    #[arg(long, help_heading = "Limits", value_name = "T", default_value = "24h", value_parser = values::duration)]
    max_duration: Duration,
    /// The most finished runs that are kept for each user
    #[arg(long, help_heading = "Limits", value_name = "N", default_value_t = 32, value_parser = count())]
    max_results: usize,
    /// How long a result is kept, once it has been fetched or its processes have ended
    #[arg(long, help_heading = "Limits", value_name = "T", default_value = "1h", value_parser = values::duration)]
    keep_for: Duration,

    #[arg(long = worker::OPTION, hide = true)]
    worker: bool,
    #[arg(long = ONE_RUN, hide = true)]
    one_run: Option<u64>,
}

fn count() -> RangedU64ValueParser<usize> {
    (1..=1_000_000).into()
}

pub fn run(arguments: Arguments) -> Result<ExitCode, Failure> {
    if arguments.worker {
        return Ok(worker::run().map(|()| ExitCode::SUCCESS)?);
    }
    if arguments.one_run.is_some() {
        close_inherited_descriptors();
    }
    let limits = Limits {
        runs_for_each_user: arguments.max_runs,
        runs_in_all: arguments.max_total_runs,
        starts_a_minute: arguments.max_starts,
        results_for_each_user: arguments.max_results,
        highest_frequency: arguments.max_frequency as u64,
        longest_duration: arguments.max_duration,
        keep_for: arguments.keep_for,
        ignores_yama: arguments.ignore_yama,
    };
    let debug_dirs = debug_folders(&arguments.debug_dir)?;
    if arguments.one_run.is_none() {
        sampler_sources::ebpf::check_host().and_then(|()| kernel_offsets())?;
    }
    sampler_system::limits::raise()?;
    let (watch, messages) = (Watch::new(&[])?, Messages { quiet: arguments.quiet });
    if let Some(id) = arguments.one_run {
        let listener = UnixListener::from(stdin().as_fd().try_clone_to_owned().context("no socket to listen on")?);
        Server::new(Audience::OneRun(id), limits, debug_dirs, messages).serve(&listener, &watch.descriptors())?;
    } else {
        let path = arguments.socket.unwrap_or_else(socket_path);
        let socket = Socket::bind(&path)?;
        let (server, handover) =
            (Server::new(Audience::Everyone, limits, debug_dirs, messages), Handover::beside(&path));
        server.take_over(&handover);
        Messages { quiet: false }.status(format_args!("Listening on {}", path.display()));
        server.serve(&socket.listener, &watch.descriptors())?;
        server.hand_over(&handover)?;
    }
    Ok(ExitCode::SUCCESS)
}

/// A caller that waits for the end of a pipe would otherwise wait for this process.
fn close_inherited_descriptors() {
    let entries = std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let numbers: Vec<RawFd> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    numbers.into_iter().filter(|&number| number > 2).for_each(|number| {
        let _ = nix::unistd::close(number);
    });
}
