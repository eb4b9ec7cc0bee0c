//! `sampler record`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::value_parser;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use sampler_ebpf::config::MAX_DEPTH;

use super::caller::Caller;
use super::command::{Inheritance, Launch, exit_code};
use super::outputs::Outputs;
use super::watch::Watch;
use super::{Failure, outputs, sampling, values, view};
use crate::ids::Pid;
use crate::profile::Tag;
use crate::profile::view::View;
use crate::record::{Recorder, Settings, Target, events_of, process_of, procfs};
use crate::symbols::Search;
use crate::ui::{Messages, Progress};

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Target", group(clap::ArgGroup::new("target")))]
pub struct Arguments {
    /// These processes, all their threads, and their descendants
    #[arg(short, long, group = "target", value_name = "N[,N]", value_delimiter = ',', allow_negative_numbers = true, value_parser = value_parser!(u32).range(1..=i64::from(i32::MAX)))]
    pid: Vec<u32>,
    /// A cgroup and all below it
    #[arg(long, group = "target", value_name = "PATH")]
    cgroup: Option<PathBuf>,
    /// Every process on the host
    #[arg(long, group = "target")]
    all: bool,
    /// Start this, and record it from its first instruction
    #[arg(last = true, group = "target", value_name = "COMMAND")]
    command: Vec<OsString>,
    /// Leave out descendants
    #[arg(long, conflicts_with_all = ["cgroup", "all"])]
    no_inherit: bool,
    /// Under sudo, run COMMAND as root and not as the calling user
    #[arg(long)]
    as_root: bool,

    /// Stop after this long: 60, 1.5, 500ms, 2m [default: when the target ends, or at Ctrl-C]
    #[arg(short, long, help_heading = "Sampling", value_name = "T", allow_negative_numbers = true, value_parser = values::duration)]
    duration: Option<Duration>,
    #[command(flatten)]
    sampling: sampling::Arguments,
    /// The most frames to walk, up to 2048
    #[arg(long, help_heading = "Sampling", value_name = "N", default_value_t = 1024, value_parser = value_parser!(u32).range(1..=i64::from(MAX_DEPTH)))]
    max_depth: u32,
    /// Open an event on each thread and not on each CPU, so that nothing else is interrupted
    #[arg(long, help_heading = "Sampling", conflicts_with_all = ["cgroup", "all"])]
    per_task: bool,

    /// Store this with the recording (repeatable)
    #[arg(long, help_heading = "Output", value_name = "KEY[=VALUE]", value_parser = Tag::parse)]
    tag: Vec<Tag>,
    /// Also look for debug files in this folder (repeatable)
    #[arg(long, help_heading = "Output", value_name = "DIR")]
    debug_dir: Vec<PathBuf>,
    /// Print only warnings and errors
    #[arg(short, long, help_heading = "Output")]
    quiet: bool,
    #[command(flatten)]
    outputs: outputs::Arguments,
    #[command(flatten)]
    view: view::Arguments,
}

pub fn run(mut arguments: Arguments) -> Result<ExitCode, Failure> {
    let messages = Messages { quiet: arguments.quiet };
    let mut wanted_outputs = arguments.outputs.named()?;
    let (target, launch) = target_of(&mut arguments, messages)?;
    let options = arguments.view.into_options()?;
    let search = Search::new(debug_folders(&arguments.debug_dir)?);
    let (subject, description) = describe(&target, launch.as_ref());
    if wanted_outputs.is_empty() {
        wanted_outputs.push(arguments.outputs.default_for(&subject, launch.is_none()));
    }
    let plan = arguments.sampling.plan()?;
    view::check_shown(&options, &events_of(&plan))?;
    Recorder::check_host()?;
    let caller = Caller::from_environment();
    let outputs = Outputs::open(wanted_outputs, caller.as_ref())?;

    let descriptor_limits = raise_descriptor_limit()?;
    let mut watch = Watch::new()?;
    if let Target::Processes(pids) = &target {
        pids.iter().try_for_each(|&pid| watch.add_process(pid))?;
    }
    let settings = Settings {
        target,
        with_descendants: !arguments.no_inherit,
        per_task: arguments.per_task,
        plan,
        max_depth: arguments.max_depth,
        keeps_timeline: outputs.need_timeline(),
    };
    let mut recorder = Recorder::start(settings)?;
    recorder.notes().iter().for_each(|note| messages.note(note));
    messages.status(format_args!("Recording {description}"));
    let inheritance = Inheritance { signal_mask: watch.earlier_signal_mask, descriptor_limits };
    let user = caller.filter(|_| !arguments.as_root);
    let child = launch.map(|launch| launch.spawn(user, inheritance, outputs.use_standard_output())).transpose()?;
    if let Some(child) = &child {
        recorder.command_started();
        watch.add_process(Pid(child.id()))?;
    }

    // A bar would draw over a command's own output.
    let progress = Progress::new(arguments.duration, !arguments.quiet && child.is_none());
    let stopped = record_until_stopped(&mut recorder, &mut watch, arguments.duration, progress);
    let mut profile = recorder.finish(&search)?;
    let run = &mut profile.run;
    (run.target, run.tags, run.is_whole_command) =
        (description, arguments.tag, child.is_some() && matches!(stopped, Ok(true)));
    run.command_line = std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
    let view = View::new(&profile, &options);
    stopped.map_or_else(
        |error| messages.warn(format_args!("the recording was cut short: {error:#}")),
        |ended| {
            if ended && child.is_none() {
                messages.note("the target has ended");
            }
        },
    );
    // The summary may be held up by a slow terminal, so the files come first.
    let written = outputs.write(&view, messages);
    messages.summary(&view);
    let Some(mut child) = child else { return written.map(|()| ExitCode::SUCCESS) };
    watch.wait_for_command(Pid(child.id()));
    let status = child.wait().context("cannot wait for the command")?;
    written.map(|()| exit_code(status))
}

