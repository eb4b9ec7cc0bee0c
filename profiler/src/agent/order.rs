//! The texts of an order, and the recorder's settings that come of it.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use sampler_ebpf::config::MAX_DEPTH;

use super::protocol::Order;
use crate::events::{Machine, Plan, Rate, resolve};
use crate::ids::Pid;
use crate::profile::{Run, Tag};
use crate::record::{Settings, Target, procfs};

pub const DEFAULT_DEPTH: u32 = 1024;

/// `id` is the number by which the user knows it.
pub fn describe_process(id: u32, pid: Pid) -> String {
    format!("pid {id} ({})", String::from_utf8_lossy(&procfs::name(pid)))
}

fn rate_at(hz: f64) -> Result<Rate> {
    let time = Duration::try_from_secs_f64(hz.recip()).ok().filter(|time| !time.is_zero());
    Ok(Rate::Time(time.context("the frequency is out of range; give one such as 999")?))
}

impl Order {
    pub fn set_rate(&mut self, rate: Option<Rate>) {
        (self.interval, self.frequency) = match rate {
            Some(Rate::Events(count)) => (Some(count), None),
            Some(Rate::Time(time)) => (None, Some(time.as_secs_f64().recip())),
            None => (None, None),
        };
    }

    fn rate(&self) -> Result<Option<Rate>> {
        Ok(match (self.interval, self.frequency) {
            (None, None) => None,
            (Some(count @ 1..), None) => Some(Rate::Events(count)),
            (None, Some(hz)) => Some(rate_at(hz)?),
            _ => bail!("give either an interval above zero or a frequency"),
        })
    }

    fn plan(&self) -> Result<Plan> {
        let machine = Machine::this();
        let named = self.events.iter().map(|text| resolve(text, &machine));
        let presets = self.presets.iter().map(|preset| preset.events(&machine));
        let events = named.chain(presets).collect::<Result<Vec<_>>>()?.concat();
        Plan::new(events, self.mode, self.rate()?, self.default_frequency.map(rate_at).transpose()?, &machine)
    }

    /// What a recording says of itself, but for the times.
    pub fn facts(&self) -> Result<Run> {
        let tags = self.tags.iter().map(|tag| Tag::parse(tag).map_err(|remedy| anyhow!("tag `{tag}`: {remedy}")));
        Ok(Run {
            target: self.description.clone(),
            tags: tags.collect::<Result<_>>()?,
            command_line: self.command_line.clone(),
            ..procfs::describe_host()
        })
    }

    /// Any error is the order's own fault.
    pub fn settings(&self, target: Target) -> Result<Settings> {
        let max_depth = self.max_depth.unwrap_or(DEFAULT_DEPTH);
        ensure!((1..=MAX_DEPTH).contains(&max_depth), "max_depth is out of range; give 1 to {MAX_DEPTH}");
        Ok(Settings {
            target,
            with_descendants: !self.no_inherit,
            per_task: self.per_task,
            plan: self.plan()?,
            max_depth,
            keeps_timeline: !self.no_timeline,
            run: self.facts()?,
            owner: None,
            left_out: Vec::new(),
            leaves_out_clients: self.no_clients,
        })
    }
}
