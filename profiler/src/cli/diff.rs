//! `sampler diff`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use sampler_formats::FileFormat;
use sampler_formats::diff::{DiffFormat, DiffReport};
use sampler_formats::read::name_of;
use sampler_profile::compare::{self, Comparison, Outcome, Per, Settings};
use sampler_profile::{Event, Profile, Tag, unify_paths};
use sampler_system::files::Caller;

use super::effects::{self, Output};
use super::inputs::Selection;
use super::outputs::{Outputs, check_format_option, for_a_stream};
use super::{Failure, values, view};
use crate::ui::Messages;

const REGRESSION: u8 = 3;
const INCONCLUSIVE: u8 = 4;

#[derive(clap::Args)]
#[group(skip)]
#[command(
    override_usage = "sampler diff [OPTIONS] BASE NEW\n       sampler diff [OPTIONS] --base FILE... --new FILE...\n       sampler diff [OPTIONS] FILE --slowest NAME"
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
    /// In one recording, compare the slowest tenth of the spans or traced calls of this name with the others
    #[arg(long, value_name = "NAME", conflicts_with_all = ["base", "new", "per", "work", "fail_above", "show"])]
    slowest: Option<String>,
    /// Read only the recordings with this tag (repeatable)
    #[arg(long, value_name = "KEY[=VALUE]", value_parser = Tag::parse)]
    tag: Vec<Tag>,
    /// Also write here (repeatable): .html, .svg, .md, .json, .folded or .txt. `-` is standard output
    #[arg(short, long = "output", help_heading = "Output", value_name = "FILE")]
    output: Vec<PathBuf>,
    /// The format of the one output, or of standard output
    #[arg(long, help_heading = "Output", value_parser = values::choice::<DiffFormat>())]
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
    /// What to compare [default: run for commands and folded stacks, entry for Python regions, second for attached recordings]
    #[arg(long, value_parser = values::choice::<Per>())]
    per: Option<Per>,
    /// Divide by the requests or items done in each run
    #[arg(long, value_name = "BASE,NEW", conflicts_with = "per", value_parser = work)]
    work: Option<[f64; 2]>,
    /// Drop this much of each recording's start
    #[arg(long, value_name = "T", value_parser = values::duration)]
    skip: Option<Duration>,
    /// Exit with status 3 for a slowdown above this share of the base, such as 5%, and with 4 if it may be noise
    #[arg(long, value_name = "PERCENT", value_parser = fraction)]
    pub fail_above: Option<f64>,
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

    pub fn compare_files(
        &self,
        sides: [&[PathBuf]; 2],
        selection: &Selection<'_>,
        further_looks: u32,
    ) -> Result<Comparison, Failure> {
        let read = |paths| -> Result<Vec<Profile>, Failure> {
            let mut profiles = Vec::new();
            for input in selection.choose(paths)?.read() {
                let mut input = input?;
                self.check(&input.profile.events)?;
                let skipped = self.skip.iter().try_for_each(|&start| compare::skip(&mut input.profile, start));
                skipped.with_context(|| name_of(&input.path))?;
                // A comparison has no use for the timeline, which is most of a long recording.
                profiles.push(Profile { timeline: Default::default(), ..input.profile });
            }
            Ok(profiles)
        };
        let (mut base, mut new) = (read(sides[0])?, read(sides[1])?);
        let options = self.view.clone().into_options()?;
        base.iter_mut().chain(&mut new).for_each(|profile| profile.add_label_frames(&options.by));
        unify_paths(new.iter_mut().chain(&mut base));
        let names = sides.map(|paths| format!("{}{}", name_of(&paths[0]), if paths.len() > 1 { ", ..." } else { "" }));
        let (filters, &Self { per, work, fail_above, .. }) = (self.view.filters(), self);
        let settings = Settings { per, work, names, filters, fail_above, further_looks, is_one_run: false };
        Ok(compare::compare([&base, &new], &options, settings)?)
    }

    fn compare_slowest(&self, paths: &[PathBuf], name: &str, selection: &Selection<'_>) -> Result<Comparison, Failure> {
        let (profile, options) = (selection.choose(paths)?.merge()?, self.view.clone().into_options()?);
        let settings = Settings { filters: self.view.filters(), ..Settings::default() };
        Ok(compare::compare_slowest(&profile, name, self.skip.unwrap_or_default(), &options, settings)?)
    }

    /// For recordings in wall mode, whatever event the main comparison shows.
    pub fn compare_waits(&self, sides: [&[Profile]; 2]) -> Result<Comparison, Failure> {
        let options = sampler_profile::view::Options { show: None, ..self.view.clone().into_options()? };
        Ok(compare::compare(sides, &options, Settings { per: self.per, work: self.work, ..Settings::default() })?)
    }

    /// Writes every output, and gives the gate's status.
    pub fn report(
        &self,
        comparison: &Comparison,
        outputs: Outputs<DiffFormat>,
        messages: Messages,
    ) -> Result<ExitCode, Failure> {
        let report = DiffReport { comparison, top: self.view.clone().into_options()?.top };
        let written = outputs.write_each(|format, out| format.write(&report, out), messages);
        comparison.warnings.iter().for_each(|warning| messages.warn(warning));
        written?;
        Ok(match comparison.gate.map(|gate| gate.outcome) {
            Some(Outcome::Failed) => REGRESSION.into(),
            Some(Outcome::Inconclusive) => INCONCLUSIVE.into(),
            Some(Outcome::Passed) | None => ExitCode::SUCCESS,
        })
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
    let Arguments { sides, base, new, slowest, tag, mut output, format, quiet, options } = arguments;
    let sides = match &sides[..] {
        [_] if slowest.is_some() => [&sides[..], &[]],
        _ if slowest.is_some() => return Err(Failure::usage("--slowest compares within one recording; give one FILE")),
        [] if !base.is_empty() => [&base[..], &new[..]],
        [_, _] => sides.split_at(1).into(),
        _ => return Err(Failure::usage("give BASE and NEW, or for several runs a side, --base FILE... --new FILE...")),
    };
    check_format_option(format.is_some(), &output)?;
    output.extend((format.is_some() && output.is_empty()).then(|| "-".into()));
    let messages = Messages { quiet };
    options.check_effects(&output, format, messages)?;
    let outputs = open(&output, format, messages)?;
    let selection = Selection { tags: &tag, outputs: &output, messages };
    let comparison = match slowest {
        Some(name) => options.compare_slowest(sides[0], &name, &selection),
        None => options.compare_files(sides, &selection, 0),
    }?;
    options.report(&comparison, outputs, messages)
}

/// With the table on standard output, unless that is taken or the user asked for quiet.
pub fn open(paths: &[PathBuf], format: Option<DiffFormat>, messages: Messages) -> Result<Outputs<DiffFormat>, Failure> {
    let wanted = paths.iter().map(|path| Ok((path.clone(), format.map_or_else(|| format_of(path), Ok)?)));
    let wanted = wanted.collect::<Result<_, Failure>>()?;
    let outputs = Outputs::open_unchecked(wanted, Caller::from_environment().as_ref())?;
    if (outputs.is_empty() || !messages.quiet) && !outputs.use_standard_output() {
        return outputs.and("-".into(), DiffFormat::Txt);
    }
    Ok(outputs)
}

fn format_of(path: &Path) -> Result<DiffFormat, Failure> {
    let by_name = DiffFormat::of(path).or(path.starts_with("/dev").then_some(DiffFormat::Txt));
    by_name.map_or_else(|| for_a_stream(path, DiffFormat::Txt), Ok)
}
