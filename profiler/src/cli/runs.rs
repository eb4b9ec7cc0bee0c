//! `sampler runs`: runs that go on in the agent while no command waits for them.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use sampler_formats::text::printable;
use sampler_profile::Split;
use sampler_system::files::Caller;

use super::effects::{self, Output};
use super::outputs::Outputs;
use super::print::print;
use super::session::check_for_agent;
use super::{Failure, outputs, setup, values, view};
use crate::agent::protocol::{Request, StartRequest, Status};
use crate::agent::{Client, socket_path};
use crate::ui::Messages;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Arguments {
    #[command(subcommand)]
    action: Option<Action>,
    /// List the runs as JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Start a run, and print its id once samples are flowing
    #[command(mut_args = hide_what_the_agent_refuses)]
    Start {
        #[command(flatten)]
        setup: Box<setup::Arguments>,
        /// End it after this long [default: 600 s]
        #[arg(short, long, help_heading = "Sampling", value_name = "T", value_parser = values::duration)]
        duration: Option<Duration>,
    },
    /// Take no samples until it is resumed
    Pause(Known),
    /// Take samples again
    Resume(Known),
    /// End a run, and keep its result
    Stop(Known),
    /// Write a run's result, or what it has so far
    Fetch(Box<Fetch>),
    /// End a run, and drop its result
    Forget(Known),
}

#[derive(clap::Args)]
struct Known {
    /// The run's id, as `sampler runs start` printed it
    id: u64,
}

#[derive(clap::Args)]
struct Fetch {
    #[command(flatten)]
    run: Known,
    /// Print only warnings and errors
    #[arg(short, long, help_heading = "Output")]
    quiet: bool,
    #[command(flatten)]
    outputs: outputs::Arguments,
    #[command(flatten)]
    view: view::Arguments,
}

fn hide_what_the_agent_refuses(option: clap::Arg) -> clap::Arg {
    let is_refused = ["all", "cgroup", "debug_dir"].contains(&option.get_id().as_str());
    option.hide(is_refused)
}

pub fn run(arguments: Arguments) -> Result<ExitCode, Failure> {
    let mut agent = Client::find()?.with_context(|| {
        format!(
            "no agent listens on {}; have root start `sampler agent`, or set SAMPLER_SOCKET",
            socket_path().display()
        )
    })?;
    match arguments.action {
        None => list(&agent.list()?, arguments.json)?,
        Some(Action::Start { setup, duration }) => start(&mut agent, &setup, duration)?,
        Some(Action::Pause(Known { id })) => drop(agent.ask(&Request::Pause { run: id })?),
        Some(Action::Resume(Known { id })) => drop(agent.ask(&Request::Resume { run: id })?),
        Some(Action::Stop(Known { id })) => drop(agent.ask(&Request::Stop { run: id })?),
        Some(Action::Fetch(arguments)) => fetch(&mut agent, *arguments)?,
        Some(Action::Forget(Known { id })) => agent.forget(id)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn list(runs: &[Status], as_json: bool) -> Result<()> {
    let mut lines =
        vec![format!("{:<16}  {:<10}  {:>6}  {:>8}  {:>9}  target", "id", "state", "user", "seconds", "samples")];
    for Status { id, state, user, seconds, samples, description, tags, failure, .. } in runs {
        let more = tags.iter().map(|tag| format!(" #{tag}")).chain(failure.iter().map(|why| format!(": {why}")));
        let text = more.fold(description.clone(), |text, more| text + &more);
        lines.push(format!("{id:<16}  {state:<10}  {user:>6}  {seconds:>8.1}  {samples:>9}  {}", printable(&text)));
    }
    let text = if as_json { serde_json::to_string_pretty(runs)? } else { lines.join("\n") };
    print(|out| writeln!(out, "{text}"))
}

fn start(agent: &mut Client, setup: &setup::Arguments, duration: Option<Duration>) -> Result<(), Failure> {
    let messages = Messages { quiet: false };
    let setup = setup.prepare(None, messages)?;
    check_for_agent(&setup)?;
    let status = agent.start(StartRequest {
        max_duration: duration.map(|duration| duration.as_secs_f64()),
        ..StartRequest::from(&setup.options)
    })?;
    status.notes.iter().for_each(|note| messages.note(note));
    Ok(print(|out| writeln!(out, "{}", status.id)).with_context(|| format!("run {} has started", status.id))?)
}

fn fetch(agent: &mut Client, Fetch { run: Known { id }, quiet, outputs, view }: Fetch) -> Result<(), Failure> {
    let given = view.given();
    let (messages, options, mut wanted) = (Messages { quiet }, view.into_options()?, outputs.named()?);
    if wanted.is_empty() {
        wanted = outputs.defaults_for(&format!("run-{id}"), true);
    }
    let shown = Output::recorded(wanted.iter().map(|&(_, format)| format)).chain((!quiet).then_some(Output::Summary));
    effects::check(&given, &shown.collect::<Vec<_>>(), messages)?;
    let outputs = Outputs::open(wanted, Caller::from_environment().as_ref())?.keeping_everything();
    let profile = agent.profile(&Request::Fetch { run: id })?;
    view::check_shown(&options, &profile.events)?;
    let split = Split::new(&profile, &options);
    let view = split.view(&options);
    let written = outputs.write(&view, messages);
    messages.summary(&view);
    written
}
