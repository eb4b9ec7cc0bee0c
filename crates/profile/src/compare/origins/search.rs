//! The stacks that no finding has claimed yet, and how parts of them grew.

use std::hash::Hash;

use indexmap::IndexMap;

use crate::compare::matching::Identity;
use crate::compare::noise::Noise;

pub type Stack = (Vec<u32>, [f64; 2]);

/// A function, and which of its stacks are meant.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Blame {
    pub function: u32,
    pub scope: Scope,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Scope {
    Own,
    /// Those in which it calls this function. Library frames between two of the program's own do not count.
    Through(u32),
    All,
}

/// Some stacks' cost on the side where the change makes it lower, and on the other, net of the drift.
#[derive(Clone, Copy)]
pub struct Growth {
    pub low: f64,
    pub high: f64,
    pub error: f64,
    /// As measured, on the base and the new side.
    pub means: [f64; 2],
}

impl Growth {
    pub fn amount(self) -> f64 {
        self.high - self.low
    }

    /// 1 for what was not there at all.
    pub fn part(self) -> f64 {
        self.amount() / self.high.max(f64::MIN_POSITIVE)
    }
}

pub struct Search<'a> {
    pub unclaimed: Vec<&'a Stack>,
    pub functions: &'a [Identity],
    pub noise: &'a Noise,
    pub is_rise: bool,
}

impl<'a> Search<'a> {
    pub fn is_library(&self, function: u32) -> bool {
        self.functions[function as usize].is_library
    }

    /// The function that the one at `at` calls in this stack. What a library calls back is not the library's doing,
    /// so that is the callee if there is one.
    pub fn callee(&self, frames: &[u32], at: usize) -> Option<u32> {
        let below = &frames[at + 1..];
        below.iter().find(|&&function| !self.is_library(function)).or(below.first()).copied()
    }

    /// The depth of the outermost frame by which `blame` covers this stack, if it does.
    pub fn depth_in(&self, blame: Blame, frames: &[u32]) -> Option<usize> {
        let is_meant = |at: usize| match blame.scope {
            Scope::Own => at + 1 == frames.len(),
            Scope::Through(callee) => self.callee(frames, at) == Some(callee),
            Scope::All => true,
        };
        let calls_back = |at: usize| {
            self.is_library(blame.function) && frames[at..].iter().any(|&function| !self.is_library(function))
        };
        (0..frames.len()).find(|&at| frames[at] == blame.function && is_meant(at) && !calls_back(at))
    }

    pub fn covers(&self, blame: Blame, frames: &[u32]) -> bool {
        self.depth_in(blame, frames).is_some()
    }

    pub fn growth_from(&self, means: [f64; 2]) -> Growth {
        let [x, y] = [means[0] * self.noise.drift.ratio, means[1]];
        let [low, high] = if self.is_rise { [x, y] } else { [y, x] };
        Growth { low, high, error: self.noise.error(means), means }
    }

    pub fn sum(&self, parts: impl Iterator<Item = [f64; 2]>) -> Growth {
        self.growth_from(parts.fold([0.0; 2], |sum, means| [sum[0] + means[0], sum[1] + means[1]]))
    }

    pub fn growth(&self, blame: Blame) -> Growth {
        self.sum(self.unclaimed.iter().filter(|stack| self.covers(blame, &stack.0)).map(|stack| stack.1))
    }

    /// The stacks that `blame` covers, by a key of their frames and its depth. The part that grew most is first.
    pub fn split<K: Hash + Eq>(&self, blame: Blame, key: impl Fn(&'a [u32], usize) -> K) -> Vec<(K, Growth)> {
        let mut sums = IndexMap::<K, [f64; 2]>::new();
        for (frames, means) in &self.unclaimed {
            if let Some(at) = self.depth_in(blame, frames) {
                let sum = sums.entry(key(frames, at)).or_default();
                *sum = [sum[0] + means[0], sum[1] + means[1]];
            }
        }
        let mut parts: Vec<_> = sums.into_iter().map(|(key, means)| (key, self.growth_from(means))).collect();
        parts.sort_by(|left, right| right.1.amount().total_cmp(&left.1.amount()));
        parts
    }

    /// The heaviest way from the root to the function.
    pub fn path_to(&self, blame: Blame) -> Vec<usize> {
        let outermost = |frames: &'a [u32], _| frames.split_inclusive(|&function| function == blame.function).next();
        let heaviest = self.split(blame, outermost).first().and_then(|part| part.0).unwrap_or_default();
        heaviest.iter().map(|&function| function as usize).collect()
    }

    pub fn claim(&mut self, blame: Blame) {
        self.unclaimed = self.unclaimed.iter().copied().filter(|stack| !self.covers(blame, &stack.0)).collect();
    }
}
