//! Turns what the user wrote into events for one machine.
//!
//! A name is looked for among the kernel's portable events, raw codes, sysfs aliases, the built-in
//! vendor names and libpfm4, in that order.

use std::slice;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::cpuid::Vendor;
use super::names::{kernel, libpfm};
use super::pmu::{IBS_FETCH, IBS_OP, Pmu, SOFTWARE, TYPE_CACHE, TYPE_HARDWARE, TYPE_SOFTWARE};
use super::precise::{IBS_COUNTS_OPS, settle_precision};
use super::refusal::{cannot_sample, no_pmu, unknown_name, unusable_pmu};
use super::spelling::{Spelling, Term, split_list};
use super::{Encoding, Event, Machine, Meaning};

/// An event on one PMU.
type Placed = (Pmu, Encoding);

/// The events of one `--event` value.
pub fn resolve(text: &str, machine: &Machine) -> Result<Vec<Event>> {
    let events = split_list(text)?.into_iter();
    events.map(|text| resolve_one(text, machine).with_context(|| format!("event {text}"))).collect()
}

pub(super) fn resolve_one(text: &str, machine: &Machine) -> Result<Event> {
    let spelling = Spelling::parse(text)?;
    let mut notices = Vec::new();
    let named_pmu = spelling.has_slashes.then(|| machine.pmu(&spelling.head.to_lowercase())).flatten();
    let name = spelling.column_name(named_pmu.is_some());
    let placed = match named_pmu {
        Some(pmu) => vec![on_named_pmu(pmu, &spelling.terms, machine)?],
        None => by_name(&spelling, machine, &mut notices)?,
    };

    let meaning = placed.first().map_or(Meaning::Other, |(_, encoding)| meaning_of(encoding, machine));
    let mut encodings = Vec::new();
    for (mut pmu, mut encoding) in placed {
        check_can_sample(&encoding, machine)?;
        notices.extend(settle_precision(&spelling, &mut pmu, &mut encoding, machine)?);
        if pmu.type_is_assumed {
            notices.push(format!("{} gets its type at boot, so {} stands in; --sysfs gives it", pmu.name, pmu.type_));
        }
        encodings.push(encoding);
    }
    Ok(Event {
        notices: notices.iter().map(|notice| format!("{name}: {notice}")).collect(),
        name,
        meaning,
        period: spelling.period,
        frequency: spelling.frequency,
        in_user: spelling.in_user(),
        in_kernel: spelling.in_kernel(),
        encodings,
    })
}

/// `cpu/event=0xc4,umask=1/` or `cpu_atom/cycles/`.
fn on_named_pmu(pmu: Pmu, terms: &[Term], machine: &Machine) -> Result<Placed> {
    let is_ibs = [IBS_OP, IBS_FETCH].contains(&pmu.name.as_str());
    if !(pmu.is_core() || is_ibs || pmu.name == SOFTWARE) {
        return Err(cannot_sample(&format!("the PMU {}", pmu.name)));
    }
    ensure!(is_ibs || !terms.is_empty(), "it names a PMU but no event; write a name or terms between the slashes");
    let (names, fields): (Vec<_>, Vec<_>) =
        terms.iter().partition(|term| term.value.is_none() && !pmu.has_term(&term.key));
    let mut encoding = match names[..] {
        [] => pmu.encoding(0),
        [name] => match find(&name.key, slice::from_ref(&pmu), machine)?.pop() {
            Some((_, encoding)) => encoding,
            None if find(&name.key, machine.cores(), machine)?.is_empty() => {
                return Err(unknown_name(&name.key, machine));
            }
            None => bail!("the PMU {} does not have {}; write the name alone", pmu.name, name.key),
        },
        _ => bail!("it names more than one event; give each its own --event"),
    };
    refine(&pmu, &mut encoding, fields)?;
    Ok((pmu, encoding))
}

/// `cycles` or `ex_ret_brn/cmask=2/`, on every kind of core that has it.
fn by_name(spelling: &Spelling, machine: &Machine, notices: &mut Vec<String>) -> Result<Vec<Placed>> {
    let name = spelling.head.to_lowercase();
    let mut placed = find(&name, &[Pmu::software()], machine)?;
    if placed.is_empty() {
        placed = find(&name, machine.cores(), machine)?;
        if placed.is_empty() {
            return Err(why_not_found(spelling, &name, machine));
        }
        if placed.len() < machine.cores().len() {
            let pmus: Vec<_> = placed.iter().map(|(pmu, _)| pmu.name.as_str()).collect();
            notices.push(format!("it is known only on {}, so the other cores are not sampled", pmus.join(" and ")));
        }
    }
    for (pmu, encoding) in &mut placed {
        refine(pmu, encoding, &spelling.terms)?;
    }
    Ok(placed)
}

