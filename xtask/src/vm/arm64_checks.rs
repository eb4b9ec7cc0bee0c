//! The right answer for each recording that `assets/guest/arm64.sh` makes.

use anyhow::{Result, ensure};

use super::check::{Check, NEARLY_ALL, Recording};
use super::clock_checks::{
    blocked_python, both_processes, deep_stack, fork_and_exec, known_sizes, known_split, nothing_lacking,
    only_the_split, only_the_users_own, page_faults, python_callback, wall_shares,
};
use super::pmu_checks::{python_shares, user_frames, whole_system_calls};
use crate::folded::{self, Stack};

/// In the order in which the guest records them.
pub const CHECKS: &[Check] = &[
    Check::core("attach", split_on_cycles),
    Check::core("defaults", python_on_cycles),
    Check::core("python", python_callback),
    Check::core("python-launch", python_from_the_start),
    Check::core("frames", every_kind_of_frame),
    Check::new("frames-clock", every_kind_of_frame),
    Check::core("frames-perf", every_kind_of_frame),
    Check::core("frames-ptrace", every_kind_of_frame),
    Check::core("lazy-binding", whole_in_the_resolver),
    Check::new("musl", whole_without_start),
    Check::core("syscalls", whole_system_calls),
    Check::core("wall", wall_shares),
    Check::core("blocked", blocked_python),
    Check::core("blocked-ptrace", blocked_without_kernel_frames),
    Check::core("wall-ptrace", whole_in_a_lock),
    Check::core("memory", known_sizes),
    Check::new("undisturbed", was_sampled),
    Check::new("set-uid", was_sampled),
    Check::core("wheel", traced_region),
    Check::core("static", known_split),
    Check::new("per-task", split_on_cycles),
    Check::new("cgroup", split_on_cycles),
    Check::new("windows", both_processes),
    Check::new("deep", deep_stack),
    Check::new("fork-exec", fork_and_exec),
    Check::new("faults", page_faults),
    Check::new("agent", only_the_users_own),
    Check::new("capabilities", split_on_cycles),
    Check::new("daemonset", nothing_lacking),
];

fn expect_cycles(recording: &Recording) -> Result<()> {
    ensure!(recording.run["event"] == "cycles", "the default event was {}", recording.run["event"]);
    Ok(())
}

fn split_on_cycles(recording: &mut Recording) -> Result<()> {
    expect_cycles(recording)?;
    recording.expect_complete()?;
    only_the_split(recording)
}

fn python_on_cycles(recording: &mut Recording) -> Result<()> {
    expect_cycles(recording)?;
    recording.expect_complete()?;
    python_shares(recording)
}

fn python_from_the_start(recording: &mut Recording) -> Result<()> {
    recording.expect_share("in Python", 75.0..=100.0, |stack| stack.has_in_order(&["spin_for (workload.py)"]))
}

/// What follows `main` in each of the turns of `arm64_frames.c`. A star is any one frame.
const TURNS: [&[&str]; 6] = [
    &["in_leaf", "leaf"],
    &["in_assembly", "outer_assembly", "inner_assembly"],
    &["in_generated_code", "*", "leaf"],
    &["in_vdso", "clock_gettime", "*"],
    &["in_huge_frame", "huge_frame", "leaf"],
    &["in_handler", "interrupted", "__kernel_rt_sigreturn", "handler", "leaf"],
];

fn every_kind_of_frame(recording: &mut Recording) -> Result<()> {
    let is_in = |turn: &[&str], stack: &Stack| {
        let frames = user_frames(stack);
        let below_main = frames.rsplit(|&frame| frame == "main").next().unwrap_or_default();
        frames.first() == Some(&"_start")
            && below_main.len() >= turn.len()
            && turn.iter().zip(below_main).all(|(wanted, frame)| wanted == frame || *wanted == "*")
    };
    // perf copies only the innermost 64 KiB of a stack.
    let is_cut =
        |stack: &Stack| recording.run["backend"] == "perf" && stack.has_in_order(&["[truncated]", "huge_frame"]);
    let (cut, whole): (Vec<_>, _) = std::mem::take(&mut recording.stacks).into_iter().partition(is_cut);
    recording.stacks = whole;
    recording.expect_share("whole", NEARLY_ALL, |stack| !stack.has_in_order(&["[truncated]"]))?;
    for turn in TURNS.iter().filter(|turn| cut.is_empty() || turn[0] != "in_huge_frame") {
        recording.expect_share(turn[0], 2.0..=30.0, |stack| is_in(turn, stack))?;
    }
    let is_misplaced = |stack: &Stack| {
        let ends_a_turn = ["leaf", "inner_assembly"].iter().any(|name| user_frames(stack).last() == Some(name));
        // The signal may come before `interrupted` is reached.
        let is_early = stack.has_in_order(&["in_handler", "handler"]) && !stack.has_in_order(&["interrupted"]);
        ends_a_turn && stack.frames[1] == "_start" && !is_early && !TURNS.iter().any(|turn| is_in(turn, stack))
    };
    let misplaced = folded::count(&recording.stacks, is_misplaced);
    ensure!(misplaced == 0, "{misplaced} samples have impossible stacks");
    Ok(())
}

/// musl reaches the function that calls `main` by jumps alone.
fn whole_without_start(recording: &mut Recording) -> Result<()> {
    recording.expect_complete()?;
    recording.expect_walked_in_kernel()?;
    recording.expect_share("half", 45.0..=55.0, |stack| stack.has_in_order(&["libc_start_main_stage2", "main", "half"]))
}

fn whole_in_the_resolver(recording: &mut Recording) -> Result<()> {
    recording.expect_complete()?;
    recording.expect_share("in the dynamic linker", 50.0..=100.0, |stack| {
        stack.has_in_order(&["main", "read_clock"]) && stack.frames.iter().any(|frame| frame.starts_with("[ld-linux"))
    })
}

fn blocked_without_kernel_frames(recording: &mut Recording) -> Result<()> {
    recording.expect_complete()?;
    for function in ["listener (blocked.py)", "sort_key (blocked.py)"] {
        recording.expect_share(function, 45.0..=55.0, |stack| stack.has_in_order(&[function]))?;
    }
    Ok(())
}

fn whole_in_a_lock(recording: &mut Recording) -> Result<()> {
    recording.expect_complete()?;
    let frames = ["_start", "main", "wait_for_lock", "pthread_mutex_lock"];
    recording.expect_share("in the lock, of both threads' time", 7.0..=14.0, |stack| stack.has_in_order(&frames))
}

/// The target itself tells by its status whether it was disturbed.
fn was_sampled(recording: &mut Recording) -> Result<()> {
    recording.expect_share("with a root", 50.0..=100.0, |stack| !stack.has_in_order(&["[truncated]"]))
}

fn traced_region(recording: &mut Recording) -> Result<()> {
    recording.expect_message("the extension counted 7 calls")?;
    recording.expect_share("in the region", 90.0..=100.0, |stack| stack.has_in_order(&["spin_for (workload.py)"]))
}
