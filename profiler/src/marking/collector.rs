//! Keeps what the records say: the regions, a ring of markers, and the sums of calls.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use sampler_profile::coverage::{Coverage, Stretch};
use sampler_profile::markers::{CALL, SPAN, Shape, Turn};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::awaits::Suspended;
use super::call_times::CallTimes;
use super::intervals::Intervals;
use super::name::Name;
use super::nesting::{Ended, Nesting, Open, Sums};
use super::record::{Kind, Record, parse_batch};
use super::span_history::{Opener, Origin, SpanHistory};
use super::turns::AwaitChains;

const LONGEST_TEXT_BYTES: usize = 64 << 10;
const MOST_TEXT_BYTES: usize = 256 << 20;
/// Of open spans and calls, of suspended coroutines, and of named tracks.
pub(super) const MOST_ENTRIES: usize = 1 << 18;
/// 36 years since the machine started. A recording with far later times would not open.
const LATEST_NS: u64 = 1 << 60;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Place {
    pub pid: u32,
    pub tid: u32,
    pub task: u64,
}

#[derive(Clone)]
pub(super) struct Entry {
    pub place: Place,
    pub category: Name,
    pub name: Name,
    pub time_ns: u64,
    pub shape: Shape,
    pub arguments: Box<str>,
    /// Their starts are on the records' clock.
    pub turns: Box<[Turn]>,
}

#[derive(Clone, Default)]
pub struct Collector {
    capacity: usize,
    pub(super) shortest_call_ns: u64,
    /// Records from after this are not part of the run.
    pub until_ns: u64,
    pub(super) regions: Intervals,
    /// The regions that have ended, on the records' clock.
    pub(super) coverage: Coverage,
    /// Since the outermost open region began.
    entries: u64,
    region_changes: u64,
    pub(super) span_history: SpanHistory,
    /// The time of the main process's latest change to its regions or labels.
    pub(super) last_change_ns: Option<u64>,
    pub(super) main_pid: u32,
    pub(super) ring: VecDeque<Entry>,
    text_bytes: usize,
    /// Spans and calls nest apart, so that a span changes no traced function's figures.
    open: FxHashMap<(Place, bool), Nesting>,
    open_count: usize,
    /// An empty one, whose memory the next outermost call uses.
    spare_nesting: Nesting,
    /// By pid and key: those of child processes, and those of the main one.
    pub(super) suspended: [FxHashMap<(u32, u64), Suspended>; 2],
    /// Of calls, and of spans.
    pub(super) sums: [Sums; 2],
    /// The same.
    pub(super) call_times: [CallTimes; 2],
    pub(super) await_chains: AwaitChains,
    pub(super) track_names: FxHashMap<Place, String>,
    /// The recent ones, so that entries share them.
    names: FxHashMap<Box<str>, Name>,
    pub(super) overflowed: bool,
    pub(super) fault: Option<String>,
}

impl Place {
    /// Calls nest on their thread, whichever task they are in. Tasks interleave their spans.
    fn of_nesting(self, is_span: bool) -> (Self, bool) {
        (Self { task: if is_span { self.task } else { 0 }, ..self }, is_span)
    }
}

impl Entry {
    pub fn end_ns(&self) -> u64 {
        self.time_ns.saturating_add(if let Shape::Slice(length) = self.shape { length } else { 0 })
    }

    fn text_bytes(&self) -> usize {
        self.name.len() + self.arguments.len() + size_of_val(&*self.turns)
    }
}

impl Collector {
    pub fn new(capacity: usize, shortest_call_ns: u64) -> Self {
        Self { capacity, shortest_call_ns, until_ns: u64::MAX, ..Self::default() }
    }

    pub fn note_fault(&mut self, cause: impl std::fmt::Display) {
        self.fault.get_or_insert_with(|| format!("some markers were unreadable ({cause}); please report this"));
    }

    /// Only the main process can begin or end a region.
    pub fn add_batch(&mut self, line: &[u8], pid: u32, is_main: bool) {
        match parse_batch(line) {
            Ok(batch) => batch.into_iter().for_each(|record| self.add(record, pid, is_main)),
            Err(error) => self.note_fault(error),
        }
    }

    /// Takes the changes that the main process had not sent when it ended. Its `journal` has a batch on each line,
    /// and is overwritten from the start when it is full.
    pub fn add_unsent(&mut self, journal: &[u8], pid: u32) {
        let sent_ns = self.last_change_ns.unwrap_or(0);
        let records = journal.split(|&byte| byte == b'\n').filter_map(|line| parse_batch(line).ok()).flatten();
        records.filter(|record| record.time_ns > sent_ns).for_each(|record| self.add(record, pid, true));
    }

