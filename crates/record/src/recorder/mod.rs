//! A recording in progress: it lets its source work, pauses it, and cuts its samples into windows.

mod pause;
mod window;

use std::os::fd::BorrowedFd;
use std::time::Duration;

use anyhow::Result;
use rustc_hash::FxHashMap;
use sampler_profile::{MemoryFacts, Run};
use sampler_symbolize::FileAddress;
use sampler_symbolize::symbols::Resolved;

use self::window::Window;
use crate::{Sink, Source};

pub struct Recorder {
    source: Box<dyn Source>,
    sink: Sink,
    /// The facts to store, but for the times.
    run: Run,
    /// Where the recording is not what the user might expect.
    pub notes: Vec<String>,
    started_ns: u64,
    window: Window,
    /// The number of samples in earlier windows.
    earlier_samples: u64,
    is_paused: bool,
    kernel_names: FxHashMap<FileAddress, Resolved>,
}

impl Recorder {
    /// Returns once samples are flowing. `sink` must already know the targets.
    pub fn start(source: Box<dyn Source>, mut sink: Sink, run: Run, keeps_timeline: bool) -> Result<Self> {
        // Only the timeline tells which memory keeps growing.
        sink.stacks.timeline = (keeps_timeline || sink.follows_memory()).then(Default::default);
        sink.update_mirror();
        sink.processes.settle_clocks(&FxHashMap::default());
        let started_ns = sink.access.now_ns();
        let window = Window::starting_at(started_ns);
        let facts = MemoryFacts { followed_since_unix_ns: window.started_unix_ns, resident: None };
        let run = Run { memory: sink.follows_memory().then_some(facts), ..run };
        let mut recorder = Self {
            source,
            sink,
            run,
            notes: Vec::new(),
            started_ns,
            window,
            earlier_samples: 0,
            is_paused: true,
            kernel_names: FxHashMap::default(),
        };
        recorder.start_sampling().map(|()| recorder)
    }

    /// Since the start, whatever was cut or paused.
    pub fn elapsed(&self) -> Duration {
        Duration::from_nanos(self.now_ns().saturating_sub(self.started_ns))
    }

    pub fn samples_so_far(&self) -> u64 {
        let counts = &self.sink.counts;
        self.earlier_samples + counts.walked_by_source + counts.unwound_in_user_space + counts.tasks.taken
    }

    /// Reads what has arrived, and then sleeps until more needs reading, one of `others` is
    /// readable, or `longest` has passed.
    pub fn work(&mut self, others: &[BorrowedFd<'_>], longest: Duration) -> Result<()> {
        let longest = self.sink.read_tasks_if_due().map_or(longest, |next_reading| next_reading.min(longest));
        self.source.work(&mut self.sink, others, longest)
    }

    /// From now on, what the command's launcher starts is not followed.
    pub fn command_started(&mut self) {
        self.source.command_started(&mut self.sink);
    }

    fn now_ns(&self) -> u64 {
        self.sink.access.now_ns()
    }

    fn flush(&mut self) {
        self.source.flush(&mut self.sink);
    }

    fn list_unfinished_waits(&mut self) {
        self.sink.waits.list_unfinished(self.now_ns(), self.source.unfinished_waits());
    }
}
