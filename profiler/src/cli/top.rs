//! `sampler top`. One thread records, one symbolizes, and one draws, so none waits for another.

use std::io::{IsTerminal, PipeReader, pipe, stdin, stdout};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::mpsc::{Sender, channel};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::sys::signal::Signal;
use sampler_formats::Format;
use sampler_profile::Split;
use sampler_profile::view::View;
use sampler_record::symbolizing::SymbolizerThread;
use sampler_system::files::Caller;
use sampler_system::readiness::is_readable;

use super::effects::{self, Output};
use super::fresh_names::fresh_files;
use super::outputs::Outputs;
use super::session::Session;
use super::watch::Watch;
use super::{Failure, outputs, setup, values, view};
use crate::ui::Messages;
use crate::ui::top::{Screen, Update, interact};

/// These would end the process with the terminal still taken over.
const OTHER_FATAL_SIGNALS: [Signal; 4] = [Signal::SIGQUIT, Signal::SIGUSR1, Signal::SIGUSR2, Signal::SIGALRM];
const FIRST_REFRESH: Duration = Duration::from_millis(300);

#[derive(clap::Args)]
#[group(skip)]
#[command(after_help = "Key `w` writes each --output, or a new .pb.gz. Each --output is also written at the end.")]
pub struct Arguments {
    #[command(flatten)]
    setup: setup::Arguments,
    /// The time between two updates of the table
    #[arg(long, help_heading = "View", value_name = "T", default_value = "1s", value_parser = values::duration)]
    refresh: Duration,
    #[command(flatten)]
    outputs: outputs::Arguments,
    #[command(flatten)]
    view: view::Arguments,
}

pub fn run(arguments: Arguments) -> Result<ExitCode, Failure> {
    let messages = Messages { quiet: false };
    let mut given = arguments.view.given();
    let (wanted, options) = (arguments.outputs.named()?, arguments.view.into_options()?);
    let setup = arguments.setup.prepare(None, messages)?;
    view::check_shown(&options, &setup.events())?;
    if wanted.is_empty() && arguments.outputs.format.is_some() {
        return Err(Failure::usage("--format does nothing in the live table; leave it out, or give --output too"));
    }
    // With no output named, `w` writes a recording.
    let formats = wanted.iter().map(|&(_, format)| format).chain(wanted.is_empty().then_some(Format::PPROF));
    given.extend(setup.given());
    effects::check(
        &given,
        &[Output::Screen].into_iter().chain(Output::recorded(formats)).collect::<Vec<_>>(),
        messages,
    )?;
    if !stdin().is_terminal() || !stdout().is_terminal() {
        return Err(Failure::usage("top needs a terminal; for a file or a pipe, use `sampler record`"));
    }
    Session::check_access(&setup)?;
    let caller = Caller::from_environment();
    let outputs = Outputs::open(wanted.clone(), caller.as_ref())?.keeping_everything();
    if outputs.use_standard_output() {
        return Err(Failure::usage("top draws on standard output; give --output a file"));
    }
    sampler_system::limits::raise()?;
    let mut watch = Watch::new(&OTHER_FATAL_SIGNALS)?;
    watch.add_target(&setup.options.target)?;

    // These start first, so as not to inherit the recorder's priority.
    let (updates, inbox) = channel();
    let symbolizer = SymbolizerThread::start(1, updates.clone(), |updates, profile| {
        _ = updates.send(Update::Profile(Box::new(profile)))
    })?;
    let (user_quit, still_there) = pipe().context("cannot make a pipe")?;
    let (give_screen, take_screen) = channel();
    let (shown_options, subject) = (options.clone(), setup.subject.clone());
    let draw = move || {
        let _held_until_the_end = still_there;
        let save = |view: &View<'_>| {
            save(view, &wanted, &subject, caller.as_ref()).unwrap_or_else(|failure| failure.to_string())
        };
        take_screen.recv().into_iter().for_each(|screen| interact(&screen, &inbox, shown_options.clone(), &save));
    };
    thread::Builder::new().spawn(draw).context("cannot start a thread")?;

    let mut recorder = Session::start(setup, None)?;
    recorder.notes().iter().for_each(|note| messages.note(note));
    let (screen, restorer) = Screen::take_over().context("cannot take over the terminal")?;
    let _ = give_screen.send(screen);
    let outcome = feed(&mut recorder, &mut watch, &symbolizer, &updates, &user_quit, arguments.refresh);
    drop(restorer);
    if !outputs.is_empty() {
        let profile = recorder.finish()?;
        outputs.write(&Split::new(profile, &options).view(&options), messages)?;
    }
    Ok(outcome.map(|()| ExitCode::SUCCESS)?)
}

fn save(
    view: &View<'_>,
    wanted: &[(PathBuf, Format)],
    subject: &str,
    caller: Option<&Caller>,
) -> Result<String, Failure> {
    let wanted = if wanted.is_empty() { fresh_files(subject, &[Format::PPROF]) } else { wanted.to_vec() };
    let paths: Vec<_> = wanted.iter().map(|(path, _)| path.display().to_string()).collect();
    Outputs::open(wanted, caller)?.keeping_everything().write(view, Messages { quiet: true })?;
    Ok(format!("Wrote {}", paths.join(", ")))
}

/// Records until the user quits or a signal comes. After the targets end, the last table stays.
fn feed(
    recorder: &mut Session,
    watch: &mut Watch,
    symbolizer: &SymbolizerThread<Sender<Update>>,
    updates: &Sender<Update>,
    user_quit: &PipeReader,
    refresh: Duration,
) -> Result<()> {
    let (mut next_refresh, mut is_final) = (Instant::now() + FIRST_REFRESH.min(refresh), false);
    while !is_readable(user_quit) && !watch.was_signalled() {
        let has_ended = watch.have_processes_ended();
        let descriptors = [watch.descriptors(), vec![user_quit.as_fd()]].concat();
        recorder.work(&descriptors, refresh)?;
        if is_final || Instant::now() < next_refresh {
            continue;
        }
        if !symbolizer.offer(|| recorder.snapshot().map(Some))? {
            continue;
        }
        (next_refresh, is_final) = (Instant::now() + refresh, has_ended);
        if has_ended {
            let _ = updates.send(Update::TargetEnded);
        }
    }
    Ok(())
}
