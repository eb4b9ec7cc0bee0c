//! The formats of a comparison.

mod folded;
mod json;
mod markdown;
mod rows;
mod slowest;
mod text;
pub(super) mod words;

use std::io::{self, Write};

use sampler_profile::compare::Comparison;

use crate::FileFormat;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DiffFormat {
    Txt,
    Md,
    Json,
    Folded,
    Html,
    Svg,
}

sampler_profile::choices!(DiffFormat {
    Txt => ("txt", "A table"),
    Md => ("md", "Markdown, for a pull request"),
    Json => ("json", "Every figure"),
    Folded => ("folded", "Folded stacks with two counts a line"),
    Html => ("html", "An interactive report"),
    Svg => ("svg", "A differential flame graph"),
});

/// A comparison, and how the user wants it told.
pub struct DiffReport<'a> {
    pub comparison: &'a Comparison,
    /// The most functions to list.
    pub top: Option<usize>,
}

impl FileFormat for DiffFormat {
    fn endings(self) -> &'static [&'static str] {
        match self {
            Self::Txt => &[".txt"],
            Self::Md => &[".md"],
            Self::Json => &[".json"],
            Self::Folded => &[".folded", ".collapsed"],
            Self::Html => &[".html"],
            Self::Svg => &[".svg"],
        }
    }
}

impl DiffFormat {
    pub fn write(self, report: &DiffReport<'_>, out: &mut dyn Write) -> io::Result<()> {
        match self {
            Self::Txt => text::write(report, out),
            Self::Md => markdown::write(report, out),
            Self::Json => json::write(report, out),
            Self::Html => super::html::write_comparison(report.comparison, out),
            Self::Svg => super::svg::write_comparison(report.comparison, out),
            Self::Folded => folded::write(report.comparison, out),
        }
    }
}
