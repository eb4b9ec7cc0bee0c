//! Sets a recording up, in an order that lets nothing fall between two steps.

use std::time::Instant;

use anyhow::{Result, ensure};
use rustc_hash::FxHashMap;

use super::guard::Guard;
use super::kernel::{self, Kernel, Scope, Uses};
use super::pacing::{Pacer, opening_pace};
use super::polling::Polling;
use super::priority::RaisedPriority;
use super::reader::Reader;
use super::sideband::{Sideband, now_ns};
use super::target::Processes;
use super::waits::Waits;
use super::window::Window;
use super::{Recorder, Settings, Target, attach, procfs};
use crate::events::{Event, Mode, Plan, Sampling, Trigger, Where, online_cpus};
use crate::ids::Pid;

impl Recorder {
    /// The quick checks, for before anything is opened or started.
    pub fn check_host() -> Result<()> {
        procfs::check_namespace()?;
        kernel::check_release()?;
        ensure!(kernel::can_load_programs(), kernel::no_privilege());
        kernel::check_user_copies()?;
        Ok(())
    }

    /// Returns once samples are flowing.
    pub fn start(mut settings: Settings) -> Result<Self> {
        let scope = settings.scope()?;
        let cpus = online_cpus()?;
        let events = || settings.plan.samplings.iter().map(|sampling| &sampling.event);
        let uses = Uses {
            software_events: events().any(|event| !event.is_hardware()),
            hardware_events: events().any(Event::is_hardware),
            waits: settings.plan.mode != Mode::Cpu,
        };
        let (mut kernel, ring, publisher) = Kernel::load(&scope, settings.max_depth, &cpus, uses)?;
        let waits = uses.waits.then(|| Waits::load(&mut kernel)).transpose()?;
        let overflows = uses.hardware_events.then(|| kernel.start_overflows()).transpose()?;
        // Changes are recorded from before `/proc` is read, so none falls between the two.
        let sideband = Sideband::open(&cpus)?;
        let guard = match &settings.owner {
            Some(owner) => Guard::new(owner.clone(), kernel.followed.share()?),
            None => Guard::default(),
        };
        let mut processes = Processes::new(!matches!(scope, Scope::Listed(_)), guard);
        let refused_at_start = attach::follow_target(&settings, &mut kernel.followed, &mut processes)?;
        let mut reader = Reader::new(sideband, processes, publisher, settings.max_depth);
        reader.advance_to(now_ns());
        let places = if settings.per_task {
            threads_of(&reader.processes)
        } else {
            cpus.into_iter().map(Where::Cpu).collect::<Vec<_>>()
        };
        let mut triggers = open_triggers(&mut settings.plan, &places, &mut kernel)?;
        let pacer = Pacer::new(&mut kernel, &settings.plan.samplings, &mut triggers)?;
        for (index, (trigger, sampling)) in triggers.iter().zip(&settings.plan.samplings).enumerate() {
            reader.is_precise[index] = sampling.event.is_always_precise() || trigger.precise_ip > 0;
        }
        (reader.waits, reader.stacks.timeline) = (waits, settings.keeps_timeline.then(Default::default));
        reader.overflows = overflows;
        reader.publish();
        reader.processes.settle_clocks(&Default::default());
        // Our own command would inherit the priority, so then it is raised once that has started.
        let is_launcher = matches!(settings.target, Target::Command(launcher) if launcher == Pid::own());
        let priority = if is_launcher { None } else { RaisedPriority::new() };
        let started = Instant::now();
        let mut recorder = Self {
            settings,
            kernel,
            ring,
            reader,
            triggers,
            pacer,
            polling: Polling::default(),
            started,
            window: Window { refused_at_start, ..Window::starting_now() },
            earlier_samples: 0,
            is_paused: false,
            last_sweep: started,
            kernel_names: FxHashMap::default(),
            priority,
        };
        if uses.waits {
            recorder.kernel.start_switches()?;
        }
        recorder.start_sampling()?;
        Ok(recorder)
    }

    /// From now on, what the launcher starts is not followed.
    pub fn command_started(&mut self) {
        let Target::Command(launcher) = self.settings.target else { return };
        self.kernel.followed.remove(launcher);
        self.reader.processes.dismiss_launcher();
        self.priority = self.priority.take().or_else(RaisedPriority::new);
    }
}

pub(super) fn threads_of(processes: &Processes) -> Vec<Where> {
    processes.pids().flat_map(procfs::threads).map(Where::Thread).collect()
}

pub(super) fn open_trigger(
    index: usize,
    sampling: &Sampling,
    places: &[Where],
    kernel: &mut Kernel,
) -> Result<Trigger> {
    let pace = opening_pace(sampling, matches!(places, [Where::Thread(_), ..]));
    Trigger::open(&sampling.event, pace, places, kernel.sample_program(index, sampling.event.is_hardware())?)
}

fn open_triggers(plan: &mut Plan, places: &[Where], kernel: &mut Kernel) -> Result<Vec<Trigger>> {
    let mut triggers = Vec::new();
    for (index, sampling) in plan.samplings.iter().enumerate() {
        let trigger = open_trigger(index, sampling, places, kernel)?;
        let event = &sampling.event;
        if event.encodings.iter().all(|encoding| encoding.precise_ip > trigger.precise_ip) {
            plan.notes.push(format!("the kernel offers {} at precise level {} only", event.name, trigger.precise_ip));
        }
        triggers.push(trigger);
    }
    Ok(triggers)
}
