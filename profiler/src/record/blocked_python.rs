//! Walks the Python frames of a thread that is blocked, as the kernel would have.

use bytemuck::Zeroable;
use sampler_ebpf::python::frames::{Item, Walk};
use sampler_ebpf::python::layout::Interpreter;
use sampler_ebpf::python::threads::{MAX_SEARCH_STEPS, Search, Thread};
use sampler_ebpf::python::{Fields, code};
use sampler_ebpf::records::{Code, PythonEntry, UserContext, end};

use super::procfs::LiveMemory;
use super::target::{Image, Modules, Process};
use crate::ids::Tid;
use crate::python::{self, CodeObject, Objects, Runtime};

/// Gives the entries, and how the walk ended. `spare` is a buffer.
pub fn walk(
    tid: Tid,
    context: &UserContext,
    process: &mut Process,
    modules: &Modules,
    max_depth: u32,
    spare: &mut Code,
) -> (Vec<PythonEntry>, u8) {
    let mut entries = Vec::new();
    let Some((runtime, mapping)) = process.runtime(modules).zip(process.image.interpreter) else {
        return (entries, end::ABSENT);
    };
    let (interpreter, mut memory) = (runtime.loaded_at(mapping.bias), LiveMemory(tid));
    let search = find_states(context, &interpreter, &mut process.image, memory);
    let (mut walk, mut depth) = (Walk::zeroed(), 0);
    for (index, running) in search.found.iter().take(search.count as usize).enumerate() {
        entries.extend((index > 0).then_some(PythonEntry { value: 0, position: PythonEntry::NEXT_INTERPRETER }));
        walk.begin(&interpreter.layout, running, &mut memory);
        loop {
            let entry = match walk.next(&interpreter.layout, &mut memory) {
                Item::End => break,
                Item::Frame(_) if depth >= max_depth => return (entries, end::TOO_DEEP),
                // Anchors could form a circle.
                _ if entries.len() > 2 * max_depth as usize + 8 => return (entries, end::TOO_DEEP),
                Item::Anchor(address) => Some(PythonEntry { value: address, position: PythonEntry::ANCHOR }),
                Item::Frame(_) => {
                    depth += 1;
                    walk.read_code(&interpreter, &mut memory).map(|position| PythonEntry {
                        value: remember_code(&walk, runtime, &mut process.image, spare, memory),
                        position,
                    })
                }
                Item::Unreadable => None,
            };
            let Some(entry) = entry else { return (entries, end::UNREADABLE) };
            entries.push(entry);
        }
    }
    (entries, if search.count == 0 { end::ABSENT } else { end::ROOT })
}

/// Notes every state that it passes, or walking all threads would take the square of their number.
fn find_states(context: &UserContext, interpreter: &Interpreter, image: &mut Image, mut memory: LiveMemory) -> Search {
    let mut search = Search::zeroed();
    search.thread =
        Thread { fs_base: context.fs_base, stack_low: context.registers.sp(), stack_high: context.stack_top };
    let hint = image.thread_states.get(&context.fs_base).copied().unwrap_or(0);
    if search.begin(interpreter, hint, &mut memory) {
        image.thread_states.clear();
        for _ in 0..MAX_SEARCH_STEPS {
            let state = search.next_state;
            if !search.step(&interpreter.layout, &mut memory) {
                break;
            }
            image.thread_states.extend((state != 0).then(|| (search.last_thread_id(&interpreter.layout), state)));
        }
    }
    search
}

/// Gives the id of the current frame's code object.
fn remember_code(walk: &Walk, runtime: &Runtime, image: &mut Image, record: &mut Code, mut memory: LiveMemory) -> u64 {
    let (layout, mut fields) = (&runtime.layout, Fields::zeroed());
    let mut id = code::fingerprint(layout, 0, walk.code_address, &walk.code)
        ^ code::names_digest(layout, &walk.code, &mut fields, &mut memory);
    if code::had_no_file(layout, &fields) {
        id ^= code::body_digest(layout, &walk.code, &mut fields, &mut memory);
    }
    if !image.code_objects.current.contains_key(&id) {
        record.address = walk.code_address;
        code::describe(layout, &walk.code, record, &mut fields, &mut memory);
        walk.read_context(layout, &mut record.context, &mut memory);
        let mut object = CodeObject::new(record, runtime);
        python::identify(&mut object, record, &mut Objects::new(runtime, memory));
        image.code_objects.insert(id, object);
    }
    id
}
