//! Builds the profile anew from its timeline: only what lies in a region, with spans as root frames.

use rustc_hash::{FxHashMap, FxHashSet};

use super::collector::{Collector, Entry, SPAN};
use super::health;
use super::labels::Labels;
use super::nesting::Name;
use crate::profile::markers::SPAN_FILE;
use crate::profile::{Builder, Function, Language, LocationCopies, Moment, Profile, Role, Stack, Tally, Timeline};

/// A sample, or the part of a wait between two edges of its thread's spans.
struct Piece {
    /// When it was taken, on the records' clock.
    at_ns: u64,
    /// Where it goes in the timeline, on the same clock.
    from_ns: u64,
    tally: Tally,
}

impl Collector {
    /// `profile` must have its timeline.
    pub fn apply_to(mut self, profile: &Profile, now_ns: u64) -> Profile {
        self.close(now_ns);
        let (zero_ns, end_ns) = self.regions.extent().unwrap_or((now_ns, now_ns));
        let mut spans = FxHashMap::<u32, Vec<&Entry>>::default();
        for span in self.ring.iter().filter(|entry| &*entry.category == SPAN) {
            spans.entry(span.place.tid).or_default().push(span);
        }
        let mut pieces = self.pieces(profile, &spans);
        pieces.sort_by_key(|piece| piece.at_ns);

        let mut labels: FxHashMap<_, _> = spans.into_iter().map(|(tid, spans)| (tid, Labels::new(spans))).collect();
        let (mut copy, mut moments) = (Copy::new(profile), Vec::new());
        for Piece { at_ns, from_ns, tally } in pieces {
            let labels = labels.get_mut(&profile.threads[tally.thread as usize].tid);
            let names = labels.map(|labels| labels.at(at_ns, |name| has_function(profile, tally.stack, name)));
            let (time_ns, weight) = (from_ns.saturating_sub(zero_ns), tally.weight);
            moments.push(Moment { time_ns, tally: copy.tally(tally, names.unwrap_or_default()), weight });
        }
        moments.sort_by_key(|moment| moment.time_ns);
        let mut run = profile.run.clone();
        run.started_unix_ns += zero_ns.saturating_sub(run.started_monotonic_ns).cast_signed();
        (run.started_monotonic_ns, run.duration_seconds) = (zero_ns, (end_ns - zero_ns) as f64 / 1e9);
        let mut cut = copy.builder.finish(Profile {
            run,
            events: profile.events.clone(),
            timeline: Timeline { moments, overflowed: profile.timeline.overflowed },
            markers: self.markers(zero_ns),
            ..Profile::default()
        });
        health::settle(&mut cut, profile, &self);
        cut
    }

    fn pieces(&self, profile: &Profile, spans: &FxHashMap<u32, Vec<&Entry>>) -> Vec<Piece> {
        let Profile { tallies, timeline, events, .. } = profile;
        // Wall time has both kinds of moment, each with a twin in an event of its own.
        let identity = |moment: &Moment| {
            let Tally { thread, stack, .. } = tallies[moment.tally as usize];
            (moment.time_ns, moment.weight, thread, stack)
        };
        let event_of = |moment: &Moment| &events[tallies[moment.tally as usize].event as usize];
        let waits = timeline.moments.iter().filter(|moment| event_of(moment).is_called("off-cpu"));
        let waits: FxHashSet<_> = waits.map(identity).collect();
        let (mut edges, mut pieces) = (FxHashMap::<u32, Vec<u64>>::default(), Vec::new());
        for moment in &timeline.moments {
            let (tally, weight) = (tallies[moment.tally as usize], moment.weight);
            let (tid, from_ns) =
                (profile.threads[tally.thread as usize].tid, profile.run.started_monotonic_ns + moment.time_ns);
            let is_left_out = |time_ns| self.left_out.get(&tid).is_some_and(|times| times.contains(time_ns));
            let event = event_of(moment);
            if event.role != Role::Elapsed || !waits.contains(&identity(moment)) {
                // A clock's sample was taken at the end of the time that it stands for.
                let at_ns = from_ns + if event.is_time() { weight } else { 0 };
                let thinned = || (weight as f64 * tally.samples as f64 / tally.weight.max(1) as f64).round() as u64;
                let samples = if timeline.overflowed { thinned().max(1) } else { 1 };
                if self.regions.contains(at_ns) && !is_left_out(at_ns) {
                    pieces.push(Piece { at_ns, from_ns, tally: Tally { samples, weight, ..tally } });
                }
                continue;
            }
            let edges = edges.entry(tid).or_insert_with(|| {
                let of_spans = spans.get(&tid).into_iter().flatten().flat_map(|span| [span.time_ns, span.end_ns()]);
                let mut edges: Vec<_> =
                    of_spans.chain(self.left_out.get(&tid).into_iter().flat_map(|times| times.edges())).collect();
                edges.sort_unstable();
                edges
            });
            let (mut start_ns, end_ns, mut samples) = (from_ns, from_ns + weight, 1);
            let within =
                edges[edges.partition_point(|&edge| edge <= from_ns)..].iter().take_while(|&&edge| edge < end_ns);
            for &until_ns in within.chain([&end_ns]) {
                if let (weight @ 1.., false) = (self.regions.overlap(start_ns, until_ns), is_left_out(start_ns)) {
                    let from_ns = self.regions.next_inside(start_ns).unwrap_or(start_ns);
                    let tally = Tally { samples: std::mem::take(&mut samples), weight, ..tally };
                    pieces.push(Piece { at_ns: from_ns, from_ns, tally });
                }
                start_ns = until_ns;
            }
        }
        pieces
    }
}

fn has_function(profile: &Profile, stack: u32, name: &str) -> bool {
    let locations = profile.stacks[stack as usize].locations.iter();
    let mut lines = locations.flat_map(|&location| &profile.locations[location as usize].lines);
    lines.any(|line| profile.functions[line.function as usize].name.rsplit('.').next() == Some(name))
}

/// Copies only the parts that are used, so that no name from outside the regions is left.
struct Copy<'a> {
    from: &'a Profile,
    builder: Builder,
    locations: LocationCopies<'a>,
    threads: Vec<Option<u32>>,
    stacks: FxHashMap<(u32, Vec<Name>), u32>,
}

impl<'a> Copy<'a> {
    fn new(from: &'a Profile) -> Self {
        let (locations, threads) = (LocationCopies::new(from), vec![None; from.threads.len()]);
        Self { from, builder: Builder::default(), locations, threads, stacks: FxHashMap::default() }
    }

    fn tally(&mut self, tally: Tally, spans: Vec<Name>) -> u32 {
        let Self { from, builder, locations, threads, stacks } = self;
        let stack = *stacks.entry((tally.stack, spans)).or_insert_with_key(|(stack, spans)| {
            let stack = &from.stacks[*stack as usize];
            let mut frames: Vec<_> = spans.iter().map(|name| span_location(name, builder)).collect();
            frames.extend(stack.locations.iter().map(|&index| locations.of(index, builder)));
            builder.stack(Stack { locations: frames, ..*stack })
        });
        let thread = tally.thread as usize;
        let thread = *threads[thread].get_or_insert_with(|| builder.thread(from.threads[thread].clone()));
        builder.tally(Tally { thread, stack, ..tally })
    }
}

fn span_location(name: &str, builder: &mut Builder) -> u32 {
    let (name, file) = (name.to_owned(), SPAN_FILE.to_owned());
    builder.frame(Function { name, file, language: Language::Python, ..Function::default() })
}
