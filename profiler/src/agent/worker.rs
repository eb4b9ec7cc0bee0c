//! The process that records one run. Its standard input is a socket to the agent.

use std::io::{BufReader, stdin};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::sys::signal::SigSet;
use nix::unistd::{Gid, Uid, setfsgid, setfsuid, setgroups};
use rustix::process::setpriority_process;
use serde::{Deserialize, Serialize};

use super::namespace::InnerIds;
use super::peer::Peer;
use super::protocol::{Code, Ending, Order, Refusal};
use super::{Limits, limits, wire};
use crate::format::recording_bytes;
use crate::handle::{Handle, is_readable};
use crate::ids::Pid;
use crate::profile::Profile;
use crate::record::{Names, Recorder, Settings, Snapshot, Target};
use crate::symbols::Search;

/// The option of `sampler agent` that makes it a worker.
pub const OPTION: &str = "worker";
const PROGRESS_EVERY: Duration = Duration::from_millis(100);
/// Enough to keep up with a busy target, whose owner must not be able to buy real time with it.
const RECORDING_NICE: i32 = -10;

#[derive(Serialize, Deserialize)]
pub(super) struct Assignment {
    pub order: Order,
    pub peer: Peer,
    pub targets: Vec<u32>,
    pub duration: Duration,
    pub limits: Limits,
    pub debug_dirs: Vec<PathBuf>,
}

/// Each is answered by one report, unless the run ends first.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Command {
    Launched,
    Pause,
    Resume,
    Read,
    Cut,
    Stop,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Report {
    Started {
        notes: Vec<String>,
    },
    Progress {
        seconds: f64,
        samples: u64,
    },
    Done(Command),
    Ended(Ending),
    /// Followed by that many bytes.
    Recording {
        bytes: u64,
        is_last: bool,
    },
    Failed(Refusal),
}

/// What the recording thread and the naming thread share.
struct Outbox {
    agent: Mutex<UnixStream>,
    inner_ids: Mutex<Option<InnerIds>>,
}

impl Outbox {
    fn send(&self, report: &Report, payload: &[u8]) -> Result<()> {
        Ok(wire::send(&*self.agent.lock().unwrap_or_else(PoisonError::into_inner), report, payload)?)
    }

    fn with_inner_ids(&self, work: impl FnOnce(&mut InnerIds)) {
        self.inner_ids.lock().unwrap_or_else(PoisonError::into_inner).as_mut().map(work);
    }

    fn send_profile(&self, mut profile: Profile, is_last: bool) -> Result<()> {
        self.with_inner_ids(|ids| ids.rename(&mut profile));
        let bytes = recording_bytes(&profile)?;
        let most = limits::KEPT_BYTES_FOR_EACH_USER;
        Code::Limit.unless(
            bytes.len() as u64 <= most,
            format_args!("the recording is above the agent's limit of {} MiB; record less at a time", most >> 20),
        )?;
        self.send(&Report::Recording { bytes: bytes.len() as u64, is_last }, &bytes)
    }

    fn send_failure(&self, error: anyhow::Error) -> Result<()> {
        self.send(&Report::Failed(error.downcast().unwrap_or_else(|error| Code::Failed.because(error))), &[])
    }
}

pub fn run() -> Result<()> {
    SigSet::empty().thread_set_mask()?;
    let _ = nix::sys::prctl::set_name(c"sampler");
    // When memory runs out, one run should go and not the agent.
    let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
    let agent = UnixStream::from(stdin().as_fd().try_clone_to_owned()?);
    let mut commands = BufReader::new(agent.try_clone()?);
    let assignment: Assignment = wire::receive(&mut commands).context("only the agent starts a worker")?;
    let inner_ids = InnerIds::of(Pid(assignment.peer.pid)).into();
    let outbox = Arc::new(Outbox { agent: agent.into(), inner_ids });
    // If the agent has gone, there is nobody to tell.
    let _ = record(assignment, commands, &outbox).or_else(|error| outbox.send_failure(error));
    Ok(())
}

/// From here on, a path in a target's files leads only where the caller could go. Threads inherit it.
fn take_file_rights(peer: &Peer) -> Result<()> {
    let (user, group) = (Uid::from_raw(peer.owner.user), Gid::from_raw(peer.owner.group));
    setgroups(&peer.groups.iter().copied().map(Gid::from_raw).collect::<Vec<_>>())?;
    let _ = (setfsgid(group), setfsuid(user));
    // These calls report no error, only the id that was in use.
    ensure!((setfsgid(group), setfsuid(user)) == (group, user), "the kernel kept the agent's own ids");
    Ok(())
}

