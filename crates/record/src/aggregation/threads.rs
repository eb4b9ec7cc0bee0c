//! Tells the sampled threads and tasks apart, and settles the name that each is shown by.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use sampler_profile::Thread;
use sampler_profile::intern::{Interner, intern};

use crate::runtime::python;

/// Later threads are told apart by name alone, or memory would grow with every short-lived one.
const MOST_THREADS_WITH_IDS: usize = 4096;
const MOST_TASK_NAMES: usize = 1 << 14;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct RawThread {
    pub process_name: [u8; 16],
    pub kernel_name: [u8; 16],
    /// Its name in Python's `threading` module.
    pub python_name: Option<Arc<str>>,
    pub pid: u32,
    pub tid: u32,
    pub container: Option<Arc<str>>,
    pub rank: Option<u32>,
}

/// Gives the thread's index in `threads`.
pub fn add(threads: &mut Interner<RawThread>, mut thread: RawThread) -> u32 {
    if threads.len() >= MOST_THREADS_WITH_IDS && !threads.contains(&thread) {
        (thread.pid, thread.tid) = (0, 0);
        // `threading` numbers the threads that it names, and a program may make every name differ.
        thread.python_name = thread.python_name.map(|name| without_numbers(&name).into());
        if threads.len() >= 2 * MOST_THREADS_WITH_IDS && !threads.contains(&thread) {
            thread.python_name = None;
        }
    }
    intern(threads, &thread)
}

/// A server makes a task for each request. Past a limit their names lose their numbers, and past another, all.
pub fn add_task_name(names: &mut Interner<String>, name: &str) -> Option<u32> {
    let is_kept = names.len() < MOST_TASK_NAMES || names.contains(name);
    let name = if is_kept { name.to_owned() } else { without_numbers(name) };
    (names.len() < 2 * MOST_TASK_NAMES || names.contains(&name)).then(|| intern(names, &name))
}

/// `Thread-0 (serve)` of `Thread-5120 (serve)`.
fn without_numbers(name: &str) -> String {
    let runs = name.as_bytes().chunk_by(|left, right| left.is_ascii_digit() == right.is_ascii_digit());
    runs.map(|run| if run[0].is_ascii_digit() { "0".into() } else { String::from_utf8_lossy(run) }).collect()
}

/// The profile's threads, in the same order.
pub fn named(threads: &Interner<RawThread>) -> Vec<Thread> {
    let text = |name: &[u8; 16]| {
        String::from_utf8_lossy(name.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
    };
    // A thread is sampled before `threading` knows of it. Those samples get the first name that it had.
    let key = |thread: &RawThread| (thread.pid, thread.tid, thread.process_name);
    let with_ids = threads.iter().rev().filter(|thread| thread.tid != 0);
    let first_names: FxHashMap<_, _> =
        with_ids.filter_map(|thread| Some((key(thread), thread.python_name.as_deref()?))).collect();
    let named = threads.iter().map(|thread| {
        let (process_name, kernel_name) = (text(&thread.process_name), text(&thread.kernel_name));
        let python_name = thread.python_name.as_deref().or_else(|| first_names.get(&key(thread)).copied());
        let python_name = python_name.filter(|name| python::is_better_name(name, &kernel_name, &process_name));
        Thread { name: python_name.map_or(kernel_name, str::to_owned), process_name, pid: thread.pid, tid: thread.tid }
    });
    named.collect()
}
