//! The right answer for each recording that `assets/guest/pmu.sh` makes.
//!
//! The simulated PMU counts 3,000 cycles, 6,000 instructions and 1,500 branches in a microsecond. Its
//! counters stand still while an NMI is on its way, so a busy host lowers those rates and not their ratios.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use super::check::{Check, FEWEST_SAMPLES, NEARLY_ALL, Recording};
use super::clock_checks::{both_processes, known_split, launched_split, python_callback, slowed_in_time};
use crate::folded::{self, Stack};

const CYCLES_A_SECOND: f64 = 3e9;

/// In the order in which the guest records them.
pub const CHECKS: &[Check] = &[
    Check::new("xz", same_as_on_the_clock),
    Check::new("python", python_split),
    Check::core("python-callback", python_callback),
    Check::core("syscalls", whole_at_the_kernels_entry),
    Check::new("any-instruction", whole_system_calls),
    Check::new("precise", whole_at_the_kernels_entry),
    Check::new("skid", whole_system_calls),
    Check::core("pebs", corrected_for_skid),
    Check::new("ibs", corrected_for_skid),
    Check::core("pingpong", whole_in_a_switch),
    Check::new("pingpong-apart", each_process_has_its_own_stacks),
    Check::core("sleepers", whole_without_waking),
    Check::new("two-cpus", none_lost),
    Check::core("taken", as_many_as_the_pmu_gave),
    Check::new("periodic", not_in_step),
    Check::new("preset", known_ratios),
    Check::new("multiplexed", scaled_for_turns),
    Check::core("with-software-events", only_computing),
    Check::core("per-task", launched_split),
    Check::new("agent", launched_split),
    Check::new("perf-backend", without_ebpf),
    Check::new("short", a_fair_share),
    Check::new("idle-cpus", no_more_expected),
    Check::new("hybrid", both_kinds_of_core),
    Check::new("hybrid-per-task", one_kind_of_core),
    Check::new("throttled", scaled_for_throttling),
    Check::new("low-cap", below_the_cap),
    Check::new("lowest-cap", starts_all_the_same),
    Check::new("lowered-cap-per-task", slowed_on_each_thread),
    Check::new("lowered-cap", follows_the_kernels_own_cap),
];

pub fn user_frames(stack: &Stack) -> Vec<&str> {
    stack.frames[1..].iter().map(String::as_str).take_while(|frame| !frame.ends_with("_[k]")).collect()
}

/// Interrupt handlers are left out: emulation makes them slow, and the clock cannot sample them.
fn leaf_percents(stacks: &[Stack]) -> BTreeMap<&str, f64> {
    let is_programs = |stack: &Stack| !stack.frames.iter().any(|frame| frame.starts_with("asm_sysvec_"));
    let whole = folded::count(stacks, is_programs) as f64;
    let count = |leaf| folded::count(stacks, |stack| is_programs(stack) && stack.frames.last() == Some(leaf));
    let leaves = stacks.iter().filter_map(|stack| stack.frames.last());
    leaves.map(|leaf| (leaf.as_str(), 100.0 * count(leaf) as f64 / whole)).collect()
}

fn same_as_on_the_clock(recording: &mut Recording) -> Result<()> {
    ensure!(recording.run["event"] == "cycles", "the default event was {}", recording.run["event"]);
    recording.expect_complete()?;
    let clock = recording.companion("-clock")?;
    let (on_cycles, on_clock) = (leaf_percents(&recording.stacks), leaf_percents(&clock.stacks));
    let share = |percents: &BTreeMap<_, f64>, leaf| percents.get(leaf).copied().unwrap_or(0.0);
    let leaves = on_cycles.keys().chain(on_clock.keys());
    let widest_gap = leaves.map(|leaf| (share(&on_cycles, leaf) - share(&on_clock, leaf)).abs()).fold(0.0, f64::max);
    let top = on_clock.values().copied().fold(0.0, f64::max);
    recording.expect_figure("the clock's top function", top, 15.0..=100.0)?;
    recording.expect_figure("a function's widest gap to the clock", widest_gap, 0.0..=6.0)
}

fn python_split(recording: &mut Recording) -> Result<()> {
    same_as_on_the_clock(recording)?;
    python_shares(recording)
}

pub fn python_shares(recording: &mut Recording) -> Result<()> {
    for (function, percent) in [("half", 50.0), ("three_tenths", 30.0), ("fifth", 20.0)] {
        let frames = ["<module> (split.py)", &format!("{function} (split.py)"), "spin (workload.py)"];
        recording.expect_share(function, percent - 5.0..=percent + 5.0, |stack| stack.has_in_order(&frames))?;
    }
    Ok(())
}

