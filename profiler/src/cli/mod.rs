//! The command line: one file for each subcommand, and the parts that they share.

// The subcommands.
mod agent;
mod bench;
mod diff;
mod doctor;
mod dump;
mod embedded;
mod events;
mod loading;
mod manual;
mod record;
mod report;
mod runs;
mod strobe;
mod top;

// Options that several take, and what comes of them.
mod effects;
mod every;
mod fresh_names;
mod inputs;
mod outputs;
mod sampling;
mod setup;
mod values;
mod view;

// What they do alike.
mod command;
mod cutter;
mod failure;
mod print;
mod session;
mod watch;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::error::{ContextKind, ErrorKind};
use clap::{CommandFactory, Parser, Subcommand};
pub use failure::Failure;

/// Samples a Linux process's native and Python stacks, without stopping or changing it
#[derive(Parser)]
#[command(
    name = "sampler",
    version,
    args_conflicts_with_subcommands = true,
    override_usage = "sudo sampler [record] [OPTIONS] --pid N\n       sudo sampler [record] [OPTIONS] -- COMMAND...\n       sampler report FILE... [-o FILE]...\n       sampler events [NAME...] [--json]\n       sampler diff [OPTIONS] BASE NEW\n       sudo sampler bench [OPTIONS] --base COMMAND --new COMMAND\n       sudo sampler top [OPTIONS] --pid N\n       sudo sampler dump --pid N [--locals]\n       sampler doctor [--pid N]\n       sudo sampler agent [--socket PATH]\n       sampler runs [start|pause|resume|stop|fetch|forget]\n       sampler completions SHELL"
)]
struct Arguments {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    record: record::Arguments,
}

#[derive(Subcommand)]
enum Action {
    /// Record a profile (the default)
    Record(Box<record::Arguments>),
    /// Print the totals of saved profiles, merge them, or convert them
    Report(Box<report::Arguments>),
    /// Record repeated runs of a command, or of two in turn and compare them
    Bench(Box<bench::Arguments>),
    /// List the events that this CPU can sample, or show how a name is encoded
    Events(events::Arguments),
    /// Compare runs: what got slower or faster, and whether that is more than noise
    Diff(Box<diff::Arguments>),
    /// Show a live table of the busiest functions
    Top(Box<top::Arguments>),
    /// Show what every thread of a process is doing now, and what it waits for
    Dump(dump::Arguments),
    /// Check whether this machine can be profiled, and say how to fix what is missing
    Doctor(doctor::Arguments),
    /// Let ordinary users record their own processes
    Agent(agent::Arguments),
    /// List, start, pause, stop and fetch your runs in the agent
    Runs(Box<runs::Arguments>),
    /// What PyTorch's Strobelight hook calls, as `strobeclient`
    Strobeclient(strobe::Arguments),
    /// Print a shell's completions for sampler
    Completions(manual::Completions),
    #[command(hide = true)]
    ManPages(manual::Pages),
    #[command(hide = true)]
    Embedded(Box<embedded::Arguments>),
}

/// Runs the `sampler` command with these arguments, the first of which is the program's name.
///
/// It takes over the process's signals and standard streams, as a `main` function does.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> Result<ExitCode, Failure> {
    sampler_system::linking::keep_to_built_in_name_services();
    let words: Vec<_> = arguments.into_iter().collect();
    let arguments = match Arguments::try_parse_from(&words) {
        Ok(arguments) => arguments,
        Err(error) if error.use_stderr() => return Err(wrong_usage(error, &words)),
        Err(help) => {
            let _ = help.print();
            return Ok(ExitCode::SUCCESS);
        }
    };
    match arguments.action {
        None => record::run(arguments.record),
        Some(Action::Record(arguments)) => record::run(*arguments),
        Some(Action::Report(arguments)) => report::run(*arguments),
        Some(Action::Bench(arguments)) => bench::run(*arguments),
        Some(Action::Events(arguments)) => events::run(arguments),
        Some(Action::Diff(arguments)) => diff::run(*arguments),
        Some(Action::Top(arguments)) => top::run(*arguments),
        Some(Action::Dump(arguments)) => dump::run(arguments),
        Some(Action::Doctor(arguments)) => doctor::run(&arguments),
        Some(Action::Agent(arguments)) => agent::run(arguments),
        Some(Action::Runs(arguments)) => runs::run(*arguments),
        Some(Action::Strobeclient(arguments)) => strobe::run(arguments),
        Some(Action::Completions(arguments)) => manual::print_completions(&arguments, &Arguments::command()),
        Some(Action::ManPages(arguments)) => manual::write_pages(&arguments, Arguments::command()),
        Some(Action::Embedded(arguments)) => embedded::run(*arguments),
    }
}

/// Points to the help of the subcommand that `words` name.
fn wrong_usage(error: clap::Error, words: &[OsString]) -> Failure {
    let all = Arguments::command();
    let (mut command, mut path) = (&all, vec!["sampler"]);
    while let Some(inner) = words.get(path.len()).and_then(|word| command.find_subcommand(word)) {
        command = inner;
        path.push(inner.get_name());
    }
    let stray = error.get(ContextKind::InvalidArg).filter(|_| error.kind() == ErrorKind::UnknownArgument);
    let may_be_command = stray.is_some_and(|word| !word.to_string().starts_with('-'))
        && command.get_positionals().any(clap::Arg::is_last_set);
    let hint = if may_be_command { "put `--` before a command to record, or " } else { "" };
    Failure::from_clap(&error.with_cmd(&all), &format!("{hint}see `{} --help`", path.join(" ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_options_are_consistent() {
        Arguments::command().debug_assert();
    }
}
