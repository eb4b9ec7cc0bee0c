//! A window's samples one by one, and the spans that each lay in.

use rustc_hash::FxHashSet;
use sampler_profile::graph::share;
use sampler_profile::{AggregatedSample, Event, Profile, Role, TimedSample};

use super::name::Name;
use super::span_history::{Opener, SpanHistory, State};

/// A sample, or the part of a wait between two changes of its thread's spans.
#[derive(Clone)]
pub struct Piece {
    /// Where it goes in the timeline, on the records' clock.
    pub from_ns: u64,
    /// When a sample was taken, or a wait ended.
    pub until_ns: u64,
    pub is_wait: bool,
    pub aggregate: AggregatedSample,
    /// Outermost first.
    pub spans: Vec<Name>,
}

impl Piece {
    /// The first time that decides whether it counts, and under which spans.
    pub fn first_ns(&self) -> u64 {
        if self.is_wait { self.from_ns } else { self.until_ns }
    }
}

/// They add up to the window's aggregates, also if its timeline was subsampled.
pub fn pieces_of(window: &Profile) -> Vec<Piece> {
    let Profile { aggregates, timeline, events, run, .. } = window;
    // Wall time has both kinds of timed sample, each with a twin in an event of its own.
    let identity = |timed_sample: &TimedSample| {
        let AggregatedSample { thread, stack, .. } = aggregates[timed_sample.aggregate as usize];
        (timed_sample.time_ns, timed_sample.weight, thread, stack)
    };
    let event_of = |timed_sample: &TimedSample| &events[aggregates[timed_sample.aggregate as usize].event as usize];
    let waits = timeline.timed_samples.iter().filter(|timed_sample| event_of(timed_sample).role == Role::OffCpu);
    let waits: FxHashSet<_> = waits.map(identity).collect();
    // By aggregate: what has not been given to a piece yet, and the number and weight of the timed samples to come.
    let mut left: Vec<_> = aggregates.iter().map(|&aggregate| (aggregate, 0, 0u64)).collect();
    for timed_sample in &timeline.timed_samples {
        let (_, count, weight) = &mut left[timed_sample.aggregate as usize];
        (*count, *weight) = (*count + 1, weight.saturating_add(timed_sample.weight));
    }
    let piece_of = |timed_sample: &TimedSample| {
        let (rest, count, weight) = &mut left[timed_sample.aggregate as usize];
        // Rounding down gives no sample to the first part of a wait that an earlier window has counted.
        let aggregate = AggregatedSample {
            samples: rest.samples / *count,
            weight: share(rest.weight, timed_sample.weight, *weight),
            ..*rest
        };
        (rest.samples, rest.weight) = (rest.samples - aggregate.samples, rest.weight - aggregate.weight);
        (*count, *weight) = (*count - 1, weight.saturating_sub(timed_sample.weight));
        let (event, from_ns) = (event_of(timed_sample), run.started_monotonic_ns + timed_sample.time_ns);
        let is_wait = event.role.is_elapsed() && waits.contains(&identity(timed_sample));
        // A clock's sample was taken at the end of the time that it stands for.
        let is_clock = event.is_time() && event.role != Role::Tasks;
        let length_ns = if is_wait { aggregate.weight } else { timed_sample.weight * u64::from(is_clock) };
        Piece { from_ns, until_ns: from_ns + length_ns, is_wait, aggregate, spans: Vec::new() }
    };
    let mut pieces: Vec<_> = timeline.timed_samples.iter().map(piece_of).collect();
    let middle_ns = run.started_monotonic_ns + (run.duration_seconds * 0.5e9) as u64;
    let untimed = left.into_iter().map(|left| left.0).filter(|aggregate| aggregate.weight > 0);
    let untimed = untimed.map(|aggregate| Piece {
        from_ns: middle_ns,
        until_ns: middle_ns,
        is_wait: false,
        aggregate,
        spans: Vec::new(),
    });
    pieces.extend(untimed);
    pieces
}

/// Gives their spans to the pieces of the main process, or to those of the others, and drops those
/// that were left out.
pub fn with_spans(
    pieces: Vec<Piece>,
    window: &Profile,
    span_history: &SpanHistory,
    is_main_process: bool,
) -> Vec<Piece> {
    let mut parts = Vec::with_capacity(pieces.len());
    for piece in pieces {
        let history = span_history.of(window.threads[piece.aggregate.thread as usize].tid);
        let Some(history) = history.filter(|history| history.is_main_process == is_main_process) else {
            parts.push(piece);
            continue;
        };
        let mut rest = Some(piece);
        while let Some(mut part) = rest.take() {
            let (state, next_ns) = history.at(part.first_ns());
            if part.is_wait && next_ns < part.until_ns {
                let samples = if state.is_left_out { part.aggregate.samples } else { 0 };
                let aggregate = AggregatedSample { samples, weight: part.until_ns - next_ns, ..part.aggregate };
                rest = Some(Piece { from_ns: next_ns, aggregate, spans: Vec::new(), ..part });
                (part.until_ns, part.aggregate.weight) = (next_ns, next_ns - part.from_ns);
            }
            if !state.is_left_out {
                parts.push(Piece { spans: spans_of(state, window, &window.events, &part.aggregate), ..part });
            }
        }
    }
    parts
}

/// Those that a sample lies in, if its thread is in `state`.
pub fn spans_of(state: State, profile: &Profile, events: &[Event], aggregate: &AggregatedSample) -> Vec<Name> {
    let state = if events[aggregate.event as usize].role == Role::Tasks { state.without_task_spans() } else { state };
    state.spans(|opener| has_opener(profile, aggregate.stack, opener))
}

/// Whether the stack has that function, at or below that line.
fn has_opener(profile: &Profile, stack: u32, opener: &Opener) -> bool {
    let locations = profile.stacks[stack as usize].locations.iter();
    let lines = locations.flat_map(|&location| &profile.locations[location as usize].lines);
    lines
        .filter(|line| line.number == 0 || line.number >= opener.line)
        .any(|line| profile.functions[line.function as usize].name.rsplit('.').next() == Some(&opener.function))
}
