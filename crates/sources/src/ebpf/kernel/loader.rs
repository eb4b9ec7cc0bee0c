//! Loads the programs.

use std::cell::OnceCell;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use aya::maps::{Array, CgroupArray, MapData, PerCpuArray, RingBuf};
use aya::programs::{PerfEvent, Program, ProgramError, RawTracePoint, RawTracePointRunOptions, TestRun};
use aya::{Ebpf, EbpfLoader, VerifierLogLevel};
use bytemuck::{bytes_of, cast};
use nix::errno::Errno;
use sampler_ebpf::allocations::{LANES_TRIED, MAX_BLOCKS};
use sampler_ebpf::config::Config;
use sampler_ebpf::periods::PeriodState;
use sampler_ebpf::records::{Counters, KernelName, MAX_EVENTS};
use sampler_ebpf::tables::BLOCK_WORDS;
use sampler_ebpf::waits::MAX_THREADS;
use sampler_system::limits;

use super::btf::Btf;
use super::mirror::KernelMirror;
use super::row_store::ROW_WORDS;
use super::self_interrupts::SelfInterrupts;
use super::uprobes::SharingLinks;
use super::{Build, Followed, Scope, SharedArray};
use crate::kernel_symbols::KernelSymbols;

/// The recorder takes them within a tenth of a second, and only a small share of samples is parked.
const PARKED_FOR_EACH_CPU: u32 = 64;
const TRACEPOINTS: [&str; 5] =
    ["sched_process_fork", "sched_process_exec", "sched_process_exit", "sched_process_free", "vm_unmapped_area"];

pub struct Kernel {
    pub(super) programs: Ebpf,
    build: Build,
    /// Only for the baseline programs.
    symbols: OnceCell<Option<KernelSymbols>>,
    pub followed: Followed,
    /// One more than the highest CPU's number.
    pub cpu_slots: u32,
    _self_interrupts: Option<SelfInterrupts>,
    pub(super) sharing_links: Option<SharingLinks>,
    counters: PerCpuArray<MapData, [u64; size_of::<Counters>() / 8]>,
}

/// What a recording samples on, each of which takes its own programs and memory.
#[derive(Clone, Copy, Default)]
pub struct Uses {
    pub software_events: bool,
    pub hardware_events: bool,
    pub waits: bool,
    /// For probes on allocators, in how many bytes one allocation is sampled.
    pub sample_bytes: Option<u32>,
}

impl Kernel {
    pub fn load(
        scope: &Scope,
        max_depth: u32,
        cpus: &[u32],
        uses: Uses,
    ) -> Result<(Self, RingBuf<MapData>, KernelMirror)> {
        let build = Build::for_running_kernel()?;
        let cpu_slots = cpus.iter().max().map_or(1, |highest| highest + 1);
        let first_nested_lane =
            if uses.software_events && (uses.hardware_events || uses.waits) { cpu_slots } else { 0 };
        let (offsets, guard) = Btf::with_kernels(|btf| Ok((btf.kernel_offsets()?, scope.guard(btf)?)))?;
        let config = Config {
            scope: scope.number(),
            max_depth,
            pid_namespace: nested_pid_namespace()?,
            ring_bytes: (cpus.len() as u32).clamp(4, 64).next_power_of_two() << 20,
            cpu_slots,
            first_nested_lane,
            sample_bytes: uses.sample_bytes.unwrap_or(0),
            offsets,
            guard,
        };
        ensure!(
            !uses.waits || config.offsets.task_on_cpu != 0,
            "unsupported kernel: timing waits needs one built with CONFIG_SMP; use --mode cpu"
        );
        let if_probing = |count| if uses.sample_bytes.is_some() { count } else { 1 };
        let lanes = if_probing(2 * cpu_slots + LANES_TRIED).max(first_nested_lane + cpu_slots);
        let mut programs = (EbpfLoader::new().btf(None).verifier_log_level(VerifierLogLevel::DEBUG))
            .override_global("CONFIG", bytes_of(&config), true)
            .map_max_entries("RING", config.ring_bytes)
            .map_max_entries("SCRATCH", lanes)
            .map_max_entries("BUSY_LANES", if_probing(lanes))
            .map_max_entries("BLOCKS", if_probing(MAX_BLOCKS))
            .map_max_entries("CALLS", if_probing(MAX_THREADS))
            .map_max_entries("PERIODS", MAX_EVENTS as u32 * cpu_slots)
            .map_max_entries("PARKED", if uses.hardware_events { PARKED_FOR_EACH_CPU * cpu_slots } else { 1 })
            .map_max_entries("WAITS", if uses.waits { MAX_THREADS } else { 1 })
            .map_max_entries("ROWS", (ROW_WORDS / BLOCK_WORDS) as u32)
            .load(build.object())
            .map_err(|error| explain(error.into()))?;
        for name in TRACEPOINTS {
            let program: &mut RawTracePoint =
                programs.program_mut(name).with_context(|| format!("no program {name}"))?.try_into()?;
            program.load().and_then(|()| program.attach(name)).map_err(|error| explain(error.into()))?;
        }
        if let Scope::Cgroup(folder) = scope {
            CgroupArray::try_from(programs.map_mut("CGROUP").context("no map CGROUP")?)?
                .set(0, folder.as_fd(), 0)
                .context("cannot follow that cgroup; give a folder of the cgroup2 file system")?;
        }
        let sharing_links = uses.sample_bytes.and_then(|_| SharingLinks::if_possible(build, &programs));
        let mut take = |name: &str| programs.take_map(name).with_context(|| format!("no map {name}"));
        let ring = take("RING")?.try_into()?;
        let (followed, counters) = (Followed::new(take("PROCESSES")?)?, take("COUNTERS")?.try_into()?);
        let mirror = KernelMirror::new(&mut take, followed.share()?)?;
        let interrupts = || SelfInterrupts::open(take("SELF_INTERRUPTS")?, cpus);
        let _self_interrupts = (uses.hardware_events || uses.waits).then(interrupts).transpose()?;
        return_freed_memory();
        Ok((
            Self {
                programs,
                build,
                symbols: OnceCell::new(),
                followed,
                cpu_slots,
                _self_interrupts,
                sharing_links,
                counters,
            },
            ring,
            mirror,
        ))
    }

