//! Says what changed between two sides of one or more runs, and whether it is more than noise.

mod comparison;
mod costs;
mod design;
mod drift;
mod gate;
mod matching;
mod noise;
mod origins;
mod skip;
mod slowest;
mod statistics;
#[cfg(test)]
mod tests;
mod total;
mod tree;
mod verdicts;
mod warnings;

use anyhow::{Result, ensure};
pub use comparison::{Change, Comparison, Function, Node, Origin, Per, Verdict};
pub use drift::Evidence;
pub use gate::{Gate, Measure, Outcome};
pub use skip::skip;
pub use slowest::{Activity, Cause, Slowest, compare_slowest};

use self::costs::Costs;
use self::design::Design;
use self::matching::Identity;
use self::noise::Noise;
use self::total::{Clocks, Totals};
use self::verdicts::Verdicts;
use crate::Profile;
use crate::view::{Options, View};

#[derive(Clone, Default)]
pub struct Settings {
    /// `None` picks what suits the profiles.
    pub per: Option<Per>,
    /// The items done in each run of the base, and of the new side.
    pub work: Option<[f64; 2]>,
    pub names: [String; 2],
    /// The view's filters, as the user gave them.
    pub filters: Vec<String>,
    /// The gate's limit, as a fraction of the base.
    pub fail_above: Option<f64>,
    /// How often a growing set of runs may be compared again.
    pub further_looks: u32,
    /// The sides are the usual and the slowest calls of one run, so the machine was the same for both.
    pub is_one_run: bool,
}

/// Each side must have a profile.
pub fn compare(sides: [&[Profile]; 2], options: &Options, settings: Settings) -> Result<Comparison> {
    let options = Options { lines: false, addresses: false, threads: false, top: None, ..options.clone() };
    let (unfiltered, runs) = (options.without_filters(), sides.map(<[_]>::len));
    let views = views_of(sides, &unfiltered);
    let filtered = options.has_filters().then(|| views_of(sides, &options));
    let shown = filtered.as_deref().unwrap_or(&views);
    let per = settings.work.map(|_| Per::Item).or(settings.per).unwrap_or_else(|| costs::natural_basis(&views));
    costs::check_events(&views, per)?;
    for (side, views) in ["the base", "the new side"].into_iter().zip(<[_; 2]>::from(shown.split_at(runs[0]))) {
        let has_samples = views.iter().any(|view| view.total() > 0);
        ensure!(has_samples, "{side} has no samples, or none that pass the filters; record it for longer");
    }

    let (work, looks) = (settings.work.unwrap_or([1.0; 2]), settings.further_looks + 1);
    let factor = |(view, index)| costs::cost_of_weight(view, per, work[usize::from(index >= runs[0])]);
    let factors = views.iter().zip(0..).map(factor).collect::<Result<Vec<_>>>()?;
    let matched = matching::match_functions(&views, runs[0]);
    let design = Design { is_one_run: settings.is_one_run, ..Design::of(views.split_at(runs[0]).into(), per) };
    let costs_of = |views| Costs::new(views, runs[0], &matched, per, &factors);
    // The drift is estimated without the filters, which tend to leave only the functions that changed.
    let all_costs = costs_of(&views);
    let noise = Noise::fit(&all_costs, &design);
    let costs = filtered.as_deref().map_or(all_costs, costs_of);

    let totals = Totals { design: &design, noise: &noise, looks };
    let total = totals.change(&costs.whole);
    let clocks = Clocks::of(views.split_at(runs[0]).into(), per, work).filter(|_| filtered.is_none());
    let elapsed = clocks.as_ref().map(|clocks| totals.elapsed_change(&clocks.elapsed, clocks.slack));
    let least_change = if design.is_one_run { slowest::SMALLEST_SHARE * total.amount() } else { 0.0 };
    let mut verdicts = Verdicts::new(&costs, &matched.functions, &noise, looks, least_change);
    let mut origins = origins::find(&costs, &matched.functions, &noise, &verdicts);
    origins.retain(|origin| origin.change.abs() >= least_change);
    verdicts.agree_with(&total, &origins);
    let warnings = warnings::about(&costs, &matched.functions, &noise, sides);

    let (functions, places) = ranked(matched.functions, &verdicts, &origins);
    for origin in &mut origins {
        let indexes = origin.path.iter_mut().chain(&mut origin.through).chain([&mut origin.function]);
        indexes.for_each(|function| *function = places[*function]);
    }
    let candidate = functions.first().filter(|_| origins.is_empty() && !noise.is_exact);
    let mut comparison = Comparison {
        event: views[0].event.name.clone(),
        per,
        is_exact: noise.is_exact,
        is_interleaved: noise.is_interleaved,
        runs,
        names: settings.names,
        total,
        elapsed,
        waits_more: elapsed.is_some_and(|elapsed| elapsed.verdict == Verdict::Slower)
            && clocks.is_some_and(|clocks| clocks.waits_more()),
        waits: None,
        slowest: None,
        drift: noise.drift,
        filters: settings.filters,
        lacks_unit: !costs::has_unit(views[0].event),
        gate: None,
        smallest_detectable: verdicts.smallest_detectable(&noise),
        runs_to_settle: candidate.and_then(|first| verdicts.runs_to_settle(&noise, &first.own, runs[0].min(runs[1]))),
        tree: tree::build(&costs, &functions, &places, total.verdict),
        functions,
        origins,
        sample_cost: costs.sample_costs[0],
        warnings,
        unit: costs.unit,
    };
    comparison.gate = settings.fail_above.map(|limit| Gate::judge(&comparison, limit));
    Ok(comparison)
}

