//! A dump for people: first a line for each group of threads with one stack, and then the stacks.

use std::io::{self, Write};

use indexmap::{IndexMap, IndexSet};
use sampler_profile::labels::GIL;
use sampler_profile::summary::Blame;
use sampler_profile::{Language, WaitKind};

use super::{Dump, Frame, Process, Thread};
use crate::display_names::clipped;
use crate::summary::Namer;
use crate::text::{counted, listed};

/// The rest would push the stacks off the first screen.
const MOST_OVERVIEW_ROWS: usize = 10;
/// A C++ template's name can fill a screen. The JSON has it whole.
const LONGEST_NAME_CHARS: usize = 100;

type Member<'a> = (&'a Process<'a>, &'a Thread<'a>);

impl Dump<'_> {
    pub fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        let (groups, tasks, profile) = (self.groups(), self.task_groups(), self.view.profile);
        let threads = counted(groups.iter().map(Vec::len).sum::<usize>() as u64, "thread");
        let descendants = match self.processes.len() {
            0 | 1 => String::new(),
            2 => " and 1 more process".to_owned(),
            count => format!(" and {} more processes", count - 1),
        };
        let first = self.processes.first().map(|first| format!("pid {} ({})", first.pid, clipped(first.name)));
        writeln!(out, "{threads} in {}{descendants}:", first.unwrap_or_default())?;
        for group in groups.iter().take(MOST_OVERVIEW_ROWS) {
            writeln!(out, "  {}", self.heading(group))?;
            // Where a library's thread waits is mostly a function of the C library, which tells nothing.
            let thread = group[0].1;
            if let Some(blame) =
                thread.blame.as_ref().filter(|blame| blame.is_own || runs_python(thread) || thread.wait.is_none())
            {
                self.write_blame(blame, thread.wait, out)?;
            }
        }
        if let Some(more) = groups.get(MOST_OVERVIEW_ROWS..).filter(|more| !more.is_empty()) {
            writeln!(out, "  and {} below", counted(more.iter().map(Vec::len).sum::<usize>() as u64, "more thread"))?;
        }
        let is_held = |process: &Process<'_>| process.threads.iter().any(|thread| thread.holds_gil);
        if profile.run.has_free_threaded_python && !profile.label_keys().contains(GIL) {
            writeln!(out, "This Python is free-threaded, and has no GIL.")?;
        } else if groups.iter().any(|group| runs_python(group[0].1)) && !self.processes.iter().any(is_held) {
            writeln!(out, "No thread holds the GIL.")?;
        }
        self.write_task_overview(&tasks, out)?;
        // Threads with one stack may differ in their variables.
        let mut alike = groups.iter().flat_map(|group| group.chunk_by(|one, other| locals(one.1).eq(locals(other.1))));
        alike.try_for_each(|group| {
            writeln!(out, "\n{}", self.heading(group))?;
            group[0].1.frames.iter().rev().try_for_each(|frame| self.write_frame(frame, out))
        })?;
        tasks.iter().try_for_each(|group| {
            writeln!(out, "\n{}", self.task_heading(group))?;
            group[0].1.frames.iter().rev().try_for_each(|frame| self.write_frame(frame, out))
        })
    }

    pub(super) fn write_blame(&self, blame: &Blame, wait: Option<WaitKind>, out: &mut dyn Write) -> io::Result<()> {
        let namer = Namer(self.view);
        let callee = blame.callee.filter(|&callee| namer.says_more_than(wait, callee));
        let callee = callee.map(|callee| format!(", in {}", namer.callee(callee))).unwrap_or_default();
        let text = namer.source_line(blame.line).map(|text| format!(":  {text}")).unwrap_or_default();
        writeln!(out, "      {}{callee}{text}", namer.place(blame.line))
    }

    /// Threads in the user's own code come first, and among them those that fewest others are like.
    fn groups(&self) -> Vec<Vec<Member<'_>>> {
        let mut groups = IndexMap::<_, Vec<_>>::new();
        for process in &self.processes {
            for thread in &process.threads {
                // Threads on one Python line are alike, wherever below it the interpreter or a library happens to be.
                let kind = if runs_python(thread) { Language::Python } else { Language::Native };
                let frames = thread.frames.iter().filter(|frame| frame.kind == kind);
                let stack: Vec<_> = frames.map(|frame| (frame.function, frame.line)).collect();
                groups.entry((thread.wait, thread.holds_gil, stack)).or_default().push((process, thread));
            }
        }
        let mut groups: Vec<_> = groups.into_values().collect();
        groups.iter_mut().for_each(|group| group.sort_by_key(|(process, _)| process.rank));
        groups.sort_by_key(|group| {
            let thread = group[0].1;
            let is_own = thread.blame.as_ref().is_some_and(|blame| blame.is_own);
            (!is_own, thread.wait.is_some() && !thread.holds_gil && !is_own, !runs_python(thread), group.len())
        });
        groups
    }

    /// Who they are, and what they are doing.
    fn heading(&self, group: &[Member<'_>]) -> String {
        let (process, thread) = group[0];
        let distinct = |text: fn(&Member<'_>) -> Option<String>| {
            Vec::from_iter(IndexSet::<_>::from_iter(group.iter().filter_map(text)))
        };
        let ranks = distinct(|(process, _)| process.rank.map(|rank| rank.to_string()));
        let pids = distinct(|(process, _)| Some(process.pid.to_string()));
        let numbers = |noun: &str, values: &[String]| {
            format!("{noun}{} {}", if values.len() > 1 { "s" } else { "" }, listed(values))
        };
        let names = match group {
            [_] if thread.tid == process.pid => clipped(thread.name),
            [_] => format!("{} (tid {})", clipped(thread.name), thread.tid),
            _ => format!("{} threads: {}", group.len(), listed(&distinct(|(_, thread)| Some(clipped(thread.name))))),
        };
        let ranks = (!ranks.is_empty()).then(|| numbers("rank", &ranks));
        let pids = (self.processes.len() > 1).then(|| numbers("pid", &pids));
        let is_stopped = thread.frames.iter().any(|frame| frame.kind == Language::Kernel && frame.name == "get_signal");
        let state = match thread.wait {
            Some(_) if is_stopped => "stopped".to_owned(),
            Some(kind) => kind.activity(),
            None => "running".to_owned(),
        };
        let gil = thread.holds_gil.then(|| "holds the GIL".to_owned());
        [ranks, pids, Some(names), Some(state), gil].into_iter().flatten().collect::<Vec<_>>().join(", ")
    }

    fn write_frame(&self, frame: &Frame<'_>, out: &mut dyn Write) -> io::Result<()> {
        let end = frame.name.char_indices().nth(LONGEST_NAME_CHARS).map(|(end, _)| end);
        let name = clipped(&end.map_or(frame.name.to_owned(), |end| format!("{}…", &frame.name[..end])));
        let origin = match (frame.function, frame.line) {
            (Some(function), Some(line)) => Some(format!("{}:{line}", clipped(self.view.short_path(function)))),
            (function, _) => function.and_then(|function| Namer(self.view).origin(function)),
        };
        writeln!(out, "    {name}{}", origin.map(|origin| format!(" ({origin})")).unwrap_or_default())?;
        frame
            .locals
            .iter()
            .flatten()
            .try_for_each(|(name, value)| writeln!(out, "        {} = {}", clipped(name), clipped(value)))
    }
}

fn runs_python(thread: &Thread<'_>) -> bool {
    thread.frames.iter().any(|frame| frame.kind == Language::Python)
}

fn locals<'a>(thread: &'a Thread<'_>) -> impl Iterator<Item = &'a IndexMap<String, String>> {
    thread.frames.iter().filter_map(|frame| frame.locals.as_ref())
}
