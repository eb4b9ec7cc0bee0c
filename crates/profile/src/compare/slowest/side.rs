//! Makes a profile of what some calls spent their time on. It adds up to their exact lengths.
//!
//! While a call has its thread, that is what the thread's samples say. Between two turns of a task it is the await that
//! the second turn returns from, but for the time in which other callbacks kept the loop from it.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::calls::Call;
use crate::labels::{Label, SPAN, STALL_MS, Value, WAIT};
use crate::markers::{self, AwaitedAt, SPAN_FILE, Turn};
use crate::{
    AggregatedSample, Builder, Choice, Event, Function, Language, Line, Location, LocationCopies, Profile, Role, Stack,
    Thread, WaitKind,
};

/// The frame for time that no sample accounts for, as waits in a recording of CPU time.
pub const NOT_RECORDED: &str = "[not recorded]";
const OTHER_CALLBACKS: &str = "[other callbacks on the loop]";
/// A loop notices that a task is ready within this time after a stall.
const AFTER_A_STALL_NS: u64 = 5_000_000;

/// A wait, or a sample on a CPU, which has no length.
struct Piece {
    time_ns: Range<u64>,
    weight_ns: u64,
    aggregate: u32,
}

/// By thread, in order of their starts.
pub struct Timelines {
    samples: FxHashMap<u32, Vec<Piece>>,
    /// With the length of the whole stall as their weights.
    stalls: FxHashMap<u32, Vec<Piece>>,
    has_waits: bool,
}

impl Timelines {
    pub fn of(profile: &Profile) -> Self {
        let event_with = |role| profile.events.iter().position(|event| event.role == role).map(|index| index as u32);
        let (waits, stalls) = (event_with(Role::OffCpu), event_with(Role::LoopStall));
        let running = event_with(Role::CpuTime).or_else(|| event_with(Role::Cycles));
        let is_clock = event_with(Role::CpuTime).is_some();
        let of_running = profile.aggregates.iter().filter(|aggregate| Some(aggregate.event) == running);
        let cycles: f64 = of_running.map(|aggregate| aggregate.weight as f64).sum();
        let ns_per_weight = if is_clock { 1.0 } else { profile.run.cpu_seconds * 1e9 / cycles.max(1.0) };
        let mut timelines =
            Self { samples: FxHashMap::default(), stalls: FxHashMap::default(), has_waits: waits.is_some() };
        for timed in &profile.timeline.timed_samples {
            let aggregate = &profile.aggregates[timed.aggregate as usize];
            let (event, stretch) = (Some(aggregate.event), timed.time_ns..timed.time_ns.saturating_add(timed.weight));
            let is_joined = profile.timeline.overflowed && timed.time_ns >= profile.timeline.whole_until_ns;
            let usual_weight = aggregate.weight / aggregate.samples.max(1);
            let (list, time_ns, weight_ns) = if event == waits {
                // Several waits that were joined into one would reach into other calls.
                let time_ns = if is_joined { stretch.start..stretch.start } else { stretch };
                (&mut timelines.samples, time_ns, timed.weight)
            } else if event == running {
                // A clock's sample was taken at the end of the time that it stands for.
                let period = if is_joined { usual_weight } else { timed.weight };
                let taken_ns = timed.time_ns.saturating_add(if is_clock { period } else { 0 });
                (&mut timelines.samples, taken_ns..taken_ns, (timed.weight as f64 * ns_per_weight) as u64)
            } else if event == stalls {
                (&mut timelines.stalls, stretch, stall_ns(profile, aggregate))
            } else {
                continue;
            };
            let piece = Piece { time_ns, weight_ns, aggregate: timed.aggregate };
            list.entry(profile.threads[aggregate.thread as usize].tid).or_default().push(piece);
        }
        timelines.samples.values_mut().for_each(|pieces| pieces.sort_by_key(|piece| piece.time_ns.start));
        timelines
    }

    /// Each piece in that time, with its weight there, and whether that is exact.
    fn within(&self, tid: u32, range: Range<u64>) -> impl Iterator<Item = (u32, u64, bool)> {
        let pieces = self.samples.get(&tid).map_or(&[][..], Vec::as_slice);
        let first = pieces.partition_point(|piece| piece.time_ns.start < range.start).saturating_sub(1);
        let candidates = pieces[first..].iter().take_while(move |piece| piece.time_ns.start < range.end);
        candidates.filter_map(move |Piece { time_ns, weight_ns, aggregate }| {
            let overlap = time_ns.end.min(range.end).saturating_sub(time_ns.start.max(range.start));
            let weight = if time_ns.is_empty() { weight_ns * u64::from(time_ns.start >= range.start) } else { overlap };
            (weight > 0).then_some((*aggregate, weight, !time_ns.is_empty()))
        })
    }

