//! Finds the main interpreter's running event loops, and their tasks.

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use sampler_walker::memory::Memory;

use super::futures::Shapes;
use crate::access::ThreadMemory;
use crate::runtime::python::layout::{RunningLoop, TaskLayout};
use crate::runtime::python::{Object, Objects, Runtime};

const MOST_THREADS: usize = 1 << 14;
const MOST_TASKS: usize = 1 << 20;
/// How often a list that changes under the reader is read again.
const MOST_RETRIES: usize = 64;
/// The pages of this many tasks are read before they are forgotten.
const TASKS_PER_READER: usize = 4096;

pub struct EventLoop {
    pub object: Object,
    /// The state of the thread that runs it.
    pub thread: Object,
    pub descriptor: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Listed {
    Task(Object),
    WeakReference(Object),
}

pub fn running_loops(objects: &mut Objects<'_, impl Memory>, runtime: u64, at: &TaskLayout) -> Vec<EventLoop> {
    let layout = objects.runtime.layout;
    let mut next = objects.main_interpreter(runtime).and_then(|main| objects.pointer(main, layout.interpreter_threads));
    let (mut seen, mut loops) = (IndexSet::<_, FxBuildHasher>::default(), Vec::new());
    while let Some(thread) = next.filter(|&thread| seen.len() < MOST_THREADS && seen.insert(thread)) {
        let object = match at.running_loop {
            RunningLoop::Field(offset) => objects.pointer(thread, offset),
            RunningLoop::InDict(offset) => loop_in_dict(objects, thread, offset),
        };
        let object = object.filter(|&object| !objects.is_a(object, "NoneType"));
        let descriptor = objects.field(thread, layout.thread_id).unwrap_or(0);
        loops.extend(object.map(|object| EventLoop { object, thread, descriptor }));
        next = objects.pointer(thread, layout.thread_next);
    }
    loops
}

fn loop_in_dict(objects: &mut Objects<'_, impl Memory>, thread: Object, offset: u16) -> Option<Object> {
    let dict = objects.pointer(thread, offset)?;
    let value = objects.get(dict, "__asyncio_running_event_loop__")?;
    // Before 3.12 it is the first field of an object that also has the pid.
    let is_held = objects.is_a(value, "_RunningLoopHolder");
    if is_held { objects.pointer(value, objects.runtime.objects.header_bytes) } else { Some(value) }
}

#[derive(Default)]
pub struct Registry {
    /// The set inside asyncio's `WeakSet` of tasks. From 3.14 it has only those that are not written in C.
    set: Option<Object>,
}

impl Registry {
    /// `None` if some of the tasks could not be listed.
    pub fn list(
        &mut self,
        runtime: &Runtime,
        memory: ThreadMemory<'_>,
        runtime_address: u64,
        loops: &[EventLoop],
        shapes: &mut Shapes,
    ) -> Option<Vec<Listed>> {
        let (at, mut listed) = (runtime.objects.tasks?, Vec::new());
        if loops.is_empty() {
            return Some(listed);
        }
        self.set = self.set.or_else(|| find_set(&mut Objects::new(runtime, memory), runtime_address));
        let in_set = self.set.and_then(|set| (0..MOST_RETRIES / 8).find_map(|_| members(runtime, &at, memory, set)));
        listed.extend(in_set?.into_iter().map(Listed::WeakReference));
        for head in loops.iter().filter_map(|event_loop| Some(event_loop.thread.at(at.thread_tasks?))) {
            let nodes = nodes_of_list(runtime, memory, head)?;
            let mut objects = Objects::new(runtime, memory);
            let offset = nodes.iter().take(MOST_RETRIES).find_map(|&node| shapes.list_node_offset(&mut objects, node));
            for node in nodes {
                listed.push(Listed::Task(Object(node.0.wrapping_sub(offset?))));
            }
        }
        Some(listed)
    }
}

fn find_set(objects: &mut Objects<'_, impl Memory>, runtime: u64) -> Option<Object> {
    let module = objects.module(runtime, "asyncio.tasks")?;
    let globals = objects.attributes(module)?;
    let weak_set = objects.find(&globals, "_scheduled_tasks").or_else(|| objects.find(&globals, "_all_tasks"))?;
    objects.attribute(weak_set, "data").filter(|&set| objects.is_a(set, "set"))
}

/// `None` if the set got another table meanwhile.
fn members(runtime: &Runtime, at: &TaskLayout, memory: ThreadMemory<'_>, set: Object) -> Option<Vec<Object>> {
    /// The hash that marks the place of a member that was removed.
    const REMOVED: u64 = u64::MAX;
    let table_of_set = || {
        let mut objects = Objects::new(runtime, memory);
        objects.field(set, at.set_table).zip(objects.field(set, at.set_mask))
    };
    let (table, mask) = table_of_set().filter(|&(_, mask)| mask < 4 * MOST_TASKS as u64)?;
    let mut entries = vec![[0u64; 2]; mask as usize + 1];
    let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut entries);
    let is_whole = memory.fill(table, bytes) == bytes.len() && table_of_set() == Some((table, mask));
    let used = entries.into_iter().filter(|&[key, hash]| key != 0 && hash != REMOVED);
    is_whole.then(|| used.map(|[key, _]| Object(key)).collect())
}

/// Each node points to the next and then to the one before. Where those disagree, a task has just come or gone, and
/// the walk steps back and reads afresh.
fn nodes_of_list(runtime: &Runtime, memory: ThreadMemory<'_>, head: Object) -> Option<Vec<Object>> {
    let (mut nodes, mut retries) = (IndexSet::<_, FxBuildHasher>::default(), 0);
    let mut objects = Objects::new(runtime, memory);
    while nodes.len() < MOST_TASKS && retries < MOST_RETRIES {
        let last = nodes.last().copied().unwrap_or(head);
        match objects.pointer(last, 0u8).filter(|&next| objects.pointer(next, 8u8) == Some(last)) {
            Some(next) if next == head => return Some(nodes.into_iter().collect()),
            Some(next) if nodes.insert(next) => {
                if nodes.len() % TASKS_PER_READER == 0 {
                    objects = Objects::new(runtime, memory);
                }
            }
            _ => {
                nodes.pop();
                (objects, retries) = (Objects::new(runtime, memory), retries + 1);
            }
        }
    }
    None
}
