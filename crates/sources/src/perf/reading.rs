//! Puts the buffers' records in order of time, and passes on those of the targets.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use perf_event::Sampler;
use perf_event::data::{Record, Sample, SampleRegsAbi};
use rustc_hash::{FxHashMap, FxHashSet};
use sampler_ebpf::config::CLIENT_NAMES;
use sampler_record::health::Truncation;
use sampler_record::processes::name_from;
use sampler_record::source::{Cause, Change, ProcessEvent, PythonEnd, StackCopy};
use sampler_system::clock::now_ns;
use sampler_system::ids::{Pid, Tid};
use sampler_system::procfs;

use crate::cpu::{PERF_REGISTERS, perf_registers};
use crate::events::sideband::change_of;
use crate::relay::{Capture, Queue, Report};
use crate::{RecordOptions, Target};

/// Higher numbers in a call chain mark where its parts start.
const HIGHEST_ADDRESS: u64 = -4096_i64 as u64;
const NO_PYTHON: &str = "the target runs Python, whose frames the perf backend cannot see; use --backend ptrace";

enum Item {
    Sample(Box<Capture>),
    Change(Pid, Change),
    Named(Tid, [u8; 16]),
    Started { thread: Tid, by: Tid },
    Ended(Tid),
}

pub struct Reader {
    options: RecordOptions,
    buffers: Vec<Sampler>,
    indexes: FxHashMap<u64, (u8, u64)>,
    queue: Arc<Queue>,
    /// Those that are too new to be sure that no earlier one is yet to be read.
    pending: Vec<(u64, Item)>,
    followed: FxHashSet<Pid>,
    /// `Some` until its command has been found.
    launcher: Option<Pid>,
    names: FxHashMap<Tid, [u8; 16]>,
}

impl Reader {
    pub fn new(
        options: RecordOptions,
        buffers: Vec<Sampler>,
        indexes: FxHashMap<u64, (u8, u64)>,
        targets: &[Pid],
        queue: Arc<Queue>,
    ) -> Self {
        let launcher = if let Target::Command(launcher) = options.target { Some(launcher) } else { None };
        let threads = targets.iter().flat_map(|&pid| procfs::threads(pid));
        let names = threads.map(|tid| (tid, name_from(&procfs::name(Pid(tid.0))))).collect();
        let followed = targets.iter().copied().collect();
        Self { options, buffers, indexes, queue, pending: Vec::new(), followed, launcher, names }
    }

    pub fn has_found_command(&mut self) -> bool {
        self.read();
        self.launcher.is_none()
    }

    pub fn read(&mut self) {
        let (until_ns, is_sampling) = (now_ns(), self.queue.is_sampling.load(Relaxed));
        for buffer in &mut self.buffers {
            while let Some(raw) = buffer.next_record() {
                let Ok(record) = raw.parse_record() else { continue };
                if let Record::Sample(sample) = &record {
                    let capture = is_sampling.then(|| capture_of(sample, &self.indexes)).flatten();
                    self.pending.extend(capture.map(|capture| (capture.time_ns, Item::Sample(capture.into()))));
                    continue;
                }
                // Any other record ends with its time and its event's id.
                let bytes = raw.to_contiguous();
                let time_ns =
                    bytes[..bytes.len().saturating_sub(8)].last_chunk().map_or(0, |&time| u64::from_ne_bytes(time));
                match &record {
                    Record::Comm(comm) => {
                        self.pending.push((time_ns, Item::Named(Tid(comm.tid), name_from(&comm.comm))))
                    }
                    Record::Fork(fork) => {
                        self.pending.push((time_ns, Item::Started { thread: Tid(fork.tid), by: Tid(fork.ptid) }))
                    }
                    Record::Exit(exit) => self.pending.push((time_ns, Item::Ended(Tid(exit.tid)))),
                    Record::Lost(lost) => self.queue.add(Report::Lost(Some(0), lost.lost)),
                    Record::Throttle(throttle) if is_sampling => {
                        if let Some(&(index, _)) = self.indexes.get(&throttle.id) {
                            self.queue.add(Report::Throttled(index));
                        }
                    }
                    _ => {}
                }
                let change = change_of(record, raw.misc());
                self.pending.extend(change.map(|(pid, change)| (time_ns, Item::Change(Pid(pid), change))));
            }
        }
        self.pending.sort_by_key(|(time_ns, _)| *time_ns);
        let later = self.pending.split_off(self.pending.partition_point(|(time_ns, _)| *time_ns <= until_ns));
        for (time_ns, item) in std::mem::replace(&mut self.pending, later) {
            match item {
                Item::Sample(mut capture) if self.followed.contains(&capture.pid) => {
                    let name = || name_from(&procfs::name(Pid(capture.tid.0)));
                    capture.thread_name = self.names.get(&capture.tid).copied().unwrap_or_else(name);
                    self.queue.add(Report::Sample(capture));
                }
                Item::Sample(_) => {}
                Item::Change(pid, change) => self.follow(time_ns, pid, change),
                Item::Named(tid, name) => _ = self.names.insert(tid, name),
                Item::Started { thread, by } => self.names.extend(self.names.get(&by).map(|name| (thread, *name))),
                Item::Ended(tid) => _ = self.names.remove(&tid),
            }
        }
    }

