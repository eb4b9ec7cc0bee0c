//! Puts a precise event's own instruction at the leaf of its stack.
//!
//! The stack is walked from the interrupt, which comes some instructions after the event. In between,
//! the thread may have called functions or returned from some. A function that has returned is only put
//! below one whose machine code can call it, so that the correction makes up no call.

use std::ops::Range;
use std::sync::Arc;

use sampler_symbolize::unwind::{Branch, MachineCode};
use sampler_walker::{CodeAddress, NativeFrame};

use crate::address_space::Space;
use crate::health::Truncation;
use crate::processes::Modules;

/// How many of the innermost frames can be newer than the event.
const NEWER_FRAMES: usize = 3;
/// How many of a function's calls are looked into, for an event that is two calls away.
const RECENT_CALLS: usize = 8;
/// An indirect call is taken to be the one that returned if it is at most this far back.
const NEAR_BYTES: u64 = 128;
const MOST_REMEMBERED_FUNCTIONS: usize = 1 << 12;

/// What the correction needs to know of the target's code, at its runtime addresses.
trait Code {
    fn function_around(&self, ip: CodeAddress) -> Option<Range<u64>>;
    /// The calls of the function around `ip`, and its jumps to other functions, in address order.
    fn branches_around(&mut self, ip: CodeAddress) -> Vec<Branch>;
}

/// `frames` are those at the interrupt. After an error they are only what is sure.
pub fn correct(
    frames: &mut Vec<NativeFrame>,
    event_ip: u64,
    has_kernel_frames: bool,
    space: &Space,
    modules: &mut Modules,
) -> Result<(), Truncation> {
    let mut code = MappedCode { space, modules };
    // Both the event and the interrupt were in the kernel, where the user stack stands still.
    if event_ip.cast_signed() < 0 || frames.is_empty() {
        return Ok(());
    }
    let ip = CodeAddress::interrupted(event_ip);
    // The thread has left the kernel since the event. Only a system call leaves a trace of where.
    if has_kernel_frames && !code.follows_system_call(ip) {
        frames.clear();
        return Err(Truncation::Skid);
    }
    put_at_leaf(frames, ip, &mut code)
}

fn put_at_leaf(frames: &mut Vec<NativeFrame>, ip: CodeAddress, code: &mut impl Code) -> Result<(), Truncation> {
    // Generated code has no known functions, so its stack stays that of the interrupt.
    let Some(function) = code.function_around(ip) else { return Ok(()) };
    let newest = &frames[..frames.len().min(NEWER_FRAMES)];
    if let Some(index) = newest.iter().position(|frame| function.contains(&frame.ip.for_lookup())) {
        frames.drain(..index);
        frames[0].ip = ip;
        return Ok(());
    }
    let Some((index, calls)) = find_caller(newest, &function, code) else {
        *frames = vec![NativeFrame { ip, sp: frames[0].sp }];
        return Err(Truncation::Skid);
    };
    // Each new frame lies below its caller, which is all that placing Python's frames asks of it.
    let sp = frames[index].sp;
    let addresses = calls.into_iter().map(CodeAddress::returning_to).chain([ip]).zip(0..);
    let mut new: Vec<_> = addresses.map(|(ip, depth)| NativeFrame { ip, sp: sp.wrapping_sub(8 * depth) }).collect();
    new.reverse();
    frames.splice(..=index, new);
    Ok(())
}

/// The frame from which `function` was reached, and the return addresses on the way, outermost first.
/// There are none if that frame jumps there, as to its own cold part.
fn find_caller(frames: &[NativeFrame], function: &Range<u64>, code: &mut impl Code) -> Option<(usize, Vec<u64>)> {
    let leads_there = |branch: &&Branch| branch.target.is_some_and(|target| function.contains(&target));
    let (mut recent_calls, mut last_indirect) = (Vec::new(), None);
    for (index, frame) in frames.iter().enumerate() {
        let branches = code.branches_around(frame.ip);
        let (before, after) = branches.split_at(branches.partition_point(|branch| branch.end <= frame.ip.get()));
        // Those further on come next, since the function may be in a loop.
        let nearest_first = || before.iter().rev().chain(after.iter().rev());
        if let Some(branch) = nearest_first().find(leads_there) {
            return Some((index, Vec::from_iter(branch.is_call.then_some(branch.end))));
        }
        recent_calls
            .extend(nearest_first().filter(|branch| branch.is_call).take(RECENT_CALLS).map(|&call| (index, call)));
        // A caller's very last call is the one that is still going on.
        let mut last_calls = before.iter().rev().filter(|branch| branch.is_call).take(if index == 0 { 1 } else { 2 });
        let indirect = last_calls.find(|call| call.target.is_none() && frame.ip.get() - call.end <= NEAR_BYTES);
        last_indirect = last_indirect.or(indirect.map(|call| (index, vec![call.end])));
    }
    let through_another = recent_calls.iter().find_map(|&(index, call)| {
        let branches = code.branches_around(CodeAddress::interrupted(call.target?));
        let branch = branches.iter().rfind(leads_there)?;
        Some((index, [call.end].into_iter().chain(branch.is_call.then_some(branch.end)).collect()))
    });
    through_another.or(last_indirect)
}