    pub(super) fn program<T>(&mut self, name: &str) -> Result<&mut T>
    where
        for<'a> &'a mut T: TryFrom<&'a mut Program, Error = ProgramError>,
    {
        Ok(self.programs.program_mut(name).with_context(|| format!("no program {name}"))?.try_into()?)
    }

    /// Verifying a program that walks stacks takes some 60 ms. One that fails here is left as it was, so loading it
    /// again gives the error.
    pub(super) fn load_side_by_side(&mut self, names: &[&str]) {
        std::thread::scope(|scope| {
            for (_, program) in self.programs.programs_mut().filter(|(name, _)| names.contains(name)) {
                let _ = std::thread::Builder::new().spawn_scoped(scope, || match program {
                    Program::PerfEvent(program) => program.load().is_ok(),
                    Program::RawTracePoint(program) => program.load().is_ok(),
                    _ => false,
                });
            }
        })
    }

    /// Loads the program for the run's event with this index.
    pub fn sample_program(&mut self, event: usize, is_hardware: bool) -> Result<BorrowedFd<'_>> {
        let program =
            self.program::<PerfEvent>(&format!("{}_{event}", if is_hardware { "overflow" } else { "sample" }))?;
        if program.fd().is_err() {
            program.load().map_err(|error| explain(error.into()))?;
        }
        Ok(program.fd()?.as_fd())
    }

    /// By event, and then by CPU.
    pub fn take_period_states(&mut self) -> Result<SharedArray<PeriodState>> {
        SharedArray::of(
            self.programs.take_map("PERIODS").context("no map PERIODS")?,
            MAX_EVENTS * self.cpu_slots as usize,
        )
    }

    /// Writes to one of the maps that hold a single number.
    pub(super) fn set(&mut self, name: &str, value: u64) -> Result<()> {
        let map = self.programs.map_mut(name).with_context(|| format!("no map {name}"))?;
        Ok(Array::try_from(map)?.set(0, value, 0)?)
    }

    /// While the reader polls, a deferred sample does not wake it.
    pub fn set_reader_polls(&mut self, polls: bool) -> Result<()> {
        self.set("READER_POLLS", polls.into())
    }

    /// Gives every Python code object a new id, so that each is sent again at its next sample.
    pub fn set_code_epoch(&mut self, epoch: u64) -> Result<()> {
        self.set("CODE_EPOCH", sampler_walker::mix(0, epoch))
    }

    /// The kernel's own name for the function at `address`.
    pub fn symbol_at(&mut self, address: u64) -> Result<Option<Vec<u8>>> {
        if self.build == Build::Baseline {
            let symbols = self.symbols.get_or_init(KernelSymbols::with_modules);
            let remedy = "it hides their addresses; grant CAP_SYSLOG, and set kernel.kptr_restrict below 2";
            return Ok(symbols.as_ref().context(remedy)?.name_at(address));
        }
        let program = self.program::<RawTracePoint>("name_kernel_address")?;
        if program.fd().is_err() {
            program.load().map_err(|error| explain(error.into()))?;
        }
        let mut options = RawTracePointRunOptions::new();
        options.args[0] = address;
        program.test_run(options).map_err(|error| anyhow!("{error}; please report this"))?;
        let text: KernelName =
            Array::try_from(self.programs.map("KERNEL_NAME").context("no map KERNEL_NAME")?)?.get(&0, 0)?;
        Ok(text.split(|&byte| byte == 0 || byte == b' ').next().filter(|name| !name.starts_with(b"0x")).map(Vec::from))
    }

    /// The sum over all CPUs.
    pub fn counters(&self) -> Result<Counters> {
        let mut sum = [0; size_of::<Counters>() / 8];
        for cpu in self.counters.get(&0, 0)?.iter() {
            sum.iter_mut().zip(cpu).for_each(|(sum, count)| *sum += count);
        }
        Ok(cast(sum))
    }
}

