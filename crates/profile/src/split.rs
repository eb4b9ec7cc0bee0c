//! Splits a profile by labels, for `--by`.
//!
//! Each stack gets a root frame such as `[pid=12]` for each value. Every table and format then tells the values
//! apart, and a value's total is that of its frame.

use std::borrow::Borrow;

use rustc_hash::FxHashMap;

use super::intern::Interner;
use super::view::{Options, View};
use super::{Function, Language, Line, Location, Profile, Stack};

pub struct Split<P> {
    whole: P,
    /// `None` without `--by`.
    with_frames: Option<Profile>,
}

impl<P: Borrow<Profile>> Split<P> {
    pub fn new(whole: P, options: &Options) -> Self {
        let mut with_frames = (!options.by.is_empty()).then(|| whole.borrow().clone());
        with_frames.iter_mut().for_each(|profile| profile.add_label_frames(&options.by));
        Self { whole, with_frames }
    }

    pub fn whole(&self) -> &Profile {
        self.whole.borrow()
    }

    pub fn view<'a>(&'a self, options: &'a Options) -> View<'a> {
        let mut view = View::new(self.with_frames.as_ref().unwrap_or(self.whole()), options);
        view.unsplit = self.whole();
        view
    }
}

impl Profile {
    /// Keys that no sample has are passed over.
    pub fn add_label_frames(&mut self, keys: &[String]) {
        let keys: Interner<_> = keys.iter().filter(|key| self.label_keys().contains(key.as_str())).collect();
        if keys.is_empty() {
            return;
        }
        let (mut names, mut roots_of) = (Interner::default(), FxHashMap::default());
        let mut stacks = Interner::default();
        for index in 0..self.aggregates.len() {
            let aggregate = self.aggregates[index];
            let roots = roots_of.entry((aggregate.thread, aggregate.labels)).or_insert_with(|| {
                let frames = keys.iter().flat_map(|key| {
                    let values: Vec<_> =
                        self.label_values(&aggregate, key).map(|value| format!("[{key}={value}]")).collect();
                    if values.is_empty() { vec![format!("[no {key}]")] } else { values }
                });
                frames.map(|name| (self.locations.len() + names.insert_full(name).0) as u32).collect::<Vec<_>>()
            });
            let stack = &self.stacks[aggregate.stack as usize];
            let stack = Stack { locations: [&roots[..], &stack.locations].concat(), ..*stack };
            self.aggregates[index].stack = stacks.insert_full(stack).0 as u32;
        }
        self.stacks = stacks.into_iter().collect();
        for name in names {
            let lines = vec![Line { function: self.functions.len() as u32, number: 0 }];
            self.locations.push(Location { address: 0, lines });
            self.functions.push(Function { name, language: Language::Label, ..Function::default() });
        }
    }
}
