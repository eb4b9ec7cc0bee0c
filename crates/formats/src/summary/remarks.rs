//! Puts a summary's remarks into words.

use sampler_profile::summary::{GilContention, OddPeer, Remark, Stalls};
use sampler_profile::totals::percent;
use sampler_profile::{Language, Line, Resident, Role, Run};

use super::findings::{Finding, Wording, duration};
use crate::caption::bytes;
use crate::display_names::clipped;
use crate::text::{counted, listed};

impl<'a> Wording<'a> {
    pub fn remarks(&self) -> impl Iterator<Item = Finding<'a>> {
        self.summary.remarks.iter().map(|remark| self.remark(remark))
    }

    fn remark(&self, remark: &Remark) -> Finding<'a> {
        let (run, namer) = (&self.view.profile.run, self.namer());
        let share = |weight| format!("{:.0}%", percent(weight, self.summary.whole));
        let plain = |kind, text| Finding { kind, text, ..Finding::default() };
        let weighed = |kind, weight, text| Finding { text, ..self.weighing(kind, weight) };
        match *remark {
            Remark::MostlyWaiting => {
                let [used, all] =
                    [run.cpu_seconds, run.sampled_seconds()].map(|seconds| duration((seconds * 1e9) as u64));
                let text = format!(
                    "The target mostly waited: it used a CPU for {used} of {all}. To see for what, {}",
                    in_wall_mode(run)
                );
                plain("mostly_waiting", text)
            }
            Remark::Stalls(ref stalls) => self.stalls(stalls),
            Remark::HiddenTasks => plain(
                "hidden_tasks",
                "An asyncio task that awaits is on no thread. To see those, use --mode tasks.".to_owned(),
            ),
            Remark::OddPeer(ref odd) => self.odd_peer(odd),
            Remark::Gil(ref contention) => self.gil(contention),
            Remark::NoGil => plain("no_gil", "This Python is free-threaded, and has no GIL to wait for.".to_owned()),
            Remark::Quota(throttling) => {
                let often = percent(throttling.throttled_periods, throttling.periods);
                let text = format!(
                    "Its cgroup used up its CPU quota in {often:.0}% of the periods, and each time all its threads stood still. Raise the limit, or use fewer threads."
                );
                plain("quota", text)
            }
            Remark::CrowdedCpus(weight) => {
                let text = format!(
                    "{} is spent waiting for a CPU: more threads could run than there are CPUs for them.",
                    share(weight)
                );
                weighed("crowded_cpus", weight, text)
            }
            Remark::Collector { weight, ref lines } => {
                let causes =
                    lines.iter().map(|&(line, part)| format!("{} ({:.0}%)", namer.line(line), percent(part, weight)));
                let causes = listed(&causes.collect::<Vec<_>>());
                let text = format!(
                    "Garbage collection takes {}, set off at {causes}. The shares above include it.",
                    share(weight)
                );
                self.at(lines.first().map(|first| first.0), weighed("gc", weight, text))
            }
            Remark::Spread { function, weight, lines } => {
                let text =
                    format!("{} takes {} in all, spread over {lines} lines.", namer.function(function), share(weight));
                self.at(Some(Line { function, number: 0 }), weighed("spread", weight, text))
            }
            Remark::StartUp { weight, line } => {
                let line = line.filter(|line| line.number > 0);
                let cause = line.map(|line| format!(", mostly at {}", namer.line(line))).unwrap_or_default();
                self.at(
                    line,
                    weighed("start_up", weight, format!("Start-up, imports and exit take {}{cause}.", share(weight))),
                )
            }
            Remark::Kernel { weight, ref cause } => {
                let cause = cause.as_ref().map(|cause| format!(", mostly for {}", clipped(cause))).unwrap_or_default();
                weighed(
                    "kernel",
                    weight,
                    format!("{} is work in the kernel{cause}. The shares above include it.", share(weight)),
                )
            }
            Remark::Idle { weight, .. } if self.view.event.role == Role::Tasks => {
                let text =
                    format!("Left out: {} in which tasks awaited other tasks, or outside your code.", duration(weight));
                Finding { percent: None, ..weighed("idle", weight, text) }
            }
            Remark::Idle { weight, threads } => {
                let threads = counted(threads as u64, "thread");
                let text = format!(
                    "Left out: {} in which {threads} waited outside your code, as an idle pool does.",
                    duration(weight)
                );
                Finding { percent: None, ..weighed("idle", weight, text) }
            }
            Remark::Arenas { weight, growing } => {
                let surer = growing
                    .map(|line| format!(" The surest sign is the growth of larger blocks at {}.", namer.line(line)));
                let text = format!(
                    "{} is in arenas for Python's small objects. An arena goes to the line that first needed it, even if that line's own objects die soon.{} With PYTHONMALLOC=malloc, each object is seen.",
                    share(weight),
                    surer.unwrap_or_default()
                );
                self.at(growing, weighed("arenas", weight, text))
            }
            Remark::Peak { bytes: size, line, part } => {
                let text = format!(
                    "At the peak {} was held, {:.0}% of it by {}. To see all of that, use --show peak.",
                    bytes(size as f64),
                    percent(part, size),
                    namer.line(line)
                );
                self.at(Some(line), Finding { bytes: Some(size), ..plain("peak", text) })
            }
            Remark::Resident(resident) => resident_size(resident),
            Remark::FewSamples(count) => {
                let samples = counted(count, "sample");
                plain(
                    "few_samples",
                    format!(
                        "These shares are rough, since they rest on {samples}. Record for longer, or raise --frequency."
                    ),
                )
            }
        }
    }

    fn stalls(&self, &Stalls { count, weight, longest_ms, line: (line, at_line) }: &Stalls) -> Finding<'a> {
        let longest = duration(longest_ms.saturating_mul(1_000_000));
        let how_long = match count {
            1 => format!("once, for {longest}"),
            _ => format!("{count} times, for {} in all and {longest} at the longest", duration(weight)),
        };
        let (share, place) = (percent(at_line, weight), self.namer().place(line));
        let text = format!("One callback stalled the event loop {how_long}: {share:.0}% of that at {place}.");
        let (count, longest_seconds) = (Some(count), Some(longest_ms as f64 / 1e3));
        self.at(Some(line), Finding { text, count, longest_seconds, ..self.weighing("loop_stall", weight) })
    }

    fn gil(&self, GilContention { waiters, holder }: &GilContention) -> Finding<'a> {
        let name = |thread: u32| clipped(&self.view.profile.threads[thread as usize].name);
        let ((longest, its_time), weight) = (waiters[0], waiters.iter().map(|waiter| waiter.1).sum());
        let mut text = format!("{} waited {} for the GIL", name(longest), duration(its_time));
        if waiters.len() > 1 {
            text +=
                &format!(", and {} {}", counted(waiters.len() as u64 - 1, "other thread"), duration(weight - its_time));
        }
        if let &Some((line, thread, share)) = holder {
            text += &format!(
                ": {:.0}% of that while {} held it at {}",
                100.0 * share,
                name(thread),
                self.namer().line(line)
            );
        }
        self.at(holder.map(|holder| holder.0), Finding { text: text + ".", ..self.weighing("gil", weight) })
    }

    fn odd_peer(&self, odd: &OddPeer) -> Finding<'a> {
        let (&OddPeer { key, line, weight, usual, working, .. }, namer) = (odd, self.namer());
        let (one, others) =
            (odd.others.len() == 1, listed(&odd.others.iter().map(|other| clipped(other)).collect::<Vec<_>>()));
        let others = format!("{key}{} {others}", if one { "" } else { "s" });
        let function = if line.number == 0 {
            namer.line(line)
        } else {
            format!("{} ({})", namer.name(line.function), namer.line(line))
        };
        let mut text =
            format!("{key} {} spends {:.0}% of its work in {function}", clipped(&odd.value), percent(weight, working));
        text += &match usual {
            0 => format!(", unlike {others}"),
            _ => format!(", {:.0} times as much as {others}", weight as f64 / usual as f64),
        };
        if let Some((line, callee)) = odd.others_wait {
            let callee = callee.filter(|&callee| self.view.function(callee).language == Language::Python);
            let function = namer.name(callee.unwrap_or(line.function));
            text +=
                &format!(", which wait{} for it in {function}, at {}", if one { "s" } else { "" }, namer.line(line));
        }
        self.at(Some(line), Finding { text: text + ".", ..self.weighing("odd_peer", weight) })
    }
}

