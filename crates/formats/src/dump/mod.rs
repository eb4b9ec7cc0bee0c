//! What every thread and task of some processes is doing now, as text and as JSON.

mod tasks;
mod text;

use std::io::{self, Write};

use indexmap::IndexMap;
use sampler_profile::labels::{AWAITED_BY, RANK, TASK};
use sampler_profile::moment::{ThreadAtMoment, threads_at_middle};
use sampler_profile::summary::{Blame, Blamer};
use sampler_profile::view::View;
use sampler_profile::{AggregatedSample, Language, Role, WaitKind};
use serde::Serialize;

use crate::display_names::TRUNCATED;

#[derive(Serialize)]
pub struct Dump<'a> {
    #[serde(skip)]
    view: &'a View<'a>,
    pub processes: Vec<Process<'a>>,
}

#[derive(Serialize)]
pub struct Process<'a> {
    pub pid: u32,
    name: &'a str,
    rank: Option<u32>,
    pub threads: Vec<Thread<'a>>,
    tasks: Vec<Task<'a>>,
}

#[derive(Serialize)]
pub struct Thread<'a> {
    pub tid: u32,
    name: &'a str,
    wait: Option<WaitKind>,
    holds_gil: bool,
    /// Root first.
    pub frames: Vec<Frame<'a>>,
    #[serde(skip)]
    blame: Option<Blame>,
}

#[derive(Serialize)]
struct Task<'a> {
    name: String,
    awaited_by: Option<String>,
    wait: Option<WaitKind>,
    /// Root first.
    frames: Vec<Frame<'a>>,
    #[serde(skip)]
    blame: Option<Blame>,
}

#[derive(PartialEq, Serialize)]
pub struct Frame<'a> {
    pub name: &'a str,
    pub file: Option<&'a str>,
    pub line: Option<u32>,
    pub kind: Language,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub locals: Option<IndexMap<String, String>>,
    /// `None` for the mark of a truncated stack.
    #[serde(skip)]
    function: Option<u32>,
}

impl<'a> Dump<'a> {
    /// `view` is of a short recording in wall mode, with lines. The processes in `named` come first.
    pub fn new(view: &'a View<'a>, named: &[u32]) -> Self {
        let (profile, blamer) = (view.profile, Blamer::new(view));
        let mut processes = IndexMap::new();
        for ((pid, tid), ThreadAtMoment { aggregate, holds_gil }) in threads_at_middle(profile) {
            let thread = &profile.threads[aggregate.thread as usize];
            let rank = profile.label_values(aggregate, RANK).find_map(|rank| rank.parse().ok());
            let process = || Process { pid, name: &thread.process_name, rank, threads: Vec::new(), tasks: Vec::new() };
            processes.entry(pid).or_insert_with(process).threads.push(Thread {
                tid,
                name: &thread.name,
                wait: profile.wait_of(aggregate),
                holds_gil,
                frames: Frame::all_of(view, aggregate),
                blame: blamer.blame(&profile.stacks[aggregate.stack as usize]),
            });
        }
        for aggregate in
            profile.aggregates.iter().filter(|aggregate| profile.events[aggregate.event as usize].role == Role::Tasks)
        {
            let label = |key| profile.label_values(aggregate, key).next().map(String::from);
            let task = |_| Task {
                name: label(TASK).unwrap_or_default(),
                awaited_by: label(AWAITED_BY),
                wait: profile.wait_of(aggregate),
                frames: Frame::all_of(view, aggregate),
                blame: blamer.blame(&profile.stacks[aggregate.stack as usize]),
            };
            if let Some(process) = processes.get_mut(&profile.threads[aggregate.thread as usize].pid) {
                process.tasks.extend((0..aggregate.samples).map(task));
            }
        }
        // Their numbers are in the order of their creation.
        processes
            .values_mut()
            .for_each(|process| process.tasks.sort_by_cached_key(|task| (task.name.len(), task.name.clone())));
        processes.sort_by_key(|pid, _| named.iter().position(|named| named == pid).unwrap_or(named.len()));
        Self { view, processes: processes.into_values().collect() }
    }

    pub fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        serde_json::to_writer_pretty(&mut *out, self)?;
        writeln!(out)
    }
}

impl<'a> Frame<'a> {
    const TRUNCATED: Self =
        Self { name: TRUNCATED, file: None, line: None, kind: Language::Native, locals: None, function: None };

    fn all_of(view: &View<'a>, aggregate: &AggregatedSample) -> Vec<Self> {
        let frames = view.frames_of(aggregate).unwrap_or_default().iter().map(|&frame| Self::of(view, frame));
        view.is_truncated(aggregate).then_some(Self::TRUNCATED).into_iter().chain(frames).collect()
    }

    fn of(view: &View<'a>, frame: sampler_profile::view::Frame) -> Self {
        let function = view.function(frame.function);
        Self {
            name: &function.name,
            file: Some(function.file.as_str()).filter(|file| !file.is_empty()),
            line: view.line_of(frame).map(|line| line as u32),
            kind: function.language,
            locals: None,
            function: Some(frame.function),
        }
    }
}
