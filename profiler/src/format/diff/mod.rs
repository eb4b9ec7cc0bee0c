//! The formats of a comparison.

mod folded;
mod json;
mod markdown;
mod rows;
mod text;
pub(super) mod words;

use std::io::{self, Write};
use std::path::Path;

use crate::compare::Comparison;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum DiffFormat {
    /// A table
    #[value(alias = "text")]
    Txt,
    /// Markdown, for a pull request
    #[value(alias = "markdown")]
    Md,
    /// Every figure
    Json,
    /// Folded stacks with two counts a line
    Folded,
    /// An interactive report
    Html,
    /// A differential flame graph
    Svg,
}

pub const DIFF_ENDINGS: &[(&str, DiffFormat)] = &[
    (".txt", DiffFormat::Txt),
    (".md", DiffFormat::Md),
    (".json", DiffFormat::Json),
    (".folded", DiffFormat::Folded),
    (".collapsed", DiffFormat::Folded),
    (".html", DiffFormat::Html),
    (".svg", DiffFormat::Svg),
];

/// A comparison, and how the user wants it told.
pub struct DiffReport<'a> {
    pub comparison: &'a Comparison,
    /// The most functions to list.
    pub top: Option<usize>,
}

impl DiffFormat {
    pub fn of(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_string_lossy().to_lowercase();
        DIFF_ENDINGS.iter().find(|(ending, _)| name.ends_with(ending)).map(|&(_, format)| format)
    }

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