    /// A loop that stalls does not notice that an await is over. So a stall just before it did counts as delay too.
    fn delayed_from(&self, tid: u32, ready_ns: u64) -> u64 {
        let stalls = self.stalls.get(&tid).map_or(&[][..], Vec::as_slice);
        let last = stalls[..stalls.partition_point(|piece| piece.time_ns.start < ready_ns)].last();
        let recent = last.filter(|piece| piece.time_ns.end.saturating_add(AFTER_A_STALL_NS) >= ready_ns);
        recent.map_or(ready_ns, |piece| piece.time_ns.end.min(ready_ns).saturating_sub(piece.weight_ns))
    }
}

fn stall_ns(profile: &Profile, aggregate: &AggregatedSample) -> u64 {
    match profile.label_set(aggregate).iter().find(|label| label.key == STALL_MS) {
        Some(&Label { value: Value::Number(milliseconds, _), .. }) => {
            milliseconds.unsigned_abs().saturating_mul(1_000_000)
        }
        _ => 0,
    }
}

/// Stretches of the threads' time, and what the samples say of them.
#[derive(Default)]
struct Account {
    length_ns: u64,
    /// By aggregate and whether it is exact: samples and weight.
    parts: FxHashMap<(u32, bool), (u64, u64)>,
}

impl Account {
    fn add(&mut self, range: Range<u64>, pieces: impl Iterator<Item = (u32, u64, bool)>) {
        self.length_ns = self.length_ns.saturating_add(range.end.saturating_sub(range.start));
        for (aggregate, weight, is_exact) in pieces {
            let part = self.parts.entry((aggregate, is_exact)).or_default();
            *part = (part.0 + 1, part.1.saturating_add(weight));
        }
    }

    /// What to multiply the sampled weights by, so that all add up to the length, and what is then still missing.
    fn calibrated(&self, has_waits: bool) -> (f64, u64) {
        let sum =
            |wanted| self.parts.iter().filter(|(key, _)| key.1 == wanted).map(|(_, part)| part.1 as f64).sum::<f64>();
        let (left, sampled) = ((self.length_ns as f64 - sum(true)).max(0.0), sum(false));
        let samples: u64 = self.parts.iter().filter(|(key, _)| !key.1).map(|(_, part)| part.0).sum();
        // Without waits in the recording, time is missing only where the samples fall short beyond their noise.
        let is_whole = sampled > 0.0 && (has_waits || left <= sampled * (1.0 + 2.0 / (samples as f64).sqrt()));
        if is_whole { (left / sampled, 0) } else { (1.0, (left - sampled) as u64) }
    }
}

pub fn profile_of(calls: &[Call<'_>], profile: &Profile, timelines: &Timelines) -> Profile {
    let (mut own, mut delays, mut awaits) =
        (Account::default(), Account::default(), FxHashMap::<_, (u64, u64)>::default());
    for call in calls {
        let whole = [Turn { length_ns: call.length_ns, ..Turn::default() }];
        let end_ns = call.start_ns + call.length_ns;
        // A span in a generator stays open while its consumer runs, whose samples do not have its label.
        let is_its_own = |&(aggregate, ..): &(u32, u64, bool)| {
            let mut spans = profile.label_values(&profile.aggregates[aggregate as usize], SPAN);
            call.subject.category != markers::SPAN || spans.any(|span| span == call.subject.name)
        };
        let (mut since_ns, last) = (call.start_ns, [Turn { start_ns: call.length_ns, ..Turn::default() }]);
        for turn in if call.turns.is_empty() { &whole } else { call.turns }.iter().chain(&last) {
            let start_ns = (call.start_ns + turn.start_ns).clamp(since_ns, end_ns);
            let delay =
                timelines.delayed_from(call.tid, start_ns.saturating_sub(turn.ready_ns)).max(since_ns)..start_ns;
            if delay.start > since_ns {
                let sum = awaits.entry((turn.awaited_at, call.subject)).or_default();
                *sum = (sum.0 + 1, sum.1.saturating_add(delay.start - since_ns));
            }
            delays.add(delay.clone(), timelines.within(call.tid, delay));
            since_ns = (start_ns + turn.length_ns).min(end_ns);
            own.add(start_ns..since_ns, timelines.within(call.tid, start_ns..since_ns).filter(is_its_own));
        }
    }

    let mut side = Side { builder: Builder::default(), copies: LocationCopies::new(profile), from: profile };
    let name = calls.first().map_or("", |call| &call.subject.name);
    side.add_account(&own, timelines.has_waits, name, None);
    side.add_account(&delays, timelines.has_waits, name, Some(WaitKind::Loop));
    let mut awaits = Vec::from_iter(awaits);
    awaits.sort_by_key(|&((chain, subject), _)| (chain, subject.line));
    for ((chain, subject), sum) in awaits {
        let itself = [(subject.name.clone(), subject.file.clone(), 0)];
        side.add_await(chain.map_or(&itself, |chain| &profile.markers.awaits[chain as usize]), sum);
    }
    let events = vec![Event::recorded(markers::ELAPSED, Role::Elapsed)];
    side.builder.finish(Profile { run: profile.run.clone(), events, ..Profile::default() })
}

struct Side<'a> {
    builder: Builder,
    copies: LocationCopies<'a>,
    from: &'a Profile,
}

