//! Passes the records of a perf.data file to the sink.

use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::Result;
use linux_perf_data::linux_perf_event_reader::constants::{PERF_CONTEXT_KERNEL, PERF_CONTEXT_MAX, PERF_CONTEXT_USER};
use linux_perf_data::linux_perf_event_reader::{CpuMode, EventRecord, Mmap2FileId, SampleRecord};
use nix::libc::PROT_EXEC;
use rustc_hash::FxHashMap;
use sampler_profile::health::EventHealth;
use sampler_record::source::{Cause, Change, NativeEnd, ProcessEvent, Sample, SourceHealth, StackCopy};
use sampler_record::{Sink, Source};
use sampler_system::ids::{Pid, Tid};
use sampler_system::procfs::Region;
use sampler_walker::{CodeAddress, NativeFrame};

use super::binaries::UNKNOWN_INODE;
use super::file::Records;
use super::kernel::RecordedKernel;
use super::survey::{CallGraphs, Survey, path_of};
use crate::cpu::perf_registers;

pub struct Replay {
    /// Empty once it has been replayed.
    pub bytes: Vec<u8>,
    pub survey: Survey,
    pub clock: Arc<AtomicU64>,
    pub kernel: RecordedKernel,
}

impl Source for Replay {
    fn resume(&mut self) -> Result<()> {
        Ok(())
    }

    fn pause(&mut self) -> Result<()> {
        Ok(())
    }

    fn work(&mut self, sink: &mut Sink, _: &[BorrowedFd<'_>], _: Duration) -> Result<()> {
        let bytes = std::mem::take(&mut self.bytes);
        let mut player = Player {
            sink,
            survey: &self.survey,
            time_ns: self.survey.first_ns,
            names: FxHashMap::default(),
            has_kernel_frames: false,
        };
        Records::of(&bytes)?.for_each(|index, raw, record| {
            player.time_ns = player.time_ns.max(raw.timestamp().unwrap_or(0).min(self.survey.last_ns));
            self.clock.store(player.time_ns, Ordering::Relaxed);
            player.play(index, record);
        })?;
        self.survey.has_kernel_frames = player.has_kernel_frames;
        Ok(())
    }

    fn flush(&mut self, _: &mut Sink) {}

    fn health(&mut self, _: &mut Sink, _: bool) -> Result<SourceHealth> {
        let events = self.survey.events.iter().enumerate().map(|(index, event)| {
            // The file does not tell which event they were of.
            let lost = if index == 0 { self.survey.lost } else { 0 };
            let (name, taken) = (event.sampled.name.clone(), event.samples + lost);
            EventHealth { name, expected: taken, taken, lost, throttled: 0, running_percent: 100.0, scale: 1.0 }
        });
        let throttled = self.survey.throttled;
        let warnings = [
            (self.survey.has_kernel_frames && !self.kernel.can_name()).then(|| self.kernel.warning().to_owned()),
            (throttled > 0).then(|| format!("the kernel throttled perf {throttled} times, so busy moments are under-counted; record with a lower -F")),
        ];
        Ok(SourceHealth {
            events: events.collect(),
            warnings: warnings.into_iter().flatten().collect(),
            ..SourceHealth::default()
        })
    }

    fn next_window(&mut self) {}

    fn kernel_symbol(&mut self, address: u64) -> Result<Option<Vec<u8>>> {
        Ok(self.kernel.name_at(address))
    }
}

struct Player<'a> {
    sink: &'a mut Sink,
    survey: &'a Survey,
    time_ns: u64,
    /// By thread.
    names: FxHashMap<i32, [u8; 16]>,
    has_kernel_frames: bool,
}

