//! Code generated at run time, and the perf maps and jitdump files that name it.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use sampler_tests::{
    Build, Need, Process, Record, Recording, Scratch, Stack, Stacks, Test, read_text, run, target_source, test, tools,
};

use crate::fixtures::{around, assert_chain, recording_tests, start_source};
use crate::health::assert_explained;

const NAMED: [&str; 3] = ["main", "enter_generated", "generated loop"];
const JDK: Need = Need::Tool("jcmd");

pub fn tests() -> Vec<Test> {
    recording_tests([
        test!(unnamed_code_keeps_its_parent),
        test!(a_map_names_the_code),
        test!(the_map_is_read_in_the_targets_namespace, Need::Tool("unshare")),
        test!(damaged_lines_cost_a_warning),
        test!(a_map_that_is_a_pipe_does_not_hang),
        test!(the_map_of_an_earlier_process_is_not_used),
        Test::new("replaced_code_in_a_map", [], |scratch| replaced_code(scratch, "map")),
        Test::new("replaced_code_in_a_buffered_jitdump", [], |scratch| replaced_code(scratch, "dump")),
        Test::new("replaced_code_in_a_jitdump_with_another_clock", [], |scratch| replaced_code(scratch, "cycles")),
        test!(a_damaged_jitdump_counts_up_to_the_damage),
        test!(a_stub_with_no_frame_keeps_its_caller),
        test!(a_file_that_is_not_elf_is_not_called_damaged),
        test!(luajit_gets_a_remedy_that_works, Need::Tool("luajit")),
        Test::new("node", [Need::Tool("node")], |scratch| node(scratch, "--perf-basic-prof")),
        Test::new("node_with_a_jitdump", [Need::Tool("node")], |scratch| node(scratch, "--perf-prof")),
        test!(java, JDK),
        test!(java_with_frame_pointers, JDK),
        test!(java_in_an_endless_loop, JDK),
    ])
}

/// A target's map, which has to be outside the scratch folder. It is removed on drop.
struct MapFile(PathBuf);

impl MapFile {
    fn of(target: &Process) -> Self {
        Self(format!("/tmp/perf-{}.map", target.pid()).into())
    }
}

impl Drop for MapFile {
    fn drop(&mut self) {
        // A target that failed may not have written it.
        let _ = fs::remove_file(&self.0);
    }
}

fn names_starting<'a>(stacks: &'a Stacks, start: &str) -> HashSet<&'a String> {
    stacks.iter().flat_map(|stack| &stack.frames).filter(|frame| frame.starts_with(start)).collect()
}

fn unnamed_code_keeps_its_parent(scratch: &Scratch) {
    let target = start_source(scratch, "jit.c", &[]);
    let recording = Record::new(scratch).attach(&target);
    let stacks = &recording.stacks;
    assert_chain(stacks, &["main", "enter_generated"]);
    stacks.assert_share("one frame between", around(50.0, 10.0), |stack| {
        let mut triples = stack.frames.windows(3);
        triples.any(|frames| frames[0] == "enter_generated" && frames[2] == "called_back")
    });
    assert_eq!(names_starting(stacks, "[anon+").len(), 1, "one loop is one entry");
    let unnamed = &recording.totals.run.health.unnamed;
    assert!(unnamed.iter().any(|entry| entry.remedy.contains("perf")), "no remedy mentions a perf map: {unnamed:#?}");
}

fn a_map_names_the_code(scratch: &Scratch) {
    let target = start_source(scratch, "jit.c", &["map"]);
    let _map = MapFile::of(&target);
    let stacks = Record::new(scratch).attach(&target).stacks;
    assert_chain(&stacks, &NAMED);
    stacks
        .assert_share("the callback", around(50.0, 10.0), |stack| stack.has_chain(&["generated loop", "called_back"]));
}

/// The map is `/tmp/perf-1.map` in a `/tmp` that only the target sees.
fn the_map_is_read_in_the_targets_namespace(scratch: &Scratch) {
    Build::new(scratch, "jit.c").compile();
    let script = "mount -t tmpfs none /tmp && exec ./jit map";
    let mut command = scratch.command("unshare");
    let target = Process::ready(command.args(["--mount", "--pid", "--fork", "sh", "-c", script]));
    assert_chain(&Record::new(scratch).attach(&target).stacks, &NAMED);
}

