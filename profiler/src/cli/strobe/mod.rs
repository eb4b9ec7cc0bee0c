//! `strobeclient`: the calls that PyTorch's `torch._strobelight` makes, and the lines that it reads.
//!
//! PyTorch reads standard error alone, by patterns that are not anchored, and takes the first match.
//! So the line that it wants comes before any text of the user's.

mod recorder;
mod results;

use std::process::ExitCode;
use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use clap::value_parser;
use sampler_profile::Profile;
use sampler_sources::events::Rate;

use self::results::Results;
use super::{Failure, values};
use crate::agent::Client;
use crate::agent::protocol::{Request, StartRequest};
use crate::ui::Messages;

const MESSAGES: Messages = Messages { quiet: false };
const STATUS_EVERY: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    call: Call,
}

#[derive(clap::Subcommand)]
#[command(rename_all = "camelCase")]
enum Call {
    /// Start a run, and return once samples are flowing
    Run(Start),
    /// Say whether a run goes on, and else where its report is
    GetRunStatus(Known),
    /// End a run, and write its files to $SAMPLER_OUTPUT_DIR
    StopRun(Known),
}

#[derive(clap::Args)]
struct Start {
    /// The process, after the inode of the PID namespace that numbers it
    #[arg(long, value_name = "[NSINODE:]PID", value_parser = process)]
    pid: (Option<u64>, u32),
    /// Python and native stacks are the one kind of profile
    #[arg(long, value_parser = ["pyperf"])]
    profiler: Option<String>,
    /// What to sample. Without a PMU, the CPU clock stands in for cycles
    #[arg(long, value_name = "E", default_value = "cycles")]
    event: String,
    /// Do not wait for the end of the run
    #[arg(long = "async")]
    is_async: bool,
    /// One sample every N events
    #[arg(long, value_name = "N", value_parser = values::interval)]
    sample_interval: Option<Rate>,
    /// End the run after this long [default: 600000]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    duration_ms: Option<u64>,
    /// Store these with the recording
    #[arg(long, value_name = "TAG[,TAG]", value_delimiter = ',', allow_hyphen_values = true)]
    sample_tags: Vec<String>,
}

#[derive(clap::Args)]
struct Known {
    /// The run's id, as `run` printed it
    #[arg(long, value_name = "N")]
    run_id: u64,
}

fn process(text: &str) -> Result<(Option<u64>, u32), &'static str> {
    let (namespace, pid) = text.split_once(':').map_or((None, text), |(namespace, pid)| (Some(namespace), pid));
    let namespace = namespace.map(str::parse).transpose().ok();
    namespace.zip(pid.parse().ok()).ok_or("give a pid, or NSINODE:PID as in 4026531836:1234")
}

pub fn run(arguments: Arguments) -> Result<ExitCode, Failure> {
    let results = Results::find()?;
    match arguments.call {
        Call::Run(start_request) => start(start_request, &results)?,
        Call::GetRunStatus(Known { run_id }) => tell_status(run_id, &results)?,
        Call::StopRun(Known { run_id }) => {
            let profile = match results.read(run_id)? {
                Some(profile) => profile,
                None => collect(&mut recorder::find(run_id)?, run_id, &results)?,
            };
            MESSAGES.status("INFO ::1: Success!");
            describe(&profile, run_id, &results);
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn start(call: Start, results: &Results) -> Result<(), Failure> {
    results.check()?;
    let mut start_request = StartRequest {
        pids: vec![call.pid.1],
        pid_namespace: call.pid.0,
        no_clients: true,
        // With no event named, cycles fall back to the clock.
        events: Some(call.event).into_iter().filter(|event| event != "cycles").collect(),
        max_duration: call.duration_ms.map(|milliseconds| milliseconds as f64 / 1e3),
        tags: call.sample_tags.into_iter().filter(|tag| !tag.is_empty()).collect(),
        command_line: crate::command_line::own(false),
        ..StartRequest::default()
    };
    start_request.set_rate(call.sample_interval);
    let mut recorder = recorder::find_or_start()?;
    // A duration above the agent's limit is shortened, since a shorter profile is more useful than an error.
    let longest = recorder.greeting.max_duration;
    let is_shortened = start_request.max_duration.take_if(|&mut seconds| seconds > longest).is_some();
    start_request.max_duration = start_request.max_duration.or(is_shortened.then_some(longest));
    let status = recorder.start(start_request)?;
    MESSAGES.status(format_args!("INFO Run Id: {}", status.id));
    status.notes.iter().for_each(|note| MESSAGES.note(note));
    if is_shortened {
        MESSAGES.warn(format_args!("the run ends after {longest} s, which is the agent's limit"));
    }
    if call.is_async {
        return Ok(());
    }
    while recorder.ask(&Request::Status { run: status.id })?.state.is_recording() {
        sleep(STATUS_EVERY);
    }
    tell_status(status.id, results)
}

/// Never says PREPARING or PROCESSING, after which PyTorch would sleep for ten seconds.
fn tell_status(id: u64, results: &Results) -> Result<(), Failure> {
    let profile = match results.read(id)? {
        Some(profile) => profile,
        None => {
            let mut recorder = recorder::find(id)?;
            if recorder.ask(&Request::Status { run: id })?.state.is_recording() {
                MESSAGES.status("INFO ::1: Profile run status: RUNNING");
                return Ok(());
            }
            collect(&mut recorder, id, results)?
        }
    };
    MESSAGES.status("INFO ::1: Profile run finished with SUCCESS");
    describe(&profile, id, results);
    Ok(())
}

/// The recorder keeps the result until the files are written.
fn collect(recorder: &mut Client, id: u64, results: &Results) -> Result<Profile, Failure> {
    let profile = recorder.stop_and_fetch(id)?;
    results.write(id, &profile)?;
    let _ = recorder.forget(id);
    Ok(profile)
}

fn describe(profile: &Profile, id: u64, results: &Results) {
    profile.warnings().iter().for_each(|warning| MESSAGES.warn(warning));
    let (taken, whole) = profile.health.as_ref().map_or((0, 0), |health| (health.taken, health.complete));
    MESSAGES.status(format_args!("Total samples: {taken} ({whole} with whole stacks)"));
    let report = results.report(id);
    MESSAGES.status(format_args!("GraphProfiler: {}", report.display()));
    MESSAGES.status(format_args!("Icicle view (python stack): {}", report.display()));
}
