//! Finds a sample's thread among its labels.

use sampler_profile::Thread;
use sampler_profile::labels::{Label, PID, PROCESS, THREAD, TID, Value};

/// Removes the labels that the thread stands for. Those that other tools spell differently also stay as they are.
pub fn take_thread(labels: &mut Vec<Label>) -> Thread {
    let mut thread = Thread::default();
    labels.retain(|Label { key, value }| {
        let id = value.as_text().parse().ok().filter(|&id| id != 0);
        match (key.as_str(), value, id) {
            (PROCESS | "comm", Value::Text(name), _) => thread.process_name.clone_from(name),
            (THREAD | "thread name" | "thread_name", Value::Text(name), _) => thread.name.clone_from(name),
            (PID, _, Some(id)) => thread.pid = id,
            (TID, _, Some(id)) => thread.tid = id,
            _ => return true,
        }
        ![PROCESS, THREAD, PID, TID].contains(&key.as_str())
    });
    thread
}
