//! The sentences that every format of a comparison shares. Names in them are printable.

use sampler_profile::Event;
use sampler_profile::compare::{Change, Comparison, Evidence, Gate, Measure, Origin, Outcome, Per, Verdict};

use super::slowest;
use crate::display_names::clipped;
use crate::text::{counted, printable};

/// A cost with its unit, where that is short. All of one comparison's are on one scale.
pub fn amount(comparison: &Comparison, cost: f64) -> String {
    amount_in(&comparison.unit, &comparison.total, comparison.is_exact, cost)
}

fn amount_in(unit: &str, whole: &Change, is_exact: bool, cost: f64) -> String {
    let whole = whole.base.max(whole.new);
    let (scale, suffix) = match unit {
        "percent" => return format!("{cost:.1}%"),
        "bytes" => [(1_073_741_824.0, " GiB"), (1_048_576.0, " MiB"), (1024.0, " KiB")]
            .into_iter()
            .find(|unit| whole >= 10.0 * unit.0)
            .unwrap_or((1.0, " B")),
        "seconds" => [(1.0, " s"), (1e-3, " ms"), (1e-6, " µs")]
            .into_iter()
            .find(|unit| whole >= 100.0 * unit.0)
            .unwrap_or((1e-9, " ns")),
        _ if is_exact && cost.fract() == 0.0 => return format!("{cost}"),
        _ if is_exact => (1.0, ""),
        _ => [(1e9, " G"), (1e6, " M"), (1e3, " k")]
            .into_iter()
            .find(|unit| whole >= 100.0 * unit.0)
            .unwrap_or((1.0, "")),
    };
    let decimals = (3.0 - (whole / scale).log10().floor()).clamp(0.0, 9.0) as usize;
    format!("{:.decimals$}{suffix}", cost / scale)
}

pub fn signed(comparison: &Comparison, change: f64) -> String {
    let size = amount(comparison, change.abs());
    let is_zero = !size.contains(|character: char| ('1'..='9').contains(&character));
    format!(
        "{}{size}",
        if is_zero {
            ""
        } else if change < 0.0 {
            "-"
        } else {
            "+"
        }
    )
}

/// Of the base total.
fn percent(comparison: &Comparison, change: f64) -> String {
    fraction(comparison, change / comparison.total.base)
}

fn fraction(comparison: &Comparison, fraction: f64) -> String {
    let percent = 100.0 * fraction + 0.0;
    if comparison.is_exact { format!("{percent:+.3}%") } else { format!("{percent:+.1}%") }
}

/// The first says what matters most: the elapsed time if only that grew, and otherwise the total.
pub fn headlines(comparison: &Comparison) -> Vec<String> {
    let Comparison { total, elapsed, .. } = comparison;
    if let Some(calls) = &comparison.slowest {
        return vec![slowest::headline(comparison, calls)];
    }
    let findings = match comparison.origins.len() {
        0 if comparison.is_exact => "no function changed".to_owned(),
        0 => "no function changed beyond noise".to_owned(),
        number => {
            format!("{} of {} in all", counted(number as u64, "finding"), percent(comparison, comparison.found()))
        }
    };
    if comparison.per == Per::Share {
        return vec![format!("Shares alone, so the overall change is not known: {findings}")];
    }
    let elapsed_leads =
        elapsed.is_some_and(|elapsed| elapsed.verdict == Verdict::Slower) && total.verdict != Verdict::Slower;
    let what = if elapsed_leads { format!("in {}", clipped(&comparison.event)) } else { "overall".to_owned() };
    let mut lines = vec![format!("{}; {findings}", summary(comparison, total, &what, &comparison.unit))];
    lines.extend(elapsed.map(|elapsed| summary(comparison, &elapsed, "in elapsed time", "seconds")));
    lines.rotate_left(usize::from(elapsed_leads));
    lines
}

