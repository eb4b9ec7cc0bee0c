//! A source that delivers what a test tells it to, on a clock that the test moves. It needs no privilege.
//!
//! The target's code is this test program's own, so that there are real unwind tables and symbols.

use std::os::fd::BorrowedFd;
use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use sampler_profile::health::EventHealth;
use sampler_profile::view::{Options, View};
use sampler_profile::{Profile, Role, Run};
use sampler_record::access::Recorded;
use sampler_record::processes::Processes;
use sampler_record::source::{Cause, Change, Mirror, ProcessEvent, Sample, SourceHealth, Wait, WaitCounts};
use sampler_record::symbolizing::Symbolizer;
use sampler_record::{Events, Mode, Recorder, SampledEvent, Sink, Source};
use sampler_symbolize::binary::Root;
use sampler_symbolize::symbols::Search;
use sampler_system::ids::Pid;
use sampler_system::procfs::{self, Region};
use sampler_walker::{CodeAddress, NativeFrame};

pub const TARGET: Pid = Pid(100);
pub const NAME: [u8; 16] = *b"target\0\0\0\0\0\0\0\0\0\0";

type Step = Box<dyn FnOnce(&mut Sink) + Send>;

#[derive(Default)]
pub struct Script {
    steps: Vec<Step>,
    pub unfinished_waits: Vec<Wait>,
    /// What the source says that it took in this window.
    pub taken: u64,
    pub waits_taken: u64,
}

struct Scripted(Arc<Mutex<Script>>);

impl Source for Scripted {
    fn resume(&mut self) -> Result<()> {
        Ok(())
    }

    fn pause(&mut self) -> Result<()> {
        Ok(())
    }

    fn work(&mut self, sink: &mut Sink, _: &[BorrowedFd<'_>], _: Duration) -> Result<()> {
        self.flush(sink);
        Ok(())
    }

    fn flush(&mut self, sink: &mut Sink) {
        self.0.lock().unwrap().steps.drain(..).for_each(|step| step(sink));
        sink.update_mirror();
    }

    fn health(&mut self, _: &mut Sink, _: bool) -> Result<SourceHealth> {
        let Script { taken, waits_taken, .. } = *self.0.lock().unwrap();
        let name = "clock".to_owned();
        let clock =
            EventHealth { name, expected: taken, taken, lost: 0, throttled: 0, running_percent: 100.0, scale: 1.0 };
        let waits = WaitCounts { taken_samples: waits_taken, ..WaitCounts::default() };
        Ok(SourceHealth { events: vec![clock], waits, ..SourceHealth::default() })
    }

    fn next_window(&mut self) {
        let mut script = self.0.lock().unwrap();
        (script.taken, script.waits_taken) = (0, 0);
    }

    fn unfinished_waits(&mut self) -> Vec<Wait> {
        self.0.lock().unwrap().unfinished_waits.clone()
    }
}

pub struct Recording {
    pub recorder: Recorder,
    pub script: Arc<Mutex<Script>>,
    access: Rc<Recorded>,
    symbolizer: Symbolizer,
}

impl Recording {
    /// At time 0, of one process that has this program mapped.
    pub fn start(mode: Mode, mirror: impl Mirror + 'static) -> Self {
        let access = Rc::new(Recorded::below(Root::at("/").unwrap()));
        let mut processes = Processes::new(true, access.clone());
        processes.adopt(TARGET).unwrap();
        let clock = SampledEvent { name: "clock".to_owned(), role: Role::CpuTime, is_precise: false };
        let sink =
            Sink::new(processes, Box::new(mirror), Events { mode, sampled: vec![clock], tasks: None, stall: None }, 64);
        let script = Arc::<Mutex<Script>>::default();
        let recorder = Recorder::start(Box::new(Scripted(script.clone())), sink, Run::default(), true).unwrap();
        let mut recording = Self { recorder, script, access, symbolizer: Symbolizer::new(Search::default()) };
        recording.change(0, TARGET, Change::Mapped { by: TARGET.main_thread(), region: own_code() });
        recording
    }

    pub fn set_time(&self, time_ns: u64) {
        self.access.set_time(time_ns);
    }

    /// Has the source do this now.
    pub fn deliver(&mut self, time_ns: u64, step: impl FnOnce(&mut Sink) + Send + 'static) {
        self.set_time(time_ns);
        self.script.lock().unwrap().steps.push(Box::new(move |sink| {
            step(sink);
            sink.caught_up_to(time_ns);
        }));
        self.recorder.work(&[], Duration::ZERO).unwrap();
    }

    pub fn change(&mut self, time_ns: u64, pid: Pid, change: Change) {
        self.deliver(time_ns, move |sink| sink.add_event(ProcessEvent { time_ns, pid, change }));
    }

    /// A sample that the source walked itself, by the mappings of time 0.
    pub fn sample(&mut self, time_ns: u64, pid: Pid, cause: Cause, from_leaf: &[u64]) {
        let native: Vec<_> =
            from_leaf.iter().map(|&ip| NativeFrame { ip: CodeAddress::interrupted(ip), sp: 0 }).collect();
        match cause {
            Cause::Event { .. } => self.script.lock().unwrap().taken += 1,
            Cause::Wait { .. } => self.script.lock().unwrap().waits_taken += 1,
            Cause::Allocation(_) => {}
        }
        self.deliver(time_ns, move |sink| {
            sink.add_sample(&Sample {
                native: &native,
                ..Sample::in_kernel(cause, pid, pid.main_thread(), time_ns, NAME, &[])
            });
        });
    }

    pub fn cut(&mut self, time_ns: u64) -> Profile {
        self.set_time(time_ns);
        self.recorder.cut().unwrap().into_profile(&mut self.symbolizer)
    }

    pub fn finish(mut self, time_ns: u64) -> Profile {
        self.set_time(time_ns);
        self.recorder.finish(&mut self.symbolizer).unwrap()
    }
}

pub fn tick(weight: u64) -> Cause {
    Cause::Event { index: 0, weight, ip: 0 }
}

pub fn own_code() -> Region {
    let (_, regions) = procfs::executable_regions(Pid::own()).unwrap();
    regions.into_iter().find(|region| (region.start..region.end).contains(&(own_code as *const () as u64))).unwrap()
}

/// One event's weight on each stack, in order. A stack is its names from the root, and starts with `?` if truncated.
pub fn weights(profile: &Profile, event: &str) -> Vec<(String, u64)> {
    let options = Options { show: Some(event.to_owned()), ..Options::default() };
    let view = View::new(profile, &options);
    let of_event = profile.aggregates.iter().filter(|aggregate| view.is_of_event(aggregate));
    let mut weights: Vec<_> = of_event
        .map(|aggregate| {
            let frames = view.frames_of(aggregate).unwrap().iter();
            let names = frames.map(|frame| view.function(frame.function).name.rsplit("::").next().unwrap());
            let names: Vec<_> = view.is_truncated(aggregate).then_some("?").into_iter().chain(names).collect();
            (names.join(";"), aggregate.weight)
        })
        .collect();
    weights.sort();
    weights
}
