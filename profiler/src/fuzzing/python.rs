//! An interpreter's memory through the walk, and its code objects through the line tables.
//!
//! The input is the memory from address 0. Its first byte picks the version.

use std::sync::LazyLock;

use bytemuck::Zeroable;
use sampler_record::runtime::python::{CodeObject, Objects, Runtime, identify, place};
use sampler_walker::memory::Memory;
use sampler_walker::python::digests::Digests;
use sampler_walker::python::frames::{Item, Walk};
use sampler_walker::python::layout::{Interpreter, Layout};
use sampler_walker::python::threads::{Search, Thread};
use sampler_walker::python::{Code, Fields, PythonEntry, code};
use sampler_walker::{CodeAddress, NativeFrame};

use super::memory::{Image, PERIOD};

static RUNTIMES: LazyLock<Vec<Runtime>> = LazyLock::new(Runtime::of_every_version);
const THREAD: Thread = Thread { thread_pointer: 7, stack_low: 0x100, stack_high: 0x900 };
/// Lists may be circles, and each caller of the walk has a bound of its own.
const MOST_STEPS: usize = 16;

pub fn run(input: &[u8]) -> bool {
    let (Some(&version), mut memory) = (input.first(), Image(input)) else { return false };
    let runtime = &RUNTIMES[usize::from(version) % RUNTIMES.len()];
    // The real list of interpreters is further in than inputs are long.
    let interpreter = Interpreter { layout: near(runtime.layout), ..runtime.loaded_at(0) };
    let (layout, mut search) = (&interpreter.layout, Search::zeroed());
    search.thread = THREAD;
    if search.begin(&interpreter, memory.word(24).unwrap_or(0), &mut memory) {
        (0..MOST_STEPS).all(|_| search.step(layout, &mut memory));
    }
    let (mut walk, mut record, mut spare) = (Walk::zeroed(), Code::zeroed(), Fields::zeroed());
    let (mut entries, mut has_line) = (Vec::new(), false);
    for running in &search.found[..search.count as usize] {
        walk.begin(layout, running, &mut memory);
        for _ in 0..MOST_STEPS {
            match walk.next(layout, &mut memory) {
                Item::End | Item::Unreadable => break,
                Item::Anchor(value) => entries.push(PythonEntry { value, position: PythonEntry::ANCHOR }),
                Item::Frame(_) => {
                    let Some(position) = walk.read_code(&interpreter, &mut memory) else { break };
                    let value = code::fingerprint(layout, 0, walk.code_address, &walk.code)
                        ^ Digests::zeroed().of(layout, &walk.code, &mut spare, &mut memory);
                    code::describe(layout, &walk.code, &mut record, &mut spare, &mut memory);
                    walk.read_context(layout, &mut record.context, &mut memory);
                    record.address = walk.code_address;
                    let mut object = CodeObject::new(&record, runtime);
                    identify(&mut object, &record, &mut Objects::new(runtime, Image(input)));
                    object.has_columns_of(&[input]);
                    has_line |= object.line(position) != 0;
                    entries.push(PythonEntry { value, position });
                }
            }
        }
        entries.push(PythonEntry { value: 0, position: PythonEntry::NEXT_INTERPRETER });
    }
    let native = [1, 2, 4, 6, 9].map(|depth| NativeFrame { ip: CodeAddress::returning_to(1), sp: depth << 8 });
    let placed =
        place(layout.link, &entries, &native, version < 128, |index| index % 2 == 1, |frame| frame.position < 0);
    assert!(placed.iter().all(|placed| placed.runner <= native.len()));
    has_line
}

fn near(layout: Layout) -> Layout {
    Layout { runtime_interpreters: 8, interpreter_next: 0, interpreter_threads: 8, ..layout }
}

pub fn seeds() -> Vec<Vec<u8>> {
    RUNTIMES.iter().zip(0..).map(|(runtime, version)| one_frame(&near(runtime.layout), version)).collect()
}

/// One thread, in one function.
fn one_frame(layout: &Layout, version: u8) -> Vec<u8> {
    // No real frame lies in the first page, and the walk counts on that.
    let [interpreter, cframe, state, frame, code, string, table] =
        [0x20, 0x30, 0x50, 0x150, 0x1e0, 0x2e0, 0x340].map(|offset| PERIOD + offset);
    let mut image = vec![0; 0x400];
    image[0] = version;
    let mut put = |base: u64, offset: u16, value: u64| {
        let place = &mut image[(base % PERIOD) as usize + usize::from(offset)..];
        place.iter_mut().zip(value.to_le_bytes()).for_each(|(byte, bits)| *byte |= bits);
    };
    put(0, layout.runtime_interpreters, interpreter);
    put(interpreter, layout.interpreter_threads as u16, state);
    put(state, layout.thread_id, THREAD.thread_pointer);
    put(state, layout.thread_cframe, if layout.thread_cframe == 0 { 0 } else { cframe });
    match layout.thread_frame {
        0 => put(cframe, layout.cframe_frame, frame),
        offset => put(state, offset, frame),
    }
    put(frame, layout.frame_code, code);
    put(frame, layout.frame_function, code);
    let bytecode = if layout.code_bytecode == 0 { 0 } else { code + u64::from(layout.code_bytecode) };
    put(frame, layout.frame_instruction, bytecode + 4);
    put(code, layout.code_name, string);
    put(code, layout.code_file, string);
    put(code, layout.code_first_line, 100);
    put(code, layout.code_line_table, table);
    put(string, layout.string_length, 4);
    let state_bits = [layout.string_width_bit, layout.string_compact_bit, layout.string_ascii_bit];
    put(string, layout.string_state, state_bits.iter().map(|bit| 1 << bit).sum());
    put(string, layout.string_ascii_data, u64::from_le_bytes(*b"work\0\0\0\0"));
    put(table, layout.object_size, 64);
    put(table, layout.bytes_data, u64::from_le_bytes([0x80, 0, 0xe8, 0x48, 3, 0xf7, 7, 0]));
    image
}
