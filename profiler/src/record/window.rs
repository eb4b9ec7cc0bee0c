//! Hands over what has been recorded since the start, or since the last cut.

use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use rustc_hash::FxHashMap;
use sampler_ebpf::records::{Counters, MAX_EVENTS};

use super::names::Nameable;
use super::priority::RaisedPriority;
use super::reader::Reader;
use super::sideband::now_ns;
use super::stacks::{Place, Stacks};
use super::{Names, Recorder, Snapshot, account, events_of};
use crate::events::Trigger;
use crate::ids::FileAddress;
use crate::profile::coverage::{Coverage, Stretch};
use crate::profile::{Profile, Run};
use crate::symbols;

/// The part of the recording that has not been handed over for good.
#[derive(Default)]
pub struct Window {
    /// On the samples' clock.
    pub started_ns: u64,
    pub started_unix_ns: i64,
    pub ended_ns: Option<u64>,
    /// What the kernel had counted by then.
    pub earlier_counters: Counters,
    /// The descendants that attaching passed over, because the owner may not trace them.
    pub refused_at_start: u64,
    pub was_paused: bool,
    /// The stretches that a pause has ended.
    pub coverage: Coverage,
    /// The start of the stretch that goes on. `None` in a pause.
    pub sampled_since_ns: Option<u64>,
    pub missing_waits: Option<String>,
    /// For each event whose rate was lowered, how many more samples the earlier rates gave, and a warning.
    pub slower_rates: [Option<(f64, String)>; MAX_EVENTS],
}

