//! Puts every run's cost in one unit, by stack and by function.

use anyhow::{Context, Result, bail, ensure};

use super::Per;
use super::matching::Matched;
use crate::intern::{Interner, intern};
use crate::totals::{calls, totals};
use crate::view::View;
use crate::{Event, Function, Language, Role};

/// Waits are timed and not sampled, so a long one is no noisier than this much time of samples.
const LONGEST_SAMPLE_NS: f64 = 4e6;
/// Likewise, a large block is counted and not sampled.
const LARGEST_SAMPLE_BYTES: f64 = 131_072.0;
/// For costs that are neither samples nor exact counts, such as a tracing profiler's times.
const ASSUMED_SAMPLES: f64 = 10_000.0;

/// For the base and the new side, a cost in each run.
pub type Series = [Vec<f64>; 2];

pub struct Costs {
    pub unit: String,
    pub is_exact: bool,
    /// Each stack's functions, root first, and its mean cost on each side.
    pub stacks: Vec<(Vec<u32>, [f64; 2])>,
    /// By function.
    pub own: Vec<Series>,
    pub total: Vec<Series>,
    pub whole: Series,
    /// On each side, the cost that one sample stands for.
    pub sample_costs: [f64; 2],
}

pub fn is_page_fault(function: &Function) -> bool {
    function.language == Language::Kernel && function.name.ends_with("page_fault")
}

pub fn has_unit(event: &Event) -> bool {
    !Event::UNKNOWN_UNITS.contains(&event.unit.as_str())
}

