//! Reads asyncio's tasks and futures, and finds the task that awaits one.
//!
//! Their structures are in no header, and have changed within a version. But a future always starts with its loop and
//! its callbacks, and in a task the awaited future, the coroutine, the name and the context follow each other.

use rustc_hash::FxHashMap;
use sampler_walker::memory::Memory;

use crate::runtime::python::layout::TaskLayout;
use crate::runtime::python::objects::flag;
use crate::runtime::python::{Object, Objects};

const LARGEST_TASK_BYTES: u64 = 512;
const LONGEST_NAME_BYTES: u64 = 256;
const MOST_CALLBACKS: u64 = 8;
const MOST_CAPTURED: usize = 16;
/// As in `wait_for(shield(gather(...)))`.
const MOST_NESTED_FUTURES: u32 = 4;
const MOST_TYPES: usize = 1 << 12;

/// What an object is, as far as it matters here.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Task,
    Future,
    /// asyncio's classes of the same names that are written in Python, which `nest_asyncio` switches to.
    PythonTask,
    PythonFuture,
    Coroutine,
    Generator,
    /// Its first field is what it steps.
    Wrapper,
    Builtin,
    Function,
    Method,
    Partial,
    Cell,
    TaskGroup,
    Other,
}

/// What has been learned of a process's types.
#[derive(Default)]
pub struct Shapes {
    kinds: FxHashMap<Object, Kind>,
    context_offset: Option<u64>,
    list_node_offset: Option<u64>,
}

pub struct Task {
    pub event_loop: Object,
    pub coroutine: Object,
    /// The future that it awaits.
    pub awaited: Option<Object>,
    name: Object,
}

/// A task that awaits another.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Link {
    pub task: Object,
    /// The future that it awaits itself, or its group of tasks.
    pub through: Object,
}

impl Task {
    pub fn name(&self, objects: &mut Objects<'_, impl Memory>) -> Option<String> {
        // From 3.12 a task has only its number until someone asks for its name.
        let numbered = objects.magnitude(self.name).map(|number| format!("Task-{number}"));
        numbered.or_else(|| objects.string_up_to(self.name, LONGEST_NAME_BYTES))
    }
}

impl Shapes {
    pub fn kind(&mut self, objects: &mut Objects<'_, impl Memory>, object: Object) -> Kind {
        let Some(class) = objects.type_of(object) else { return Kind::Other };
        if let Some(&kind) = self.kinds.get(&class) {
            return kind;
        }
        let Some(bases) = bases_of(objects, class) else { return Kind::Other };
        // A subclass of the task in C may itself be called `Task`, so the kind that is listed first wins.
        let kind = bases.into_iter().filter_map(|base| kind_named(&objects.type_name(base)?)).min();
        let kind = kind.unwrap_or(Kind::Other);
        if self.kinds.len() >= MOST_TYPES {
            self.kinds.clear();
        }
        self.kinds.insert(class, kind);
        kind
    }

    /// How far into a task its `node` of the thread's list is.
    pub fn list_node_offset(&mut self, objects: &mut Objects<'_, impl Memory>, node: Object) -> Option<u64> {
        if self.list_node_offset.is_none() {
            let is_start = |offset: &u64| self.kind(objects, Object(node.0.wrapping_sub(*offset))) == Kind::Task;
            self.list_node_offset = (8..LARGEST_TASK_BYTES).step_by(8).find(is_start);
        }
        self.list_node_offset
    }

    pub fn task(&mut self, objects: &mut Objects<'_, impl Memory>, task: Object) -> Option<Task> {
        match self.kind(objects, task) {
            Kind::Task => {
                self.context_offset = self.context_offset.or_else(|| self.find_context(objects, task));
                let context = self.context_offset?;
                Some(Task {
                    event_loop: objects.pointer(task, objects.runtime.objects.header_bytes)?,
                    awaited: objects.pointer(task, context - 24),
                    coroutine: objects.pointer(task, context - 16)?,
                    name: objects.pointer(task, context - 8)?,
                })
            }
            Kind::PythonTask => {
                let attributes = objects.attributes(task)?;
                Some(Task {
                    event_loop: objects.find(&attributes, "_loop")?,
                    awaited: objects.find(&attributes, "_fut_waiter"),
                    coroutine: objects.find(&attributes, "_coro")?,
                    name: objects.find(&attributes, "_name")?,
                })
            }
            _ => None,
        }
    }

    fn find_context(&mut self, objects: &mut Objects<'_, impl Memory>, task: Object) -> Option<u64> {
        (32..size_of_instance(objects, task)?).step_by(8).find(|&offset| {
            let [coroutine, context] = [offset - 16, offset].map(|offset| objects.pointer(task, offset));
            context.is_some_and(|context| objects.is_a(context, "_contextvars.Context"))
                && coroutine.is_some_and(|coroutine| self.kind(objects, coroutine) == Kind::Coroutine)
        })
    }