impl Player<'_> {
    fn play(&mut self, index_in_file: usize, record: EventRecord<'_>) {
        match record {
            EventRecord::Sample(sample) => self.add_sample(index_in_file, &sample),
            EventRecord::Comm(comm) => {
                let name = comm.name.as_slice().into_owned();
                self.names.insert(comm.tid, std::array::from_fn(|index| name.get(index).copied().unwrap_or(0)));
                if comm.pid == comm.tid {
                    self.change(comm.pid, comm.pid, Change::Renamed { name, by_exec: comm.is_execve });
                }
            }
            EventRecord::Fork(fork) => {
                self.names.extend(self.names.get(&fork.ptid).map(|name| (fork.tid, *name)));
                if fork.pid != fork.ppid && fork.pid == fork.tid {
                    self.change(fork.ppid, fork.pid, Change::Forked { parent: Pid(fork.ppid as u32) });
                }
            }
            EventRecord::Mmap(map) if map.is_executable && map.cpu_mode == CpuMode::User => {
                self.map(map.pid, [map.address, map.length, map.page_offset, UNKNOWN_INODE], &map.path.as_slice());
            }
            EventRecord::Mmap2(map) if map.protection & PROT_EXEC as u32 != 0 && map.cpu_mode == CpuMode::User => {
                let inode =
                    if let Mmap2FileId::InodeAndVersion(file) = map.file_id { file.inode } else { UNKNOWN_INODE };
                self.map(map.pid, [map.address, map.length, map.page_offset, inode], &map.path.as_slice());
            }
            _ => {}
        }
    }

    fn map(&mut self, pid: i32, [start, length, offset, inode]: [u64; 4], path: &[u8]) {
        if let Some(end) = start.checked_add(length).filter(|_| length > 0) {
            let region = Region { start, end, offset, device: (0, 0), inode, path: path_of(path) };
            self.change(pid, pid, Change::Mapped { by: Tid(pid as u32), region });
        }
    }

    /// The sink takes changes only of a process that it knows, or of the child of one.
    fn change(&mut self, known: i32, pid: i32, change: Change) {
        self.sink.processes.sampled(Pid(known as u32));
        self.sink.add_event(ProcessEvent { time_ns: self.time_ns, pid: Pid(pid as u32), change });
    }

    fn add_sample(&mut self, index_in_file: usize, record: &SampleRecord<'_>) {
        let Some(index) = self.survey.events.iter().position(|event| event.index_in_file == index_in_file) else {
            return;
        };
        let (pid, tid) = (Pid(record.pid.unwrap_or(0) as u32), record.tid.unwrap_or(0));
        let (kernel, user) = chains_of(record);
        self.has_kernel_frames |= !kernel.is_empty();
        // A walk by frame pointers runs on into garbage where a function has none.
        let space = &self.sink.processes.sampled(pid).0.image.space;
        let frames = user.iter().enumerate().map(|(height, &address)| NativeFrame {
            ip: if height == 0 { CodeAddress::interrupted(address) } else { CodeAddress::returning_to(address) },
            sp: 0,
        });
        let frames = frames.enumerate().take_while(|(height, frame)| *height == 0 || space.find(frame.ip).is_some());
        let frames: Vec<_> = frames.map(|(_, frame)| frame).collect();
        let registers = record
            .user_regs
            .as_ref()
            .filter(|_| self.survey.call_graphs == CallGraphs::Dwarf)
            .and_then(|recorded| perf_registers(|number| recorded.get(number)));
        let copy = registers.zip(record.user_stack).map(|(registers, (bytes, used))| {
            let bytes = bytes.as_slice();
            (registers, StackCopy::of_bytes(registers.sp(), &bytes[..bytes.len().min(used as usize)]))
        });
        let (native, native_end) = match &copy {
            Some((registers, stack)) => (&[][..], NativeEnd::Unwind { registers, stack, is_cut: false }),
            None => (&frames[..], NativeEnd::Root),
        };
        let weight = record.period.unwrap_or(self.survey.events[index].period);
        let idle = if tid == 0 { *b"swapper\0\0\0\0\0\0\0\0\0" } else { [0; 16] };
        let (cause, name) =
            (Cause::Event { index: index as u8, weight, ip: 0 }, self.names.get(&tid).copied().unwrap_or(idle));
        let sample = Sample::in_kernel(cause, pid, Tid(tid as u32), self.time_ns, name, &kernel);
        self.sink.add_sample(&Sample { native, native_end, mappings_as_of_ns: self.time_ns, ..sample });
    }
}

/// The kernel's addresses and the process's, each from the leaf.
fn chains_of(record: &SampleRecord<'_>) -> (Vec<u64>, Vec<u64>) {
    let (mut kernel, mut user, mut context) = (Vec::new(), Vec::new(), 0);
    for address in record.callchain.iter().flat_map(|chain| (0..chain.len()).filter_map(|index| chain.get(index))) {
        match context {
            _ if address >= PERF_CONTEXT_MAX => context = address,
            PERF_CONTEXT_KERNEL => kernel.push(address),
            PERF_CONTEXT_USER => user.push(address),
            _ => {}
        }
    }
    let own = if record.cpu_mode == CpuMode::User { &mut user } else { &mut kernel };
    if own.is_empty() {
        own.extend(record.ip);
    }
    (kernel, user)
}
