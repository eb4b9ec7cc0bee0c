//! Says why an event cannot be had, and what to do about it.

use std::{fmt, io};

use anyhow::{Error, anyhow};
use nix::errno::Errno;
use sampler_system::privileges::why_events_are_forbidden;

use super::catalog::catalog;
use super::names::{families_with, kernel, libpfm};
use super::pmu::{IBS_FETCH, IBS_OP, Pmu, is_core_name};
use super::spelling::{Term, check_modifiers};
use super::{Encoding, Event, Machine};

const MOST_SUGGESTIONS: usize = 3;
/// How the names of PMUs and events outside the core start. They interrupt no particular thread.
const COUNTING_PMUS: [&str; 7] = ["msr", "power", "uncore", "cstate_", "amd_l3", "amd_df", "amd_umc"];
const COUNTING_EVENTS: [&str; 3] = ["unc_", "l3_lookup_state", "energy-"];

/// A word that is no event's name on any CPU, so it may be meant as a search.
#[derive(Debug)]
pub struct UnknownName(String);

impl fmt::Display for UnknownName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for UnknownName {}

/// A hardware event was asked for on a machine that has no PMU. It holds the reason and the remedy.
#[derive(Debug)]
pub struct NoPmu(&'static str);

impl fmt::Display for NoPmu {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "it is a hardware event, and {}", self.0)
    }
}

impl std::error::Error for NoPmu {}

pub(super) fn no_pmu(machine: &Machine) -> Option<Error> {
    machine.missing_pmu().map(|reason| NoPmu(reason).into())
}

pub(super) fn cannot_sample(what: &str) -> Error {
    anyhow!("{what} cannot sample code; count it with `perf stat`, or choose an event from `sampler events`")
}

/// For `name/terms/` where the machine has no such PMU, unless `name` looks meant as an event's.
pub(super) fn unusable_pmu(name: &str, terms: &[Term], machine: &Machine) -> Option<Error> {
    if COUNTING_PMUS.iter().any(|start| name.starts_with(start)) {
        return Some(cannot_sample(&format!("the PMU {name}")));
    }
    if [IBS_OP, IBS_FETCH].contains(&name) {
        return Some(anyhow!(
            "there is no IBS here: only AMD CPUs have it, and few virtual machines; use cycles or cpu-clock"
        ));
    }
    let is_core = is_core_name(name);
    if !is_core && !terms.iter().any(|term| ["event", "config"].contains(&term.key.as_str())) {
        return None;
    }
    let cores: Vec<_> = machine.cores().iter().map(|pmu| pmu.name.as_str()).collect();
    Some(match no_pmu(machine) {
        Some(error) => error,
        None => anyhow!("there is no PMU named {name}; use {}", cores.join(" or ")),
    })
}

/// For a name, in lower case, that no core of the machine has.
pub(super) fn unknown_name(name: &str, machine: &Machine) -> Error {
    if kernel::NEVER_SAMPLED.contains(&name) || COUNTING_EVENTS.iter().any(|start| name.starts_with(start)) {
        return cannot_sample("this event");
    }
    let is_outside_core = |pmu: &&Pmu| !pmu.is_core() && pmu.aliases.contains_key(name);
    if let Some(pmu) = machine.all_pmus().iter().find(is_outside_core) {
        return cannot_sample(&format!("its PMU, {},", pmu.name));
    }
    let names: Vec<_> = catalog(machine).into_iter().map(|entry| entry.name).collect();
    if let Some((head, tail)) = name.split_once(':') {
        let is_known = kernel::find(head).or(kernel::raw(head).map(|config| (0, config))).is_some()
            || names.iter().any(|known| known == head);
        if is_known && let Err(error) = check_modifiers(tail) {
            return error;
        }
    }

    let suggestions = match &nearest(name, &names)[..] {
        [] => String::new(),
        nearest => format!("did you mean {}? ", nearest.join(" or ")),
    };
    let cpu = machine.cpu_name();
    let owners = families_with(name);
    let Some(owner) = owners.first() else {
        let tracepoints = if name.contains(':') { ", and tracepoints are not supported" } else { "" };
        let more = libpfm::obstacle(machine.cpuid()).map(|obstacle| format!(", and {obstacle}")).unwrap_or_default();
        return UnknownName(format!(
            "no event has this name on {cpu}{tracepoints}; {suggestions}`sampler events` lists the names{more}"
        ))
        .into();
    };
    let origin = if owner.vendor != machine.cpuid().vendor() {
        format!("an {} event, of another vendor", owner.name.split(' ').next().unwrap_or(owner.name))
    } else if machine.family().is_some_and(|own| owners.iter().any(|owner| owner.name == own.name)) {
        "known only for a kind of core that is absent here".to_owned()
    } else {
        format!("known for other generations, such as {}", owner.name)
    };
    anyhow!("it is {origin}, and this CPU is {cpu}; {suggestions}`sampler events` lists this CPU's names")
}

/// Near by spelling, or by being the start of a longer name.
fn nearest<'a>(name: &str, names: &'a [String]) -> Vec<&'a str> {
    let (length, farthest) = (name.chars().count(), (name.len() / 3).max(2));
    let mut scored: Vec<_> = names
        .iter()
        .filter_map(|known| {
            let lower = known.to_lowercase();
            let is_start = name.len() > 3 && lower.starts_with(name);
            // The distance takes quadratic time, and is no less than the difference in length.
            let may_be_near = is_start || length.abs_diff(lower.len()) <= farthest;
            let distance = may_be_near.then(|| strsim::damerau_levenshtein(name, &lower))?;
            (distance > 0 && (is_start || distance <= farthest)).then_some((distance, known.as_str()))
        })
        .collect();
    scored.sort_unstable();
    scored.into_iter().take(MOST_SUGGESTIONS).map(|(_, known)| known).collect()
}

/// One line, with cause and remedy, for an error of `perf_event_open`.
pub fn explain_refusal(event: &Event, encoding: &Encoding, error: &io::Error, machine: &Machine) -> String {
    let pmu = &encoding.pmu;
    let errno = Errno::from_raw(error.raw_os_error().unwrap_or(0));
    let missing_pmu = encoding.is_hardware().then(|| no_pmu(machine)).flatten();
    let explanation = match (errno, missing_pmu) {
        (Errno::EACCES | Errno::EPERM, _) => format!("the kernel does not permit it; {}", why_events_are_forbidden()),
        (Errno::EMFILE | Errno::ENFILE, _) => {
            "too many files are open; raise `ulimit -n`, or ask for fewer events".to_owned()
        }
        (_, Some(missing)) => missing.to_string(),
        (Errno::ENOENT | Errno::ENODEV | Errno::ENXIO, _) if encoding.is_hardware() => format!(
            "the kernel does not support it on {}; choose one of this CPU's own names from `sampler events`",
            machine.cpu_name()
        ),
        (Errno::ENOENT, _) => "this kernel does not have it; choose another from `sampler events`".to_owned(),
        (Errno::EOPNOTSUPP, _) => {
            format!("{pmu} can count it here but cannot sample it, as in some virtual machines; use cpu-clock")
        }
        (Errno::EBUSY | Errno::ENOSPC, _) => format!("another program holds the counters of {pmu}; end it first"),
        (Errno::ENODATA, _) => "it works only in a group with a helper event; choose another event".to_owned(),
        (Errno::EINVAL, _) => format!(
            "{pmu} rejects config {:#x} with these settings; check its terms and modifiers, or sample it less often",
            encoding.config
        ),
        _ => format!("the kernel refuses it ({error}); run `sampler doctor`"),
    };
    format!("event {}: {explanation}", event.name)
}
