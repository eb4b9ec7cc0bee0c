//! Removes probes on other threads, because the kernel makes each removal wait for tens of milliseconds.

use std::thread::{Builder, JoinHandle};

use crate::ebpf::kernel::Link;

/// Each entry has the threads for one process.
#[derive(Default)]
pub struct Removal(Vec<Vec<JoinHandle<()>>>);

impl Removal {
    pub fn remove(&mut self, links: Vec<Link>) {
        self.0.retain(|threads| !threads.iter().all(JoinHandle::is_finished));
        // Where no thread can be started, the link is dropped here.
        let threads = links.into_iter().filter_map(|link| Builder::new().spawn(move || drop(link)).ok());
        self.0.push(threads.collect());
    }

    /// The number of processes whose probes are still being removed.
    pub fn backlog(&self) -> usize {
        self.0.iter().filter(|threads| !threads.iter().all(JoinHandle::is_finished)).count()
    }
}

impl Drop for Removal {
    fn drop(&mut self) {
        self.0.drain(..).flatten().for_each(|thread| drop(thread.join()));
    }
}