    pub fn is_in_region(&self) -> bool {
        self.regions.open_since().is_some()
    }

    /// Grows with the memory that is held until the samples of the same time are counted.
    pub fn changes_so_far(&self) -> u64 {
        self.region_changes + self.span_history.changes_so_far
    }

    fn origin(&self, Place { pid, tid, .. }: Place, time_ns: u64) -> Origin {
        Origin { pid, tid, is_main_process: pid == self.main_pid, time_ns }
    }

    fn name(&mut self, text: &str) -> Name {
        let text = &text[..text.floor_char_boundary(LONGEST_TEXT_BYTES / 16)];
        self.names.get(text).cloned().unwrap_or_else(|| {
            if self.names.len() >= 1 << 14 {
                self.names.clear();
            }
            let name = Name::from(text);
            self.names.insert(text.into(), name.clone());
            name
        })
    }

    fn is_in_run(&mut self, time_ns: u64) -> bool {
        if time_ns <= self.until_ns && time_ns > LATEST_NS {
            self.note_fault("a time is out of range");
        }
        time_ns <= self.until_ns.min(LATEST_NS)
    }

    fn add(&mut self, record: Record, pid: u32, is_main: bool) {
        let Record { kind, tid, task, time_ns, name, arguments, extra, events } = record;
        if !self.is_in_run(time_ns) {
            return;
        }
        if is_main && kind.is_change() {
            (self.main_pid, self.last_change_ns) = (pid, self.last_change_ns.max(Some(time_ns)));
        }
        let (place, arguments) = (Place { pid, tid, task }, arguments.unwrap_or_default());
        let (name, origin) = (self.name(&name.unwrap_or_default()), self.origin(place, time_ns));
        let open = |arguments| Open { arguments, ..Open::new(name.clone(), time_ns) };
        let keep = |collector: &mut Self, category: Option<&str>, otherwise, shape| {
            let category = collector.name(category.unwrap_or(otherwise));
            collector.keep(place, category, open(arguments.clone()), shape);
        };
        match kind {
            Kind::Tick => {}
            Kind::RegionBegins | Kind::RegionEnds if !is_main => {}
            Kind::RegionBegins => {
                self.regions.enter(time_ns);
                self.entries = self.entries.saturating_add(extra.as_u64().unwrap_or(1));
                self.region_changes += 1;
            }
            Kind::RegionEnds => self.leave_regions(time_ns, Intervals::leave),
            Kind::ThreadLeftOut | Kind::ThreadTakenIn => {
                self.span_history.leave_out(origin, kind == Kind::ThreadLeftOut)
            }
            Kind::Switch => match [0, 1].map(|index| Vec::<u64>::deserialize(&extra[index])) {
                [Ok(ids), Ok(doubtful)] => {
                    let (ready_ns, awaited_at) =
                        (extra[2].as_u64().unwrap_or(0), self.await_chains.index(pid, extra[3].as_u64()));
                    let turn = Turn { start_ns: time_ns, length_ns: 0, ready_ns, awaited_at };
                    self.span_history.switch(origin, &ids, &doubtful, turn);
                }
                [Err(error), _] | [_, Err(error)] => self.note_fault(error),
            },
            Kind::Awaiting => match <(u64, Vec<u64>)>::deserialize(extra) {
                Ok((chain, keys)) => self.note_awaiting(pid, chain, &keys),
                Err(error) => self.note_fault(error),
            },
            Kind::AwaitChain => match <(u64, _)>::deserialize(extra) {
                Ok((number, chain)) => self.await_chains.add(pid, number, &chain),
                Err(error) => self.note_fault(error),
            },
            Kind::SpanBegins if self.open_count >= MOST_ENTRIES => self.overflowed = true,
            Kind::SpanBegins => {
                let id = extra[0].as_u64().unwrap_or(0);
                if id == 0 {
                    self.span_history.begin_span(origin, name.clone());
                } else {
                    let function = self.name(extra[1].as_str().unwrap_or_default());
                    let opener = Opener { function, line: extra[2].as_u64().unwrap_or(0) as u32 };
                    self.span_history.begin_task_span(pid, id, name.clone(), opener);
                }
                self.begin(place, true, Open { id, is_new_call: true, ..open(arguments) });
            }
            Kind::Call => self.begin(place, false, Open { is_new_call: true, ..open(arguments) }),
            Kind::Resumption => self.begin_step(place, open(arguments), extra.as_u64()),
            Kind::Packed => match Vec::<&str>::deserialize(&extra) {
                Ok(names) => self.add_packed(place, time_ns, &names, &events),
                Err(error) => self.note_fault(error),
            },
            Kind::TracingEnds => self.end_open(time_ns, |place, is_span| place.pid == pid && !is_span),
            Kind::Suspension => {
                let [key, tid, task] = [0, 1, 2].map(|index| extra[index].as_u64().unwrap_or(0));
                if let Some(step) = self.end_step(place, false, (&name, 0), time_ns, arguments, true) {
                    self.suspend(step, key, Place { pid, tid: tid as u32, task }, time_ns);
                }
            }
            Kind::SpanEnds => self.end(place, true, (&name, extra.as_u64().unwrap_or(0)), time_ns, arguments),
            Kind::Return => self.end(place, false, (&name, 0), time_ns, arguments),
            Kind::Slice => {
                keep(self, extra[0].as_str(), "slice", Shape::Slice(extra[1].as_u64().unwrap_or(0).min(1 << 56)))
            }
            Kind::Instant => keep(self, extra.as_str(), "instant", Shape::Instant),
            Kind::Counter => {
                extra.as_f64().into_iter().for_each(|value| keep(self, None, "counter", Shape::Counter(value)))
            }
            Kind::TrackName if self.track_names.len() >= MOST_ENTRIES => {}
            Kind::TrackName => drop(self.track_names.insert(place, name.to_string())),
        }
    }

