//! `sampler diff`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;

use super::effects::{self, Output};
use super::inputs::Selection;
use super::outputs::{Outputs, check_format_option, for_a_stream};
use super::{Failure, values, view};
use crate::compare::{self, Gate, Per, Settings};
use crate::files::Caller;
use crate::format::diff::{DIFF_ENDINGS, DiffFormat, DiffReport};
use crate::format::read::name_of;
use crate::profile::{Event, Profile, Tag, unify_paths};
use crate::ui::Messages;

const REGRESSION: u8 = 3;

#[derive(clap::Args)]
#[group(skip)]
#[command(
    override_usage = "sampler diff [OPTIONS] BASE NEW\n       sampler diff [OPTIONS] --base FILE... --new FILE..."
)]
pub struct Arguments {
    /// The base and the new side: each a profile, or a folder of runs
    #[arg(value_name = "BASE NEW", conflicts_with_all = ["base", "new"])]
    sides: Vec<PathBuf>,
    /// The runs of the base
    #[arg(long, value_name = "FILE", num_args = 1.., requires = "new")]
    base: Vec<PathBuf>,
    /// The runs of the new side
    #[arg(long, value_name = "FILE", num_args = 1.., requires = "base")]
    new: Vec<PathBuf>,
    /// Read only the recordings with this tag (repeatable)
    #[arg(long, value_name = "KEY[=VALUE]", value_parser = Tag::parse)]
    tag: Vec<Tag>,
    /// Also write here (repeatable): .html, .svg, .md, .json, .folded or .txt. `-` is standard output
    #[arg(short, long = "output", help_heading = "Output", value_name = "FILE")]
    output: Vec<PathBuf>,
    /// The format of the one output, or of standard output
    #[arg(long, help_heading = "Output", value_enum)]
    format: Option<DiffFormat>,
    /// Print only warnings and errors, and no table beside other outputs
    #[arg(short, long, help_heading = "Output")]
    quiet: bool,
    #[command(flatten)]
    options: Options,
}

/// What `bench` takes too.
#[derive(clap::Args)]
#[group(id = "comparing")]
#[command(next_help_heading = "Comparing", mut_args = view::hide_those_of_one_profile)]
pub struct Options {
    /// What to compare [default: run for commands, entry for Python regions, second for attached recordings, share for folded stacks]
    #[arg(long, value_enum)]
    per: Option<Per>,
    /// Divide by the requests or items done in each run
    #[arg(long, value_name = "BASE,NEW", conflicts_with = "per", value_parser = work)]
    work: Option<[f64; 2]>,
    /// Drop this much of each recording's start
    #[arg(long, value_name = "T", value_parser = values::duration)]
    skip: Option<Duration>,
    /// Exit with status 3 for a regression above this share of the base, such as 5%
    #[arg(long, value_name = "PERCENT", value_parser = fraction)]
    fail_above: Option<f64>,
    #[command(flatten)]
    view: view::Arguments,
}

impl Options {
    /// Finds mistakes before there are any runs of these events.
    pub fn check(&self, events: &[Event]) -> Result<(), Failure> {
        view::check_shown(&self.view.clone().into_options()?, events)
    }

    /// Refuses the view options that neither these outputs nor the table beside them have a use for.
    pub fn check_effects(
        &self,
        paths: &[PathBuf],
        format: Option<DiffFormat>,
        messages: Messages,
    ) -> Result<(), Failure> {
        let formats = paths.iter().map(|path| format.map_or_else(|| format_of(path), Ok));
        let mut formats = formats.collect::<Result<Vec<_>, _>>()?;
        let has_table = (paths.is_empty() || !messages.quiet) && !paths.iter().any(|path| path.as_os_str() == "-");
        formats.extend(has_table.then_some(DiffFormat::Txt));
        effects::check(&self.view.given(), &formats.into_iter().map(Output::Comparison).collect::<Vec<_>>(), messages)
    }

    pub fn needs_timeline(&self) -> bool {
        self.skip.is_some()
    }
}

fn work(text: &str) -> Result<[f64; 2], &'static str> {
    let amount = |text: &str| text.trim().replace('_', "").parse().ok().filter(|amount| (1e-9..1e30).contains(amount));
    let both = text.split_once(',').and_then(|(base, new)| Some([amount(base)?, amount(new)?]));
    both.ok_or("give two numbers above zero, such as 12000,10500")
}