    /// A future that is done has none left. `None` for one of an unknown class.
    pub fn callbacks(&mut self, objects: &mut Objects<'_, impl Memory>, future: Object) -> Option<Vec<Object>> {
        let (at, layout) = (objects.runtime.objects, objects.runtime.layout);
        let (first, others) = match self.kind(objects, future) {
            Kind::Task | Kind::Future => {
                (objects.pointer(future, at.header_bytes + 8), objects.pointer(future, at.header_bytes + 24))
            }
            Kind::PythonTask | Kind::PythonFuture => (None, Some(objects.attribute(future, "_callbacks")?)),
            _ => return None,
        };
        let mut callbacks = Vec::from_iter(first);
        if let Some(list) = others {
            // Each item is a callback and its context.
            for index in 0..objects.field(list, layout.object_size)?.min(MOST_CALLBACKS) {
                let pair = objects.pointer(list, at.list_items).and_then(|items| objects.pointer(items, 8 * index));
                callbacks.extend(pair.and_then(|pair| objects.pointer(pair, layout.tuple_items)));
            }
        }
        Some(callbacks)
    }

    /// Follows the callbacks that are to run when `task` is done.
    pub fn awaiter(&mut self, objects: &mut Objects<'_, impl Memory>, at: &TaskLayout, task: Object) -> Option<Link> {
        let mut futures = vec![task];
        for _ in 0..MOST_NESTED_FUTURES {
            let mut outer = Vec::new();
            for future in futures.into_iter().take(MOST_CALLBACKS as usize) {
                for callback in self.callbacks(objects, future).unwrap_or_default() {
                    let kind = self.kind(objects, callback);
                    for held in held_by(objects, at, callback, kind).unwrap_or_default() {
                        match (kind, self.kind(objects, held)) {
                            (Kind::Builtin | Kind::Method, Kind::Task | Kind::PythonTask) => {
                                let awaits = self.task(objects, held).is_some_and(|task| task.awaited == Some(future));
                                if awaits {
                                    return Some(Link { task: held, through: future });
                                }
                            }
                            (_, Kind::TaskGroup) => {
                                return Some(Link { task: self.owner(objects, held)?, through: held });
                            }
                            // `gather`, `wait`, `wait_for` and `shield` pass the result on to a future of their own.
                            (_, Kind::Future | Kind::PythonFuture) => outer.push(held),
                            _ => {}
                        }
                    }
                }
            }
            futures = outer;
        }
        None
    }

    /// The task that has entered a `TaskGroup` of asyncio, or of AnyIO.
    fn owner(&mut self, objects: &mut Objects<'_, impl Memory>, group: Object) -> Option<Object> {
        let Some(scope) = objects.attribute(group, "cancel_scope") else {
            return objects.attribute(group, "_parent_task");
        };
        // Where the scope has slots in place of a dict, only one of them has a task.
        objects.attribute(scope, "_host_task").or_else(|| {
            let slots = (objects.runtime.objects.header_bytes.into()..size_of_instance(objects, scope)?).step_by(8);
            let slots = Vec::from_iter(slots.filter_map(|offset| objects.pointer(scope, offset)));
            slots.into_iter().find(|&slot| matches!(self.kind(objects, slot), Kind::Task | Kind::PythonTask))
        })
    }
}

/// A search for a field must end here, or it would find that of the next object on the heap.
fn size_of_instance(objects: &mut Objects<'_, impl Memory>, object: Object) -> Option<u64> {
    let class = objects.type_of(object)?;
    Some(objects.field(class, objects.runtime.objects.type_basic_size)?.min(LARGEST_TASK_BYTES))
}

fn bases_of(objects: &mut Objects<'_, impl Memory>, class: Object) -> Option<Vec<Object>> {
    const MOST_BASES: usize = 32;
    objects.expect(class, flag::TYPE)?;
    let order = objects.pointer(class, objects.runtime.objects.type_mro)?;
    objects.first_of_tuple(order, MOST_BASES)
}

fn kind_named(type_name: &str) -> Option<Kind> {
    Some(match type_name {
        "_asyncio.Task" => Kind::Task,
        "_asyncio.Future" => Kind::Future,
        "coroutine" | "async_generator" => Kind::Coroutine,
        "generator" => Kind::Generator,
        "coroutine_wrapper" | "async_generator_asend" | "async_generator_athrow" | "anext_awaitable" => Kind::Wrapper,
        "builtin_function_or_method" => Kind::Builtin,
        "function" => Kind::Function,
        "method" => Kind::Method,
        "functools.partial" => Kind::Partial,
        "cell" => Kind::Cell,
        "Task" => Kind::PythonTask,
        "Future" => Kind::PythonFuture,
        "TaskGroup" => Kind::TaskGroup,
        _ => return None,
    })
}

/// The objects that a callback is bound to.
fn held_by(
    objects: &mut Objects<'_, impl Memory>,
    at: &TaskLayout,
    callback: Object,
    kind: Kind,
) -> Option<Vec<Object>> {
    let first_field = objects.runtime.objects.header_bytes;
    match kind {
        Kind::Builtin => Some(vec![objects.pointer(callback, at.builtin_self)?]),
        Kind::Method => Some(vec![objects.pointer(callback, objects.runtime.objects.method_self)?]),
        // Its arguments follow its function.
        Kind::Partial => {
            objects.pointer(callback, first_field + 8).and_then(|tuple| objects.first_of_tuple(tuple, MOST_CAPTURED))
        }
        Kind::Function => {
            let closure = objects.pointer(callback, at.function_closure)?;
            let cells = objects.first_of_tuple(closure, MOST_CAPTURED)?;
            Some(cells.into_iter().filter_map(|cell| objects.pointer(cell, first_field)).collect())
        }
        _ => None,
    }
}
