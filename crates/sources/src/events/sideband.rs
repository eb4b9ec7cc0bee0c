//! Perf's records of mappings, names, forks and exits, put in order of time.

use std::collections::VecDeque;
use std::io::ErrorKind;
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

pub struct Sideband {
    buffers: Vec<Sampler>,
    pending: VecDeque<ProcessEvent>,
    /// Every record from before this time has been read.
    read_until_ns: u64,
}

impl Sideband {
    pub fn open(cpus: &[u32]) -> Result<Self> {
        let buffer_bytes = if cpus.len() <= 16 { 512 << 10 } else { 128 << 10 };
        let open = |&cpu: &u32| {
            let mut builder = Builder::new(Software::DUMMY);
            builder.any_pid().one_cpu(cpu as usize).enabled(true).wakeup_watermark(1);
            builder.mmap(true).mmap2(true).comm(true).comm_exec(true).task(true);
            builder.sample(SampleFlag::TIME).sample_id_all(true).clockid(Clock::MONOTONIC);
            builder.build()?.sampled(buffer_bytes)
        };
        let buffers =
            cpus.iter().map(open).collect::<Result<_, _>>().map_err(|error: std::io::Error| match error.kind() {
                ErrorKind::PermissionDenied => anyhow!("cannot open perf events; {}", why_events_are_forbidden()),
                _ => anyhow!("cannot open perf events ({error}); see `sampler doctor`"),
            })?;
        Ok(Self { buffers, pending: VecDeque::new(), read_until_ns: 0 })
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
        for buffer in &mut self.buffers {
            while let Some(record) = buffer.next_record() {
                // With only the time asked for, it is each record's last word.
                let time_ns = record.to_contiguous().last_chunk().map_or(0, |&time| u64::from_ne_bytes(time));
                let change = record.parse_record().ok().and_then(|parsed| change_of(parsed, record.misc()));
                self.pending.extend(change.map(|(pid, change)| ProcessEvent { time_ns, pid: Pid(pid), change }));
            }
        }
        if self.pending.len() > known {
            self.pending.make_contiguous().sort_by_key(|event| event.time_ns);
        }
    }

    /// The oldest event not yet taken, if it is no later than `time_ns`.
    pub fn next_until(&mut self, time_ns: u64) -> Option<ProcessEvent> {
        if time_ns > self.read_until_ns {
            self.read();
        }
        self.pending.pop_front_if(|event| event.time_ns <= time_ns)
    }
}

fn change_of(record: Record<'_>, misc: u16) -> Option<(u32, Change)> {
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
