//! Keeps what the records say: the regions, a ring of markers, and the sums of calls.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::{Map, Value};

use super::intervals::Intervals;
use super::nesting::{Name, Nesting, Open, Sums};
use super::record::{Kind, Record, parse_batch};
use crate::profile::markers::Shape;

pub(super) const SPAN: &str = "span";
pub(super) const CALL: &str = "call";
const LONGEST_TEXT_BYTES: usize = 64 << 10;
const MOST_TEXT_BYTES: usize = 256 << 20;
/// Of open spans and calls, of named tracks, and of threads that were left out.
const MOST_ENTRIES: usize = 1 << 18;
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
    pub opener: Option<Name>,
    pub time_ns: u64,
    pub shape: Shape,
    pub arguments: Box<str>,
}

#[derive(Clone, Default)]
pub struct Collector {
    capacity: usize,
    shortest_call_ns: u64,
    /// Records from after this are not part of the run.
    pub until_ns: u64,
    pub(super) regions: Intervals,
    /// By thread.
    pub(super) left_out: FxHashMap<u32, Intervals>,
    pub(super) ring: VecDeque<Entry>,
    text_bytes: usize,
    /// Spans and calls nest apart, so that a span changes no traced function's figures.
    open: FxHashMap<(Place, bool), Nesting>,
    open_count: usize,
    /// Of calls, and of spans.
    pub(super) sums: [Sums; 2],
    pub(super) track_names: FxHashMap<Place, String>,
    /// The recent ones, so that entries share them.
    names: FxHashSet<Name>,
    pub(super) overflowed: bool,
    pub(super) fault: Option<String>,
}

impl Entry {
    pub fn end_ns(&self) -> u64 {
        self.time_ns.saturating_add(if let Shape::Slice(length) = self.shape { length } else { 0 })
    }

    fn text_bytes(&self) -> usize {
        self.name.len() + self.arguments.len()
    }
}

impl Collector {
    pub fn new(capacity: usize, shortest_call_ns: u64) -> Self {
        Self { capacity, shortest_call_ns, until_ns: u64::MAX, ..Self::default() }
    }

    pub fn note_fault(&mut self, cause: impl std::fmt::Display) {
        self.fault.get_or_insert_with(|| format!("some markers were unreadable ({cause}); please report this"));
    }

    /// Only the main process has a say in the regions.
    pub fn add_batch(&mut self, line: &[u8], pid: u32, is_main: bool) {
        match parse_batch(line) {
            Ok(batch) => batch.into_iter().for_each(|record| self.add(record, pid, is_main)),
            Err(error) => self.note_fault(error),
        }
    }

    fn name(&mut self, text: &str) -> Name {
        let text = &text[..text.floor_char_boundary(LONGEST_TEXT_BYTES / 16)];
        self.names.get(text).cloned().unwrap_or_else(|| {
            if self.names.len() >= 1 << 14 {
                self.names.clear();
            }
            let name = Name::from(text);
            self.names.insert(name.clone());
            name
        })
    }

    fn add(&mut self, Record { kind, tid, task, time_ns, name, arguments, extra }: Record, pid: u32, is_main: bool) {
        if time_ns > self.until_ns {
            return;
        }
        if time_ns > LATEST_NS {
            return self.note_fault("a time is out of range");
        }
        let (place, arguments) = (Place { pid, tid, task }, arguments.unwrap_or_default());
        let (name, is_span) = (self.name(&name.unwrap_or_default()), matches!(kind, Kind::SpanBegins | Kind::SpanEnds));
        let keep = |collector: &mut Self, category: Option<&str>, otherwise, shape| {
            let open = Open {
                name: name.clone(),
                start_ns: time_ns,
                arguments: arguments.clone(),
                opener: None,
                is_new_call: false,
            };
            collector.keep(place, category.unwrap_or(otherwise), open, shape);
        };
        match kind {
            Kind::RegionBegins | Kind::RegionEnds if !is_main => {}
            Kind::RegionBegins => self.regions.enter(time_ns),
            Kind::RegionEnds => self.regions.leave(time_ns),
            Kind::ThreadLeftOut if self.left_out.len() >= MOST_ENTRIES => self.overflowed = true,
            Kind::ThreadLeftOut => self.left_out.entry(tid).or_default().enter(time_ns),
            Kind::ThreadTakenIn => self.left_out.get_mut(&tid).into_iter().for_each(|times| times.leave(time_ns)),
            Kind::SpanBegins | Kind::Call | Kind::Resumption if self.open_count >= MOST_ENTRIES => {
                self.overflowed = true
            }
            Kind::SpanBegins | Kind::Call | Kind::Resumption => {
                let (opener, is_new_call) = (extra.as_str().map(|text| self.name(text)), kind != Kind::Resumption);
                let open = Open { name, start_ns: time_ns, arguments, opener, is_new_call };
                self.open.entry((place, is_span)).or_default().begin(open);
                self.open_count += 1;
            }
            Kind::SpanEnds | Kind::Return => self.end(place, is_span, &name, time_ns, arguments),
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

    fn end(&mut self, place: Place, is_span: bool, name: &Name, time_ns: u64, arguments: Map<String, Value>) {
        let Some(nesting) = self.open.get_mut(&(place, is_span)) else { return };
        let Some(mut open) = nesting.end(name, time_ns, &mut self.sums[usize::from(is_span)]) else { return };
        self.open_count -= 1;
        if nesting.innermost().is_none() {
            self.open.remove(&(place, is_span));
        }
        let length = time_ns.saturating_sub(open.start_ns);
        if is_span || length >= self.shortest_call_ns {
            open.arguments.extend(arguments);
            self.keep(place, if is_span { SPAN } else { CALL }, open, Shape::Slice(length));
        }
    }

    fn keep(
        &mut self,
        place: Place,
        category: &str,
        Open { name, start_ns, arguments, opener, .. }: Open,
        shape: Shape,
    ) {
        let text = (!arguments.is_empty()).then(|| Value::Object(arguments).to_string());
        let arguments = text.filter(|text| text.len() <= LONGEST_TEXT_BYTES).unwrap_or_default().into();
        let entry = Entry { place, category: self.name(category), name, opener, time_ns: start_ns, shape, arguments };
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
        self.regions.close(now_ns);
        self.left_out.values_mut().for_each(|times| times.close(now_ns));
        let end_ns = self.regions.extent().map_or(now_ns, |(_, end_ns)| end_ns);
        for key in self.open.keys().copied().collect::<Vec<_>>() {
            while let Some(name) = self.open.get(&key).and_then(Nesting::innermost) {
                self.end(key.0, key.1, &name, end_ns, Map::new());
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
    fn sums_that_no_reader_would_take_are_dropped() {
        let call = format!(r#",["C",1,0,0,"f"],["R",1,0,{LATEST_NS},"f"]"#);
        let markers = collected(&format!(r#"[["+",1,0,0]{}]"#, call.repeat(2))).markers(0);
        assert!(markers.is_sound() && markers.overflowed && markers.list.len() == 2);
    }
}
