//! `sampler bench`.

mod budget;
mod callgrind;
mod folder;
mod job;
mod rounds;
mod runner;
mod side;
mod spread;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::value_parser;
use sampler_formats::text::printable;
use sampler_profile::{Event, Role};
use sampler_sources::events::Rate;
use sampler_system::files::Caller;

use self::budget::Budget;
use self::callgrind::Callgrind;
use self::folder::Folder;
use self::rounds::Rounds;
use self::runner::Runner;
use self::side::Side;
use super::print::print;
use super::session::Session;
use super::setup::check_as_root;
use super::{Failure, diff, setup};
use crate::ui::Messages;

/// Runs are short, so they need more samples a second than a recording does.
const DEFAULT_HZ: f64 = 999.0;

#[derive(clap::Args)]
#[group(skip)]
#[command(
    next_help_heading = "Runs",
    override_usage = "sudo sampler bench [OPTIONS] -- COMMAND...\n       sudo sampler bench [OPTIONS] --base COMMAND --new COMMAND",
    mut_args = adapt
)]
pub struct Arguments {
    /// The one command to run
    #[arg(last = true, value_name = "COMMAND", conflicts_with_all = ["base", "new"])]
    command: Vec<OsString>,
    /// The shell command that runs the code as it was
    #[arg(long, value_name = "COMMAND", requires = "new")]
    base: Option<OsString>,
    /// The shell command that runs the changed code
    #[arg(long, value_name = "COMMAND", requires = "base")]
    new: Option<OsString>,
    /// How many runs of each command to record [default: 5; 1 with callgrind]
    #[arg(long, value_name = "N", allow_negative_numbers = true, value_parser = value_parser!(u32).range(1..))]
    runs: Option<u32>,
    #[command(flatten)]
    budget: Budget,
    /// How many unmeasured runs of each command come first
    #[arg(long, value_name = "N", allow_negative_numbers = true, default_value_t = 1)]
    warmup: u32,
    /// How to measure
    #[arg(long, value_enum, default_value_t)]
    engine: Engine,
    /// Under sudo, run the commands as root and not as the calling user
    #[arg(long)]
    as_root: bool,

    #[command(flatten)]
    method: setup::Method,

    /// Keep the runs in this folder, which must hold none yet [default: a new sampler-NAME-TIME]
    #[arg(short, long, help_heading = "Output", value_name = "DIR")]
    output: Option<PathBuf>,
    /// Also write the comparison here (repeatable): .html, .svg, .md, .json, .folded or .txt
    #[arg(long, help_heading = "Output", value_name = "FILE")]
    report: Vec<PathBuf>,
    /// Print only the result, warnings and errors
    #[arg(short, long, help_heading = "Output")]
    quiet: bool,
    #[command(flatten)]
    comparison: diff::Options,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
enum Engine {
    /// Sample, as `sampler record` does
    #[default]
    Sampler,
    /// Count every instruction with valgrind: exact and slow, and needs no privilege
    Callgrind,
}

/// Fits the options that are shared with other commands to this one.
fn adapt(option: clap::Arg) -> clap::Arg {
    let comparison = <diff::Options as clap::Args>::augment_args(clap::Command::new("diff"));
    match option.get_id().as_str() {
        "interval" => option.help("One sample every N events (1e7) or every so much CPU time (1ms) [default: 999 Hz]"),
        id if id == "report" || comparison.get_arguments().any(|known| known.get_id() == id) => {
            option.conflicts_with("command")
        }
        _ => option,
    }
}

pub fn run(mut arguments: Arguments) -> Result<ExitCode, Failure> {
    let messages = Messages { quiet: arguments.quiet };
    let keeps_arguments = arguments.method.keep_arguments;
    let sides = match (&arguments.base, &arguments.new) {
        (Some(base), Some(new)) => {
            vec![Side::in_shell("base", base, keeps_arguments)?, Side::in_shell("new", new, keeps_arguments)?]
        }
        _ => vec![Side::alone(&arguments.command, keeps_arguments)?],
    };
    arguments.comparison.check_effects(&arguments.report, None, messages)?;
    check_as_root(arguments.as_root)?;
    let callgrind = prepare_engine(&mut arguments, &sides[0])?;
    let caller = Caller::from_environment();
    let folder = Folder::create(arguments.output.take(), &sides, caller.clone())?;
    drop(diff::open(&arguments.report, None, messages)?);

    let runner = Runner::new(caller.filter(|_| !arguments.as_root), messages)?;
    let mut rounds = Rounds { arguments: &arguments, callgrind, runner, sides, folder: &folder };
    let made = rounds.make_all();
    let Rounds { runner, sides, .. } = rounds;
    let comparison = made.inspect_err(|_| match sides.iter().map(|side| side.files.len()).sum() {
        0 => {}
        1 => messages.note(format_args!("1 whole run is kept in {folder}")),
        kept => messages.note(format_args!("{kept} whole runs are kept in {folder}")),
    })?;
    runner.finish();
    messages.status(format_args!("Wrote {folder}"));
    if let Some(comparison) = comparison {
        sides.iter().for_each(|side| messages.status(format_args!("{}: {}", side.name, side.spread)));
        return arguments.comparison.report(&comparison, diff::open(&arguments.report, None, messages)?, messages);
    }
    print(|out| writeln!(out, "{}: {}", printable(&sides[0].text), sides[0].spread))?;
    Ok(ExitCode::SUCCESS)
}

/// Finds all that is wrong with the options or the host before any command runs.
fn prepare_engine(arguments: &mut Arguments, first: &Side) -> Result<Option<Callgrind>, Failure> {
    if arguments.engine == Engine::Callgrind {
        let own = [
            ("--skip", arguments.comparison.needs_timeline()),
            ("--max-runs or --max-time", arguments.budget.is_given()),
        ];
        if let Some(option) = arguments.method.sampler_option().or(own.into_iter().find(|own| own.1).map(|own| own.0)) {
            return Err(Failure::usage(format_args!(
                "{option} does nothing with --engine callgrind, which counts every instruction; leave it out"
            )));
        }
        arguments.comparison.check(&[Event::recorded("Ir", Role::Instructions)])?;
        return Callgrind::find().map(Some);
    }
    arguments.method.sampling.default_frequency = Some(Rate::at_frequency(DEFAULT_HZ)?);
    let setup = arguments.method.prepare(&first.launch, String::new())?;
    arguments.comparison.check(&setup.events())?;
    Session::check_access(&setup).map_err(|error| {
        Failure::new(1, format_args!("{error:#}; or use --engine callgrind, which needs only valgrind"))
    })?;
    Ok(None)
}
