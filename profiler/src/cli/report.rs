//! `sampler report`.

use std::io::{IsTerminal, stdout};
use std::path::PathBuf;
use std::process::ExitCode;

use regex::Regex;
use sampler_formats::Format;
use sampler_profile::graph::exact;
use sampler_profile::view::View;
use sampler_profile::{Language, Split, Tag};
use sampler_system::files::Caller;

use super::effects::{self, Output};
use super::inputs::Selection;
use super::outputs::Outputs;
use super::{Failure, outputs, view};
use crate::ui::Messages;

const TOP_ON_A_TERMINAL: usize = 30;

#[derive(clap::Args)]
#[group(skip)]
pub struct Arguments {
    /// Recordings, or pprof, folded, pstats or Callgrind files, to merge. A folder stands for the profiles in it, and `-` is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Read only the recordings with this tag (repeatable)
    #[arg(long, value_name = "KEY[=VALUE]", value_parser = Tag::parse)]
    tag: Vec<Tag>,
    /// Print only warnings and errors on standard error
    #[arg(short, long, help_heading = "Output")]
    quiet: bool,
    #[command(flatten)]
    outputs: outputs::Arguments,
    #[command(flatten)]
    view: view::Arguments,
    /// Show the exact times of the Python package's traced calls and spans, in place of the samples
    #[arg(long, help_heading = "View")]
    traced: bool,
    /// Print the summary that a recording ends with, in place of the totals
    #[arg(long, help_heading = "View", conflicts_with = "tree")]
    summary: bool,
    /// Print a call tree in place of the totals
    #[arg(long, help_heading = "View")]
    tree: bool,
    /// Leave out of the tree what costs less than this share
    #[arg(long, help_heading = "View", value_name = "PERCENT", default_value = "0.5", requires = "tree", value_parser = share)]
    cutoff: f64,
    /// Also list the source lines of functions that match, with their cost
    #[arg(long, help_heading = "View", value_name = "RE", value_parser = view::pattern)]
    source: Option<Regex>,
    /// Also list the costly instructions of native functions that match, among their source lines
    #[arg(long, help_heading = "View", value_name = "RE", value_parser = view::pattern)]
    annotate: Option<Regex>,
    /// Accept options that an output has no use for. The Python package has one view for all of a profile's outputs.
    #[arg(long, hide = true)]
    lenient: bool,
}

fn share(text: &str) -> Result<f64, &'static str> {
    let percent = text.trim_end_matches('%').parse().ok();
    percent.filter(|percent| (0.0..=100.0).contains(percent)).ok_or("give a share from 0 to 100, such as 0.5 or 2%")
}

pub fn run(arguments: Arguments) -> Result<ExitCode, Failure> {
    let messages = Messages { quiet: arguments.quiet };
    let mut given = arguments.view.given();
    given.extend([arguments.tree.then_some("tree"), arguments.source.as_ref().map(|_| "source")].into_iter().flatten());
    given.extend(
        [arguments.summary.then_some("summary"), arguments.annotate.as_ref().map(|_| "annotate")].into_iter().flatten(),
    );
    given.retain(|_| !arguments.lenient);
    let mut options = arguments.view.into_options()?;
    (options.tree_cutoff_percent, options.source) = (arguments.tree.then_some(arguments.cutoff), arguments.source);
    options.annotate = arguments.annotate;
    let mut wanted = arguments.outputs.named()?;
    let mut is_cut_to_fit = false;
    if wanted.is_empty() {
        let format = arguments.outputs.format.unwrap_or(Format::TEXT);
        is_cut_to_fit = format == Format::TEXT && !arguments.summary && options.top.is_none() && stdout().is_terminal();
        options.top = options.top.or(is_cut_to_fit.then_some(TOP_ON_A_TERMINAL));
        wanted.push(("-".into(), format));
    }
    for (_, format) in wanted.iter_mut().filter(|(_, format)| arguments.summary && *format == Format::TEXT) {
        *format = Format::SUMMARY;
    }
    let (paths, formats): (Vec<_>, Vec<_>) = wanted.iter().cloned().unzip();
    let shown = |&format| if format == Format::TEXT && arguments.tree { Output::Tree } else { Output::File(format) };
    effects::check(&given, &formats.iter().map(shown).collect::<Vec<_>>(), messages)?;
    let outputs = Outputs::open(wanted, Caller::from_environment().as_ref())?;

    let inputs = Selection { tags: &arguments.tag, outputs: &paths, messages }.choose(&arguments.files)?;
    let count = inputs.count();
    let profile = inputs.merge()?;
    let profile = if arguments.traced { profile.markers.traced(&profile) } else { profile };
    if count > 1 {
        messages.status(format_args!("Merged {count} profiles"));
    }
    view::check_shown(&options, &profile.events)?;
    let split = Split::new(&profile, &options);
    let view = split.view(&options);
    if profile.call_graph.is_some() && exact::graph(&view).is_none() {
        messages.note("this profile holds callers and no stacks, so filtered figures are an estimate");
    } else if profile.call_graph.is_some()
        && (arguments.tree || view.splits_functions() || formats.iter().any(|format| format.shows_stacks))
    {
        messages.note("this profile holds callers and no stacks, so its stacks are an estimate");
    }
    explain_gaps(&view, arguments.traced, messages);
    outputs.write(&view, messages)?;
    if is_cut_to_fit && (profile.functions.len() > TOP_ON_A_TERMINAL || view.splits_functions()) && !arguments.tree {
        messages.note(format_args!("at most {TOP_ON_A_TERMINAL} functions are listed; give --top N for more"));
    }
    // The process is about to end, and freeing each stack would take a twentieth of its time.
    std::mem::forget(view);
    std::mem::forget(split);
    std::mem::forget(profile);
    Ok(ExitCode::SUCCESS)
}

/// Says why a report will have less in it than was asked for.
fn explain_gaps(view: &View<'_>, is_traced: bool, messages: Messages) {
    let (profile, options) = (view.profile, view.options);
    if profile.aggregates.is_empty() && is_traced {
        messages.warn("the profile has no traced calls or spans; leave out --traced to see its samples");
    } else if profile.aggregates.is_empty() {
        messages.warn("the profile is empty");
    }
    messages.explain_filters(view);
    let has_details = || view.stacks.keys().any(|stack| stack.frames.iter().any(|frame| frame.detail != 0));
    let lacking = [
        ("lines", options.lines && !has_details()),
        ("addresses", options.addresses && !has_details()),
        ("threads", options.threads && !view.shows_threads),
    ];
    for (option, _) in lacking.into_iter().filter(|&(_, is_lacking)| is_lacking && !view.stacks.is_empty()) {
        messages.note(format_args!("--{option} does nothing here: the profile names no {option} for what is shown"));
    }
    for (option, pattern) in [
        ("callers", &options.callers),
        ("callees", &options.callees),
        ("source", &options.source),
        ("annotate", &options.annotate),
    ] {
        if let Some(pattern) = pattern.as_ref().filter(|pattern| view.matching(pattern).next().is_none()) {
            messages.warn(format_args!("--{option} {pattern} matches no function"));
        }
    }
    let is_native = |function| view.function(function).language == Language::Native;
    if let Some(pattern) = &options.annotate
        && view.matching(pattern).next().is_some()
        && !view.matching(pattern).any(is_native)
    {
        messages
            .warn(format_args!("--annotate {pattern} matches no native function; for Python's lines, use --source"));
    }
}
