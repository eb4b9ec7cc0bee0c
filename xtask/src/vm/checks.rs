//! The right answer for each recording that `assets/guest/init` makes.

use std::fs;
use std::ops::RangeInclusive;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::folded::{self, Stack};

/// A share of fewer samples than this says little.
const FEWEST_SAMPLES: u64 = 50;
const NEARLY_ALL: RangeInclusive<f64> = 99.0..=100.0;
/// The depth that `deep.c` recurses to.
const DEPTH: usize = 900;

/// One recording's name, and what must hold of it.
pub struct Check {
    pub name: &'static str,
    expectations: fn(&mut Recording) -> Result<()>,
}

/// In the order in which the guest records them.
pub const CHECKS: [Check; 17] = [
    Check::new("attach", only_the_split),
    Check::new("per-task", only_the_split),
    Check::new("cgroup", only_the_split),
    Check::new("all", both_processes),
    Check::new("windows", both_processes),
    Check::new("launch", launched_split),
    Check::new("python", python_callback),
    Check::new("deep", deep_stack),
    Check::new("fork-exec", fork_and_exec),
    Check::new("wall", wall_shares),
    Check::new("blocked", blocked_python),
    Check::new("faults", page_faults),
    Check::new("agent", only_the_users_own),
    Check::new("static", only_the_split),
    Check::new("capabilities", only_the_split),
    Check::new("throttled", scaled_for_throttling),
    Check::new("offline-cpu", only_the_split),
];

impl Check {
    const fn new(name: &'static str, expectations: fn(&mut Recording) -> Result<()>) -> Self {
        Self { name, expectations }
    }

    /// Judges the guest's files in `results`, and returns the figures that were measured.
    pub fn judge(&self, results: &Path) -> Result<String> {
        let file = |ending| results.join(format!("{}.{ending}", self.name));
        let status = fs::read_to_string(file("status")).context("it was never recorded")?;
        let status = status.trim();
        ensure!(status == "0", "sampler's exit status was {status}");

        let totals: Value = serde_json::from_slice(&fs::read(file("totals.json"))?)?;
        let mut recording =
            Recording { stacks: folded::read(&file("folded"))?, run: totals["run"].clone(), figures: Vec::new() };
        recording.expect_every_sample_accounted_for()?;
        (self.expectations)(&mut recording)?;
        Ok(recording.figures.join(", "))
    }
}

fn only_the_split(recording: &mut Recording) -> Result<()> {
    let strangers = folded::count(&recording.stacks, |stack| stack.frames[0] != "split");
    ensure!(strangers == 0, "{strangers} samples are of other processes");
    recording.expect_walked_in_kernel()?;
    known_split(recording)
}

fn launched_split(recording: &mut Recording) -> Result<()> {
    // Emulation makes the dynamic linker's work, which is not below `main`, a visible share.
    recording.expect_complete()?;
    recording.narrow_to("in main", 90.0, |stack| stack.has_in_order(&["main"]))?;
    known_split(recording)
}

fn both_processes(recording: &mut Recording) -> Result<()> {
    let bystander =
        folded::count(&recording.stacks, |stack| stack.has_in_order(&["bystander", "_start", "main", "run_split"]));
    ensure!(bystander >= FEWEST_SAMPLES, "the second process has {bystander} whole stacks");
    recording.narrow_to("first process", 10.0, |stack| stack.frames[0] == "split")?;
    known_split(recording)
}

fn known_split(recording: &mut Recording) -> Result<()> {
    recording.expect_rooted()?;
    for (function, percent) in [("half", 50.0), ("three_tenths", 30.0), ("fifth", 20.0)] {
        recording.expect_share(function, percent - 5.0..=percent + 5.0, |stack| {
            stack.has_in_order(&["main", "run_split", function])
        })?;
    }
    Ok(())
}

