//! The stacks of a report, as paths in one tree, so that a common beginning is stored once.

use sampler_profile::AggregatedSample;
use sampler_profile::intern::Interner;
use sampler_profile::view::{Frame, View};
use serde::Serialize;

/// Stands for no index, as it does in the page's script.
pub(super) const NONE: i64 = -1;

/// Only what a stack uses gets an index, so that the file holds no name that the view leaves out.
#[derive(Default)]
pub(super) struct Stacks {
    /// Indexes into the profile's functions.
    pub functions: Interner<u32>,
    /// `None` is the mark of a truncated stack.
    pub frames: Interner<Option<Frame>>,
    /// The path before the last frame, and that frame.
    paths: Interner<(Option<u32>, u32)>,
}

/// Stored as one array for each field, which compresses better than an array of objects.
#[derive(Serialize)]
pub(super) struct Paths {
    /// How far back the path without its last frame is, or 0. It is mostly 1, which packs well.
    back: Vec<u32>,
    frame: Vec<u32>,
}

impl Stacks {
    /// The path of each aggregate's stack, or [`NONE`] if it has no frames.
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
        let mut path = None;
        for frame in labels.iter().copied().map(Some).chain(mark).chain(code.iter().copied().map(Some)) {
            let (index, is_new) = self.frames.insert_full(frame);
            self.functions.extend(frame.filter(|_| is_new).map(|frame| frame.function));
            path = Some(self.paths.insert_full((path, index as u32)).0 as u32);
        }
        path.map_or(NONE, i64::from)
    }

    /// The report's index of one of the profile's functions.
    pub fn function(&mut self, function: u32) -> usize {
        self.functions.insert_full(function).0
    }

    pub fn paths(&self) -> Paths {
        let paths = self.paths.iter().zip(0..);
        let (back, frame) = paths.map(|(&(before, frame), index)| (index - before.unwrap_or(index), frame)).unzip();
        Paths { back, frame }
    }
}
