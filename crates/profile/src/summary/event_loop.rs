//! Remarks on an event loop in wall mode: the callbacks that stalled it, and its tasks, which no thread shows.

use super::{Blamer, Remark, blame_samples, ranked_lines, weight_of};
use crate::labels::STALL_MS;
use crate::view::View;
use crate::{Function, Language, Line, Role};

pub struct Stalls {
    pub count: u64,
    pub weight: u64,
    pub longest_ms: u64,
    /// The line with most of their time, and that time.
    pub line: (Line, u64),
}

pub(super) fn stalls(view: &View<'_>, blamer: &Blamer<'_>) -> Option<Remark> {
    let is_of_wall = matches!(view.event.role, Role::Wall | Role::OffCpu | Role::LoopStall);
    let event = view.profile.events.iter().position(|event| event.role == Role::LoopStall && is_of_wall)?;
    let parts = blame_samples(view, blamer, &[event as u32]);
    let lengths = parts.iter().flat_map(|part| view.profile.label_values(part.aggregate, STALL_MS));
    Some(Remark::Stalls(Stalls {
        count: parts.iter().fold(0u64, |sum, part| sum.saturating_add(part.aggregate.samples)).max(1),
        weight: weight_of(&parts),
        longest_ms: lengths.filter_map(|length| length.parse().ok()).max()?,
        line: ranked_lines(view, parts.iter()).first().map(|(weight, group)| (group[0].blame.line, *weight))?,
    }))
}

pub(super) fn runs_event_loop(function: &Function) -> bool {
    match function.language {
        Language::Python => function.name.ends_with("_run_once") && function.file.ends_with("asyncio/base_events.py"),
        _ => function.mapping.path.contains("/uvloop/"),
    }
}

pub(super) fn hidden_tasks(view: &View<'_>) -> Option<Remark> {
    let has_loop = view.profile.functions.iter().any(runs_event_loop);
    (has_loop && matches!(view.event.role, Role::Wall | Role::OffCpu)).then_some(Remark::HiddenTasks)
}
