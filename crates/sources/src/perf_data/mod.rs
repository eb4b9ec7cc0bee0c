//! A file that `perf record` wrote, as a source. Its stacks are unwound and named as those of a live recording are.

mod binaries;
mod file;
mod kernel;
mod replay;
mod roots;
mod survey;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use sampler_profile::{Profile, Run};
use sampler_record::access::Recorded;
use sampler_record::processes::Processes;
use sampler_record::source::NoMirror;
use sampler_record::symbolizing::Symbolizer;
use sampler_record::{Events, Mode, Recorder, Sink};
use sampler_symbolize::binary::Root;
use sampler_symbolize::symbols::Search;
use sampler_system::files::Caller;
use sampler_walker::MAX_DEPTH;

use self::binaries::Binaries;
use self::kernel::RecordedKernel;
use self::replay::Replay;
use self::survey::Survey;

pub fn recognizes(bytes: &[u8]) -> bool {
    bytes.starts_with(b"PERFILE2")
}

pub fn read(bytes: Vec<u8>) -> Result<Profile> {
    // A fault in the parser must end in a message, as any other damage does.
    catch_unwind(AssertUnwindSafe(|| replay(bytes))).unwrap_or_else(|_| Err(anyhow!(file::DAMAGED)))
}

fn replay(bytes: Vec<u8>) -> Result<Profile> {
    let survey = Survey::of(&bytes)?;
    let mut root = Root::at("/").context("cannot open the root folder")?;
    root.user = Caller::from_environment();
    let (kernel, binaries) = (RecordedKernel::new(&survey), Binaries::new(&survey));
    let mut access = Recorded::below(root);
    access.has_our_vdso = kernel.is_ours;
    access.open = Box::new(move |root, region| binaries.open(root, region));
    access.set_time(survey.first_ns);
    let clock = access.clock.clone();

    let sampled = survey.events.iter().map(|event| event.sampled.clone()).collect();
    let events = Events { mode: Mode::Cpu, sampled, tasks: None, stall: None };
    let sink = Sink::new(Processes::new(true, Rc::new(access)), Box::new(NoMirror), events, MAX_DEPTH);
    let (run, last_ns, call_graphs) = (survey.run.clone(), survey.last_ns, survey.call_graphs);
    let source = Replay { bytes, survey, clock: clock.clone(), kernel };
    let mut recorder = Recorder::start(Box::new(source), sink, run.clone(), true)?;
    recorder.work(&[], Duration::ZERO)?;
    clock.store(last_ns, Ordering::Relaxed);
    let mut profile = recorder.finish(&mut Symbolizer::new(Search::new(Vec::new())))?;
    roots::judge(&mut profile, call_graphs);
    // The recorder has filled in what it saw of this machine now, which says nothing of that run.
    let Run { started_unix_ns, cpu_seconds, .. } = run;
    profile.run = Run { started_unix_ns, cpu_seconds, ..profile.run };
    Ok(profile)
}
