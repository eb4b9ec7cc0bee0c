//! One source of events, as its folder in sysfs describes it.

use std::collections::BTreeMap;
use std::fs::{read_dir, read_to_string};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::cpuid::Vendor;
use super::field::{Field, parse_ranges};
use super::spelling::{Term, parse_terms};
use super::{Encoding, Machine};

pub const TYPE_HARDWARE: u32 = 0;
pub const TYPE_SOFTWARE: u32 = 1;
pub const TYPE_TRACEPOINT: u32 = 2;
pub const TYPE_CACHE: u32 = 3;
pub const TYPE_RAW: u32 = 4;

/// The PMUs inside an x86 core. A machine has the first alone, or several of the others.
pub const CORE_PMUS: [&str; 4] = ["cpu", "cpu_core", "cpu_atom", "cpu_lowpower"];
/// How those inside an arm64 core start, as `armv8_pmuv3_0` does.
const ARM_CORE_PMUS: [&str; 3] = ["armv8_", "armv9_", "apple_"];
pub const IBS_OP: &str = "ibs_op";
pub const IBS_FETCH: &str = "ibs_fetch";
pub const SOFTWARE: &str = "software";

#[derive(Clone, Debug, Default)]
pub struct Pmu {
    pub name: String,
    pub type_: u32,
    /// The kernel numbers most PMUs at boot, so without sysfs their type is not known.
    pub type_is_assumed: bool,
    pub cpus: Option<Vec<u32>>,
    pub max_precise: Option<u8>,
    /// The kernel's own names for events, in lower case, and their terms.
    pub aliases: BTreeMap<String, String>,
    formats: BTreeMap<String, String>,
}

impl Pmu {
    pub fn read(devices: &Path, name: &str) -> Option<Self> {
        let folder = devices.join(name);
        let text = |file| read_to_string(folder.join(file)).ok();
        Some(Self {
            name: name.to_owned(),
            type_: text("type")?.trim().parse().ok()?,
            type_is_assumed: false,
            cpus: text("cpus").and_then(|list| parse_ranges(&list)).map(|list| list.into_iter().flatten().collect()),
            max_precise: text("caps/max_precise").and_then(|level| level.trim().parse().ok()),
            aliases: read_folder(&folder.join("events")),
            formats: read_folder(&folder.join("format")),
        })
    }

    pub fn software() -> Self {
        Self { name: SOFTWARE.to_owned(), type_: TYPE_SOFTWARE, ..Self::default() }
    }

    /// What Linux offers on this vendor's bare metal, for when there is no sysfs to read.
    pub fn standard(vendor: Vendor, is_hybrid: bool) -> Vec<Self> {
        const SHARED: &str = "umask=config:8-15 edge=config:18 inv=config:23 cmask=config:24-31";
        const AMD: &str = "event=config:0-7,32-35";
        const INTEL: &str = "event=config:0-7 pc=config:19 any=config:21 \
            offcore_rsp=config1:0-63 ldlat=config1:0-15 frontend=config1:0-23";
        let pmu = |name: &str, type_, formats: &[&str]| Self {
            name: name.to_owned(),
            type_,
            type_is_assumed: type_ != TYPE_RAW,
            formats: formats
                .iter()
                .flat_map(|list| list.split(' ').filter_map(|format| format.split_once('=')))
                .map(|(term, field)| (term.to_owned(), field.to_owned()))
                .collect(),
            ..Self::default()
        };
        match vendor {
            Vendor::Amd => vec![
                pmu("cpu", TYPE_RAW, &[SHARED, AMD]),
                pmu(IBS_FETCH, 10, &["rand_en=config:57"]),
                pmu(IBS_OP, 11, &["cnt_ctl=config:19"]),
            ],
            Vendor::Intel if is_hybrid => {
                vec![pmu("cpu_core", TYPE_RAW, &[SHARED, INTEL]), pmu("cpu_atom", 10, &[SHARED, INTEL])]
            }
            Vendor::Intel => vec![pmu("cpu", TYPE_RAW, &[SHARED, INTEL])],
            Vendor::Arm => vec![pmu("armv8_pmuv3_0", 10, &["event=config:0-15 long=config1:0"])],
            Vendor::Other => vec![pmu("cpu", TYPE_RAW, &[SHARED, "event=config:0-7"])],
        }
    }

    pub fn is_core(&self) -> bool {
        is_core_name(&self.name)
    }

    pub fn is_arm_core(&self) -> bool {
        self.is_core() && !CORE_PMUS.contains(&self.name.as_str())
    }

    pub fn encoding(&self, config: u64) -> Encoding {
        let (pmu, cpus) = (self.name.clone(), self.cpus.clone());
        Encoding { pmu, type_: self.type_, config, config1: 0, config2: 0, precise_ip: 0, cpus }
    }

    /// An event of the kernel's portable sets. On a hybrid CPU, the high half of `config` picks the PMU. arm64 knows
    /// that only from Linux 6.6, so it is left out where it can be.
    pub fn portable_encoding(&self, type_: u32, config: u64, machine: &Machine) -> Encoding {
        let is_alone = self.name == "cpu" || (self.is_arm_core() && machine.cores().len() == 1);
        let extended_type = if is_alone { 0 } else { u64::from(self.type_) << 32 };
        Encoding { type_, ..self.encoding(extended_type | config) }
    }

    /// Encodes a list such as `event=0xc4,umask=1`.
    pub fn encode(&self, terms: &str) -> Result<Encoding> {
        let mut encoding = self.encoding(0);
        // A default period belongs to whoever wrote the alias, not to the event.
        for term in parse_terms(terms)?.iter().filter(|term| term.key != "period") {
            self.store(term, &mut encoding)?;
        }
        Ok(encoding)
    }

    pub fn has_term(&self, key: &str) -> bool {
        self.format_of(key).is_some()
    }

    pub fn store(&self, term: &Term, encoding: &mut Encoding) -> Result<()> {
        let (pmu, key) = (&self.name, &term.key);
        let format = self.format_of(key).with_context(|| {
            let terms: Vec<_> = self.formats.keys().map(String::as_str).chain(["config", "period", "freq"]).collect();
            format!("the PMU {pmu} has no term `{key}`; use {}", terms.join(", "))
        })?;
        let field = Field::parse(format).with_context(|| {
            format!("cannot use {pmu}/format/{key}, which says `{format}`; give the bits with config= or config1=")
        })?;
        let (value, largest) = (term.number()?, field.largest_value());
        ensure!(value <= largest, "{key}={value:#x} is too wide for its field on {pmu}; give at most {largest:#x}");
        field.store(value, encoding);
        Ok(())
    }

    fn format_of(&self, key: &str) -> Option<&str> {
        match key {
            "config" => Some("config:0-63"),
            "config1" => Some("config1:0-63"),
            "config2" => Some("config2:0-63"),
            _ => self.formats.get(key).map(String::as_str),
        }
    }
}

pub fn is_core_name(name: &str) -> bool {
    CORE_PMUS.contains(&name) || ARM_CORE_PMUS.iter().any(|start| name.starts_with(start))
}

/// Leaves out files such as `energy-pkg.scale`, which annotate an event.
fn read_folder(folder: &Path) -> BTreeMap<String, String> {
    let entries = read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter_map(|entry| {
            let name = entry.file_name().into_string().ok().filter(|name| !name.contains('.'))?;
            Some((name.to_lowercase(), read_to_string(entry.path()).ok()?.trim().to_owned()))
        })
        .collect()
}
