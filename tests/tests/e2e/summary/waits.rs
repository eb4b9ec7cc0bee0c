//! Each kind of wait is told apart, and has the time that the program measured.

use std::fs;
use std::path::{Path, PathBuf};

use sampler_tests::{Need, Process, Scratch, Stacks, Test, read_text, target_source, test, text_of, wait_until};

use super::{PYTHON, finding, findings, number, record, report};
use crate::fixtures::own_figures;

const CPU_CONTROLLER: Need = Need::Other("a cgroup controller for CPUs", || cpu_hierarchy().is_some());

pub fn tests() -> Vec<Test> {
    vec![
        test!(each_kind_of_wait_has_its_time_and_line),
        test!(waits_for_a_cpu_are_told),
        test!(waits_for_the_disk_are_told),
        test!(waits_for_a_quota_are_told, CPU_CONTROLLER),
    ]
}

fn each_kind_of_wait_has_its_time_and_line(scratch: &Scratch) {
    let outcome = record(scratch)
        .args(&["--mode", "wall"])
        .launch([PYTHON, text_of(&target_source("python/waiting.py"))])
        .outcome;
    let (found, ways) = (findings(scratch, &[]), own_figures(&outcome.stdout));
    assert_eq!(ways.len(), 6);
    for (way, microseconds) in ways {
        let finding =
            found.iter().find(|finding| finding["wait"] == way).unwrap_or_else(|| panic!("no {way}: {outcome}"));
        assert!(finding["name"] == way && finding["kind"] == "line", "{way}: {outcome}");
        assert!((number(finding, "seconds") * 1e6 / microseconds - 1.0).abs() < 0.1, "{way}: {outcome}");
    }
    let idle = found.iter().find(|finding| finding["kind"] == "idle").expect("the pool");
    assert!(number(idle, "seconds") > 8.0 * 1.5, "{outcome}");
}

/// Gives the summary, and the program's own microseconds by name.
fn record_measured(scratch: &Scratch, target: Process, mode: &str) -> (String, impl Fn(&str) -> f64 + use<>) {
    let summary = record(scratch).args(&["--mode", mode]).attach_and_cue(&target).outcome.stderr;
    let stdout = target.finish().stdout;
    (summary, move |name| own_figures(&stdout["ready\n".len()..]).iter().find(|figure| figure.0 == name).unwrap().1)
}

fn start(scratch: &Scratch, job: &str) -> Process {
    Process::ready(scratch.command(PYTHON).arg(target_source("python/held_up.py")).arg(job))
}

#[track_caller]
fn assert_waited(scratch: &Scratch, kinds: &[&str], microseconds: f64, summary: &str) {
    let labels: Vec<_> = kinds.iter().map(|kind| format!("--where=wait={kind}")).collect();
    let options = Vec::from_iter(labels.iter().map(String::as_str).chain(["--focus", "^job$", "-o", "-"]));
    let waited = Stacks::parse(&report(scratch, &options)).total() as f64;
    assert!((waited / microseconds - 1.0).abs() < 0.1, "{waited} µs for {kinds:?}, of {microseconds}: {summary}");
}

fn waits_for_a_cpu_are_told(scratch: &Scratch) {
    let (summary, measured) = record_measured(scratch, start(scratch, "crowd"), "wall");
    assert_waited(scratch, &["cpu"], measured("off_cpu"), &summary);
    assert!(number(&finding(scratch, "crowded_cpus"), "percent") > 40.0 && !summary.contains("quota"), "{summary}");
}

fn waits_for_the_disk_are_told(scratch: &Scratch) {
    let (summary, measured) = record_measured(scratch, start(scratch, "disk"), "wall");
    assert_waited(scratch, &["disk"], measured("off_cpu"), &summary);
}

/// The folder, and the file and text that allow a fifth of a CPU.
fn cpu_hierarchy() -> Option<(&'static Path, &'static str, &'static str)> {
    let (first, second) = (Path::new("/sys/fs/cgroup/cpu"), Path::new("/sys/fs/cgroup"));
    let is_enabled = fs::read_to_string(second.join("cgroup.subtree_control"))
        .is_ok_and(|text| text.split_whitespace().any(|name| name == "cpu"));
    let in_first = first.join("cpu.cfs_quota_us").exists().then_some((first, "cpu.cfs_quota_us", "20000"));
    in_first.or(is_enabled.then_some((second, "cpu.max", "20000 100000")))
}

struct Limited(PathBuf);

impl Drop for Limited {
    fn drop(&mut self) {
        wait_until("the cgroup is empty", || read_text(self.0.join("cgroup.procs")).is_empty());
        fs::remove_dir(&self.0).unwrap();
    }
}

fn waits_for_a_quota_are_told(scratch: &Scratch) {
    let (root, file, limit) = cpu_hierarchy().unwrap();
    let cgroup = Limited(root.join(scratch.path().file_name().unwrap()));
    fs::create_dir(&cgroup.0).unwrap();
    fs::write(cgroup.0.join(file), limit).unwrap();
    for mode in ["cpu", "wall"] {
        let target = start(scratch, "crowd");
        fs::write(cgroup.0.join("cgroup.procs"), target.pid().to_string()).unwrap();
        let (summary, measured) = record_measured(scratch, target, mode);
        assert!(finding(scratch, "quota")["text"].to_string().contains("CPU quota"), "{summary}");
        if mode == "wall" {
            // Two processes share a CPU. So each also waits for the other, for as long as it runs itself.
            assert_waited(scratch, &["quota"], measured("off_cpu") - measured("on_cpu"), &summary);
            assert_waited(scratch, &["quota", "cpu"], measured("off_cpu"), &summary);
        }
    }
}