/// Sets the growth that the kernel has counted beside that which the probes have seen.
fn resident_size(Resident { growth_bytes, seen_bytes }: Resident) -> Finding<'static> {
    const NOTABLE_BYTES: f64 = (8 << 20) as f64;
    let (growth, seen) = (growth_bytes as f64, seen_bytes as f64);
    let change = if growth < 0.0 { "fell" } else { "grew" };
    let both = format!("The resident size {change} by {}, and the probes saw {}", bytes(growth.abs()), bytes(seen));
    let is_notable = |gap: f64| gap > NOTABLE_BYTES.max(growth.max(seen) / 3.0);
    let (kind, text) = if is_notable(growth - seen) {
        let causes = "an allocator that has no probes, memory that is freed and not given back, or older blocks that are only now written to";
        ("unexplained", format!("{both}. So {} is unexplained: it may be {causes}.", bytes(growth - seen)))
    } else if is_notable(seen - growth.max(0.0)) {
        ("resident", format!("{both}. So much of that was never written to, or took the place of memory from before."))
    } else {
        ("resident", format!("{both}."))
    };
    Finding { kind, text, bytes: Some(growth_bytes.max(0).cast_unsigned()), ..Finding::default() }
}

/// How to record the same target again. A command's arguments are not stored unless the user asked.
fn in_wall_mode(run: &Run) -> String {
    let words = &run.command_line;
    let is_ours = words.first().is_some_and(|program| program.rsplit('/').next() == Some("sampler"));
    let pids: Vec<_> = run
        .target
        .split(", ")
        .filter_map(|target| target.strip_prefix("pid ")?.split(' ').next()?.parse::<u32>().ok())
        .collect();
    let target = match words.iter().position(|word| word == "--") {
        _ if !is_ours => return "give the profiler mode=\"wall\".".to_owned(),
        Some(start) => {
            let more = if words.iter().any(|word| word == "--keep-arguments") { "" } else { " [ARGUMENTS]" };
            format!("{}{more}", shlex::try_join(words[start..].iter().map(String::as_str)).unwrap_or_default())
        }
        None if pids.is_empty() => return "record it with --mode wall.".to_owned(),
        None => {
            let pids = pids.iter().map(u32::to_string).collect::<Vec<_>>().join(",");
            format!("--pid {pids} --duration {:.0}", run.sampled_seconds().max(1.0))
        }
    };
    format!("run: sudo sampler --mode wall {}", clipped(&target))
}
