//! Recordings on older kernels, whose verifiers differ, on a simulated PMU, on arm64, and of what no shared host
//! should be asked for: the whole machine, a lower cap on the sample rate, and CPUs going offline.
//!
//! The guest's scripts make the recordings and send the files back. They are judged here.

mod arm64_checks;
mod check;
mod clock_checks;
mod foreign_root;
mod initramfs;
mod kernel;
mod pmu_checks;
mod qemu;

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use check::Check;
use sampler_tests::Steal;

use crate::cpu::Cpu;
use crate::install;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Machine {
    WithoutPmu,
    WithSimulatedPmu,
    /// The emulator gives it a PMU, and pointer authentication.
    Arm64,
}

/// A kind of machine, and the series of Debian's kernel that it boots.
struct Guest {
    name: &'static str,
    series: &'static str,
    machine: Machine,
    has_large_pages: bool,
    unless_named: Part,
}

/// What a guest runs in a run of all guests, where time is short.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    Whole,
    /// These load the programs that walk stacks.
    Only(&'static [&'static str]),
    Nothing,
}

const fn guest(name: &'static str, series: &'static str, machine: Machine) -> Guest {
    Guest { name, series, machine, has_large_pages: false, unless_named: Part::Whole }
}

const GUESTS: [Guest; 10] = [
    guest("5.10", "5.10", Machine::WithoutPmu),
    guest("6.1", "6.1", Machine::WithoutPmu).briefly(&["python", "blocked", "agent"]),
    guest("6.12", "6.12", Machine::WithoutPmu),
    guest("pmu-5.10", "5.10", Machine::WithSimulatedPmu).briefly(&["python-callback", "with-software-events"]),
    guest("pmu-6.1", "6.1", Machine::WithSimulatedPmu).briefly(&["python-callback", "with-software-events"]),
    guest("pmu-6.12", "6.12", Machine::WithSimulatedPmu),
    guest("arm64", "6.1", Machine::Arm64),
    guest("arm64-5.10", "5.10", Machine::Arm64).only_by_name(),
    guest("arm64-6.12", "6.12", Machine::Arm64).only_by_name(),
    Guest { has_large_pages: true, ..guest("arm64-64k", "6.1", Machine::Arm64).only_by_name() },
];

/// Its guests run every check. To save time, the others by default run only the core checks.
const NEWEST_SERIES: &str = "6.12";

/// Which checks a guest runs.
pub enum Selection {
    Default,
    All,
    Named(Vec<String>),
}

impl Machine {
    fn cpu(self) -> Cpu {
        if self == Self::Arm64 { Cpu::Arm64 } else { Cpu::X86_64 }
    }
}

impl Guest {
    const fn briefly(self, checks: &'static [&'static str]) -> Self {
        Self { unless_named: Part::Only(checks), ..self }
    }

    const fn only_by_name(self) -> Self {
        Self { unless_named: Part::Nothing, ..self }
    }

    fn is_called(&self, name: &str) -> bool {
        name == self.name || (name == "pmu" && self.machine == Machine::WithSimulatedPmu)
    }

    fn checks(&self, selection: &Selection) -> Vec<&'static Check> {
        let all = match self.machine {
            Machine::WithoutPmu => clock_checks::CHECKS,
            Machine::WithSimulatedPmu => pmu_checks::CHECKS,
            Machine::Arm64 => arm64_checks::CHECKS,
        };
        let is_selected = |check: &&Check| match selection {
            Selection::Default => check.is_core || self.series == NEWEST_SERIES,
            Selection::All => true,
            Selection::Named(names) => names.iter().any(|name| name == check.name),
        };
        all.iter().filter(is_selected).collect()
    }
}

/// Each guest's, and one for all of those with a PMU.
pub fn names() -> Vec<&'static str> {
    GUESTS.iter().map(|guest| guest.name).chain(["pmu"]).collect()
}

/// gcc 12 built Debian 12's kernels, and so builds their modules.
const DEBIAN_PACKAGES: [&str; 8] =
    ["busybox-static", "cpio", "gcc-12", "make", "python3", "python3-dev", "util-linux", "xz-utils"];

