//! The names that a machine offers, with their descriptions.

use serde::Serialize;

use super::Machine;
use super::names::kernel;
use super::pmu::{IBS_FETCH, IBS_OP, Pmu};
use super::resolve::check_can_sample;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Software,
    Hardware,
    Cache,
    /// Named by the kernel's driver for this CPU.
    Sysfs,
    Vendor,
}

#[derive(Debug, Serialize)]
pub struct Entry {
    pub name: String,
    pub kind: Kind,
    pub description: String,
}

/// Sorted by kind. It holds the CPU's hardware events even where there is no PMU to open them on.
pub fn catalog(machine: &Machine) -> Vec<Entry> {
    let mut entries = Vec::new();
    let mut add = |kind, name: &str, description: String| {
        if !entries.iter().any(|entry: &Entry| entry.name == name) {
            entries.push(Entry { name: name.to_owned(), kind, description });
        }
    };
    for (kind, rows) in [(Kind::Software, kernel::SOFTWARE), (Kind::Hardware, kernel::HARDWARE)] {
        for (_, names, description) in rows {
            let synonym = names.get(1).map(|name| format!(" (also {name})")).unwrap_or_default();
            add(kind, names[0], format!("{description}{synonym}"));
        }
    }
    for (name, description) in kernel::cache_events() {
        add(Kind::Cache, &name, description);
    }
    for pmu in machine.cores() {
        for (name, terms) in pmu.aliases.iter().filter(|(name, _)| kernel::find(name).is_none()) {
            if pmu.encode(terms).and_then(|encoding| check_can_sample(&encoding, machine)).is_ok() {
                add(Kind::Sysfs, name, format!("{}/{terms}/", pmu.name));
            }
        }
    }
    let ibs = [(IBS_OP, "Micro-ops tagged by IBS, every so many cycles"), (IBS_FETCH, "Fetches tagged by IBS")];
    for (pmu, description) in ibs.into_iter().filter(|(pmu, _)| machine.pmu(pmu).is_some()) {
        add(Kind::Sysfs, &format!("{pmu}//"), description.to_owned());
    }
    let Some(family) = machine.family() else { return entries };
    for event in family.events() {
        let has_it = |pmu: &&Pmu| family.terms_of(event.name, &pmu.name).is_some();
        let pmus: Vec<_> = machine.cores().iter().filter(has_it).map(|pmu| pmu.name.as_str()).collect();
        if pmus.len() == machine.cores().len() {
            add(Kind::Vendor, event.name, event.description.to_owned());
        } else if !pmus.is_empty() {
            add(Kind::Vendor, event.name, format!("{} ({} only)", event.description, pmus.join(" and ")));
        }
    }
    entries
}
