//! Every name that the binary lists, against what perf would open for it on the same made-up machine.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Command;

use sampler_tests::{Need, Scratch, Test, run, sampler, test, tools};

use super::machine::{Listed, Machine, Opened, SKYLAKE, ZEN_3, parse};

const RECENT_PERF: Need = Need::Other("perf 6.12 or later", || find_perf().is_some());

const FEWEST_NAMES: usize = 25;
/// perf 6.12 has only a first few of Lunar Lake's events.
const FEWEST_ON_LUNAR_LAKE: usize = 20;

/// Each family's name in the listing, and a CPUID from each of its ranges of models.
const FAMILIES: [(&str, &[&str]); 19] = [
    ("Zen 2", &["AuthenticAMD-23-31-0", "AuthenticAMD-23-71-0"]),
    ("Zen 3", &["AuthenticAMD-25-1-1", "AuthenticAMD-25-21-0", "AuthenticAMD-25-50-0"]),
    ("Zen 4", &["AuthenticAMD-25-11-1", "AuthenticAMD-25-61-2", "AuthenticAMD-25-A0-2"]),
    ("Zen 5", &["AuthenticAMD-26-2-1", "AuthenticAMD-26-44-0", "AuthenticAMD-26-70-0"]),
    ("Skylake", &["GenuineIntel-6-4E-3", SKYLAKE, "GenuineIntel-6-8E-A", "GenuineIntel-6-9E-A", "GenuineIntel-6-A5-2"]),
    ("Skylake server", &["GenuineIntel-6-55-4", "GenuineIntel-6-55-7"]),
    ("Ice Lake", &["GenuineIntel-6-7E-5"]),
    ("Ice Lake server", &["GenuineIntel-6-6A-6", "GenuineIntel-6-6C-1"]),
    ("Tiger Lake", &["GenuineIntel-6-8C-1"]),
    ("Rocket Lake", &["GenuineIntel-6-A7-1"]),
    ("Alder Lake", &["GenuineIntel-6-97-2", "GenuineIntel-6-9A-3"]),
    ("Raptor Lake", &["GenuineIntel-6-B7-1", "GenuineIntel-6-BA-2", "GenuineIntel-6-BF-2"]),
    ("Alder Lake-N", &["GenuineIntel-6-BE-0"]),
    ("Sapphire Rapids", &["GenuineIntel-6-8F-8"]),
    ("Emerald Rapids", &["GenuineIntel-6-CF-2"]),
    ("Meteor Lake", &["GenuineIntel-6-AA-4", "GenuineIntel-6-AC-0"]),
    ("Granite Rapids", &["GenuineIntel-6-AD-1"]),
    ("Sierra Forest", &["GenuineIntel-6-AF-3"]),
    ("Lunar Lake", &["GenuineIntel-6-BD-1"]),
];
const HYBRID_FAMILIES: [&str; 4] = ["Alder Lake", "Raptor Lake", "Meteor Lake", "Lunar Lake"];

/// `type`, `config` and `config1`.
type Attributes = (u32, u64, u64);
/// Put between the names, it shows where one ends in perf's output.
const DUMMY: Attributes = (1, 9, 0);

pub fn tests() -> Vec<Test> {
    let families = FAMILIES.map(|(family, cpuids)| {
        let name = format!("{}_matches_perf", family.to_lowercase().replace([' ', '-'], "_"));
        Test::new(name, [RECENT_PERF], move |scratch| cpuids.iter().for_each(|id| check_family(scratch, family, id)))
    });
    let others = [
        test!(portable_names_match_perf, RECENT_PERF),
        test!(terms_and_raw_codes_match_perf, RECENT_PERF),
        test!(no_family_escapes_the_comparison),
    ];
    families.into_iter().chain(others).collect()
}

fn find_perf() -> Option<PathBuf> {
    let is_recent = |perf: &PathBuf| {
        let version = Command::new(perf).arg("--version").output().map(|output| output.stdout).unwrap_or_default();
        let version = String::from_utf8_lossy(&version);
        let numbers = version.split(|letter: char| !letter.is_ascii_digit()).filter_map(|digits| digits.parse().ok());
        numbers.collect::<Vec<u32>>() >= vec![6, 12]
    };
    [tools::folder().join("perf/usr/bin/perf")].into_iter().chain(tools::find("perf")).find(is_recent)
}

/// What perf would open for each name. A set absorbs its retries.
fn ask_perf(scratch: &Scratch, machine: &Machine, names: &[&str]) -> Vec<BTreeSet<Attributes>> {
    let mut command = scratch.command(find_perf().expect("a declared need"));
    command.env("SYSFS_PATH", &machine.sysfs).env("PERF_CPUID", machine.cpuid);
    // Its status is that of opening the events here, which does not matter.
    let outcome = run(command.args(["stat", "-vv", "-e", &names.join(",dummy,"), "true"]));
    // What comes before this line is perf probing the kernel.
    let Some((_, opening)) = outcome.stderr.split_once("Control descriptor is not initialized") else {
        panic!("perf does not take every name on {}: {outcome}", machine.cpuid);
    };
    let attempts: Vec<_> = opening.split("perf_event_attr:").skip(1).map(parse_attributes).collect();
    let of_each_name = attempts.split(|attempt| *attempt == DUMMY).filter(|attempts| !attempts.is_empty());
    of_each_name.map(|attempts| attempts.iter().copied().collect()).collect()
}

