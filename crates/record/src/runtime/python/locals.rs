//! Reads the local variables of a running interpreter's frames. Nothing that is read here goes into a recording.

use std::rc::Rc;

use anyhow::{Context, Result};
use bytemuck::Zeroable;
use rustc_hash::FxHashMap;
use sampler_system::ids::{Pid, Tid};
use sampler_walker::cpu::UserContext;
use sampler_walker::memory::Memory;
use sampler_walker::python::frames::{Item, TAG_BITS, Walk};
use sampler_walker::python::threads::Running;

use super::thread_ids::ThreadIds;
use super::{Object, Objects, PythonProcess, Runtime};
use crate::access::{Live, ThreadMemory};
use crate::processes::Processes;

const MOST_FRAMES: usize = 2048;
const MOST_VARIABLES: usize = 64;
const LONGEST_NAME_BYTES: u64 = 256;

pub struct FrameLocals {
    pub name: String,
    pub file: String,
    pub line: u32,
    /// Names and short texts, arguments first.
    pub variables: Vec<(String, String)>,
}

/// Each thread's frames, root first. It is empty for a process that runs no Python.
pub fn read_locals(pid: Pid) -> Result<FxHashMap<Tid, Vec<FrameLocals>>> {
    let access = Rc::new(Live::default());
    let mut processes = Processes::new(false, access.clone());
    processes.adopt(pid).with_context(|| format!("cannot read the variables of pid {pid}"))?;
    let ids = ThreadIds::of(pid, &*access);
    let python = &mut processes.sampled(pid).0.image.python;
    let Some((mapping, runtime)) = python.loaded.clone() else { return Ok(FxHashMap::default()) };
    let (interpreter, memory) = (runtime.loaded_at(mapping.bias), ThreadMemory(&*access, pid.main_thread()));
    let mut threads = FxHashMap::default();
    for descriptor in python.thread_states.all_descriptors(&interpreter, &mut { memory }) {
        let Some(tid) = ids.by_descriptor(descriptor) else { continue };
        let search = python.thread_states.find(
            &UserContext { thread_pointer: descriptor, ..UserContext::zeroed() },
            &interpreter,
            &mut { memory },
        );
        let states = search.found.iter().take(search.count as usize);
        let frames: Vec<_> = states.flat_map(|state| python.frames_with_locals(state, &runtime, memory)).collect();
        threads.insert(tid, frames.into_iter().rev().collect());
    }
    Ok(threads)
}

impl PythonProcess {
    /// Leaf first.
    fn frames_with_locals(
        &mut self,
        state: &Running,
        runtime: &Runtime,
        mut memory: ThreadMemory<'_>,
    ) -> Vec<FrameLocals> {
        let (mut walk, mut frames) = (Walk::zeroed(), Vec::new());
        let Some(interpreter) = self.interpreter() else { return frames };
        let mut objects = Objects::new(runtime, memory);
        walk.begin(&runtime.layout, state, &mut memory);
        for _ in 0..2 * MOST_FRAMES {
            match walk.next(&runtime.layout, &mut memory) {
                Item::Frame(_) => {}
                Item::Anchor(_) => continue,
                Item::End | Item::Unreadable => break,
            }
            let Some(position) = walk.read_code(&interpreter, &mut memory) else { break };
            let id = self.remember_code(&walk, runtime, memory);
            let Some(code) = self.code_objects.get(id).filter(|code| !code.is_shim()) else { continue };
            let variables = objects.variables(Object(walk.code_address), Object(walk.first_local(&runtime.layout)));
            frames.push(FrameLocals {
                name: code.name.clone(),
                file: code.file.clone(),
                line: code.line(position),
                variables,
            });
        }
        frames
    }
}

impl<M: Memory> Objects<'_, M> {
    /// Those that have a value. `slots` is the frame's array of them.
    fn variables(&mut self, code: Object, slots: Object) -> Vec<(String, String)> {
        let lists = self.runtime.objects.code_variable_names.into_iter().filter(|&offset| offset != 0);
        let lists = lists.map_while(|offset| self.pointer(code, offset).and_then(|names| self.tuple(names)));
        let names: Vec<_> = lists.flatten().take(MOST_VARIABLES).collect();
        let variable = |(name, slot): (Object, u64)| {
            let value = Some(self.field(slots, 8 * slot)? & !TAG_BITS).filter(|&address| address != 0).map(Object)?;
            // A variable that an inner function uses is kept in a cell.
            let is_cell = self.is_a(value, "cell");
            let value = if is_cell { self.pointer(value, self.runtime.objects.header_bytes)? } else { value };
            // The compiler's own variables start with a dot.
            let name = self.string_up_to(name, LONGEST_NAME_BYTES).filter(|name| !name.starts_with('.'))?;
            Some((name, self.short_text(value)))
        };
        names.into_iter().zip(0..).filter_map(variable).collect()
    }
}
