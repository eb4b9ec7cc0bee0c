//! Drives the Python walk, and sends each code object to the host when it is first seen.

use core::mem::offset_of;

use sampler_ebpf::config::MAX_DEPTH;
use sampler_ebpf::python::frames::{Item, Walk};
use sampler_ebpf::python::layout::Interpreter;
use sampler_ebpf::python::threads::{MAX_SEARCH_STEPS, MAX_STATES, Search, Thread};
use sampler_ebpf::python::{Fields, code};
use sampler_ebpf::records::{Code, PythonEntry, end, kind};
use sampler_ebpf::tables::Process;

use crate::helpers::{Repeat, UserMemory, repeat, send};
use crate::maps::{SENT_CODE, SENT_CODE_SETS, THREAD_STATE_SLOTS, THREAD_STATES, config, entry, opaque};
use crate::scratch::Scratch;
use crate::task::Current;

/// An id is a code object's fingerprint, with the digest of its names in these bits.
const DIGEST_BITS: u64 = 0xf_ffff;
/// Where names must be read to detect a recycled code object, each sample reads those of the
/// innermost frames and of one in every [`SPOT_CHECK_STRIDE`] of the rest. Once a process is
/// caught recycling, all of its frames are checked.
const INNERMOST_CHECKED: u64 = 2;
const SPOT_CHECK_STRIDE: u64 = 32;

#[repr(C)]
pub struct State {
    search: Search,
    walk: Walk,
    next_state: u64,
    depth: u64,
    fingerprint: u64,
    spare: Fields,
    code: Code,
}

#[inline(never)]
pub fn walk(scratch: &mut Scratch, interpreter: &Interpreter, process: &mut Process) {
    let task = Current::get();
    let tid = scratch.output.record.sample.tid;
    let sp = scratch.copy.sp;
    let Some(last_state) = entry(THREAD_STATES.get_ptr_mut(tid % THREAD_STATE_SLOTS)) else { return };
    let search = &mut scratch.python.search;
    search.thread = Thread { fs_base: task.fs_base(), stack_low: sp, stack_high: task.stack_top(sp).unwrap_or(0) };
    let owner = process.salt ^ u64::from(tid);
    let hint = if last_state[0] == owner { last_state[1] } else { 0 };
    if search.begin(interpreter, hint, &mut UserMemory) {
        repeat(MAX_SEARCH_STEPS, States { search, interpreter });
    }
    if opaque(&search.count) == 0 {
        return;
    }
    *last_state = [owner, search.found[0].state];
    scratch.python.walk.begin(&interpreter.layout, &search.found[0], &mut UserMemory);
    scratch.python.next_state = 1;
    scratch.python.depth = 0;
    scratch.output.record.sample.python_end = end::TOO_DEEP;
    repeat(2 * MAX_DEPTH + 2 * MAX_STATES as u32, Frames { scratch, interpreter, process });
}

struct States<'a> {
    search: &'a mut Search,
    interpreter: &'a Interpreter,
}

impl Repeat for States<'_> {
    #[inline(always)]
    fn round(&mut self) -> bool {
        self.search.step(&self.interpreter.layout, &mut UserMemory)
    }
}

struct Frames<'a> {
    scratch: &'a mut Scratch,
    interpreter: &'a Interpreter,
    process: &'a mut Process,
}

impl Repeat for Frames<'_> {
    #[inline(always)]
    fn round(&mut self) -> bool {
        let Scratch { python: state, output, .. } = self.scratch;
        match state.walk.next(self.interpreter, &mut UserMemory) {
            Item::Frame { position } => {
                if state.depth >= config!(max_depth).into() {
                    return false;
                }
                state.depth = state.depth.wrapping_add(1);
                let id = identify(self.scratch, self.interpreter, self.process);
                self.scratch.output.push(id, position as u64)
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
            Item::Unreadable => {
                output.record.sample.python_end = end::UNREADABLE;
                false
            }
        }
    }
}

/// The id of the current frame's code object, which the host has by the time the sample arrives.
#[inline(always)]
fn identify(scratch: &mut Scratch, interpreter: &Interpreter, process: &mut Process) -> u64 {
    let (state, layout) = (&mut scratch.python, &interpreter.layout);
    let fingerprint = code::fingerprint(layout, process.salt, state.walk.code_address, &state.walk.code);
    let Some(sent) = entry(SENT_CODE.get_ptr_mut(fingerprint as u32 % SENT_CODE_SETS)) else { return 0 };
    let known = if (sent[0] ^ fingerprint) <= DIGEST_BITS { sent[0] } else { sent[1] };
    let spot = (scratch.output.record.sample.time_ns >> 8).wrapping_add(state.depth).is_multiple_of(SPOT_CHECK_STRIDE);
    let suspect = layout.code_version == 0 && (state.depth <= INNERMOST_CHECKED || spot || process.recycles_code != 0);
    if (known ^ fingerprint) <= DIGEST_BITS && !suspect {
        return known;
    }
    state.fingerprint = fingerprint;
    identify_by_names(scratch, interpreter, process, sent)
}

#[inline(never)]
fn identify_by_names(
    scratch: &mut Scratch,
    interpreter: &Interpreter,
    process: &mut Process,
    sent: &mut [u64; 2],
) -> u64 {
    let (state, layout) = (&mut scratch.python, &interpreter.layout);
    let digest = code::names_digest(layout, &state.walk.code, &mut state.spare, &mut UserMemory);
    state.code.id = state.fingerprint & !DIGEST_BITS | digest & DIGEST_BITS;
    let id = opaque(&state.code.id);
    let way = usize::from((sent[0] ^ id) > DIGEST_BITS);
    if sent[way] == id {
        return id;
    }
    if (sent[way] ^ id) <= DIGEST_BITS {
        process.recycles_code = 1;
    }
    if send_code(scratch, interpreter) {
        *sent = [id, sent[1 - way]];
    }
    id
}

#[inline(never)]
fn send_code(scratch: &mut Scratch, interpreter: &Interpreter) -> bool {
    let State { code: record, walk, spare, .. } = &mut scratch.python;
    let sample = &scratch.output.record.sample;
    (record.kind, record.pid, record.time_ns, record.address) =
        (kind::CODE, sample.pid, sample.time_ns, walk.code_address);
    code::describe(&interpreter.layout, &walk.code, record, spare, &mut UserMemory);
    let length = offset_of!(Code, line_table).wrapping_add(record.line_table_length as usize);
    // The host must read what is missing while the process still lives.
    send(record, length, record.whole == 0)
}
