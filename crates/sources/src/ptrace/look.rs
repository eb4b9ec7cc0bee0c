//! One look at one thread: is it on a CPU, waiting for one, or blocked, and where?
//!
//! A wait is taken to last from the look that first finds it to the look that finds it over, which is right on average.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use bytemuck::Zeroable;
use sampler_profile::WaitKind;
use sampler_record::health::Truncation;
use sampler_record::processes::name_from;
use sampler_record::source::{Cause, PythonEnd, Wait};
use sampler_system::clock::now_ns;
use sampler_system::ids::{Pid, Tid};
use sampler_system::procfs::{self, Stat, Status};
use sampler_walker::cpu::UserContext;

use super::cpu_time::{Pace, Schedule};
use super::hold::{Failure, Hold, lost_privilege_warning};
use super::process::Process;
use super::python::{CodeSender, Frames};
use super::snapshot::Snapshot;
use super::wait_kinds;
use crate::cpu::blocked_registers;
use crate::relay::{Capture, Queue, Report, locked};

/// A brief wait may end while it is copied, and the next one then stands for it.
const ATTEMPTS: usize = 4;
/// A thread that is just ending is refused too, but not this often in a row.
const REFUSALS_TO_TELL: u32 = 8;

#[derive(Clone, Copy)]
pub struct Settings {
    pub period_ns: u64,
    pub samples_cpu: bool,
    pub samples_waits: bool,
    /// Whether the mappings of a process matter while none of its threads runs.
    pub follows_blocked: bool,
    pub max_depth: u32,
}

pub struct Look<'a> {
    pub settings: Settings,
    pub queue: &'a Queue,
    /// When this round of looks began.
    pub time_ns: u64,
    pub buffer: &'a mut [u8],
}

#[derive(PartialEq, Eq)]
pub enum Outcome {
    Lives,
    CalledExec,
    Ended,
    /// See [`Failure::Died`].
    Died,
}

/// What was copied while the thread did not run.
struct Copied {
    context: UserContext,
    snapshot: Snapshot,
    python: Option<Frames>,
}

pub struct Thread {
    pub pid: Pid,
    tid: Tid,
    /// In its own PID namespace.
    own_id: u32,
    process: Arc<Mutex<Process>>,
    folder: PathBuf,
    schedstat: File,
    name: [u8; 16],
    /// It is still blocked for as long as it has had just so many turns on a CPU.
    blocked_after: Option<u64>,
    is_in_wait: bool,
    pace: Pace,
    thread_pointer: u64,
    /// That of the call which we last interrupted, and which `restart_syscall` goes on with.
    interrupted_wait: Option<WaitKind>,
    refusals: u32,
}

impl Thread {
    /// `None` if it has ended. The CPU time of one that `is_new` is yet to be sampled.
    pub fn open(pid: Pid, tid: Tid, process: Arc<Mutex<Process>>, is_new: bool) -> Option<Self> {
        let folder = PathBuf::from(format!("/proc/{pid}/task/{tid}"));
        let stat = Stat::at(&folder).filter(|stat| !stat.has_ended())?;
        let mut thread = Self {
            pid,
            tid,
            own_id: Status::at(&folder).ok()?.last_number("NSpid").unwrap_or(tid.0),
            process,
            schedstat: File::open(folder.join("schedstat")).ok()?,
            folder,
            name: name_from(stat.name()),
            blocked_after: None,
            is_in_wait: false,
            pace: Pace::new(now_ns(), 0),
            thread_pointer: 0,
            interrupted_wait: None,
            refusals: 0,
        };
        if !is_new {
            thread.pace.sampled_ns = thread.schedule()?.ran_ns;
        }
        Some(thread)
    }

    fn schedule(&self) -> Option<Schedule> {
        Schedule::read(&self.schedstat)
    }

    /// For a pause, in which its CPU time calls for no samples.
    pub fn pass_over(&mut self) {
        self.pace.sampled_ns = self.schedule().map_or(self.pace.sampled_ns, |schedule| schedule.ran_ns);
    }

