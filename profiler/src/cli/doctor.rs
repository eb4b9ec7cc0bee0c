//! `sampler doctor`: one line for each thing that a recording depends on.

use std::process::ExitCode;
use std::rc::Rc;

use anyhow::{Context, Result, anyhow};
use sampler_formats::text::printable;
use sampler_profile::intern::Interner;
use sampler_record::access::{Live, ThreadMemory};
use sampler_record::processes::{Modules, Process};
use sampler_record::runtime::JitRuntime;
use sampler_sources::ebpf::kernel::{
    Build, Kernel, Scope, Uses, can_name_kernel_frames, check_user_copies, kernel_offsets,
};
use sampler_sources::events::{has_hardware_counters, max_sample_rate, online_cpus};
use sampler_sources::{Target, perf, process_of, ptrace};
use sampler_symbolize::binary::go::GoTable;
use sampler_symbolize::binary::{Contents, Elf, Module};
use sampler_symbolize::symbols::{DebugFiles, Search};
use sampler_symbolize::unwind::CallFrameIndex;
use sampler_system::ids::Pid;
use sampler_system::privileges::{can_load_programs, shortfalls};

use super::Failure;
use super::print::print;
use super::session::find_agent;
use crate::agent::socket_path;

#[derive(clap::Args)]
pub struct Arguments {
    /// Also check this process's unwind data, symbols and interpreter
    #[arg(short, long, value_name = "N")]
    pid: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Verdict {
    Ok,
    Warn,
    Fail,
}

type Finding = (Verdict, String);

pub fn run(arguments: &Arguments) -> Result<ExitCode, Failure> {
    let pid = arguments.pid.map(process_of).transpose()?;
    sampler_system::limits::raise()?;
    let mut checks = host_checks(pid);
    if let Some(pid) = pid {
        checks.extend(process_checks(pid).unwrap_or_else(|error| vec![("target".to_owned(), failed(&error))]));
    }
    print(|out| {
        checks.iter().try_for_each(|(name, (verdict, text))| {
            let verdict = match verdict {
                Verdict::Ok => "ok",
                Verdict::Warn => "warn",
                Verdict::Fail => "FAIL",
            };
            writeln!(out, "{verdict:<4} {}: {}", printable(name), printable(text))
        })
    })?;
    Ok(if checks.iter().any(|(_, (verdict, _))| *verdict == Verdict::Fail) {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    })
}

fn failed(error: &anyhow::Error) -> Finding {
    (Verdict::Fail, format!("{error:#}"))
}

fn required(result: Result<String>) -> Finding {
    result.map_or_else(|error| failed(&error), |text| (Verdict::Ok, text))
}

fn host_checks(pid: Option<Pid>) -> Vec<(String, Finding)> {
    let finding = |verdict, text: &str| (verdict, text.to_owned());
    let lockdown = std::fs::read_to_string("/sys/kernel/security/lockdown").unwrap_or_default();
    let mut checks = vec![
        ("kernel", required(describe_kernel())),
        ("BTF", required(kernel_offsets().map(|_| "describes every structure that the walker reads".to_owned()))),
        ("user copies", required(check_user_copies())),
        ("privileges", required(access())),
        (
            "lockdown",
            if lockdown.contains("[confidentiality]") {
                finding(
                    Verdict::Fail,
                    "confidentiality mode forbids reading kernel memory; boot with lockdown=integrity",
                )
            } else {
                finding(Verdict::Ok, "does not restrict profiling")
            },
        ),
        (
            "PMU",
            if has_hardware_counters() {
                finding(Verdict::Ok, "cycles can be sampled")
            } else {
                finding(
                    Verdict::Warn,
                    "no hardware counters, so cpu-clock stands in for cycles; in a virtual machine, enable the virtual PMU",
                )
            },
        ),
        (
            "rate cap",
            match max_sample_rate() {
                Some(cap @ 1000..) => (Verdict::Ok, format!("{cap} samples a second")),
                Some(cap) => (
                    Verdict::Warn,
                    format!("only {cap} samples a second; raise sysctl kernel.perf_event_max_sample_rate"),
                ),
                None => finding(Verdict::Fail, "this kernel has no perf events; use one built with CONFIG_PERF_EVENTS"),
            },
        ),
    ];
    if can_load_programs() {
        let unnamed = (!can_name_kernel_frames())
            .then_some("kernel frames will have no names; grant CAP_SYSLOG, and set kernel.kptr_restrict below 2");
        checks
            .extend(shortfalls().into_iter().chain(unnamed).map(|text| ("capabilities", finding(Verdict::Warn, text))));
    }
    let has_failed = |checks: &[(&str, Finding)]| checks.iter().any(|(_, (verdict, _))| *verdict == Verdict::Fail);
    if can_load_programs() && !has_failed(&checks) {
        checks.push(("eBPF", required(load_programs().map(|()| "the programs load and attach".to_owned()))));
    }
    let ebpf = if has_failed(&checks) { Err(anyhow!("not available, for the reason above")) } else { Ok("everything") };
    let native = if perf::sees_kernel() { "native and kernel frames" } else { "native frames, outside the kernel" };
    let traced = ptrace::check(&pid.map_or(Target::Command(Pid::own()), |pid| Target::Processes(vec![pid])));
    let backends = [
        ("backend ebpf", ebpf),
        ("backend perf", perf::check().map(|()| native)),
        ("backend ptrace", traced.map(|()| "Python and native frames and waits, on the CPU clock")),
    ];
    // One backend is enough to record.
    if backends.iter().any(|(_, gives)| gives.is_ok()) {
        checks.iter_mut().for_each(|(_, (verdict, _))| *verdict = Verdict::Warn.min(*verdict));
    }
    checks.extend(backends.map(|(name, gives)| match gives {
        Ok(what) => (name, (Verdict::Ok, format!("gives {what}"))),
        Err(error) => (name, (Verdict::Warn, format!("{error:#}"))),
    }));
    checks.into_iter().map(|(name, finding)| (name.to_owned(), finding)).collect()
}

fn describe_kernel() -> Result<String> {
    let release = nix::sys::utsname::uname()?.release().to_string_lossy().into_owned();
    Ok(match Build::for_running_kernel()? {
        Build::Full => format!("Linux {release}"),
        Build::Baseline => format!("Linux {release}, whose older eBPF makes each sample cost more"),
    })
}

/// Also loads the programs for hardware counters, which load without a PMU.
fn load_programs() -> Result<()> {
    let (cpus, uses) = (online_cpus()?, Uses { software_events: true, hardware_events: true, ..Uses::default() });
    let (mut kernel, _ring, _tables) = Kernel::load(&Scope::Listed(Default::default()), 1, &cpus, uses)?;
    kernel.sample_program(0, false)?;
    kernel.sample_program(0, true)?;
    kernel.start_overflows().map(drop)
}

fn access() -> Result<String> {
    if can_load_programs() {
        return Ok("enough to record".to_owned());
    }
    let (version, socket) = (find_agent()?.greeting.version, socket_path());
    Ok(format!("the agent at {} ({version}) records your own processes", socket.display()))
}

fn process_checks(pid: Pid) -> Result<Vec<(String, Finding)>> {
    let (mut modules, mut process) = (Modules::new(Rc::new(Live::default())), Process::new(pid, 0));
    process
        .scan(0, &mut modules)
        .with_context(|| format!("cannot read the mappings of pid {pid}; run it with sudo, or grant CAP_SYS_PTRACE"))?;
    process.follow_generated_code(0, &mut modules);
    process.image.moved_code.prove_all(
        &mut process.image.space,
        &modules,
        ThreadMemory(&*modules.access, pid.main_thread()),
    );
    // The vsyscall page lies in the kernel's half, and is no generated code.
    let mapped: Interner<_> = process
        .image
        .space
        .mappings()
        .iter()
        .filter(|mapping| mapping.start.cast_signed() >= 0)
        .map(|mapping| mapping.module)
        .collect();
    let mut checks: Vec<_> = mapped
        .iter()
        .map(|&id| (modules[id].module.path.display().to_string(), check_module(&modules[id].module)))
        .collect();
    let python = match mapped.iter().find_map(|&id| modules[id].python.as_ref()) {
        Some(Ok(runtime)) => (Verdict::Ok, format!("{} is supported", runtime.release)),
        Some(Err(unsupported)) => (Verdict::Warn, unsupported.to_string()),
        None => (Verdict::Ok, "no interpreter is loaded".to_owned()),
    };
    checks.push(("python".to_owned(), python));
    Ok(checks)
}

fn check_module(module: &Module) -> Finding {
    match &module.contents {
        Contents::Elf(elf) => check_file(module, elf),
        Contents::Generated(generated) => {
            let sources = generated.sources.lock();
            let kind = if generated.is_file { "code that is not ELF" } else { "generated code" };
            if sources.has_files() {
                (Verdict::Ok, format!("{kind}, named by its JIT map or jitdump"))
            } else {
                (
                    Verdict::Warn,
                    format!("{kind} with no names; {}", sources.how_to_name.unwrap_or(JitRuntime::UNKNOWN.how_to_name)),
                )
            }
        }
        Contents::Unreadable(reason) => {
            (Verdict::Warn, format!("no unwind data or symbols, because it cannot be read: {reason}"))
        }
    }
}

fn check_file(module: &Module, elf: &Elf) -> Finding {
    let is_go = GoTable::of(elf).is_some();
    let unwind =
        is_go.then_some("Go's table").or_else(|| CallFrameIndex::all_of(elf).first().map(CallFrameIndex::section_name));
    let search = Search::default();
    let files = DebugFiles::new(module, elf, &search);
    let separate = files.separate();
    let best = separate.as_ref().unwrap_or(elf);
    let sources = [
        (best.section(".debug_info").is_some(), "DWARF, with lines"),
        (best.all_symbols().is_some(), "the symbol table"),
        (is_go, "Go's table"),
        (elf.section(".gnu_debugdata").is_some(), "MiniDebugInfo"),
        (module.path.as_os_str() == Module::VDSO, "its exports"),
    ];
    let symbols = sources.into_iter().find_map(|(present, source)| present.then_some(source));
    let mut parts = vec![
        unwind.map_or(
            "no unwind data, so its code is analysed (build it with -fasynchronous-unwind-tables)".to_owned(),
            |source| format!("unwind data from {source}"),
        ),
        symbols.map_or("stripped, so only exported symbols (install its debug package)".to_owned(), |source| {
            format!("symbols from {source}")
        }),
    ];
    parts.extend(elf.damage.iter().map(|damage| format!("damaged: {damage}")).chain(files.take_warnings()));
    (
        if unwind.is_some() && symbols.is_some() && parts.len() == 2 { Verdict::Ok } else { Verdict::Warn },
        parts.join("; "),
    )
}