fn why_not_found(spelling: &Spelling, name: &str, machine: &Machine) -> anyhow::Error {
    let is_hardware = || {
        kernel::find(name).is_some()
            || kernel::raw(name).is_some()
            || machine.family().is_some_and(|family| family.events().any(|event| event.name == name))
            || libpfm::find(name, machine.cpuid()).is_some()
    };
    let as_pmu = || spelling.has_slashes.then(|| unusable_pmu(name, &spelling.terms, machine)).flatten();
    no_pmu(machine).filter(|_| is_hardware()).or_else(as_pmu).unwrap_or_else(|| unknown_name(name, machine))
}

/// A name in lower case, on those of `pmus` that have it.
fn find(name: &str, pmus: &[Pmu], machine: &Machine) -> Result<Vec<Placed>> {
    let mut placed = Vec::new();
    for pmu in pmus {
        placed.extend(find_built_in(name, pmu, machine)?.map(|encoding| (pmu.clone(), encoding)));
    }
    if placed.is_empty()
        && pmus.iter().any(Pmu::is_core)
        && let Some(found) = libpfm::find(name, machine.cpuid())
        && let Some(pmu) = pmus.iter().find(|pmu| pmu.type_ == found.type_)
    {
        placed.push((pmu.clone(), Encoding { config1: found.config1, ..pmu.encoding(found.config) }));
    }
    Ok(placed)
}

pub(super) fn find_built_in(name: &str, pmu: &Pmu, machine: &Machine) -> Result<Option<Encoding>> {
    match kernel::find(name) {
        Some((TYPE_SOFTWARE, config)) => return Ok((pmu.name == SOFTWARE).then(|| pmu.encoding(config))),
        Some((type_, config)) => return Ok(pmu.is_core().then(|| pmu.portable_encoding(type_, config, machine))),
        None if !pmu.is_core() => return Ok(None),
        None => {}
    }
    if let Some(config) = kernel::raw(name) {
        return Ok(Some(pmu.encoding(config)));
    }
    let terms = pmu.aliases.get(name).map(String::as_str).or_else(|| machine.family()?.terms_of(name, &pmu.name));
    terms.map(|terms| pmu.encode(terms)).transpose()
}

fn refine<'a>(pmu: &Pmu, encoding: &mut Encoding, terms: impl IntoIterator<Item = &'a Term>) -> Result<()> {
    terms.into_iter().try_for_each(|term| match encoding.type_ {
        TYPE_HARDWARE | TYPE_CACHE => Err(anyhow!(
            "a portable event takes only period=, freq= and name=; to set `{}`, start from a vendor's name or event=",
            term.key
        )),
        _ => pmu.store(term, encoding),
    })
}

pub(super) fn check_can_sample(encoding: &Encoding, machine: &Machine) -> Result<()> {
    const DUMMY_AND_BPF_OUTPUT: [u64; 2] = [9, 10];
    match encoding.type_ {
        TYPE_SOFTWARE if DUMMY_AND_BPF_OUTPUT.contains(&encoding.config) => Err(cannot_sample("a placeholder event")),
        TYPE_SOFTWARE | TYPE_HARDWARE | TYPE_CACHE => Ok(()),
        // Event 0 with the top bit of its mask set stands for a byte of the PERF_METRICS register.
        _ if encoding.config & 0x80ff == 0x8000 && machine.cpuid().vendor() == Vendor::Intel => {
            Err(cannot_sample("a top-down metric"))
        }
        _ => Ok(()),
    }
}

/// By encoding, so that every spelling of cycles is recognised.
fn meaning_of(encoding: &Encoding, machine: &Machine) -> Meaning {
    match (encoding.type_, encoding.config) {
        (TYPE_SOFTWARE, 0 | 1) => Meaning::Clock,
        (TYPE_HARDWARE, config) if config as u32 == 0 => Meaning::Cycles,
        (TYPE_HARDWARE, config) if config as u32 == 1 => Meaning::Instructions,
        (TYPE_SOFTWARE | TYPE_HARDWARE | TYPE_CACHE, _) => Meaning::Other,
        (_, config) if encoding.pmu == IBS_OP && config & IBS_COUNTS_OPS == 0 => Meaning::Cycles,
        _ if encoding.pmu.starts_with("ibs_") => Meaning::Other,
        (_, config) => match (machine.cpuid().vendor(), config) {
            (Vendor::Amd, 0x76) | (Vendor::Arm, 0x11) | (Vendor::Intel, 0x3c | 0x200) => Meaning::Cycles,
            (Vendor::Arm, 0xc0) => Meaning::Other,
            (_, 0xc0) | (Vendor::Arm, 0x08) | (Vendor::Intel, 0x100) => Meaning::Instructions,
            _ => Meaning::Other,
        },
    }
}