impl Side<'_> {
    /// With `delay`, the samples are of other callbacks, which kept the calls waiting.
    fn add_account(&mut self, account: &Account, has_waits: bool, name: &str, delay: Option<WaitKind>) {
        let (from, (scale, missing_ns)) = (self.from, account.calibrated(has_waits));
        let root = Vec::from_iter(delay.map(|_| self.marker_frame(OTHER_CALLBACKS)));
        let delayed = delay.map(|kind| [Label::text(WAIT, kind.name())]);
        let mut parts = Vec::from_iter(&account.parts);
        parts.sort_unstable();
        for (&(aggregate, is_exact), &(samples, weight)) in parts {
            let aggregate = &from.aggregates[aggregate as usize];
            let stack = &from.stacks[aggregate.stack as usize];
            let span_at = |&location: &u32| {
                let function = &from.functions[from.locations[location as usize].lines.first()?.function as usize];
                (function.file == SPAN_FILE).then_some(function.name.as_str())
            };
            // Only the spans within the call tell one part of it from another.
            let spans = Vec::from_iter(stack.locations.iter().map_while(span_at));
            let outer = spans.iter().position(|span| *span == name && delay.is_none()).map_or(spans.len(), |at| at + 1);
            let copies = stack.locations[outer..].iter().map(|&location| self.copies.of(location, &mut self.builder));
            let stack = Stack { locations: root.iter().copied().chain(copies).collect(), ..*stack };
            let weight = if is_exact { weight } else { (weight as f64 * scale) as u64 };
            self.add(stack, delayed.as_ref().map_or(from.label_set(aggregate), |labels| labels), (samples, weight));
        }
        let locations = root.into_iter().chain([self.marker_frame(NOT_RECORDED)]).collect();
        self.add(
            Stack { locations, ..Stack::default() },
            delayed.as_ref().map_or(&[], |labels| labels),
            (1, missing_ns),
        );
    }

    fn add_await(&mut self, frames: &[AwaitedAt], sum: (u64, u64)) {
        let locations = frames.iter().map(|(name, file, number)| {
            let (name, file) = (name.clone(), file.clone());
            let function =
                self.builder.function(Function { name, file, language: Language::Python, ..Function::default() });
            self.builder.location(Location { address: 0, lines: vec![Line { function, number: *number }] })
        });
        let stack = Stack { locations: locations.collect(), ..Stack::default() };
        self.add(stack, &[Label::text(WAIT, WaitKind::Await.name())], sum);
    }

    fn marker_frame(&mut self, name: &str) -> u32 {
        self.builder.frame(Function { name: name.to_owned(), language: Language::Label, ..Function::default() })
    }

    fn add(&mut self, stack: Stack, labels: &[Label], (samples, weight): (u64, u64)) {
        if weight > 0 {
            let builder = &mut self.builder;
            let (thread, labels, stack) =
                (builder.thread(Thread::default()), builder.labels(labels), builder.stack(stack));
            builder.aggregate(AggregatedSample { event: 0, thread, labels, stack, samples, weight });
        }
    }
}
