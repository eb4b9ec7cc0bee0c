//! The stacks of a report, with the frames and functions that they use.

use sampler_profile::AggregatedSample;
use sampler_profile::intern::Interner;
use sampler_profile::view::{Frame, View};

use super::paths::PathTree;

/// Only what a stack uses gets an index, so that the file holds no name that the view leaves out.
#[derive(Default)]
pub(super) struct Stacks {
    /// Indexes into the profile's functions.
    pub functions: Interner<u32>,
    /// `None` is the mark of a truncated stack.
    pub frames: Interner<Option<Frame>>,
    pub paths: PathTree,
}

impl Stacks {
    /// The path of each aggregate's stack, or none if it has no frames.
    pub fn add(&mut self, view: &View<'_>, aggregates: &[&AggregatedSample]) -> Vec<i64> {
        let mut known = vec![None; view.profile.stacks.len()];
        aggregates
            .iter()
            .map(|aggregate| *known[aggregate.stack as usize].get_or_insert_with(|| self.path(view, aggregate)))
            .collect()
    }

    fn path(&mut self, view: &View<'_>, aggregate: &AggregatedSample) -> i64 {
        let mark = view.is_truncated(aggregate).then_some(None);
        let frames = view.frames_of(aggregate).unwrap_or_default();
        let (labels, code) = frames.split_at(view.label_frames(frames));
        let frames = labels.iter().copied().map(Some).chain(mark).chain(code.iter().copied().map(Some));
        self.paths.add(frames.map(|frame| {
            let (index, is_new) = self.frames.insert_full(frame);
            self.functions.extend(frame.filter(|_| is_new).map(|frame| frame.function));
            index
        }))
    }

    /// The report's index of one of the profile's functions.
    pub fn function(&mut self, function: u32) -> usize {
        self.functions.insert_full(function).0
    }
}
