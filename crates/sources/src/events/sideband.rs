//! Perf's records of mappings, names, forks and exits, put in order of time.
//!
//! Each record wakes the reader, which interrupts the CPU that wrote it. The starts and ends of threads cannot be
//! left out, and for a program that has thousands a second the interrupts would add half to its CPU time. So while
//! that goes on, the records go to buffers that wake nobody until they fill, and the reader looks by itself.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, BorrowedFd};

use anyhow::{Result, anyhow};
use perf_event::data::Record;
use perf_event::events::Software;
use perf_event::{Builder, Clock, SampleFlag, Sampler};
use sampler_record::source::{Change, ProcessEvent};
use sampler_system::clock::now_ns;
use sampler_system::ids::{Pid, Tid};
use sampler_system::privileges::why_events_are_forbidden;
use sampler_system::procfs::Region;

const MISC_COMM_EXEC: u16 = 1 << 13;

/// Buffers go quiet after this many records of threads within one span, and wake again after a span with far fewer.
const MANY_THREAD_RECORDS: u32 = 500;
const SPAN_NS: u64 = 500_000_000;

pub struct Sideband {
    cpus: Vec<u32>,
    buffers: Vec<Sampler>,
    is_quiet: bool,
    thread_records: u32,
    counted_since_ns: u64,
    pending: VecDeque<ProcessEvent>,
    /// Every record from before this time has been read.
    read_until_ns: u64,
}

fn open_buffers(cpus: &[u32], is_quiet: bool) -> io::Result<Vec<Sampler>> {
    let buffer_bytes = if cpus.len() <= 16 { 512 << 10 } else { 128 << 10 };
    let open = |&cpu: &u32| {
        let mut builder = Builder::new(Software::DUMMY);
        builder.any_pid().one_cpu(cpu as usize).enabled(true);
        builder.wakeup_watermark(if is_quiet { buffer_bytes / 4 } else { 1 });
        builder.mmap(true).mmap2(true).comm(true).comm_exec(true).task(true);
        builder.sample(SampleFlag::TIME).sample_id_all(true).clockid(Clock::MONOTONIC);
        builder.build()?.sampled(buffer_bytes)
    };
    cpus.iter().map(open).collect()
}

impl Sideband {
    pub fn open(cpus: &[u32]) -> Result<Self> {
        let buffers = open_buffers(cpus, false).map_err(|error| match error.kind() {
            ErrorKind::PermissionDenied => anyhow!("cannot open perf events; {}", why_events_are_forbidden()),
            _ => anyhow!("cannot open perf events ({error}); see `sampler doctor`"),
        })?;
        let (is_quiet, thread_records, counted_since_ns, pending, read_until_ns) = Default::default();
        Ok(Self { cpus: cpus.to_vec(), buffers, is_quiet, thread_records, counted_since_ns, pending, read_until_ns })
    }

    /// Whether a record may be waiting although no descriptor is readable.
    pub fn is_quiet(&self) -> bool {
        self.is_quiet
    }

    #[allow(unsafe_code, reason = "perf-event2 only offers raw descriptors")]
    pub fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        // SAFETY: each buffer keeps its descriptor open for as long as it is borrowed.
        self.buffers.iter().map(|buffer| unsafe { BorrowedFd::borrow_raw(buffer.as_raw_fd()) })
    }

    pub fn pending(&self) -> impl Iterator<Item = &ProcessEvent> {
        self.pending.iter()
    }

    pub fn read(&mut self) {
        self.read_until_ns = now_ns();
        let known = self.pending.len();
        // For a moment both sets get every record. A change that is applied twice in a row does no harm.
        let mut replaced = self.replace_buffers_if_due().unwrap_or_default();
        for buffer in replaced.iter_mut().chain(&mut self.buffers) {
            while let Some(record) = buffer.next_record() {
                // With only the time asked for, it is each record's last word.
                let time_ns = record.to_contiguous().last_chunk().map_or(0, |&time| u64::from_ne_bytes(time));
                let change = record.parse_record().ok().and_then(|parsed| change_of(parsed, record.misc()));
                self.thread_records += u32::from(change.is_none());
                self.pending.extend(change.map(|(pid, change)| ProcessEvent { time_ns, pid: Pid(pid), change }));
            }
        }
        if self.pending.len() > known {
            self.pending.make_contiguous().sort_by_key(|event| event.time_ns);
        }
    }

    /// Gives the old ones.
    fn replace_buffers_if_due(&mut self) -> Option<Vec<Sampler>> {
        let has_many = self.thread_records >= MANY_THREAD_RECORDS;
        if !has_many && self.read_until_ns - self.counted_since_ns < SPAN_NS {
            return None;
        }
        let is_quiet = has_many || (self.is_quiet && self.thread_records >= MANY_THREAD_RECORDS / 4);
        (self.thread_records, self.counted_since_ns) = (0, self.read_until_ns);
        let buffers = (is_quiet != self.is_quiet).then(|| open_buffers(&self.cpus, is_quiet))?.ok()?;
        self.is_quiet = is_quiet;
        Some(std::mem::replace(&mut self.buffers, buffers))
    }

    /// The oldest event not yet taken, if it is no later than `time_ns`.
    pub fn next_until(&mut self, time_ns: u64) -> Option<ProcessEvent> {
        if time_ns > self.read_until_ns {
            self.read();
        }
        self.pending.pop_front_if(|event| event.time_ns <= time_ns)
    }
}

pub(crate) fn change_of(record: Record<'_>, misc: u16) -> Option<(u32, Change)> {
    Some(match record {
        Record::Mmap2(map) => {
            let (device, inode) = ((map.maj()?, map.min()?), map.ino()?);
            let region = Region {
                start: map.addr,
                end: map.addr.checked_add(map.len)?,
                offset: map.pgoff,
                device,
                inode,
                path: map.filename_os().into(),
            };
            (map.pid, Change::Mapped { by: Tid(map.tid), region })
        }
        Record::Comm(comm) if comm.pid == comm.tid => {
            (comm.pid, Change::Renamed { name: comm.comm.into_owned(), by_exec: misc & MISC_COMM_EXEC != 0 })
        }
        Record::Fork(fork) if fork.pid == fork.tid => (fork.pid, Change::Forked { parent: Pid(fork.ppid) }),
        Record::Exit(exit) if exit.pid == exit.tid => (exit.pid, Change::MainThreadExited),
        Record::Lost(_) => (0, Change::Unknown),
        _ => return None,
    })
}