    fn add_packed(&mut self, place: Place, mut time_ns: u64, names: &[&str], events: &[u64]) {
        let names: Vec<_> = names.iter().map(|name| self.name(name)).collect();
        for &[event, gap_ns] in events.as_chunks().0 {
            let Some(name) = names.get((event / 4) as usize) else { return self.note_fault("a call has no name") };
            time_ns = time_ns.saturating_add(gap_ns);
            if !self.is_in_run(time_ns) {
                return;
            }
            match event % 4 {
                0 => self.begin(place, false, Open { is_new_call: true, ..Open::new(name.clone(), time_ns) }),
                1 => self.begin_step(place, Open::new(name.clone(), time_ns), None),
                _ => self.end(place, false, (name, 0), time_ns, Map::new()),
            }
        }
    }

    fn leave_regions(&mut self, time_ns: u64, leave: fn(&mut Intervals, u64)) {
        let open_since = self.regions.open_since();
        leave(&mut self.regions, time_ns);
        if let (Some(start_ns), None) = (open_since, self.regions.open_since()) {
            self.coverage.push(Stretch::whole(start_ns, time_ns, std::mem::take(&mut self.entries)));
            self.end_awaits(true, time_ns);
        }
    }

    fn begin(&mut self, place: Place, is_span: bool, open: Open) {
        if self.open_count >= MOST_ENTRIES {
            self.overflowed = true;
            return;
        }
        let nesting = self.open.entry(place.of_nesting(is_span));
        nesting.or_insert_with(|| std::mem::take(&mut self.spare_nesting)).begin(Open { task: place.task, ..open });
        self.open_count += 1;
    }

    /// A generator or coroutine resumes. `key` is that of its suspension, if it may have one.
    fn begin_step(&mut self, place: Place, open: Open, key: Option<u64>) {
        let earlier = key.and_then(|key| self.resume(place.pid, key, &open.name, open.start_ns));
        if earlier.is_none() {
            self.call_times[0].add_resumption(&open.name);
        }
        self.begin(place, false, Open { earlier: earlier.map(Box::new), ..open });
    }

    fn end(
        &mut self,
        place: Place,
        is_span: bool,
        (name, id): (&Name, u64),
        time_ns: u64,
        arguments: Map<String, Value>,
    ) {
        let Some(Ended { open, times, .. }) = self.end_step(place, is_span, (name, id), time_ns, arguments, false)
        else {
            return;
        };
        if let Some(mut steps) = open.earlier {
            steps.add_step(open.start_ns, times.total);
            self.keep_whole_call(name, *steps, time_ns);
        } else if open.is_new_call {
            self.call_times[usize::from(is_span)].add(name, times.total);
        }
    }

