//! Gives each counted stack its labels.

use std::collections::HashMap;

use rustc_hash::FxHashSet;
use sampler_profile::labels::{
    ALLOCATOR, AWAITED_BY, CONTAINER, CONTAINER_NAME, GC, GIL, HELD, Label, NAMESPACE, POD, RANK, STALL_MS, TASK,
    Value, WAIT, YES,
};
use sampler_profile::{Choice, Profile, WaitKind};
use sampler_system::pods::PodContainer;

use crate::aggregation::threads::RawThread;
use crate::aggregation::{RawStack, Stacks};
use crate::runtime::python;

pub fn of_thread(thread: &RawThread, pod_containers: &HashMap<String, PodContainer>) -> Vec<Label> {
    let mut labels = Vec::from_iter(thread.container.as_deref().map(|id| Label::text(CONTAINER, id)));
    if let Some(PodContainer { namespace, pod, name }) =
        thread.container.as_deref().and_then(|id| pod_containers.get(id))
    {
        labels.extend(
            [(NAMESPACE, namespace), (POD, pod), (CONTAINER_NAME, name)].map(|(key, text)| Label::text(key, text)),
        );
    }
    labels.extend(thread.rank.map(|rank| Label::text(RANK, &rank.to_string())));
    labels
}

/// By stack. `profile` has the stacks of `raw`, in the same order.
pub fn of_stacks(profile: &Profile, raw: &Stacks) -> Vec<Vec<Label>> {
    let functions = profile.functions.iter().zip(0..);
    let collector: FxHashSet<u32> =
        functions.filter(|(function, _)| python::is_collector(function)).map(|(_, index)| index).collect();
    let labels = profile.stacks.iter().zip(&raw.stacks).map(|(stack, &RawStack { is_wait, situation, .. })| {
        let lines = profile.lines_of(stack);
        let from_stack = || WaitKind::of(lines.clone().map(|line| &profile.functions[line.function as usize]));
        let wait = situation.wait.or_else(|| is_wait.then(from_stack));
        // A finalizer can give up the GIL in mid-collection. Only the stack tells its thread from the next holder.
        let is_collector = || match collector.is_empty() || stack.native_truncated {
            true => situation.holds_gil || situation.is_free_threaded && !is_wait,
            false => lines.clone().any(|line| collector.contains(&line.function)),
        };
        let labels = [
            wait.map(|kind| Label::text(WAIT, kind.name())),
            situation.holds_gil.then(|| Label::text(GIL, HELD)),
            (situation.interpreter_collects && is_collector()).then(|| Label::text(GC, YES)),
            situation.allocator.map(|allocator| Label::text(ALLOCATOR, allocator.name())),
            situation.task.map(|name| Label::text(TASK, &raw.task_names[name as usize])),
            situation.awaited_by.map(|name| Label::text(AWAITED_BY, &raw.task_names[name as usize])),
            (situation.stall_ms > 0).then(|| Label {
                key: STALL_MS.to_owned(),
                value: Value::Number(situation.stall_ms.into(), "milliseconds".to_owned()),
            }),
        ];
        labels.into_iter().flatten().collect()
    });
    labels.collect()
}
