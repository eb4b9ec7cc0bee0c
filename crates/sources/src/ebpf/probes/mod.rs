//! Keeps probes on the allocators of the targets, as processes come and go and load libraries.
//!
//! A probe is for one process, so nothing else on the machine is touched. A child's can only be attached once it is
//! there, so its first milliseconds are missed.

mod overhead;
mod removal;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail, ensure};
use rustc_hash::{FxHashMap, FxHashSet};
use sampler_ebpf::records::ProbeCounters;
use sampler_profile::health::ProbeHealth;
use sampler_record::Sink;
use sampler_record::address_space::ModuleId;
use sampler_record::processes::Loaded;
use sampler_symbolize::allocator::{Probe, ProbeSites};
use sampler_system::clock::now_ns;
use sampler_system::ids::Pid;
use sampler_system::procfs::{self, Status};

pub use self::overhead::Budget;
use self::overhead::{Account, cost_of};
use self::removal::Removal;
use super::kernel::{Kernel, Link, check_return_probes};

/// The most processes at once, with links that go side by side, and with those that take a second for each process.
const MOST_PROCESSES: [usize; 2] = [256, 16];
const NO_ALLOCATOR: &str = "it has no malloc that can be found, as in Go or in a stripped static program; use an unstripped build, or record -e page-faults";

const NO_MAIN_THREAD: &str = "its main thread has ended, and the kernel finds a process's memory through that thread";
/// By this time after its main thread, a process that is exiting has no other.
const EXITING: Duration = Duration::from_millis(500);

pub struct Probes {
    processes: FxHashMap<Pid, Probed>,
    sites: FxHashMap<ModuleId, ProbeSites>,
    removal: Removal,
    account: Account,
    has_probed_any: bool,
    /// The processes whose main threads have just ended, with the time and their names.
    retired: Vec<(Pid, Instant, String)>,
    /// Of the current window.
    late: (u64, Duration),
    /// By their reason, the name of the first process that went without probes, and their number.
    unprobed: BTreeMap<String, (String, u64)>,
}

#[derive(Default)]
struct Probed {
    name: String,
    files: FxHashSet<ModuleId>,
    links: Vec<Link>,
    failure: Option<String>,
    /// When its files were last looked at.
    updated_ns: u64,
}

impl Probes {
    /// For a command there is nothing to probe yet. Otherwise it is an error if no target can be probed.
    pub fn start(budget: Budget, is_for_command: bool, kernel: &mut Kernel, sink: &mut Sink) -> Result<Self> {
        check_return_probes()?;
        kernel.load_probe(Probe::Return)?;
        let (processes, sites, removal, has_probed_any, retired, late, unprobed) = Default::default();
        let account = Account::new(budget);
        let mut probes = Self { processes, sites, removal, account, has_probed_any, retired, late, unprobed };
        // A probe samples from its first moment, and the kernel walks Python only once it knows of the interpreter.
        sink.update_mirror();
        for pid in Vec::from_iter(sink.processes.pids()) {
            probes.update(pid, kernel, sink);
        }
        if !is_for_command {
            probes.check_any()?;
        }
        Ok(probes)
    }

    /// Catches up with the processes that have started, ended or mapped a file.
    pub fn follow(&mut self, kernel: &mut Kernel, sink: &mut Sink) {
        let news = sink.take_heap_news();
        for pid in news.ended {
            self.retire(pid);
        }
        for (pid, forked_ns) in news.changed {
            self.update(pid, kernel, sink);
            if let Some(forked_ns) = forked_ns {
                let delay = Duration::from_nanos(now_ns().saturating_sub(forked_ns));
                self.late = (self.late.0 + 1, self.late.1.max(delay));
            }
        }
        for (pid, _, name) in self.retired.extract_if(.., |(_, since, _)| since.elapsed() > EXITING) {
            if has_outlived_main_thread(pid) {
                self.unprobed.entry(NO_MAIN_THREAD.to_owned()).or_insert((name, 0)).1 += 1;
            }
        }
        news.gone_blocks.into_iter().for_each(|(key, id)| kernel.forget_block(key, id));
    }

    fn update(&mut self, pid: Pid, kernel: &mut Kernel, sink: &mut Sink) {
        let Some((name, files)) = sink.processes.running_files(pid) else { return };
        let is_full = self.processes.values().filter(|probed| !probed.links.is_empty()).count()
            + self.removal.backlog()
            >= MOST_PROCESSES[usize::from(!kernel.probes_share_links())];
        let probed = self.processes.entry(pid).or_default();
        (probed.name, probed.updated_ns) = (name, now_ns());
        for module in files {
            let loaded = &sink.processes.modules[module];
            let sites = self.sites.entry(module).or_insert_with(|| sites_of(loaded));
            if sites.0.is_empty() || probed.failure.is_some() || !probed.files.insert(module) {
                continue;
            }
            let outcome = match is_full && probed.links.is_empty() {
                true => Err(anyhow!("too many processes had probes already; pick fewer with --pid or --no-inherit")),
                false => probed.attach(pid, loaded, sites, kernel),
            };
            if let Err(error) = outcome {
                // With some of an allocator's probes missing, freed blocks would seem to leak.
                self.removal.remove(std::mem::take(&mut probed.links));
                probed.failure = Some(format!("{error:#}"));
            }
        }
        if !probed.links.is_empty() {
            self.has_probed_any = true;
            sink.watch_resident_size(pid);
        }
    }