/// What is compared unless the user says otherwise.
pub fn natural_basis(views: &[View<'_>]) -> Per {
    let runs = || views.iter().map(|view| &view.profile.run);
    if views.iter().any(|view| has_unit(view.event)) && !views.iter().all(|view| has_unit(view.event)) {
        Per::Share
    } else if views.iter().all(|view| view.event.role == Role::Peak) {
        Per::Run
    } else if runs().all(|run| run.region_entries().is_some()) {
        // A region that keeps a CPU busy costs the same in each second, however much slower it gets.
        Per::Entry
    } else if runs().any(|run| !run.is_whole_command) && runs().all(|run| run.sampled_seconds() > 0.0) {
        Per::Second
    } else {
        Per::Run
    }
}

pub fn check_events(views: &[View<'_>], per: Per) -> Result<()> {
    let mut known = views.iter().map(|view| view.event).filter(|event| has_unit(event));
    let Some(first) = known.next() else { return Ok(()) };
    let is_same = |event: &&Event| {
        event.unit == first.unit
            && (event.is_called(&first.name) || (event.role, first.role) == (Role::CpuTime, Role::CpuTime))
    };
    if let Some(other) = known.find(|event| !is_same(event)) {
        bail!(
            "these are different events: {} and {}; record both sides with one, or pick one that both have with --show",
            first.name,
            other.name
        );
    }
    ensure!(
        per == Per::Share || views.iter().all(|view| has_unit(view.event)),
        "folded stacks do not say what their counts are, so beside a recording only shares can be compared; give --per share"
    );
    Ok(())
}

impl Costs {
    /// For each function, the part of its self and of its total cost that is in stacks with a marked function, on
    /// each side.
    pub fn in_stacks_with(&self, is_marked: &[bool]) -> Vec<[[f64; 2]; 2]> {
        let mut parts = vec![[[0.0; 2]; 2]; is_marked.len()];
        for (frames, means) in
            self.stacks.iter().filter(|stack| stack.0.iter().any(|&function| is_marked[function as usize]))
        {
            let anywhere = Interner::from_iter(frames).into_iter().map(|function| (function, 1));
            for (&function, kind) in frames.last().map(|leaf| (leaf, 0)).into_iter().chain(anywhere) {
                parts[function as usize][kind].iter_mut().zip(means).for_each(|(part, mean)| *part += mean);
            }
        }
        parts
    }

    /// The first `base_runs` views are the base. `factors` has each one's [`cost_of_weight`].
    pub fn new(views: &[View<'_>], base_runs: usize, matched: &Matched, per: Per, factors: &[f64]) -> Self {
        let runs = [base_runs, views.len() - base_runs];
        let empty = runs.map(|count| vec![0.0; count]);
        let event = views[0].event;
        let unit = match (per, event.unit.as_str()) {
            (Per::Share, _) => "percent",
            (_, Event::NANOSECONDS) => "seconds",
            (_, unit) if unit == Event::COUNT || !has_unit(event) => {
                if event.role == Role::Instructions {
                    "instructions"
                } else {
                    &event.name
                }
            }
            (_, unit) => unit,
        };
        let mut costs = Self {
            unit: unit.to_owned(),
            is_exact: true,
            stacks: Vec::new(),
            own: vec![empty.clone(); matched.functions.len()],
            total: vec![empty.clone(); matched.functions.len()],
            whole: empty,
            sample_costs: [0.0; 2],
        };
        let (mut stacks, mut means) = (Interner::<Vec<u32>>::default(), Vec::new());
        for (index, (view, ids)) in views.iter().zip(&matched.ids).enumerate() {
            let (side, run) = if index < base_runs { (0, index) } else { (1, index - base_runs) };
            let factor = factors[index];
            let (value_cost, mut counted_in) = (factor * view.weight_of_one, vec![usize::MAX; matched.functions.len()]);
            for (number, (stack, &value)) in view.stacks.iter().enumerate() {
                let (cost, mut frames) = (
                    value as f64 * value_cost,
                    Vec::from_iter(stack.frames.iter().map(|frame| ids[frame.function as usize])),
                );
                frames.dedup();
                for &function in frames
                    .iter()
                    .filter(|&&function| std::mem::replace(&mut counted_in[function as usize], number) != number)
                {
                    costs.total[function as usize][side][run] += cost;
                }
                frames.last().into_iter().for_each(|&leaf| costs.own[leaf as usize][side][run] += cost);
                let stack = intern(&mut stacks, &frames[..]) as usize;
                means.resize(stacks.len(), [0.0; 2]);
                means[stack][side] += cost / runs[side] as f64;
            }
            if view.profile.call_graph.is_some() {
                // A call graph's stacks are estimated, but its totals are exact, so those are used.
                for (series, total) in costs.total.iter_mut().zip(exact_totals(view, ids, matched.functions.len())) {
                    series[side][run] = total as f64 * value_cost;
                }
            }
            costs.whole[side][run] = view.total() as f64 * value_cost;
            let sample_weight = weight_of_a_sample(view);
            costs.is_exact &= sample_weight.is_none();
            costs.sample_costs[side] += factor * sample_weight.unwrap_or(1.0) / runs[side] as f64;
        }
        costs.stacks = stacks.into_iter().zip(means).collect();
        costs
    }
}

/// By matched function. Several of a run's own may be one, as `f` and the `f.part.0` that it calls are.
fn exact_totals(view: &View<'_>, ids: &[u32], functions: usize) -> Vec<u64> {
    let id = |function: u32| ids[function as usize] as usize;
    let (mut sums, mut largest) = (vec![0u64; functions], vec![0; functions]);
    for row in totals(view) {
        let at = id(row.function());
        (sums[at], largest[at]) = (sums[at].saturating_add(row.total), largest[at].max(row.total));
    }
    for call in calls(view, |caller, callee| caller != callee && id(caller) == id(callee)) {
        let at = id(call.callee);
        // Where the pieces call each other back, their calls add up to more than was counted twice.
        sums[at] = sums[at].saturating_sub(call.value).max(largest[at]);
    }
    sums
}

/// `work` is for [`Per::Item`].
pub fn cost_of_weight(view: &View<'_>, per: Per, work: f64) -> Result<f64> {
    let thousandths = Event::UNKNOWN_UNITS.iter().position(|unit| *unit == view.event.unit).unwrap_or(0);
    let in_unit = if view.event.is_time() { 1e-9 } else { 1e-3_f64.powi(thousandths as i32) };
    let seconds = view.profile.run.sampled_seconds();
    ensure!(
        per != Per::Second || seconds > 0.0,
        "a profile does not say how long it lasted; give --per run or --per share"
    );
    Ok(match per {
        Per::Run => in_unit,
        Per::Second => in_unit / seconds,
        Per::Entry => {
            let entries = view.profile.run.region_entries();
            in_unit
                / entries.context("a profile does not count entries into regions; give --per second or --per run")?
                    as f64
        }
        Per::Item => in_unit / work,
        Per::Share => 100.0 / (view.total().max(1) as f64 * view.weight_of_one.max(f64::MIN_POSITIVE)),
    })
}

/// `None` for exact counts.
fn weight_of_a_sample(view: &View<'_>) -> Option<f64> {
    let aggregates = view.profile.aggregates.iter().filter(|aggregate| view.is_of_event(aggregate));
    let (samples, weight) = aggregates
        .fold((0.0, 0.0), |sum, aggregate| (sum.0 + aggregate.samples as f64, sum.1 + aggregate.weight as f64));
    match (samples > 0.0, view.event.role) {
        (true, role) if role.is_elapsed() => Some((weight / samples).min(LONGEST_SAMPLE_NS)),
        (true, role) if role.is_memory() => Some((weight / samples).min(LARGEST_SAMPLE_BYTES)),
        // Counts in a folded file may be microseconds or bytes, and then they are far from independent.
        (true, _) if !has_unit(view.event) => Some((weight / samples).max(weight / (100.0 * ASSUMED_SAMPLES))),
        (true, _) => Some(weight / samples),
        (false, _) if view.event.unit == Event::COUNT && weight > 0.0 => None,
        (false, _) => Some(weight / ASSUMED_SAMPLES),
    }
}