fn summary(comparison: &Comparison, change: &Change, what: &str, unit: &str) -> String {
    let [measured, low, high] = [change.amount(), change.interval[0], change.interval[1]]
        .map(|amount| fraction(comparison, amount / change.base));
    let interval = if comparison.is_exact { String::new() } else { format!(" ({low} to {high})") };
    let start = match change.verdict {
        Verdict::Slower if unit == Event::BYTES => "Larger",
        Verdict::Faster if unit == Event::BYTES => "Smaller",
        Verdict::Slower => "Slower",
        Verdict::Faster => "Faster",
        _ if comparison.is_exact => "Same",
        _ => "Unclear",
    };
    let [base, new] = [change.base, change.new].map(|cost| amount_in(unit, change, comparison.is_exact, cost));
    format!("{start} {what}: {measured}{interval}, from {base} to {new}")
}

/// What kind of time was added: what the slowest calls did, the waits that grew, or how to find those.
pub fn causes(comparison: &Comparison) -> Vec<String> {
    if let Some(calls) = &comparison.slowest {
        return slowest::causes(comparison, calls);
    }
    let Some(waits) = &comparison.waits else {
        let is_unexplained = comparison.waits_more && comparison.origins.iter().all(|origin| origin.change < 0.0);
        let advice = "The added time is spent waiting. Record both sides with --mode wall to see where.";
        return is_unexplained.then(|| advice.to_owned()).into_iter().collect();
    };
    let grown = waits.origins.iter().filter(|origin| origin.change > 0.0).take(3);
    let lines: Vec<_> = grown.map(|origin| format!("Waits longer: {}", finding(waits, origin))).collect();
    if lines.is_empty() {
        vec!["The added time is spent waiting, but further runs showed no one wait.".to_owned()]
    } else {
        lines
    }
}

pub(super) fn filters(comparison: &Comparison) -> Option<String> {
    (!comparison.filters.is_empty()).then(|| format!("Filtered by {}.", printable(&comparison.filters.join(" "))))
}

fn drift(comparison: &Comparison) -> Option<String> {
    let (drift, moved) = (&comparison.drift, 100.0 * (comparison.drift.ratio - 1.0));
    let evidence = match drift.evidence {
        Evidence::Unbounded if moved.abs() < 0.5 => return None,
        Evidence::Unbounded => {
            return Some(format!(
                "The typical function moved by {moved:+.1}%, and the verdicts take that as no change."
            ));
        }
        Evidence::Interleaving | Evidence::Repeats => "going by the spread of the runs",
        Evidence::Instructions => "going by the counts of instructions",
        Evidence::StatedLimit => "which is assumed with under three runs a side",
    };
    let [low, high] = drift.bound.map(|end| 100.0 * (end - 1.0));
    let bound = format!("{low:+.0}% to {high:+.0}%, {evidence}");
    if drift.witness_share == 0.0 {
        Some(format!("The machine may account for {bound}."))
    } else {
        (moved.abs() >= 0.5)
            .then(|| format!("The verdicts allow for a drift of {moved:+.1}%; the machine may account for {bound}."))
    }
}

pub fn basis(comparison: &Comparison) -> String {
    if comparison.slowest.is_some() {
        let sides =
            "Times are for each call. The base is the others, and the new side is the slowest tenth.".to_owned();
        return [Some(sides), filters(comparison)].into_iter().flatten().collect::<Vec<_>>().join(" ");
    }
    let per = match comparison.per {
        Per::Run => "for whole runs",
        Per::Second => "for each second sampled (if the load was as much as it could take, give --work)",
        Per::Entry => "for each entry into a region",
        Per::Share => "as shares",
        Per::Item => "for each item of work",
    };
    let [base, new] = comparison.runs;
    let kind = if comparison.is_exact {
        ", exact counts"
    } else if comparison.is_interleaved {
        ", interleaved"
    } else {
        ""
    };
    let compared =
        format!("Compared {} {per}: {} against {new}{kind}.", clipped(&comparison.event), counted(base as u64, "run"));
    let no_unit = (comparison.lacks_unit && comparison.per == Per::Run)
        .then(|| "Folded stacks have no duration; if the runs differ in length or rate, give --per share.".to_owned());
    [Some(compared), filters(comparison), no_unit, drift(comparison)]
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join(" ")
}

