//! The native walk. It either reaches the root or the depth limit, or leaves the sample deferred.

use bytemuck::{Pod, cast};
use sampler_ebpf::memory::{Memory, PAGE_BYTES, PAGE_WORDS};
use sampler_ebpf::mix;
use sampler_ebpf::records::{MAX_NATIVE_FRAMES, end};
use sampler_ebpf::rule::Rule;
use sampler_ebpf::tables::{
    BLOCK_WORDS, CHUNK_SHIFT, MAPPING_SLOTS, MAPPINGS_PER_SPACE_BITS, Mapping, Space, last_at_or_before, learned_key,
};
use sampler_ebpf::unwind::{CodeAddress, Registers, Stop, frame_pointer_rule, step, step_within};

use crate::helpers::{Repeat, UserMemory, repeat};
use crate::maps::{LEARNED, MAPPINGS, ROWS, RULES, config, entry, opaque, unknown_zero};
use crate::scratch::Scratch;

const CACHE_BITS: u32 = 12;
/// Usual frames for each round of the loop, since a round costs as much as two of them.
const BATCH: u64 = 4;

#[repr(C)]
pub struct State {
    pub registers: Registers,
    pub interpreter_frames: u64,
    frames: u64,
    /// Makes a cache key from an address, differently for each generation of mappings.
    salt: u64,
    page: StackPage,
    cache: [CachedRule; 1 << CACHE_BITS],
}

#[repr(C)]
struct CachedRule {
    key: u64,
    rule: Rule,
}

/// The stack, one page at a time: a read from the process costs as much as five whole frames.
#[repr(C)]
struct StackPage {
    address: u64,
    words: [u64; PAGE_WORDS],
}

/// Not a page's address, since it is not aligned; and far from any stack.
const NO_PAGE: u64 = 1 << 63 | 1;

impl Memory for StackPage {
    #[inline(always)]
    fn read<T: Pod>(&mut self, address: u64, into: &mut T, length: usize) -> bool {
        UserMemory.read(address, into, length)
    }

    #[inline(always)]
    fn word(&mut self, address: u64) -> Option<u64> {
        // A misaligned address keeps its low bits, so it matches no page and loads none.
        let page = address & !(PAGE_BYTES - 8);
        if page != self.address && !self.load(page) {
            return None;
        }
        Some(self.words[address as usize / 8 % PAGE_WORDS])
    }
}

impl StackPage {
    #[inline(always)]
    fn load(&mut self, page: u64) -> bool {
        let loaded = page.is_multiple_of(8) && UserMemory.read(page, &mut self.words, PAGE_BYTES as usize);
        self.address = if loaded { page } else { NO_PAGE };
        loaded
    }
}

#[inline(always)]
pub fn walk(scratch: &mut Scratch, space: &Space) {
    let state = &mut scratch.native;
    state.page.address = NO_PAGE;
    state.interpreter_frames = 0;
    state.frames = 0;
    state.salt = mix(0, space.generation.into());
    scratch.output.record.sample.native_end = end::TOO_DEEP;
    repeat(MAX_NATIVE_FRAMES, Frames { scratch, space });
}

struct Frames<'a> {
    scratch: &'a mut Scratch,
    space: &'a Space,
}

#[inline(always)]
fn cache_slot(key: u64) -> usize {
    (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - CACHE_BITS)) as usize
}

impl Frames<'_> {
    /// Leaves a frame that has a plain, cached rule and lies in the page at hand, or does nothing.
    #[inline(always)]
    fn usual_frame(&mut self) -> bool {
        let Scratch { native: state, output, .. } = self.scratch;
        let (ip, sp) = (state.registers.ip, state.registers.sp());
        let address = cast::<_, u64>(ip).wrapping_sub(1);
        let cached = &state.cache[cache_slot(address ^ state.salt)];
        if cached.key != address ^ state.salt
            || !step_within(cached.rule, &mut state.registers, state.page.address, &state.page.words)
        {
            return false;
        }
        state.interpreter_frames =
            state.interpreter_frames.wrapping_add(self.space.interpreter.contains(address).into());
        state.frames = state.frames.wrapping_add(1);
        output.push(cast(ip), sp)
    }

    /// Whether this many more frames are within the limits, whatever they are.
    #[inline(always)]
    fn has_room_for(&self, more: u64) -> bool {
        let frames = opaque(&self.scratch.native.frames).wrapping_add(more);
        frames <= MAX_NATIVE_FRAMES.into()
            && frames.wrapping_sub(opaque(&self.scratch.native.interpreter_frames)) <= config!(max_depth).into()
    }
}

