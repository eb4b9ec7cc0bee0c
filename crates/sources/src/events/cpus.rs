//! What this machine's CPUs offer.

use std::fs::{File, read_to_string};
use std::io::{BufRead, BufReader, ErrorKind};
use std::path::Path;
use std::sync::OnceLock;

use anyhow::{Result, anyhow};
use perf_event::Builder;
use perf_event::events::Hardware;

use super::Machine;
use super::pmu::Pmu;

pub fn online_cpus() -> Result<Vec<u32>> {
    aya::util::online_cpus().map_err(|(path, error)| anyhow!("cannot read {path}: {error}; mount sysfs"))
}

/// A field of the first CPU. The whole file is slow to produce on a large machine.
pub fn cpuinfo(name: &str) -> Option<String> {
    let lines = BufReader::new(File::open("/proc/cpuinfo").ok()?).lines().map_while(Result::ok);
    lines.take_while(|line| !line.is_empty()).find_map(|line| {
        let (key, value) = line.split_once(':')?;
        (key.trim() == name).then(|| value.trim().to_owned())
    })
}

/// Whether cycles can be sampled. A virtual machine often has no PMU, or one that can only count.
pub fn has_hardware_counters() -> bool {
    let has_cycles = |pmu: &Pmu| ["cpu-cycles", "cpu_cycles"].into_iter().any(|name| pmu.aliases.contains_key(name));
    match Builder::new(Hardware::CPU_CYCLES).sample_period(1 << 30).build() {
        // The agent may sample them for a user who may not try.
        Err(error) if error.kind() == ErrorKind::PermissionDenied => Machine::this().cores().iter().any(has_cycles),
        outcome => outcome.is_ok(),
    }
}

/// The most samples a second that the kernel allows on each CPU. It lowers this by itself when
/// samples are slow.
pub fn max_sample_rate() -> Option<u64> {
    read_to_string("/proc/sys/kernel/perf_event_max_sample_rate").ok()?.trim().parse().ok()
}

/// Cycles a second, without boost.
pub(super) fn nominal_speed_hz() -> Option<f64> {
    let from_cpuinfo = || Some(cpuinfo("cpu MHz")?.parse::<f64>().ok()? * 1e6);
    speed_from_driver_hz("base_frequency").or_else(from_cpuinfo).filter(|&speed| speed > 0.0)
}

/// Cycles a second with boost, as far as the kernel says.
pub(super) fn top_speed_hz() -> f64 {
    const FAST_CPU_HZ: f64 = 5e9;
    static SPEED_HZ: OnceLock<f64> = OnceLock::new();
    *SPEED_HZ.get_or_init(|| speed_from_driver_hz("cpuinfo_max_freq").or_else(nominal_speed_hz).unwrap_or(FAST_CPU_HZ))
}

fn speed_from_driver_hz(file: &str) -> Option<f64> {
    let text = read_to_string(Path::new("/sys/devices/system/cpu/cpu0/cpufreq").join(file)).ok()?;
    Some(text.trim().parse::<f64>().ok()? * 1e3).filter(|&speed| speed > 0.0)
}
