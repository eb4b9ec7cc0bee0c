//! Converts between the options of a recording and the agent's message that asks for one.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use sampler_profile::Tag;
use sampler_record::Mode;
use sampler_sources::events::Rate;
use sampler_sources::{DEFAULT_DEPTH, RecordOptions, Target};
use sampler_system::ids::Pid;
use sampler_system::procfs;
use sampler_walker::MAX_DEPTH;

use super::protocol::StartRequest;

/// `id` is the number by which the user knows it.
pub fn describe_process(id: u32, pid: Pid) -> String {
    format!("pid {id} ({})", String::from_utf8_lossy(&procfs::name(pid)))
}

/// Setting a uprobe holds up every fork on the machine, for as long as the caller's own file system cares to take.
pub fn check_mode(mode: Mode) -> Result<()> {
    ensure!(mode != Mode::Memory, "the agent does not follow memory; run sampler, or the program, with sudo");
    Ok(())
}

impl From<&RecordOptions> for StartRequest {
    fn from(options: &RecordOptions) -> Self {
        let pids = if let Target::Processes(pids) = &options.target { &pids[..] } else { &[] };
        let mut request = Self {
            pids: pids.iter().map(|pid| pid.0).collect(),
            launch: matches!(options.target, Target::Command(_)),
            no_inherit: !options.with_descendants,
            no_clients: options.leaves_out_clients,
            events: options.events.clone(),
            presets: options.presets.clone(),
            mode: options.mode,
            default_frequency: options.default_rate.and_then(frequency_of),
            stall: options.stall.map(|stall| stall.as_secs_f64()),
            list_tasks: options.lists_tasks,
            max_depth: Some(options.max_depth),
            per_task: options.per_task,
            no_timeline: !options.keeps_timeline,
            tags: options.tags.iter().map(Tag::to_string).collect(),
            description: options.description.clone(),
            command_line: options.command_line.clone(),
            ..Self::default()
        };
        request.set_rate(options.rate);
        request
    }
}

fn frequency_of(rate: Rate) -> Option<f64> {
    if let Rate::Time(time) = rate { Some(time.as_secs_f64().recip()) } else { None }
}

impl StartRequest {
    pub fn set_rate(&mut self, rate: Option<Rate>) {
        self.interval = if let Some(Rate::Events(count)) = rate { Some(count) } else { None };
        self.frequency = rate.and_then(frequency_of);
    }

    /// `target` has the pids as the agent numbers them. Any error is a mistake in the request.
    pub fn options(&self, target: Target) -> Result<RecordOptions> {
        check_mode(self.mode)?;
        let max_depth = self.max_depth.unwrap_or(DEFAULT_DEPTH);
        ensure!((1..=MAX_DEPTH).contains(&max_depth), "max_depth is out of range; give 1 to {MAX_DEPTH}");
        let rate = match (self.interval, self.frequency) {
            (None, None) => None,
            (Some(count @ 1..), None) => Some(Rate::Events(count)),
            (None, Some(hz)) => Some(Rate::at_frequency(hz)?),
            _ => bail!("give either an interval above zero or a frequency"),
        };
        let stall = self.stall.map(|seconds| {
            let stall = Duration::try_from_secs_f64(seconds).ok().filter(|stall| !stall.is_zero());
            stall.context("stall is out of range; give seconds above zero, such as 0.02")
        });
        let tags = self.tags.iter().map(|tag| Tag::parse(tag).map_err(|remedy| anyhow!("tag `{tag}`: {remedy}")));
        Ok(RecordOptions {
            with_descendants: !self.no_inherit,
            leaves_out_clients: self.no_clients,
            events: self.events.clone(),
            presets: self.presets.clone(),
            mode: self.mode,
            rate,
            default_rate: self.default_frequency.map(Rate::at_frequency).transpose()?,
            stall: stall.transpose()?,
            lists_tasks: self.list_tasks,
            per_task: self.per_task,
            max_depth,
            keeps_timeline: !self.no_timeline,
            description: self.description.clone(),
            tags: tags.collect::<Result<_>>()?,
            command_line: self.command_line.clone(),
            ..RecordOptions::new(target)
        })
    }
}