impl Repeat for Frames<'_> {
    #[inline(always)]
    fn round(&mut self) -> bool {
        if !self.scratch.native.registers.ip.is_interrupted()
            && self.has_room_for(BATCH + 1)
            && (self.usual_frame() && self.usual_frame() && self.usual_frame() && self.usual_frame())
        {
            return true;
        }
        let Scratch { native: state, output, copy, .. } = self.scratch;
        let address = state.registers.ip.for_lookup();
        let key = address ^ state.salt;
        let cached = &mut state.cache[cache_slot(key)];
        if cached.key != key {
            cached.rule = find_rule(self.space, address);
            // A miss is not kept, because the host is about to supply the rule.
            cached.key = if cached.rule == Rule::MISSING { 0 } else { key };
        }
        let mut rule = opaque(&cached.rule);
        if rule == Rule::FRAME_POINTER && state.registers.ip.is_interrupted() {
            rule = frame_pointer_rule(address, &mut UserMemory);
        } else if rule == Rule::SIGNAL {
            // The kernel made this return address: no call comes before it.
            state.registers.ip = CodeAddress::interrupted(state.registers.ip.get());
        }
        output.push(cast(state.registers.ip), state.registers.sp());
        state.interpreter_frames =
            state.interpreter_frames.wrapping_add(self.space.interpreter.contains(address).into());
        state.frames = state.frames.wrapping_add(1);
        if let Err(stop) = step(rule, &mut state.registers, &mut state.page) {
            output.record.sample.native_end = if stop == Stop::Root { end::ROOT } else { end::DEFERRED };
            copy.can_resume = (stop == Stop::NoRule).into();
            return false;
        }
        self.has_room_for(1)
    }
}

/// The last of the space's mappings that starts at or before `address`, or its first.
#[inline(always)]
pub fn mapping_before(space: &Space, address: u64) -> Option<&'static Mapping> {
    let at = |index: u32| MAPPINGS.get(space.first_mapping.wrapping_add(index) % MAPPING_SLOTS);
    at(last_at_or_before::<MAPPINGS_PER_SPACE_BITS>(space.mapping_count as u32, unknown_zero(), |index| {
        at(index).is_some_and(|mapping| mapping.start <= address)
    }))
}

#[inline(never)]
fn find_rule(space: &Space, address: u64) -> Rule {
    lookup(space, address).unwrap_or(Rule::MISSING)
}

#[inline(always)]
fn lookup(space: &Space, address: u64) -> Option<Rule> {
    let mapping = mapping_before(space, address)?;
    let (range, origin, directory) =
        (opaque(&mapping.start)..opaque(&mapping.end), opaque(&mapping.origin), opaque(&mapping.directory));
    if !range.contains(&address) || opaque(&mapping.generation) != space.generation {
        return None;
    }
    if directory == Mapping::FRAME_POINTERS {
        return Some(Rule::FRAME_POINTER);
    }
    let offset = address.wrapping_sub(origin);
    let chunk = row_word(directory.wrapping_add((offset >> CHUNK_SHIFT) as u32))?;
    if chunk == 0 {
        return None;
    }
    let last_possible_row = (offset as u32) << 16 | 0xffff;
    let row = |index: u32| row_word(chunk.wrapping_add(1).wrapping_add(index));
    let index = last_at_or_before::<CHUNK_SHIFT>(row_word(chunk)?, unknown_zero(), |index| {
        row(index).is_some_and(|row| row <= last_possible_row)
    });
    let rule = *RULES.get(row(index)? & 0xffff)?;
    if rule != Rule::MISSING {
        return Some(rule);
    }
    entry(LEARNED.get_ptr_mut(learned_key(directory, offset))).copied()
}

#[inline(always)]
fn row_word(index: u32) -> Option<u32> {
    ROWS.get(index / BLOCK_WORDS as u32).map(|block| block[index as usize % BLOCK_WORDS])
}
