//! The seam between the recorder and whatever takes the samples.

mod mirror;
mod records;
mod stack_copy;

use std::os::fd::BorrowedFd;
use std::time::Duration;

use anyhow::Result;
use sampler_profile::health::{EventHealth, ProbeHealth};

pub use self::mirror::{Mirror, NoMirror, WalkableRange, WalkableSpace};
pub use self::records::{
    Allocated, Allocation, BlockKey, Cause, Change, NativeEnd, ProcessEvent, PythonEnd, Release, Sample, SampleKind,
    ThreadEnd, Wait,
};
pub use self::stack_copy::StackCopy;
use crate::Sink;

/// Something that samples the targets. It starts paused.
///
/// It must pass each change of a process to the sink before any later sample of that process.
pub trait Source: Send {
    fn resume(&mut self) -> Result<()>;

    /// Takes no more samples, and lets no wait begin. Changes of processes are still delivered.
    fn pause(&mut self) -> Result<()>;

    /// Delivers some of what has arrived. It then sleeps until there is more, one of `others` is readable,
    /// or `longest` has passed.
    fn work(&mut self, sink: &mut Sink, others: &[BorrowedFd<'_>], longest: Duration) -> Result<()>;

    /// Delivers all that has arrived.
    fn flush(&mut self, sink: &mut Sink);

    /// The counts of the current window, for the samples that have been delivered. With `is_last`, it first waits
    /// for those that are on their way.
    fn health(&mut self, sink: &mut Sink, is_last: bool) -> Result<SourceHealth>;

    /// Counts from zero again, as of the last call of [`Source::health`].
    fn next_window(&mut self);

    /// Has the blocked threads whose waits have no sample yet delivered by the next flush.
    fn find_blocked_threads(&mut self) -> Result<()> {
        Ok(())
    }

    /// The waits that are going on. Their `end_ns` means nothing.
    fn unfinished_waits(&mut self) -> Vec<Wait> {
        Vec::new()
    }

    /// Gives every Python code object a new id, so that those in use are delivered again. False if it cannot.
    fn renumber_python_code(&mut self) -> bool {
        false
    }

    fn kernel_symbol(&mut self, _address: u64) -> Result<Option<Vec<u8>>> {
        Ok(None)
    }

    /// The command to record has been started, so nothing else that its launcher starts is a target.
    fn command_started(&mut self, _sink: &mut Sink) {}

    /// Called on the recording's thread, before the source is dropped on another.
    fn finish(&mut self) {}
}

/// What only the source knows of a window.
#[derive(Default)]
pub struct SourceHealth {
    /// For each sampled event, in order.
    pub events: Vec<EventHealth>,
    pub waits: WaitCounts,
    pub probes: Option<ProbeHealth>,
    /// Whether each thread has an event of its own, and so loses its last, unfinished period.
    pub is_per_thread: bool,
    /// Why this source may take fewer samples than the CPU time calls for, with the remedy.
    pub cause_of_shortfall: &'static str,
    pub warnings: Vec<String>,
}

#[derive(Default)]
pub struct WaitCounts {
    /// How often a target's thread left a CPU, and how many of those waits' times are missing.
    pub seen: u64,
    pub lost: u64,
    pub taken_samples: u64,
    pub lost_samples: u64,
}
