//! Code generated at run time, and the `perf-PID.map` files that name it.

use std::fs;
use std::path::PathBuf;

use sampler_tests::{
    Build, Need, Process, Record, Scratch, Stack, Stacks, Test, read_text, run, target_source, test, tools,
};

use crate::fixtures::{around, assert_chain, recording_tests, start_source};

const NAMED: [&str; 3] = ["main", "enter_generated", "generated loop"];
const JDK: Need = Need::Tool("jcmd");

pub fn tests() -> Vec<Test> {
    recording_tests([
        test!(unnamed_code_keeps_its_parent),
        test!(a_map_names_the_code),
        test!(the_map_is_read_in_the_targets_namespace, Need::Tool("unshare")),
        test!(damaged_lines_cost_a_warning),
        test!(a_map_that_is_a_pipe_does_not_hang),
        test!(node, Need::Tool("node")),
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

fn unnamed_code_keeps_its_parent(scratch: &Scratch) {
    let target = start_source(scratch, "jit.c", &[]);
    let recording = Record::new(scratch).attach(&target);
    let stacks = &recording.stacks;
    assert_chain(stacks, &["main", "enter_generated"]);
    stacks.assert_share("one frame between", around(50.0, 10.0), |stack| {
        let mut triples = stack.frames.windows(3);
        triples.any(|frames| frames[0] == "enter_generated" && frames[2] == "called_back")
    });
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

fn node(scratch: &Scratch) {
    let mut command = scratch.command(tools::path("node"));
    command.args(["--perf-basic-prof", "--no-turbo-inlining"]);
    let target = Process::ready(command.arg(target_source("languages/hot.js")));
    let _map = MapFile::of(&target);
    let stacks = Record::new(scratch).attach(&target).stacks;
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
