//! One run, as the agent sees it: its worker, its state and its result.

use std::io::{self, BufReader, ErrorKind};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{self, Stdio};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use sampler_system::pidfd::Pidfd;

use super::peer::Peer;
use super::protocol::{Code, Refusal, State, Status};
use super::worker::{self, Assignment, Command, Report};
use super::{limits, wire};

/// A worker reports many times a second while it records, but not while it looks up names.
const LONGEST_SILENCE: Duration = Duration::from_secs(300);

pub type Recording = Arc<Vec<u8>>;

pub struct Run {
    pub starter: Peer,
    /// It ends with its caller's connection.
    is_tied: bool,
    /// Held from a command until its answer.
    turn: Mutex<()>,
    progress: Mutex<Progress>,
    changed: Condvar,
}

#[derive(Default)]
pub struct Progress {
    pub status: Status,
    pub result: Option<Recording>,
    pub is_fetched: bool,
    /// `None` once the worker is gone.
    worker: Option<Arc<UnixStream>>,
    /// The worker's answer to the last command, which is a recording or just an acknowledgement.
    answer: Option<Option<Recording>>,
    /// Those that have not been seen to end.
    targets: Vec<Pidfd>,
    unneeded_since: Option<Instant>,
}

impl Progress {
    pub fn has_worker(&self) -> bool {
        self.worker.is_some()
    }

    /// For how long the run and its targets have been over. A target may yet ask for its result.
    pub fn idle_time(&mut self) -> Duration {
        self.targets.retain(|target| !self.is_fetched && !target.has_ended());
        if self.has_worker() || !self.targets.is_empty() {
            return Duration::ZERO;
        }
        self.unneeded_since.get_or_insert_with(Instant::now).elapsed()
    }
}

