//! The ptrace source, which needs no privilege.
//!
//! It looks at the targets' threads at random moments. One that runs is attached, stopped, copied and detached again,
//! so a target is not traced between samples. One that is blocked is never stopped, since `/proc` has enough.

mod cpu_time;
mod hold;
mod look;
mod process;
mod python;
mod rounds;
mod snapshot;
mod targets;
mod wait_kinds;

use std::fs;
use std::io::ErrorKind;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use nix::errno::Errno;
use sampler_record::access::Live;
use sampler_record::{Mode, Recorder};
use sampler_system::ids::Pid;
use sampler_system::privileges::{lacks_ptrace, yama_scope};
use sampler_system::procfs::{self, Status};

use self::look::Settings;
use self::rounds::Tracer;
use self::targets::Targets;
use crate::events::{DEFAULT_HZ, Interval, Plan, Rate};
use crate::relay::{self, Queue};
use crate::{RecordOptions, Target};

pub fn check(target: &Target) -> Result<()> {
    const SUDO: &str = "run it with sudo";
    let word = u64::MAX;
    ensure!(
        nix::sys::ptrace::cont(Pid::own().into(), None) == Err(Errno::ESRCH)
            && procfs::read_memory(Pid::own().main_thread(), &raw const word as u64, &mut [0; 8]) == 8,
        "a seccomp or security policy forbids ptrace or process_vm_readv; allow them, or {SUDO} outside the container"
    );
    ensure!(
        ["schedstat", "syscall"].iter().all(|name| procfs::path_of(Pid::own()).join(name).exists()),
        "this kernel has no /proc/PID/schedstat or /proc/PID/syscall, which the ptrace backend needs; use another backend"
    );
    let yama = yama_scope();
    ensure!(
        yama < 2 || (yama == 2 && !lacks_ptrace()),
        "kernel.yama.ptrace_scope is {yama}, which forbids you to trace processes; {SUDO}"
    );
    let Target::Processes(pids) = target else { return Ok(()) };
    for &pid in pids {
        // It takes the same right as to attach. Once the main thread has ended, its own file is root's.
        let is_denied = |tid| {
            fs::read(format!("/proc/{tid}/syscall")).is_err_and(|error| error.kind() == ErrorKind::PermissionDenied)
        };
        let has_ended = procfs::executable_regions(pid).is_ok_and(|(_, regions)| regions.is_empty());
        if !has_ended && procfs::threads(pid).take(2).all(is_denied) {
            ensure!(
                yama == 0 || procfs::executable_regions(pid).is_err(),
                "kernel.yama.ptrace_scope is 1, so you may trace only what sampler starts, and not pid {pid}; use `sampler -- COMMAND`, or {SUDO}"
            );
            bail!("pid {pid} is another user's, or has more privilege than you; {SUDO}");
        }
        // Another recording holds it for moments only.
        let tracer = || Status::of(pid).ok()?.last_number("TracerPid").filter(|&tracer| tracer != 0);
        let is_held = (0..20).all(|_| tracer().inspect(|_| std::thread::sleep(Duration::from_millis(2))).is_some());
        if let Some(tracer) = tracer().filter(|_| is_held) {
            bail!("pid {pid} is being traced by pid {tracer}; end that debugger, or {SUDO}");
        }
    }
    Ok(())
}

pub fn start(options: &RecordOptions, plan: Plan) -> Result<Recorder> {
    let period_ns = match (plan.samplings.first().map(|clock| clock.interval), options.rate.or(options.default_rate)) {
        (Some(Interval::Period(period_ns)), _) => period_ns,
        (_, Some(Rate::Time(time))) => time.as_nanos() as u64,
        _ => (1e9 / DEFAULT_HZ) as u64,
    };
    let settings = Settings {
        period_ns: period_ns.max(1),
        samples_cpu: !plan.samplings.is_empty(),
        samples_waits: plan.mode.times_waits(),
        follows_blocked: plan.mode != Mode::Cpu,
        max_depth: options.max_depth,
    };
    let queue = Queue::new()?;
    let mut targets = Targets::new(options.clone(), queue.clone());
    let pids = relay::first_targets(options);
    let slots = Vec::from_iter(pids.iter().map(|&pid| targets.adopt(pid)));
    let sink = relay::sink_for(options, &plan, &pids, Live::default())?;
    pids.iter().zip(slots).for_each(|(&pid, slot)| *relay::locked(&slot) = sink.processes.interpreter_of(pid));
    let tracer = Tracer::start(settings, targets, queue.clone())?;
    relay::start(options, plan, sink, queue, Box::new(tracer))
}
