//! The account of a run's samples as plain text, for `.txt` and for the terminal.

use std::io::{self, Write};

use sampler_profile::Profile;
use sampler_profile::health::{EventHealth, WaitHealth};
use sampler_profile::totals::percent;

use super::text::printable;

/// With at most `most` causes of each kind of shortfall.
pub fn write(profile: &Profile, most: usize, out: &mut dyn Write) -> io::Result<()> {
    let (run, Some(health)) = (&profile.run, &profile.health) else { return Ok(()) };
    writeln!(
        out,
        "{} samples of {} in {:.2} s ({} expected): {} complete ({:.1}%), {} truncated, {} lost",
        health.taken,
        printable(&health.events.iter().map(|event| event.name.as_str()).collect::<Vec<_>>().join(", ")),
        run.sampled_seconds(),
        health.expected,
        health.complete,
        percent(health.complete, health.taken),
        health.truncated,
        health.lost,
    )?;
    writeln!(
        out,
        "  {} walked in the kernel, {} unwound in user space; throttled {} times",
        health.walked_in_kernel, health.unwound_in_user_space, health.throttled
    )?;
    for event in health.events.iter().filter(|event| health.events.len() > 1 || event.scale >= 1.005) {
        let EventHealth { taken, expected, running_percent, scale, .. } = event;
        write!(out, "  {}: {taken} samples ({expected} expected)", printable(&event.name))?;
        if *running_percent < 99.5 {
            write!(out, "; had a counter {running_percent:.0}% of the time")?;
        }
        if *scale >= 1.005 {
            write!(out, "; counts scaled by {scale:.2}")?;
        }
        writeln!(out)?;
    }
    if let Some(WaitHealth { seen, lost }) = health.waits {
        writeln!(out, "  threads left a CPU {seen} times; {lost} waits lost")?;
    }
    for (what, shortfalls) in [("truncated", &health.truncations), ("with unnamed frames", &health.unnamed)] {
        for shortfall in shortfalls.iter().take(most) {
            writeln!(
                out,
                "  {} {what} in {}: {}; remedy: {}",
                shortfall.samples,
                printable(&shortfall.module),
                printable(&shortfall.reason),
                printable(&shortfall.remedy)
            )?;
        }
        if shortfalls.len() > most {
            writeln!(
                out,
                "  and more {what}, for {} other causes: see a .txt or .totals.json output",
                shortfalls.len() - most
            )?;
        }
    }
    Ok(())
}
