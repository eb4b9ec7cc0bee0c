//! Begins and ends traced calls and spans, and hands each one that ends to the sums and the timeline.

use sampler_profile::markers::Shape;

use super::collector::{Collector, MOST_ENTRIES, Place};
use super::name::Name;
use super::nesting::{Ended, Nesting, Open};
use super::record::{Arguments, packed_numbers};
use super::timeline::{Details, Entry};

/// The open calls or spans of one place, taken out of the collector so that a batch of calls looks them up once.
pub(super) struct Track<'a> {
    collector: &'a mut Collector,
    place: Place,
    is_span: bool,
    nesting: Nesting,
}

impl Collector {
    pub(super) fn on_track<T>(&mut self, place: Place, is_span: bool, work: impl FnOnce(&mut Track<'_>) -> T) -> T {
        // Calls nest on their thread, whichever task they are in. Tasks interleave their spans.
        let key = (Place { task: if is_span { place.task } else { 0 }, ..place }, is_span);
        let nesting = self.open.remove(&key).unwrap_or_default();
        let mut track = Track { collector: self, place, is_span, nesting };
        let outcome = work(&mut track);
        if track.nesting.innermost().is_some() {
            track.collector.open.insert(key, track.nesting);
        }
        outcome
    }

    /// `is_chosen` is given a place, and whether it is about spans.
    pub(super) fn end_open(&mut self, end_ns: u64, is_chosen: impl Fn(Place, bool) -> bool) {
        for (place, is_span) in self.open.keys().copied().filter(|key| is_chosen(key.0, key.1)).collect::<Vec<_>>() {
            self.on_track(place, is_span, |track| {
                while let Some((name, id)) = track.nesting.innermost().map(|open| (open.name.clone(), open.id)) {
                    track.end(&name, id, end_ns, None);
                }
            });
        }
    }
}

impl Track<'_> {
    /// Takes the `events` of a [`Packed`](super::record::Kind::Packed) record.
    pub fn add_packed(&mut self, mut time_ns: u64, names: &[Name], events: &str) {
        let mut numbers = packed_numbers(events);
        while let (Some(event), Some(gap_ns)) = (numbers.next(), numbers.next()) {
            let Some(name) = names.get((event / 4) as usize) else {
                return self.collector.note_fault("a call has no name");
            };
            time_ns = time_ns.saturating_add(gap_ns);
            if !self.collector.is_in_run(time_ns) {
                return;
            }
            match event % 4 {
                0 => self.begin(Open { is_new_call: true, ..Open::new(name.clone(), time_ns) }),
                1 => self.resume(Open::new(name.clone(), time_ns), None),
                _ => self.end(name, 0, time_ns, None),
            }
        }
    }

    #[inline(always)]
    pub fn begin(&mut self, open: Open) {
        if self.collector.open_count >= MOST_ENTRIES {
            self.collector.overflowed = true;
            return;
        }
        self.collector.open_count += 1;
        self.nesting.begin(Open { task: self.place.task, ..open }, &mut self.collector.sums[usize::from(self.is_span)]);
    }

    /// A generator or coroutine resumes. `key` is that of its suspension, if it may have one.
    pub fn resume(&mut self, open: Open, key: Option<u64>) {
        let earlier = key.and_then(|key| self.collector.resume(self.place.pid, key, &open.name, open.start_ns));
        if earlier.is_none() {
            self.collector.call_times[0].add_resumption(&open.name);
        }
        self.begin(Open { earlier: earlier.map(Box::new), ..open });
    }

    #[inline(always)]
    pub fn end(&mut self, name: &Name, id: u64, time_ns: u64, arguments: Arguments) {
        let Some(Ended { open, times, .. }) = self.end_step(name, id, time_ns, arguments, false) else { return };
        if let Some(mut steps) = open.earlier {
            steps.add_step(open.start_ns, times.total);
            self.collector.keep_whole_call(name, *steps, time_ns);
        } else if open.is_new_call {
            self.collector.call_times[usize::from(self.is_span)].add(name, times.total);
        }
    }

    #[inline(always)]
    pub fn end_step(
        &mut self,
        name: &Name,
        id: u64,
        time_ns: u64,
        arguments: Arguments,
        awaits: bool,
    ) -> Option<Ended> {
        let (collector, kind) = (&mut *self.collector, usize::from(self.is_span));
        let mut ended = self.nesting.end(name, id, time_ns, &collector.sums[kind])?;
        self.nesting.note_whether_callee_awaits(awaits);
        collector.open_count -= 1;
        let place = Place { task: ended.open.task, ..self.place };
        let (origin, mut turns, mut running) = (collector.origin(place, time_ns), Default::default(), ended.times);
        if id != 0 {
            (turns, running) = collector.span_history.end_task_span(origin, id);
        } else if self.is_span {
            collector.span_history.end_span(origin, name);
        }
        collector.sums[kind].add(&ended, running, ended.times);
        if self.is_span || ended.times.total >= collector.shortest_call_ns {
            let arguments = match (ended.open.arguments.take(), arguments) {
                (Some(first), Some(last)) => Some(Box::new(first.into_iter().chain(*last).collect())),
                (first, last) => first.or(last),
            };
            collector.timeline.keep(Entry {
                place,
                category: collector.categories[kind].clone(),
                name: name.clone(),
                time_ns: ended.open.start_ns,
                shape: Shape::Slice(ended.times.total),
                details: Details::of(arguments, turns),
            });
        }
        Some(ended)
    }
}
