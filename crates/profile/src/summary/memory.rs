//! What a summary of memory adds: which lines keep growing, and how much of the whole the probes explain.

use rustc_hash::FxHashSet;

use super::{Blamed, Blamer, MOST_GROWING_PLACES, Remark, blame_samples, ranked_lines, weight_of};
use crate::labels::{ALLOCATOR, Allocator};
use crate::view::View;
use crate::{Choice, Role};

/// The bytes a second by which a line's retained memory grows, if it has done so for a while and has not stopped.
pub(super) fn growth(view: &View<'_>, group: &[&Blamed<'_>]) -> Option<f64> {
    let profile = view.profile;
    let own: FxHashSet<_> = group.iter().map(|sample| sample.index).collect();
    let timeline = profile.timeline.timed_samples.iter().filter(|_| view.event.role == Role::Retained);
    let rises: Vec<_> = timeline.filter(|rise| own.contains(&rise.aggregate)).collect();
    // A window has all that is older than itself at its start.
    let first_ns = rises.first()?.time_ns;
    let later = &rises[rises.partition_point(|rise| rise.time_ns == first_ns)..];
    let (last_ns, end_ns) = (later.last()?.time_ns, (profile.run.duration_seconds * 1e9) as u64);

    let (span_ns, mut quarters) = (last_ns - first_ns, [0.0; 4]);
    for rise in later {
        quarters[((rise.time_ns - first_ns) / span_ns.div_ceil(4)).min(3) as usize] += rise.weight as f64;
    }
    let bytes: f64 = quarters.iter().sum();
    // A buffer that doubles leaves one quarter out.
    let is_steady = quarters.iter().filter(|&&part| part >= bytes / 16.0).count() >= 3;
    let longest_pause_ns = rises.array_windows().map(|[earlier, later]| later.time_ns - earlier.time_ns).max()?;
    let goes_on = end_ns.saturating_sub(last_ns) <= longest_pause_ns.saturating_mul(2).max(end_ns / 5);
    (span_ns >= end_ns / 4 && is_steady && goes_on).then(|| bytes * 1e9 / span_ns as f64)
}

pub(super) fn arenas(view: &View<'_>, samples: &[&Blamed<'_>]) -> Option<Remark> {
    let label = [(ALLOCATOR.to_owned(), Allocator::PythonArena.name().to_owned())];
    let (arenas, blocks): (Vec<_>, Vec<_>) =
        samples.iter().partition(|sample| view.profile.has_labels(sample.aggregate, &label));
    let weight = Some(weight_of(arenas)).filter(|&weight| weight > weight_of(samples.iter().copied()) / 5)?;
    let mut lines = ranked_lines(view, blocks.into_iter()).into_iter().take(MOST_GROWING_PLACES);
    let growing = lines.find(|(_, group)| growth(view, group).is_some()).map(|(_, group)| group[0].blame.line);
    Some(Remark::Arenas { weight, growing })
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
