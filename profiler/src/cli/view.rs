//! The options that choose what to see of a profile.

use globset::{Glob, GlobSet};
use regex::Regex;

use super::Failure;
use crate::profile::Event;
use crate::profile::view::{Frames, Options, Sort};

type IsUsed = fn(&Arguments) -> bool;

const OF_ONE_PROFILE: [(&str, IsUsed); 6] = [
    ("lines", |view| view.lines),
    ("addresses", |view| view.addresses),
    ("threads", |view| view.threads),
    ("sort", |view| view.sort != Sort::default()),
    ("callers", |view| view.callers.is_some()),
    ("callees", |view| view.callees.is_some()),
];

#[derive(Clone, clap::Args)]
#[group(id = "view")]
#[command(next_help_heading = "View")]
pub struct Arguments {
    /// The event to show where there is room for one [default: the first]
    #[arg(long, value_name = "E")]
    show: Option<String>,
    /// Which frames to show
    #[arg(long, value_enum, default_value_t, value_name = "KIND")]
    frames: Frames,
    /// Tell frames apart by source line
    #[arg(long)]
    lines: bool,
    /// Show each native frame as FILE+ADDRESS, in place of its name
    #[arg(long, conflicts_with = "lines")]
    addresses: bool,
    /// Add the thread's name as the second frame
    #[arg(long)]
    threads: bool,
    /// Leave out kernel frames
    #[arg(long)]
    no_kernel: bool,
    /// Keep only stacks with a function that matches
    #[arg(long, value_name = "RE", value_parser = pattern)]
    focus: Option<Regex>,
    /// Drop stacks with a function that matches
    #[arg(long, value_name = "RE", value_parser = pattern)]
    ignore: Option<Regex>,
    /// Leave out functions that match
    #[arg(long, value_name = "RE", value_parser = pattern)]
    hide: Option<Regex>,
    /// Show only frames from source files or libraries that match (repeatable)
    #[arg(long, value_name = "GLOB")]
    include_files: Vec<Glob>,
    /// Leave out frames from source files or libraries that match (repeatable)
    #[arg(long, value_name = "GLOB")]
    exclude_files: Vec<Glob>,
    /// The order of totals
    #[arg(long, value_enum, default_value_t, value_name = "BY")]
    sort: Sort,
    /// List only this many functions [default: 10 on standard error, 30 in a report on a terminal, 15 in a comparison, otherwise all]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// Also list the callers of functions that match
    #[arg(long, value_name = "RE", value_parser = pattern)]
    callers: Option<Regex>,
    /// Also list what the functions that match call
    #[arg(long, value_name = "RE", value_parser = pattern)]
    callees: Option<Regex>,
}

pub fn pattern(text: &str) -> Result<Regex, String> {
    // The crate's message draws the pattern over several lines, and ends with the cause.
    Regex::new(text).map_err(|error| {
        format!(
            "not a regular expression ({})",
            error.to_string().lines().last().unwrap_or_default().trim_start_matches("error: ")
        )
    })
}

/// For the help of a command that compares.
pub fn hide_those_of_one_profile(option: clap::Arg) -> clap::Arg {
    let is_hidden = option.is_hide_set() || OF_ONE_PROFILE.iter().any(|(name, _)| option.get_id() == name);
    option.hide(is_hidden)
}

impl Arguments {
    /// The names of those in use that a comparison has no use for.
    pub fn of_one_profile(&self) -> impl Iterator<Item = &'static str> {
        OF_ONE_PROFILE.iter().filter(|(_, is_used)| is_used(self)).map(|(name, _)| *name)
    }

    pub fn into_options(self) -> Result<Options, Failure> {
        let Self {
            show,
            frames,
            lines,
            addresses,
            threads,
            no_kernel,
            focus,
            ignore,
            hide,
            include_files,
            exclude_files,
            sort,
            top,
            callers,
            callees,
        } = self;
        let set = |globs: Vec<Glob>| GlobSet::new(globs).map_err(Failure::usage);
        Ok(Options {
            show,
            frames,
            lines,
            addresses,
            threads,
            no_kernel,
            focus,
            ignore,
            hide,
            include_files: set(include_files)?,
            exclude_files: set(exclude_files)?,
            sort,
            top,
            callers,
            callees,
            ..Options::default()
        })
    }
}

/// Refuses a `--show` that names none of `events`.
pub fn check_shown(options: &Options, events: &[Event]) -> Result<(), Failure> {
    let Some(name) = options.show.as_ref().filter(|name| !events.iter().any(|event| event.is_called(name))) else {
        return Ok(());
    };
    let names: Vec<_> = events.iter().map(|event| event.name.as_str()).collect();
    Err(Failure::usage(format_args!("--show {name}: no such event in this profile; give one of {}", names.join(", "))))
}
