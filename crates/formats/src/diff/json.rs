//! Every figure of a comparison.

use std::io::{self, Write};

use sampler_profile::compare::{Change, Comparison, Function, Origin};
use serde_json::{Value, json};

use super::DiffReport;

fn origins(Comparison { functions, total, origins, .. }: &Comparison) -> Vec<Value> {
    let origin = |origin: &Origin| {
        json!({
            "name": functions[origin.function].name,
            "file": functions[origin.function].file,
            "verdict": origin.verdict,
            "change": origin.change,
            "share": origin.change / total.base,
            "through": origin.through.map(|callee| &functions[callee].name),
            "path": origin.path.iter().map(|&function| &functions[function].name).collect::<Vec<_>>(),
        })
    };
    origins.iter().map(origin).collect()
}

fn overall(change: &Change) -> Value {
    let Change { base, new, interval, verdict, .. } = change;
    json!({"base": base, "new": new, "change": change.amount(), "interval": interval, "verdict": verdict})
}

pub(super) fn write(report: &DiffReport<'_>, out: &mut dyn Write) -> io::Result<()> {
    let comparison = report.comparison;
    let Comparison { functions, total, drift, .. } = comparison;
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
            "change": own.amount(),
            "interval": own.interval,
            "verdict": own.verdict,
            "total_change": inclusive.amount(),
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
        "total": overall(total),
        "elapsed": comparison.elapsed.as_ref().map(overall),
        "filters": comparison.filters,
        "drift": drift.ratio,
        "drift_bound": drift.is_bounded().then_some(drift.bound),
        "drift_evidence": drift.evidence,
        "excess": comparison.found(),
        "smallest_detectable": comparison.smallest_detectable,
        "runs_to_settle": comparison.runs_to_settle,
        "gate": comparison.gate.map(|gate| gate.outcome),
        "warnings": comparison.warnings,
        "origins": origins(comparison),
        "waits": comparison.waits.as_deref().map(origins),
        "slowest": comparison.slowest.as_ref().map(super::slowest::as_json),
        "functions": functions.iter().take(report.top.unwrap_or(usize::MAX)).map(function).collect::<Vec<_>>(),
    });
    serde_json::to_writer_pretty(&mut *out, &document)?;
    writeln!(out)
}
