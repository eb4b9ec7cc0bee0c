//! Keeps what the records say: the regions, a ring of markers, and the sums of calls.

use rustc_hash::FxHashMap;
use sampler_profile::coverage::{Coverage, Stretch};
use sampler_profile::markers::{CALL, SPAN, Shape, Turn};
use serde::Deserialize;

use super::awaits::Suspended;
use super::call_times::CallTimes;
use super::intervals::Intervals;
use super::name::Name;
use super::nesting::{Nesting, Open};
use super::record::{Kind, Record, parse_batch};
use super::span_history::{Opener, Origin, SpanHistory};
use super::sums::Sums;
use super::timeline::{Details, Entry, Timeline};
use super::turns::{AwaitChains, Turns};

const LONGEST_NAME_BYTES: usize = 4 << 10;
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

#[derive(Clone, Default)]
pub struct Collector {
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
    pub(super) timeline: Timeline,
    /// Spans and calls nest apart, so that a span changes no traced function's figures.
    pub(super) open: FxHashMap<(Place, bool), Nesting>,
    pub(super) open_count: usize,
    /// By pid and key: those of child processes, and those of the main one.
    pub(super) suspended: [FxHashMap<(u32, u64), Suspended>; 2],
    /// Of calls, and of spans.
    pub(super) sums: [Sums; 2],
    /// The same.
    pub(super) call_times: [CallTimes; 2],
    /// The same.
    pub(super) categories: [Name; 2],
    pub(super) await_chains: AwaitChains,
    pub(super) track_names: FxHashMap<Place, String>,
    /// The recent ones, so that entries share them.
    names: FxHashMap<Box<str>, Name>,
    pub(super) overflowed: bool,
    pub(super) fault: Option<String>,
}

impl Collector {
    pub fn new(capacity: usize, shortest_call_ns: u64) -> Self {
        let (timeline, categories) = (Timeline::new(capacity), [CALL, SPAN].map(Name::from));
        Self { timeline, categories, shortest_call_ns, until_ns: u64::MAX, ..Self::default() }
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

    pub(super) fn origin(&self, Place { pid, tid, .. }: Place, time_ns: u64) -> Origin {
        Origin { pid, tid, is_main_process: pid == self.main_pid, time_ns }
    }

    pub(super) fn name(&mut self, text: &str) -> Name {
        let text = &text[..text.floor_char_boundary(LONGEST_NAME_BYTES)];
        self.names.get(text).cloned().unwrap_or_else(|| {
            if self.names.len() >= 1 << 14 {
                self.names.clear();
            }
            let name = Name::from(text);
            self.names.insert(text.into(), name.clone());
            name
        })
    }

    pub(super) fn is_in_run(&mut self, time_ns: u64) -> bool {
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
        let place = Place { pid, tid, task };
        let (name, origin) = (self.name(&name.unwrap_or_default()), self.origin(place, time_ns));
        let open = |arguments| Open { arguments, ..Open::new(name.clone(), time_ns) };
        let keep = |collector: &mut Self, category: Option<&str>, otherwise, shape| {
            let category = collector.name(category.unwrap_or(otherwise));
            let details = Details::of(arguments.clone(), Turns::default());
            collector.timeline.keep(Entry { place, category, name: name.clone(), time_ns, shape, details });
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
                self.on_track(place, true, |track| track.begin(Open { id, is_new_call: true, ..open(arguments) }));
            }
            Kind::Call => {
                self.on_track(place, false, |track| track.begin(Open { is_new_call: true, ..open(arguments) }))
            }
            Kind::Resumption => self.on_track(place, false, |track| track.resume(open(arguments), extra.as_u64())),
            Kind::Packed => match Vec::<&str>::deserialize(&extra) {
                Ok(names) => {
                    let names: Vec<_> = names.iter().map(|name| self.name(name)).collect();
                    self.on_track(place, false, |track| track.add_packed(time_ns, &names, &events));
                }
                Err(error) => self.note_fault(error),
            },
            Kind::TracingEnds => self.end_open(time_ns, |place, is_span| place.pid == pid && !is_span),
            Kind::Suspension => {
                let [key, tid, task] = [0, 1, 2].map(|index| extra[index].as_u64().unwrap_or(0));
                if let Some(step) =
                    self.on_track(place, false, |track| track.end_step(&name, 0, time_ns, arguments, true))
                {
                    self.suspend(step, key, Place { pid, tid: tid as u32, task }, time_ns);
                }
            }
            Kind::SpanEnds => {
                self.on_track(place, true, |track| track.end(&name, extra.as_u64().unwrap_or(0), time_ns, arguments))
            }
            Kind::Return => self.on_track(place, false, |track| track.end(&name, 0, time_ns, arguments)),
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

    fn leave_regions(&mut self, time_ns: u64, leave: fn(&mut Intervals, u64)) {
        let open_since = self.regions.open_since();
        leave(&mut self.regions, time_ns);
        if let (Some(start_ns), None) = (open_since, self.regions.open_since()) {
            self.coverage.push(Stretch::whole(start_ns, time_ns, std::mem::take(&mut self.entries)));
            self.end_awaits(true, time_ns);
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
        let single = r#"["C",1,0,3,"f"],["c",1,0,5,"g"],["R",1,0,9,"g"],["R",1,0,45,"f"]"#;
        let packed = r##"["P",1,0,0,null,null,["f","g"],"#&(%)'%a$"]"##;
        let [single, packed] = [single, packed].map(|calls| collected(&format!(r#"[["+",1,0,0],{calls}]"#)).markers(0));
        assert_eq!(single.list.len(), 2);
        assert_eq!(single, packed);
        assert!(collected(r#"[["P",1,0,0,null,null,["f"],"'$"]]"#).fault.is_some());
    }

    #[test]
    fn sums_that_no_reader_would_take_are_dropped() {
        let call = format!(r#",["C",1,0,0,"f"],["R",1,0,{LATEST_NS},"f"]"#);
        let markers = collected(&format!(r#"[["+",1,0,0]{}]"#, call.repeat(2))).markers(0);
        assert!(markers.is_sound() && markers.overflowed && markers.list.len() == 2);
    }
}
