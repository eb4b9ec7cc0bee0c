//! What a summary of memory adds: which lines keep growing, and how much of the whole the probes explain.

use rustc_hash::FxHashSet;

use super::{Blamed, Blamer, Remark, blame_samples, ranked_lines, weight_of};
use crate::labels::{ALLOCATOR, Allocator};
use crate::view::View;
use crate::{Choice, Role};

/// The bytes a second by which a line's retained memory grows, if it has done so for a while and has not stopped.
pub(super) fn growth(view: &View<'_>, group: &[&Blamed<'_>]) -> Option<f64> {
    const FEWEST_RISES: usize = 4;
    let profile = view.profile;
    let own: FxHashSet<_> = group.iter().map(|sample| sample.index).collect();
    let timeline = profile.timeline.timed_samples.iter().filter(|_| view.event.role == Role::Retained);
    let rises: Vec<_> = timeline.filter(|rise| own.contains(&rise.aggregate)).collect();
    // A window has all that is older than itself at its start.
    let first_ns = rises.first()?.time_ns;
    let later = &rises[rises.partition_point(|rise| rise.time_ns == first_ns)..];
    let (last_ns, end_ns) = (later.last()?.time_ns, (profile.run.duration_seconds * 1e9) as u64);

    let bytes_in = |rises: &[&crate::TimedSample]| rises.iter().map(|rise| rise.weight as f64).sum::<f64>();
    let second_half = &later[later.partition_point(|rise| rise.time_ns <= first_ns.midpoint(last_ns))..];
    let longest_pause_ns = rises.array_windows().map(|[earlier, later]| later.time_ns - earlier.time_ns).max()?;
    let is_long = later.len() + 1 >= FEWEST_RISES && last_ns - first_ns >= end_ns / 4;
    let is_steady = bytes_in(second_half) >= bytes_in(later) / 5.0;
    let goes_on = end_ns.saturating_sub(last_ns) <= (2 * longest_pause_ns).max(end_ns / 5);
    (is_long && is_steady && goes_on).then(|| bytes_in(later) * 1e9 / (last_ns - first_ns) as f64)
}

pub(super) fn arenas(view: &View<'_>, samples: &[&Blamed<'_>]) -> Option<Remark> {
    let label = [(ALLOCATOR.to_owned(), Allocator::PythonArena.name().to_owned())];
    let weight = weight_of(samples.iter().copied().filter(|sample| view.profile.has_labels(sample.aggregate, &label)));
    (weight > weight_of(samples.iter().copied()) / 5).then_some(Remark::Arenas(weight))
}

/// For where much more was held at the peak than is retained.
pub(super) fn peak(view: &View<'_>, blamer: &Blamer<'_>, retained: u64) -> Option<Remark> {
    let event = view.profile.events.iter().position(|event| event.role == Role::Peak)?;
    let samples = blame_samples(view, blamer, &[event as u32]);
    let (bytes, (part, group)) = (weight_of(&samples), ranked_lines(view, samples.iter()).into_iter().next()?);
    (view.event.role == Role::Retained && bytes / 2 > retained).then(|| Remark::Peak {
        bytes,
        line: group[0].blame.line,
        part,
    })
}

pub(super) fn resident(view: &View<'_>) -> Option<Remark> {
    let is_of_all = view.event.role == Role::Retained && !view.options.has_filters();
    view.profile.run.memory?.resident.filter(|_| is_of_all).map(Remark::Resident)
}
