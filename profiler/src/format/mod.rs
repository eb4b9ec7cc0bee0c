//! The file formats, one module each.

mod csv;
mod extra_columns;
mod folded;
mod input;
mod json;
pub mod limits;
pub mod read;
pub mod table;
pub mod text;

use std::io::{self, Write};
use std::path::Path;

use crate::profile::view::View;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// Folded stacks
    #[value(alias = "collapsed")]
    Folded,
    /// Per-function totals, as a table
    #[value(alias = "text")]
    Txt,
    /// Per-function totals, for a spreadsheet
    Csv,
    /// Per-function totals and the run's health
    #[value(name = "totals.json", aliases = ["json", "totals-json"])]
    TotalsJson,
}

pub const ENDINGS: &[(&str, Format)] = &[
    (".folded", Format::Folded),
    (".collapsed", Format::Folded),
    (".txt", Format::Txt),
    (".csv", Format::Csv),
    (".totals.json", Format::TotalsJson),
];

impl Format {
    /// The format of the longest known ending of the file's name.
    pub fn of(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_string_lossy().to_lowercase();
        ENDINGS
            .iter()
            .filter(|(ending, _)| name.ends_with(ending))
            .max_by_key(|(ending, _)| ending.len())
            .map(|&(_, format)| format)
    }

    pub fn needs_timeline(self) -> bool {
        !matches!(self, Self::Folded | Self::Txt | Self::Csv | Self::TotalsJson)
    }

    pub fn write(self, view: &View<'_>, out: &mut dyn Write) -> io::Result<()> {
        match self {
            Self::Folded => folded::write(view, out),
            Self::Txt => table::write_report(view, out),
            Self::Csv => csv::write(view, out),
            Self::TotalsJson => json::write(view, out),
        }
    }
}