/// aya parses all of the kernel's BTF, in some 10 MB of small pieces that glibc would keep.
#[allow(unsafe_code, reason = "no crate in use wraps this call")]
fn return_freed_memory() {
    // SAFETY: it has no preconditions.
    #[cfg(target_env = "gnu")]
    unsafe {
        nix::libc::malloc_trim(0)
    };
}

/// The inode of our PID namespace, or 0 for the outermost, whose inode is fixed.
fn nested_pid_namespace() -> Result<u32> {
    const OUTERMOST: u64 = 0xefff_fffc;
    let inode = match std::fs::metadata("/proc/self/ns/pid") {
        // The kernel was built without PID namespaces.
        Err(error) if error.kind() == io::ErrorKind::NotFound && Path::new("/proc/self").exists() => OUTERMOST,
        found => found.context("cannot read /proc; mount it")?.ino(),
    };
    Ok(if inode == OUTERMOST { 0 } else { inode as u32 })
}

pub(super) fn explain(error: anyhow::Error) -> anyhow::Error {
    let errno = error.chain().find_map(|cause| cause.downcast_ref::<io::Error>()?.raw_os_error()).map(Errno::from_raw);
    match (error.downcast_ref::<ProgramError>(), errno) {
        (_, Some(Errno::EPERM)) if limits::is_locked_memory_limited() && maps_are_locked_memory() => anyhow!(
            "this kernel counts eBPF's maps against `ulimit -l`; make that unlimited, or grant CAP_SYS_RESOURCE"
        ),
        (_, Some(Errno::EPERM)) => anyhow!(
            "the kernel does not permit eBPF here: it takes root on the host, so use sudo or a privileged container; `sampler doctor` says more"
        ),
        (_, Some(Errno::EMFILE)) => anyhow!("too few file descriptors to start; raise `ulimit -n`"),
        (Some(ProgramError::LoadError { verifier_log, .. }), _) => {
            let log = verifier_log.to_string();
            if std::env::var_os("SAMPLER_VERIFIER_LOG").is_some() {
                eprintln!("{log}");
            }
            let last_lines: Vec<_> = log.lines().rev().take(3).collect();
            anyhow!(
                "unsupported kernel: its verifier refused the eBPF program ({}); please report this with `uname -r`",
                without_addresses(&last_lines.join(" / "))
            )
        }
        _ => error.context("unsupported kernel: cannot load the eBPF programs; `sampler doctor` says more"),
    }
}

/// Linux 5.11 removed this function, and counts them for the cgroup instead.
fn maps_are_locked_memory() -> bool {
    Btf::with_kernels(|btf| Ok(btf.has_function("bpf_map_charge_init"))).unwrap_or(false)
}

/// The verifier's log gives away where the kernel lies, and errors may go to any user.
fn without_addresses(log: &str) -> String {
    const ADDRESS_DIGITS: usize = 16;
    let words = log.split_inclusive(|character: char| !character.is_ascii_hexdigit());
    let hidden = words.map(|word| {
        let separator = word.trim_start_matches(|character: char| character.is_ascii_hexdigit());
        if word.len() - separator.len() >= ADDRESS_DIGITS { ["ADDRESS", separator] } else { [word, ""] }
    });
    hidden.flatten().collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_verifiers_log_loses_its_addresses() {
        let log = "12: (18) r1 = 0xffff888103a4c000 ; R1=ffffc90000a1b000";
        assert_eq!(super::without_addresses(log), "12: (18) r1 = 0xADDRESS ; R1=ADDRESS");
    }
}
