//! Says what changed between two sides of one or more runs, and whether it is more than noise.

mod comparison;
mod costs;
mod matching;
mod noise;
mod origins;
mod skip;
mod statistics;
#[cfg(test)]
mod tests;
mod total;
mod tree;
mod verdicts;
mod warnings;

use anyhow::{Result, ensure};
pub use comparison::{Change, Comparison, Function, Node, Origin, Per, Verdict};
pub use skip::skip;
pub use total::Gate;

use self::costs::Costs;
use self::matching::Identity;
use self::noise::Noise;
use self::verdicts::Verdicts;
use crate::profile::Profile;
use crate::profile::view::{Options, View};

#[derive(Default)]
pub struct Settings {
    /// `None` picks what suits the profiles.
    pub per: Option<Per>,
    /// The items done in each run of the base, and of the new side.
    pub work: Option<[f64; 2]>,
    pub names: [String; 2],
}

/// Each side must have a profile.
pub fn compare(sides: [&[Profile]; 2], options: &Options, settings: Settings) -> Result<Comparison> {
    let options = Options { lines: false, addresses: false, threads: false, top: None, ..options.clone() };
    let views: Vec<_> = sides.into_iter().flatten().map(|profile| View::new(profile, &options)).collect();
    let runs = sides.map(<[_]>::len);
    let per = settings.work.map(|_| Per::Item).or(settings.per).unwrap_or_else(|| costs::natural_basis(&views));
    costs::check_events(&views, per)?;
    let is_empty = |views: &[View<'_>]| views.iter().all(|view| view.total() == 0);
    ensure!(
        !is_empty(&views[..runs[0]]),
        "the base has no samples, or none that pass the filters; record it for longer"
    );
    ensure!(
        !is_empty(&views[runs[0]..]),
        "the new side has no samples, or none that pass the filters; record it for longer"
    );

    let matched = matching::match_functions(&views, runs[0]);
    let costs = Costs::new(&views, runs[0], &matched, per, settings.work.unwrap_or([1.0; 2]))?;
    let noise = Noise::fit(&costs, took_turns(sides));
    let mut verdicts = Verdicts::new(&costs, &matched.functions, &noise);
    let mut origins = origins::find(&costs, &matched.functions, &noise, &verdicts);
    // The evidence on one of its calls may be clear where that on the whole function is not.
    for origin in origins.iter().filter(|origin| origin.through.is_some()) {
        let total = &mut verdicts.changes[origin.function][1];
        if total.verdict == Verdict::Unclear && total.excess * origin.excess > 0.0 {
            total.verdict = origin.verdict;
        }
    }
    let warnings = warnings::about(&costs, &matched.functions, &noise, sides);

    let (functions, places) = ranked(matched.functions, &verdicts, &origins);
    for origin in &mut origins {
        let indexes = origin.path.iter_mut().chain(&mut origin.through).chain([&mut origin.function]);
        indexes.for_each(|function| *function = places[*function]);
    }
    let excess = origins.iter().map(|origin| origin.excess).sum::<f64>() + 0.0;
    let candidate = functions.first().filter(|_| origins.is_empty() && !noise.is_exact);
    Ok(Comparison {
        event: views[0].event.name.clone(),
        per,
        is_exact: noise.is_exact,
        is_interleaved: noise.is_interleaved,
        runs,
        names: settings.names,
        total: total::change(&costs.whole, &noise, excess, per),
        drift: noise.drift,
        excess,
        smallest_detectable: verdicts.smallest_detectable(&noise),
        runs_to_settle: candidate.and_then(|first| verdicts.runs_to_settle(&noise, &first.own, runs[0].min(runs[1]))),
        tree: tree::build(&costs, &functions, &places, noise.drift),
        functions,
        origins,
        sample_cost: costs.sample_costs[0],
        warnings,
        unit: costs.unit,
        run_totals: costs.whole,
    })
}

/// Whether, by their start times, neither side had more than two runs in a row.
fn took_turns(sides: [&[Profile]; 2]) -> bool {
    let starts = (0..2).flat_map(|side| sides[side].iter().map(move |profile| (profile.run.started_unix_ns, side)));
    let mut starts: Vec<_> = starts.collect();
    starts.sort_unstable();
    sides.iter().all(|side| side.len() >= 3)
        && starts[0].0 != 0
        && starts.chunk_by(|left, right| left.1 == right.1).all(|row| row.len() <= 2)
}

/// The origins, then what is flagged by its self cost, then the rest by the evidence on theirs.
/// Also gives each function's place in that order.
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
                .then_with(|| left_identity.label.cmp(&right_identity.label))
        },
    );
    let functions =
        all.into_iter().enumerate().map(|(place, (index, (Identity { function, label, .. }, &[own, total])))| {
            places[index] = place;
            let module = function.module_name().to_owned();
            Function {
                name: function.name,
                label,
                file: function.file,
                module,
                language: function.language,
                own,
                total,
            }
        });
    (functions.collect(), places)
}
