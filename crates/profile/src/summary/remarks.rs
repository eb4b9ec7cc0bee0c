//! What a list of lines would not show. Each is said only when it is large.

use rustc_hash::FxHashSet;

use super::{Blamed, GilContention, OddPeer, Place, Stalls, ranked, ranked_lines, weight_of};
use crate::labels::GC;
use crate::view::View;
use crate::{Language, Line, Resident, Role, Throttling};

pub enum Remark {
    /// The profile is of CPU time, and the target used a CPU for less than half of the time.
    MostlyWaiting,
    Stalls(Stalls),
    /// The profile is of threads, one of which runs an event loop.
    HiddenTasks,
    OddPeer(OddPeer),
    Gil(GilContention),
    /// The Python is free-threaded, so no wait is for the GIL.
    NoGil,
    Quota(Throttling),
    /// The time of waits for a CPU.
    CrowdedCpus(u64),
    /// With the lines that set off most of the garbage collection.
    Collector {
        weight: u64,
        lines: Vec<(Line, u64)>,
    },
    /// A function costs more than any line, but over so many lines that the list hides it.
    Spread {
        function: u32,
        weight: u64,
        lines: usize,
    },
    /// With the user's line that causes at least half of it.
    StartUp {
        weight: u64,
        line: Option<Line>,
    },
    /// With what at least half of it is for: a system call's name, or page faults.
    Kernel {
        weight: u64,
        cause: Option<String>,
    },
    Idle {
        weight: u64,
        threads: usize,
    },
    FewSamples(u64),
    /// The bytes in the arenas of Python's small objects, with a line whose other memory keeps growing.
    Arenas {
        weight: u64,
        growing: Option<Line>,
    },
    /// The most memory that was held, with the line that had the largest part of it.
    Peak {
        bytes: u64,
        line: Line,
        part: u64,
    },
    Resident(Resident),
}

pub(super) fn mostly_waiting(view: &View<'_>) -> Option<Remark> {
    const SHORTEST_SECONDS: f64 = 0.5;
    let (profile, run) = (view.profile, &view.profile.run);
    let is_of_cpu = matches!(view.event.role, Role::CpuTime | Role::Cycles)
        && run.recorder.starts_with("sampler")
        && profile.events.iter().all(|event| !event.role.is_elapsed());
    let seconds = run.sampled_seconds();
    (is_of_cpu && seconds >= SHORTEST_SECONDS && run.cpu_seconds < seconds / 2.0).then_some(Remark::MostlyWaiting)
}

pub(super) fn collector(view: &View<'_>, samples: &[&Blamed<'_>], whole: u64) -> Option<Remark> {
    const MOST_LINES: usize = 3;
    let collecting =
        samples.iter().copied().filter(|sample| view.profile.label_values(sample.aggregate, GC).next().is_some());
    let weight = Some(weight_of(collecting.clone())).filter(|&weight| weight > whole / 20)?;
    let mut lines: Vec<_> =
        ranked_lines(view, collecting).into_iter().map(|(part, group)| (group[0].blame.line, part)).collect();
    lines.truncate(lines.partition_point(|&(_, part)| part >= weight / 10).clamp(1, MOST_LINES));
    Some(Remark::Collector { weight, lines })
}

pub(super) fn spread(samples: &[&Blamed<'_>], places: &[Place]) -> Option<Remark> {
    let running = samples.iter().copied().filter(|sample| sample.blame.is_own && sample.wait.is_none());
    let &(function, weight) = ranked(running.clone().map(|sample| (sample.blame.line.function, sample))).first()?;
    let of_function = running.filter(|sample| sample.blame.line.function == function);
    let lines = of_function.map(|sample| sample.blame.line.number).collect::<FxHashSet<_>>().len();
    let first = places.first()?;
    let is_hidden = first.line.function != function && weight / 3 * 2 > first.weight;
    is_hidden.then_some(Remark::Spread { function, weight, lines })
}

pub(super) fn start_up(view: &View<'_>, samples: &[&Blamed<'_>], whole: u64) -> Option<Remark> {
    let weight = Some(weight_of(samples.iter().copied())).filter(|&weight| weight > whole / 10)?;
    let own = samples.iter().copied().filter(|sample| sample.blame.is_own);
    let line =
        ranked_lines(view, own).first().filter(|(part, _)| *part >= weight / 2).map(|(_, group)| group[0].blame.line);
    Some(Remark::StartUp { weight, line })
}

/// Other events, such as page faults, may happen in the kernel by their nature.
pub(super) fn kernel(view: &View<'_>, samples: &[&Blamed<'_>], whole: u64) -> Option<Remark> {
    let is_of_time = matches!(view.event.role, Role::CpuTime | Role::Cycles | Role::Wall);
    let kernel_names = |sample: &Blamed<'_>| {
        let lines = view.profile.lines_of(&view.profile.stacks[sample.aggregate.stack as usize]);
        let functions = lines.map(|line| view.function(line.function));
        functions.take_while(|function| function.language == Language::Kernel).map(|function| function.name.as_str())
    };
    let in_kernel =
        samples.iter().copied().filter(|sample| sample.wait.is_none() && kernel_names(sample).next().is_some());
    let weight = Some(weight_of(in_kernel.clone())).filter(|&weight| is_of_time && weight > whole / 5)?;
    let cause_in = |name: &str| {
        let call =
            ["__x64_sys_", "__arm64_sys_", "__do_sys_", "ksys_"].iter().find_map(|start| name.strip_prefix(start));
        let fault = || (name.ends_with("exc_page_fault") || name == "do_mem_abort").then(|| "page faults".to_owned());
        call.map(|call| format!("the system call {call}")).or_else(fault)
    };
    let causes =
        ranked(in_kernel.filter_map(|sample| Some((kernel_names(sample).filter_map(cause_in).last()?, sample))));
    let cause = causes.into_iter().next().filter(|(_, part)| *part >= weight / 2);
    Some(Remark::Kernel { weight, cause: cause.map(|(cause, _)| cause) })
}

pub(super) fn idle(samples: &[Blamed<'_>]) -> Option<Remark> {
    let threads = samples.iter().map(|sample| sample.aggregate.thread).collect::<FxHashSet<_>>().len();
    (threads > 0).then(|| Remark::Idle { weight: weight_of(samples), threads })
}

/// Waits are timed and not sampled, so even one is exact.
pub(super) fn few_samples(view: &View<'_>, samples: &[Blamed<'_>]) -> Option<Remark> {
    const ENOUGH: u64 = 100;
    let is_sampled = view.profile.health.is_some()
        && !view.event.role.is_derived()
        && (view.event.role == Role::Tasks || samples.iter().all(|sample| sample.wait.is_none()));
    let count = samples.iter().fold(0u64, |sum, sample| sum.saturating_add(sample.aggregate.samples));
    (is_sampled && (1..ENOUGH).contains(&count)).then_some(Remark::FewSamples(count))
}
