//! The machine that names are resolved for: this one, or one given by its CPUID and sysfs.

use std::fs::read_dir;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Result, ensure};

use super::cpuid::{CpuId, is_guest};
use super::names::Family;
use super::pmu::{CORE_PMUS, Pmu, SOFTWARE, is_core_name};

const DEVICES: &str = "bus/event_source/devices";

/// Its facts are read lazily, so making one costs nothing.
pub struct Machine {
    cpuid: OnceLock<CpuId>,
    /// The folder of PMUs. Without one, the vendor's standard PMUs stand in.
    devices: Option<PathBuf>,
    cores: OnceLock<Vec<Pmu>>,
    is_this: bool,
}

impl Machine {
    pub fn this() -> Self {
        let devices = Some(Path::new("/sys").join(DEVICES));
        Self { cpuid: OnceLock::new(), devices, cores: OnceLock::new(), is_this: true }
    }

    /// `sysfs` stands for `/sys`. With neither argument, it is this machine.
    pub fn described(cpuid: Option<CpuId>, sysfs: Option<&Path>) -> Result<Self> {
        if cpuid.is_none() && sysfs.is_none() {
            return Ok(Self::this());
        }
        if let Some(sysfs) = sysfs {
            ensure!(
                sysfs.join(DEVICES).is_dir(),
                "{} has no folder {DEVICES}; give --sysfs a folder that stands for /sys",
                sysfs.display()
            );
        }
        Ok(Self {
            cpuid: cpuid.map(OnceLock::from).unwrap_or_default(),
            devices: sysfs.map(|sysfs| sysfs.join(DEVICES)),
            cores: OnceLock::new(),
            is_this: false,
        })
    }

    pub fn cpu_name(&self) -> String {
        match self.family() {
            Some(family) => format!("{} ({})", family.name, self.cpuid()),
            None => self.cpuid().to_string(),
        }
    }

    /// Why hardware events cannot be had, and the remedy, if there is no PMU.
    pub fn missing_pmu(&self) -> Option<&'static str> {
        self.cores().is_empty().then(|| match self.is_this {
            true if is_guest() => {
                "this virtual machine has no PMU (no hardware counters); use a software event such as cpu-clock, or enable the virtual PMU in the hypervisor"
            }
            true => {
                "the kernel offers no PMU (no hardware counters) for this CPU; use a software event such as cpu-clock, or a newer kernel"
            }
            false => {
                "that sysfs has no PMU (no hardware counters), as in many virtual machines; use a software event such as cpu-clock, or --cpuid without --sysfs"
            }
        })
    }

    pub(super) fn cpuid(&self) -> &CpuId {
        self.cpuid.get_or_init(CpuId::this)
    }

    pub(super) fn family(&self) -> Option<&'static Family> {
        Family::of(self.cpuid())
    }

    /// One PMU for each kind of core.
    pub(super) fn cores(&self) -> &[Pmu] {
        // A kind whose cores are all offline keeps its folder.
        let has_cpus = |pmu: &Pmu| pmu.cpus.as_ref().is_none_or(|cpus| !cpus.is_empty());
        self.cores.get_or_init(|| {
            let mut cores = self.pmus_named(is_core_name);
            // The performance cores of a hybrid CPU go first.
            cores.sort_by_key(|pmu| CORE_PMUS.iter().position(|name| *name == pmu.name));
            cores.into_iter().filter(has_cpus).collect()
        })
    }

    pub(super) fn pmu(&self, name: &str) -> Option<Pmu> {
        match &self.devices {
            _ if name == SOFTWARE => Some(Pmu::software()),
            Some(devices) => Pmu::read(devices, name),
            None => self.standard_pmus().into_iter().find(|pmu| pmu.name == name),
        }
    }

    pub(super) fn all_pmus(&self) -> Vec<Pmu> {
        self.pmus_named(|_| true)
    }

    fn pmus_named(&self, is_wanted: fn(&str) -> bool) -> Vec<Pmu> {
        let Some(devices) = &self.devices else {
            return self.standard_pmus().into_iter().filter(|pmu| is_wanted(&pmu.name)).collect();
        };
        let names = read_dir(devices).into_iter().flatten().flatten().flat_map(|entry| entry.file_name().into_string());
        let mut pmus: Vec<_> =
            names.filter(|name| is_wanted(name)).filter_map(|name| Pmu::read(devices, &name)).collect();
        pmus.sort_by(|left, right| left.name.cmp(&right.name));
        pmus
    }

    fn standard_pmus(&self) -> Vec<Pmu> {
        Pmu::standard(self.cpuid().vendor(), self.family().is_some_and(Family::is_hybrid))
    }
}
