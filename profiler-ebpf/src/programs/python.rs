//! Drives the Python walk, and sends each code object to the recorder when it is first seen.
//!
//! A read from the process costs several times the rest of a frame, so a frame with the same code
//! address, instruction and globals as one seen often before is taken to be the same. Only
//! generated code that is freed and made again can break that. So each sample checks in full its
//! innermost frames that are not from a file, and a few others in turn. Once a process is caught
//! out, all of its frames are checked.

use core::mem::offset_of;

use sampler_ebpf::records::{end, kind};
use sampler_ebpf::tables::Process;
use sampler_walker::MAX_DEPTH;
use sampler_walker::python::frames::{Item, Walk};
use sampler_walker::python::layout::{Interpreter, Layout};
use sampler_walker::python::threads::{MAX_SEARCH_STEPS, MAX_STATES, Thread};
use sampler_walker::python::{Activity, Code, PythonEntry, Text, code};

use crate::helpers::{UserMemory, send};
use crate::maps::{CODE_EPOCH, SENT_CODE, SENT_CODE_SETS, THREAD_STATE_SLOTS, THREAD_STATES, config, entry, opaque};
use crate::repeat::{Repeat, repeat_by_lane};
use crate::scratch::Scratch;
use crate::stack_window::BesideStack;
use crate::state::{CachedFrame, FRAME_CACHE_BITS, POSITIONS, PythonState};
use crate::task::Task;

const SPOT_CHECK_STRIDE: u64 = 64;
const CHECKS_BEFORE_TRUST: u32 = 32;
const GENERATED_FRAMES_CHECKED: u64 = 2;
/// Set beside the id of a sent code object whose file has an absolute path.
const FROM_FILE: u64 = 1 << 63;

#[inline(never)]
pub fn walk(scratch: &mut Scratch, interpreter: &Interpreter, process: &mut Process) {
    let task = Task::current();
    let tid = scratch.output.record.sample.tid;
    let sp = scratch.copy.sp;
    let Some(last_state) = entry(THREAD_STATES.get_ptr_mut(tid % THREAD_STATE_SLOTS)) else { return };
    let search = &mut scratch.python.search;
    search.thread =
        Thread { thread_pointer: task.live_thread_pointer(), stack_low: sp, stack_high: scratch.native.stack.top };
    let owner = process.salt ^ u64::from(tid);
    let hint = if last_state[0] == owner { last_state[1] } else { 0 };
    if search.begin(interpreter, hint, &mut BesideStack(&scratch.native.stack)) {
        States { scratch, interpreter }.repeat(MAX_SEARCH_STEPS);
    }
    note_activity(scratch, interpreter);
    let search = &mut scratch.python.search;
    if opaque(&search.count) == 0 {
        return;
    }
    *last_state = [owner, search.found[0].state];
    // The recorder reads a thread's name from the process, and the thread may be about to end.
    scratch.output.is_urgent = u64::from(hint == 0);
    scratch.python.walk.begin(&interpreter.layout, &search.found[0], &mut BesideStack(&scratch.native.stack));
    scratch.python.salt = process.salt ^ CODE_EPOCH.get(0).copied().unwrap_or(0);
    scratch.python.next_state = 1;
    scratch.python.digests.forget();
    scratch.python.depth = 0;
    scratch.python.generated_frames = 0;
    scratch.output.record.sample.python_end = end::TOO_DEEP;
    Frames { scratch, interpreter, process }.repeat(2 * MAX_DEPTH + 2 * MAX_STATES as u32);
}

#[inline(never)]
fn note_activity(Scratch { python: state, output, .. }: &mut Scratch, interpreter: &Interpreter) {
    if state.search.own.state != 0 {
        let futex = Task::current().call_argument();
        output.record.sample.python_activity =
            Activity::read(interpreter, &state.search.own, futex, &mut state.spare, &mut UserMemory);
    }
}

struct States<'a> {
    scratch: &'a mut Scratch,
    interpreter: &'a Interpreter,
}

impl Repeat for States<'_> {
    repeat_by_lane!(state_round, state_rounds, |body| body.scratch.output.record.sample, |scratch| {
        Some(States { interpreter: scratch.interpreter(), scratch })
    });

    #[inline(always)]
    fn round(&mut self) -> bool {
        self.scratch.python.search.step(&self.interpreter.layout, &mut UserMemory)
    }
}

struct Frames<'a> {
    scratch: &'a mut Scratch,
    interpreter: &'a Interpreter,
    process: &'a mut Process,
}

