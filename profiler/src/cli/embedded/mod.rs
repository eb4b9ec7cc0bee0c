//! `sampler embedded`: the Python package's recorder, for the process that started it.
//!
//! Its standard input is a socket to that process. It is no interface for others: the package and
//! this program come in one wheel, and change together.

mod windows;

use std::io::{self, stdin};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::process::ExitCode;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::value_parser;
use nix::sys::signal::{SigSet, Signal};
use serde_json::json;

use self::windows::Windows;
use super::session::Session;
use super::setup::{Method, Setup, raise_descriptor_limit};
use super::{Failure, outputs, values, view};
use crate::agent::protocol::Order;
use crate::agent::{describe_process, id_from_clock, wire};
use crate::format::recording_bytes;
use crate::handle::Handle;
use crate::ids::Pid;
use crate::marking::{Collector, Command, Inlets};
use crate::profile::Profile;
use crate::readiness::{is_readable, wait_for_any};
use crate::record::{Target, now_ns, procfs};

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
    #[arg(long, default_value = "600", allow_negative_numbers = true, value_parser = values::duration)]
    duration: Duration,
    #[arg(long, default_value_t = 1_000_000, allow_negative_numbers = true, value_parser = value_parser!(u32).range(1..=20_000_000))]
    max_markers: u32,
    /// Keep shorter traced calls off the timeline
    #[arg(long, allow_negative_numbers = true, value_parser = values::duration)]
    min_duration: Option<Duration>,
    /// Store this variable with the recording
    #[arg(long)]
    record_env: Vec<String>,
    #[command(flatten)]
    method: Method,
    #[command(flatten)]
    outputs: outputs::Arguments,
    #[command(flatten)]
    view: view::Arguments,
}

/// A recording that goes on, or the last window of one that reached its maximum duration.
enum State {
    Recording(Session),
    Ended(Box<Profile>),
}

pub fn run(arguments: Arguments) -> Result<ExitCode, Failure> {
    let pid = arguments.pid.map_or(Pid::own(), Pid);
    let command_line = std::fs::read(procfs::path_of(pid).join("cmdline")).unwrap_or_default();
    let command_line = String::from_utf8_lossy(&command_line[..command_line.len().min(4096)]).into_owned();
    let order = Order {
        no_clients: true,
        command_line: command_line.split_terminator('\0').map(str::to_owned).collect(),
        ..arguments.method.order(describe_process(pid.0, pid))
    };
    let setup = Setup::new(order, Target::Processes(vec![pid]), &[])?;
    arguments.outputs.named()?;
    view::check_shown(&arguments.view.clone().into_options()?, &setup.events())?;
    if !arguments.check {
        serve(&arguments, setup, pid)?;
    }
    Ok(ExitCode::SUCCESS)
}

fn serve(arguments: &Arguments, setup: Setup, pid: Pid) -> Result<()> {
    // A service manager signals all of a service's processes, and the program then asks for its profile.
    SigSet::from_iter([Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP]).thread_block()?;
    end_with(pid)?;
    raise_descriptor_limit()?;
    let stream = UnixStream::from(stdin().as_fd().try_clone_to_owned()?);
    let mut inlets = Inlets::new(stream, pid, arguments.markers.as_deref().unwrap_or_default())
        .context("cannot listen for child processes' markers")?;
    let shortest_call_ns = arguments.min_duration.unwrap_or_default().as_nanos() as u64;
    let mut collector = Collector::new(arguments.max_markers as usize, shortest_call_ns);
    let mut windows = Windows::new(setup.events())?;
    let session = Session::start(setup, Some(arguments.duration))?;
    let run_id = session.run_id().unwrap_or_else(id_from_clock);
    wire::send(inlets.main(), &json!({"run_id": run_id, "notes": session.notes()}), &[])?;

    let mut state = State::Recording(session);
    loop {
        state = state.work(&inlets, arguments.duration, &mut collector, &mut windows)?;
        let Ok(command) = inlets.read(&mut collector) else { return Ok(()) };
        let Some(command) = command else { continue };
        let now = now_ns();
        windows.catch_up()?;
        if command == Command::Stop {
            let last = match state {
                State::Recording(session) => session.finish()?,
                State::Ended(last) => *last,
            };
            return Ok(reply(windows.finish(last, collector, now), arguments, inlets.main())?);
        }
        let last = match &mut state {
            State::Recording(session) => session.snapshot()?.into_profile(),
            State::Ended(last) => Profile::clone(last),
        };
        reply(windows.profile_so_far(last, &collector, now), arguments, inlets.main())?;
    }
}

impl State {
    /// Returns when one of `inlets` is readable, if not before.
    fn work(
        self,
        inlets: &Inlets,
        duration: Duration,
        collector: &mut Collector,
        windows: &mut Windows,
    ) -> Result<Self> {
        let Self::Recording(mut session) = self else {
            wait_for_any(inlets.descriptors(), None)?;
            return Ok(self);
        };
        let left = duration.saturating_sub(session.elapsed());
        let work = || {
            windows.work(&mut session, collector, is_readable(inlets.main()))?;
            session.work(&inlets.descriptors(), left)
        };
        let cause = match (!left.is_zero()).then(work) {
            Some(Ok(())) => return Ok(Self::Recording(session)),
            Some(Err(error)) => format!("{error:#}"),
            None => format!("it reached its maximum duration of {} s; raise max_duration", duration.as_secs_f64()),
        };
        collector.until_ns = now_ns();
        windows.catch_up()?;
        let mut last = session.finish()?;
        last.health.get_or_insert_default().warnings.push(format!("the recording was cut short: {cause}"));
        Ok(Self::Ended(last.into()))
    }
}

/// The socket does not tell, since a forked child may hold it open.
fn end_with(pid: Pid) -> Result<()> {
    let handle = Handle::open(pid).with_context(|| format!("cannot watch pid {pid}"))?;
    let watch = move || {
        while wait_for_any([handle.as_fd()], None).is_ok() && !handle.has_ended() {}
        std::process::exit(0)
    };
    thread::Builder::new().spawn(watch).map(drop).context("cannot start a thread")
}

fn reply(mut profile: Profile, arguments: &Arguments, stream: &UnixStream) -> io::Result<()> {
    let value = |name: &String| Some((name.clone(), std::env::var_os(name)?.to_string_lossy().into_owned()));
    profile.run.environment = arguments.record_env.iter().filter_map(value).collect();
    let bytes = recording_bytes(&profile)?;
    wire::send(stream, &json!({"bytes": bytes.len(), "warnings": profile.warnings()}), &bytes)
}
