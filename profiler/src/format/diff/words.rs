//! The sentences that every format of a comparison shares. Names in them are printable.

use crate::compare::{Comparison, Gate, Origin, Per, Verdict};
use crate::format::labels::clipped;
use crate::format::text::counted;

impl Verdict {
    pub fn word(self) -> &'static str {
        match self {
            Self::Slower => "slower",
            Self::Faster => "faster",
            Self::New => "new",
            Self::Gone => "gone",
            Self::Unclear => "unclear",
        }
    }
}

/// A cost with its unit, where that is short. All of one comparison's are on one scale.
pub fn amount(comparison: &Comparison, cost: f64) -> String {
    let whole = comparison.total.base.max(comparison.total.new);
    let (scale, suffix) = match comparison.unit.as_str() {
        "percent" => return format!("{cost:.1}%"),
        "seconds" => [(1.0, " s"), (1e-3, " ms"), (1e-6, " µs")]
            .into_iter()
            .find(|unit| whole >= 100.0 * unit.0)
            .unwrap_or((1e-9, " ns")),
        _ if comparison.is_exact && cost.fract() == 0.0 => return format!("{cost}"),
        _ if comparison.is_exact => (1.0, ""),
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
    let percent = 100.0 * change / comparison.total.base + 0.0;
    if comparison.is_exact { format!("{percent:+.3}%") } else { format!("{percent:+.1}%") }
}

pub fn headline(comparison: &Comparison) -> String {
    let total = &comparison.total;
    let findings = match comparison.origins.len() {
        0 if comparison.is_exact => "no function changed".to_owned(),
        0 => "no function changed beyond noise".to_owned(),
        number => format!("{} of {} in all", counted(number as u64, "finding"), percent(comparison, comparison.excess)),
    };
    if comparison.per == Per::Share {
        return format!("Shares alone, so the overall change is not known: {findings}");
    }
    let [low, high] = total.interval.map(|end| percent(comparison, end));
    let interval = if comparison.is_exact { String::new() } else { format!(" ({low} to {high})") };
    let start = match total.verdict {
        Verdict::Slower => "Slower",
        Verdict::Faster => "Faster",
        _ if comparison.is_exact => "Same",
        _ => "Unclear",
    };
    let [base, new] = [total.base, total.new].map(|cost| amount(comparison, cost));
    format!("{start} overall: {}{interval}, from {base} to {new}; {findings}", percent(comparison, total.excess))
}

/// Whether the drift is large enough to speak of.
pub fn has_drift(comparison: &Comparison) -> bool {
    (comparison.drift - 1.0).abs() >= 0.005
}

pub fn basis(comparison: &Comparison) -> String {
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
    let mut text =
        format!("Compared {} {per}: {} against {new}{kind}.", clipped(&comparison.event), counted(base as u64, "run"));
    if has_drift(comparison) {
        let cause =
            if comparison.per == Per::Share { "" } else { ", which may be the machine or a change to everything" };
        text += &format!(
            " The typical function moved by {:+.1}%{cause}. Changes are given net of that.",
            100.0 * (comparison.drift - 1.0)
        );
    }
    text
}

pub fn sensitivity(comparison: &Comparison) -> Vec<String> {
    if comparison.is_exact {
        return Vec::new();
    }
    let fraction = comparison.smallest_detectable;
    let smallest = format!(
        "These runs could show a change of {:.1}% of the total, in a function that has a tenth of it ({:.0}% slower).",
        100.0 * fraction,
        1000.0 * fraction
    );
    let settle = comparison.runs_to_settle.zip(comparison.functions.first()).map(|(runs, first)| {
        let more =
            runs.saturating_sub(if comparison.is_interleaved { comparison.runs[0].min(comparison.runs[1]) } else { 0 });
        format!(
            "{} a side, interleaved as `sampler bench` does, would settle {}.",
            counted(more as u64, "more run"),
            clipped(&first.label)
        )
    });
    let nothing = (comparison.origins.is_empty() && settle.is_none())
        .then(|| "No candidate is large enough for more runs to settle.".to_owned());
    [Some(smallest), settle, nothing].into_iter().flatten().collect()
}

/// What follows the origin's name.
pub(super) fn effect(comparison: &Comparison, origin: &Origin) -> String {
    format!("{}, {}", origin.verdict.word(), size_of(comparison, origin))
}

fn size_of(comparison: &Comparison, origin: &Origin) -> String {
    let share = format!("{} of the total", percent(comparison, origin.excess));
    if comparison.per == Per::Share { share } else { format!("{} ({share})", signed(comparison, origin.excess)) }
}

pub fn finding(comparison: &Comparison, origin: &Origin) -> String {
    let label = |function: usize| clipped(&comparison.functions[function].label);
    let through = origin.through.map(|callee| format!(", in its calls of {}", label(callee))).unwrap_or_default();
    format!("{}: {}{through}", label(origin.function), effect(comparison, origin))
}

/// The last functions on the way to an origin.
pub(super) fn path(comparison: &Comparison, origin: &Origin) -> String {
    const SHOWN: usize = 6;
    let (skipped, shown) = origin.path.split_at(origin.path.len().saturating_sub(SHOWN));
    let labels = shown.iter().map(|&function| clipped(&comparison.functions[function].label));
    (!skipped.is_empty()).then(|| "...".to_owned()).into_iter().chain(labels).collect::<Vec<_>>().join(" > ")
}

pub(super) fn gate((limit, outcome): (f64, Gate)) -> String {
    let limit = (limit * 1e8).round() / 1e6;
    match outcome {
        Gate::Failed => format!("Gate failed: the regression is above {limit}%."),
        Gate::Inconclusive => format!("Gate inconclusive: a regression above {limit}% is neither shown nor ruled out."),
        Gate::Passed => format!("Gate passed: no regression above {limit}%."),
    }
}
