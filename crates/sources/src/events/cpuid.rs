//! A CPU's model, as perf writes it: `AuthenticAMD-25-1-1`. For arm64 it is `Arm`, the implementer and the part.

use std::fmt;
use std::str::FromStr;

use super::cpuinfo;

const ARM: &str = "Arm";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vendor {
    Amd,
    /// Anyone's arm64 CPU.
    Arm,
    Intel,
    Other,
}

/// The stepping is left out, since no built-in encoding depends on it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CpuId {
    vendor_id: String,
    pub(super) family: u32,
    pub(super) model: u32,
}

impl CpuId {
    pub(super) fn vendor(&self) -> Vendor {
        match self.vendor_id.as_str() {
            "AuthenticAMD" => Vendor::Amd,
            ARM => Vendor::Arm,
            "GenuineIntel" => Vendor::Intel,
            _ => Vendor::Other,
        }
    }

    pub(super) fn this() -> Self {
        let field = |name| cpuinfo(name).unwrap_or_default();
        if cfg!(target_arch = "aarch64") {
            let number = |name| u32::from_str_radix(field(name).trim_start_matches("0x"), 16).unwrap_or(0);
            return Self { vendor_id: ARM.to_owned(), family: number("CPU implementer"), model: number("CPU part") };
        }
        Self {
            vendor_id: field("vendor_id"),
            family: field("cpu family").parse().unwrap_or(0),
            model: field("model").parse().unwrap_or(0),
        }
    }
}

/// arm64's kernel gives only numbers.
pub fn cpu_model() -> String {
    cpuinfo("model name").unwrap_or_else(|| CpuId::this().to_string())
}

pub(super) fn is_guest() -> bool {
    cpuinfo("flags").is_some_and(|flags| flags.split(' ').any(|flag| flag == "hypervisor"))
}

impl FromStr for CpuId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let hexadecimal = |digits| u32::from_str_radix(digits, 16).ok();
        let parse = || {
            let (vendor_id, family, model) = match text.split('-').collect::<Vec<_>>()[..] {
                [vendor, family, model] => (vendor, family, model),
                [vendor, family, model, stepping] => hexadecimal(stepping).and(Some((vendor, family, model)))?,
                _ => return None,
            };
            Some(Self { vendor_id: vendor_id.to_owned(), family: family.parse().ok()?, model: hexadecimal(model)? })
        };
        parse().ok_or(
            "write VENDOR-FAMILY-MODEL[-STEPPING], the family in decimal and the rest in hexadecimal, such as AuthenticAMD-25-1-1 or GenuineIntel-6-8F",
        )
    }
}

impl fmt::Display for CpuId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}-{}-{:X}", self.vendor_id, self.family, self.model)
    }
}