/// `possible` has each stack that can follow `main`, with a part of the name of the system call that it makes.
fn expect_only_possible(recording: &mut Recording, possible: &[(&[&str], &str)]) -> Result<()> {
    let is_possible = |stack: &Stack| {
        let frames = user_frames(stack);
        let Some(main) = frames.iter().position(|&frame| frame == "main") else {
            return frames.first() == Some(&"[truncated]");
        };
        let mut calls = stack.frames.iter().filter(|frame| {
            ["__x64_sys_", "__arm64_sys_", "__do_sys_", "ksys_"].iter().any(|start| frame.starts_with(start))
        });
        let call = calls.next();
        possible.iter().any(|&(chain, own_call)| match call {
            Some(call) => chain == &frames[main + 1..] && call.contains(own_call),
            None => chain.starts_with(&frames[main + 1..]),
        })
    };
    if let Some(stack) = recording.stacks.iter().find(|stack| !is_possible(stack)) {
        let count = folded::count(&recording.stacks, |stack| !is_possible(stack));
        anyhow::bail!("{count} samples have impossible stacks, such as {}", stack.frames.join(";"));
    }
    recording.expect_share("with a nameless kernel frame", 0.0..=0.5, |stack| {
        stack.frames.iter().any(|frame| frame.starts_with("[kernel]"))
    })
}

const SYSTEM_CALLS: [(&[&str], &str); 3] =
    [(&["under_a", "a_getppid"], "getppid"), (&["under_b", "b_getuid"], "getuid"), (&["under_b", "b_int80"], "getuid")];

pub fn whole_system_calls(recording: &mut Recording) -> Result<()> {
    recording.expect_complete()?;
    expect_only_possible(recording, &SYSTEM_CALLS)?;
    recording.expect_share("under_a", 20.0..=65.0, |stack| stack.has_in_order(&["under_a"]))
}

/// Without such samples a check would show nothing.
fn expect_landings(recording: &mut Recording, key: &str, least_percent: f64) -> Result<()> {
    let percent = 100.0 * recording.tally(key)? / recording.tally("samples")?;
    recording.expect_figure(&format!("the PMU's {key}"), percent, least_percent..=100.0)
}

fn whole_at_the_kernels_entry(recording: &mut Recording) -> Result<()> {
    expect_landings(recording, "syscall_entry", 2.0)?;
    whole_system_calls(recording)
}

fn corrected_for_skid(recording: &mut Recording) -> Result<()> {
    expect_landings(recording, "skidded", 10.0)?;
    expect_only_possible(recording, &SYSTEM_CALLS)?;
    recording.expect_complete()
}

fn each_process_has_its_own_stacks(recording: &mut Recording) -> Result<()> {
    recording.expect_complete()?;
    expect_only_possible(
        recording,
        &[
            (&["ping", "ping_write"], "write"),
            (&["ping", "ping_read"], "read"),
            (&["pong", "pong_write"], "write"),
            (&["pong", "pong_read"], "read"),
        ],
    )?;
    let borrowed = folded::count(&recording.stacks, |stack| {
        stack.has_in_order(&["ping", "main", "pong"]) || stack.has_in_order(&["pong", "main", "ping"])
    });
    ensure!(borrowed == 0, "{borrowed} samples have the other process's stack");
    recording.expect_share("ping", 35.0..=65.0, |stack| stack.frames[0] == "ping")
}

fn whole_in_a_switch(recording: &mut Recording) -> Result<()> {
    expect_landings(recording, "foreign_memory", 1.0)?;
    each_process_has_its_own_stacks(recording)
}

fn whole_without_waking(recording: &mut Recording) -> Result<()> {
    recording.expect_complete()?;
    recording.expect_share("in doze", NEARLY_ALL, |stack| user_frames(stack).last() == Some(&"doze"))?;
    recording.expect_figure("walked by sampler", recording.percent_of_taken("finished_on_host")?, 2.0..=60.0)
}

fn none_lost(recording: &mut Recording) -> Result<()> {
    recording.expect_figure("lost", recording.percent_of_taken("lost")?, 0.0..=0.0)?;
    both_processes(recording)
}

fn as_many_as_the_pmu_gave(recording: &mut Recording) -> Result<()> {
    let percent = 100.0 * recording.count("taken")? as f64 / recording.tally("samples")?;
    // The kernel starts with very short periods, so some early overflows land in the walks.
    recording.expect_figure("taken of the PMU's samples", percent, 97.0..=100.0)?;
    expect_the_pmus_cycles(recording)?;
    known_split(recording)
}

fn expect_the_pmus_cycles(recording: &mut Recording) -> Result<()> {
    let percent = 100.0 * recording.total_of("cycles")? / recording.tally("periods")?;
    recording.expect_figure("cycles of the PMU's", percent, 96.0..=104.0)
}

fn not_in_step(recording: &mut Recording) -> Result<()> {
    expect_the_pmus_cycles(recording)?;
    recording.expect_share("first_phase", 15.0..=25.0, |stack| stack.has_in_order(&["first_phase"]))
}