    fn end_step(
        &mut self,
        place: Place,
        is_span: bool,
        (name, id): (&Name, u64),
        time_ns: u64,
        arguments: Map<String, Value>,
        awaits: bool,
    ) -> Option<Ended> {
        let nesting = self.open.get_mut(&place.of_nesting(is_span))?;
        let mut ended = nesting.end(name, id, time_ns)?;
        nesting.note_whether_callee_awaits(awaits);
        self.open_count -= 1;
        if nesting.innermost().is_none() {
            self.spare_nesting = self.open.remove(&place.of_nesting(is_span)).unwrap_or_default();
        }
        let place = Place { task: ended.open.task, ..place };
        let (origin, mut turns, mut running) = (self.origin(place, time_ns), Default::default(), ended.times);
        if id != 0 {
            (turns, running) = self.span_history.end_task_span(origin, id);
        } else if is_span {
            self.span_history.end_span(origin, name);
        }
        self.sums[usize::from(is_span)].add(&ended, running, ended.times);
        if is_span || ended.times.total >= self.shortest_call_ns {
            let mut open = Open { turns, ..Open::new(name.clone(), ended.open.start_ns) };
            open.arguments = std::mem::take(&mut ended.open.arguments);
            open.arguments.extend(arguments);
            let category = self.name(if is_span { SPAN } else { CALL });
            self.keep(place, category, open, Shape::Slice(ended.times.total));
        }
        Some(ended)
    }

    pub(super) fn keep(
        &mut self,
        place: Place,
        category: Name,
        Open { name, start_ns, arguments, turns, .. }: Open,
        shape: Shape,
    ) {
        let text = (!arguments.is_empty()).then(|| Value::Object(arguments).to_string());
        let arguments = text.filter(|text| text.len() <= LONGEST_TEXT_BYTES).unwrap_or_default().into();
        let entry = Entry { place, category, name, time_ns: start_ns, shape, arguments, turns: turns.0.into() };
        self.text_bytes += entry.text_bytes();
        self.ring.push_back(entry);
        while (self.ring.len() > self.capacity || self.text_bytes > MOST_TEXT_BYTES)
            && let Some(oldest) = self.ring.pop_front()
        {
            (self.text_bytes, self.overflowed) = (self.text_bytes - oldest.text_bytes(), true);
        }
    }

    /// Ends all that is open, with the last region.
    pub(super) fn close(&mut self, now_ns: u64) {
        let now_ns = now_ns.min(self.until_ns);
        self.leave_regions(now_ns, Intervals::close);
        let end_ns = self.regions.extent().map_or(now_ns, |(_, end_ns)| end_ns);
        self.end_awaits(false, end_ns);
        self.end_open(end_ns, |_, _| true);
    }

    /// `is_chosen` is given a place, and whether it is about spans.
    fn end_open(&mut self, end_ns: u64, is_chosen: impl Fn(Place, bool) -> bool) {
        for key in self.open.keys().copied().filter(|key| is_chosen(key.0, key.1)).collect::<Vec<_>>() {
            while let Some(Open { name, id, .. }) = self.open.get(&key).and_then(Nesting::innermost).cloned() {
                self.end(key.0, key.1, (&name, id), end_ns, Map::new());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn collected(batch: &str) -> Collector {
        let mut collector = Collector::new(9, 0);
        collector.add_batch(batch.as_bytes(), 1, true);
        collector.close(50);
        collector
    }

    #[test]
    fn a_record_from_the_far_future_is_a_fault_and_costs_no_other() {
        let collector = collected(r#"[["+",1,0,0],["C",1,0,1,"f"],["R",1,0,9999999999999999999,"f"]]"#);
        assert_eq!(collector.markers(0).list[0].shape, Shape::Slice(49));
        assert!(collector.fault.unwrap().contains("a time is out of range"));
    }

    #[test]
    fn packed_calls_are_the_same_as_single_ones() {
        let single = r#"["C",1,0,3,"f"],["c",1,0,5,"g"],["R",1,0,9,"g"],["R",1,0,20,"f"]"#;
        let packed = r#"["P",1,0,0,null,null,["f","g"],[0,3,5,2,6,4,2,11]]"#;
        let [single, packed] = [single, packed].map(|calls| collected(&format!(r#"[["+",1,0,0],{calls}]"#)).markers(0));
        assert_eq!(single.list.len(), 2);
        assert_eq!(single, packed);
        assert!(collected(r#"[["P",1,0,0,null,null,["f"],[4,1]]]"#).fault.is_some());
    }

    #[test]
    fn sums_that_no_reader_would_take_are_dropped() {
        let call = format!(r#",["C",1,0,0,"f"],["R",1,0,{LATEST_NS},"f"]"#);
        let markers = collected(&format!(r#"[["+",1,0,0]{}]"#, call.repeat(2))).markers(0);
        assert!(markers.is_sound() && markers.overflowed && markers.list.len() == 2);
    }
}
