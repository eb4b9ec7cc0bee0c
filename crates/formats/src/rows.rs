//! A view's stacks as sorted rows of names, from which folded stacks and the call tree are written.

use rustc_hash::FxHashMap;
use sampler_profile::intern::{Interner, ranks};
use sampler_profile::view::View;

use super::display_names::TRUNCATED;

pub struct Rows {
    /// In order, so that their indexes compare as they do.
    pub display_names: Vec<String>,
    /// Distinct stacks in order, each with its process and thread first, and their values.
    pub rows: Vec<(Vec<u32>, u64)>,
}

impl Rows {
    pub fn new(view: &View<'_>, escape: fn(&str) -> String) -> Self {
        let mut display_names = Interner::default();
        let (mut by_head, mut by_frame) = (FxHashMap::default(), FxHashMap::default());
        let mut display_name = |text: &str| display_names.insert_full(escape(text)).0 as u32;
        let mut rows: Vec<(Vec<u32>, u64)> = Vec::with_capacity(view.stacks.len());
        for (stack, &value) in &view.stacks {
            let process = Some(stack.process).filter(|name| !name.is_empty());
            let head = [process, stack.thread].into_iter().flatten();
            let mut row = Vec::with_capacity(head.clone().count() + stack.frames.len());
            row.extend(head.map(|text| *by_head.entry(text).or_insert_with(|| display_name(text))));
            row.extend(
                stack
                    .frames
                    .iter()
                    .map(|&frame| *by_frame.entry(frame).or_insert_with(|| display_name(&view.display_name(frame)))),
            );
            if stack.truncated {
                row.insert(row.len() - stack.frames.len() + view.label_frames(&stack.frames), display_name(TRUNCATED));
            }
            rows.push((row, value));
        }
        let ranks = ranks(&display_names);
        display_names.sort_unstable();
        rows.iter_mut()
            .flat_map(|row| &mut row.0)
            .for_each(|display_name| *display_name = ranks[*display_name as usize]);
        rows.sort_unstable();
        // Different functions can share a name, and then their stacks share a row.
        rows.dedup_by(|next, kept| (next.0 == kept.0).then(|| kept.1 += next.1).is_some());
        Self { display_names: display_names.into_iter().collect(), rows }
    }
}
