//! Per-function totals and the run's health as plain text, for `.txt` and for the terminal.

use std::io::{self, Write};

use super::text::printable;
use crate::profile::Profile;
use crate::profile::totals::{callers, percent, totals};
use crate::profile::view::{Frame, View};

pub(super) fn write_report(view: &View<'_>, out: &mut dyn Write) -> io::Result<()> {
    write_health(view.profile, usize::MAX, out)?;
    view.profile.health.warnings.iter().try_for_each(|warning| writeln!(out, "warning: {}", printable(warning)))?;
    writeln!(out)?;
    write_totals(view, usize::MAX, out)
}

fn describe(view: &View<'_>, function: u32) -> String {
    let (label, module) = (view.label(Frame { function, detail: 0 }), view.function(function).module_name());
    let text = if label.contains(module) && label.starts_with('[') || module.is_empty() || module.starts_with("[k") {
        label.into_owned()
    } else {
        format!("{label}  [{}]", module.trim_matches(['[', ']']))
    };
    printable(&text).into_owned()
}

/// At most `most` functions, and then the callers of those that `--callers` names.
pub fn write_totals(view: &View<'_>, most: usize, out: &mut dyn Write) -> io::Result<()> {
    let whole = view.total();
    writeln!(out, "{:>9} {:>6} {:>9} {:>6}  function", "self", "%", "total", "%")?;
    for row in totals(view).into_iter().take(most) {
        let (own, total) = (percent(row.own, whole), percent(row.total, whole));
        writeln!(out, "{:>9} {own:>6.1} {:>9} {total:>6.1}  {}", row.own, row.total, describe(view, row.function))?;
    }
    let Some(pattern) = &view.options.callers else { return Ok(()) };
    for callee in (0..view.profile.functions.len() as u32).filter(|&function| view.matches(pattern, function)) {
        for (index, (caller, samples)) in callers(view, callee).into_iter().enumerate() {
            if index == 0 {
                writeln!(out, "\ncallers of {}", describe(view, callee))?;
            }
            writeln!(out, "{samples:>9} {:>6.1}  {}", percent(samples, whole), describe(view, caller))?;
        }
    }
    Ok(())
}

/// The account of the samples, with at most `most` causes of each kind of shortfall.
pub fn write_health(profile: &Profile, most: usize, out: &mut dyn Write) -> io::Result<()> {
    let (run, health) = (&profile.run, &profile.health);
    writeln!(
        out,
        "{} samples of {} in {:.2} s ({} expected): {} complete ({:.1}%), {} truncated, {} lost",
        health.taken,
        run.event,
        run.duration_seconds,
        health.expected,
        health.complete,
        percent(health.complete, health.taken),
        health.truncated,
        health.lost,
    )?;
    writeln!(
        out,
        "  {} walked in the kernel, {} finished on the host; throttled {} times",
        health.walked_in_kernel, health.finished_on_host, health.throttled
    )?;
    for (what, shortfalls) in [("truncated", &health.truncations), ("with unnamed frames", &health.unnamed)] {
        for shortfall in shortfalls.iter().take(most) {
            writeln!(
                out,
                "  {} {what} in {}: {}; remedy: {}",
                shortfall.samples,
                printable(&shortfall.module),
                shortfall.reason,
                shortfall.remedy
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