/// Runs the selected checks on the guests called `name`, or on all. With `kept`, the folder of an
/// earlier run that failed, no guest is booted, and that run's recordings are judged again.
pub fn run(name: Option<&str>, selection: &Selection, kept: Option<&Path>) -> Result<()> {
    let mut scratch = tempfile::Builder::new().prefix("sampler-vm-").tempdir()?;
    let folder = kept.unwrap_or(scratch.path()).to_owned();
    let is_named = |guest: &&Guest| name.map_or(guest.unless_named != Part::Nothing, |name| guest.is_called(name));
    let (mut total, mut failures) = (0, Vec::new());
    for guest in GUESTS.iter().filter(is_named) {
        let mut checks = guest.checks(selection);
        if let (None, Selection::Default, Part::Only(few)) = (name, selection, guest.unless_named) {
            checks.retain(|check| few.contains(&check.name));
        }
        if checks.is_empty() {
            continue;
        }
        let results = folder.join(guest.name);
        let steal = Steal::start();
        if kept.is_none() {
            record(guest, &checks, &results)?;
        }
        total += checks.len();
        let mut failed = judge(guest, &checks, &results);
        if !failed.is_empty() && kept.is_none() && steal.has_disturbed() {
            failed.iter().for_each(|(_, failure)| println!("in the first attempt: {failure}"));
            let (again, results) = (Vec::from_iter(failed.into_iter().map(|(check, _)| check)), results.join("again"));
            steal.wait_for_calm();
            record(guest, &again, &results)?;
            failed = judge(guest, &again, &results);
        }
        failures.extend(failed.into_iter().map(|(_, failure)| failure));
    }
    ensure!(total > 0, "no check has such a name");
    // A long log is often read from its end only.
    failures.iter().for_each(|failure| println!("{failure}"));
    println!("{} passed, {} failed", total - failures.len(), failures.len());
    scratch.disable_cleanup(!failures.is_empty() && kept.is_none());
    ensure!(failures.is_empty(), "the guests' recordings and consoles are kept in {}", folder.display());
    Ok(())
}

/// Boots one guest, which makes the checks' recordings.
fn record(guest: &Guest, checks: &[&Check], results: &Path) -> Result<()> {
    install::apt(&DEBIAN_PACKAGES)?;
    let kernel = if guest.has_large_pages {
        kernel::build_with_large_pages(guest.series)?
    } else {
        kernel::install(guest.series, guest.machine.cpu())?
    };
    fs::create_dir(results)?;
    let scratch = tempfile::tempdir()?;
    let module =
        (guest.machine == Machine::WithSimulatedPmu).then(|| kernel.build_fake_pmu(scratch.path())).transpose()?;
    let names: Vec<_> = checks.iter().map(|check| check.name).collect();
    let initramfs = initramfs::build(guest.machine, module.as_deref(), &names, scratch.path())?;
    println!("booting {}", guest.name);
    if let Err(error) = qemu::boot(&kernel.image()?, &initramfs, guest.machine, results) {
        // Without results every check fails, and the console is shown.
        println!("the guest did not finish: {error:#}");
    }
    Ok(())
}

/// Prints a line for each check that passed, and returns one for each that failed.
fn judge<'a>(guest: &Guest, checks: &[&'a Check], results: &Path) -> Vec<(&'a Check, String)> {
    let (name, mut failures) = (guest.name, Vec::new());
    for check in checks {
        match check.judge(results) {
            Ok(figures) => println!("ok      {name} {}: {figures}", check.name),
            Err(error) => failures.push((*check, format!("FAILED  {name} {}: {error:#}", check.name))),
        }
    }
    if !failures.is_empty() {
        let console = fs::read(results.join(qemu::CONSOLE_FILE)).unwrap_or_default();
        println!("--- the console of {name}");
        println!("{}", String::from_utf8_lossy(&console).replace('\r', ""));
    }
    failures
}
