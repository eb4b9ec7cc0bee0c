//! Traces each flagged change to the function where it starts, and counts it once.
//!
//! Flagged functions are taken from the leaves up. Each claims the stacks that no other has,
//! and passes the blame to its caller when the evidence is that it is only being called more.

use rustc_hash::FxHashMap;

use super::costs::Costs;
use super::matching::Identity;
use super::noise::Noise;
use super::verdicts::Verdicts;
use super::{Change, Origin, Verdict};

/// "Most" of a change.
const MOST: f64 = 0.6;
const MOST_CANDIDATES: usize = 200;

type Stack = (Vec<u32>, [f64; 2]);

/// Some stacks' cost on the side where the change makes it lower, and on the other, net of the drift.
#[derive(Clone, Copy)]
struct Growth {
    low: f64,
    high: f64,
    error: f64,
}

impl Growth {
    fn amount(self) -> f64 {
        self.high - self.low
    }

    /// 1 for what was not there at all.
    fn part(self) -> f64 {
        self.amount() / self.high.max(f64::MIN_POSITIVE)
    }
}

struct Search<'a> {
    unclaimed: Vec<&'a Stack>,
    functions: &'a [Identity],
    noise: &'a Noise,
    is_rise: bool,
}

/// A function, and the callee through which its cost changed.
#[derive(Clone, Copy, PartialEq)]
struct Blame {
    function: u32,
    scope: Scope,
}

#[derive(Clone, Copy, PartialEq)]
enum Scope {
    Own,
    Through(u32),
    All,
}

impl Blame {
    fn covers(self, frames: &[u32]) -> bool {
        match self.scope {
            Scope::Own => frames.last() == Some(&self.function),
            Scope::Through(callee) => frames.windows(2).any(|pair| pair == [self.function, callee]),
            Scope::All => frames.contains(&self.function),
        }
    }
}

