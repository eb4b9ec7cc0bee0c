//! Reads the threads that the `threading` module knows of.

use sampler_walker::memory::Memory;

use super::objects::{Object, Objects};

const LONGEST_NAME_BYTES: u64 = 256;

/// The parts of the main interpreter's `threading` module. They last as long as it does.
#[derive(Clone, Copy)]
pub struct Threading {
    module: Object,
    /// Dicts whose values are the threads that run, and those that are being started.
    active: Object,
    starting: Object,
}

/// What a `Thread` object says of itself.
pub struct ThreadFacts {
    /// The kernel's id, in the process's own PID namespace.
    pub native_id: u32,
    pub name: String,
}

impl Threading {
    /// `None` unless the program has imported it. `runtime` is the address of the runtime's state.
    pub fn find(objects: &mut Objects<'_, impl Memory>, runtime: u64) -> Option<Self> {
        let module = objects.module(runtime, "threading")?;
        let globals = objects.attributes(module)?;
        Some(Self { module, active: objects.find(&globals, "_active")?, starting: objects.find(&globals, "_limbo")? })
    }

    /// The `Thread` objects that run, oldest first.
    pub fn active(&self, objects: &mut Objects<'_, impl Memory>) -> Vec<Object> {
        values(objects, self.active)
    }

    pub fn starting(&self, objects: &mut Objects<'_, impl Memory>) -> Vec<Object> {
        values(objects, self.starting)
    }

    pub fn main_thread(&self, objects: &mut Objects<'_, impl Memory>) -> Option<Object> {
        objects.attribute(self.module, "_main_thread")
    }
}

fn values(objects: &mut Objects<'_, impl Memory>, dict: Object) -> Vec<Object> {
    objects.items(dict).into_iter().flatten().map(|(_, value)| value).collect()
}

impl ThreadFacts {
    /// `None` if the thread has not yet started, or the object is no longer one.
    pub fn read(objects: &mut Objects<'_, impl Memory>, thread: Object) -> Option<Self> {
        let attributes = objects.attributes(thread)?;
        let (id, name) = (objects.find(&attributes, "_native_id")?, objects.find(&attributes, "_name")?);
        Some(Self {
            native_id: objects.magnitude(id)?.try_into().ok()?,
            name: objects.string_up_to(name, LONGEST_NAME_BYTES)?,
        })
    }
}

/// Whether to show a thread by its name in `threading` rather than by the kernel's name for it.
///
/// A name that the program chose wins over one that was made up for it. The kernel's name is the
/// process's until someone sets it, and from 3.14 `threading` sets it to the start of its own.
pub fn is_better_name(name: &str, kernel_name: &str, process_name: &str) -> bool {
    let is_numbered = |prefix| name.strip_prefix(prefix).is_some_and(|rest| rest.starts_with(char::is_numeric));
    let is_kernels_chosen = kernel_name != process_name && !name.starts_with(kernel_name);
    // A `Dummy` stands for a thread that was started by native code.
    !(name.is_empty() || is_numbered("Dummy-") || is_kernels_chosen && is_numbered("Thread-"))
}
