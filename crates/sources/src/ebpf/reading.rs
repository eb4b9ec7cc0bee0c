//! Passes the ring buffer's records to the sink, each after the changes of processes that came before it.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use anyhow::Result;
use bytemuck::Zeroable;
use rustc_hash::FxHashMap;
use sampler_ebpf::records::{self, Blocked, MAX_EVENTS};
use sampler_record::source::{Sample, StackCopy};
use sampler_record::{Sink, Source};
use sampler_system::clock::now_ns;
use sampler_system::readiness::wait_for_any;
use sampler_walker::python::Code;

use super::EbpfSource;
use super::kernel::{Overflows, Record, SampleRecord, WaitTable, kernel_frames, wait_of};
use crate::events::Weights;
use crate::events::sideband::Sideband;

/// A sample reaches the ring a little after its time, so changes are applied this much late.
const SAMPLE_LAG: Duration = Duration::from_micros(500);
const IDLE_WAKE: Duration = Duration::from_millis(100);
/// By this time the kernel has the tables that most samples need.
const WARM_UP: Duration = Duration::from_millis(500);
/// After a wake-up for other processes' changes, such wake-ups pause for this long.
const BYSTANDER_PAUSE: Duration = Duration::from_millis(5);
/// Most threads run again within this time, and the kernel then finishes their parked samples for less.
const PARKED_FOR: Duration = Duration::from_millis(10);
/// The kernel hears of new tables at least this often while records keep coming.
const RECORDS_PER_BATCH: usize = 256;

pub struct Reader {
    sideband: Sideband,
    /// `None` unless waits are timed.
    pub wait_table: Option<WaitTable>,
    /// `None` unless a hardware event is sampled.
    overflows: Option<Overflows>,
    pub weights: [Weights; MAX_EVENTS],
    /// For each event and then for waits, the kernel's samples that have arrived since the start.
    pub received: [u64; MAX_EVENTS + 1],
    /// By lane, since each lane's pages and sample arrive in order.
    copies: FxHashMap<u32, StackCopy>,
    code: Box<Code>,
}

impl Reader {
    pub fn new(sideband: Sideband, wait_table: Option<WaitTable>, overflows: Option<Overflows>) -> Self {
        let (weights, received, copies) = Default::default();
        Self { sideband, wait_table, overflows, weights, received, copies, code: Box::new(Code::zeroed()) }
    }

    /// Passes on the changes of processes up to `time_ns`.
    pub fn advance_to(&mut self, time_ns: u64, sink: &mut Sink) {
        while let Some(event) = self.sideband.next_until(time_ns) {
            sink.add_event(event);
        }
        sink.caught_up_to(time_ns);
    }

    /// Finishes the samples from before `until_ns` that were taken as their thread left its CPU, and
    /// whose thread has not come back.
    pub fn finish_parked(&mut self, until_ns: u64, sink: &mut Sink) {
        let parked = self.overflows.iter().flat_map(Overflows::parked);
        let due: Vec<_> = parked.filter(|(_, overflow)| overflow.record.sample.time_ns < until_ns).collect();
        for (key, overflow) in due {
            let (header, no_pages) = (&overflow.record.sample, StackCopy::default());
            self.advance_to(header.time_ns, sink);
            let sample = SampleRecord::in_kernel(header, &overflow.record.frames).to_sample(&no_pages);
            let context = Some(&overflow.user).filter(|context| context.registers.known != 0);
            let claim = || self.overflows.as_mut().is_some_and(|overflows| overflows.claim(key, &overflow));
            if sink.add_stopped_thread(&sample, context, claim) {
                self.note_arrival(header);
            }
        }
    }