impl Run {
    /// Returns at once. The state is `Starting` until samples flow or the worker fails.
    pub fn start(id: u64, assignment: Assignment, targets: Vec<Pidfd>) -> io::Result<Arc<Self>> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(LONGEST_SILENCE))?;
        ours.set_write_timeout(Some(LONGEST_SILENCE))?;
        let (ours, start_request) = (Arc::new(ours), &assignment.start_request);
        let (user, description, tags) =
            (assignment.peer.owner.user, start_request.description.clone(), start_request.tags.clone());
        let status = Status { id, user, description, tags, ..Status::default() };
        let run = Arc::new(Self {
            starter: assignment.peer.clone(),
            is_tied: start_request.tied,
            turn: Mutex::default(),
            progress: Progress { status, worker: Some(ours.clone()), targets, ..Progress::default() }.into(),
            changed: Condvar::new(),
        });
        let supervised = run.clone();
        thread::Builder::new().spawn(move || {
            let outcome = supervised.supervise(&assignment, &ours, theirs);
            supervised.update(|progress| {
                progress.worker = None;
                if let Err(error) = outcome {
                    progress.status.fail(explain(&error));
                }
            });
        })?;
        Ok(run)
    }

    /// A finished run that an earlier agent handed over.
    pub fn finished(starter: Peer, status: Status, result: Vec<u8>) -> Arc<Self> {
        let progress = Progress { status, result: Some(result.into()), ..Progress::default() }.into();
        Arc::new(Self { starter, is_tied: false, turn: Mutex::default(), progress, changed: Condvar::new() })
    }

    fn supervise(&self, assignment: &Assignment, ours: &UnixStream, theirs: UnixStream) -> io::Result<()> {
        // This is the same program even after an upgrade has replaced its file.
        let mut child = process::Command::new("/proc/self/exe")
            .arg0("sampler")
            .args(["agent", &format!("--{}", worker::OPTION)])
            .env_clear()
            .current_dir("/")
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .spawn()?;
        let outcome = wire::send(ours, assignment, &[]).and_then(|()| self.listen(ours));
        let _ = child.kill();
        child.wait().and(outcome)
    }

    /// Returns at the worker's last report.
    fn listen(&self, worker: &UnixStream) -> io::Result<()> {
        let mut reports = BufReader::new(worker);
        while !self.progress().status.state.is_final() {
            let report = wire::receive(&mut reports)?;
            let recording = match report {
                Report::Recording { bytes: bytes @ ..=limits::KEPT_BYTES_FOR_EACH_USER, .. } => {
                    Some(Arc::new(wire::read_payload(&mut reports, bytes)?))
                }
                _ => None,
            };
            self.update(|Progress { status, result, answer, .. }| match report {
                Report::Started { notes } => (status.state, status.notes) = (State::Running, notes),
                Report::Progress { seconds, samples } => (status.seconds, status.samples) = (seconds, samples),
                Report::Done(command) => {
                    *answer = Some(None);
                    status.state = match command {
                        Command::Pause => State::Paused,
                        Command::Resume => State::Running,
                        _ => status.state,
                    };
                }
                Report::Ended(ending) => (status.state, status.ended_by) = (State::Processing, Some(ending)),
                Report::Recording { is_last: false, .. } => *answer = Some(recording),
                Report::Recording { is_last: true, .. } => (status.state, *result) = (State::Finished, recording),
                Report::Failed(refusal) => status.fail(refusal),
            });
        }
        Ok(())
    }

    pub fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn update(&self, change: impl FnOnce(&mut Progress)) {
        change(&mut self.progress());
        self.changed.notify_all();
    }

    /// Fails if the run does. The worker's silence is bounded, so the wait is too.
    fn wait_until(&self, is_there: impl Fn(&Progress) -> bool) -> Result<MutexGuard<'_, Progress>, Refusal> {
        let progress =
            self.changed.wait_while(self.progress(), |progress| progress.has_worker() && !is_there(progress));
        let progress = progress.unwrap_or_else(PoisonError::into_inner);
        progress.status.failure.clone().map_or(Ok(progress), Err)
    }

    pub fn wait_for_start(&self) -> Result<Status, Refusal> {
        let has_started = |progress: &Progress| !matches!(progress.status.state, State::Starting | State::Failed);
        Ok(self.wait_until(has_started)?.status.clone())
    }

    /// The worker's answer, or `None` if the run ended first.
    pub fn command(&self, command: Command) -> Result<Option<Option<Recording>>, Refusal> {
        let _turn = self.turn.lock().unwrap_or_else(PoisonError::into_inner);
        if !self.wait_for_start()?.state.is_recording() {
            return Ok(None);
        }
        let worker = self.progress().worker.clone();
        // If the worker has just gone, the wait says why.
        let _ = worker.map(|worker| wire::send(&*worker, &command, &[]));
        // A recording that was asked for may still come after the end.
        let is_too_late = |state| state == State::Processing && !matches!(command, Command::Read | Command::Cut);
        let mut progress =
            self.wait_until(|progress| progress.answer.is_some() || is_too_late(progress.status.state))?;
        Ok(progress.answer.take())
    }

    /// Waits for the end of a run that no longer records.
    pub fn result(&self) -> Result<Recording, Refusal> {
        let result = self.wait_until(|_| false)?.result.clone();
        result.ok_or_else(|| Code::Failed.because("the run gave no recording; please report this"))
    }

    /// Whether a caller who is connected has yet to fetch its result.
    pub fn is_awaited(&self) -> bool {
        self.is_tied && !self.progress().is_fetched
    }

    /// Ends the worker, with no result.
    pub fn abandon(&self) {
        let _ = self.progress().worker.as_ref().map(|worker| worker.shutdown(Shutdown::Both));
    }
}

impl Status {
    fn fail(&mut self, refusal: Refusal) {
        (self.state, self.failure) = (State::Failed, Some(refusal));
    }
}

fn explain(error: &io::Error) -> Refusal {
    Code::Failed.because(match error.kind() {
        ErrorKind::WouldBlock => format!(
            "the agent's recorder did not answer for {} s; see whether a file system of the target's hangs",
            LONGEST_SILENCE.as_secs()
        ),
        _ => format!("the agent's recorder ended early ({error}); see the agent's log, and try again"),
    })
}