fn python_callback(recording: &mut Recording) -> Result<()> {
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

fn deep_stack(recording: &mut Recording) -> Result<()> {
    recording.expect_rooted()?;
    recording.expect_walked_in_kernel()?;
    recording.expect_share("at full depth", NEARLY_ALL, |stack| {
        let levels = stack.frames.iter().filter(|frame| *frame == "descend");
        levels.count() == DEPTH
    })
}

fn fork_and_exec(recording: &mut Recording) -> Result<()> {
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

fn wall_shares(recording: &mut Recording) -> Result<()> {
    recording.narrow_to("main thread", 45.0, |stack| stack.has_in_order(&["_start", "main"]))?;
    for (function, percent) in [("compute", 30.0), ("take_a_nap", 50.0), ("wait_for_lock", 20.0)] {
        recording.expect_share(function, percent - 5.0..=percent + 5.0, |stack| stack.has_in_order(&[function]))?;
    }
    Ok(())
}

fn blocked_python(recording: &mut Recording) -> Result<()> {
    recording.expect_complete()?;
    for frames in [["listener (blocked.py)", "ksys_read_[k]"], ["sleeper (blocked.py)", "sort_key (blocked.py)"]] {
        recording.expect_share(frames[0], 45.0..=55.0, |stack| stack.has_in_order(&frames))?;
    }
    Ok(())
}

fn page_faults(recording: &mut Recording) -> Result<()> {
    recording.expect_complete()?;
    recording.expect_share("many_faults", 72.0..=78.0, |stack| stack.has_in_order(&["main", "many_faults"]))
}

fn only_the_users_own(recording: &mut Recording) -> Result<()> {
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
    let run = &recording.run;
    ensure!(run["health"]["warnings"].to_string().contains("throttled"), "no warning of throttling");
    let (sampled_ns, true_seconds) = (run["events"][0]["total"].as_f64(), run["cpu_seconds"].as_f64());
    let scaled = sampled_ns.zip(true_seconds).map_or(0.0, |(sampled_ns, seconds)| sampled_ns / seconds / 1e7);
    recording.expect_figure("scaled time of true time", scaled, 80.0..=120.0)
}

/// What the guest recorded, and the figures taken from it so far.
struct Recording {
    stacks: Vec<Stack>,
    run: Value,
    figures: Vec<String>,
}

impl Recording {
    fn expect_share(
        &mut self,
        what: &str,
        expected: RangeInclusive<f64>,
        selects: impl Fn(&Stack) -> bool,
    ) -> Result<()> {
        let samples = folded::count(&self.stacks, |_| true);
        ensure!(samples >= FEWEST_SAMPLES, "only {samples} samples");
        self.expect_figure(what, folded::percent(&self.stacks, selects), expected)
    }

    /// Keeps only the stacks that `selects` accepts, which must be `least_percent` or more.
    fn narrow_to(&mut self, what: &str, least_percent: f64, selects: impl Fn(&Stack) -> bool) -> Result<()> {
        self.expect_share(what, least_percent..=100.0, &selects)?;
        self.stacks.retain(selects);
        Ok(())
    }

    fn expect_rooted(&mut self) -> Result<()> {
        self.expect_share("from _start", NEARLY_ALL, |stack| stack.frames.get(1).is_some_and(|root| root == "_start"))
    }

    fn expect_complete(&mut self) -> Result<()> {
        self.expect_figure("complete", self.percent_of_taken("complete")?, NEARLY_ALL)
    }

    fn expect_walked_in_kernel(&mut self) -> Result<()> {
        let percent = self.percent_of_taken("walked_in_kernel")?;
        self.expect_figure("walked in the kernel", percent, 95.0..=100.0)
    }

    fn expect_every_sample_accounted_for(&mut self) -> Result<()> {
        let taken = self.count("taken")?;
        let accounted = self.count("complete")? + self.count("truncated")? + self.count("lost")?;
        ensure!(taken == accounted, "{taken} samples were taken, and {accounted} accounted for");
        self.figures.push(format!("{taken} samples"));
        Ok(())
    }

    fn expect_figure(&mut self, what: &str, percent: f64, expected: RangeInclusive<f64>) -> Result<()> {
        let figure = format!("{what} {percent:.1}%");
        ensure!(expected.contains(&percent), "{figure}, not {expected:?}");
        self.figures.push(figure);
        Ok(())
    }

    fn percent_of_taken(&self, key: &str) -> Result<f64> {
        Ok(100.0 * self.count(key)? as f64 / self.count("taken")?.max(1) as f64)
    }

    fn count(&self, key: &str) -> Result<u64> {
        let count = self.run["health"][key].as_u64();
        count.with_context(|| format!("the health report has no `{key}`"))
    }
}
