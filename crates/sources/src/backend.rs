//! Which source records: eBPF where it can be had, and otherwise the best that this user has.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use anyhow::{Result, ensure};
use sampler_profile::Choice;
use sampler_record::Mode;
use sampler_system::procfs;

use crate::events::{Machine, Meaning, resolve};
use crate::{RecordOptions, Target, ebpf, perf, ptrace};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Backend {
    #[default]
    Auto,
    Ebpf,
    Perf,
    Ptrace,
}

sampler_profile::choices!(Backend {
    Auto => ("auto", "eBPF, directly or through the agent, or else the best of the others"),
    Ebpf => ("ebpf", "Everything, with root or the agent"),
    Perf => ("perf", "Your own perf events: hardware counters, but no Python frames or waits"),
    Ptrace => ("ptrace", "Stops a thread for each sample: Python frames and waits, but no kernel frames or counters"),
});

impl RecordOptions {
    /// Replaces `Auto`. `has_agent` says whether one would record in eBPF's place. Gives a note if the choice is not
    /// eBPF.
    pub fn settle_backend(&mut self, has_agent: impl FnOnce() -> bool) -> Option<String> {
        if self.backend != Backend::Auto {
            return None;
        }
        self.backend = Backend::Ebpf;
        let obstacle = ebpf::obstacle()?;
        if matches!(self.target, Target::All | Target::Cgroup(_)) || has_agent() {
            return None;
        }
        self.backend = self.best_without_ebpf();
        let lacks = match self.backend {
            Backend::Perf if perf::sees_kernel() => "has no Python frames",
            Backend::Perf => "has no Python frames, and misses time in the kernel",
            _ => "stops a running thread briefly for each sample, and has no kernel frames or hardware counters",
        };
        Some(format!("{obstacle}, so using --backend {}, which {lacks}", self.backend.name()))
    }

    fn best_without_ebpf(&self) -> Backend {
        if self.needs_perf_events() {
            return Backend::Perf;
        }
        let is_perf_enough = self.mode == Mode::Cpu && perf::check().is_ok();
        if is_perf_enough && (!self.may_run_python() || ptrace::check(&self.target).is_err() && !self.needs_python) {
            Backend::Perf
        } else {
            Backend::Ptrace
        }
    }

    fn needs_perf_events(&self) -> bool {
        let machine = Machine::this();
        let is_clock = |text: &String| {
            let events = resolve(text, &machine).unwrap_or_default();
            events.iter().all(|event| event.meaning == Meaning::Clock && event.in_user && event.in_kernel)
        };
        !self.presets.is_empty() || self.events.len() > 1 || !self.events.iter().all(is_clock)
    }

    fn may_run_python(&self) -> bool {
        let Target::Processes(roots) = &self.target else { return self.needs_python };
        let descendants = procfs::descendants(roots, |_| !self.with_descendants);
        let mut pids = roots.iter().copied().chain(descendants.into_iter().map(|(pid, _)| pid));
        self.needs_python
            || pids.any(|pid| {
                let regions = procfs::executable_regions(pid).map_or(Vec::new(), |(_, regions)| regions);
                regions.iter().any(|region| region.path.to_string_lossy().contains("libpython"))
                    || has_interpreter(&procfs::path_of(pid).join("exe"))
            })
    }

    /// Refuses what the backend can never give. Any error is a mistake in the options.
    pub(crate) fn check_fit(&self) -> Result<()> {
        let name = self.backend.name();
        if matches!(self.backend, Backend::Perf | Backend::Ptrace) {
            ensure!(self.mode != Mode::Memory, "only eBPF can follow memory; use sudo, and leave out --backend");
            ensure!(
                !matches!(self.target, Target::All | Target::Cgroup(_)),
                "the {name} backend records only processes, so not --all or --cgroup; give --pid, or use eBPF, with sudo"
            );
        }
        ensure!(
            self.backend != Backend::Perf || self.mode == Mode::Cpu,
            "the perf backend has no --mode {}, and ptrace has no event but the clock; leave out one of them, or use eBPF, with sudo",
            self.mode.name()
        );
        ensure!(
            self.backend != Backend::Ptrace || !self.needs_perf_events(),
            "the ptrace backend samples only cpu-clock; leave out --event and --preset, or use --backend perf"
        );
        Ok(())
    }

    /// The quick checks, for before anything is opened or started.
    pub fn check_access(&self) -> Result<()> {
        match self.backend {
            Backend::Auto | Backend::Ebpf => ebpf::check_host(),
            Backend::Perf => procfs::check_namespace().and_then(|()| perf::check()),
            Backend::Ptrace => procfs::check_namespace().and_then(|()| ptrace::check(&self.target)),
        }
    }
}

/// Whether this program is Python, or is linked to it. The names of its dynamic symbols are near its start.
pub fn has_interpreter(program: &Path) -> bool {
    const SEARCHED_BYTES: u64 = 4 << 20;
    let mut start = Vec::new();
    let is_file = fs::metadata(program).is_ok_and(|metadata| metadata.is_file());
    let _ = is_file.then(|| File::open(program)?.take(SEARCHED_BYTES).read_to_end(&mut start));
    ["libpython", "Py_Initialize"].iter().any(|name| memchr::memmem::find(&start, name.as_bytes()).is_some())
}