impl Repeat for Frames<'_> {
    const UNROLLED: u32 = 2;

    repeat_by_lane!(python_round, python_rounds, |body| body.scratch.output.record.sample, |scratch| {
        let process = entry(crate::maps::PROCESSES.get_ptr_mut(scratch.output.record.sample.pid))?;
        Some(Frames { interpreter: scratch.interpreter(), scratch, process })
    });

    #[inline(always)]
    fn round(&mut self) -> bool {
        let Scratch { python: state, output, native, .. } = self.scratch;
        match state.walk.next(&self.interpreter.layout, &mut BesideStack(&native.stack)) {
            Item::Frame(_) if state.depth >= config!(max_depth).into() => false,
            Item::Frame(hash) => {
                let key = hash ^ state.salt;
                let cached = &mut state.by_position[position_slot(&state.walk)];
                if cached.key != key || cached.checks < CHECKS_BEFORE_TRUST {
                    let [newer, older] = &state.cache[(key >> (64 - FRAME_CACHE_BITS)) as usize];
                    *cached = if newer.key == key { *newer } else { *older };
                }
                let turn = (output.record.sample.time_ns >> 8).wrapping_add(state.depth);
                let is_checked = state.depth == 0
                    || (cached.is_generated != 0 && state.generated_frames < GENERATED_FRAMES_CHECKED)
                    || turn.is_multiple_of(SPOT_CHECK_STRIDE)
                    || self.process.recycles_code != 0;
                state.depth = state.depth.wrapping_add(1);
                if cached.key == key && cached.checks >= CHECKS_BEFORE_TRUST && !is_checked {
                    return output.push(cached.entry.value, cached.entry.position as u64);
                }
                push_checked_frame(self.scratch, self.interpreter, self.process, key)
            }
            Item::Anchor(address) => output.push(address, PythonEntry::ANCHOR as u64),
            Item::End if state.next_state < state.search.count => {
                let running = &state.search.found[state.next_state as usize % MAX_STATES];
                state.walk.begin(&self.interpreter.layout, running, &mut UserMemory);
                state.next_state = state.next_state.wrapping_add(1);
                output.push(0, PythonEntry::NEXT_INTERPRETER as u64)
            }
            Item::End => {
                output.record.sample.python_end = end::ROOT;
                false
            }
            Item::Unreadable => goes_on_past_unreadable(self.scratch, self.interpreter),
        }
    }
}

#[inline(never)]
fn goes_on_past_unreadable(scratch: &mut Scratch, interpreter: &Interpreter) -> bool {
    let goes_on = scratch.python.walk.pass_over_starting_frame(&interpreter.layout, &mut UserMemory);
    if !goes_on {
        scratch.output.record.sample.python_end = end::UNREADABLE;
    }
    goes_on
}

#[inline(always)]
fn position_slot(walk: &Walk) -> usize {
    walk.frame_address() as usize / 64 % POSITIONS
}

#[inline(never)]
fn push_checked_frame(scratch: &mut Scratch, interpreter: &Interpreter, process: &mut Process, key: u64) -> bool {
    let Some(position) = scratch.python.walk.read_code(interpreter, &mut UserMemory) else {
        return goes_on_past_unreadable(scratch, interpreter);
    };
    let state = &mut scratch.python;
    identify_code(state, &interpreter.layout);
    let id = opaque(&state.code.id);
    let expected = &state.by_position[position_slot(&state.walk)];
    if expected.key == key && expected.entry.value != id {
        process.recycles_code = 1;
    } else if expected.key == key && expected.checks >= CHECKS_BEFORE_TRUST {
        state.generated_frames = state.generated_frames.wrapping_add(expected.is_generated.into());
        return scratch.output.push(id, position as u64);
    }
    let Some(sent) = entry(SENT_CODE.get_ptr_mut(id as u32 % SENT_CODE_SETS)) else { return false };
    let mut known = if sent[0] & !FROM_FILE == id { sent[0] } else { sent[1] };
    if known & !FROM_FILE != id {
        if !send_code(scratch, interpreter) {
            // The recorder will find the id unknown, and mark the sample.
            return scratch.output.push(id, position as u64);
        }
        known = if scratch.python.code.file.bytes[0] == b'/' { id | FROM_FILE } else { id };
        *sent = [known, sent[0]];
    }
    let is_generated = u32::from(known & FROM_FILE == 0);
    scratch.python.generated_frames = scratch.python.generated_frames.wrapping_add(is_generated.into());
    let [newer, older] = &mut scratch.python.cache[(key >> (64 - FRAME_CACHE_BITS)) as usize];
    if newer.key != key {
        core::mem::swap(newer, older);
    }
    let checks = if newer.key == key { newer.checks.wrapping_add(1) } else { 1 };
    *newer = CachedFrame { key, entry: PythonEntry { value: id, position }, checks, is_generated };
    scratch.output.push(id, position as u64)
}

/// The baseline programs' loops leave less room on the stack, so there this must not add to `send_code`'s caller.
#[cfg_attr(feature = "baseline", inline(never))]
#[cfg_attr(not(feature = "baseline"), inline(always))]
fn identify_code(state: &mut PythonState, layout: &Layout) {
    state.code.id = code::fingerprint(layout, state.salt, state.walk.code_address, &state.walk.code);
    if layout.code_version == 0 {
        state.code.id ^= state.digests.of(layout, &state.walk.code, &mut state.spare, &mut UserMemory);
    }
    state.code.id &= !FROM_FILE;
}

#[inline(never)]
fn send_code(scratch: &mut Scratch, interpreter: &Interpreter) -> bool {
    let PythonState { code: record, walk, spare, .. } = &mut scratch.python;
    let sample = &scratch.output.record.sample;
    (record.kind, record.pid, record.time_ns, record.address) =
        (kind::CODE, sample.pid, sample.time_ns, walk.code_address);
    code::describe(&interpreter.layout, &walk.code, record, spare, &mut UserMemory);
    walk.read_context(&interpreter.layout, &mut record.context, &mut UserMemory);
    let length = offset_of!(Code, line_table).wrapping_add(record.line_table_length as usize);
    // While the process still lives, the recorder must read what is missing, and what names generated code.
    send(record, length, record.whole == 0 || may_be_generated(&record.file))
}

/// Whether the file neither ends as `.py` does nor starts as `<frozen os>` does.
#[inline(always)]
fn may_be_generated(file: &Text) -> bool {
    let last = opaque(&file.length).wrapping_sub(1) as usize % file.bytes.len();
    file.bytes[last] != b'y' && (file.bytes[1], file.bytes[2]) != (b'f', b'r')
}
