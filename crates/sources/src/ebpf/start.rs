//! Sets a recording up, in an order that lets nothing fall between two steps.

use std::fs;
use std::path::Path;
use std::rc::Rc;
use std::time::Instant;

use anyhow::{Result, ensure};
use nix::errno::Errno;
use nix::libc;
use perf_event::Builder;
use perf_event::events::Software;
use sampler_record::access::Live;
use sampler_record::processes::Processes;
use sampler_record::{Recorder, Sink};
use sampler_system::clock::now_ns;
use sampler_system::ids::Pid;
use sampler_system::{privileges, procfs};

use super::counts::WindowCounts;
use super::jitter::{Jitter, open_perf_event, threads_of};
use super::kernel::{self, Build, Kernel, Scope, Uses};
use super::polling::Polling;
use super::probes::Probes;
use super::reading::Reader;
use super::{EbpfSource, attach};
use crate::events::sideband::Sideband;
use crate::events::{Event, EventScope, Plan, online_cpus};
use crate::priority::RaisedPriority;
use crate::{RecordOptions, Target};

/// The quick checks, for before anything is opened or started.
pub fn check_host() -> Result<()> {
    procfs::check_namespace()?;
    ensure!(privileges::can_load_programs(), privileges::no_privilege());
    Build::for_running_kernel()?;
    kernel::check_user_copies()?;
    Ok(())
}

/// Why this process cannot use eBPF by itself, as far as that is quickly told.
#[allow(unsafe_code, reason = "a system call that is only tried")]
pub fn obstacle() -> Option<&'static str> {
    let is_refusal = |errno| matches!(errno, Errno::EPERM | Errno::EACCES | Errno::ENOSYS);
    // SAFETY: no command has this number, and there are no attributes to read.
    let is_call_refused =
        || Errno::result(unsafe { libc::syscall(libc::SYS_bpf, -1, 0usize, 0usize) }).is_err_and(is_refusal);
    let are_events_refused = || {
        let event = Builder::new(Software::DUMMY).any_pid().one_cpu(0).build();
        event.is_err_and(|error| is_refusal(Errno::from_raw(error.raw_os_error().unwrap_or(0))))
    };
    let is_locked_down =
        || fs::read_to_string("/sys/kernel/security/lockdown").is_ok_and(|modes| modes.contains("[confidentiality]"));
    if !privileges::can_load_programs() {
        Some("eBPF needs root or the agent")
    } else if Build::for_running_kernel().is_err() || !Path::new("/sys/kernel/btf/vmlinux").exists() {
        Some("this kernel is too old for eBPF, or has no BTF")
    } else if kernel::check_user_copies().is_err() {
        Some("eBPF could freeze this kernel (see `sampler doctor`)")
    } else {
        (is_call_refused() || are_events_refused() || is_locked_down()).then_some("this machine's policy forbids eBPF")
    }
}

pub fn start(options: &RecordOptions, plan: Plan) -> Result<Recorder> {
    let (scope, cpus) = (Scope::of(options)?, online_cpus()?);
    let events = || plan.samplings.iter().map(|sampling| &sampling.event);
    let uses = Uses {
        software_events: events().any(|event| !event.is_hardware()),
        hardware_events: events().any(Event::is_hardware),
        waits: plan.mode.times_waits(),
        sample_bytes: plan.memory.map(|memory| memory.sample_bytes),
    };
    let (mut kernel, ring, mirror) = Kernel::load(&scope, options.max_depth, &cpus, uses)?;
    let first_event_walks = events().next().is_some_and(|event| !event.is_hardware());
    let wait_table = uses.waits.then(|| kernel.load_switches(first_event_walks)).transpose()?;
    let overflows = uses.hardware_events.then(|| kernel.start_overflows()).transpose()?;

    // Changes are recorded from before `/proc` is read, so none falls between the two.
    let mut reader = Reader::new(Sideband::open(&cpus)?, wait_table, overflows);
    let followed = kernel.followed.share()?;
    let access = options.owner.clone().map(|owner| Live::for_owner(owner, move |pid| followed.contains(pid)));
    let mut processes = Processes::new(!matches!(scope, Scope::Listed(_)), Rc::new(access.unwrap_or_default()));
    let refused_at_start = attach::follow_target(options, &mut kernel.followed, &mut processes)?;
    let mut sink = Sink::new(processes, Box::new(mirror), plan.events(), options.max_depth);
    reader.advance_to(now_ns(), &mut sink);

    let Plan { samplings, mut notes, memory, .. } = plan;
    let scopes =
        if options.per_task { threads_of(&sink.processes) } else { cpus.into_iter().map(EventScope::Cpu).collect() };
    let mut perf_events = Vec::new();
    for (index, sampling) in samplings.iter().enumerate() {
        let (opened, event) = (open_perf_event(index, sampling, &scopes, &mut kernel)?, &sampling.event);
        if event.encodings.iter().all(|encoding| encoding.precise_ip > opened.precise_ip) {
            notes.push(format!("the kernel offers {} at precise level {} only", event.name, opened.precise_ip));
        }
        sink.events.sampled[index].is_precise |= opened.precise_ip > 0;
        perf_events.push(opened);
    }
    let jitter = Jitter::new(&mut kernel, &samplings, &mut perf_events)?;

    // Our own command would inherit the priority, so then it is raised once that has started.
    let launcher = if let Target::Command(launcher) = options.target { Some(launcher) } else { None };
    let priority = if launcher == Some(Pid::own()) { None } else { RaisedPriority::new() };
    if uses.waits {
        kernel.pause_switches(true)?;
        kernel.start_switches()?;
    }
    let probes =
        memory.map(|memory| Probes::start(memory.budget, launcher.is_some(), &mut kernel, &mut sink)).transpose()?;
    let source = EbpfSource {
        kernel,
        ring,
        reader,
        samplings,
        perf_events,
        is_per_task: options.per_task,
        probes,
        jitter,
        polling: Polling::default(),
        window: WindowCounts::first(refused_at_start),
        launcher,
        priority,
        started: Instant::now(),
        last_sweep: Instant::now(),
        is_paused: true,
    };
    let mut recorder = Recorder::start(Box::new(source), sink, options.facts(), options.keeps_timeline)?;
    recorder.notes = notes;
    Ok(recorder)
}
