//! `sampler dump`. It is a recording in wall mode that lasts a moment.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, anyhow};
use clap::value_parser;
use sampler_formats::dump::{Dump, Frame};
use sampler_profile::Language;
use sampler_profile::forked::starts_worker;
use sampler_profile::view::{Options, View};
use sampler_record::Mode;
use sampler_record::health::UNREAD_TASKS;
use sampler_record::runtime::python::{FrameLocals, read_locals};
use sampler_sources::events::Rate;
use sampler_sources::{Backend, RecordOptions, Target, process_of};
use sampler_system::files::{Caller, Destination};
use sampler_system::ids::{Pid, Tid};
use sampler_system::privileges::can_load_programs;

use super::session::Session;
use super::setup::Setup;
use super::{Failure, values};
use crate::ui::Messages;

/// A thread that runs all this time has two dozen samples, and still a few under the lowest cap on their rate.
const RECORDED_FOR: Duration = Duration::from_millis(24);
const INTERVAL: Duration = Duration::from_millis(1);

#[derive(clap::Args)]
#[group(skip)]
pub struct Arguments {
    /// These processes, all their threads, and their descendants
    #[arg(short, long, required = true, value_name = "N[,N]", value_delimiter = ',', allow_negative_numbers = true, value_parser = value_parser!(u32).range(1..=i64::from(i32::MAX)))]
    pid: Vec<u32>,
    /// Leave out descendants
    #[arg(long)]
    no_inherit: bool,
    /// What reads the stacks
    #[arg(long, value_parser = values::choice::<Backend>(), default_value = "auto")]
    backend: Backend,
    /// Add each Python frame's arguments and local variables, which may be secrets
    #[arg(long)]
    locals: bool,
    /// Leave out the text of source lines
    #[arg(long)]
    no_source: bool,
    /// Write here, as JSON if the name ends in .json [default: text on standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub fn run(arguments: Arguments) -> Result<ExitCode, Failure> {
    let pids = arguments.pid.iter().map(|&id| process_of(id)).collect::<Result<Vec<_>>>()?;
    let options = RecordOptions {
        backend: arguments.backend,
        with_descendants: !arguments.no_inherit,
        mode: Mode::Wall,
        lists_tasks: true,
        default_rate: Some(Rate::Time(INTERVAL)),
        ..RecordOptions::new(Target::Processes(pids.clone()))
    };
    let setup = Setup::new(options, &[])?;
    Session::check_access(&setup)?;
    if arguments.locals && !can_load_programs() && setup.options.backend == Backend::Ebpf {
        let remedy = "use sudo, or --backend ptrace";
        return Err(anyhow!("--locals reads the target's variables, which the agent never serves; {remedy}").into());
    }
    let messages = Messages { quiet: false };
    setup.plan.notes.iter().filter(|_| setup.options.backend != Backend::Ebpf).for_each(|note| messages.note(note));
    let path = arguments.output.unwrap_or_else(|| "-".into());
    let cannot_write = |error| anyhow!("cannot write {}: {error}; choose another place with --output", path.display());
    let destination = Destination::open(&path, Caller::from_environment().as_ref()).map_err(cannot_write)?;

    sampler_system::limits::raise()?;
    let mut session = Session::start(setup, None)?;
    while let Some(left) = RECORDED_FOR.checked_sub(session.elapsed()) {
        session.work(&[], left)?;
    }
    let profile = session.finish()?;
    let options = Options { lines: true, no_source: arguments.no_source, ..Options::default() };
    let view = View::new(&profile, &options);
    let mut dump = Dump::new(&view, &Vec::from_iter(pids.iter().map(|pid| pid.0)));
    if dump.processes.is_empty() {
        return Err(
            anyhow!("pid {} has no thread that runs a program: it has ended, or is the kernel's", pids[0]).into()
        );
    }
    profile.warnings().iter().filter(|text| text.starts_with(UNREAD_TASKS)).for_each(|text| messages.warn(text));
    for process in dump.processes.iter_mut().filter(|_| arguments.locals) {
        let mut locals =
            read_locals(Pid(process.pid)).map_err(|error| messages.warn(format_args!("{error:#}"))).unwrap_or_default();
        for thread in &mut process.threads {
            add_locals(&mut thread.frames, locals.remove(&Tid(thread.tid)).unwrap_or_default());
        }
    }
    let is_json = path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("json"));
    let write = |out: &mut dyn std::io::Write| if is_json { dump.write_json(out) } else { dump.write_text(out) };
    if arguments.locals { destination.write_privately(write) } else { destination.write(write) }
        .map_err(cannot_write)?;
    Ok(ExitCode::SUCCESS)
}

/// The variables are read a little after the stack. A thread that runs has moved on, so only the frames from the root
/// up to the first that has another line are still the same calls.
fn add_locals(frames: &mut [Frame<'_>], mut now: Vec<FrameLocals>) {
    now.drain(..now.iter().rposition(|frame| starts_worker(&frame.name, &frame.file)).unwrap_or(0));
    for (frame, now) in frames.iter_mut().filter(|frame| frame.kind == Language::Python).zip(now) {
        if !frame.name.starts_with(&now.name) || frame.file != Some(&now.file) {
            return;
        }
        frame.locals = Some(now.variables.into_iter().collect());
        if frame.line.is_some_and(|line| line != now.line) {
            return;
        }
    }
}