pub fn sensitivity(comparison: &Comparison) -> Vec<String> {
    if comparison.is_exact || comparison.slowest.is_some() {
        return Vec::new();
    }
    let fraction = comparison.smallest_detectable;
    let smallest = format!(
        "These runs could show a change of {:.1}% of the total, in a function that has a tenth of it ({:.0}% {}).",
        100.0 * fraction,
        1000.0 * fraction,
        Verdict::Slower.word(&comparison.unit)
    );
    let settle = comparison.runs_to_settle.zip(comparison.functions.first()).map(|(runs, first)| {
        let more =
            runs.saturating_sub(if comparison.is_interleaved { comparison.runs[0].min(comparison.runs[1]) } else { 0 });
        format!(
            "{} a side, interleaved as `sampler bench` does, would settle {}.",
            counted(more as u64, "more run"),
            clipped(&first.display_name)
        )
    });
    let nothing = (comparison.origins.is_empty() && settle.is_none())
        .then(|| "No candidate is large enough for more runs to settle.".to_owned());
    [Some(smallest), settle, nothing].into_iter().flatten().collect()
}

/// What follows the origin's name.
pub(super) fn effect(comparison: &Comparison, origin: &Origin) -> String {
    format!("{}, {}", origin.verdict.word(&comparison.unit), size_of(comparison, origin))
}

fn size_of(comparison: &Comparison, origin: &Origin) -> String {
    let share = match comparison.slowest {
        Some(_) => slowest::share(comparison, origin.change),
        None => format!("{} of the total", percent(comparison, origin.change)),
    };
    if comparison.per == Per::Share { share } else { format!("{} ({share})", signed(comparison, origin.change)) }
}

pub fn finding(comparison: &Comparison, origin: &Origin) -> String {
    let name = |function: usize| clipped(&comparison.functions[function].display_name);
    let through = origin.through.map(|callee| format!(", in its calls of {}", name(callee))).unwrap_or_default();
    format!("{}: {}{through}", name(origin.function), effect(comparison, origin))
}

/// The last functions on the way to an origin.
pub(super) fn path(comparison: &Comparison, origin: &Origin) -> String {
    const SHOWN: usize = 6;
    let (skipped, shown) = origin.path.split_at(origin.path.len().saturating_sub(SHOWN));
    let names = shown.iter().map(|&function| clipped(&comparison.functions[function].display_name));
    (!skipped.is_empty()).then(|| "...".to_owned()).into_iter().chain(names).collect::<Vec<_>>().join(" > ")
}

pub fn gate(comparison: &Comparison) -> Option<String> {
    let Gate { limit, outcome, measure, change, at_most, is_settled } = comparison.gate?;
    let (limit, change) = ((limit * 1e8).round() / 1e6, fraction(comparison, change));
    let measure = match measure {
        Measure::Total => "the total",
        Measure::Elapsed => "the elapsed time",
        Measure::Findings if comparison.drift.is_bounded() => "the findings' sum",
        Measure::Findings => "the findings' sum for the same work",
    };
    Some(match outcome {
        Outcome::Failed => format!("Gate failed: {measure} is {change}, above {limit}%."),
        Outcome::Inconclusive => {
            format!(
                "Gate inconclusive: {measure} is {change}, above {limit}%, and these runs cannot tell that from noise."
            )
        }
        Outcome::Passed if is_settled => format!("Gate passed: no regression above {limit}%."),
        Outcome::Passed => format!(
            "Gate passed: the measured change is at most {limit}%, though these runs cannot rule out {}.",
            fraction(comparison, at_most)
        ),
    })
}
