//! A comparison for a pull request.

use std::io::{self, Write};

use super::rows::{MOST_FINDINGS, TITLES, rows};
use super::{DiffReport, words};
use crate::display_names::clipped;
use crate::markdown::{code, plain};

pub(super) fn write(report: &DiffReport<'_>, out: &mut dyn Write) -> io::Result<()> {
    let comparison = report.comparison;
    let name = |function: usize| code(&clipped(&comparison.functions[function].display_name));
    write!(out, "### ")?;
    let opening = words::headlines(comparison).into_iter().chain([words::basis(comparison)]);
    opening.chain(words::causes(comparison)).try_for_each(|line| writeln!(out, "{}\n", plain(&line)))?;
    words::gate(comparison).iter().try_for_each(|gate| writeln!(out, "**{gate}**\n"))?;
    for origin in comparison.origins.iter().take(MOST_FINDINGS) {
        let through = origin.through.map(|callee| format!(", in its calls of {}", name(callee))).unwrap_or_default();
        writeln!(out, "- {}: {}{through}  ", name(origin.function), words::effect(comparison, origin))?;
        writeln!(out, "  {}\n", code(&words::path(comparison, origin)))?;
    }
    let rows = rows(report);
    if !rows.is_empty() {
        writeln!(out, "| function | {} |\n| --- |{}", TITLES.join(" | "), " ---: |".repeat(TITLES.len()))?;
        for (cells, function) in rows {
            writeln!(
                out,
                "| {} | {} |",
                code(&clipped(&function.display_name)).replace('|', "\\|"),
                cells.join(" | ")
            )?;
        }
        writeln!(out)?;
    }
    let warnings = comparison.warnings.iter().map(|warning| format!("Warning: {}.", clipped(warning)));
    words::sensitivity(comparison).into_iter().chain(warnings).try_for_each(|line| writeln!(out, "{}\n", plain(&line)))
}