struct MappedCode<'a> {
    space: &'a Space,
    modules: &'a mut Modules,
}

impl MappedCode<'_> {
    fn follows_system_call(&self, ip: CodeAddress) -> bool {
        self.space.find(ip).is_some_and(|mapping| {
            let address = mapping.file_address(ip.get());
            let segment = self.modules[mapping.module].module.elf().and_then(|elf| elf.segment_around(address));
            segment
                .is_some_and(|(start, bytes)| MachineCode { start: start.0, bytes }.follows_system_call(address.0, 0))
        })
    }
}

impl Code for MappedCode<'_> {
    fn function_around(&self, ip: CodeAddress) -> Option<Range<u64>> {
        let mapping = self.space.find(ip)?;
        self.modules[mapping.module].function_around(mapping, ip)
    }

    fn branches_around(&mut self, ip: CodeAddress) -> Vec<Branch> {
        let Some((function, mapping)) = self.function_around(ip).zip(self.space.find(ip)) else { return Vec::new() };
        let (start, end) = (mapping.file_address(function.start), mapping.file_address(function.end));
        let loaded = &mut self.modules[mapping.module];
        if loaded.branches.len() >= MOST_REMEMBERED_FUNCTIONS {
            loaded.branches.clear();
        }
        let module = Arc::clone(&loaded.module);
        let in_file = loaded.branches.entry(start).or_insert_with(|| {
            let segment = module.elf().and_then(|elf| elf.segment_around(start));
            segment.map_or(Vec::new(), |(first, bytes)| MachineCode { start: first.0, bytes }.branches(start.0..end.0))
        });
        let moved = |address: u64| address.wrapping_add(mapping.bias);
        in_file
            .iter()
            .map(|branch| Branch { end: moved(branch.end), target: branch.target.map(moved), ..*branch })
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each function has 0x100 bytes. 0x300 calls 0x500, 0x200 and then a pointer; 0x200 calls 0x400 and
    /// 0x100; 0x500 calls 0x600; and 0x100 jumps to 0x700.
    struct Program;

    impl Code for Program {
        fn function_around(&self, ip: CodeAddress) -> Option<Range<u64>> {
            let start = ip.for_lookup() & !0xff;
            (start < 0x1000).then_some(start..start + 0x100)
        }

        fn branches_around(&mut self, ip: CodeAddress) -> Vec<Branch> {
            let call = |end, target| Branch { end, target, is_call: true };
            match ip.for_lookup() & !0xff {
                0x100 => vec![Branch { end: 0x108, target: Some(0x700), is_call: false }],
                0x200 => vec![call(0x208, Some(0x400)), call(0x210, Some(0x100))],
                0x300 => vec![call(0x308, Some(0x500)), call(0x310, Some(0x200)), call(0x320, None)],
                0x500 => vec![call(0x508, Some(0x600))],
                _ => Vec::new(),
            }
        }
    }

    fn corrected(stack: &[u64], event_ip: u64) -> (Vec<u64>, bool) {
        let mut frames: Vec<_> =
            stack.iter().map(|&ip| NativeFrame { ip: CodeAddress::returning_to(ip), sp: ip }).collect();
        let is_whole = put_at_leaf(&mut frames, CodeAddress::interrupted(event_ip), &mut Program).is_ok();
        (frames.iter().map(|frame| frame.ip.get()).collect(), is_whole)
    }

    #[test]
    fn the_event_gets_the_callers_that_can_have_led_to_it() {
        for (event_ip, stack) in [
            (0x104, vec![0x104, 0x210, 0x310]),
            (0x204, vec![0x204, 0x310]),
            (0x404, vec![0x404, 0x208, 0x310]),
            (0x604, vec![0x604, 0x508, 0x308]),
            (0x704, vec![0x704, 0x210, 0x310]),
            (0x2000, vec![0x110, 0x210, 0x310]),
        ] {
            assert_eq!(corrected(&[0x110, 0x210, 0x310], event_ip), (stack, true));
        }
        assert_eq!(corrected(&[0x324], 0x804), (vec![0x804, 0x320], true));
    }

    #[test]
    fn an_event_that_nothing_there_calls_gets_no_callers() {
        assert_eq!(corrected(&[0x110, 0x210, 0x310], 0x804), (vec![0x804], false));
    }
}