    pub fn look(&mut self, look: &mut Look<'_>, before_sleep: impl FnOnce()) -> Outcome {
        self.pace.note_look(look.time_ns);
        let schedule = self.schedule();
        if schedule.is_some() && schedule.map(|schedule| schedule.turns) == self.blocked_after {
            return Outcome::Lives;
        }
        if std::mem::take(&mut self.is_in_wait) {
            look.queue.add(Report::WaitEnded(self.tid, look.time_ns));
        }
        self.blocked_after = None;
        let Some(mut schedule) = schedule else { return Outcome::Ended };
        for attempt in 0..ATTEMPTS {
            let text = match fs::read_to_string(self.folder.join("syscall")) {
                Ok(text) => text,
                Err(error) if error.kind() == ErrorKind::PermissionDenied => return self.refused(look),
                Err(_) => return Outcome::Ended,
            };
            if text.starts_with("running") && attempt == 0 {
                return self.look_at_running(look, schedule, before_sleep);
            }
            if let Some(outcome) = self.look_at_blocked(look, schedule, &text) {
                return outcome;
            }
            let Some(later) = self.schedule() else { return Outcome::Ended };
            schedule = later;
        }
        self.begin_wait(look, look.time_ns);
        Outcome::Lives
    }

    /// `None` if it did not stay where `text` has it: in a call with its arguments, or not, at a stack pointer and an
    /// instruction.
    fn look_at_blocked(&mut self, look: &mut Look<'_>, schedule: Schedule, text: &str) -> Option<Outcome> {
        let (number, rest) = text.split_once(' ')?;
        let values = rest.split_whitespace().map(|value| u64::from_str_radix(value.strip_prefix("0x")?, 16).ok());
        let values: Vec<_> = values.collect::<Option<_>>()?;
        let (arguments, &[sp, ip]) = values.split_last_chunk()?;
        // A thread that has ended has no stack pointer.
        if !look.settings.follows_blocked && sp != 0 {
            self.blocked_after = Some(schedule.turns);
            return Some(Outcome::Lives);
        }
        let registers = blocked_registers(arguments.try_into().ok(), sp, ip);
        let context =
            UserContext { registers, thread_pointer: self.thread_pointer, is_64_bit: 1, ..UserContext::zeroed() };
        let was_settled = locked(&self.process).is_settled();
        let copied = look.settings.samples_waits.then(|| self.copy(look, context));
        if copied.is_some() && self.schedule()?.turns != schedule.turns {
            return None;
        }
        let capture = copied.map(|copied| self.finish(look, copied));
        let (stat, outcome) = self.refresh(look);
        let Some(stat) = stat else { return Some(outcome) };
        self.blocked_after = Some(schedule.turns);
        if let Some(capture) = capture {
            let kind = match number.parse().ok()? {
                nix::libc::SYS_restart_syscall => self.interrupted_wait,
                number => arguments.first().and_then(|&first| wait_kinds::of_call(&self.folder, number, first)),
            };
            let kind = kind.unwrap_or(if stat.state() == 'D' { WaitKind::Disk } else { WaitKind::Other });
            // Python's frames can be read once the recorder has found the interpreter, so it is then copied again.
            if !was_settled || !locked(&self.process).is_settled() {
                self.blocked_after = None;
            }
            self.add_wait(look, capture, look.time_ns, kind);
        }
        Some(outcome)
    }

    fn look_at_running(&mut self, look: &mut Look<'_>, before: Schedule, before_sleep: impl FnOnce()) -> Outcome {
        let Settings { period_ns, samples_cpu, samples_waits, .. } = look.settings;
        if !(samples_cpu || samples_waits) || locked(&self.process).is_young_fork() {
            return self.refresh(look).1;
        }
        let hold = match Hold::take(self.tid, before_sleep) {
            Ok(hold) => hold,
            Err(Failure::Refused) => return self.refused(look),
            Err(Failure::Gone) => return Outcome::Ended,
            Err(Failure::Died) => return Outcome::Died,
        };
        let (registers, stopped_ns) = (hold.registers, now_ns());
        let (after, copied) = (self.schedule(), self.copy(look, registers.context()));
        match hold.release() {
            Ok(false) => {}
            Ok(true) => look.queue.add(Report::Warning(lost_privilege_warning(self.pid))),
            Err(_) => return Outcome::Died,
        }
        (self.thread_pointer, self.refusals) = (copied.context.thread_pointer, 0);
        let capture = self.finish(look, copied);
        let (stat, outcome) = self.refresh(look);
        let (Some(after), Some(_)) = (after, stat) else { return outcome };
        let wait_kind = registers.call().and_then(|(number, first)| wait_kinds::of_call(&self.folder, number, first));
        self.interrupted_wait = wait_kind.filter(|_| registers.was_blocking()).or(self.interrupted_wait);
        // Our own thread may have taken its CPU, so only a wait that began before the round counts.
        let was_queued = after.queued_ns - before.queued_ns > stopped_ns - look.time_ns;
        // One that has just gone to sleep, or has just been woken, was not running there at the look.
        let is_woken = wait_kind.is_some() && after.turns != before.turns;
        let count = match (was_queued, registers.call()) {
            _ if !samples_cpu || registers.was_blocking() || is_woken => 0,
            (false, _) => self.pace.take_samples(period_ns, after.ran_ns, 1),
            // Where its turn ran out is a fair sample of that turn. A system call may have caused the switch.
            (true, None) => self.pace.take_samples(period_ns, after.ran_ns, 0),
            (true, Some(_)) => 0,
        };
        let wait_from_ns = look.time_ns + if was_queued { 0 } else { period_ns };
        if samples_waits && wait_from_ns < stopped_ns {
            self.add_wait(
                look,
                capture.clone(),
                wait_from_ns,
                wait_kind.filter(|_| was_queued).unwrap_or(WaitKind::Cpu),
            );
        }
        look.queue.add(Report::Sample(Capture { count, thread_name: self.name, ..capture }.into()));
        outcome
    }

