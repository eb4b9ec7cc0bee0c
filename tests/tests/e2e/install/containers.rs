//! The manual's recipes for containers, under runc, with the packages that `cargo xtask dist` builds.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;

use regex::Regex;
use sampler_tests::{
    Need, Outcome, Process, Record, Scratch, Stacks, Test, read_text, run, target_source, test, text_of, tools,
};
use serde_json::Value;

use super::packages::built;
use super::runc::{Container, PYTHON, RUNC};
use crate::fixtures::{NOBODY, around, recording_tests};
use crate::windows::stand_in::StandIn;

/// Enough for a share to be within 6 points, but for once in a million times.
const RECORDING: [&str; 4] = ["--frequency=1999", "--duration=1.5", "--output=-", "--format=folded"];

pub fn tests() -> Vec<Test> {
    let tests = [
        test!(a_container_is_recorded_from_the_host),
        test!(a_sidecar_needs_only_the_documented_capabilities),
        test!(a_sidecar_is_told_which_capability_it_lacks),
        test!(an_unprivileged_container_records_its_own_command),
        test!(the_wheel_installs_and_records_on_debian_11),
        test!(the_daemonset_pushes_samples_with_their_pod, Need::Tool("go")),
    ];
    let mut tests = recording_tests(tests.map(|test| test.needing(&RUNC).needing(&[Need::Tool("cargo")])));
    tests.push(test!(
        the_daemonset_fits_the_schema_of_kubernetes,
        Need::Other("kubernetes-validate", || validator().exists())
    ));
    tests
}

fn validator() -> PathBuf {
    tools::folder().join("kubernetes/bin/kubernetes-validate")
}

fn packaging(name: &str) -> PathBuf {
    tools::checkout().join("packaging").join(name)
}

fn copy_service(scratch: &Scratch) {
    for name in ["split.py", "workload.py"] {
        fs::copy(target_source("python").join(name), scratch.join(name)).unwrap();
    }
}

fn service(scratch: &Scratch) -> Container<'_> {
    copy_service(scratch);
    Container::new(scratch, &[PYTHON, "-B", "split.py"]).run_by(NOBODY)
}

fn start_ready(service: &Container<'_>) -> Process {
    let process = service.start();
    process.stdout_line("ready");
    process
}

/// A container of the image that the Containerfile describes.
fn from_image<'a>(scratch: &'a Scratch, arguments: &[&str]) -> Container<'a> {
    let (file, root) = (read_text(packaging("Containerfile")), scratch.folder("image"));
    assert!(file.contains("\nENTRYPOINT [\"/sampler\"]\n"), "{file}");
    let (_, stage) = file.split_once("\nFROM scratch AS amd64\n").unwrap();
    let source = stage.split_whitespace().find_map(|word| word.strip_prefix("sampler-*")).unwrap();
    fs::copy(built(scratch, source), root.join("sampler")).unwrap();
    Container::new(scratch, &[&["/sampler"], arguments].concat()).with_root(&root)
}

fn sidecar(scratch: &Scratch, service: &Container<'_>, capabilities: &[String]) -> Outcome {
    let arguments = [&RECORDING[..], &["--backend=ebpf", "--pid=1"]].concat();
    from_image(scratch, &arguments).sharing("pid", &service.pid()).with_capabilities(capabilities).run()
}

/// Those of each `docker run` in the manual: first for any host, and then the least.
fn documented_capabilities() -> [Vec<String>; 2] {
    let (manual, option) =
        (read_text(tools::checkout().join("docs/containers.md")), Regex::new(r"--cap-add=(\w+)").unwrap());
    let recipes = manual.split("\n\n").filter(|paragraph| paragraph.starts_with("    docker run"));
    let lists = recipes.map(|recipe| option.captures_iter(recipe).map(|found| found[1].to_owned()).collect());
    Vec::from_iter(lists).try_into().unwrap()
}

