//! Reads the targets' asyncio tasks at random intervals, within a share of a CPU.

use std::time::Duration;

use sampler_walker::mix;

use super::Sink;
use crate::events::TaskReadings;
use crate::runtime::python::Extent;
use crate::source::{Cause, Sample};

/// Readings take at most one part in this many of the time.
const TIME_PER_COST: u64 = 8;
/// What was not used of that share in this time can be spent at once, as on the first reading of many tasks.
const SAVED_NS: u64 = 1_500_000_000;

#[derive(Default)]
pub(crate) struct TaskSchedule {
    /// Time up to this has been counted.
    read_ns: u64,
    /// `None` in a pause, and where no tasks are read.
    due_ns: Option<u64>,
    /// The time at which the readings so far will have been paid for.
    paid_ns: u64,
}

/// Of the current window.
#[derive(Default)]
pub(crate) struct TaskCounts {
    pub taken: u64,
    pub discarded: u64,
    pub readings: u64,
    pub incomplete_readings: u64,
}

impl Sink {
    pub(crate) fn resume_tasks(&mut self) {
        let now_ns = self.access.now_ns();
        self.tasks.read_ns = now_ns;
        self.tasks.due_ns = self.next_reading(now_ns);
    }

    /// Takes a last reading, for the time since the one before.
    pub(crate) fn pause_tasks(&mut self) {
        self.tasks.due_ns = None;
        match self.events.tasks {
            Some(TaskReadings::Every(_)) => self.read_tasks(Extent::Sample),
            Some(TaskReadings::AtEnd) => self.read_tasks(Extent::List),
            None => {}
        }
    }

    /// Gives the time until the next reading.
    pub(crate) fn read_tasks_if_due(&mut self) -> Option<Duration> {
        let start_ns = self.access.now_ns();
        if self.tasks.due_ns? <= start_ns {
            self.read_tasks(Extent::Sample);
            let cost_ns = self.access.now_ns() - start_ns;
            self.tasks.paid_ns = self.tasks.paid_ns.max(start_ns.saturating_sub(SAVED_NS)) + cost_ns * TIME_PER_COST;
            self.tasks.due_ns = self.next_reading(start_ns);
        }
        Some(Duration::from_nanos(self.tasks.due_ns?.saturating_sub(self.access.now_ns())))
    }

    /// The interval varies, so that a periodic program cannot lock onto it.
    fn next_reading(&self, now_ns: u64) -> Option<u64> {
        let Some(TaskReadings::Every(interval)) = self.events.tasks else { return None };
        let mean_ns = (interval.as_nanos() as u64).max(self.tasks.paid_ns.saturating_sub(now_ns)).max(1);
        Some(now_ns.saturating_add(mean_ns / 2).saturating_add((mix(0, now_ns) >> 8) % mean_ns))
    }

    fn read_tasks(&mut self, extent: Extent) {
        let now_ns = self.access.now_ns();
        let since_ns = std::mem::replace(&mut self.tasks.read_ns, now_ns);
        for pid in Vec::from_iter(self.processes.pids().filter(|&pid| self.processes.left_ns(pid).is_none())) {
            let (process, modules) = self.processes.sampled(pid);
            let python = &mut process.image.python;
            let reading = python.read_tasks((pid, &*self.access), extent, now_ns - since_ns, self.max_depth);
            let counts = &mut self.counts.tasks;
            counts.taken += reading.samples.len() as u64;
            counts.discarded += reading.discarded;
            counts.readings += u64::from(reading.is_incomplete || !reading.samples.is_empty());
            counts.incomplete_readings += u64::from(reading.is_incomplete);
            if !reading.samples.is_empty() {
                python.find_origin(pid, process.root.as_ref(), &*self.access);
                process.find_rank(modules);
            }
            for task in &reading.samples {
                let sample =
                    Sample::in_kernel(Cause::Wait { start_ns: since_ns }, pid, task.tid, now_ns, process.name, &[]);
                let sample = Sample { python: &task.frames, ..sample };
                process.image.python.update_thread_name(&sample, &*self.access);
                let aggregate = self.stacks.add_task(task, extent, &sample, process);
                // The task was seen only now, so it belongs to the spans and regions of this moment.
                self.stacks.add_weight(aggregate, task.weight, now_ns);
            }
        }
    }
}
