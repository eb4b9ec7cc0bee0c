//! What the rows of a table stand for: functions, or with `--lines`, `--addresses` or `--threads` parts of them.

use super::view::{Frame, View};
use crate::intern::Interner;

/// How finely a table divides the samples.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Grain {
    Functions,
    /// By line, address or thread too, where the view tells those apart.
    Parts,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Entry<'a> {
    pub frame: Frame,
    pub thread: Option<&'a str>,
}

impl Entry<'_> {
    /// All of a function.
    pub fn whole(function: u32) -> Self {
        Self { frame: Frame { function, detail: 0 }, thread: None }
    }
}

/// Numbers the entries of a view. A whole function keeps its own index, which spares most tables any hashing.
pub(super) struct Entries<'a> {
    function_count: usize,
    pub is_split: bool,
    parts: Interner<Entry<'a>>,
}

impl<'a> Entries<'a> {
    pub fn new(view: &View<'a>, grain: Grain) -> Self {
        let is_split = grain == Grain::Parts && view.splits_functions();
        Self { function_count: view.profile.functions.len(), is_split, parts: Interner::default() }
    }

    pub fn find(&self, entry: Entry<'a>) -> Option<usize> {
        if entry == Entry::whole(entry.frame.function) {
            return Some(entry.frame.function as usize);
        }
        Some(self.function_count + self.parts.get_index_of(&entry)?)
    }

    /// Calls `count` once for each entry of each stack, however deep it recurses, with the entry's number
    /// and whether it is the leaf. A stack is its frames, its thread, and a value for `count`.
    pub fn for_each<'s, T: Copy>(
        &mut self,
        stacks: impl Iterator<Item = (&'s [Frame], Option<&'a str>, T)>,
        mut count: impl FnMut(usize, Entry<'a>, bool, T),
    ) {
        let mut last_counted_in = vec![usize::MAX; self.function_count + self.parts.len()];
        for (index, (frames, thread, value)) in stacks.enumerate() {
            for (depth, &frame) in frames.iter().rev().enumerate() {
                let entry = if self.is_split { Entry { frame, thread } } else { Entry::whole(frame.function) };
                let number = self.find(entry).unwrap_or_else(|| {
                    self.parts.insert(entry);
                    last_counted_in.push(usize::MAX);
                    last_counted_in.len() - 1
                });
                if std::mem::replace(&mut last_counted_in[number], index) != index {
                    count(number, entry, depth == 0, value);
                }
            }
        }
    }
}
