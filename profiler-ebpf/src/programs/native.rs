//! The native walk. It either reaches the root or the depth limit, or leaves the sample deferred.

use bytemuck::cast;
use sampler_ebpf::records::end;
use sampler_ebpf::tables::{BLOCK_WORDS, MAPPING_SLOTS, MAPPINGS_PER_SPACE_BITS, Mapping, Space, inferred_key};
use sampler_walker::cpu::{Kind, Rule, frame_pointer_rule, step, step_within};
use sampler_walker::search::last_at_or_before;
use sampler_walker::{CHUNK_SHIFT, CodeAddress, MAX_NATIVE_FRAMES, Stop, mix};

use crate::helpers::UserMemory;
use crate::maps::{INFERRED_RULES, MAPPINGS, ROWS, RULES, config, entry, opaque, unknown_zero};
use crate::repeat::{Repeat, repeat_by_lane};
use crate::scratch::{Output, Scratch};
use crate::state::{NativeState, POSITIONS, RULE_CACHE_BITS};

/// The most usual frames in one round of the loop, which itself costs as much as several.
const BATCH: u64 = 8;

#[inline(always)]
pub fn walk(scratch: &mut Scratch, space: &Space) {
    let state = &mut scratch.native;
    state.interpreter_frames = 0;
    state.frames = 0;
    state.salt = mix(0, space.generation.into());
    scratch.output.record.sample.native_end = end::TOO_DEEP;
    let Scratch { native: state, output, copy, .. } = scratch;
    Frames { state, output, can_resume: &mut copy.can_resume, space }.repeat(MAX_NATIVE_FRAMES);
}

/// Each part has a pointer of its own, since a far offset from one would take two more instructions.
struct Frames<'a> {
    state: &'a mut NativeState,
    output: &'a mut Output,
    can_resume: &'a mut u64,
    space: &'a Space,
}

#[inline(always)]
fn cache_slot(key: u64) -> usize {
    (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - RULE_CACHE_BITS)) as usize
}

impl Frames<'_> {
    /// Leaves as many frames as have a plain, cached rule and lie in the stack's window. True if that
    /// was a whole batch.
    #[inline(always)]
    fn usual_frames(&mut self) -> bool {
        let NativeState { registers, interpreter_frames, frames, salt, stack, cache, by_position } = &mut *self.state;
        let (mut ip, mut depth) = (registers.ip, registers.sp().wrapping_sub(stack.start));
        let Some(room) =
            self.output.room::<{ BATCH as usize }>().filter(|_| depth.is_multiple_of(8) && !ip.is_interrupted())
        else {
            return false;
        };
        let mut count = 0;
        for pair in room {
            let key = cast::<_, u64>(ip).wrapping_sub(1) ^ *salt;
            let cached = &mut by_position[depth.wrapping_add(stack.start) as usize / 32 % POSITIONS];
            if cached.key != key {
                *cached = cache[cache_slot(key)];
            }
            let rule = Some(cached.rule).filter(|_| cached.key == key);
            let Some(caller) =
                rule.and_then(|rule| step_within(rule, depth, registers, stack.start, &stack.words, stack.length))
            else {
                break;
            };
            *pair = [cast(ip), depth.wrapping_add(stack.start)];
            *interpreter_frames = interpreter_frames.wrapping_add(cached.rule.extra().into());
            ((ip, depth), count) = (caller, count + 1);
        }
        registers.ip = ip;
        registers.set_sp(depth.wrapping_add(stack.start));
        *frames = frames.wrapping_add(count);
        self.output.used_words = self.output.used_words.wrapping_add(2 * count);
        count == BATCH
    }

    /// Whether this many more frames are within the limits, whatever they are.
    #[inline(always)]
    fn has_room_for(&self, more: u64) -> bool {
        let frames = opaque(&self.state.frames).wrapping_add(more);
        frames <= MAX_NATIVE_FRAMES.into()
            && frames.wrapping_sub(opaque(&self.state.interpreter_frames)) <= config!(max_depth).into()
    }
}

impl Repeat for Frames<'_> {
    repeat_by_lane!(native_round, native_rounds, |body| body.output.record.sample, |scratch| {
        let Scratch { native: state, output, copy, space, .. } = scratch;
        Some(Frames { state, output, can_resume: &mut copy.can_resume, space })
    });

    #[inline(always)]
    fn round(&mut self) -> bool {
        if self.has_room_for(BATCH + 1) && self.usual_frames() {
            return true;
        }
        let Self { state, output, .. } = self;
        let address = state.registers.ip.for_lookup();
        let in_interpreter = u64::from(self.space.interpreter.contains(address));
        let key = address ^ state.salt;
        let cached = &mut state.cache[cache_slot(key)];
        if cached.key != key {
            let rule = find_rule(self.space, address);
            // A plain rule has no use for `extra`, so there it counts the interpreter's frames.
            cached.rule = if rule.kind() == Kind::Offset { rule.with_extra(in_interpreter) } else { rule };
            // A miss is not kept, because the recorder is about to supply the rule.
            cached.key = if rule == Rule::MISSING { 0 } else { key };
        }
        let mut rule = opaque(&cached.rule);
        if rule == Rule::FRAME_POINTER && state.registers.ip.is_interrupted() {
            rule = frame_pointer_rule(address, &mut UserMemory);
        } else if rule == Rule::SIGNAL {
            // The kernel made this return address: no call comes before it.
            state.registers.ip = CodeAddress::interrupted(state.registers.ip.get());
        }
        output.push(cast(state.registers.ip), state.registers.sp());
        state.interpreter_frames = state.interpreter_frames.wrapping_add(in_interpreter);
        state.frames = state.frames.wrapping_add(1);
        if let Err(stop) = step(rule, &mut state.registers, &mut state.stack) {
            output.record.sample.native_end = if stop == Stop::Root { end::ROOT } else { end::DEFERRED };
            *self.can_resume = (stop == Stop::NoRule).into();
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
    entry(INFERRED_RULES.get_ptr_mut(inferred_key(directory, offset))).copied()
}

#[inline(always)]
fn row_word(index: u32) -> Option<u32> {
    ROWS.get(index / BLOCK_WORDS as u32).map(|block| block[index as usize % BLOCK_WORDS])
}
