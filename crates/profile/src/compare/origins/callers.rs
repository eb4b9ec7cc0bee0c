//! Decides whether a function is only being called more, so that its caller is to blame.

use super::MOST;
use super::search::{Blame, Growth, Scope, Search};

/// A caller with less than [`MOST`] of a change must have at least this part of it.
const SMALLEST_PIECE: f64 = 0.05;

impl Search<'_> {
    /// `floor` is the smallest change that is worth a finding.
    pub fn caller_to_blame(&self, blame: Blame, floor: f64) -> Option<Blame> {
        let growth = self.growth(blame);
        let stands_out = |piece: Growth| {
            let least = floor.max(SMALLEST_PIECE * growth.amount()).max(4.0 * piece.error);
            piece.amount() >= MOST * growth.amount() || piece.amount() >= least
        };
        let heaviest = |to_own_code: bool| {
            let (call, piece) = *self.split(blame, |frames, at| self.call_at(frames, at, to_own_code)).first()?;
            call.filter(|&call| stands_out(piece) && self.has_moved(call.function))
        };
        // A library is taken to be called more when the whole call into it grew about as this part did.
        let of_library = self.is_library(blame.function).then(|| heaviest(true)).flatten();
        if let Some(call) = of_library.filter(|&call| self.growth(call).part() >= 0.5 * growth.part()) {
            return Some(call);
        }
        let call = heaviest(!self.is_library(blame.function))?;
        let (whole, call_growth) = (Blame { scope: Scope::All, ..call }, self.growth(call));
        if self.has_grown_alike(call, call_growth) {
            return Some(whole);
        }
        self.is_particular_to(call, call_growth, blame.function).then_some(call)
    }

    /// The call that leads to the frame at `at`: the nearest one, or the nearest from the program's own code.
    fn call_at(&self, frames: &[u32], at: usize, from_own_code: bool) -> Option<Blame> {
        let caller = frames[..at].iter().rposition(|&function| !(from_own_code && self.is_library(function)))?;
        Some(Blame { function: frames[caller], scope: Scope::Through(self.callee(frames, caller)?) })
    }

    /// Whether its measured cost moved in the change's direction. A function that got no costlier is never called
    /// slower.
    fn has_moved(&self, function: u32) -> bool {
        let [base, new] = self.growth(Blame { function, scope: Scope::All }).means;
        (new > base) == self.is_rise
    }

    /// Whether the rest of the caller grew as this call did. A dispatcher's own code stays the same, and so do
    /// the handlers that did not change.
    fn has_grown_alike(&self, call: Blame, growth: Growth) -> bool {
        let mut others = self.split(Blame { scope: Scope::All, ..call }, |frames, at| self.callee(frames, at));
        others.retain(|(callee, _)| callee.map(Scope::Through) != Some(call.scope));
        let is_alike = |part: Growth| part.amount() > 3.0 * part.error && part.part() >= 0.5 * growth.part();
        let rest = self.sum(others.iter().map(|other| other.1.means));
        let is_own_alike = others.iter().any(|&(callee, part)| callee.is_none() && is_alike(part));
        let has_unchanged_part = self.stayed_behind(others.iter().map(|other| other.1), growth).is_some();
        is_alike(rest)
            && growth.amount() < MOST * (growth.amount() + rest.amount())
            && (is_own_alike || !has_unchanged_part)
    }

    /// Whether the call is new and the callee is not, or the callee stayed the same under other callers.
    fn is_particular_to(&self, call: Blame, growth: Growth, callee: u32) -> bool {
        let caller_of = |frames, at| self.call_at(frames, at, !self.is_library(callee));
        let mut others = self.split(Blame { function: callee, scope: Scope::All }, caller_of);
        others.retain(|other| other.0 != Some(call));
        let elsewhere = self.sum(others.iter().map(|other| other.1.means));
        let is_call_new = growth.part() >= 0.85 && elsewhere.low > 0.0 && elsewhere.part() < 0.5;
        let unchanged = self.stayed_behind(others.iter().map(|other| other.1), growth);
        is_call_new || unchanged.is_some_and(|unchanged| unchanged.low >= 0.25 * growth.low.max(elsewhere.low))
    }

    /// The sum of the parts that grew far less than `growth` did, if that is beyond noise.
    fn stayed_behind(&self, parts: impl Iterator<Item = Growth>, growth: Growth) -> Option<Growth> {
        // Among many small parts, some stay behind by chance. So those count together, however each moved.
        let (large, small): (Vec<_>, Vec<_>) =
            parts.partition(|part| growth.part() * part.high.max(part.low) > part.error);
        let parts = large.into_iter().chain([self.sum(small.iter().map(|part| part.means))]);
        let behind = self.sum(parts.filter(|part| part.part() < growth.part() / 3.0).map(|part| part.means));
        let shortfall = growth.part() * behind.high - behind.amount();
        (shortfall > 3.0 * behind.error && behind.low > 0.0).then_some(behind)
    }
}
