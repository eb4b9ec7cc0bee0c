//! The account of a run's samples as plain text, for `.txt` and for the terminal.

use std::io::{self, Write};

use sampler_profile::Profile;
use sampler_profile::health::{EventHealth, Health, NOTABLE_SCALE, ProbeHealth, Shortfall, WaitHealth};
use sampler_profile::totals::percent;

use super::text::{counted, printable};

/// Of each kind of shortfall, in a summary.
const MOST_CAUSES: usize = 3;

pub(crate) fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let Some(health) = &profile.health else { return Ok(()) };
    write_counts(profile, health, out)?;
    writeln!(
        out,
        "  {} walked in the kernel, {} unwound in user space; throttled {} times",
        health.walked_in_kernel, health.unwound_in_user_space, health.throttled
    )?;
    let mut events = health.events.iter().filter(|event| health.events.len() > 1 || event.scale >= NOTABLE_SCALE);
    events.try_for_each(|event| write_event(event, out))?;
    health.waits.iter().try_for_each(|waits| write_waits(waits, out))?;
    health.discarded_chains.iter().try_for_each(|&chains| write_discarded(chains, out))?;
    health.probes.iter().try_for_each(|probes| write_probes(probes, out))?;
    health.truncations.iter().try_for_each(|shortfall| write_shortfall("truncated", shortfall, out))?;
    health.unnamed.iter().try_for_each(|shortfall| write_shortfall("with unnamed frames", shortfall, out))
}

/// One line, and then only what changes the result's meaning. Names are missed only in `unnamed_modules`.
pub fn write_what_matters(profile: &Profile, unnamed_modules: &[&str], out: &mut dyn Write) -> io::Result<()> {
    let Some(health) = &profile.health else { return Ok(()) };
    write_counts(profile, health, out)?;
    health.events.iter().filter(|event| event.scale >= NOTABLE_SCALE).try_for_each(|event| write_event(event, out))?;
    health.waits.iter().filter(|waits| waits.lost > 0).try_for_each(|waits| write_waits(waits, out))?;
    let discarded = health.discarded_chains.filter(|&chains| chains > health.taken / 100);
    discarded.iter().try_for_each(|&chains| write_discarded(chains, out))?;
    health.probes.iter().try_for_each(|probes| write_probes(probes, out))?;
    if health.truncated > health.taken / 100 {
        let mut causes = health.truncations.iter();
        causes.by_ref().take(MOST_CAUSES).try_for_each(|shortfall| write_shortfall("truncated", shortfall, out))?;
        if causes.len() > 0 {
            writeln!(
                out,
                "  and more truncated, for {} other causes: see a .txt or .totals.json output",
                causes.len()
            )?;
        }
    }
    let unnamed =
        health.unnamed.iter().filter(|shortfall| unnamed_modules.contains(&shortfall.module.trim_matches(['[', ']'])));
    unnamed.take(MOST_CAUSES).try_for_each(|shortfall| write_shortfall("with unnamed frames", shortfall, out))
}

fn write_counts(profile: &Profile, health: &Health, out: &mut dyn Write) -> io::Result<()> {
    writeln!(
        out,
        "{} samples of {} in {:.2} s ({} expected): {} complete ({:.1}%), {} truncated, {} lost",
        health.taken,
        printable(&health.events.iter().map(|event| event.name.as_str()).collect::<Vec<_>>().join(", ")),
        profile.run.sampled_seconds(),
        health.expected,
        health.complete,
        percent(health.complete, health.taken),
        health.truncated,
        health.lost,
    )
}

fn write_event(event: &EventHealth, out: &mut dyn Write) -> io::Result<()> {
    let EventHealth { taken, expected, running_percent, scale, .. } = event;
    write!(out, "  {}: {taken} samples ({expected} expected)", printable(&event.name))?;
    if *running_percent < 99.5 {
        write!(out, "; had a counter {running_percent:.0}% of the time")?;
    }
    if *scale >= NOTABLE_SCALE {
        write!(out, "; counts scaled by {scale:.2}")?;
    }
    writeln!(out)
}

fn write_waits(WaitHealth { seen, lost }: &WaitHealth, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "  threads left a CPU {seen} times; {lost} waits lost")
}

fn write_probes(probes: &ProbeHealth, out: &mut dyn Write) -> io::Result<()> {
    let ProbeHealth { calls, cost_seconds, late_processes, latest_seconds, .. } = *probes;
    write!(out, "  probing {calls} allocations cost the target about {cost_seconds:.2} s")?;
    if late_processes > 0 {
        let (forks, milliseconds) = (counted(late_processes, "fork"), (latest_seconds * 1e3).ceil());
        write!(out, "; after {forks}, a child's first {milliseconds} ms at most went unseen")?;
    }
    writeln!(out)
}

fn write_discarded(chains: u64, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "  {chains} chains of coroutines changed while they were read, so the frames in doubt were discarded")
}

fn write_shortfall(what: &str, shortfall: &Shortfall, out: &mut dyn Write) -> io::Result<()> {
    let [module, reason, remedy] =
        [&shortfall.module, &shortfall.reason, &shortfall.remedy].map(|text| printable(text));
    writeln!(out, "  {} {what} in {module}: {reason}; remedy: {remedy}", shortfall.samples)
}
