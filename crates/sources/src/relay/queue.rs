//! What a source's own threads hand to the recorder's.

use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use nix::sys::eventfd::{EfdFlags, EventFd};
use sampler_profile::WaitKind;
use sampler_record::health::Truncation;
use sampler_record::source::{Cause, ProcessEvent, PythonEnd, StackCopy, Wait};
use sampler_system::ids::{Pid, Tid};
use sampler_walker::cpu::Registers;
use sampler_walker::python::layout::Interpreter;
use sampler_walker::python::{Activity, Code, PythonEntry};

/// Beyond this, samples are lost.
const MOST_QUEUED_BYTES: usize = 256 << 20;

/// The recorder finds a process's interpreter among its mappings, and leaves it here.
pub type InterpreterSlot = Arc<Mutex<Option<Interpreter>>>;

pub enum Report {
    /// With a slot, they are of one process.
    Changes(Vec<ProcessEvent>, Option<InterpreterSlot>),
    Code(Box<Code>),
    Sample(Box<Capture>),
    /// So many samples of an event, or of waits.
    Lost(Option<u8>, u64),
    /// The kernel has paused this event.
    Throttled(u8),
    WaitBegan(Wait),
    WaitEnded(Tid, u64),
    Warning(String),
}

/// A sample that is yet to be unwound.
#[derive(Clone)]
pub struct Capture {
    pub cause: Cause,
    /// How many samples it stands for.
    pub count: u64,
    pub pid: Pid,
    pub tid: Tid,
    pub time_ns: u64,
    pub thread_name: [u8; 16],
    pub kernel: Vec<u64>,
    pub registers: Result<Registers, Truncation>,
    pub stack: StackCopy,
    pub python: Vec<PythonEntry>,
    pub python_end: PythonEnd,
    pub python_activity: Activity,
    pub wait_kind: Option<WaitKind>,
}

impl Capture {
    /// `None` for a wait.
    pub fn event(&self) -> Option<u8> {
        if let Cause::Event { index, .. } = self.cause { Some(index) } else { None }
    }
}

pub struct Queue {
    /// With the bytes of their stacks.
    reports: Mutex<(Vec<Report>, usize)>,
    /// It is readable when there is something that should not wait.
    pub(super) bell: EventFd,
    pub is_sampling: AtomicBool,
    pub has_ended: AtomicBool,
    /// Part of the id of each Python code object.
    pub code_epoch: AtomicU64,
}

pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Queue {
    pub fn new() -> Result<Arc<Self>> {
        let bell = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?;
        let (reports, is_sampling, has_ended, code_epoch) = Default::default();
        Ok(Arc::new(Self { reports, bell, is_sampling, has_ended, code_epoch }))
    }

    pub fn add(&self, mut report: Report) {
        // Files must be opened, and generated code named, while the process lives.
        let is_urgent = matches!(report, Report::Changes(..) | Report::Code(_));
        let mut queued = locked(&self.reports);
        if let Report::Sample(capture) = &report {
            if queued.1 < MOST_QUEUED_BYTES {
                queued.1 += capture.stack.bytes();
            } else {
                report = Report::Lost(capture.event(), capture.count);
            }
        }
        queued.0.push(report);
        drop(queued);
        let _ = is_urgent.then(|| self.bell.write(1));
    }

    pub(super) fn take(&self) -> Vec<Report> {
        let _ = self.bell.read();
        std::mem::take(&mut *locked(&self.reports)).0
    }
}
