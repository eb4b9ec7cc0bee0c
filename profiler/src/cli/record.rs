//! `sampler record`.

use std::ffi::OsString;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use sampler_profile::Split;
use sampler_system::files::Caller;
use sampler_system::ids::Pid;

use super::command::{Inheritance, Launch, exit_code};
use super::cutter::Cutter;
use super::effects::{self, Output};
use super::every::Every;
use super::loading::when_loaded;
use super::outputs::Outputs;
use super::session::Session;
use super::watch::Watch;
use super::{Failure, every, outputs, setup, values, view};
use crate::ui::{Messages, Progress};

#[derive(clap::Args)]
#[group(skip)]
pub struct Arguments {
    #[command(flatten)]
    setup: setup::Arguments,
    /// Start this, and record it from its first instruction
    #[arg(last = true, help_heading = "Target", group = "target", value_name = "COMMAND")]
    command: Vec<OsString>,
    /// Under sudo, run COMMAND as root and not as the calling user
    #[arg(long, help_heading = "Target", conflicts_with_all = ["pid", "cgroup", "all"])]
    as_root: bool,

    /// Stop after this long: 60, 1.5, 500ms, 2m [default: when the target ends, or at Ctrl-C]
    #[arg(short, long, help_heading = "Sampling", value_name = "T", allow_negative_numbers = true, value_parser = values::duration)]
    duration: Option<Duration>,
    /// Print only warnings and errors
    #[arg(short, long, help_heading = "Output")]
    quiet: bool,
    #[command(flatten)]
    outputs: outputs::Arguments,
    #[command(flatten)]
    every: every::Arguments,
    #[command(flatten)]
    view: view::Arguments,
}

pub fn run(arguments: Arguments) -> Result<ExitCode, Failure> {
    let messages = Messages { quiet: arguments.quiet };
    let mut wanted_outputs = if arguments.every.is_given() { Vec::new() } else { arguments.outputs.named()? };
    let launch = Some(arguments.command).filter(|words| !words.is_empty()).map(Launch::find).transpose()?;
    setup::check_as_root(arguments.as_root)?;
    let (mut given, options) = (arguments.view.given(), arguments.view.into_options()?);
    let mut setup = arguments.setup.prepare(launch.as_ref(), messages)?;
    view::check_shown(&options, &setup.events())?;
    let every = arguments.every.check(&arguments.outputs, &setup, messages)?;
    if wanted_outputs.is_empty() && every.is_none() {
        wanted_outputs = arguments.outputs.defaults_for(&setup.subject, launch.is_none());
    }
    let mut shown: Vec<_> = Output::recorded(wanted_outputs.iter().map(|&(_, format)| format)).collect();
    shown.extend(every.iter().flat_map(Every::outputs));
    shown.extend((!messages.quiet).then_some(if every.is_some() { Output::SummaryOfWindows } else { Output::Summary }));
    given.extend(setup.given());
    effects::check(&given, &shown, messages)?;
    Session::check_access(&setup)?;
    let caller = Caller::from_environment();
    let outputs = Outputs::open(wanted_outputs, caller.as_ref())?.keeping_everything();

    let limits = sampler_system::limits::raise()?;
    let mut watch = Watch::new(&[])?;
    watch.add_target(&setup.options.target)?;
    let launch = launch.map(|launch| launch.for_mode(setup.options.mode));
    let description = setup.options.description.clone();
    setup.keep_timeline(every.as_ref().map_or(outputs.need_timeline(), Every::needs_timeline));
    let mut cutter = every.map(|every| every.start(&setup, caller.as_ref(), options.clone(), messages)).transpose()?;
    let mut recorder = Session::start(setup, arguments.duration)?;
    recorder.notes().iter().for_each(|note| messages.note(note));
    messages.status(format_args!("Recording {description}"));
    let inheritance = Inheritance { signal_mask: watch.earlier_signal_mask, limits };
    let user = caller.filter(|_| !arguments.as_root);
    let child = launch.map(|launch| launch.spawn(user, inheritance, outputs.use_standard_output())).transpose()?;
    if let Some(child) = &child {
        when_loaded(Pid(child.id()), || recorder.command_started());
        watch.add_process(Pid(child.id()))?;
    }

    // A bar would draw over a command's own output.
    let progress = Progress::new(arguments.duration, !arguments.quiet && child.is_none());
    let stopped = record_until_stopped(&mut recorder, &mut watch, arguments.duration, cutter.as_mut(), progress);
    let is_whole_command = child.is_some() && matches!(stopped, Ok(true));
    let mut last = recorder.finish();
    match (stopped, &mut last) {
        (Err(error), Ok(profile)) => profile.mark_cut_short(error),
        (Err(error), Err(_)) => messages.warn(format_args!("the recording was cut short: {error:#}")),
        (Ok(true), _) if child.is_none() => messages.note("the target has ended"),
        (Ok(_), _) => {}
    }
    let written = if let Some(cutter) = cutter {
        cutter.finish(last, messages).map_err(Failure::from)
    } else {
        let mut profile = last?;
        profile.run.is_whole_command = is_whole_command;
        let split = Split::new(&profile, &options);
        let view = split.view(&options);
        // The summary may be held up by a slow terminal, so the files come first.
        let written = outputs.write(&view, messages);
        messages.summary(&view);
        written
    };
    let Some(mut child) = child else { return written.map(|()| ExitCode::SUCCESS) };
    watch.wait_for_command(Pid(child.id()));
    let status = child.wait().context("cannot wait for the command")?;
    written.map(|()| exit_code(status))
}

/// Says whether it was the end of the targets that stopped it.
pub fn record_until_stopped(
    recorder: &mut Session,
    watch: &mut Watch,
    duration: Option<Duration>,
    mut cutter: Option<&mut Cutter>,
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
        let until_cut = cutter.as_mut().map_or(Ok(Duration::MAX), |cutter| cutter.cut_if_due(recorder))?;
        recorder.work(&watch.descriptors(), left.min(until_cut))?;
    }
}