    fn copy(&mut self, look: &mut Look<'_>, mut context: UserContext) -> Copied {
        let image = &mut locked(&self.process).image;
        let interpreter = *locked(&image.interpreter);
        let mut snapshot = Snapshot::take((self.pid, self.tid), &mut context, image.layout[2], look.buffer);
        let python = interpreter.map(|interpreter| {
            if context.thread_pointer == 0 {
                let found =
                    image.states.descriptor_of(self.own_id, context.registers.sp(), &interpreter, &mut snapshot);
                (context.thread_pointer, self.thread_pointer) = (found.unwrap_or(0), found.unwrap_or(0));
            }
            let search = image.states.find(&context, &interpreter, &mut snapshot);
            let sender = CodeSender { pid: self.pid, sent: &mut image.sent_code, queue: look.queue };
            Frames::copy(interpreter, search, &context, &mut snapshot, look.settings.max_depth, sender)
        });
        Copied { context, snapshot, python }
    }

    /// Gives its state, unless what was copied before may not fit the mappings that the recorder now has.
    fn refresh(&mut self, look: &Look<'_>) -> (Option<Stat>, Outcome) {
        let refreshed = locked(&self.process).refresh(&self.folder, look.queue);
        let Some((stat, is_same)) = refreshed.filter(|(stat, _)| !stat.has_ended()) else {
            return (None, Outcome::Ended);
        };
        self.name = name_from(stat.name());
        if !is_same {
            self.thread_pointer = 0;
            return (None, Outcome::CalledExec);
        }
        (Some(stat), Outcome::Lives)
    }

    fn refused(&mut self, look: &Look<'_>) -> Outcome {
        self.refusals += 1;
        if self.refusals == REFUSALS_TO_TELL {
            look.queue.add(Report::Warning(crate::left_out_warning(&procfs::name(self.pid))));
        }
        self.refresh(look).1
    }

    /// As one sample of the clock.
    fn finish(&self, look: &Look<'_>, Copied { context, mut snapshot, python }: Copied) -> Capture {
        let sent = &mut locked(&self.process).image.sent_code;
        let sender = CodeSender { pid: self.pid, sent, queue: look.queue };
        let walked = python.as_ref().map(|frames| frames.finish(&mut snapshot, look.settings.max_depth, sender));
        let (entries, python_end) = walked.unwrap_or((Vec::new(), PythonEnd::Absent));
        Capture {
            cause: Cause::Event { index: 0, weight: look.settings.period_ns, ip: 0 },
            count: 1,
            pid: self.pid,
            tid: self.tid,
            time_ns: look.time_ns,
            thread_name: self.name,
            kernel: Vec::new(),
            registers: if context.is_64_bit == 0 { Err(Truncation::Not64Bit) } else { Ok(context.registers) },
            stack: snapshot.stack,
            python: entries,
            python_end,
            python_activity: python.map(|frames| frames.activity).unwrap_or_default(),
            wait_kind: None,
        }
    }

    fn add_wait(&mut self, look: &Look<'_>, capture: Capture, start_ns: u64, kind: WaitKind) {
        self.begin_wait(look, start_ns);
        let capture = Capture {
            cause: Cause::Wait { start_ns },
            time_ns: start_ns,
            wait_kind: Some(kind),
            thread_name: self.name,
            ..capture
        };
        look.queue.add(Report::Sample(capture.into()));
    }

    fn begin_wait(&mut self, look: &Look<'_>, start_ns: u64) {
        if look.settings.samples_waits {
            self.is_in_wait = true;
            let (pid, tid, thread_name) = (self.pid, self.tid, self.name);
            look.queue.add(Report::WaitBegan(Wait {
                pid,
                tid,
                thread_name,
                start_ns,
                end_ns: 0,
                stride: 1,
                throttled_ns: 0,
            }));
        }
    }
}