#[track_caller]
fn assert_whole_split(stacks: &Stacks) {
    stacks.assert_nearly_all("whole", |stack| stack.has("_start") && !stack.is_truncated());
    for (function, percent) in [("half", 50.0), ("three_tenths", 30.0), ("fifth", 20.0)] {
        stacks.assert_share(function, around(percent, 6.0), |stack| stack.has(&format!("{function} (split.py)")));
    }
}

#[track_caller]
fn stacks_of(outcome: Outcome) -> Stacks {
    let outcome = outcome.expect_status(0);
    Stacks::parse(&outcome.stdout).with_log(&outcome.stderr)
}

fn a_container_is_recorded_from_the_host(scratch: &Scratch) {
    let service = service(scratch);
    let _running = start_ready(&service);
    assert_whole_split(&Record::new(scratch).seconds(2.0).args(&["--pid", &service.pid()]).spawn().finish().stacks);
}

fn a_sidecar_needs_only_the_documented_capabilities(scratch: &Scratch) {
    let service = service(scratch);
    let _running = start_ready(&service);
    for capabilities in documented_capabilities() {
        assert_whole_split(&stacks_of(sidecar(scratch, &service, &capabilities)));
    }
}

fn a_sidecar_is_told_which_capability_it_lacks(scratch: &Scratch) {
    let service = service(scratch);
    let _running = start_ready(&service);
    for missing in ["BPF", "PERFMON", "SYS_PTRACE"] {
        let [_, mut capabilities] = documented_capabilities();
        capabilities.retain(|name| name != missing);
        let outcome = sidecar(scratch, &service, &capabilities);
        assert!(outcome.stderr.contains(&format!("grant CAP_{missing}, which this root lacks")), "{outcome}");
    }
}

fn an_unprivileged_container_records_its_own_command(scratch: &Scratch) {
    copy_service(scratch);
    fs::copy(built(scratch, "-static"), scratch.join("sampler")).unwrap();
    let briefly =
        scratch.write("briefly.py", read_text(scratch.join("split.py")).replace("itertools.count()", "range(900)"));
    fs::set_permissions(briefly, Permissions::from_mode(0o644)).unwrap();
    let command = ["./sampler", "--frequency=999", "--output=-", "--format=folded", "--", PYTHON, "-B", "briefly.py"];
    let outcome = Container::new(scratch, &command).run_by(NOBODY).run();
    outcome.assert_message("note", &["--backend ptrace"]);
    let stacks = stacks_of(outcome).select("in the script", |stack| stack.mentions("(briefly.py)"));
    stacks.assert_nearly_all("whole", |stack| stack.has("_start") && !stack.is_truncated());
    stacks.assert_share("half", around(50.0, 10.0), |stack| stack.has("half (briefly.py)"));
}

fn the_wheel_installs_and_records_on_debian_11(scratch: &Scratch) {
    const INSTALL: &str = "import glob, sys; sys.path += glob.glob('/usr/share/python-wheels/*.whl')
import pip._internal.cli.main as pip; sys.exit(pip.main(sys.argv[1:]))";
    const RECORD: &str = "import os, sys; sys.path.insert(0, 'place')
import sampler, sampler._tracing.extension as extension, workload
assert os.confstr('CS_GNU_LIBC_VERSION') == 'glibc 2.31' and extension.is_loaded
with sampler.Profiler(frequency=999, backend='ebpf') as profiler: workload.spin_for(0.5)
print(profiler.result.folded(), end='')";
    let wheel = built(scratch, ".whl");
    let name = wheel.file_name().unwrap().to_str().unwrap();
    assert!(name.contains("manylinux_2_17_"), "{name}");
    fs::copy(&wheel, scratch.join(name)).unwrap();
    copy_service(scratch);
    let temporary = scratch.folder("tmp");
    let python = |arguments: &[&str]| {
        let container = Container::new(scratch, &[&[PYTHON, "-B", "-c"], arguments].concat());
        // The scratch folder is the builder's.
        container.mounting(&temporary, "/tmp").with_capabilities(&["BPF", "PERFMON", "DAC_OVERRIDE"]).run()
    };
    python(&[INSTALL, "install", "--no-index", "--no-compile", "--target=place", name]).expect_status(0);
    stacks_of(python(&[RECORD])).assert_share("spin", 90.0..=100.0, |stack| stack.has("spin (workload.py)"));
}

