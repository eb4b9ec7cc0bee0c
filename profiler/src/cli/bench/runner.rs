//! Runs one command at a time to its end, plainly or while recording it.

use std::collections::HashSet;
use std::io;
use std::os::unix::fs::fchown;
use std::time::{Duration, Instant};

use anyhow::Context;
use nix::sys::signal::Signal;
use rustix::process::{getpriority_process, setpriority_process};
use sampler_profile::filtered::of_threads;
use sampler_profile::{Profile, Thread};
use sampler_system::files::Caller;
use sampler_system::ids::Pid;
use sampler_system::readiness::wait_for_any;

use super::job::Job;
use super::side::Side;
use crate::cli::Failure;
use crate::cli::command::{Inheritance, Launch};
use crate::cli::loading::when_loaded;
use crate::cli::record::record_until_stopped;
use crate::cli::session::Session;
use crate::cli::setup::Setup;
use crate::cli::watch::Watch;
use crate::ui::{Messages, Progress};

/// As a shell reports Ctrl-C.
const INTERRUPTED: u8 = 130;

pub struct Runner {
    /// Who runs the commands, if it is not this process's own user.
    pub user: Option<Caller>,
    pub messages: Messages,
    watch: Watch,
    inheritance: Inheritance,
    said: HashSet<String>,
}

impl Runner {
    pub fn new(user: Option<Caller>, messages: Messages) -> Result<Self, Failure> {
        let limits = sampler_system::limits::raise()?;
        let watch = Watch::new(&[Signal::SIGQUIT])?;
        let inheritance = Inheritance { signal_mask: watch.earlier_signal_mask, limits };
        Ok(Self { user, messages, watch, inheritance, said: HashSet::new() })
    }

    /// Lets signals end this process again.
    pub fn finish(self) {
        let _ = self.inheritance.signal_mask.thread_set_mask();
    }

    pub fn warn_once(&mut self, warning: &str) {
        if self.said.insert(warning.to_owned()) {
            self.messages.warn(warning);
        }
    }

    /// Gives the time that it took.
    pub fn run(&mut self, launch: &Launch, variables: &[(&str, &str)], title: &str) -> Result<Duration, Failure> {
        let started = Instant::now();
        let job = self.start(launch, variables, title, || {})?;
        while !self.watch.have_processes_ended() {
            wait_for_any(self.watch.descriptors(), None).context("cannot wait for the command")?;
            self.check_signals(title)?;
        }
        let time = started.elapsed();
        self.judge(job, title).map(|()| time)
    }

    pub fn record(&mut self, side: &Side, setup: Setup, title: &str) -> Result<Profile, Failure> {
        let own_priority = getpriority_process(None);
        let launch = side.launch.for_mode(setup.options.mode);
        let mut recorder = Session::start(setup, None)?;
        let news = recorder.notes().iter().filter(|&note| self.said.insert(note.clone()));
        news.for_each(|note| self.messages.note(note));
        let job = self.start(&launch, &[], title, || recorder.command_started())?;
        if !record_until_stopped(&mut recorder, &mut self.watch, None, None, Progress::new(None, !self.messages.quiet))?
        {
            return Err(interrupted(title));
        }
        let mut profile = recorder.finish()?;
        // On a crowded machine the recorder keeps its priority, which the next command would inherit.
        let _ = own_priority.and_then(|priority| setpriority_process(None, priority));
        profile.run.is_whole_command = true;
        if side.is_in_shell() {
            profile = without_shell(profile, job.pid());
        }
        self.judge(job, title).map(|()| profile)
    }

    /// Calls `started` before it makes a thread, which a recorder would take for part of the command.
    fn start(
        &mut self,
        launch: &Launch,
        variables: &[(&str, &str)],
        title: &str,
        started: impl FnOnce(),
    ) -> Result<Job, Failure> {
        self.check_signals(title)?;
        let (output, input) = io::pipe().context("cannot make a pipe")?;
        if let Some(user) = &self.user {
            // Only a pipe's owner may open it anew, as `>/dev/stderr` does.
            let _ = fchown(&input, Some(user.user.as_raw()), Some(user.group.as_raw()));
        }
        let mut job = Job::new(launch.spawn_apart(self.user.clone(), self.inheritance, variables, input)?);
        when_loaded(job.pid(), started);
        job.collect(output).context("cannot start a thread")?;
        self.watch.add_process(job.pid())?;
        Ok(job)
    }

    fn check_signals(&mut self, title: &str) -> Result<(), Failure> {
        if self.watch.was_signalled() { Err(interrupted(title)) } else { Ok(()) }
    }

    fn judge(&mut self, mut job: Job, title: &str) -> Result<(), Failure> {
        let (status, left_some) = job.finish().context("cannot wait for the command")?;
        if left_some {
            self.warn_once(
                "the command left processes running, which were ended lest they slow the next run; have it wait for them",
            );
        }
        if status.success() {
            return Ok(());
        }
        let lines = job.last_lines();
        lines.iter().for_each(|line| Messages { quiet: false }.status(line));
        let output = if lines.is_empty() { "it printed nothing" } else { "its output is above" };
        Err(Failure::new(
            1,
            format_args!(
                "{title} failed ({status}), and {output}; mend the command, or end it with `|| true` in a shell"
            ),
        ))
    }
}

/// The shell only waits for the command, which would count twice in wall mode. A command of builtins has nothing else.
/// Its children are still the shell until their exec, after which they have another name.
fn without_shell(profile: Profile, pid: Pid) -> Profile {
    let is_named_as_shell = |thread: &Thread| thread.process_name == "sh";
    let programs = profile.threads.iter().filter(|thread| !is_named_as_shell(thread)).map(|thread| thread.pid);
    let shells: HashSet<_> = programs.chain([pid.0]).collect();
    let is_commands = |thread: &Thread| !is_named_as_shell(thread) || !shells.contains(&thread.pid);
    if profile.threads.iter().any(is_commands) { of_threads(&profile, is_commands) } else { profile }
}

fn interrupted(title: &str) -> Failure {
    Failure::new(INTERRUPTED, format_args!("interrupted at {title}, which is not kept"))
}
