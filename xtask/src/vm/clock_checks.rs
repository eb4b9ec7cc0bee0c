//! The right answer for each recording that `assets/guest/clock.sh` makes.

use anyhow::{Result, ensure};

use super::check::{Check, FEWEST_SAMPLES, NEARLY_ALL, Recording};
use crate::folded;

/// The depth that `deep.c` recurses to.
const DEPTH: usize = 900;

/// In the order in which the guest records them.
pub const CHECKS: &[Check] = &[
    Check::core("attach", only_the_split),
    Check::core("per-task", only_the_split),
    Check::core("cgroup", only_the_split),
    Check::new("all", both_processes),
    Check::core("windows", both_processes),
    Check::new("launch", launched_split),
    Check::core("python", python_callback),
    Check::core("deep", deep_stack),
    Check::core("fork-exec", fork_and_exec),
    Check::core("wall", wall_shares),
    Check::core("blocked", blocked_python),
    Check::core("memory", known_sizes),
    Check::new("faults", page_faults),
    Check::core("agent", only_the_users_own),
    Check::new("static", only_the_split),
    Check::core("capabilities", only_the_split),
    Check::core("daemonset", nothing_lacking),
    Check::new("unprivileged", traced_as_a_child_only),
    Check::new("throttled", scaled_for_throttling),
    Check::new("throttled-perf", only_throttling_is_blamed),
    Check::new("low-cap", slowed_from_the_start),
    Check::new("lowered-cap", slowed_in_time),
    Check::new("low-kernel-depth", marked_as_cut),
    Check::new("unsafe-kernel", refused_unless_patched),
    Check::new("offline-cpu", only_the_split),
];

pub fn only_the_split(recording: &mut Recording) -> Result<()> {
    let strangers = folded::count(&recording.stacks, |stack| stack.frames[0] != "split");
    ensure!(strangers == 0, "{strangers} samples are of other processes");
    recording.expect_walked_in_kernel()?;
    known_split(recording)
}

pub fn launched_split(recording: &mut Recording) -> Result<()> {
    // Emulation makes the dynamic linker's work, which is not below `main`, a visible share.
    recording.expect_complete()?;
    recording.narrow_to("in main", 90.0, |stack| stack.has_in_order(&["main"]))?;
    known_split(recording)
}

fn traced_as_a_child_only(recording: &mut Recording) -> Result<()> {
    let refusal = recording.file("not-a-child.log")?;
    ensure!(refusal.contains("ptrace_scope is 1"), "attaching gave: {refusal}");
    ensure!(recording.run["backend"] == "ptrace", "the backend was {}", recording.run["backend"]);
    launched_split(recording)
}

pub fn both_processes(recording: &mut Recording) -> Result<()> {
    let bystander =
        folded::count(&recording.stacks, |stack| stack.has_in_order(&["bystander", "_start", "main", "run_split"]));
    ensure!(bystander >= FEWEST_SAMPLES, "the second process has {bystander} whole stacks");
    recording.narrow_to("first process", 10.0, |stack| stack.frames[0] == "split")?;
    known_split(recording)
}

pub fn nothing_lacking(recording: &mut Recording) -> Result<()> {
    let log = recording.file("daemonset.log")?;
    ensure!(!log.contains("CAP_"), "it wants a capability: {log}");
    let is_named = |frame: &String| frame.ends_with("_[k]") && !frame.starts_with("[kernel]");
    ensure!(
        folded::count(&recording.stacks, |stack| stack.frames.iter().any(is_named)) > 0,
        "no kernel frame has a name"
    );
    both_processes(recording)
}

pub fn known_split(recording: &mut Recording) -> Result<()> {
    recording.expect_rooted()?;
    for (function, percent) in [("half", 50.0), ("three_tenths", 30.0), ("fifth", 20.0)] {
        recording.expect_share(function, percent - 5.0..=percent + 5.0, |stack| {
            stack.has_in_order(&["main", "run_split", function])
        })?;
    }
    Ok(())
}

pub fn python_callback(recording: &mut Recording) -> Result<()> {
    recording.expect_complete()?;
    recording.expect_walked_in_kernel()?;
    recording.expect_share("in true order", NEARLY_ALL, |stack| {
        stack.has_in_order(&[
            "<module> (callback.py)",
            "outer (callback.py)",
            "call_back",
            "middle (callback.py)",
            "inner (callback.py)",
            "burn",
        ])
    })
}

pub fn deep_stack(recording: &mut Recording) -> Result<()> {
    recording.expect_rooted()?;
    recording.expect_walked_in_kernel()?;
    recording.expect_share("at full depth", NEARLY_ALL, |stack| {
        let levels = stack.frames.iter().filter(|frame| *frame == "descend");
        levels.count() == DEPTH
    })
}

pub fn fork_and_exec(recording: &mut Recording) -> Result<()> {
    recording.expect_complete()?;
    for stage in [
        ["fork_exec", "_start", "main", "before_fork"],
        ["fork_exec", "_start", "main", "in_child"],
        ["split", "_start", "main", "run_split"],
    ] {
        // Each stage takes a third of the time. Starting the two programs takes some too.
        recording.expect_share(stage[3], 20.0..=45.0, |stack| stack.has_in_order(&stage))?;
    }
    Ok(())
}

