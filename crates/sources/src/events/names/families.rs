//! Which CPU models have built-in names, and under which tags the tables list them.

use std::ops::RangeInclusive;

use crate::events::cpuid::{CpuId, Vendor};

pub struct Family {
    pub name: &'static str,
    pub vendor: Vendor,
    /// CPUID's family number, and its models.
    number: u32,
    models: &'static [RangeInclusive<u32>],
    /// The tag of its cores, and on a hybrid CPU that of its efficiency cores, which ends in `-e`.
    pub(super) tags: &'static [&'static str],
}

const fn amd(
    name: &'static str,
    number: u32,
    models: &'static [RangeInclusive<u32>],
    tags: &'static [&'static str],
) -> Family {
    Family { name, vendor: Vendor::Amd, number, models, tags }
}

const fn intel(name: &'static str, models: &'static [RangeInclusive<u32>], tags: &'static [&'static str]) -> Family {
    Family { name, vendor: Vendor::Intel, number: 6, models, tags }
}

/// The first match counts.
pub(super) static FAMILIES: &[Family] = &[
    amd("AMD Zen 2", 23, &[0x30..=0xff], &["zen2"]),
    amd("AMD Zen 3", 25, &[0x00..=0x0f, 0x20..=0x2f, 0x40..=0x5f], &["zen3"]),
    amd("AMD Zen 4", 25, &[0x10..=0x1f, 0x60..=0xaf], &["zen4"]),
    amd("AMD Zen 5", 26, &[0x00..=0x2f, 0x40..=0x4f, 0x60..=0x7f], &["zen5"]),
    intel("Intel Skylake", &[0x4e..=0x4e, 0x5e..=0x5e, 0x8e..=0x8e, 0x9e..=0x9e, 0xa5..=0xa6], &["skl"]),
    intel("Intel Skylake server", &[0x55..=0x55], &["skx"]),
    intel("Intel Ice Lake", &[0x7d..=0x7e], &["icl"]),
    intel("Intel Ice Lake server", &[0x6a..=0x6a, 0x6c..=0x6c], &["icx"]),
    intel("Intel Tiger Lake", &[0x8c..=0x8d], &["tgl"]),
    intel("Intel Rocket Lake", &[0xa7..=0xa7], &["icl"]),
    intel("Intel Alder Lake", &[0x97..=0x97, 0x9a..=0x9a], &["adl", "adl-e"]),
    intel("Intel Raptor Lake", &[0xb7..=0xb7, 0xba..=0xba, 0xbf..=0xbf], &["adl", "adl-e"]),
    intel("Intel Alder Lake-N", &[0xbe..=0xbe], &["adl-e"]),
    intel("Intel Sapphire Rapids", &[0x8f..=0x8f], &["spr"]),
    intel("Intel Emerald Rapids", &[0xcf..=0xcf], &["spr"]),
    intel("Intel Meteor Lake", &[0xaa..=0xaa, 0xac..=0xac], &["mtl", "mtl-e"]),
    intel("Intel Granite Rapids", &[0xad..=0xae], &["gnr"]),
    intel("Intel Sierra Forest", &[0xaf..=0xaf], &["srf"]),
    intel("Intel Lunar Lake", &[0xbd..=0xbd], &["lnl", "lnl-e"]),
];

impl Family {
    pub fn of(cpuid: &CpuId) -> Option<&'static Self> {
        FAMILIES.iter().find(|family| {
            (family.vendor, family.number) == (cpuid.vendor(), cpuid.family)
                && family.models.iter().any(|models| models.contains(&cpuid.model))
        })
    }

    pub fn is_hybrid(&self) -> bool {
        self.tags.len() > 1
    }

    pub fn has_efficiency_cores(&self) -> bool {
        self.tags.iter().any(|tag| tag.ends_with("-e"))
    }

    /// A hybrid model that is sold without efficiency cores has a plain `cpu`.
    pub(super) fn tag_of(&self, pmu: &str) -> Option<&'static str> {
        match pmu {
            "cpu" | "cpu_core" => self.tags.first().copied(),
            "cpu_atom" => self.tags.get(1).copied(),
            _ => None,
        }
    }
}
