//! `sampler embedded`: the Python package's recorder, for the process that started it.
//!
//! Its standard input is a socket to that process. It is no interface for others: the package and
//! this program come in one wheel, and change together.

mod state;
mod sudden_end;
mod windows;

use std::io::{self, stdin};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use clap::value_parser;
use nix::sys::signal::{SigSet, Signal};
use sampler_formats::recording_bytes;
use sampler_profile::Profile;
use sampler_sources::{RecordOptions, Target};
use sampler_system::ids::Pid;
use sampler_system::procfs;
use serde_json::json;

use self::state::State;
use self::windows::Windows;
use super::session::Session;
use super::setup::{Method, Setup};
use super::{Failure, outputs, values, view};
use crate::agent::{describe_process, id_from_clock, wire};
use crate::command_line::without_arguments;
use crate::marking::{Collector, Command, Inlets};

#[derive(clap::Args)]
#[group(skip)]
pub struct Arguments {
    /// Only check the options
    #[arg(long)]
    check: bool,
    #[arg(long, required_unless_present = "check")]
    pid: Option<u32>,
    /// The abstract socket on which child processes send their markers
    #[arg(long, required_unless_present = "check")]
    markers: Option<String>,
    #[arg(long, allow_negative_numbers = true, value_parser = values::duration)]
    duration: Option<Duration>,
    #[arg(long, default_value_t = 1_000_000, allow_negative_numbers = true, value_parser = value_parser!(u32).range(1..=20_000_000))]
    max_markers: u32,
    /// Keep shorter traced calls off the timeline
    #[arg(long, allow_negative_numbers = true, value_parser = values::duration)]
    min_duration: Option<Duration>,
    /// Store this variable with the recording
    #[arg(long)]
    record_env: Vec<String>,
    #[command(flatten)]
    sudden_end: sudden_end::Arguments,
    #[command(flatten)]
    method: Method,
    #[command(flatten)]
    outputs: outputs::Arguments,
    #[command(flatten)]
    view: view::Arguments,
}

pub fn run(arguments: Arguments) -> Result<ExitCode, Failure> {
    let pid = arguments.pid.map_or(Pid::own(), Pid);
    let words = std::fs::read(procfs::path_of(pid).join("cmdline")).unwrap_or_default();
    let words = String::from_utf8_lossy(&words[..words.len().min(4096)]).into_owned();
    let words: Vec<_> = words.split_terminator('\0').map(str::to_owned).collect();
    let options = RecordOptions {
        leaves_out_clients: true,
        needs_python: true,
        command_line: if arguments.method.keep_arguments { words } else { without_arguments(&words) },
        ..arguments.method.options(Target::Processes(vec![pid]), describe_process(pid.0, pid))
    };
    let setup = Setup::new(options, &[])?;
    arguments.outputs.named()?;
    view::check_shown(&arguments.view.clone().into_options()?, &setup.events())?;
    if !arguments.check {
        serve(&arguments, setup, pid)?;
    }
    Ok(ExitCode::SUCCESS)
}

fn serve(arguments: &Arguments, setup: Setup, pid: Pid) -> Result<(), Failure> {
    let (mut state, mut inlets, mut collector) = start(arguments, setup, pid)?;
    let command = loop {
        state.work(&inlets, &mut collector)?;
        match inlets.read(&mut collector) {
            None => {}
            Some(Command::Save) => reply(&arguments.completed(state.profile_so_far(&collector)?), inlets.main()),
            Some(command) => break command,
        }
    };
    if command == Command::Stop {
        let profile = arguments.completed(state.finish(collector)?);
        reply(&profile, inlets.main());
        // The package kills this process once it has written the outputs.
        io::copy(&mut inlets.main(), &mut io::sink()).ok();
        return sudden_end::write_outputs(&profile, arguments);
    }
    collector.add_unsent(&arguments.sudden_end.journal(), pid.0);
    let was_in_region = collector.is_in_region();
    let mut profile = arguments.completed(state.finish(collector)?);
    if was_in_region {
        profile.mark_cut_short("the process ended inside a region");
    }
    sudden_end::write_outputs(&profile, arguments)
}

fn start(arguments: &Arguments, setup: Setup, pid: Pid) -> anyhow::Result<(State, Inlets, Collector)> {
    // A service manager signals all of a service's processes, and the program then asks for its profile.
    SigSet::from_iter([Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP]).thread_block()?;
    sampler_system::limits::raise()?;
    let stream = UnixStream::from(stdin().as_fd().try_clone_to_owned()?);
    sudden_end::hang_up_with(pid, stream.try_clone()?)?;
    let inlets = Inlets::new(stream, pid, arguments.markers.as_deref().unwrap_or_default())
        .context("cannot listen for child processes' markers")?;
    let shortest_call_ns = arguments.min_duration.unwrap_or_default().as_nanos() as u64;
    let collector = Collector::new(arguments.max_markers as usize, shortest_call_ns);
    let windows = Windows::new(setup.events())?;
    let session = Session::start(setup, arguments.duration)?;
    let run_id = session.run_id().unwrap_or_else(id_from_clock);
    wire::send(inlets.main(), &json!({"run_id": run_id, "notes": session.notes()}), &[])?;
    Ok((State::new(session, windows, arguments.duration), inlets, collector))
}

impl Arguments {
    fn completed(&self, mut profile: Profile) -> Profile {
        let value = |name: &String| Some((name.clone(), std::env::var_os(name)?.to_string_lossy().into_owned()));
        profile.run.environment = self.record_env.iter().filter_map(value).collect();
        profile
    }
}

/// It fails only if the process has gone, which the next read from it tells.
fn reply(profile: &Profile, stream: &UnixStream) {
    let _ = recording_bytes(profile)
        .and_then(|bytes| wire::send(stream, &json!({"bytes": bytes.len(), "warnings": profile.warnings()}), &bytes));
}