fn fraction(text: &str) -> Result<f64, &'static str> {
    let percent = text.trim().trim_end_matches('%').trim().parse().ok().filter(|percent| (0.0..1e6).contains(percent));
    percent.map(|percent: f64| percent / 100.0).ok_or("give a percentage, such as 5%")
}

pub fn run(arguments: Arguments) -> Result<ExitCode, Failure> {
    let Arguments { sides, base, new, tag, mut output, format, quiet, options } = arguments;
    let sides = match &sides[..] {
        [] if !base.is_empty() => [&base[..], &new[..]],
        [_, _] => sides.split_at(1).into(),
        _ => return Err(Failure::usage("give BASE and NEW, or for several runs a side, --base FILE... --new FILE...")),
    };
    check_format_option(format.is_some(), &output)?;
    output.extend((format.is_some() && output.is_empty()).then(|| "-".into()));
    compare_sides(sides, &tag, options, &output, format, Messages { quiet })
}

pub fn compare_files(
    base: &[PathBuf],
    new: &[PathBuf],
    options: Options,
    outputs: Vec<PathBuf>,
    messages: Messages,
) -> Result<ExitCode, Failure> {
    compare_sides([base, new], &[], options, &outputs, None, messages)
}

pub fn check_outputs(paths: &[PathBuf]) -> Result<(), Failure> {
    open(paths, None).map(drop)
}

fn open(paths: &[PathBuf], format: Option<DiffFormat>) -> Result<Outputs<DiffFormat>, Failure> {
    let wanted = paths.iter().map(|path| Ok((path.clone(), format.map_or_else(|| format_of(path), Ok)?)));
    Outputs::open_among(DIFF_ENDINGS, wanted.collect::<Result<_, Failure>>()?, Caller::from_environment().as_ref())
}

fn format_of(path: &Path) -> Result<DiffFormat, Failure> {
    let by_name = DiffFormat::of(path).or(path.starts_with("/dev").then_some(DiffFormat::Txt));
    by_name.map_or_else(|| for_a_stream(path, DiffFormat::Txt, DIFF_ENDINGS), Ok)
}

fn compare_sides(
    sides: [&[PathBuf]; 2],
    tags: &[Tag],
    options: Options,
    paths: &[PathBuf],
    format: Option<DiffFormat>,
    messages: Messages,
) -> Result<ExitCode, Failure> {
    options.check_effects(paths, format, messages)?;
    let view_options = options.view.into_options()?;
    let mut outputs = open(paths, format)?;
    if (outputs.is_empty() || !messages.quiet) && !outputs.use_standard_output() {
        outputs = outputs.and("-".into(), DiffFormat::Txt)?;
    }
    let read = |paths_of_side| -> Result<Vec<Profile>, Failure> {
        let mut profiles = Vec::new();
        for input in (Selection { tags, outputs: paths, messages }).choose(paths_of_side)?.read() {
            let mut input = input?;
            view::check_shown(&view_options, &input.profile.events)?;
            options
                .skip
                .iter()
                .try_for_each(|&start| compare::skip(&mut input.profile, start))
                .with_context(|| name_of(&input.path))?;
            // A comparison has no use for the timeline, which is most of a long recording.
            profiles.push(Profile { timeline: Default::default(), ..input.profile });
        }
        Ok(profiles)
    };
    let (mut base, mut new) = (read(sides[0])?, read(sides[1])?);
    unify_paths(new.iter_mut().chain(&mut base));
    let names = sides.map(|paths| format!("{}{}", name_of(&paths[0]), if paths.len() > 1 { ", ..." } else { "" }));
    let comparison =
        compare::compare([&base, &new], &view_options, Settings { per: options.per, work: options.work, names })?;

    let gate = options.fail_above.map(|limit| (limit, comparison.gate(limit)));
    let report = DiffReport { comparison: &comparison, gate, top: view_options.top };
    let written = outputs.write_each(|format, out| format.write(&report, out), messages);
    comparison.warnings.iter().for_each(|warning| messages.warn(warning));
    written?;
    Ok(if matches!(gate, Some((_, Gate::Failed))) { REGRESSION.into() } else { ExitCode::SUCCESS })
}
