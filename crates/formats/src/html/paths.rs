//! Lists of numbers as paths in one tree, so that a common beginning is stored once.

use sampler_profile::intern::Interner;
use serde::Serialize;

/// Stands for no index, as it does in the page's script.
pub(super) const NONE: i64 = -1;

/// For each path, the one before its last step, and that step.
#[derive(Default)]
pub(super) struct PathTree(Interner<(Option<u32>, u32)>);

/// Stored as one array for each field, which compresses better than an array of objects.
#[derive(Serialize)]
pub(super) struct Paths {
    /// How far back the path without its last step is, or 0. It is mostly 1, which packs well.
    back: Vec<u32>,
    last: Vec<u32>,
}

impl PathTree {
    /// The path's index, or [`NONE`] if it has no steps.
    pub fn add(&mut self, steps: impl Iterator<Item = usize>) -> i64 {
        let path = steps.fold(None, |path, step| Some(self.0.insert_full((path, step as u32)).0 as u32));
        path.map_or(NONE, i64::from)
    }

    pub fn paths(&self) -> Paths {
        let paths = self.0.iter().zip(0..);
        let (back, last) = paths.map(|(&(before, step), index)| (index - before.unwrap_or(index), step)).unzip();
        Paths { back, last }
    }
}