    fn retire(&mut self, pid: Pid) {
        let Some(probed) = self.processes.remove(&pid) else { return };
        probed.note_lack(self.has_probed_any, &mut self.unprobed);
        self.removal.remove(probed.links);
        self.retired.push((pid, Instant::now(), probed.name));
    }

    /// Fails once the probes have cost too much.
    pub fn check_cost(&mut self, kernel: &Kernel) -> Result<()> {
        if !self.account.is_due() {
            return Ok(());
        }
        let cpu_times = self.processes.keys().filter_map(|&pid| Some((pid, procfs::cpu_time_ns(pid)?)));
        self.account.settle(kernel.counters()?.probes, cpu_times.collect())
    }

    pub fn has_running_targets(&self) -> bool {
        self.processes.values().any(|probed| !probed.links.is_empty()) && !self.account.is_overdrawn()
    }

    /// With nothing probed, the profile would be empty for a reason that is not the target's.
    pub fn check_any(&self) -> Result<()> {
        match self.without_probes().into_iter().next() {
            _ if self.has_probed_any => Ok(()),
            Some((reason, (name, _))) => bail!("cannot follow the memory of {name}: {reason}"),
            None => bail!("the target ended before its allocator could be probed"),
        }
    }

    fn without_probes(&self) -> BTreeMap<String, (String, u64)> {
        let mut all = self.unprobed.clone();
        self.processes.values().for_each(|probed| probed.note_lack(self.has_probed_any, &mut all));
        all
    }

    /// The arguments are those of the window. Also gives warnings.
    pub fn health(&self, counts: &ProbeCounters, cpu_time: Duration) -> (ProbeHealth, Vec<String>) {
        let health = ProbeHealth {
            calls: counts.calls,
            cost_seconds: cost_of(counts).min(cpu_time).as_secs_f64(),
            lost: counts.lost_samples,
            late_processes: self.late.0,
            latest_seconds: self.late.1.as_secs_f64(),
            ..ProbeHealth::default()
        };
        let unprobed = self.without_probes().into_iter().map(|(reason, (name, count))| match count {
            1 => format!("the memory of {name} was not followed: {reason}"),
            _ => format!("the memory of {name} and of {} more was not followed: {reason}", count - 1),
        });
        let lost = [(counts.lost_samples, "allocations"), (counts.lost_releases, "frees")];
        let lost = lost.into_iter().filter(|&(count, _)| count > 0).map(|(count, what)| {
            format!("{count} sampled {what} were lost because the profiler fell behind; raise --interval")
        });
        (health, unprobed.chain(lost).collect())
    }

    pub fn next_window(&mut self) {
        (self.late, self.unprobed, self.sites) = Default::default();
    }

    /// Returns at once. The probes are gone by the time that this is dropped.
    pub fn remove_all(&mut self) {
        self.processes.drain().for_each(|(_, probed)| self.removal.remove(probed.links));
    }
}

impl Probed {
    fn attach(&mut self, pid: Pid, loaded: &Loaded, sites: &ProbeSites, kernel: &mut Kernel) -> Result<()> {
        let file = loaded.file().ok_or_else(|| anyhow!("too many files are open; raise `ulimit -n`"))?;
        ensure!(!has_outlived_main_thread(pid), NO_MAIN_THREAD);
        for (&probe, offsets) in &sites.0 {
            let links = kernel.attach_probe(probe, file, &Vec::from_iter(offsets.iter().copied()), pid);
            match links {
                Ok(links) => self.links.extend(links),
                // It has ended meanwhile.
                Err(_) if Status::of(pid).ok().is_none_or(|status| status.field("VmSize").is_none()) => break,
                Err(error) => bail!(
                    "the kernel refused a uprobe on {} ({}); that takes CAP_SYS_ADMIN, and a kernel with CONFIG_UPROBE_EVENTS",
                    loaded.module.name(),
                    error.root_cause()
                ),
            }
        }
        Ok(())
    }

    /// With `has_peers`, a process that may not have loaded its libraries yet is no cause for a warning.
    fn note_lack(&self, has_peers: bool, unprobed: &mut BTreeMap<String, (String, u64)>) {
        const LOADING_NS: u64 = 200_000_000;
        let lacks_allocator = self.files.is_empty() && !(has_peers && now_ns() - self.updated_ns < LOADING_NS);
        if let Some(reason) = self.failure.clone().or_else(|| lacks_allocator.then(|| NO_ALLOCATOR.to_owned())) {
            unprobed.entry(reason).or_insert_with(|| (self.name.clone(), 0)).1 += 1;
        }
    }
}

fn has_outlived_main_thread(pid: Pid) -> bool {
    procfs::executable_regions(pid).is_ok_and(|(tid, regions)| tid != pid.main_thread() && !regions.is_empty())
}

/// Python has a mimalloc of its own, which its objects reach through functions that are not probed.
fn sites_of(loaded: &Loaded) -> ProbeSites {
    let is_program = loaded.python.is_none() && !loaded.module.name().contains(".so");
    loaded.module.elf().map(|elf| ProbeSites::of(elf, is_program)).unwrap_or_default()
}
