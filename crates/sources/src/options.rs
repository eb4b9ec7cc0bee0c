//! What to record, and how.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use nix::sys::utsname::{UtsName, uname};
use sampler_profile::{Choice, Run, Tag};
use sampler_record::access::{Owner, Refusal};
use sampler_record::{Mode, TaskReadings};
use sampler_system::ids::Pid;
use sampler_system::procfs::{self, Status};

use crate::Backend;
use crate::events::{DEFAULT_HZ, Machine, Plan, Preset, Rate, cpu_model, resolve};
use crate::memory::MemoryPlan;

pub const DEFAULT_DEPTH: u32 = 1024;
/// With a low limit for stalls, the default rate rises so that a stall on the CPU still has this many samples.
const SAMPLES_IN_A_STALL: u32 = 5;
const SHORTEST_INTERVAL_FOR_STALLS: Duration = Duration::from_micros(250);

#[derive(Clone)]
pub enum Target {
    Processes(Vec<Pid>),
    /// Whatever this launcher starts before `Recorder::command_started`.
    Command(Pid),
    Cgroup(PathBuf),
    All,
}

#[derive(Clone)]
pub struct RecordOptions {
    pub target: Target,
    pub backend: Backend,
    /// Whether a backend without Python's frames will not do. For a running process that is also found out.
    pub needs_python: bool,
    pub with_descendants: bool,
    /// Only what this user may trace is recorded. The target must be processes or a command.
    pub owner: Option<Owner>,
    /// Descendants that are not followed, with all below them.
    pub left_out: Vec<Pid>,
    /// Whether the same goes for descendants that run our own programs.
    pub leaves_out_clients: bool,

    /// As the user spelled them.
    pub events: Vec<String>,
    pub presets: Vec<Preset>,
    pub mode: Mode,
    pub rate: Option<Rate>,
    /// For where the user gave no rate. Unlike theirs, it is lowered to fit the kernel's cap.
    pub default_rate: Option<Rate>,
    /// For wall mode, in place of the default.
    pub stall: Option<Duration>,
    /// For memory mode, the percentage of the targets' time that the probes may take, in place of the default.
    pub max_overhead: Option<u8>,
    /// Whether to list asyncio's tasks at the end.
    pub lists_tasks: bool,
    pub per_task: bool,
    pub max_depth: u32,
    pub keeps_timeline: bool,

    /// These three are only stored with the recording.
    pub description: String,
    pub tags: Vec<Tag>,
    pub command_line: Vec<String>,
}

impl RecordOptions {
    pub fn new(target: Target) -> Self {
        Self {
            target,
            backend: Backend::Auto,
            needs_python: false,
            with_descendants: true,
            owner: None,
            left_out: Vec::new(),
            leaves_out_clients: false,
            events: Vec::new(),
            presets: Vec::new(),
            mode: Mode::default(),
            rate: None,
            default_rate: None,
            stall: None,
            max_overhead: None,
            lists_tasks: false,
            per_task: false,
            max_depth: DEFAULT_DEPTH,
            keeps_timeline: true,
            description: String::new(),
            tags: Vec::new(),
            command_line: Vec::new(),
        }
    }

    /// Resolves the events for this machine. Any error is a mistake in the options.
    pub fn plan(&self) -> Result<Plan> {
        let machine = Machine::this();
        let named = self.events.iter().map(|text| resolve(text, &machine));
        let presets = self.presets.iter().map(|preset| preset.events(&machine));
        let events = named.chain(presets).collect::<Result<Vec<_>>>()?.concat();
        let memory = MemoryPlan::of(self)?;
        self.check_fit()?;
        ensure!(
            self.stall.is_none() || self.mode == Mode::Wall,
            "--stall is for --mode wall; add that, or leave it out"
        );
        let for_stalls = self.stall.map(|stall| (stall / SAMPLES_IN_A_STALL).max(SHORTEST_INTERVAL_FOR_STALLS));
        let for_stalls = for_stalls.filter(|interval| interval.as_secs_f64() < DEFAULT_HZ.recip()).map(Rate::Time);
        let plan = Plan::new(events, self.mode, self.rate, self.default_rate.or(for_stalls), self.backend, &machine)?;
        let tasks = plan.tasks.or(self.lists_tasks.then_some(TaskReadings::AtEnd));
        Ok(Plan { tasks, memory, stall: self.stall.or(plan.stall), ..plan })
    }

    /// What a recording says of itself, but for the times.
    pub fn facts(&self) -> Run {
        let system = uname().ok();
        let field = |get: fn(&UtsName) -> &OsStr| system.iter().map(|system| get(system).to_string_lossy()).collect();
        Run {
            target: self.description.clone(),
            tags: self.tags.clone(),
            command_line: self.command_line.clone(),
            host: field(UtsName::nodename),
            kernel: field(UtsName::release),
            cpu: cpu_model(),
            recorder: concat!("sampler ", env!("CARGO_PKG_VERSION")).to_owned(),
            backend: if self.backend == Backend::Auto { String::new() } else { self.backend.name().to_owned() },
            ..Run::default()
        }
    }
}

/// The process that `id` names, which may be one of its threads.
pub fn process_of(id: u32) -> Result<Pid> {
    procfs::check_namespace()?;
    match Status::of(Pid(id)).ok().and_then(|status| status.last_number("Tgid")) {
        Some(pid) => Ok(Pid(pid)),
        None => Err(Refusal::Ended.explain(Pid(id))),
    }
}
