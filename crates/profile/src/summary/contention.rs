//! Remarks on what keeps a thread from running although it has work: the GIL, a quota, and other threads.

use super::{Blamed, Blamer, Remark, blame_samples, ranked, ranked_lines, weight_of};
use crate::labels::GIL;
use crate::view::View;
use crate::{Line, Role, WaitKind};

pub struct GilContention {
    /// The threads that waited, with their times, the longest first.
    pub waiters: Vec<(u32, u64)>,
    /// The line with most of the blame, the thread that ran it most, and that line's share of the blame.
    pub holder: Option<(Line, u32, f64)>,
}

fn waiting_for<'a>(samples: &'a [Blamed<'a>], kind: WaitKind) -> impl Iterator<Item = &'a Blamed<'a>> + Clone {
    samples.iter().filter(move |sample| sample.wait == Some(kind))
}

pub(super) fn gil(view: &View<'_>, blamer: &Blamer<'_>, samples: &[Blamed<'_>], whole: u64) -> Option<Remark> {
    let profile = view.profile;
    let waits = waiting_for(samples, WaitKind::Gil);
    if weight_of(waits.clone()) <= whole / 20 {
        let is_of_waits = view.event.role.is_elapsed();
        let has_none = profile.run.has_free_threaded_python && !profile.label_keys().contains(GIL);
        return (is_of_waits && has_none).then_some(Remark::NoGil);
    }
    // A filter picks the waiters. Their holders are other threads, on other stacks.
    let options = view.options.without_filters();
    let blame = profile.events.iter().position(|event| event.role == Role::GilBlame);
    let holds =
        blame.map(|event| blame_samples(&View::new(profile, &options), blamer, &[event as u32])).unwrap_or_default();
    let holder = ranked_lines(view, holds.iter()).first().map(|(weight, group)| {
        let (thread, _) = ranked(group.iter().map(|&sample| (sample.aggregate.thread, sample)))[0];
        (group[0].blame.line, thread, *weight as f64 / weight_of(&holds) as f64)
    });
    Some(Remark::Gil(GilContention { waiters: ranked(waits.map(|sample| (sample.aggregate.thread, sample))), holder }))
}

pub(super) fn quota(view: &View<'_>) -> Option<Remark> {
    const FEWEST_PERIODS: u64 = 3;
    let throttling = view.profile.run.throttling?;
    let is_large = throttling.throttled_periods >= FEWEST_PERIODS.max(throttling.periods / 10);
    is_large.then_some(Remark::Quota(throttling))
}

pub(super) fn crowded_cpus(samples: &[Blamed<'_>], whole: u64) -> Option<Remark> {
    Some(weight_of(waiting_for(samples, WaitKind::Cpu))).filter(|&weight| weight > whole / 5).map(Remark::CrowdedCpus)
}