impl Window {
    pub fn starting_now() -> Self {
        let started_unix_ns = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_nanos() as i64);
        let started_ns = now_ns();
        Self { started_ns, started_unix_ns, sampled_since_ns: Some(started_ns), ..Self::default() }
    }

    /// The stretch that goes on, up to `time_ns`.
    pub fn stretch_until(&self, time_ns: u64) -> Option<Stretch> {
        let since_ns = self.sampled_since_ns?;
        Some(Stretch::whole(since_ns - self.started_ns, time_ns.saturating_sub(self.started_ns), 0))
    }

    pub fn note_slower_rate(&mut self, event: usize, more_samples: f64, note: &str) {
        let earlier = self.slower_rates[event].take().map_or(0.0, |(samples, _)| samples);
        self.slower_rates[event] = Some((earlier + more_samples, format!("since a moment in the recording, {note}")));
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
        let mut stacks = self.reader.stacks.clone();
        self.reader.add_unfinished_waits_to(&mut stacks);
        let counters = self.counters_so_far()?;
        Ok(Snapshot { stacks, ..self.account(now_ns(), counters) })
    }

    /// Ends the window and starts the next, with no gap. A wait that goes on has its time split
    /// between them, and is a sample of the first.
    pub fn cut(&mut self) -> Result<Snapshot> {
        if !self.is_paused {
            let walked = self.walk_blocked_threads();
            self.window.note_missing_waits(walked);
        }
        self.catch_up();
        let earlier_counters = self.counters_so_far()?;
        let mut next = Window { earlier_counters, was_paused: self.is_paused, ..Window::starting_now() };
        next.sampled_since_ns.take_if(|_| self.is_paused);
        self.reader.count_unfinished_waits();
        let snapshot = self.account(next.started_ns, earlier_counters);
        (self.window, self.earlier_samples) = (next, self.samples_so_far());
        self.triggers.iter_mut().for_each(Trigger::count_from_last_reading);
        // The kernel may give an address to another module or program.
        self.kernel_names.clear();
        let starts_code_epoch =
            self.reader.processes.holds_unused_code() && self.kernel.set_code_epoch(self.window.started_ns).is_ok();
        Ok(Snapshot { stacks: self.reader.next_window(starts_code_epoch), ..snapshot })
    }

    /// Ends the last window, and the recording.
    pub fn finish(mut self, names: &mut Names) -> Result<Profile> {
        self.end();
        let counters = self.final_counters()?;
        let snapshot = self.account(self.window.ended_ns.unwrap_or_else(now_ns), counters);
        let Self {
            kernel,
            ring,
            triggers,
            pacer,
            reader: Reader { stacks, sideband, publisher, waits, overflows, .. },
            priority,
            ..
        } = self;
        priority.into_iter().for_each(RaisedPriority::lower);
        drop(kernel);
        // Detaching waits for the kernel, which can happen while names are looked up.
        Ok(std::thread::scope(|scope| {
            let _ = std::thread::Builder::new()
                .spawn_scoped(scope, move || drop((triggers, sideband, ring, publisher, waits, overflows, pacer)));
            Snapshot { stacks, ..snapshot }.into_profile(names)
        }))
    }

    /// Reads all that has happened, and notes the waits that are going on.
    pub(super) fn catch_up(&mut self) {
        self.drain();
        let clocks = self.reader.processes.read_clocks();
        self.reader.waits.iter_mut().for_each(|waits| waits.list_unfinished());
        // What the two have missed had ended by then, and so is in the ring.
        self.drain();
        self.reader.processes.settle_clocks(&clocks);
        self.allow_for_throttling();
    }

    /// The kernel's counts, less the samples that are still on their way. Those belong to the next window.
    fn counters_so_far(&self) -> Result<Counters> {
        let mut counters = self.kernel.counters()?;
        let on_their_way = self.reader.missing_samples(&counters);
        counters.taken_samples.iter_mut().zip(on_their_way).for_each(|(taken, missing)| *taken -= missing);
        Ok(counters)
    }

    /// The kernel's counts, once the last samples that it took have arrived.
    fn final_counters(&mut self) -> Result<Counters> {
        const PATIENCE: Duration = Duration::from_millis(250);
        let started = Instant::now();
        loop {
            let counters = self.kernel.counters()?;
            if self.reader.missing_samples(&counters).iter().all(|&missing| missing == 0)
                || started.elapsed() > PATIENCE
            {
                return Ok(counters);
            }
            std::thread::sleep(Duration::from_millis(1));
            self.reader.finish_parked(u64::MAX);
            self.drain();
        }
    }

    /// A snapshot with all but its stacks.
    fn account(&mut self, ended_ns: u64, counters: Counters) -> Snapshot {
        let (cpu_time, window) = (self.reader.processes.cpu_time.total(), &self.window);
        let plan = &self.settings.plan;
        let mut health = account::settle(&self.settings, &mut self.triggers, &self.reader, counters, window);
        let run = Run {
            started_unix_ns: window.started_unix_ns,
            started_monotonic_ns: window.started_ns,
            duration_seconds: Duration::from_nanos(ended_ns.saturating_sub(window.started_ns)).as_secs_f64(),
            coverage: window
                .was_paused
                .then(|| window.coverage.stretches().chain(window.stretch_until(ended_ns)).collect()),
            cpu_seconds: cpu_time.as_secs_f64(),
            ..self.settings.run.clone()
        };
        let (mode, events) = (plan.mode, events_of(plan));
        health.warnings.extend(self.name_kernel_places());
        let (sampled, loaded) = (self.reader.stacks.modules(), &self.reader.processes.modules);
        let modules: FxHashMap<_, _> = sampled.into_iter().map(|id| (id, Nameable::of(&loaded[id]))).collect();
        let kernel_names = self.kernel_names.clone();
        Snapshot { stacks: Stacks::default(), modules, kernel_names, mode, events, run, health }
    }

    /// Gives a warning if the kernel refuses.
    fn name_kernel_places(&mut self) -> Option<String> {
        let mut refusal = None;
        let places = self.reader.stacks.places.iter();
        let addresses =
            places.filter_map(|place| if let Place::Kernel(address) = place { Some(address.0) } else { None });
        // Only the names show which frames were interrupted, and so are not return addresses after all.
        for address in addresses.flat_map(|address| [address, address.wrapping_add(1)]).map(FileAddress) {
            self.kernel_names.entry(address).or_insert_with(|| {
                let symbol = refusal
                    .is_none()
                    .then(|| self.kernel.symbol_at(address.0).map_err(|error| refusal = Some(error)).ok());
                symbols::in_kernel(symbol.flatten().flatten().as_deref())
            });
        }
        refusal.map(|error| format!("the kernel would not name its functions ({error}); please report this"))
    }
}