fn damaged_lines_cost_a_warning(scratch: &Scratch) {
    let target = start_source(scratch, "jit.c", &["map"]);
    let map = MapFile::of(&target);
    let mut contents = b"not a line\n\xff\xfe\0\nffffffffffffffff ffffffffffffffff wraps\n".to_vec();
    contents.extend(read_text(&map.0).bytes());
    contents.extend(b"7f00");
    fs::write(&map.0, contents).unwrap();

    let recording = Record::new(scratch).attach(&target);
    assert_chain(&recording.stacks, &["main", "enter_generated"]);
    let name = format!("perf-{}.map", target.pid());
    recording.outcome.assert_message("warning", &[&name]);
}

fn a_map_that_is_a_pipe_does_not_hang(scratch: &Scratch) {
    let target = start_source(scratch, "jit.c", &[]);
    let map = MapFile::of(&target);
    nix::unistd::mkfifo(&map.0, nix::sys::stat::Mode::S_IRWXU).unwrap();
    let stacks = Record::new(scratch).attach(&target).stacks;
    assert_chain(&stacks, &["main", "enter_generated"]);
}

fn the_map_of_an_earlier_process_is_not_used(scratch: &Scratch) {
    let target = start_source(scratch, "jit.c", &["map"]);
    let map = MapFile::of(&target);
    File::open(&map.0).unwrap().set_modified(SystemTime::now() - Duration::from_secs(600)).unwrap();
    let recording = Record::new(scratch).attach(&target);
    recording.stacks.assert_none("its name", |stack| stack.has("generated loop"));
    recording.outcome.assert_message("warning", &["an earlier process"]);
}

fn record_cued(scratch: &Scratch, source: &str, arguments: &[&str]) -> Recording {
    let target = start_source(scratch, source, arguments);
    let _map = MapFile::of(&target);
    Record::new(scratch).attach_and_cue(&target)
}

#[track_caller]
fn assert_phase(stacks: &Stacks, caller: &str, name: &str, percent: f64) {
    stacks.assert_share(&format!("{caller};{name}"), around(percent, 5.0), |stack| {
        stack.has_chain(&["main", caller]) && stack.leaf().starts_with(name)
    });
}

fn replaced_code(scratch: &Scratch, format: &str) {
    let stacks = record_cued(scratch, "generated/replaced.c", &[format]).stacks;
    assert_phase(&stacks, "run_first", "first", 25.0);
    assert_phase(&stacks, "run_second", "second", 50.0);
    assert_phase(&stacks, "run_moved", "second", 25.0);
}

fn a_damaged_jitdump_counts_up_to_the_damage(scratch: &Scratch) {
    let recording = record_cued(scratch, "generated/replaced.c", &["damaged"]);
    assert_phase(&recording.stacks, "run_second", "second", 50.0);
    assert_phase(&recording.stacks, "run_moved", "[anon+", 25.0);
    recording.outcome.assert_message("warning", &["jitdump", ".dump", "too short"]);
}

fn a_stub_with_no_frame_keeps_its_caller(scratch: &Scratch) {
    let recording = record_cued(scratch, "generated/stub.c", &[]);
    let is_whole = |stack: &Stack| stack.has_chain(&["main", "enter_generated", "outer", "middle", "stub"]);
    recording.stacks.assert_share("the stub", around(35.0, 10.0), is_whole);
    recording.stacks.assert_none("a skipped caller", |stack| stack.has_chain(&["outer", "stub"]));
    let health = &recording.totals.run.health;
    assert!(health.walked_in_kernel > health.taken / 3, "{health:#?}");
}

fn a_file_that_is_not_elf_is_not_called_damaged(scratch: &Scratch) {
    let recording = record_cued(scratch, "generated/stub.c", &["file"]);
    let region = "[code.dll+0x1000]";
    recording.stacks.assert_share("whole", 90.0..=100.0, |stack| stack.has_chain(&["main", "enter_generated", region]));
    assert_eq!(names_starting(&recording.stacks, "[code.dll").len(), 1);
    let health = &recording.totals.run.health;
    assert!(!recording.outcome.stderr.contains("damaged"), "{}", recording.outcome);
    let entry = health.unnamed.iter().find(|entry| entry.module == "code.dll").expect("a reason");
    assert!(entry.reason.contains("not ELF"), "{entry:#?}");
    assert_explained(&recording.outcome.stderr, &entry.reason, &entry.remedy);
}

