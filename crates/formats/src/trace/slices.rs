//! Joins neighbouring stretches into nested slices, as far as their stacks agree from the root.

use super::document::Slice;
use super::placing::Stretch;

/// Perfetto loses the parents of slices that are deeper than 512.
const DEEPEST: usize = 500;
const KEPT_AT_EACH_END: usize = DEEPEST / 2 - 1;

/// A deeper stack has the name `left_out` in place of its middle. `None` if it takes over `most`.
pub fn join(stretches: &[Stretch<'_>], left_out: u32, most: usize) -> Option<Vec<Slice>> {
    let mut slices: Vec<Slice> = Vec::new();
    // The indexes of the slices that the last stretch was part of, root first.
    let mut open: Vec<usize> = Vec::new();
    let (mut last_end_us, mut shortened) = (0, Vec::new());
    for &Stretch { start_us, end_us, sample } in stretches.iter().filter(|stretch| stretch.end_us > stretch.start_us) {
        let Some(mut path) = sample.path.as_deref() else { continue };
        if path.len() > DEEPEST {
            shortened.clear();
            shortened.extend(path[..KEPT_AT_EACH_END].iter().chain([&left_out]));
            shortened.extend(&path[path.len() - KEPT_AT_EACH_END..]);
            path = &shortened;
        }
        let shared = open
            .iter()
            .zip(path)
            .take_while(|&(&index, &display_name)| slices[index].display_name == display_name)
            .count();
        open.truncate(if start_us == last_end_us { shared } else { 0 });
        for &display_name in &path[open.len()..] {
            open.push(slices.len());
            slices.push(Slice { display_name, start_us, length_us: 0, weight: 0 });
        }
        for &index in &open {
            let slice = &mut slices[index];
            (slice.length_us, slice.weight) = (end_us - slice.start_us, slice.weight.saturating_add(sample.weight));
        }
        last_end_us = end_us;
        if slices.len() > most {
            return None;
        }
    }
    Some(slices)
}
