//! The eBPF source: programs in the kernel walk each sample's stacks, and send them through a ring buffer.

mod attach;
mod counts;
mod jitter;
pub mod kernel;
mod polling;
mod probes;
mod reading;
mod start;

use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use anyhow::Result;
use aya::maps::{MapData, RingBuf};
use sampler_record::source::{SourceHealth, Wait};
use sampler_record::{Sink, Source};
use sampler_system::clock::now_ns;
use sampler_system::ids::Pid;

use self::counts::WindowCounts;
use self::jitter::Jitter;
use self::kernel::{Kernel, wait_of};
use self::polling::Polling;
pub use self::probes::Budget;
use self::probes::Probes;
use self::reading::Reader;
pub(crate) use self::start::start;
pub use self::start::{check_host, obstacle};
use crate::events::{PerfEvent, Sampling};
use crate::priority::RaisedPriority;

struct EbpfSource {
    kernel: Kernel,
    ring: RingBuf<MapData>,
    reader: Reader,
    samplings: Vec<Sampling>,
    /// One for each of `samplings`.
    perf_events: Vec<PerfEvent>,
    is_per_task: bool,
    /// `None` unless memory is followed.
    probes: Option<Probes>,
    jitter: Jitter,
    polling: Polling,
    window: WindowCounts,
    launcher: Option<Pid>,
    priority: Option<RaisedPriority>,
    started: Instant,
    last_sweep: Instant,
    is_paused: bool,
}

impl Source for EbpfSource {
    fn resume(&mut self) -> Result<()> {
        self.is_paused = false;
        if self.reader.wait_table.is_some() {
            self.kernel.pause_switches(false)?;
            self.kernel.find_blocked()?;
        }
        Ok(self.perf_events.iter_mut().try_for_each(PerfEvent::enable)?)
    }

    fn pause(&mut self) -> Result<()> {
        self.is_paused = true;
        self.perf_events.iter_mut().for_each(PerfEvent::disable);
        self.reader.wait_table.iter().try_for_each(|_| self.kernel.pause_switches(true))
    }

    fn work(&mut self, sink: &mut Sink, others: &[BorrowedFd<'_>], longest: Duration) -> Result<()> {
        let before = (sink.unwound_in_user_space(), sink.mirror().version());
        let is_drained = self.read_batch(sink);
        let (had_deferred, gave_rules) =
            (sink.unwound_in_user_space() != before.0, sink.mirror().version() != before.1);
        if let Some(polls) = self.polling.note_batch(had_deferred, gave_rules) {
            self.kernel.set_reader_polls(polls)?;
        }
        self.vary_periods(sink)?;
        self.probes.iter_mut().try_for_each(|probes| probes.check_cost(&self.kernel))?;
        if is_drained { self.sleep(sink, others, longest) } else { Ok(()) }
    }

    fn flush(&mut self, sink: &mut Sink) {
        // Threads may go on ending, so the ring need never be empty. It holds at most this many batches.
        let _ = (0..1 << 14).any(|_| self.read_batch(sink));
        if self.is_paused {
            self.reader.finish_parked(u64::MAX, sink);
            self.allow_for_throttling();
        }
    }

    fn health(&mut self, sink: &mut Sink, is_last: bool) -> Result<SourceHealth> {
        self.allow_for_throttling();
        if is_last && self.probes.is_some() {
            self.wait_for_frees(sink)?;
        }
        let counters = if is_last { self.final_counters(sink) } else { self.counters_so_far() }?;
        Ok(self.health_at(counters, sink.processes.cpu_time.total()))
    }

    fn next_window(&mut self) {
        self.window = self.window.next();
        self.perf_events.iter_mut().for_each(PerfEvent::count_from_last_reading);
        self.reader.weights = Default::default();
        self.probes.iter_mut().for_each(Probes::next_window);
    }

    fn find_blocked_threads(&mut self) -> Result<()> {
        self.kernel.find_blocked()
    }

    fn unfinished_waits(&mut self) -> Vec<Wait> {
        self.reader.wait_table.iter().flat_map(|table| table.unfinished()).map(|wait| wait_of(&wait)).collect()
    }

    fn renumber_python_code(&mut self) -> bool {
        self.kernel.set_code_epoch(now_ns()).is_ok()
    }

    fn kernel_symbol(&mut self, address: u64) -> Result<Option<Vec<u8>>> {
        self.kernel.symbol_at(address)
    }

    fn command_started(&mut self, sink: &mut Sink) {
        let Some(launcher) = self.launcher else { return };
        self.kernel.followed.remove(launcher);
        sink.processes.dismiss_launcher();
        self.priority = self.priority.take().or_else(RaisedPriority::new);
        if self.probes.is_some() {
            self.catch_up(sink);
        }
    }

    fn finish(&mut self) {
        self.probes.iter_mut().for_each(Probes::remove_all);
        self.priority.take().into_iter().for_each(RaisedPriority::lower);
    }
}
