//! Notices a process's execs and changes of mappings by reading `/proc`, since nothing reports them.

use std::path::Path;
use std::sync::Arc;

use sampler_record::runtime::python::walking::ThreadStates;
use sampler_record::source::{Change, ProcessEvent};
use sampler_system::clock::now_ns;
use sampler_system::ids::Pid;
use sampler_system::procfs::{self, Region, Stat, Status};

use super::python::SentCode;
use crate::relay::{InterpreterSlot, Queue, Report};

/// So many mappings of code are read again for each sample.
const FEW_REGIONS: usize = 32;
/// More are read in at most one part in this many of the time, unless the size of the code has changed.
const TIME_PER_READING: u64 = 20;
/// Most forks go on to an exec within this time, which must not find them traced.
const YOUNG_FORK_NS: u64 = 20_000_000;

pub struct Process {
    pub pid: Pid,
    found_ns: u64,
    is_bare_fork: bool,
    pub image: Image,
}

/// The state that an exec replaces.
#[derive(Default)]
pub struct Image {
    /// See [`Stat::layout`].
    pub layout: [u64; 3],
    name: Vec<u8>,
    regions: Vec<Region>,
    code_size: String,
    read_again_ns: u64,
    pub interpreter: InterpreterSlot,
    pub states: ThreadStates,
    pub sent_code: SentCode,
}

impl Process {
    /// For one that the recorder reads by itself.
    pub fn adopt(pid: Pid) -> Self {
        let layouts = procfs::threads(pid).filter_map(|tid| Some(Stat::at(&procfs::path_of(Pid(tid.0)))?.layout()));
        let layout = { layouts }.find(|layout| layout[2] != 0).unwrap_or_default();
        let regions = procfs::executable_regions(pid).map_or(Vec::new(), |(_, regions)| regions);
        let image = Image { layout, name: procfs::name(pid), regions, ..Image::default() };
        Self { pid, found_ns: 0, is_bare_fork: false, image }
    }

    pub fn forked(pid: Pid, parent: Pid, queue: &Queue) -> Self {
        let found_ns = now_ns();
        queue.add(Report::Changes(
            vec![ProcessEvent { time_ns: found_ns, pid, change: Change::Forked { parent } }],
            None,
        ));
        let mut process = Self { pid, found_ns, is_bare_fork: true, image: Image::default() };
        process.refresh(&procfs::path_of(pid), queue);
        process
    }

    pub fn is_young_fork(&self) -> bool {
        self.is_bare_fork && now_ns() - self.found_ns < YOUNG_FORK_NS
    }

    /// Whether the recorder has heard of all its mappings. Each report on its way holds the slot.
    pub fn is_settled(&self) -> bool {
        Arc::strong_count(&self.image.interpreter) == 1
    }

    /// Tells the recorder what has changed. Gives the state of the thread with this folder, and whether the process
    /// still runs the program that it did at the last call.
    pub fn refresh(&mut self, folder: &Path, queue: &Queue) -> Option<(Stat, bool)> {
        let (status, time_ns) = (Status::at(folder).ok()?, now_ns());
        let code_size = ["VmExe", "VmLib"].map(|name| status.field(name).unwrap_or_default()).concat();
        let is_due = code_size != self.image.code_size || time_ns >= self.image.read_again_ns;
        let mapped = is_due.then(|| procfs::executable_regions(self.pid).ok()).flatten();
        let cost_ns = now_ns() - time_ns;
        // This comes last, so that the mappings are not of a later program.
        let stat = Stat::at(folder)?;
        // It is ending, is in the middle of an exec, or is not ours to read.
        if stat.layout().contains(&0) {
            return Some((stat, false));
        }
        let mut changes = Vec::new();
        let is_same = stat.layout() == self.image.layout && (stat.is_bare_fork() || !self.is_bare_fork);
        self.is_bare_fork &= stat.is_bare_fork();
        if !is_same {
            self.image = Image { layout: stat.layout(), ..Image::default() };
        }
        let image = &mut self.image;
        let mapped = if is_same { mapped } else { procfs::executable_regions(self.pid).ok() };
        if let Some(name) = (!is_same || mapped.is_some()).then(|| procfs::name(self.pid))
            && (!is_same || name != image.name)
        {
            image.name.clone_from(&name);
            changes.push(Change::Renamed { name, by_exec: !is_same && !self.is_bare_fork });
        }
        if let Some((by, regions)) = mapped.filter(|(_, regions)| !regions.is_empty()) {
            let lacks = |all: &[Region], one: &Region| {
                !all.binary_search_by_key(&one.start, |region| region.start).is_ok_and(|index| all[index] == *one)
            };
            // Code that is replaced in place may be the same file's, moved to huge pages.
            let is_covered = |old: &Region| regions.iter().any(|new| new.start < old.end && old.start < new.end);
            let gone = image.regions.iter().filter(|region| lacks(&regions, region) && !is_covered(region));
            changes.extend(gone.map(|&Region { start, end, .. }| Change::Unmapped { start, end }));
            let new = regions.iter().filter(|region| lacks(&image.regions, region));
            changes.extend(new.map(|region| Change::Mapped { by, region: region.clone() }));
            (image.regions, image.code_size) = (regions, code_size);
            image.read_again_ns =
                if image.regions.len() <= FEW_REGIONS { 0 } else { time_ns + cost_ns * TIME_PER_READING };
        }
        if !changes.is_empty() {
            let events = changes.into_iter().map(|change| ProcessEvent { time_ns, pid: self.pid, change });
            queue.add(Report::Changes(events.collect(), Some(image.interpreter.clone())));
        }
        Some((stat, is_same))
    }
}