impl Search<'_> {
    fn grown(&self, [x, y]: [f64; 2]) -> [f64; 2] {
        if self.is_rise { [x * self.noise.drift, y] } else { [y, x * self.noise.drift] }
    }

    fn growth(&self, selects: impl Fn(&[u32]) -> bool) -> Growth {
        let stacks = self.unclaimed.iter().filter(|stack| selects(&stack.0));
        let means = stacks.fold([0.0; 2], |sum, (_, means)| [sum[0] + means[0], sum[1] + means[1]]);
        let [low, high] = self.grown(means);
        Growth { low, high, error: self.noise.error(means) }
    }

    /// Among the keys of the stacks that `blame` covers, the one with the most growth, and that growth.
    fn heaviest<K: Copy + Ord + std::hash::Hash, F: Fn(&'_ Stack, usize) -> Option<K>>(
        &self,
        blame: Blame,
        key: F,
    ) -> Option<(K, f64)> {
        let mut sums = FxHashMap::<K, f64>::default();
        for stack in self.unclaimed.iter().filter(|stack| blame.covers(&stack.0)) {
            let [low, high] = self.grown(stack.1);
            let outermost = stack.0.iter().position(|&function| function == blame.function);
            outermost
                .and_then(|at| key(stack, at))
                .into_iter()
                .for_each(|key| *sums.entry(key).or_default() += high - low);
        }
        sums.into_iter().max_by(|left, right| left.1.total_cmp(&right.1).then(right.0.cmp(&left.0)))
    }

    /// A library is taken to be called more when the whole call into it grew about as this part did.
    fn caller_of_library(&self, blame: Blame, growth: Growth) -> Option<Blame> {
        let is_library = |function: u32| self.functions[function as usize].is_library;
        let entry = |(frames, _): &Stack, at: usize| {
            let caller = frames[..at].iter().rposition(|&function| !is_library(function))?;
            Some((frames[caller], frames[caller + 1]))
        };
        let ((function, callee), amount) = self.heaviest(blame, entry).filter(|_| is_library(blame.function))?;
        let caller = Blame { function, scope: Scope::Through(callee) };
        let is_uniform = self.growth(|frames| caller.covers(frames)).part() >= 0.5 * growth.part();
        (amount >= MOST * growth.amount() && is_uniform).then_some(caller)
    }

    fn caller_to_blame(&self, blame: Blame) -> Option<Blame> {
        let (callee, growth) = (blame.function, self.growth(|frames| blame.covers(frames)));
        if let Some(caller) = self.caller_of_library(blame, growth) {
            return Some(caller);
        }
        let (function, amount) = self.heaviest(blame, |(frames, _), at| frames[..at].last().copied())?;
        if amount < MOST * growth.amount() {
            return None;
        }
        let caller = Blame { function, scope: Scope::Through(callee) };
        let call = self.growth(|frames| caller.covers(frames));
        let rest = self.growth(|frames| frames.contains(&function) && !caller.covers(frames));
        let elsewhere = self.growth(|frames| frames.contains(&callee) && !caller.covers(frames));
        let has_caller_grown_alike = rest.amount() > 3.0 * rest.error
            && call.amount() < MOST * (call.amount() + rest.amount())
            && rest.part() >= 0.5 * call.part();
        let is_call_new = call.part() >= 0.85 && elsewhere.low > 0.0 && elsewhere.part() < 0.5;
        let shortfall = call.part() * elsewhere.high - elsewhere.amount();
        let is_unchanged_elsewhere = elsewhere.low >= 0.25 * call.low
            && elsewhere.part() < call.part() / 3.0
            && shortfall > 3.0 * elsewhere.error;
        if has_caller_grown_alike {
            return Some(Blame { function, scope: Scope::All });
        }
        (is_call_new || is_unchanged_elsewhere).then_some(caller)
    }

    /// The heaviest way from the root to the function, chosen from the function upwards.
    fn path_to(&self, blame: Blame) -> Vec<usize> {
        let mut prefixes = indexmap::IndexMap::<&[u32], f64>::new();
        for (frames, means) in self.unclaimed.iter().filter(|stack| blame.covers(&stack.0)) {
            let ([low, high], at) =
                (self.grown(*means), frames.iter().position(|&function| function == blame.function));
            *prefixes.entry(&frames[..=at.unwrap_or(0)]).or_default() += high - low;
        }
        let heaviest = prefixes.into_iter().max_by(|left, right| left.1.total_cmp(&right.1));
        heaviest.map_or(Vec::new(), |(frames, _)| frames.iter().map(|&function| function as usize).collect())
    }
}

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
    for (mut blame, change) in candidates(costs, verdicts) {
        let excess = change.excess;
        search.is_rise = excess > 0.0;
        let left = search.growth(|frames| blame.covers(frames));
        let is_same =
            |origin: &Origin, blame: Blame| origin.function == blame.function as usize && origin.excess * excess > 0.0;
        let is_mostly_left = left.amount() >= MOST * (change.new - noise.drift * change.base).abs();
        let stands_alone = is_mostly_left || (left.amount() >= verdicts.floor && left.amount() > 4.0 * left.error);
        if left.amount() <= 0.0 || !(stands_alone || origins.iter().any(|origin| is_same(origin, blame))) {
            continue;
        }
        let mut passed = vec![blame.function];
        while let Some(caller) = search.caller_to_blame(blame).filter(|caller| !passed.contains(&caller.function)) {
            passed.push(caller.function);
            blame = caller;
        }
        let (amount, path) = (search.growth(|frames| blame.covers(frames)).amount(), search.path_to(blame));
        search.unclaimed.retain(|stack| !blame.covers(&stack.0));
        let through = if let Scope::Through(callee) = blame.scope { Some(callee as usize) } else { None };
        let function = blame.function as usize;
        if let Some(known) = origins.iter_mut().find(|origin| is_same(origin, blame)) {
            let both = known.excess.abs() + amount;
            known.through =
                known.through.filter(|_| amount <= (1.0 - MOST) * both).or(through.filter(|_| amount >= MOST * both));
            known.excess = both.copysign(excess);
            continue;
        }
        let verdict = match verdicts.changes[function][1].verdict {
            whole @ (Verdict::New | Verdict::Gone) => whole,
            _ if search.is_rise => Verdict::Slower,
            _ => Verdict::Faster,
        };
        origins.push(Origin { function, through, path, excess: amount.copysign(excess), verdict });
    }
    origins.sort_by(|left, right| right.excess.abs().total_cmp(&left.excess.abs()));
    origins
}
