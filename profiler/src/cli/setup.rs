//! The options of every command that records, and what is to be recorded by them.

use std::path::PathBuf;

use anyhow::Result;
use clap::value_parser;
use sampler_profile::{Event, Tag};
use sampler_record::Mode;
use sampler_sources::events::Plan;
use sampler_sources::{Backend, DEFAULT_DEPTH, RecordOptions, Target, process_of};
use sampler_system::files::Caller;
use sampler_system::ids::Pid;
use sampler_system::privileges::can_load_programs;
use sampler_system::procfs;
use sampler_walker::MAX_DEPTH;

use super::command::Launch;
use super::{Failure, sampling, values};
use crate::agent::{Client, describe_process};
use crate::command_line;
use crate::ui::Messages;

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Target", group(clap::ArgGroup::new("target")))]
pub struct Arguments {
    /// These processes, all their threads, and their descendants
    #[arg(short, long, group = "target", value_name = "N[,N]", value_delimiter = ',', allow_negative_numbers = true, value_parser = value_parser!(u32).range(1..=i64::from(i32::MAX)))]
    pid: Vec<u32>,
    /// A cgroup and all below it
    #[arg(long, group = "target", value_name = "PATH", conflicts_with = "per_task")]
    cgroup: Option<PathBuf>,
    /// Every process that sampler can see
    #[arg(long, group = "target", conflicts_with = "per_task")]
    all: bool,
    /// Leave out descendants
    #[arg(long, conflicts_with_all = ["cgroup", "all"])]
    no_inherit: bool,
    #[command(flatten)]
    method: Method,
}

// The options that do not depend on the target.
#[derive(clap::Args)]
#[group(skip)]
pub struct Method {
    #[command(flatten)]
    pub sampling: sampling::Arguments,
    /// What takes the samples
    #[arg(long, help_heading = "Sampling", value_parser = values::choice::<Backend>(), default_value = "auto")]
    backend: Backend,
    /// The most native frames, and the most Python frames, to walk, up to 2048
    #[arg(long, help_heading = "Sampling", value_name = "N", default_value_t = DEFAULT_DEPTH, value_parser = value_parser!(u32).range(1..=i64::from(MAX_DEPTH)))]
    max_depth: u32,
    /// Open an event on each thread and not on each CPU, so that nothing else is interrupted
    #[arg(long, help_heading = "Sampling")]
    per_task: bool,

    /// Store this with the recording (repeatable)
    #[arg(long, help_heading = "Output", value_name = "KEY[=VALUE]", value_parser = Tag::parse)]
    tag: Vec<Tag>,
    /// Store the whole command line, and not only the program and its script or module
    #[arg(long, help_heading = "Output")]
    pub keep_arguments: bool,
    /// Also look for debug files in this folder (repeatable)
    #[arg(long, help_heading = "Output", value_name = "DIR")]
    debug_dir: Vec<PathBuf>,
}

/// What to record, checked against this machine.
pub struct Setup {
    pub options: RecordOptions,
    pub plan: Plan,
    pub debug_dirs: Vec<PathBuf>,
    /// For the names of default outputs.
    pub subject: String,
}

impl Setup {
    pub fn new(mut options: RecordOptions, debug_dirs: &[PathBuf]) -> Result<Self, Failure> {
        let debug_dirs = debug_folders(debug_dirs)?;
        // An agent that cannot be reached is reported, and not passed over.
        let note = options.settle_backend(|| !can_load_programs() && !matches!(Client::find(), Ok(None)));
        let mut plan = options.plan().map_err(|error| Failure::usage(format_args!("{error:#}")))?;
        plan.notes.splice(..0, note);
        Ok(Self { options, plan, debug_dirs, subject: String::new() })
    }

    pub fn events(&self) -> Vec<Event> {
        self.plan.events().of_profile()
    }

    /// `tag` if one was given, for [`super::effects::check`].
    pub fn given(&self) -> Option<&'static str> {
        (!self.options.tags.is_empty()).then_some("tag")
    }

    pub fn keep_timeline(&mut self, is_needed: bool) {
        self.options.keeps_timeline = is_needed;
    }
}

