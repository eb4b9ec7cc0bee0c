//! Records a profile: loads the programs, follows the targets, and reads samples until told to stop.

mod account;
mod attach;
mod blocked_python;
mod calls;
mod columns;
mod counting;
mod guard;
mod host_walk;
pub mod kernel;
mod locations;
mod names;
mod naming;
mod owner;
mod pacing;
mod pause;
mod polling;
mod priority;
pub mod procfs;
mod python_functions;
mod reader;
mod settings;
mod sideband;
mod sightings;
mod skid;
mod snapshot;
mod sources;
mod stack_copy;
mod stacks;
mod start;
pub mod target;
mod threads;
mod waits;
mod warnings;
mod weights;
mod window;

use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use anyhow::Result;
use aya::maps::{MapData, RingBuf};
use rustc_hash::FxHashMap;

pub use self::attach::process_of;
pub use self::columns::events_of;
use self::kernel::Kernel;
pub use self::names::Names;
pub use self::owner::Owner;
use self::pacing::Pacer;
use self::polling::Polling;
use self::priority::RaisedPriority;
use self::reader::Reader;
pub use self::settings::{Settings, Target};
pub use self::sideband::now_ns;
pub use self::snapshot::Snapshot;
use self::window::Window;
use crate::events::Trigger;
use crate::ids::FileAddress;
use crate::readiness::wait_for_any;
use crate::symbols::Resolved;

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

pub struct Recorder {
    settings: Settings,
    kernel: Kernel,
    ring: RingBuf<MapData>,
    reader: Reader,
    triggers: Vec<Trigger>,
    pacer: Pacer,
    polling: Polling,
    started: Instant,
    window: Window,
    /// Those of the windows before.
    earlier_samples: u64,
    is_paused: bool,
    last_sweep: Instant,
    kernel_names: FxHashMap<FileAddress, Resolved>,
    priority: Option<RaisedPriority>,
}

impl Recorder {
    pub fn notes(&self) -> &[String] {
        &self.settings.plan.notes
    }

    /// Since the start, whatever was cut or paused.
    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    pub fn samples_so_far(&self) -> u64 {
        self.earlier_samples + self.reader.walked_in_kernel + self.reader.finished_on_host
    }

    /// Reads what has arrived, and then sleeps until more needs reading, one of `others` is
    /// readable, or `longest` has passed.
    pub fn work(&mut self, others: &[BorrowedFd<'_>], longest: Duration) -> Result<()> {
        let before = (self.reader.finished_on_host, self.reader.publisher.version());
        let is_drained = self.read_batch();
        let (deferred, taught) =
            (self.reader.finished_on_host != before.0, self.reader.publisher.version() != before.1);
        if let Some(polls) = self.polling.note_batch(deferred, taught) {
            self.kernel.set_host_polls(polls)?;
        }
        self.keep_pace()?;
        let (sideband, processes) = (&self.reader.sideband, &self.reader.processes);
        let (patience, hears_changes) = match sideband.pending().next() {
            _ if !is_drained => return Ok(()),
            None => (IDLE_WAKE, true),
            Some(_)
                if processes.is_starting_a_program()
                    || sideband.pending().any(|event| processes.is_concerned_by(event)) =>
            {
                (SAMPLE_LAG, false)
            }
            Some(_) => (BYSTANDER_PAUSE, false),
        };
        let descriptors =
            others.iter().copied().chain([self.ring.as_fd()]).chain(sideband.descriptors().filter(|_| hears_changes));
        Ok(wait_for_any(descriptors, Some(longest.min(patience).min(self.polling.pause().unwrap_or(IDLE_WAKE))))?)
    }

    /// Says whether the ring is now empty.
    fn read_batch(&mut self) -> bool {
        let read_until_ns = now_ns().saturating_sub(SAMPLE_LAG.as_nanos() as u64);
        self.reader.sideband.read();
        let is_drained =
            (0..RECORDS_PER_BATCH).any(|_| self.ring.next().map(|record| self.reader.read(&record)).is_none());
        if is_drained {
            self.reader.advance_to(read_until_ns);
        }
        self.reader.publish();
        if is_drained && self.last_sweep.elapsed() >= IDLE_WAKE {
            self.last_sweep = Instant::now();
            if let Some(priority) = self.priority.as_ref().filter(|_| self.elapsed() > WARM_UP) {
                priority.follow_load(self.reader.waits.is_some());
            }
            self.allow_for_throttling();
            self.reader.finish_parked(read_until_ns.saturating_sub(PARKED_FOR.as_nanos() as u64));
            for pid in self.reader.processes.sweep(read_until_ns) {
                self.kernel.followed.remove(pid);
                self.reader.publisher.remove_space(pid);
            }
        }
        is_drained
    }

    fn allow_for_throttling(&mut self) {
        let events = self.triggers.iter_mut().zip(&mut self.reader.weights);
        events.for_each(|(trigger, weights)| weights.allow_for(&trigger.new_pauses()));
    }

    fn drain(&mut self) {
        // Threads may go on ending, so the ring need never be empty. It holds at most this many batches.
        let _ = (0..1 << 14).any(|_| self.read_batch());
    }
}
