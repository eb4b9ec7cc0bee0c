//! The latest markers, in bounded memory.

use std::collections::VecDeque;

use sampler_profile::markers::{Shape, Turn};
use serde_json::Value;

use super::collector::Place;
use super::name::Name;
use super::record::Arguments;
use super::turns::Turns;

const LONGEST_TEXT_BYTES: usize = 64 << 10;
const MOST_TEXT_BYTES: usize = 256 << 20;

#[derive(Clone)]
pub(super) struct Entry {
    pub place: Place,
    pub category: Name,
    pub name: Name,
    pub time_ns: u64,
    pub shape: Shape,
    /// A plain call has none, and a million entries are kept.
    pub details: Option<Box<Details>>,
}

#[derive(Clone)]
pub(super) struct Details {
    pub arguments: Box<str>,
    /// Their starts are on the records' clock.
    pub turns: Box<[Turn]>,
}

#[derive(Clone, Default)]
pub(super) struct Timeline {
    capacity: usize,
    pub entries: VecDeque<Entry>,
    text_bytes: usize,
    pub overflowed: bool,
}

impl Details {
    #[inline(always)]
    pub fn of(arguments: Arguments, turns: Turns) -> Option<Box<Self>> {
        (arguments.is_some() || !turns.0.is_empty()).then(|| {
            let text = arguments.filter(|map| !map.is_empty()).map(|map| Value::Object(*map).to_string());
            let arguments = text.filter(|text| text.len() <= LONGEST_TEXT_BYTES).unwrap_or_default().into();
            Box::new(Self { arguments, turns: turns.0.into() })
        })
    }
}

impl Entry {
    pub fn end_ns(&self) -> u64 {
        self.time_ns.saturating_add(if let Shape::Slice(length) = self.shape { length } else { 0 })
    }

    fn text_bytes(&self) -> usize {
        let details = self.details.as_ref();
        self.name.len() + details.map_or(0, |details| details.arguments.len() + size_of_val(&*details.turns))
    }
}

impl Timeline {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, ..Self::default() }
    }

    #[inline(always)]
    pub fn keep(&mut self, entry: Entry) {
        self.text_bytes += entry.text_bytes();
        self.entries.push_back(entry);
        while (self.entries.len() > self.capacity || self.text_bytes > MOST_TEXT_BYTES)
            && let Some(oldest) = self.entries.pop_front()
        {
            (self.text_bytes, self.overflowed) = (self.text_bytes - oldest.text_bytes(), true);
        }
    }
}
