//! Says which spans a thread was in, at one time after another.

use rustc_hash::FxHashMap;

use super::collector::Entry;
use super::nesting::Name;

/// The outermost are kept.
const MOST_SPANS: usize = 64;

/// One thread's spans.
#[derive(Default)]
pub struct Labels<'a> {
    /// The last to start is first.
    waiting: Vec<&'a Entry>,
    /// In the order of their starts.
    open: Vec<&'a Entry>,
}

impl<'a> Labels<'a> {
    /// `spans` are in the order of their ends.
    pub fn new(mut spans: Vec<&'a Entry>) -> Self {
        spans.sort_by_key(|span| std::cmp::Reverse(span.time_ns));
        Self { waiting: spans, open: Vec::new() }
    }

    /// Outermost first. `time_ns` must not go back, and `has_function` looks in the sample's stack.
    ///
    /// Nothing records which task is running, so a task's spans count only where the functions that
    /// opened them are on the stack. If that fits several tasks, what they agree on counts.
    pub fn at(&mut self, time_ns: u64, mut has_function: impl FnMut(&str) -> bool) -> Vec<Name> {
        while let Some(span) = self.waiting.pop_if(|span| span.time_ns <= time_ns) {
            self.open.push(span);
        }
        self.open.retain(|span| span.end_ns() > time_ns);
        let (mut by_task, mut openers) = (FxHashMap::<u64, Vec<Name>>::default(), FxHashMap::default());
        for span in &self.open {
            let is_running = |opener: &'a Name| *openers.entry(opener).or_insert_with(|| has_function(opener));
            if span.place.task == 0 || span.opener.as_ref().is_none_or(is_running) {
                by_task.entry(span.place.task).or_default().push(span.name.clone());
            }
        }
        let mut names = by_task.remove(&0).unwrap_or_default();
        let agreed = by_task.into_values().reduce(|mut agreed, other| {
            agreed.truncate(agreed.iter().zip(&other).take_while(|(left, right)| left == right).count());
            agreed
        });
        names.extend(agreed.unwrap_or_default());
        names.truncate(MOST_SPANS);
        names
    }
}
