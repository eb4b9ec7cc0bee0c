//! A sample's labels. `process`, `pid`, `thread` and `tid` come from its thread, and the others from its label set.

use std::borrow::Cow;
use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::intern::Interner;
use super::markers::SPAN_FILE;
use super::{AggregatedSample, Profile, Thread};

pub const PROCESS: &str = "process";
pub const PID: &str = "pid";
pub const THREAD: &str = "thread";
pub const TID: &str = "tid";
/// A sample has one for each span that it lies in, outermost first.
pub const SPAN: &str = "span";
pub const CONTAINER: &str = "container";
/// These three are Kubernetes' names.
pub const NAMESPACE: &str = "namespace";
pub const POD: &str = "pod";
pub const CONTAINER_NAME: &str = "container_name";
pub const RANK: &str = "rank";
/// Its values are the names of [`WaitKind`](crate::WaitKind).
pub const WAIT: &str = "wait";
pub const GIL: &str = "gil";
pub const HELD: &str = "held";
pub const GC: &str = "gc";
pub const YES: &str = "yes";
pub const TASK: &str = "task";
pub const AWAITED_BY: &str = "awaited_by";
/// On a part of a loop's stall, the length of the whole.
pub const STALL_MS: &str = "stall_ms";
/// Its values are the names of [`Allocator`].
pub const ALLOCATOR: &str = "allocator";

/// How memory was asked for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Allocator {
    Malloc,
    Mmap,
    PythonArena,
}

crate::choices!(Allocator {
    Malloc => ("malloc", "From malloc or one of its kin"),
    Mmap => ("mmap", "An anonymous mapping"),
    PythonArena => ("python-arena", "A mapping from which CPython takes its small objects"),
});

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Label {
    pub key: String,
    pub value: Value,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Value {
    Text(String),
    /// With its unit, which may be empty.
    Number(i64, String),
}

impl Label {
    pub fn text(key: &str, text: &str) -> Self {
        Self { key: key.to_owned(), value: Value::Text(text.to_owned()) }
    }
}

impl Value {
    /// As the user sees and types it.
    pub fn as_text(&self) -> Cow<'_, str> {
        match self {
            Self::Text(text) => text.into(),
            Self::Number(number, _) => number.to_string().into(),
        }
    }
}

impl Thread {
    fn label_value(&self, key: &str) -> Option<Cow<'_, str>> {
        let id = |id: u32| if id == 0 { Cow::from("") } else { id.to_string().into() };
        let value = match key {
            PROCESS => Cow::from(&self.process_name),
            THREAD => Cow::from(&self.name),
            PID => id(self.pid),
            TID => id(self.tid),
            _ => return None,
        };
        Some(value).filter(|value| !value.is_empty())
    }
}

impl Profile {
    /// Without those that come from its thread.
    pub fn label_set(&self, aggregate: &AggregatedSample) -> &[Label] {
        aggregate.labels.map_or(&[], |index| &self.label_sets[index as usize])
    }

    pub fn label_values<'a>(
        &'a self,
        aggregate: &AggregatedSample,
        key: &'a str,
    ) -> impl Iterator<Item = Cow<'a, str>> {
        let others = self.label_set(aggregate).iter().filter(move |label| label.key == key);
        let of_thread = self.threads[aggregate.thread as usize].label_value(key);
        of_thread.into_iter().chain(others.map(|label| label.value.as_text()))
    }

    /// The keys that some sample has.
    pub fn label_keys(&self) -> BTreeSet<&str> {
        let is_used = |key: &&str| self.threads.iter().any(|thread| thread.label_value(key).is_some());
        let others = self.label_sets.iter().flatten().map(|label| label.key.as_str());
        [PROCESS, PID, THREAD, TID].into_iter().filter(is_used).chain(others).collect()
    }

    /// Whether the samples have, for each key in `wanted`, one of the values that it gives for that key.
    pub fn has_labels(&self, aggregate: &AggregatedSample, wanted: &[(String, String)]) -> bool {
        wanted.iter().all(|(key, _)| {
            let is_wanted = |value: Cow<'_, str>| wanted.iter().any(|pair| pair.0 == *key && pair.1 == value);
            self.label_values(aggregate, key).any(is_wanted)
        })
    }

    /// Gives a `span` label to the samples whose stacks start with a span's frame, unless the profile has such labels.
    pub fn label_spans(&mut self) {
        if self.label_keys().contains(SPAN) || self.functions.iter().all(|function| function.file != SPAN_FILE) {
            return;
        }
        let span_at = |&location: &u32| {
            let function = &self.functions[self.locations[location as usize].lines.first()?.function as usize];
            (function.file == SPAN_FILE).then(|| Label::text(SPAN, &function.name))
        };
        let (mut sets, mut known) = (Interner::default(), FxHashMap::default());
        for aggregate in &mut self.aggregates {
            aggregate.labels = *known.entry((aggregate.labels, aggregate.stack)).or_insert_with(|| {
                let mut set = aggregate.labels.map(|index| self.label_sets[index as usize].clone()).unwrap_or_default();
                set.extend(self.stacks[aggregate.stack as usize].locations.iter().map_while(span_at));
                (!set.is_empty()).then(|| sets.insert_full(set).0 as u32)
            });
        }
        self.label_sets = sets.into_iter().collect();
    }
}
