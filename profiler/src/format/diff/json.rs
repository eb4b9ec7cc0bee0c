//! Every figure of a comparison.

use std::io::{self, Write};

use serde_json::json;

use super::DiffReport;
use crate::compare::{Function, Origin};

pub(super) fn write(report: &DiffReport<'_>, out: &mut dyn Write) -> io::Result<()> {
    let comparison = report.comparison;
    let (functions, total) = (&comparison.functions, &comparison.total);
    let origin = |origin: &Origin| {
        json!({
            "name": functions[origin.function].name,
            "file": functions[origin.function].file,
            "verdict": origin.verdict,
            "change": origin.excess,
            "share": origin.excess / total.base,
            "through": origin.through.map(|callee| &functions[callee].name),
            "path": origin.path.iter().map(|&function| &functions[function].name).collect::<Vec<_>>(),
        })
    };
    let function = |Function { name, file, module, own, total: inclusive, .. }: &Function| {
        json!({
            "name": name,
            "file": file,
            "module": module,
            "base_self": own.base,
            "new_self": own.new,
            "base_total": inclusive.base,
            "new_total": inclusive.new,
            "base_self_share": own.base / total.base,
            "new_self_share": own.new / total.new,
            "base_total_share": inclusive.base / total.base,
            "new_total_share": inclusive.new / total.new,
            "change": own.excess,
            "interval": own.interval,
            "verdict": own.verdict,
            "total_change": inclusive.excess,
            "total_interval": inclusive.interval,
            "total_verdict": inclusive.verdict,
        })
    };
    let document = json!({
        "event": comparison.event,
        "unit": comparison.unit,
        "per": comparison.per,
        "exact": comparison.is_exact,
        "interleaved": comparison.is_interleaved,
        "runs": comparison.runs,
        "total": {"base": total.base, "new": total.new, "change": total.excess, "interval": total.interval, "verdict": total.verdict},
        "drift": comparison.drift,
        "excess": comparison.excess,
        "smallest_detectable": comparison.smallest_detectable,
        "runs_to_settle": comparison.runs_to_settle,
        "gate": report.gate.map(|(_, outcome)| outcome),
        "warnings": comparison.warnings,
        "origins": comparison.origins.iter().map(origin).collect::<Vec<_>>(),
        "functions": functions.iter().take(report.top.unwrap_or(usize::MAX)).map(function).collect::<Vec<_>>(),
    });
    serde_json::to_writer_pretty(&mut *out, &document)?;
    writeln!(out)
}
