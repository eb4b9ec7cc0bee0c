//! A comparison for a terminal.

use std::io::{self, Write};

use super::rows::{MOST_FINDINGS, TITLES, rows};
use super::{DiffReport, words};
use crate::display_names::clipped;

pub(super) fn write(report: &DiffReport<'_>, out: &mut dyn Write) -> io::Result<()> {
    let comparison = report.comparison;
    writeln!(out, "{}\n{}\n", words::headlines(comparison).join("\n"), words::basis(comparison))?;
    words::causes(comparison).iter().try_for_each(|line| writeln!(out, "{line}\n"))?;
    for origin in comparison.origins.iter().take(MOST_FINDINGS) {
        writeln!(out, "{}\n    {}\n", words::finding(comparison, origin), words::path(comparison, origin))?;
    }
    let rows = rows(report).into_iter().map(|(cells, function)| (cells, clipped(&function.display_name)));
    let lines: Vec<_> = [(TITLES.map(String::from), "function".to_owned())].into_iter().chain(rows).collect();
    let width = |column: usize| lines.iter().map(|(cells, _)| cells[column].chars().count()).max().unwrap_or(0);
    let widths: [usize; 9] = std::array::from_fn(width);
    for (cells, label) in lines.iter().filter(|_| lines.len() > 1) {
        cells.iter().zip(widths).try_for_each(|(cell, width)| write!(out, "{cell:>width$}  "))?;
        writeln!(out, "{label}")?;
    }
    let closing: Vec<_> = words::sensitivity(comparison).into_iter().chain(words::gate(comparison)).collect();
    if closing.is_empty() { Ok(()) } else { writeln!(out, "\n{}", closing.join("\n")) }
}
