//! What was recorded, where and when, as plain text. What a profile does not say is left out.

use std::collections::BTreeSet;
use std::io::{self, Write};

use sampler_profile::Tag;
use sampler_profile::view::View;

use super::caption::{region_entries, sampled_time};
use super::text::printable;

const MOST_PROCESSES: usize = 8;

pub(super) fn write(view: &View<'_>, out: &mut dyn Write) -> io::Result<()> {
    let run = &view.profile.run;
    let known = |parts: &[&str]| parts.iter().copied().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(", ");
    let duration = if run.duration_seconds > 0.0 { sampled_time(run) } else { String::new() };
    let cpu_time = if run.cpu_seconds > 0.0 { format!("{:.2} s of CPU time", run.cpu_seconds) } else { String::new() };
    let facts = [
        ("target", run.target.clone()),
        ("processes", processes(view)),
        ("started", run.started().map(|time| time.strftime("%Y-%m-%d %H:%M:%S UTC").to_string()).unwrap_or_default()),
        ("duration", known(&[&duration, &cpu_time, &region_entries(run).unwrap_or_default()])),
        ("host", known(&[&run.host, &run.cpu, &run.kernel])),
        ("recorder", known(&[&run.recorder, &run.backend])),
        ("command", run.command_line.join(" ")),
        ("tags", run.tags.iter().map(Tag::to_string).collect::<Vec<_>>().join(", ")),
        ("shown", format!("{} {}", view.total(), super::table::measure(view))),
    ];
    let mut facts = facts.iter().filter(|(_, value)| !value.is_empty());
    facts.try_for_each(|(name, value)| writeln!(out, "{name:<10} {}", printable(value)))
}

fn processes(view: &View<'_>) -> String {
    let names = view.profile.threads.iter().map(|thread| thread.process_name.as_str());
    let names: BTreeSet<_> = names.filter(|name| !name.is_empty()).collect();
    let listed = names.iter().copied().take(MOST_PROCESSES).collect::<Vec<_>>().join(", ");
    if names.len() > MOST_PROCESSES { format!("{listed} and {} more", names.len() - MOST_PROCESSES) } else { listed }
}
