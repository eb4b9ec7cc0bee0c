//! The process that records one run. Its standard input is a socket to the agent.

mod messages;
mod outbox;

use std::io::{BufReader, stdin};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::setpriority_process;
use sampler_record::Recorder;
use sampler_record::symbolizing::{SharedSymbolizer, SymbolizerThread};
use sampler_sources::events::Plan;
use sampler_sources::{Backend, RecordOptions, Target};
use sampler_system::ids::Pid;
use sampler_system::pidfd::Pidfd;
use sampler_system::readiness::is_readable;

pub(super) use self::messages::{Assignment, Command, Report};
use self::outbox::Outbox;
use super::protocol::{Code, Ending};
use super::wire;

/// The option of `sampler agent` that makes it a worker.
pub const OPTION: &str = "worker";
const PROGRESS_EVERY: Duration = Duration::from_millis(100);
/// Enough to keep up with a busy target, without letting the target's owner cause work at real-time priority.
const RECORDING_NICE: i32 = -10;
/// The agent asks for one at a time, but may ask again before the symbolizer thread is back from the last.
const SNAPSHOTS_IN_HAND: usize = 2;

/// The stopping signals stay blocked, as in the agent. systemd and Ctrl-C signal every process of the agent's, and
/// a worker must live to hand over its recording.
pub fn run() -> Result<()> {
    let _ = nix::sys::prctl::set_name(c"sampler");
    // When memory runs out, the kernel should kill one run's worker and not the agent.
    let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
    let agent = UnixStream::from(stdin().as_fd().try_clone_to_owned()?);
    let mut commands = BufReader::new(agent.try_clone()?);
    let assignment: Assignment = wire::receive(&mut commands).context("only the agent starts a worker")?;
    let outbox = Arc::new(Outbox::new(agent, Pid(assignment.peer.pid)));
    // If the agent has gone, there is nobody to tell.
    let _ = record(assignment, commands, &outbox).or_else(|error| outbox.send_failure(error));
    Ok(())
}

fn options_of(Assignment { start_request, peer, targets, limits, .. }: &Assignment) -> Result<(RecordOptions, Plan)> {
    let (caller, pids) = (Pid(peer.pid), targets.iter().copied().map(Pid).collect::<Vec<_>>());
    let left_out = if pids.contains(&caller) { Vec::new() } else { vec![caller] };
    let target = if start_request.launch { Target::Command(caller) } else { Target::Processes(pids) };
    let mut options = start_request.options(target).map_err(|error| Code::Malformed.because(error))?;
    // Only eBPF can keep to what a caller may trace.
    options.backend = if peer.is_privileged { Backend::Auto } else { Backend::Ebpf };
    let note = options.settle_backend(|| start_request.launch);
    let mut plan = options.plan().map_err(|error| Code::Malformed.because(error))?;
    plan.notes.splice(..0, note);
    if peer.is_privileged {
        options.check_access()?;
    }
    if !peer.is_privileged {
        plan.samplings.iter().try_for_each(|sampling| limits.check_rate(sampling))?;
    }
    Ok((RecordOptions { owner: (!peer.is_privileged).then(|| peer.owner.clone()), left_out, ..options }, plan))
}

fn record(assignment: Assignment, mut commands: BufReader<UnixStream>, outbox: &Arc<Outbox>) -> Result<()> {
    if !assignment.peer.is_privileged {
        // From here on, a path in a target's files leads only where the caller could go.
        (assignment.peer.as_caller().take_file_rights())
            .context("the agent cannot take your rights to files; give it CAP_SETUID and CAP_SETGID")?;
    }
    let pids: Vec<_> = assignment.targets.iter().copied().map(Pid).collect();
    let mut living: Vec<_> = pids.iter().filter_map(|&pid| Pidfd::open(pid).ok()).collect();
    let (options, plan) = options_of(&assignment)?;
    let names = SharedSymbolizer::new(assignment.debug_dirs);
    let symbolizer = SymbolizerThread::start(SNAPSHOTS_IN_HAND, outbox.clone(), |outbox, profile| {
        let _ = outbox.send_profile(profile, false).or_else(|error| outbox.send_failure(error));
    })?;
    let _ = setpriority_process(None, RECORDING_NICE);
    let mut recorder = sampler_sources::start(&options, plan)?;
    let deadline = Instant::now() + assignment.duration;
    outbox.send(&Report::Started { notes: recorder.notes.clone() }, &[])?;

    let (started, mut next_progress) = (Instant::now(), Instant::now());
    let progress = |recorder: &Recorder| Report::Progress {
        seconds: started.elapsed().as_secs_f64(),
        samples: recorder.samples_so_far(),
    };
    let (ending, cut_short_by) = loop {
        living.retain(|target| !target.has_ended());
        let left = deadline.saturating_duration_since(Instant::now());
        match (living.is_empty(), left.is_zero()) {
            (true, _) => break (Ending::TargetEnded, None),
            (_, true) => {
                let by_default = assignment.start_request.max_duration.is_none();
                break (Ending::MaxDuration, by_default.then_some("it reached the agent's default duration"));
            }
            _ => {}
        }
        if Instant::now() >= next_progress {
            next_progress = Instant::now() + PROGRESS_EVERY;
            outbox.note_threads_of(&pids);
            outbox.send_if_free(&progress(&recorder))?;
        }
        // The agent sends one command at a time, so none waits unseen in the buffer.
        if !is_readable(commands.get_ref()) {
            let wakers: Vec<_> = living.iter().map(AsFd::as_fd).chain([commands.get_ref().as_fd()]).collect();
            recorder.work(&wakers, left)?;
            continue;
        }
        let command = wire::receive(&mut commands)?;
        match command {
            Command::Stop => break (Ending::Stop, None),
            Command::ShutDown => break (Ending::Stop, Some("the agent was shut down")),
            Command::Launched => recorder.command_started(),
            Command::Pause => recorder.pause(),
            Command::Resume => recorder.resume()?,
            Command::Read | Command::Cut => {
                let snapshot = if command == Command::Cut { recorder.cut() } else { recorder.snapshot() }?;
                ensure!(
                    symbolizer.offer(|| Ok(Some(names.pending(snapshot))))?,
                    "too many requests; please report this"
                );
                continue;
            }
        }
        outbox.send(&Report::Done(command), &[])?;
    };
    recorder.end();
    outbox.send(&progress(&recorder), &[])?;
    outbox.send(&Report::Ended(ending), &[])?;
    symbolizer.finish()?;
    let _ = setpriority_process(None, 0);
    let mut profile = recorder.finish(&mut names.lock())?;
    cut_short_by.into_iter().for_each(|cause| profile.mark_cut_short(cause));
    outbox.send_profile(profile, true)
}
