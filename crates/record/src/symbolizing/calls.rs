//! Corrects the frames whose names depend on their neighbours in a stack.
//!
//! Code that several functions share gets the name that its caller's debug data has for the call. A
//! compiler's wrapper is left out where the function that it wraps comes next.

use rustc_hash::FxHashMap;
use sampler_profile::intern::Interner;
use sampler_profile::{Function, Location};
use sampler_symbolize::symbols::{Layer, Resolved, SourceFrame};

use super::symbolizer::Symbolizer;
use crate::aggregation::RawFrame;

pub(super) struct Calls<'a> {
    /// By raw frame, its native frames.
    frames: Vec<&'a [SourceFrame]>,
    /// By raw frame, whether it can need a correction. Few do.
    is_special: Vec<bool>,
    /// The corrected locations: by the raw frame, the name that its caller has for it, and whether its last frame is
    /// left out.
    corrected: FxHashMap<(u32, Option<&'a str>, bool), u32>,
}

impl<'a> Calls<'a> {
    pub fn new<'p>(raw_frames: impl Iterator<Item = &'p RawFrame>, symbolizer: &'a Symbolizer) -> Self {
        let frames_of = |raw_frame: &RawFrame| match *raw_frame {
            RawFrame::Native { module, address, sighting, .. } => match symbolizer.get(module, address, sighting) {
                Resolved::Named(frames) => &frames[..],
                _ => &[],
            },
            _ => &[],
        };
        let frames: Vec<_> = raw_frames.map(frames_of).collect();
        let is_special =
            |SourceFrame { calls, .. }: &SourceFrame| calls.layer != Layer::Body || calls.sharers.is_some();
        let is_special = frames.iter().map(|frames| frames.iter().any(is_special)).collect();
        Self { frames, is_special, corrected: FxHashMap::default() }
    }

    /// `stack` holds locations, root first. A raw frame's location has the raw frame's own index.
    pub fn correct(&mut self, stack: &mut Vec<u32>, locations: &mut Vec<Location>, functions: &mut Interner<Function>) {
        if !stack.iter().any(|&raw_frame| self.is_special.get(raw_frame as usize) == Some(&true)) {
            return;
        }
        let mut caller: Option<&'a SourceFrame> = None;
        for index in 0..stack.len() {
            let frames_at = |index: usize| self.frames.get(*stack.get(index)? as usize).copied();
            let (raw_frame, frames) = (stack[index], frames_at(index).unwrap_or_default());
            let called = frames.first().zip(caller).and_then(|(frame, caller)| frame.called_as(caller));
            caller = frames.last();
            let callee = frames_at(index + 1).and_then(<[_]>::first);
            let is_wrapper = caller.zip(callee).is_some_and(|(caller, callee)| caller.wraps(callee));
            if called.is_none() && !is_wrapper {
                continue;
            }
            stack[index] = *self.corrected.entry((raw_frame, called, is_wrapper)).or_insert_with(|| {
                let mut location = locations[raw_frame as usize].clone();
                if let (Some(name), Some(line)) = (called, location.lines.first_mut()) {
                    let function = Function { name: name.to_owned(), ..functions[line.function as usize].clone() };
                    line.function = functions.insert_full(function).0 as u32;
                }
                location.lines.truncate(location.lines.len() - usize::from(is_wrapper));
                locations.push(location);
                locations.len() as u32 - 1
            });
        }
        stack.retain(|&location| !locations[location as usize].lines.is_empty());
    }
}