/// perf leaves out a field that is 0.
fn parse_attributes(dump: &str) -> Attributes {
    let field = |label| {
        let mut lines = dump.lines().take_while(|line| !line.starts_with("---"));
        let value = lines.find_map(|line| line.trim().strip_prefix(label)?.split_whitespace().next()).unwrap_or("0");
        value.strip_prefix("0x").map_or_else(|| value.parse(), |hex| u64::from_str_radix(hex, 16)).expect("a number")
    };
    (field("type ") as u32, field("config "), field("{ bp_addr, config1 } "))
}

#[track_caller]
fn assert_same_as_perf(scratch: &Scratch, machine: &Machine, names: &[&str]) {
    let (opened, expected) = (machine.encode(names), ask_perf(scratch, machine, names));
    assert_eq!(expected.len(), names.len(), "perf gave {expected:x?} for {names:?}");
    for (name, expected) in names.iter().zip(expected) {
        let own = opened.iter().filter(|event| event.name == *name);
        let own: BTreeSet<_> = own.map(|event| (event.r#type, event.config, event.config1)).collect();
        assert_eq!(own, expected, "{name} on {}", machine.cpuid);
    }
}

fn check_family(scratch: &Scratch, family: &str, cpuid: &'static str) {
    let is_hybrid = HYBRID_FAMILIES.contains(&family);
    let machine = if is_hybrid { Machine::hybrid(scratch, cpuid) } else { Machine::new(scratch, cpuid) };
    let listing = machine.events(&[]).expect_status(0);
    assert!(listing.stdout.contains(&format!(" {family} (")), "{cpuid} is not taken for {family}");
    let names = machine.names("vendor");
    let fewest = if family == "Lunar Lake" { FEWEST_ON_LUNAR_LAKE } else { FEWEST_NAMES };
    assert!(names.len() >= fewest, "{family} has only {names:?}");
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    assert_same_as_perf(scratch, &machine, &names);

    // The vendor's standard formats, which stand in without --sysfs, must give the same bits.
    let standard = parse(&run(sampler(scratch).args(["events", "--json", "--cpuid", cpuid]).args(&names)));
    let bits = |events: Vec<Opened>| -> Vec<_> {
        events.into_iter().map(|event| (event.name, event.pmu, event.config, event.config1)).collect()
    };
    assert_eq!(bits(standard), bits(machine.encode(&names)));
}

/// Goes through every model number, so a family that is added to the binary must be added here.
fn no_family_escapes_the_comparison(scratch: &Scratch) {
    let mut found = BTreeSet::new();
    for vendor_and_family in ["GenuineIntel-6", "AuthenticAMD-23", "AuthenticAMD-25", "AuthenticAMD-26"] {
        // AMD numbers its models in blocks of 16.
        let step = if vendor_and_family.contains("AMD") { 16 } else { 1 };
        for model in (0..=0xff).step_by(step) {
            let cpuid = format!("{vendor_and_family}-{model:X}");
            let listing = run(sampler(scratch).args(["events", "--cpuid", &cpuid])).expect_status(0).stdout;
            let heading = listing.lines().find_map(|line| line.strip_prefix("Events of ")?.split_once(' '));
            found.extend(heading.and_then(|(_, rest)| rest.split_once(" (")).map(|(family, _)| family.to_owned()));
        }
    }
    assert_eq!(found, FAMILIES.iter().map(|(family, _)| (*family).to_owned()).collect());
}

fn portable_names_match_perf(scratch: &Scratch) {
    let machine = Machine::new(scratch, SKYLAKE);
    let listed: Vec<Listed> = parse(&machine.events(&["--json"]));
    let portable = listed.iter().filter(|entry| entry.kind != "vendor");
    let mut names: Vec<_> = portable.map(|entry| entry.name.as_str()).collect();
    assert!(names.len() >= 50, "{names:?}");
    names.extend(["cpu-cycles", "branch-instructions", "idle-cycles-frontend", "idle-cycles-backend"]);
    names.extend(["faults", "cs", "migrations", "l1d-read-miss", "LLC-misses", "Data-TLB-write-access", "bpu-miss"]);
    assert_same_as_perf(scratch, &machine, &names);
}

fn terms_and_raw_codes_match_perf(scratch: &Scratch) {
    let amd = Machine::new(scratch, ZEN_3);
    let names = ["cpu/event=0x1c2,umask=0x3/", "cpu/event=0xfff,cmask=2,inv,edge/", "r01c2", "EX_RET_BRN_MISP"];
    assert_same_as_perf(scratch, &amd, &names);
    assert_same_as_perf(scratch, &amd, &["cpu/r1a/", "cpu/ex_ret_brn,cmask=3/", "cpu/config=0x1234,config1=7/"]);

    let intel = Machine::new(scratch, SKYLAKE);
    intel.file("cpu/events/mem-loads", "event=0xcd,umask=0x1,ldlat=3");
    // No field is set twice: perf would OR the two values, where the later one wins here.
    let names = ["mem-loads", "cpu/mem-loads,cmask=1/", "cpu/event=0xb7,umask=1,offcore_rsp=0x3fbc000001/"];
    assert_same_as_perf(scratch, &intel, &names);
}
