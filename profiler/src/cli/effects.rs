//! Which options have an effect on which outputs. One that would have none is refused.

use clap::ValueEnum;

use super::Failure;
use super::outputs::ending_of;
use crate::format::diff::{DIFF_ENDINGS, DiffFormat};
use crate::format::{ENDINGS, Format};
use crate::ui::Messages;

/// What chooses stacks and frames.
const FILTERS: [&str; 7] = ["frames", "no-kernel", "focus", "ignore", "hide", "include-files", "exclude-files"];

/// Anything that a command shows or writes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Output {
    File(Format),
    /// The text report, with a call tree in place of the totals.
    Tree,
    /// The `.pb.gz` of a command that records, which holds everything.
    Recording,
    /// The table on standard error.
    Summary,
    /// The same after `--every`, which keeps no threads.
    SummaryOfWindows,
    Push,
    /// The live table of `top`.
    Screen,
    Comparison(DiffFormat),
}

impl Output {
    /// The files of a command that records.
    pub fn recorded(formats: impl Iterator<Item = Format>) -> impl Iterator<Item = Self> {
        formats.map(|format| if format == Format::Pprof { Self::Recording } else { Self::File(format) })
    }

    /// An option that is listed nowhere is refused everywhere, so a new one cannot be ignored by oversight.
    pub fn uses(self, option: &str) -> bool {
        let others: &[&str] = match self {
            Self::Recording => return option == "tag",
            Self::File(Format::Pprof) => &["tag"],
            Self::File(Format::Folded) => &["show", "lines", "addresses", "threads"],
            Self::File(Format::Svg) => &["show", "lines", "addresses", "threads", "tag"],
            Self::File(Format::Speedscope) => &["show", "lines", "addresses"],
            Self::File(Format::Trace | Format::TraceGz) => &["show", "lines", "addresses", "tag"],
            Self::File(Format::Csv) | Self::Screen => &["show", "lines", "addresses", "threads", "sort", "top"],
            Self::File(Format::TotalsJson) => &["show", "lines", "addresses", "threads", "sort", "top", "tag"],
            Self::File(Format::Html) => &["show", "lines", "addresses", "threads", "sort", "top", "callers", "tag"],
            Self::File(Format::Txt) => {
                &["show", "lines", "addresses", "threads", "sort", "top", "callers", "callees", "source", "tree", "tag"]
            }
            Self::Tree => &["show", "lines", "addresses", "threads", "callers", "callees", "source", "tree"],
            Self::Summary => &["show", "lines", "addresses", "threads", "sort", "top", "callers", "callees"],
            Self::SummaryOfWindows => &["show", "lines", "addresses", "sort", "top", "callers", "callees"],
            Self::Push => &["lines", "addresses", "threads", "tag"],
            Self::File(Format::Pstats | Format::Callgrind) => &["show"],
            Self::File(Format::Dot | Format::CallGraphSvg) => &["show", "top", "tag"],
            Self::Comparison(DiffFormat::Txt | DiffFormat::Md | DiffFormat::Json) => &["show", "top"],
            Self::Comparison(DiffFormat::Folded | DiffFormat::Html | DiffFormat::Svg) => &["show"],
        };
        FILTERS.contains(&option) || others.contains(&option)
    }

    /// Whether it is as the option asks, even without the option.
    fn implies(self, option: &str) -> bool {
        matches!(
            (self, option),
            (Self::File(Format::Speedscope | Format::Trace | Format::TraceGz), "threads")
                | (Self::File(Format::Callgrind), "lines")
        )
    }

    fn name(self) -> String {
        match self {
            Self::File(format) => format!("a {} file", ending_of(format, ENDINGS)),
            Self::Tree => "a call tree".to_owned(),
            Self::Recording => "the whole recording".to_owned(),
            Self::Summary | Self::SummaryOfWindows => "the closing summary".to_owned(),
            Self::Push => "what is pushed".to_owned(),
            Self::Screen => "the live table".to_owned(),
            Self::Comparison(format) => format!("a {} comparison", ending_of(format, DIFF_ENDINGS)),
        }
    }
}

/// Refuses the first of `options` that none of `outputs` has a use for.
pub fn check(options: &[&str], outputs: &[Output], messages: Messages) -> Result<(), Failure> {
    for option in options.iter().filter(|option| !outputs.iter().any(|output| output.uses(option))) {
        if let Some(output) = outputs.iter().find(|output| output.implies(option)) {
            messages.note(format_args!("{} always has {option}, so --{option} is not needed", output.name()));
            continue;
        }
        let mut names: Vec<_> = outputs.iter().map(|output| output.name()).collect();
        names.dedup();
        return Err(Failure::usage(format_args!(
            "--{option} does nothing in {}; leave it out, or {}",
            names.join(" or "),
            remedy(option, outputs)
        )));
    }
    Ok(())
}

fn remedy(option: &str, outputs: &[Output]) -> String {
    let endings: Vec<_> = match outputs {
        [Output::Comparison(_), ..] => (DiffFormat::value_variants().iter())
            .filter(|&&format| Output::Comparison(format).uses(option))
            .map(|&format| ending_of(format, DIFF_ENDINGS))
            .collect(),
        _ if outputs.contains(&Output::Tree) => return "leave out --tree".to_owned(),
        _ if option != "tag" && outputs.contains(&Output::Recording) => Vec::new(),
        _ => (Format::value_variants().iter())
            .filter(|&&format| Output::File(format).uses(option))
            .map(|&format| ending_of(format, ENDINGS))
            .collect(),
    };
    if endings.is_empty() {
        return "give it to `sampler report` for one recording".to_owned();
    }
    format!("add an output that ends in {}", endings.join(" or "))
}