    fn read(&mut self, bytes: &[u8], sink: &mut Sink) {
        match Record::decode(bytes) {
            Some(Record::Sample(record)) => {
                let header = record.header;
                self.advance_to(header.time_ns, sink);
                self.note_arrival(header);
                sink.add_sample(
                    &record.to_sample(self.copies.entry(header.lane.into()).or_default().select(header.time_ns)),
                );
            }
            Some(Record::StackPage(page)) => {
                self.copies.entry(page.lane).or_default().add(page.time_ns, page.address, &page.words)
            }
            Some(Record::Code(bytes)) => {
                let Some(start) = bytemuck::bytes_of_mut(&mut *self.code).get_mut(..bytes.len()) else { return };
                start.copy_from_slice(bytes);
                self.advance_to(self.code.time_ns, sink);
                sink.add_python_code(&mut self.code);
            }
            Some(Record::Process(event)) => {
                self.advance_to(event.time_ns, sink);
                sink.add_event(event);
            }
            Some(Record::WaitEnded(wait)) => sink.end_wait(&wait_of(wait)),
            Some(Record::Blocked(blocked)) => self.read_blocked(blocked, sink),
            Some(Record::Released(pid, time_ns, release)) => {
                self.advance_to(time_ns, sink);
                sink.release(pid, release);
            }
            None => {}
        }
    }

    fn read_blocked(&mut self, blocked: &Blocked, sink: &mut Sink) {
        let is_blocked = |reader: &Self| {
            reader.wait_table.as_ref().is_some_and(|table| table.is_still_in(blocked.task, &blocked.wait))
        };
        if is_blocked(self) {
            self.advance_to(blocked.time_ns, sink);
            let sample =
                Sample::of_wait(&wait_of(&blocked.wait), kernel_frames(&blocked.kernel, blocked.kernel_words as usize));
            sink.add_stopped_thread(&sample, Some(&blocked.user), || is_blocked(self));
        }
    }

    fn note_arrival(&mut self, header: &records::Sample) {
        self.received.get_mut(usize::from(header.event)).into_iter().for_each(|count| *count += 1);
        if let Some(weights) = self.weights.get_mut(usize::from(header.event)) {
            weights.add(header.cpu.into(), header.period.max(1));
        }
    }
}

impl EbpfSource {
    /// Says whether the ring is now empty.
    pub(super) fn read_batch(&mut self, sink: &mut Sink) -> bool {
        let read_until_ns = now_ns().saturating_sub(SAMPLE_LAG.as_nanos() as u64);
        self.reader.sideband.read();
        let is_drained =
            (0..RECORDS_PER_BATCH).any(|_| self.ring.next().map(|record| self.reader.read(&record, sink)).is_none());
        if is_drained {
            self.reader.advance_to(read_until_ns, sink);
        }
        sink.update_mirror();
        self.probes.iter_mut().for_each(|probes| probes.follow(&mut self.kernel, sink));

        if is_drained && self.last_sweep.elapsed() >= IDLE_WAKE {
            self.last_sweep = Instant::now();
            if let Some(priority) = self.priority.as_ref().filter(|_| self.started.elapsed() > WARM_UP) {
                priority.follow_load(sink.times_waits());
            }
            self.allow_for_throttling();
            self.reader.finish_parked(read_until_ns.saturating_sub(PARKED_FOR.as_nanos() as u64), sink);
            sink.sweep(read_until_ns);
        }
        is_drained
    }

    /// As a flush, but with the changes of processes up to this very moment.
    pub(super) fn catch_up(&mut self, sink: &mut Sink) {
        self.flush(sink);
        self.reader.advance_to(now_ns(), sink);
        self.read_batch(sink);
    }

    /// Until there is more to read, one of `others` is readable, or `longest` has passed.
    pub(super) fn sleep(&self, sink: &Sink, others: &[BorrowedFd<'_>], longest: Duration) -> Result<()> {
        let (sideband, processes) = (&self.reader.sideband, &sink.processes);
        let (patience, hears_changes) = if sideband.pending().next().is_none() {
            (if sideband.is_quiet() { BYSTANDER_PAUSE } else { IDLE_WAKE }, true)
        } else if processes.is_starting_a_program() || sideband.pending().any(|event| processes.is_concerned_by(event))
        {
            (SAMPLE_LAG, false)
        } else {
            (BYSTANDER_PAUSE, false)
        };
        let descriptors =
            others.iter().copied().chain([self.ring.as_fd()]).chain(sideband.descriptors().filter(|_| hears_changes));
        Ok(wait_for_any(descriptors, Some(longest.min(patience).min(self.polling.pause().unwrap_or(IDLE_WAKE))))?)
    }
}
