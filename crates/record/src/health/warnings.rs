//! Tells the user what the counts in the health mean, where something fell short.

use sampler_profile::Role;
use sampler_profile::health::{EventHealth, Health, NOTABLE_SCALE};

use crate::{Mode, Sink};

/// How the one warning starts that also matters to a list of tasks.
pub const UNREAD_TASKS: &str = "asyncio's tasks could not all be read";

fn those_that_apply<const N: usize>(warnings: [(bool, String); N]) -> impl Iterator<Item = String> {
    warnings.into_iter().filter_map(|(applies, warning)| applies.then_some(warning))
}

/// A count's sampling noise is about its square root.
fn is_far_from(expected: u64, taken: u64) -> bool {
    taken.abs_diff(expected) as f64 > 0.1 * expected as f64 + 4.0 * (expected as f64).sqrt()
}

/// `threads` is how many had an event of their own: none, unless with `--per-task`.
pub fn event_warnings(
    event: &EventHealth,
    role: Role,
    sink: &Sink,
    (threads, cause_of_shortfall): (u64, &str),
    was_paused: bool,
) -> impl Iterator<Item = String> {
    let EventHealth { ref name, expected, taken, throttled, running_percent, scale, .. } = *event;
    // The samples that throttling hid have a warning of their own.
    let unthrottled = taken.max((taken as f64 * scale * running_percent / 100.0).round() as u64);
    let falls_short = unthrottled < expected && is_far_from(expected, unthrottled);
    let correction =
        if scale >= NOTABLE_SCALE { format!("its counts are scaled by {scale:.2} and ") } else { String::new() };
    // A thread's own event loses its last, unfinished interval, which is at most one sample.
    let is_per_task_loss = falls_short && 2 * threads >= expected - taken;
    let is_empty = taken == 0 && !falls_short && running_percent > 0.0 && !was_paused;
    let cpu_ms = sink.processes.cpu_time.total().as_secs_f64() * 1e3;
    those_that_apply([
        (
            is_empty && role != Role::Other && sink.events.mode == Mode::Cpu,
            format!(
                "no samples: the target used no CPU, or too little ({cpu_ms:.1} ms); record while it works, raise --frequency, or see its waits with --mode wall"
            ),
        ),
        (
            is_empty && role == Role::Other,
            format!(
                "no samples of {name}: the target caused none, or fewer than one interval; record for longer, or lower --interval"
            ),
        ),
        (
            is_per_task_loss,
            format!(
                "{name}: only {taken} of {expected} expected samples were taken, because --per-task misses the last part of an interval in each of the {threads} threads, and so all of a brief one; leave out --per-task"
            ),
        ),
        (
            falls_short && !is_per_task_loss,
            format!("{name}: only {taken} of {expected} expected samples were taken; {cause_of_shortfall}"),
        ),
        (
            throttled > 0,
            format!(
                "the kernel throttled sampling of {name} {throttled} times, so {correction}busy moments are under-counted; lower --frequency, or raise kernel.perf_event_max_sample_rate"
            ),
        ),
        (
            running_percent < 99.0,
            format!(
                "{name} had a counter for only {running_percent:.0}% of the time, so its counts are scaled by {scale:.2}; sample fewer events at once"
            ),
        ),
    ])
}

pub fn run_warnings(health: &Health, sink: &Sink, was_paused: bool) -> impl Iterator<Item = String> {
    let is_empty = health.taken == 0 && sink.stacks.counts.values().all(|count| count.weight == 0);
    let (tasks, allocations) = (&sink.counts.tasks, &sink.counts.allocations);
    those_that_apply([
        (
            sink.events.mode == Mode::Tasks && tasks.taken == 0 && tasks.incomplete_readings == 0 && !was_paused,
            "no tasks: the target ran no asyncio loop, or its Python is older than 3.10; see its threads with --mode wall".to_owned(),
        ),
        (
            tasks.incomplete_readings > tasks.readings / 100,
            format!(
                "{UNREAD_TASKS} in {} of {} readings, so some are missing; if the target is sound, please report this",
                tasks.incomplete_readings, tasks.readings
            ),
        ),
        (is_empty && was_paused, "no samples: the recording was paused; resume it while the target works".to_owned()),
        (health.waits.is_some() && is_empty && !was_paused, "no waits: the target never left its CPU; see what it does with --mode cpu".to_owned()),
        (
            sink.follows_memory() && health.taken == 0 && !was_paused,
            "no samples: the target allocated nothing, or less than one interval; record while it works, or lower --interval".to_owned(),
        ),
        (
            allocations.unfollowed > 0,
            format!(
                "the table of live blocks was full, so retained and peak lack up to {} bytes of {} later samples; raise --interval",
                allocations.unfollowed_bytes, allocations.unfollowed
            ),
        ),
        (sink.processes.lost_events, "some changes of mappings were missed because the profiler fell behind, so short-lived processes may lack names".to_owned()),
        (sink.mirror().has_overflowed(), "the kernel's unwind tables filled up, so more stacks were unwound in user space; they are still whole".to_owned()),
    ])
}
