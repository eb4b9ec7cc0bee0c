//! The table of functions, as text and Markdown have it.

use sampler_profile::compare::{Change, Function, Per, Verdict};

use super::DiffReport;
use super::words::{amount, signed};

const USUAL_TOP: usize = 15;
pub(super) const MOST_FINDINGS: usize = 10;
pub(super) const TITLES: [&str; 9] =
    ["base self", "new self", "change", "95% interval", "verdict", "base total", "new total", "change", "verdict"];

pub(super) fn rows<'a>(report: &DiffReport<'a>) -> Vec<([String; 9], &'a Function)> {
    let comparison = report.comparison;
    let cost = |cost: f64, whole: f64| match comparison.per {
        Per::Share => amount(comparison, cost),
        _ => format!("{} {:>5.1}%", amount(comparison, cost), 100.0 * cost / whole),
    };
    let cells = |change: &Change| {
        let verdict =
            if comparison.is_exact && change.amount() == 0.0 { "same" } else { change.verdict.word(&comparison.unit) };
        let costs = [cost(change.base, comparison.total.base), cost(change.new, comparison.total.new)];
        (costs, signed(comparison, change.amount()), verdict.to_owned())
    };
    let is_of_interest = |function: &&Function| {
        !comparison.is_exact || function.own.verdict != Verdict::Unclear || function.total.verdict != Verdict::Unclear
    };
    let listed = comparison.functions.iter().filter(is_of_interest).take(report.top.unwrap_or(USUAL_TOP));
    let row = |function: &'a Function| {
        let (([base, new], change, verdict), ([base_total, new_total], total_change, total_verdict)) =
            (cells(&function.own), cells(&function.total));
        let [low, high] = function.own.interval.map(|end| signed(comparison, end));
        let interval = if comparison.is_exact {
            "exact".to_owned()
        } else {
            format!("{} to {high}", low.split(' ').next().unwrap_or_default())
        };
        ([base, new, change, interval, verdict, base_total, new_total, total_change, total_verdict], function)
    };
    listed.map(row).collect()
}