    fn follow(&mut self, time_ns: u64, pid: Pid, mut change: Change) {
        let mut changes = Vec::new();
        match &change {
            Change::Forked { parent } if self.options.with_descendants && self.followed.contains(parent) => {
                self.followed.insert(pid);
            }
            Change::Forked { .. } => _ = self.followed.remove(&pid),
            // The events are off until the command's exec, so its fork has no record.
            Change::Renamed { by_exec: true, .. } if self.launcher.is_some() => {
                changes.extend(self.launcher.take().map(|parent| Change::Forked { parent }));
                self.followed.insert(pid);
            }
            Change::Renamed { name, by_exec: true }
                if self.options.leaves_out_clients && CLIENT_NAMES.iter().any(|ours| ours.as_bytes() == name) =>
            {
                self.followed.remove(&pid);
                change = Change::Dropped { cpu_time_ns: 0 };
            }
            Change::Mapped { region, .. } if self.followed.contains(&pid) => {
                let name = region.path.file_name().unwrap_or_default().to_string_lossy();
                if name.trim_start_matches("lib").starts_with("python3") {
                    self.queue.add(Report::Warning(NO_PYTHON.to_owned()));
                }
            }
            _ => {}
        }
        if self.followed.contains(&pid) || matches!(change, Change::Unknown | Change::Dropped { .. }) {
            let events = changes.into_iter().chain([change]).map(|change| ProcessEvent { time_ns, pid, change });
            self.queue.add(Report::Changes(events.collect(), None));
        }
    }
}

fn capture_of(sample: &Sample<'_>, indexes: &FxHashMap<u64, (u8, u64)>) -> Option<Capture> {
    let registers = match sample.regs_user() {
        Some(user) if user.abi == SampleRegsAbi::ABI_64 => perf_registers(|number| {
            user.regs.get((PERF_REGISTERS & ((1 << number) - 1)).count_ones() as usize).copied()
        })
        .ok_or(Truncation::UserStackMissed),
        Some(user) if user.abi == SampleRegsAbi::ABI_32 => Err(Truncation::Not64Bit),
        _ => Err(Truncation::UserStackMissed),
    };
    let sp = registers.map_or(0, |registers| registers.sp());
    let &(index, period) = indexes.get(&sample.id()?)?;
    Some(Capture {
        cause: Cause::Event { index, weight: sample.period().unwrap_or(period).max(1), ip: sample.ip()? },
        count: 1,
        pid: Pid(sample.pid()?),
        tid: Tid(sample.tid()?),
        time_ns: sample.time()?,
        thread_name: [0; 16],
        kernel: sample.callchain()?.iter().copied().filter(|&address| address < HIGHEST_ADDRESS).collect(),
        registers,
        stack: StackCopy::of_bytes(sp, sample.stack_user().unwrap_or_default()),
        python: Vec::new(),
        python_end: PythonEnd::Absent,
        python_activity: Default::default(),
        wait_kind: None,
    })
}