pub fn wall_shares(recording: &mut Recording) -> Result<()> {
    recording.narrow_to("main thread", 45.0, |stack| stack.has_in_order(&["_start", "main"]))?;
    for (function, percent) in [("compute", 30.0), ("take_a_nap", 50.0), ("wait_for_lock", 20.0)] {
        recording.expect_share(function, percent - 5.0..=percent + 5.0, |stack| stack.has_in_order(&[function]))?;
    }
    Ok(())
}

pub fn blocked_python(recording: &mut Recording) -> Result<()> {
    recording.expect_complete()?;
    for frames in [["listener (blocked.py)", "ksys_read_[k]"], ["sleeper (blocked.py)", "sort_key (blocked.py)"]] {
        recording.expect_share(frames[0], 45.0..=55.0, |stack| stack.has_in_order(&frames))?;
    }
    Ok(())
}

pub fn known_sizes(recording: &mut Recording) -> Result<()> {
    recording.expect_complete()?;
    for (event, mebibytes) in [("retained", 104.0), ("peak", 168.0), ("allocated", 625.0)] {
        let percent = 100.0 * recording.total_of(event)? / (mebibytes * f64::from(1 << 20));
        recording.expect_figure(&format!("{event}, of the truth"), percent, 97.0..=103.0)?;
    }
    recording.expect_share("keep_small", 7.0..=8.5, |stack| stack.has_in_order(&["_start", "main", "keep_small"]))
}

pub fn page_faults(recording: &mut Recording) -> Result<()> {
    recording.expect_complete()?;
    recording.expect_share("many_faults", 72.0..=78.0, |stack| stack.has_in_order(&["main", "many_faults"]))
}

pub fn only_the_users_own(recording: &mut Recording) -> Result<()> {
    // A process takes its new name a moment before its new privilege, so only its frames tell.
    let forbidden = folded::count(&recording.stacks, |stack| {
        ["setuid", "unreadable"].contains(&&*stack.frames[0]) && stack.has_in_order(&["_start"])
    });
    ensure!(forbidden == 0, "{forbidden} samples are of programs that the user may not trace");
    let warnings = recording.run["health"]["warnings"].to_string();
    ensure!(warnings.contains("2 processes were left out"), "the warnings are {warnings}");
    recording.narrow_to("own program", 85.0, |stack| stack.has_in_order(&["split", "_start", "main"]))?;
    known_split(recording)
}

fn scaled_for_throttling(recording: &mut Recording) -> Result<()> {
    let taken = 100.0 * recording.count("taken")? as f64 / recording.count("expected")? as f64;
    recording.expect_figure("taken of expected", taken, 5.0..=60.0)?;
    recording.expect_message("times, so its counts are scaled by")?;
    expect_true_time(recording)
}

fn only_throttling_is_blamed(recording: &mut Recording) -> Result<()> {
    ensure!(!recording.file("throttled-perf.log")?.contains("last interval"), "brief threads were blamed");
    scaled_for_throttling(recording)
}

fn expect_true_time(recording: &mut Recording) -> Result<()> {
    let percent = recording.total_of("cpu-clock")? / recording.cpu_seconds()? / 1e7;
    recording.expect_figure("scaled time of true time", percent, 80.0..=120.0)
}

fn slowed_from_the_start(recording: &mut Recording) -> Result<()> {
    recording.expect_message("perf_event_max_sample_rate is 250")?;
    recording.expect_rooted()?;
    expect_true_time(recording)
}

pub fn slowed_in_time(recording: &mut Recording) -> Result<()> {
    recording.expect_message("perf_event_max_sample_rate is 500")?;
    let taken = 100.0 * recording.count("taken")? as f64 / recording.count("expected")? as f64;
    recording.expect_figure("taken of expected", taken, 85.0..=110.0)?;
    recording.expect_seldom_throttled()
}

fn marked_as_cut(recording: &mut Recording) -> Result<()> {
    recording.expect_message("kernel stack deeper than the kernel's limit")?;
    recording.expect_figure("complete", recording.percent_of_taken("complete")?, 0.0..=0.0)?;
    recording.expect_share("marked", NEARLY_ALL, |stack| {
        ["listener (blocked.py)", "sleeper (blocked.py)"]
            .iter()
            .any(|frame| stack.has_in_order(&["[truncated]", frame]))
    })
}

fn refused_unless_patched(recording: &mut Recording) -> Result<()> {
    for (name, wanted) in [("refused", "1"), ("doctor", "0")] {
        let (status, log) = (recording.file(&format!("{name}.status"))?, recording.file(&format!("{name}.log"))?);
        let is_explained = ["Linux 6.1.27 can freeze", "hardened_usercopy=off", "SAMPLER_KERNEL_IS_PATCHED=1"];
        ensure!(
            status.trim() == wanted && is_explained.iter().all(|words| log.contains(words)),
            "{name}: {status} {log}"
        );
    }
    ensure!(!recording.file("doctor.log")?.contains("the programs load"), "doctor loaded the programs");
    only_the_split(recording)
}
