//! A check of one of a guest's recordings, and what it can ask of that recording.

use std::fs;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::folded::{self, Stack};

/// A share of fewer samples than this says little.
pub const FEWEST_SAMPLES: u64 = 50;
pub const NEARLY_ALL: RangeInclusive<f64> = 99.0..=100.0;

/// One recording's name, and what must hold of it.
pub struct Check {
    pub name: &'static str,
    /// The core checks together run each eBPF program, and each way of attaching it.
    pub is_core: bool,
    expectations: fn(&mut Recording) -> Result<()>,
}

impl Check {
    pub const fn new(name: &'static str, expectations: fn(&mut Recording) -> Result<()>) -> Self {
        Self { name, is_core: false, expectations }
    }

    pub const fn core(name: &'static str, expectations: fn(&mut Recording) -> Result<()>) -> Self {
        Self { name, is_core: true, expectations }
    }

    /// Judges the guest's files in `results`, and returns the figures that were measured.
    pub fn judge(&self, results: &Path) -> Result<String> {
        let mut recording = Recording::read(results, self.name)?;
        (self.expectations)(&mut recording)?;
        Ok(recording.figures.join(", "))
    }
}

/// What the guest recorded, and the figures taken from it so far.
pub struct Recording {
    name: String,
    results: PathBuf,
    pub stacks: Vec<Stack>,
    pub run: Value,
    figures: Vec<String>,
}

impl Recording {
    fn read(results: &Path, name: &str) -> Result<Self> {
        let file = |ending| results.join(format!("{name}.{ending}"));
        let status = fs::read_to_string(file("status")).context("it was never recorded")?;
        let status = status.trim();
        ensure!(status == "0", "sampler's exit status was {status}");
        let totals: Value = serde_json::from_slice(&fs::read(file("totals.json"))?)?;
        let (name, results, stacks) = (name.to_owned(), results.to_owned(), folded::read(&file("folded"))?);
        let mut recording = Self { name, results, stacks, run: totals["run"].clone(), figures: Vec::new() };
        recording.expect_every_sample_accounted_for()?;
        Ok(recording)
    }

    /// The recording whose name is this one's and `suffix`.
    pub fn companion(&self, suffix: &str) -> Result<Self> {
        Self::read(&self.results, &format!("{}{suffix}", self.name))
    }

    /// Any file that the guest sent.
    pub fn file(&self, name: &str) -> Result<String> {
        fs::read_to_string(self.results.join(name)).with_context(|| format!("the guest sent no {name}"))
    }

    /// One of the simulated PMU's own counts of the target's samples.
    pub fn tally(&self, key: &str) -> Result<f64> {
        let tally = self.file(&format!("{}.tally", self.name))?;
        let value = tally.split_whitespace().find_map(|field| field.strip_prefix(key)?.strip_prefix('='));
        Ok(value.with_context(|| format!("the tally has no {key}"))?.parse()?)
    }

    pub fn expect_message(&self, words: &str) -> Result<()> {
        ensure!(self.file(&format!("{}.log", self.name))?.contains(words), "sampler did not say `{words}`");
        Ok(())
    }

    /// A late tick can get any rate throttled, and so can the moments before a new cap is noticed.
    pub fn expect_seldom_throttled(&mut self) -> Result<()> {
        self.expect_figure("throttled", self.percent_of_taken("throttled")?, 0.0..=10.0)
    }

    /// The sum of an event's weights.
    pub fn total_of(&self, event: &str) -> Result<f64> {
        field_of_event(&self.run, event, "total")
    }

    pub fn health_of(&self, event: &str, key: &str) -> Result<f64> {
        field_of_event(&self.run["health"], event, key)
    }

    pub fn cpu_seconds(&self) -> Result<f64> {
        self.run["cpu_seconds"].as_f64().context("the run has no `cpu_seconds`")
    }

    pub fn expect_share(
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
    pub fn narrow_to(&mut self, what: &str, least_percent: f64, selects: impl Fn(&Stack) -> bool) -> Result<()> {
        self.expect_share(what, least_percent..=100.0, &selects)?;
        self.stacks.retain(selects);
        Ok(())
    }

    pub fn expect_rooted(&mut self) -> Result<()> {
        self.expect_share("from _start", NEARLY_ALL, |stack| stack.frames.get(1).is_some_and(|root| root == "_start"))
    }

    pub fn expect_complete(&mut self) -> Result<()> {
        self.expect_figure("complete", self.percent_of_taken("complete")?, NEARLY_ALL)
    }

    pub fn expect_walked_in_kernel(&mut self) -> Result<()> {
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

    pub fn expect_figure(&mut self, what: &str, percent: f64, expected: RangeInclusive<f64>) -> Result<()> {
        let figure = format!("{what} {percent:.1}%");
        ensure!(expected.contains(&percent), "{figure}, not {expected:?}");
        self.figures.push(figure);
        Ok(())
    }

    pub fn percent_of_taken(&self, key: &str) -> Result<f64> {
        Ok(100.0 * self.count(key)? as f64 / self.count("taken")?.max(1) as f64)
    }

    pub fn count(&self, key: &str) -> Result<u64> {
        let count = self.run["health"][key].as_u64();
        count.with_context(|| format!("the health report has no `{key}`"))
    }
}

fn field_of_event(parent: &Value, event: &str, key: &str) -> Result<f64> {
    let found = parent["events"].as_array().into_iter().flatten().find(|known| known["name"] == event);
    found.and_then(|found| found[key].as_f64()).with_context(|| format!("there is no `{key}` of {event}"))
}