/// The base's and then the new side's, each in the order of their starts.
fn views_of<'a>(sides: [&'a [Profile]; 2], options: &'a Options) -> Vec<View<'a>> {
    let mut sides = sides.map(Vec::from_iter);
    sides.iter_mut().for_each(|side| side.sort_by_key(|profile| profile.run.started_unix_ns));
    sides.into_iter().flatten().map(|profile| View::new(profile, options)).collect()
}

/// The origins, then what is flagged by its self cost, then the rest by the evidence on theirs.
/// Also gives each function's index in that order.
fn ranked(identities: Vec<Identity>, verdicts: &Verdicts, origins: &[Origin]) -> (Vec<Function>, Vec<usize>) {
    let mut places = vec![0; identities.len()];
    let mut origin_places = vec![usize::MAX; identities.len()];
    origins.iter().enumerate().rev().for_each(|(place, origin)| origin_places[origin.function] = place);
    let mut all: Vec<_> = identities.into_iter().zip(&verdicts.changes).enumerate().collect();
    all.retain(|(_, (_, [_, total]))| total.base + total.new > 0.0);
    let weight = |own: &Change| {
        if own.verdict == Verdict::Unclear {
            (false, own.score.abs() * own.excess.abs().sqrt())
        } else {
            (true, own.excess.abs())
        }
    };
    all.sort_by(
        |(left, (left_identity, [left_own, left_total])), (right, (right_identity, [right_own, right_total]))| {
            (origin_places[*left].cmp(&origin_places[*right]))
                .then(weight(right_own).partial_cmp(&weight(left_own)).unwrap_or(std::cmp::Ordering::Equal))
                .then(right_total.new.total_cmp(&left_total.new))
                .then_with(|| left_identity.display_name.cmp(&right_identity.display_name))
        },
    );
    let functions = all.into_iter().enumerate().map(
        |(place, (index, (Identity { function, display_name, .. }, &[own, total])))| {
            places[index] = place;
            let module = function.mapping.file_name().to_owned();
            Function {
                name: function.name,
                display_name,
                file: function.file,
                module,
                language: function.language,
                own,
                total,
            }
        },
    );
    (functions.collect(), places)
}
