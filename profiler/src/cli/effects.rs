//! Which options have an effect on which outputs. One that would have none is refused.

use sampler_formats::diff::DiffFormat;
use sampler_formats::{FileFormat, Format};
use sampler_profile::Choice;

use super::Failure;
use crate::ui::Messages;

/// What chooses stacks and frames.
const FILTERS: [&str; 8] =
    ["where", "frames", "no-kernel", "focus", "ignore", "hide", "include-files", "exclude-files"];

/// Anything that a command shows or writes.
#[derive(Clone, Copy, PartialEq)]
pub enum Output {
    File(Format),
    /// The text report, with a call tree in place of the totals.
    Tree,
    /// The `.pb.gz` of a command that records, which holds everything.
    Recording,
    /// The summary on standard error, and the table that some options add to it.
    Summary,
    /// The table alone, after `--every`, which keeps no threads.
    SummaryOfWindows,
    Push,
    /// The live table of `top`.
    Screen,
    Comparison(DiffFormat),
}

impl Output {
    /// The files of a command that records.
    pub fn recorded(formats: impl Iterator<Item = Format>) -> impl Iterator<Item = Self> {
        formats.map(|format| if format == Format::PPROF { Self::Recording } else { Self::File(format) })
    }

    /// An option that is listed nowhere is refused everywhere, so a new one cannot be ignored by oversight.
    pub fn uses(self, option: &str) -> bool {
        let others: &[&str] = match self {
            Self::Recording => return option == "tag",
            Self::File(format) => format.options,
            Self::Screen => &["show", "lines", "addresses", "threads", "by", "sort", "top"],
            Self::Tree => &[
                "show",
                "lines",
                "addresses",
                "threads",
                "by",
                "callers",
                "callees",
                "source",
                "annotate",
                "tree",
                "own",
            ],
            Self::Summary => &[
                "show",
                "lines",
                "addresses",
                "threads",
                "by",
                "sort",
                "top",
                "callers",
                "callees",
                "own",
                "no-source",
            ],
            Self::SummaryOfWindows => &["show", "lines", "addresses", "by", "sort", "top", "callers", "callees"],
            Self::Push => &["lines", "addresses", "threads", "by", "tag"],
            Self::Comparison(DiffFormat::Txt | DiffFormat::Md | DiffFormat::Json) => &["show", "by", "top"],
            Self::Comparison(DiffFormat::Folded | DiffFormat::Html | DiffFormat::Svg) => &["show", "by"],
        };
        FILTERS.contains(&option) || others.contains(&option)
    }

    /// Whether it is as the option asks, even without the option.
    fn implies(self, option: &str) -> bool {
        matches!(self, Self::File(format) if format.implied_options.contains(&option))
    }

    fn name(self) -> String {
        match self {
            Self::File(format) if format == Format::SUMMARY => "the summary".to_owned(),
            Self::File(format) => format!("a {} file", format.ending()),
            Self::Tree => "a call tree".to_owned(),
            Self::Recording => "the whole recording".to_owned(),
            Self::Summary | Self::SummaryOfWindows => "the closing summary".to_owned(),
            Self::Push => "what is pushed".to_owned(),
            Self::Screen => "the live table".to_owned(),
            Self::Comparison(format) => format!("a {} comparison", format.ending()),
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
        [Output::Comparison(_), ..] => (DiffFormat::ALL.iter())
            .filter(|&&format| Output::Comparison(format).uses(option))
            .map(|&format| format.ending())
            .collect(),
        _ if outputs.contains(&Output::Tree) => return "leave out --tree".to_owned(),
        _ if outputs.contains(&Output::File(Format::SUMMARY)) => return "leave out --summary".to_owned(),
        _ if option != "tag" && outputs.contains(&Output::Recording) => Vec::new(),
        _ => (Format::ALL.iter())
            .filter(|&&format| Output::File(format).uses(option))
            .map(|&format| format.ending())
            .collect(),
    };
    if endings.is_empty() {
        return "give it to `sampler report` for one recording".to_owned();
    }
    format!("add an output that ends in {}", endings.join(" or "))
}
