//! Containers: the target, or `sampler` itself, in other mount and PID namespaces.

use std::fs;

use sampler_tests::{Build, Need, Process, Record, Scratch, Test, read_text, test};

use crate::debug_data::WITH_DWARF;
use crate::fixtures::{assert_chain, assert_worker, build_worker, recording_tests, start};

const CONTAINER: [&str; 4] = ["unshare", "--pid", "--fork", "--mount-proc"];

/// Runs `box/program` with `inside` mounted over `box`, where the host has another program.
const SHADOWED: &str = r#"mount --bind inside box && exec box/program "$0""#;

pub fn tests() -> Vec<Test> {
    let tests = [
        test!(target_in_a_container),
        test!(brief_target_in_a_container),
        test!(target_in_a_chroot, Need::Tool("chroot")),
        test!(sampler_in_a_container_launching),
        test!(sampler_in_a_container_attaching),
    ];
    recording_tests(tests.map(|test| test.needing(&[Need::Tool("unshare")])))
}

fn in_container<'a>(command: &[&'a str]) -> Vec<&'a str> {
    [&CONTAINER, command].concat()
}

/// Starts a command in a container, and returns also its pid as the host sees it.
fn start_container(scratch: &Scratch, command: &[&str]) -> (Process, String) {
    let words = in_container(command);
    let container = Process::ready(scratch.command(words[0]).args(&words[1..]));
    let children = read_text(format!("/proc/{0}/task/{0}/children", container.pid()));
    (container, children.trim().to_owned())
}

fn build_shadowed_programs(scratch: &Scratch) {
    for (name, folder) in [("contained", "inside"), ("host", "box")] {
        let destination = scratch.folder(folder).join("program");
        fs::rename(build_worker(scratch, name), destination).unwrap();
    }
}

fn target_in_a_container(scratch: &Scratch) {
    build_shadowed_programs(scratch);
    let (_container, pid) = start_container(scratch, &["sh", "-c", SHADOWED, "1e9"]);
    let record = Record::new(scratch).args(&["--pid", &pid]).seconds(1.0);
    assert_chain(&record.start().finish().stacks, &["main", "contained_work"]);
}

fn brief_target_in_a_container(scratch: &Scratch) {
    build_shadowed_programs(scratch);
    let command = in_container(&["sh", "-c", SHADOWED, "100"]);
    let stacks = Record::new(scratch).launch(command).stacks;
    stacks.assert_none("the host's file", |stack| stack.has("host_work"));
    stacks.assert_at_least("the container's file", 75, |stack| {
        stack.root() == "_start" && stack.has_chain(&["main", "contained_work"])
    });
}

fn target_in_a_chroot(scratch: &Scratch) {
    scratch.folder("jail");
    let build = Build::new(scratch, "inlined.c").flags(&["-static"]);
    build.output("jail/program").compile();
    let target = Process::ready(scratch.command("chroot").args(["jail", "/program"]));
    let stacks = Record::new(scratch).attach(&target).stacks;
    assert_chain(&stacks, &WITH_DWARF);
}

fn sampler_in_a_container_launching(scratch: &Scratch) {
    build_worker(scratch, "child");
    let _outsider = start(scratch, &build_worker(scratch, "outsider"), &["1e9"]);
    let record = Record::new(scratch).under(&CONTAINER);
    let stacks = record.launch(["sh", "-c", "./child 500; true"]).stacks;
    assert_worker(&stacks, "child");
    stacks.assert_none("the outsider", |stack| stack.process == "outsider");
}

/// `--pid` is a number in the container, where it differs from the one that the kernel uses.
fn sampler_in_a_container_attaching(scratch: &Scratch) {
    build_worker(scratch, "inner");
    let script = r#"./inner 1e9 > ready & read line < ready; exec "$@" --pid $!"#;
    scratch.run_tool("mkfifo", &["ready"]);
    let wrapper = in_container(&["sh", "-c", script, "sh"]);
    let recorder = Record::new(scratch).under(&wrapper).seconds(1.0).start();
    assert_chain(&recorder.finish().stacks, &["main", "inner_work"]);
}
