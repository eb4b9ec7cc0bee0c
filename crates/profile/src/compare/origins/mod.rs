//! Traces each flagged change to the function where it starts, and counts it once.
//!
//! Flagged functions are taken from the leaves up. Each claims the stacks that no other has,
//! and passes the blame to its callers where the evidence is that it is only being called more.

mod callers;
mod search;

use self::search::{Blame, Scope, Search};
use super::costs::Costs;
use super::matching::Identity;
use super::noise::Noise;
use super::verdicts::Verdicts;
use super::{Change, Origin, Verdict};

/// The share of a change that counts as most of it.
const MOST: f64 = 0.6;
const MOST_CANDIDATES: usize = 200;
/// The most callers that one function's change is attributed to.
const MOST_CALLERS: usize = 20;

/// The flagged functions with their changes: first for their self cost, then those nearest the leaves.
fn candidates(costs: &Costs, verdicts: &Verdicts) -> Vec<(Blame, Change)> {
    // By function: the sum of its distances from the leaf, weighed by each stack's change, and the weights.
    let mut heights = vec![(0.0, f64::MIN_POSITIVE); verdicts.changes.len()];
    for (frames, [base, new]) in &costs.stacks {
        for (height, &function) in frames.iter().rev().enumerate() {
            let (sum, weight) = (&mut heights[function as usize], (new - base).abs());
            *sum = (sum.0 + weight * (height + 1) as f64, sum.1 + weight);
        }
    }
    let mut found = Vec::new();
    for ([own, total], function) in verdicts.changes.iter().zip(0..) {
        let is_mostly_own = costs.is_exact || total.excess.abs() < 1.25 * own.excess.abs();
        if own.verdict != Verdict::Unclear && (total.verdict == Verdict::Unclear || is_mostly_own) {
            found.push((Blame { function, scope: Scope::Own }, own));
        } else if total.verdict != Verdict::Unclear && !costs.is_exact {
            found.push((Blame { function, scope: Scope::All }, total));
        }
    }
    found.sort_by(|left, right| right.1.excess.abs().total_cmp(&left.1.excess.abs()));
    found.truncate(MOST_CANDIDATES);
    let height = |blame: Blame| match (blame.scope, heights[blame.function as usize]) {
        (Scope::Own, _) => 0.0,
        (_, (sum, weight)) => sum / weight,
    };
    found.sort_by(|left, right| height(left.0).total_cmp(&height(right.0)));
    found.into_iter().map(|(blame, change)| (blame, *change)).collect()
}

pub fn find(costs: &Costs, functions: &[Identity], noise: &Noise, verdicts: &Verdicts) -> Vec<Origin> {
    let mut search = Search { unclaimed: costs.stacks.iter().collect(), functions, noise, is_rise: true };
    let mut origins: Vec<Origin> = Vec::new();
    for (flagged, change) in candidates(costs, verdicts) {
        search.is_rise = change.excess > 0.0;
        for _ in 0..MOST_CALLERS {
            let left = search.growth(flagged);
            let is_mostly_left = left.amount() >= MOST * search.growth_from([change.base, change.new]).amount();
            let stands_alone = is_mostly_left || (left.amount() >= verdicts.floor && left.amount() > 4.0 * left.error);
            let is_known = origins.iter().any(|origin| is_same(origin, flagged, search.is_rise));
            if left.amount() <= 0.0 || !(stands_alone || is_known) {
                break;
            }
            let (mut blame, mut passed) = (flagged, vec![flagged.function]);
            while let Some(caller) =
                search.caller_to_blame(blame, verdicts.floor).filter(|caller| !passed.contains(&caller.function))
            {
                passed.push(caller.function);
                blame = caller;
            }
            add(&mut origins, blame, &search, verdicts);
            search.claim(blame);
        }
    }
    origins.retain(|origin| noise.is_plain(origin.change, origin.excess));
    origins.sort_by(|left, right| right.excess.abs().total_cmp(&left.excess.abs()));
    origins
}

fn is_same(origin: &Origin, blame: Blame, is_rise: bool) -> bool {
    origin.function == blame.function as usize && (origin.excess > 0.0) == is_rise
}

/// A function has one origin for all that rose in it, and one for all that fell.
fn add(origins: &mut Vec<Origin>, blame: Blame, search: &Search<'_>, verdicts: &Verdicts) {
    let growth = search.growth(blame);
    let (amount, change) = (growth.amount(), growth.means[1] - growth.means[0]);
    let excess = if search.is_rise { amount } else { -amount };
    let through = if let Scope::Through(callee) = blame.scope { Some(callee as usize) } else { None };
    if let Some(known) = origins.iter_mut().find(|origin| is_same(origin, blame, search.is_rise)) {
        let both = known.excess.abs() + amount;
        known.through =
            known.through.filter(|_| amount <= (1.0 - MOST) * both).or(through.filter(|_| amount >= MOST * both));
        (known.change, known.excess) = (known.change + change, known.excess + excess);
        known.error = known.error.hypot(growth.error);
    } else if amount > 0.0 {
        let function = blame.function as usize;
        let verdict = match verdicts.changes[function][1].verdict {
            whole @ (Verdict::New | Verdict::Gone) => whole,
            _ if search.is_rise => Verdict::Slower,
            _ => Verdict::Faster,
        };
        let path = search.path_to(blame);
        origins.push(Origin { function, through, path, change, excess, error: growth.error, verdict });
    }
}