fn expect_ratio(recording: &mut Recording, [event, other]: [&str; 2], truth: f64, tolerance: f64) -> Result<()> {
    let percent = 100.0 * recording.total_of(event)? / recording.total_of(other)? / truth;
    recording.expect_figure(
        &format!("{event} for each {other}, of the truth"),
        percent,
        100.0 - tolerance..=100.0 + tolerance,
    )
}

fn known_ratios(recording: &mut Recording) -> Result<()> {
    expect_ratio(recording, ["instructions", "cycles"], 2.0, 8.0)?;
    expect_ratio(recording, ["branches", "instructions"], 0.25, 8.0)?;
    known_split(recording)
}

fn expect_cycles_of_cpu_time(recording: &mut Recording) -> Result<()> {
    let percent = 100.0 * recording.total_of("cycles")? / (recording.cpu_seconds()? * CYCLES_A_SECOND);
    recording.expect_figure("cycles of the CPU time's", percent, 60.0..=120.0)
}

fn scaled_for_turns(recording: &mut Recording) -> Result<()> {
    recording.expect_message("had a counter for only")?;
    recording.expect_figure("running", recording.health_of("cycles", "running_percent")?, 40.0..=60.0)?;
    expect_ratio(recording, ["instructions", "cycles"], 2.0, 15.0)?;
    expect_cycles_of_cpu_time(recording)
}

fn without_ebpf(recording: &mut Recording) -> Result<()> {
    ensure!(recording.run["backend"] == "perf", "the backend was {}", recording.run["backend"]);
    recording.expect_figure("running", recording.health_of("cycles", "running_percent")?, 40.0..=60.0)?;
    expect_ratio(recording, ["instructions", "cycles"], 2.0, 15.0)?;
    launched_split(recording)
}

fn only_computing(recording: &mut Recording) -> Result<()> {
    recording.expect_complete()?;
    recording.expect_share("compute", 90.0..=100.0, |stack| stack.has_in_order(&["main", "compute"]))
}

fn a_fair_share(recording: &mut Recording) -> Result<()> {
    const EVENTS: f64 = 6.0;
    let fair = EVENTS * recording.cpu_seconds()? * CYCLES_A_SECOND / 3e8;
    // About 18 samples, give or take 3.
    recording.expect_figure("taken of a fair share", 100.0 * recording.count("taken")? as f64 / fair, 35.0..=170.0)
}

fn no_more_expected(recording: &mut Recording) -> Result<()> {
    let percent = 100.0 * recording.count("expected")? as f64 / recording.count("taken")? as f64;
    recording.expect_figure("expected of taken", percent, 100.0..=115.0)
}

fn both_kinds_of_core(recording: &mut Recording) -> Result<()> {
    recording.expect_complete()?;
    recording.expect_figure("running", recording.health_of("cycles", "running_percent")?, NEARLY_ALL)?;
    expect_cycles_of_cpu_time(recording)
}

fn one_kind_of_core(recording: &mut Recording) -> Result<()> {
    both_kinds_of_core(recording)?;
    recording.expect_figure("running", recording.health_of("cpu_atom/cycles/", "running_percent")?, NEARLY_ALL)?;
    expect_ratio(recording, ["cpu_atom/cycles/", "cycles"], 0.5, 15.0)
}

fn scaled_for_throttling(recording: &mut Recording) -> Result<()> {
    recording.expect_message("throttled")?;
    recording.expect_figure("scale", 100.0 * recording.health_of("cycles", "scale")?, 130.0..=400.0)?;
    expect_cycles_of_cpu_time(recording)
}

fn below_the_cap(recording: &mut Recording) -> Result<()> {
    recording.expect_message("perf_event_max_sample_rate is 500")?;
    recording.expect_seldom_throttled()?;
    expect_ratio(recording, ["instructions", "cycles"], 2.0, 10.0)
}

/// At one sample for each tick, the kernel throttles an event at any rate.
fn starts_all_the_same(recording: &mut Recording) -> Result<()> {
    ensure!(recording.run["event"] == "cycles", "the default event was {}", recording.run["event"]);
    recording.expect_rooted()?;
    expect_cycles_of_cpu_time(recording)
}

fn slowed_on_each_thread(recording: &mut Recording) -> Result<()> {
    slowed_in_time(recording)?;
    // Throttling cannot be seen there, so it would show as missing cycles.
    expect_cycles_of_cpu_time(recording)?;
    recording.expect_figure(
        "samples a second",
        recording.count("taken")? as f64 / recording.cpu_seconds()?,
        100.0..=230.0,
    )
}

fn follows_the_kernels_own_cap(recording: &mut Recording) -> Result<()> {
    ensure!(recording.file("kernel.log")?.contains("lowering kernel.perf_event_max_sample_rate"), "the cap stayed");
    recording.expect_message("since a moment in the recording, kernel.perf_event_max_sample_rate is")?;
    ensure!(recording.count("taken")? >= FEWEST_SAMPLES, "too few samples");
    expect_cycles_of_cpu_time(recording)
}
