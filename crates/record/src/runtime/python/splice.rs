//! Decides which native frame runs each Python frame.
//!
//! From 3.10 the interpreter keeps an anchor on the C stack of each call of its evaluation loop,
//! and the native frame whose part of the stack holds the anchor is that call. This needs no
//! symbols. Before 3.10, the Nth Python frame goes with the Nth frame of the evaluation loop.

use sampler_walker::NativeFrame;
use sampler_walker::python::PythonEntry;
use sampler_walker::python::layout::link;

/// A Python frame and its index among the native ones.
#[derive(Debug, PartialEq, Eq)]
pub struct Placed {
    pub frame: PythonEntry,
    /// The index of the native frame that runs it. One past the last if the walk did not get there.
    pub runner: usize,
}

/// Places `entries` among `native`. All three lists start at the leaf.
///
/// `evaluates` says whether a native frame, by index, is the evaluation loop's. A frame that
/// `is_compiled` was pushed by native code, and goes with the nearest of its callers that was not.
pub fn place(
    link: u16,
    entries: &[PythonEntry],
    native: &[NativeFrame],
    reached_root: bool,
    evaluates: impl Fn(usize) -> bool,
    is_compiled: impl Fn(&PythonEntry) -> bool,
) -> Vec<Placed> {
    let mut placed = Vec::with_capacity(entries.len());
    let is_frame =
        |entry: &&PythonEntry| !matches!(entry.position, PythonEntry::ANCHOR | PythonEntry::NEXT_INTERPRETER);
    // In a program that is compiled as a whole, the outermost frames have no interpreted caller.
    let move_compiled_to_root = |placed: &mut [Placed]| {
        let outermost = placed.iter_mut().rev().take_while(|placed| is_compiled(&placed.frame));
        outermost.for_each(|placed| placed.runner = native.len().saturating_sub(reached_root.into()));
    };
    if link == link::NONE {
        let runners: Vec<_> = (0..native.len()).filter(|&index| evaluates(index)).collect();
        pair(entries.iter().filter(is_frame), &runners, native.len(), reached_root, &is_compiled, &mut placed);
        move_compiled_to_root(&mut placed);
        return placed;
    }
    for state in entries.split(|entry| entry.position == PythonEntry::NEXT_INTERPRETER) {
        let mut from = 0;
        let mut runner_of = |anchor: &PythonEntry| {
            let found = (from..native.len().saturating_sub(1))
                .find(|&index| (native[index].sp..native[index + 1].sp).contains(&anchor.value));
            from = found.unwrap_or(from);
            found
        };
        let state_start = placed.len();
        let mut on_this_stack = false;
        if link == link::CFRAME_EACH {
            let runners: Vec<_> = state.iter().filter(|entry| !is_frame(entry)).filter_map(&mut runner_of).collect();
            on_this_stack = !runners.is_empty();
            pair(state.iter().filter(is_frame), &runners, native.len(), reached_root, &is_compiled, &mut placed);
        } else {
            let mut last_runner = 0;
            for group in state.split_inclusive(|entry| entry.position == PythonEntry::ANCHOR) {
                let found = group.last().filter(|entry| !is_frame(entry)).and_then(&mut runner_of);
                on_this_stack |= found.is_some();
                // Without an anchor, as when the depth limit cut the group, the next evaluation frame is the best
                // guess.
                let next = || (last_runner + usize::from(on_this_stack)..native.len()).find(|&index| evaluates(index));
                last_runner = found.or_else(next).unwrap_or(if reached_root { last_runner } else { native.len() });
                placed.extend(group.iter().filter(is_frame).map(|&frame| Placed { frame, runner: last_runner }));
            }
        }
        // This thread created the state, but another is running it.
        if reached_root && !on_this_stack && state.iter().any(|entry| !is_frame(&entry)) {
            placed.truncate(state_start);
        }
        move_compiled_to_root(&mut placed[state_start..]);
    }
    placed.sort_by_key(|placed| placed.runner);
    placed
}

/// Pairs interpreted frames with runners one to one.
fn pair<'a>(
    frames: impl Iterator<Item = &'a PythonEntry> + Clone,
    runners: &[usize],
    native_count: usize,
    reached_root: bool,
    is_compiled: impl Fn(&PythonEntry) -> bool,
    placed: &mut Vec<Placed>,
) {
    // An evaluation frame that is just starting or ending has no Python frame.
    let interpreted = frames.clone().filter(|frame| !is_compiled(frame)).count();
    let has_spare = runners.len() > interpreted && runners.first().is_some_and(|&innermost| innermost <= 1);
    let runners = &runners[usize::from(has_spare && reached_root)..];
    let beyond = if reached_root { runners.last().copied().unwrap_or(0) } else { native_count };
    let mut index = 0;
    for frame in frames {
        placed.push(Placed { frame: *frame, runner: runners.get(index).copied().unwrap_or(beyond) });
        index += usize::from(!is_compiled(frame));
    }
}

#[cfg(test)]
mod tests {
    use sampler_walker::CodeAddress;

    use super::*;

    fn frame(id: u64) -> PythonEntry {
        PythonEntry { value: id, position: 0 }
    }

    fn anchor(address: u64) -> PythonEntry {
        PythonEntry { value: address, position: PythonEntry::ANCHOR }
    }

    /// Native frame N has the stack from 100 × N, and the odd ones evaluate. Ids from 100 are compiled.
    fn runners(link: u16, entries: &[PythonEntry], native_count: u64, reached_root: bool) -> Vec<(u64, usize)> {
        let native: Vec<_> =
            (0..native_count).map(|index| NativeFrame { ip: CodeAddress::returning_to(1), sp: 100 * index }).collect();
        place(link, entries, &native, reached_root, |index| index % 2 == 1, |frame| frame.value >= 100)
            .iter()
            .map(|placed| (placed.frame.value, placed.runner))
            .collect()
    }

    #[test]
    fn a_group_goes_to_the_frame_that_holds_its_anchor() {
        let entries = [frame(1), anchor(150), frame(2), frame(3), anchor(550)];
        assert_eq!(runners(link::ENTRY_FRAME, &entries, 7, true), [(1, 1), (2, 5), (3, 5)]);
    }

    #[test]
    fn frames_beyond_a_truncated_walk_go_below_it() {
        assert_eq!(
            runners(link::ENTRY_FRAME, &[frame(1), anchor(150), frame(2), anchor(950)], 3, false),
            [(1, 1), (2, 3)]
        );
    }

    #[test]
    fn a_subinterpreter_is_interleaved_and_another_threads_state_is_dropped() {
        let next = PythonEntry { value: 0, position: PythonEntry::NEXT_INTERPRETER };
        let entries = [frame(1), anchor(550), next, frame(2), anchor(150), next, frame(3), anchor(9999)];
        assert_eq!(runners(link::CFRAME_GROUP, &entries, 7, true), [(2, 1), (1, 5)]);
    }

    #[test]
    fn a_compiled_frame_takes_no_evaluation_frame_from_another() {
        let entries = [frame(1), frame(100), frame(2), frame(101)];
        assert_eq!(runners(link::NONE, &entries, 5, true), [(1, 1), (100, 3), (2, 3), (101, 4)]);
    }

    #[test]
    fn without_anchors_a_starting_evaluation_frame_is_passed_over() {
        assert_eq!(runners(link::NONE, &[frame(1), frame(2)], 7, true), [(1, 3), (2, 5)]);
        assert_eq!(runners(link::NONE, &[frame(1), frame(2), frame(3)], 7, true), [(1, 1), (2, 3), (3, 5)]);
    }
}
