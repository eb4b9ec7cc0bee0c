//! A dump's asyncio tasks for people. Those with one stack are a group, as threads are.

use std::io::{self, Write};

use indexmap::{IndexMap, IndexSet};
use sampler_profile::WaitKind;

use super::{Dump, Process, Task};
use crate::display_names::clipped;
use crate::text::{counted, listed};

const MOST_OVERVIEW_ROWS: usize = 6;

pub(super) type Group<'a> = Vec<(&'a Process<'a>, &'a Task<'a>)>;

impl Dump<'_> {
    /// Tasks in the user's own code come first, unless they only await other tasks, and then the smallest groups.
    pub(super) fn task_groups(&self) -> Vec<Group<'_>> {
        let mut groups = IndexMap::<_, Group<'_>>::new();
        for process in &self.processes {
            for task in &process.tasks {
                let stack: Vec<_> = task.frames.iter().map(|frame| (frame.function, frame.line)).collect();
                groups.entry((task.wait, stack)).or_default().push((process, task));
            }
        }
        let mut groups: Vec<_> = groups.into_values().collect();
        groups.sort_by_key(|group| {
            let task = group[0].1;
            (!task.blame.as_ref().is_some_and(|blame| blame.is_own), task.wait == Some(WaitKind::Task), group.len())
        });
        groups
    }

    pub(super) fn write_task_overview(&self, groups: &[Group<'_>], out: &mut dyn Write) -> io::Result<()> {
        let count = |groups: &[Group<'_>]| groups.iter().map(Vec::len).sum::<usize>() as u64;
        if !groups.is_empty() {
            writeln!(out, "{}:", counted(count(groups), "asyncio task"))?;
        }
        let (shown, more) = groups.split_at(groups.len().min(MOST_OVERVIEW_ROWS));
        for group in shown {
            writeln!(out, "  {}", self.task_heading(group))?;
            group[0].1.blame.iter().try_for_each(|blame| self.write_blame(blame, group[0].1.wait, out))?;
        }
        if more.is_empty() { Ok(()) } else { writeln!(out, "  and {} below", counted(count(more), "more task")) }
    }

    pub(super) fn task_heading(&self, group: &Group<'_>) -> String {
        let distinct = |text: fn(&Process<'_>, &Task<'_>) -> Option<String>| {
            let texts = IndexSet::<_>::from_iter(group.iter().filter_map(|(process, task)| text(process, task)));
            (!texts.is_empty()).then(|| listed(&Vec::from_iter(texts)))
        };
        let pids = distinct(|process, _| Some(process.pid.to_string())).filter(|_| self.processes.len() > 1);
        let names = distinct(|_, task| Some(clipped(&task.name))).unwrap_or_default();
        let parts = [
            pids.map(|pids| format!("pid {pids}")),
            Some(if group.len() == 1 { format!("task {names}") } else { format!("{} tasks: {names}", group.len()) }),
            Some(group[0].1.wait.map_or("running".to_owned(), WaitKind::activity)),
            distinct(|_, task| task.awaited_by.as_deref().map(clipped)).map(|names| format!("awaited by {names}")),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }
}