fn target_of(arguments: &mut Arguments, messages: Messages) -> Result<(Target, Option<Launch>), Failure> {
    if !arguments.command.is_empty() {
        return Ok((Target::Command, Some(Launch::find(std::mem::take(&mut arguments.command))?)));
    }
    let mut pids = Vec::new();
    for &id in &arguments.pid {
        let pid = process_of(id)?;
        if pid.0 != id {
            messages.note(format_args!("{id} is a thread, so recording its process, {pid}"));
        }
        pids.push(pid);
    }
    match arguments.cgroup.take() {
        Some(path) => Ok((Target::Cgroup(path), None)),
        None if arguments.all => Ok((Target::All, None)),
        None if pids.is_empty() => Err(Failure::usage(
            "nothing to record; give --pid N, --cgroup PATH, --all or `-- COMMAND`, or see `sampler --help`",
        )),
        None => Ok((Target::Processes(pids), None)),
    }
}

/// A name for the default output, and a phrase for the user.
fn describe(target: &Target, launch: Option<&Launch>) -> (String, String) {
    let name_of = |pid| String::from_utf8_lossy(&procfs::name(pid)).into_owned();
    match (target, launch) {
        (_, Some(launch)) => (launch.name().to_string_lossy().into_owned(), launch.executable.display().to_string()),
        (Target::Processes(pids), _) => (
            name_of(pids[0]),
            pids.iter().map(|&pid| format!("pid {pid} ({})", name_of(pid))).collect::<Vec<_>>().join(", "),
        ),
        (Target::Cgroup(path), _) => {
            (path.file_name().unwrap_or_default().to_string_lossy().into_owned(), format!("cgroup {}", path.display()))
        }
        _ => ("all".to_owned(), "all processes".to_owned()),
    }
}

fn debug_folders(folders: &[PathBuf]) -> Result<Vec<PathBuf>, Failure> {
    let absolute = |folder: &PathBuf| {
        folder.canonicalize().ok().filter(|folder| folder.is_dir()).ok_or_else(|| {
            Failure::usage(format_args!(
                "--debug-dir {} is not a folder; give the folder that holds the debug files",
                folder.display()
            ))
        })
    };
    folders.iter().map(absolute).collect()
}

/// Each mapped file, and with `--per-task` each thread, takes a descriptor. Gives the old limits.
fn raise_descriptor_limit() -> Result<(u64, u64)> {
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    let _ = setrlimit(Resource::RLIMIT_NOFILE, hard, hard);
    Ok((soft, hard))
}

/// Says whether it was the end of the targets that stopped it.
fn record_until_stopped(
    recorder: &mut Recorder,
    watch: &mut Watch,
    duration: Option<Duration>,
    progress: Progress,
) -> Result<bool> {
    loop {
        let left = duration.map_or(Duration::MAX, |duration| duration.saturating_sub(recorder.elapsed()));
        if left.is_zero() || watch.was_signalled() {
            return Ok(false);
        }
        if watch.have_processes_ended() {
            return Ok(true);
        }
        progress.update(recorder.elapsed(), recorder.samples_so_far());
        recorder.work(&watch.descriptors(), left)?;
    }
}
