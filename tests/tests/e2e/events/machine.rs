//! Made-up machines: a CPUID, and a sysfs tree laid out as Linux lays it out for that CPU.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use sampler_tests::{Outcome, Scratch, run, sampler};
use serde::Deserialize;

pub const ZEN_3: &str = "AuthenticAMD-25-1-1";
pub const SKYLAKE: &str = "GenuineIntel-6-5E-3";
pub const ICE_LAKE_SERVER: &str = "GenuineIntel-6-6A-6";
pub const ALDER_LAKE: &str = "GenuineIntel-6-97-2";

pub const ATOM_TYPE: u32 = 8;
pub const IBS_OP_TYPE: u32 = 13;

const SHARED_FORMATS: [(&str, &str); 4] =
    [("umask", "config:8-15"), ("edge", "config:18"), ("inv", "config:23"), ("cmask", "config:24-31")];
const INTEL_FORMATS: [(&str, &str); 4] =
    [("event", "config:0-7"), ("frontend", "config1:0-23"), ("ldlat", "config1:0-15"), ("offcore_rsp", "config1:0-63")];

/// One entry of `sampler events NAME --json`.
#[derive(Debug, Default, Deserialize, PartialEq)]
#[serde(deny_unknown_fields)]
pub struct Opened {
    pub name: String,
    pub pmu: String,
    pub r#type: u32,
    pub config: u64,
    pub config1: u64,
    pub precise_ip: u8,
    pub config2: Option<u64>,
    pub exclude_user: Option<bool>,
    pub exclude_kernel: Option<bool>,
    pub period: Option<u64>,
    pub freq: Option<u64>,
    pub cpus: Option<Vec<u32>>,
}

/// One entry of `sampler events --json`.
#[derive(Debug, Deserialize)]
pub struct Listed {
    pub name: String,
    pub kind: String,
    pub description: String,
}

pub struct Machine<'a> {
    scratch: &'a Scratch,
    pub cpuid: &'static str,
    pub sysfs: PathBuf,
}

impl<'a> Machine<'a> {
    pub fn without_pmu(scratch: &'a Scratch, cpuid: &'static str) -> Self {
        let sysfs = scratch.folder(format!("sys-{}", scratch.names().len()));
        let machine = Self { scratch, cpuid, sysfs };
        machine.file("software/type", 1);
        machine
    }

    /// With one kind of core. An AMD machine has no IBS yet.
    pub fn new(scratch: &'a Scratch, cpuid: &'static str) -> Self {
        let machine = Self::without_pmu(scratch, cpuid);
        machine.core("cpu", 4);
        machine
    }

    pub fn hybrid(scratch: &'a Scratch, cpuid: &'static str) -> Self {
        let machine = Self::without_pmu(scratch, cpuid);
        machine.core("cpu_core", 4).file("cpu_core/cpus", "0");
        machine.core("cpu_atom", ATOM_TYPE).file("cpu_atom/cpus", "1");
        machine
    }

    pub fn with_ibs(self) -> Self {
        self.file("ibs_op/type", IBS_OP_TYPE).file("ibs_op/format/cnt_ctl", "config:19");
        self
    }

    fn core(&self, pmu: &str, type_: u32) -> &Self {
        let is_amd = self.cpuid.starts_with("AuthenticAMD");
        let own: &[_] = if is_amd { &[("event", "config:0-7,32-35")] } else { &INTEL_FORMATS };
        for (term, bits) in SHARED_FORMATS.iter().chain(own) {
            self.file(&format!("{pmu}/format/{term}"), bits);
        }
        self.file(&format!("{pmu}/type"), type_).file(&format!("{pmu}/caps/max_precise"), if is_amd { 0 } else { 3 })
    }

    /// Writes a file below the folder of PMUs.
    pub fn file(&self, path: &str, contents: impl ToString) -> &Self {
        let path = self.sysfs.join("bus/event_source/devices").join(path);
        fs::create_dir_all(path.parent().expect("a PMU's folder")).expect("create a PMU's folder");
        fs::write(path, contents.to_string() + "\n").expect("write a sysfs file");
        self
    }

    pub fn command(&self) -> Command {
        let mut command = sampler(self.scratch);
        command.args(["events", "--cpuid", self.cpuid, "--sysfs"]).arg(&self.sysfs).env_remove("LIBPFM_FORCE_PMU");
        command
    }

    #[track_caller]
    pub fn events(&self, arguments: &[&str]) -> Outcome {
        run(self.command().args(arguments))
    }

    #[track_caller]
    pub fn encode(&self, arguments: &[&str]) -> Vec<Opened> {
        parse(&run(self.command().arg("--json").args(arguments)))
    }

    #[track_caller]
    pub fn encode_one(&self, name: &str) -> Opened {
        let [only] = self.encode(&[name]).try_into().expect("one encoding");
        only
    }

    /// The names of one kind that the binary lists for it.
    #[track_caller]
    pub fn names(&self, kind: &str) -> Vec<String> {
        let listed: Vec<Listed> = parse(&self.events(&["--json"]));
        listed.into_iter().filter(|entry| entry.kind == kind).map(|entry| entry.name).collect()
    }

    /// Requires the name to fail, with one line that holds all of `facts`.
    #[track_caller]
    pub fn assert_refuses(&self, name: &str, facts: &[&str]) {
        assert_one_error(self.events(&[name]), 1, facts);
    }
}

#[track_caller]
pub fn parse<T: serde::de::DeserializeOwned>(outcome: &Outcome) -> Vec<T> {
    assert_eq!(outcome.status, 0, "{outcome}");
    serde_json::from_str(&outcome.stdout).unwrap_or_else(|error| panic!("{error}: {outcome}"))
}

#[track_caller]
pub fn assert_one_error(outcome: Outcome, status: i32, facts: &[&str]) {
    let outcome = outcome.expect_status(status);
    outcome.assert_message("error", facts);
    assert!(outcome.stdout.is_empty() && outcome.stderr.lines().count() == 1, "{outcome}");
}
