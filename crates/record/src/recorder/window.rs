//! Hands over what has been recorded since the start, or since the last cut.

use std::time::{Duration, SystemTime};

use anyhow::Result;
use rustc_hash::FxHashMap;
use sampler_profile::coverage::{Coverage, Stretch};
use sampler_profile::{MemoryFacts, Profile, Run};
use sampler_symbolize::{FileAddress, symbols};

use super::Recorder;
use crate::aggregation::{RawFrame, Stacks};
use crate::health;
use crate::source::SourceHealth;
use crate::symbolizing::{SampledModule, Snapshot, Symbolizer};

/// The part of the recording that has not been handed over for good.
#[derive(Default)]
pub struct Window {
    /// On the samples' clock.
    pub started_ns: u64,
    pub started_unix_ns: i64,
    pub ended_ns: Option<u64>,
    pub was_paused: bool,
    /// The stretches that a pause has ended.
    pub coverage: Coverage,
    /// The start of the stretch that goes on. `None` in a pause.
    pub sampled_since_ns: Option<u64>,
    pub missing_waits: Option<String>,
}

impl Window {
    pub fn starting_at(started_ns: u64) -> Self {
        let started_unix_ns = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_nanos() as i64);
        Self { started_ns, started_unix_ns, sampled_since_ns: Some(started_ns), ..Self::default() }
    }

    /// The stretch that goes on, up to `time_ns`.
    pub fn stretch_until(&self, time_ns: u64) -> Option<Stretch> {
        let since_ns = self.sampled_since_ns?;
        Some(Stretch::whole(since_ns - self.started_ns, time_ns.saturating_sub(self.started_ns), 0))
    }

    pub fn note_missing_waits(&mut self, outcome: Result<()>) {
        if let Err(error) = outcome {
            self.missing_waits = Some(format!("the last waits are missing ({error}); please report this"));
        }
    }
}

impl Recorder {
    /// The window so far, with every sample up to this call. The window goes on.
    pub fn snapshot(&mut self) -> Result<Snapshot> {
        if !self.is_paused {
            self.walk_blocked_threads()?;
        }
        self.catch_up();
        let source_health = self.source.health(&mut self.sink, false)?;
        let mut stacks = self.sink.with_held_memory(self.sink.stacks.clone());
        self.sink.add_unfinished_waits_to(&mut stacks);
        Ok(Snapshot { stacks, ..self.account(self.now_ns(), source_health) })
    }

    /// Ends the window and starts the next, with no gap. A wait that goes on has its time split
    /// between them, and is a sample of the first.
    pub fn cut(&mut self) -> Result<Snapshot> {
        if !self.is_paused {
            let walked = self.walk_blocked_threads();
            self.window.note_missing_waits(walked);
        }
        self.catch_up();
        let source_health = self.source.health(&mut self.sink, false)?;
        let mut next = Window { was_paused: self.is_paused, ..Window::starting_at(self.now_ns()) };
        next.sampled_since_ns.take_if(|_| self.is_paused);
        self.sink.count_unfinished_waits();
        let snapshot = self.account(next.started_ns, source_health);

        (self.window, self.earlier_samples) = (next, self.samples_so_far());
        self.source.next_window();
        // The kernel may give an address to another module or program.
        self.kernel_names.clear();
        let starts_code_epoch = self.sink.processes.holds_unused_code() && self.source.renumber_python_code();
        Ok(Snapshot { stacks: self.sink.next_window(starts_code_epoch), ..snapshot })
    }

    /// Ends the last window, and the recording.
    pub fn finish(mut self, symbolizer: &mut Symbolizer) -> Result<Profile> {
        self.end();
        let source_health = self.source.health(&mut self.sink, true)?;
        let snapshot = self.account(self.window.ended_ns.unwrap_or_else(|| self.now_ns()), source_health);
        self.source.finish();
        let stacks = std::mem::take(&mut self.sink.stacks);
        let (source, stacks, mirror) = (self.source, self.sink.with_held_memory(stacks), self.sink.rows.mirror);
        // Detaching waits for the kernel, which can happen while the stacks are symbolized.
        Ok(std::thread::scope(|scope| {
            let _ = std::thread::Builder::new().spawn_scoped(scope, move || drop((source, mirror)));
            Snapshot { stacks, ..snapshot }.into_profile(symbolizer)
        }))
    }

    /// Reads all that has happened, and notes the waits that are going on.
    pub(super) fn catch_up(&mut self) {
        self.flush();
        let clocks = self.sink.processes.read_clocks();
        self.list_unfinished_waits();
        // A thread or a wait that those two have missed had ended by then, so its record has arrived.
        self.flush();
        self.sink.processes.settle_clocks(&clocks);
    }

    /// A snapshot with all but its stacks.
    fn account(&mut self, ended_ns: u64, source_health: SourceHealth) -> Snapshot {
        let throttling = self.sink.processes.throttling();
        let (sampled, loaded) = (self.sink.stacks.modules(), &self.sink.processes.modules);
        let is_free_threaded = |&id| loaded[id].runtime().is_some_and(|runtime| runtime.release.free_threaded);
        let has_free_threaded_python = sampled.iter().any(is_free_threaded);
        let modules: FxHashMap<_, _> = sampled.into_iter().map(|id| (id, SampledModule::of(&loaded[id]))).collect();
        let (cpu_time, window) = (self.sink.processes.cpu_time.total(), &self.window);
        let mut health = health::of_window(source_health, &self.sink, window.was_paused);
        health.warnings.extend(window.missing_waits.clone());
        let run = Run {
            started_unix_ns: window.started_unix_ns,
            started_monotonic_ns: window.started_ns,
            duration_seconds: Duration::from_nanos(ended_ns.saturating_sub(window.started_ns)).as_secs_f64(),
            coverage: window
                .was_paused
                .then(|| window.coverage.stretches().chain(window.stretch_until(ended_ns)).collect()),
            cpu_seconds: cpu_time.as_secs_f64(),
            throttling,
            has_free_threaded_python,
            memory: self.run.memory.map(|facts| MemoryFacts { resident: self.sink.resident(), ..facts }),
            ..self.run.clone()
        };
        let events = self.sink.events.clone();
        health.warnings.extend(self.symbolize_kernel_frames());
        let kernel_names = self.kernel_names.clone();
        // The kubelet makes a container's link only after starting it, so this is read as late as can be.
        let pod_containers = self.sink.access.pod_containers();
        Snapshot { stacks: Stacks::default(), modules, kernel_names, pod_containers, events, run, health }
    }

    /// Gives a warning if the kernel refuses.
    fn symbolize_kernel_frames(&mut self) -> Option<String> {
        let mut refusal = None;
        let raw_frames = self.sink.stacks.raw_frames.iter();
        let addresses = raw_frames
            .filter_map(|raw_frame| if let RawFrame::Kernel(address) = raw_frame { Some(address.0) } else { None });
        // Only the names show which frames were interrupted, and so are not return addresses after all.
        for address in addresses.flat_map(|address| [address, address.wrapping_add(1)]).map(FileAddress) {
            self.kernel_names.entry(address).or_insert_with(|| {
                let symbol = refusal
                    .is_none()
                    .then(|| self.source.kernel_symbol(address.0).map_err(|error| refusal = Some(error)).ok());
                symbols::in_kernel(symbol.flatten().flatten().as_deref())
            });
        }
        refusal.map(|error| format!("the kernel would not name its functions: {error}"))
    }
}