impl Arguments {
    pub fn prepare(&self, launch: Option<&Launch>, messages: Messages) -> Result<Setup, Failure> {
        let target = if launch.is_some() { Target::Command(Pid::own()) } else { self.running_target(messages)? };
        let (subject, description) = describe(&target, launch);
        let options = RecordOptions {
            with_descendants: !self.no_inherit,
            needs_python: launch.is_some_and(Launch::may_run_python),
            ..self.method.options(target, description)
        };
        Ok(Setup { subject, ..Setup::new(options, &self.method.debug_dir)? })
    }

    fn running_target(&self, messages: Messages) -> Result<Target, Failure> {
        let mut pids = Vec::new();
        for &id in &self.pid {
            let pid = process_of(id)?;
            if pid.0 != id {
                messages.note(format_args!("{id} is a thread, so recording its process, {pid}"));
            }
            pids.push(pid);
        }
        match &self.cgroup {
            Some(path) => Ok(Target::Cgroup(path.clone())),
            None if self.all => Ok(Target::All),
            None if pids.is_empty() => {
                Err(Failure::usage("nothing to record; give a target, such as --pid N, or see `sampler --help`"))
            }
            None => Ok(Target::Processes(pids)),
        }
    }
}

impl Method {
    /// For a command that this process is about to start.
    pub fn prepare(&self, launch: &Launch, description: String) -> Result<Setup, Failure> {
        let options = self.options(Target::Command(Pid::own()), description);
        Setup::new(RecordOptions { needs_python: launch.may_run_python(), ..options }, &self.debug_dir)
    }

    /// As `prepare`, but in wall mode, with no other event.
    pub fn prepare_for_waits(&self, description: String) -> Result<Setup, Failure> {
        let RecordOptions { target, max_depth, default_rate, description, .. } =
            self.options(Target::Command(Pid::own()), description);
        let backend = if self.backend == Backend::Perf { Backend::Auto } else { self.backend };
        let options = RecordOptions {
            backend,
            mode: Mode::Wall,
            max_depth,
            default_rate,
            description,
            ..RecordOptions::new(target)
        };
        Setup::new(options, &self.debug_dir)
    }

    pub fn options(&self, target: Target, description: String) -> RecordOptions {
        RecordOptions {
            description,
            backend: self.backend,
            tags: self.tag.clone(),
            command_line: command_line::own(self.keep_arguments),
            max_depth: self.max_depth,
            per_task: self.per_task,
            ..self.sampling.options(target)
        }
    }

    /// The first option in use that only the sampler can honour.
    pub fn sampler_option(&self) -> Option<&'static str> {
        let own = [
            ("--backend", self.backend != Backend::Auto),
            ("--max-depth", self.max_depth != DEFAULT_DEPTH),
            ("--per-task", self.per_task),
            ("--debug-dir", !self.debug_dir.is_empty()),
        ];
        self.sampling.usage().into_iter().chain(own).find_map(|(name, is_used)| is_used.then_some(name))
    }
}

pub fn check_as_root(is_given: bool) -> Result<(), Failure> {
    if is_given && !nix::unistd::geteuid().is_root() {
        return Err(Failure::usage("--as-root does nothing unless sampler is root itself; use sudo, or leave it out"));
    }
    Ok(())
}

/// A name for the default output, and a phrase for the user.
fn describe(target: &Target, launch: Option<&Launch>) -> (String, String) {
    match (target, launch) {
        (_, Some(launch)) => (launch.name().to_string_lossy().into_owned(), launch.executable.display().to_string()),
        (Target::Processes(pids), _) => (
            String::from_utf8_lossy(&procfs::name(pids[0])).into_owned(),
            pids.iter().map(|&pid| describe_process(pid.0, pid)).collect::<Vec<_>>().join(", "),
        ),
        (Target::Cgroup(path), _) => {
            (path.file_name().unwrap_or_default().to_string_lossy().into_owned(), format!("cgroup {}", path.display()))
        }
        _ => ("all".to_owned(), "all processes".to_owned()),
    }
}

pub fn debug_folders(folders: &[PathBuf]) -> Result<Vec<PathBuf>, Failure> {
    let absolute = |folder: &PathBuf| {
        // Under sudo its links are left in, to be followed with the caller's rights.
        let is_for_caller = Caller::from_environment().is_some();
        let found = if is_for_caller { std::path::absolute(folder) } else { folder.canonicalize() };
        found.ok().filter(|folder| folder.is_dir()).ok_or_else(|| {
            Failure::usage(format_args!(
                "--debug-dir {} is not a folder; give the folder that holds the debug files",
                folder.display()
            ))
        })
    };
    folders.iter().map(absolute).collect()
}