fn luajit_gets_a_remedy_that_works(scratch: &Scratch) {
    let record = |option| {
        let mut command = scratch.command(tools::path("luajit"));
        Record::new(scratch).attach(&Process::ready(command.arg(option).arg(target_source("languages/hot.lua"))))
    };
    let recording = record("-jon");
    recording.stacks.assert_all("whole or marked", |stack| stack.is_truncated() || stack.has("lua_pcall"));
    assert!(names_starting(&recording.stacks, "[anon+").len() == 1, "{}", recording.outcome);
    let cause = &recording.totals.run.health.truncations[0];
    assert!(cause.remedy.contains("luajit -joff"), "{cause:#?}");
    assert_explained(&recording.outcome.stderr, &cause.reason, &cause.remedy);
    assert_chain(&record("-joff").stacks, &["lua_pcall"]);
}

fn node(scratch: &Scratch, option: &str) {
    let mut command = scratch.command(tools::path("node"));
    command.args([option, "--no-turbo-inlining"]);
    let target = Process::ready(command.arg(target_source("languages/hot.js")));
    let _map = MapFile::of(&target);
    // Node holds the end of a jitdump in a buffer until it exits.
    let stacks = Record::new(scratch).attach_and_cue(&target).stacks;
    stacks.assert_nearly_all("complete", |stack| !stack.is_truncated());
    stacks.assert_share("outerLoop;innerLoop below node", 85.0..=100.0, |stack| {
        let mut pairs = stack.frames.windows(2);
        stack.has("node::Start") && pairs.any(|pair| pair[0].contains("outerLoop") && pair[1].contains("innerLoop"))
    });
}

fn java(scratch: &Scratch) {
    assert_whole_java_stacks(scratch, "-XX:-PreserveFramePointer");
}

fn java_with_frame_pointers(scratch: &Scratch) {
    assert_whole_java_stacks(scratch, "-XX:+PreserveFramePointer");
}

fn java_in_an_endless_loop(scratch: &Scratch) {
    let stacks = record_java(scratch, "Endless", &[], &["dontinline,Endless::report"]);
    stacks.assert_share("compiled, below the launcher", 85.0..=100.0, |stack| {
        stack.has("JavaMain") && stack.mentions("Endless.main") && !stack.has("Interpreter")
    });
}

fn record_java(scratch: &Scratch, class: &str, options: &[&str], compiler_commands: &[&str]) -> Stacks {
    let beside_jcmd = |name| scratch.command(tools::path("jcmd").with_file_name(name));
    run(beside_jcmd("javac").args(["-d", "."]).arg(target_source(&format!("languages/{class}.java")))).expect_status(0);
    let commands = ["quiet"].iter().chain(compiler_commands).map(|command| format!("-XX:CompileCommand={command}"));
    let target =
        Process::ready(beside_jcmd("java").args(commands).args(options).args(["-Xbatch", "-XX:-UsePerfData", class]));
    let _map = MapFile::of(&target);
    scratch.run_tool("jcmd", &[&target.pid().to_string(), "Compiler.perfmap"]);
    Record::new(scratch).attach(&target).stacks
}

fn assert_whole_java_stacks(scratch: &Scratch, option: &str) {
    let commands = ["dontinline,Layers::*", "exclude,Layers::interpreted", "exclude,Layers::main"];
    let stacks = record_java(scratch, "Layers", &[option], &commands);
    stacks.assert_nearly_all("complete", |stack| !stack.is_truncated());
    // Such as `outer` for `long Layers.outer(long, int)`.
    let layers = |stack: &Stack| -> Vec<String> {
        let java = stack.user_frames().iter().filter(|frame| *frame == "Interpreter" || frame.contains("Layers."));
        java.map(|frame| frame.split('(').next().unwrap().rsplit('.').next().unwrap().to_owned()).collect()
    };
    let all = ["Interpreter", "outer", "middle", "Interpreter", "inner", "leaf"];
    let main = stacks.select("the main thread", |stack| stack.has("JavaMain"));
    main.assert_nearly_all("no layer is skipped", |stack| layers(stack).iter().zip(all).all(|(seen, due)| seen == due));
    stacks.assert_share("in the leaf", 20.0..=95.0, |stack| layers(stack) == all);
    stacks.assert_share("in the interpreter", 5.0..=80.0, |stack| layers(stack) == all[..4]);
}
