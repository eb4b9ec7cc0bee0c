//! Precise sampling: PEBS on Intel and IBS on AMD, at the highest level on offer up to the one asked for.

use anyhow::{Result, ensure};

use super::cpuid::Vendor;
use super::pmu::{IBS_OP, Pmu, TYPE_HARDWARE, TYPE_RAW};
use super::spelling::{Precision, Spelling, Term};
use super::{Encoding, Machine};

/// The bit that makes `ibs_op` count micro-ops, not cycles.
pub const IBS_COUNTS_OPS: u64 = 1 << 19;

const HIGHEST_LEVEL: u8 = 3;
const HIGHEST_IBS_LEVEL: u8 = 2;
/// IBS cannot tell user from kernel. Kernels that offer this term drop the unwanted samples for it.
const IBS_FILTER: &str = "swfilt";

/// Sets `precise_ip`, and moves the event to IBS where that is the way. Returns a notice if it steps down.
pub fn settle_precision(
    spelling: &Spelling,
    pmu: &mut Pmu,
    encoding: &mut Encoding,
    machine: &Machine,
) -> Result<Option<String>> {
    let is_filtered = !(spelling.in_user() && spelling.in_kernel());
    let precision = spelling.precision();
    let (offered, reason) = if precision == Precision::Level(0) {
        (0, String::new())
    } else if !encoding.is_hardware() {
        (0, "only hardware events have levels of precision".to_owned())
    } else if pmu.is_arm_core() {
        (0, "Arm's counters are not precise".to_owned())
    } else if pmu.is_core() && machine.cpuid().vendor() != Vendor::Amd {
        match pmu.max_precise.unwrap_or(HIGHEST_LEVEL).min(HIGHEST_LEVEL) {
            0 => (0, format!("{} offers no PEBS here, as in many virtual machines", pmu.name)),
            level => (level, format!("PEBS on {} goes no higher", pmu.name)),
        }
    } else {
        match move_to_ibs(pmu, encoding, is_filtered, machine) {
            Ok(()) => (HIGHEST_IBS_LEVEL, "IBS goes no higher".to_owned()),
            Err(obstacle) => (0, obstacle.to_owned()),
        }
    };

    if is_filtered && encoding.is_hardware() && !pmu.is_core() {
        ensure!(pmu.has_term(IBS_FILTER), "IBS cannot tell user from kernel on this kernel; leave out u and k");
        pmu.store(&Term::flag(IBS_FILTER), encoding)?;
    }
    let Precision::Level(wanted) = precision else {
        encoding.precise_ip = offered;
        return Ok(None);
    };
    encoding.precise_ip = wanted.min(offered);
    Ok((wanted > offered).then(|| format!("precise level {wanted} steps down to {offered}, because {reason}")))
}

fn move_to_ibs(
    pmu: &mut Pmu,
    encoding: &mut Encoding,
    is_filtered: bool,
    machine: &Machine,
) -> Result<(), &'static str> {
    const CYCLES: u64 = 0x76;
    const RETIRED_OPS: u64 = 0xc1;
    if !pmu.is_core() {
        return Ok(());
    }
    let config = match (encoding.type_, encoding.config) {
        (TYPE_HARDWARE, 0) | (TYPE_RAW, CYCLES) => 0,
        (TYPE_RAW, RETIRED_OPS) => IBS_COUNTS_OPS,
        _ => return Err("AMD's IBS samples only cycles and micro-ops (r0c1)"),
    };
    let ibs = machine.pmu(IBS_OP).ok_or("there is no IBS here, as in most virtual machines")?;
    if is_filtered && !ibs.has_term(IBS_FILTER) {
        return Err("IBS cannot tell user from kernel on this kernel");
    }
    *encoding = ibs.encoding(config);
    *pmu = ibs;
    Ok(())
}