fn settings_of(Assignment { order, peer, targets, limits, .. }: &Assignment) -> Result<Settings> {
    let (caller, pids) = (Pid(peer.pid), targets.iter().copied().map(Pid).collect::<Vec<_>>());
    let left_out = if pids.contains(&caller) { Vec::new() } else { vec![caller] };
    let target = if order.launch { Target::Command(caller) } else { Target::Processes(pids) };
    let settings = order.settings(target).map_err(|error| Code::Malformed.because(error))?;
    if !peer.is_privileged {
        settings.plan.samplings.iter().try_for_each(|sampling| limits.check_rate(sampling))?;
    }
    Ok(Settings { owner: (!peer.is_privileged).then(|| peer.owner.clone()), left_out, ..settings })
}

fn start_namer(mut names: Names, outbox: Arc<Outbox>) -> Result<(Sender<Snapshot>, JoinHandle<Names>)> {
    let (snapshots, inbox) = channel::<Snapshot>();
    let work = move || {
        for snapshot in inbox {
            let sent = outbox.send_profile(snapshot.into_profile(&mut names), false);
            let _ = sent.or_else(|error| outbox.send_failure(error));
        }
        names
    };
    Ok((snapshots, thread::Builder::new().spawn(work)?))
}

fn record(assignment: Assignment, mut commands: BufReader<UnixStream>, outbox: &Arc<Outbox>) -> Result<()> {
    if !assignment.peer.is_privileged {
        take_file_rights(&assignment.peer)
            .context("the agent cannot take your rights to files; give it CAP_SETUID and CAP_SETGID")?;
    }
    let pids: Vec<_> = assignment.targets.iter().copied().map(Pid).collect();
    let mut living: Vec<_> = pids.iter().filter_map(|&pid| Handle::open(pid).ok()).collect();
    let settings = settings_of(&assignment)?;
    let (snapshots, namer) = start_namer(Names::new(Search::new(assignment.debug_dirs)), outbox.clone())?;
    let _ = setpriority_process(None, RECORDING_NICE);
    let mut recorder = Recorder::start(settings)?;
    let deadline = Instant::now() + assignment.duration;
    outbox.send(&Report::Started { notes: recorder.notes().to_vec() }, &[])?;

    let (started, mut next_progress) = (Instant::now(), Instant::now());
    let progress = |recorder: &Recorder| Report::Progress {
        seconds: started.elapsed().as_secs_f64(),
        samples: recorder.samples_so_far(),
    };
    let ending = loop {
        living.retain(|target| !target.has_ended());
        let left = deadline.saturating_duration_since(Instant::now());
        match (living.is_empty(), left.is_zero()) {
            (true, _) => break Ending::TargetEnded,
            (_, true) => break Ending::MaxDuration,
            _ => {}
        }
        if Instant::now() >= next_progress {
            next_progress = Instant::now() + PROGRESS_EVERY;
            outbox.with_inner_ids(|ids| ids.learn(&pids));
            // The naming thread may be sending a large recording, and sampling must not wait for it.
            if let Ok(agent) = outbox.agent.try_lock() {
                wire::send(&*agent, &progress(&recorder), &[])?;
            }
        }
        // The agent sends one command at a time, so none waits unseen in the buffer.
        if !is_readable(commands.get_ref()) {
            let wakers: Vec<_> = living.iter().map(AsFd::as_fd).chain([commands.get_ref().as_fd()]).collect();
            recorder.work(&wakers, left)?;
            continue;
        }
        let command = wire::receive(&mut commands)?;
        match command {
            Command::Stop => break Ending::Stop,
            Command::Launched => recorder.command_started(),
            Command::Pause => recorder.pause(),
            Command::Resume => recorder.resume()?,
            Command::Read => snapshots.send(recorder.snapshot()?).ok().context(NAMING_FAILED)?,
            Command::Cut => snapshots.send(recorder.cut()?).ok().context(NAMING_FAILED)?,
        }
        if !matches!(command, Command::Read | Command::Cut) {
            outbox.send(&Report::Done(command), &[])?;
        }
    };
    recorder.end();
    outbox.send(&progress(&recorder), &[])?;
    outbox.send(&Report::Ended(ending), &[])?;
    drop(snapshots);
    let mut names = namer.join().ok().context(NAMING_FAILED)?;
    let _ = setpriority_process(None, 0);
    outbox.send_profile(recorder.finish(&mut names)?, true)
}

const NAMING_FAILED: &str = "looking up names failed; please report this";
