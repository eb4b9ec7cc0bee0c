//! Turns what was collected into a recording's markers.

use sampler_profile::Node;
use sampler_profile::intern::Interner;
use sampler_profile::markers::{
    CALL, COROUTINE, Calls, Marker, Markers, SPAN, SPAN_FILE, Shape, Subject, Times, Track, Turn,
};

use super::collector::{Collector, Place};
use super::name::Name;
use super::sums::Figures;
use super::timeline::Entry;

impl Collector {
    /// Those that touch a region, with times from `zero_ns` on.
    pub(super) fn markers(&self, zero_ns: u64) -> Markers {
        let (mut subjects, mut places, mut chains) = (Interner::default(), Interner::default(), Interner::default());
        let mut subject =
            |category: &Name, name: &Name| subjects.insert_full((category.clone(), name.clone())).0 as u32;
        let touches =
            |entry: &&Entry| self.regions.next_inside(entry.time_ns).is_some_and(|time| time <= entry.end_ns());
        // A call ends after those within it, and must come before them where they start together.
        let list = self.timeline.entries.iter().rev().filter(touches).map(|entry| Marker {
            subject: subject(&entry.category, &entry.name),
            track: places.insert_full(entry.place).0 as u32,
            time_ns: entry.time_ns.saturating_sub(zero_ns),
            shape: match entry.shape {
                Shape::Slice(_) => Shape::Slice(entry.end_ns().saturating_sub(entry.time_ns.max(zero_ns))),
                other => other,
            },
            arguments: entry.details.as_ref().map_or_else(String::new, |details| details.arguments.to_string()),
            turns: (entry.details.iter().flat_map(|details| &details.turns))
                .map(|turn| Turn {
                    start_ns: turn.start_ns.saturating_sub(entry.time_ns.max(zero_ns)),
                    awaited_at: turn.awaited_at.map(|chain| chains.insert_full(chain).0 as u32),
                    ..*turn
                })
                .collect(),
        });
        let mut list: Vec<_> = list.collect();
        list.sort_by_key(|marker| marker.time_ns);
        let mut calls = Vec::new();
        for (sums, category) in self.sums.iter().zip(&self.categories) {
            calls.extend(sums.by_pair.iter().map(|((caller, callee), figures)| {
                let Figures { calls, primitive_calls, running, elapsed, .. } = *figures;
                let times @ Times { own, total } = if &**category == SPAN { elapsed } else { running };
                Calls {
                    caller: caller.as_ref().map(|caller| subject(category, caller)),
                    figures: Node { event: 0, function: subject(category, callee), own, total, calls, primitive_calls },
                    running: Some(running).filter(|running| *running != times),
                    elapsed: Some(elapsed).filter(|elapsed| *elapsed != times),
                }
            }));
        }
        let mut durations = Vec::new();
        for (times, category) in self.call_times.iter().zip(&self.categories) {
            durations.extend(times.by_name().map(|(name, durations)| (subject(category, name), durations)));
        }
        let track = |place: &Place| Track {
            pid: place.pid,
            tid: place.tid,
            is_task: place.task != 0,
            name: self.track_names.get(place).cloned().unwrap_or_default(),
        };
        let markers = Markers {
            subjects: subjects.iter().map(|(category, name)| subject_of(category, name)).collect(),
            tracks: places.iter().map(track).collect(),
            list,
            calls,
            durations,
            awaits: chains.iter().map(|&chain| self.await_chains.chains[chain as usize].clone()).collect(),
            overflowed: self.overflowed
                || self.timeline.overflowed
                || self.span_history.overflowed
                || self.sums.iter().any(|sums| sums.overflowed),
        };
        // A reader refuses sums that could overflow, so absurd times from a target are dropped here.
        if markers.is_sound() { markers } else { Markers { calls: Vec::new(), overflowed: true, ..markers } }
    }
}

fn subject_of(category: &str, text: &str) -> Subject {
    let mut parts = text.splitn(if [CALL, COROUTINE].contains(&category) { 3 } else { 1 }, '\0');
    let name = parts.next().unwrap_or_default().to_owned();
    let file = parts.next().unwrap_or(if category == SPAN { SPAN_FILE } else { "" }).to_owned();
    Subject {
        category: category.to_owned(),
        name,
        file,
        line: parts.next().and_then(|line| line.parse().ok()).unwrap_or(0),
    }
}