/// The manifest's one container.
fn daemon(scratch: &Scratch) -> Value {
    const TO_JSON: &str = "import json, sys, yaml; print(json.dumps(list(yaml.safe_load_all(open(sys.argv[1])))))";
    let mut python = scratch.command(validator().with_file_name("python"));
    let documents = run(python.args(["-c", TO_JSON]).arg(packaging("daemonset.yaml"))).expect_status(0).stdout;
    serde_json::from_str::<Value>(&documents).unwrap()[1]["spec"]["template"]["spec"]["containers"][0].take()
}

fn the_daemonset_pushes_samples_with_their_pod(scratch: &Scratch) {
    let (id, links, server) = ("c".repeat(64), scratch.folder("links"), StandIn::accepting());
    let service = service(scratch).with_id(&id);
    let _running = start_ready(&service);
    symlink("/var/log/pods/unmounted", links.join(format!("web-7d9_shop_app-{id}.log"))).unwrap();

    let daemon = daemon(scratch);
    let texts = |list: &Value| -> Vec<String> { serde_json::from_value(list.clone()).unwrap() };
    let capabilities = texts(&daemon["securityContext"]["capabilities"]["add"]);
    assert_eq!(capabilities, documented_capabilities()[0]);
    // The whole machine is only recorded in the guests. This test's own child stands in for a process of the node.
    let outsider = crate::fixtures::start_split(scratch);
    let for_this_test = |argument: String| match argument.split('=').next() {
        Some("--all") => format!("--pid={},{}", service.pid(), outsider.pid()),
        Some("--push") => format!("--push={}", server.url),
        _ => argument.replace("$(NODE_NAME)", "node-1"),
    };
    let arguments = Vec::from_iter(texts(&daemon["args"]).into_iter().map(for_this_test));
    let arguments = Vec::from_iter(arguments.iter().map(String::as_str).chain(["--duration=2"]));
    let (host, state) = (std::process::id().to_string(), scratch.folder("state"));
    fs::set_permissions(&state, Permissions::from_mode(0o777)).unwrap();
    let container = from_image(scratch, &arguments).sharing("pid", &host).sharing("network", &host);
    let container = container.mounting(&state, "/state").mounting(&links, "/var/log/containers");
    container.with_capabilities(&capabilities).run().expect_status(0);

    let [request] = &server.requests()[..] else { panic!("not one request") };
    let series = request.push().labels;
    assert!(series["node"] == "node-1" && series["host"] == "node-1" && !series.contains_key("pod"), "{series:?}");
    let traces = request.shown_by_pprof(scratch, "-traces");
    let labels = ["pod:  web-7d9\n", "namespace:  shop\n", "container_name:  app\n", "container:  cccccccccccc\n"];
    for (frame, is_in_pod) in [("(split.py)", true), ("run_split", false)] {
        let stacks = Vec::from_iter(traces.split("-----------+").filter(|stack| stack.contains(frame)));
        let is_right = |stack: &&str| labels.iter().all(|label| stack.contains(label) == is_in_pod);
        assert!(!stacks.is_empty() && stacks.iter().all(is_right), "{frame}: {traces}");
    }
}

fn the_daemonset_fits_the_schema_of_kubernetes(scratch: &Scratch) {
    let manifest = packaging("daemonset.yaml");
    let misspelt = scratch.write("misspelt.yaml", read_text(&manifest).replace("hostPID", "hostPid"));
    let validate =
        |file| run(scratch.command(validator()).args(["--strict", "--kubernetes-version=1.34", text_of(file)]));
    let outcome = validate(&manifest).expect_status(0);
    assert_eq!(outcome.stdout.matches("passed for resource").count(), 2, "{outcome}");
    assert_ne!(validate(&misspelt).status, 0);
}
