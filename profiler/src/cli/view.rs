//! The options that choose what to see of a profile.

use globset::{Glob, GlobSet};
use regex::Regex;
use sampler_formats::diff::DiffFormat;
use sampler_profile::view::{Frames, Options, Sort};
use sampler_profile::{Choice, Event};

use super::effects::Output;
use super::{Failure, values};

#[derive(Clone, clap::Args)]
#[group(id = "view")]
#[command(next_help_heading = "View")]
pub struct Arguments {
    /// The event to show in outputs that hold only one, such as folded stacks [default: the first]
    #[arg(long, value_name = "E")]
    show: Option<String>,
    /// Which frames to show [default: mixed]
    #[arg(long, value_parser = values::choice::<Frames>(), value_name = "KIND")]
    frames: Option<Frames>,
    /// Count each source line separately
    #[arg(long)]
    lines: bool,
    /// Show each native frame as FILE+ADDRESS, in place of its name
    #[arg(long, conflicts_with = "lines")]
    addresses: bool,
    /// Count each thread name separately: as the second frame of stacks, or as a column of tables
    #[arg(long)]
    threads: bool,
    /// Keep only samples with this label: pid, tid, thread, process, rank, wait, gil, gc, span, container, pod, namespace, or a pprof file's own (repeatable)
    #[arg(long = "where", value_name = "KEY=VALUE", value_parser = label)]
    labels: Vec<(String, String)>,
    /// Split by this label: each value gets a root frame, and a row in the totals (repeatable)
    #[arg(long, value_name = "KEY", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    by: Vec<String>,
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
    /// These source files or libraries are your own code, for the summary and --frames own (repeatable) [default: all that is not installed]
    #[arg(long, value_name = "GLOB")]
    own: Vec<Glob>,
    /// Leave the text of source lines out of the summary and the HTML report
    #[arg(long)]
    no_source: bool,
    /// Sort the totals by this cost [default: self]
    #[arg(long, value_parser = values::choice::<Sort>(), value_name = "BY")]
    sort: Option<Sort>,
    /// List only this many functions [default: 10 after a recording, 30 in a report on a terminal, 15 in a comparison, otherwise all]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// Also list the callers of functions that match
    #[arg(long, value_name = "RE", value_parser = pattern)]
    callers: Option<Regex>,
    /// Also list what the functions that match call
    #[arg(long, value_name = "RE", value_parser = pattern)]
    callees: Option<Regex>,
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) =
        text.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or("give KEY=VALUE, such as thread=worker")?;
    Ok((key.to_owned(), value.to_owned()))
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
    let of_views = <Arguments as clap::Args>::augment_args(clap::Command::new("view"));
    let is_of_views = of_views.get_arguments().any(|known| known.get_id() == option.get_id());
    let is_used = option.get_long().is_some_and(|name| Output::Comparison(DiffFormat::Txt).uses(name));
    let is_hidden = option.is_hide_set() || is_of_views && !is_used && option.get_id() != "own";
    option.hide(is_hidden)
}

impl Arguments {
    /// The names of the options that were given.
    pub fn given(&self) -> Vec<&'static str> {
        let Self {
            show,
            frames,
            lines,
            addresses,
            threads,
            labels,
            by,
            no_kernel,
            focus,
            ignore,
            hide,
            include_files,
            exclude_files,
            own,
            no_source,
            sort,
            top,
            callers,
            callees,
        } = self;
        let all = [
            ("show", show.is_some()),
            ("frames", frames.is_some()),
            ("lines", *lines),
            ("addresses", *addresses),
            ("threads", *threads),
            ("where", !labels.is_empty()),
            ("by", !by.is_empty()),
            ("no-kernel", *no_kernel),
            ("focus", focus.is_some()),
            ("ignore", ignore.is_some()),
            ("hide", hide.is_some()),
            ("include-files", !include_files.is_empty()),
            ("exclude-files", !exclude_files.is_empty()),
            // With --frames own, it has an effect wherever that has.
            ("own", !own.is_empty() && *frames != Some(Frames::Own)),
            ("no-source", *no_source),
            ("sort", sort.is_some()),
            ("top", top.is_some()),
            ("callers", callers.is_some()),
            ("callees", callees.is_some()),
        ];
        all.into_iter().filter_map(|(name, is_given)| is_given.then_some(name)).collect()
    }

    /// Those that choose stacks and frames, as they would be typed.
    pub fn filters(&self) -> Vec<String> {
        let patterns = [("focus", &self.focus), ("ignore", &self.ignore), ("hide", &self.hide)];
        let patterns = patterns.into_iter().filter_map(|(name, pattern)| Some((name, pattern.as_ref()?.as_str())));
        let globs =
            [("include-files", &self.include_files), ("exclude-files", &self.exclude_files), ("own", &self.own)];
        let globs = globs.into_iter().flat_map(|(name, globs)| globs.iter().map(move |glob| (name, glob.glob())));
        (patterns.chain(globs).map(|(name, text)| format!("--{name} '{text}'")))
            .chain(self.labels.iter().map(|(key, value)| format!("--where '{key}={value}'")))
            .chain(self.frames.map(|frames| format!("--frames {}", frames.name())))
            .chain(self.no_kernel.then(|| "--no-kernel".to_owned()))
            .collect()
    }

    pub fn into_options(self) -> Result<Options, Failure> {
        let Self {
            show,
            frames,
            lines,
            addresses,
            threads,
            labels,
            by,
            no_kernel,
            focus,
            ignore,
            hide,
            include_files,
            exclude_files,
            own,
            no_source,
            sort,
            top,
            callers,
            callees,
        } = self;
        if addresses && frames == Some(Frames::Python) {
            return Err(Failure::usage(
                "--addresses does nothing with --frames python, as only native frames have one; use --lines",
            ));
        }
        let set = |globs: Vec<Glob>| GlobSet::new(globs).map_err(Failure::usage);
        Ok(Options {
            show,
            frames: frames.unwrap_or_default(),
            lines,
            addresses,
            threads,
            labels,
            by,
            no_kernel,
            focus,
            ignore,
            hide,
            include_files: set(include_files)?,
            exclude_files: set(exclude_files)?,
            own: set(own)?,
            no_source,
            sort: sort.unwrap_or_default(),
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
