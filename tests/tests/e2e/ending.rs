//! However a recording ends, the profile is written and the status is the documented one.

use nix::sys::signal::Signal;
use sampler_tests::{Process, Record, Recorder, Scratch, Test, run, sampler, test, wait_until};

use crate::fixtures::{assert_worker, build_worker, recording_tests};

/// Works, says so, and then waits for a cue that may never come.
const WORK_THEN_WAIT: &str = "./job 200; echo worked; read cue; exit 7";

pub fn tests() -> Vec<Test> {
    let mut tests = vec![
        test!(the_target_exits_early),
        test!(ctrl_c_reaches_the_command_too),
        test!(a_command_outlasts_the_duration),
        test!(a_command_that_does_not_exist),
        test!(a_command_that_cannot_be_executed),
        test!(a_command_gets_its_input_and_arguments),
        test!(a_command_inherits_no_signal_settings),
    ];
    for (name, signal) in [("sigint", Signal::SIGINT), ("sigterm", Signal::SIGTERM)] {
        tests.extend([
            Test::new(format!("{name}_when_attached"), [], move |scratch| {
                signal_when_attached(scratch, signal);
            }),
            Test::new(format!("{name}_is_passed_on"), [], move |scratch| {
                let recorder = launch_until_worked(scratch);
                recorder.process.signal(signal);
                assert_worker(&recorder.finish_with_status(128 + signal as i32).stacks, "job");
            }),
        ]);
    }
    for (name, ending, status) in [("exit_code", "exit 42", 42), ("death", "kill -9 $$", 137)] {
        tests.push(Test::new(format!("a_commands_{name}"), [], move |scratch| {
            build_worker(scratch, "job");
            let script = format!("./job 200; {ending}");
            let recorder = Record::new(scratch).command(["sh", "-c", &script]).spawn();
            assert_worker(&recorder.finish_with_status(status).stacks, "job");
        }));
    }
    recording_tests(tests)
}

fn attach_until_worked(scratch: &Scratch, record: Record) -> (Process, Recorder) {
    build_worker(scratch, "job");
    let script = format!("echo ready; read cue; {WORK_THEN_WAIT}");
    let target = Process::ready(scratch.command("sh").args(["-c", &script]));
    let recorder = record.start_on(&target);
    target.cue();
    target.stdout_line("worked");
    (target, recorder)
}

fn launch_until_worked(scratch: &Scratch) -> Recorder {
    build_worker(scratch, "job");
    let recorder = Record::new(scratch).command(["sh", "-c", WORK_THEN_WAIT]).spawn();
    recorder.process.stdout_line("worked");
    recorder
}

fn signal_when_attached(scratch: &Scratch, signal: Signal) {
    let (target, recorder) = attach_until_worked(scratch, Record::new(scratch));
    recorder.process.signal(signal);
    assert_worker(&recorder.finish().stacks, "job");
    target.cue();
    target.finish().expect_status(7);
}

/// The target's own status is not `sampler`'s business unless `sampler` started it.
fn the_target_exits_early(scratch: &Scratch) {
    let (target, recorder) = attach_until_worked(scratch, Record::new(scratch).seconds(3600.0));
    target.cue();
    assert_worker(&recorder.finish().stacks, "job");
}

fn ctrl_c_reaches_the_command_too(scratch: &Scratch) {
    let recorder = launch_until_worked(scratch);
    recorder.process.signal_group(Signal::SIGINT);
    assert_worker(&recorder.finish_with_status(130).stacks, "job");
}

fn a_command_outlasts_the_duration(scratch: &Scratch) {
    build_worker(scratch, "job");
    build_worker(scratch, "later");
    let script = "./job 200; read cue; ./later 200; exit 7";
    let recorder = Record::new(scratch).seconds(1.0).command(["sh", "-c", script]).spawn();
    wait_until("the profile is written", || recorder.folded_path.exists() || !recorder.process.is_running());
    assert!(recorder.process.is_running(), "{}", recorder.process);
    recorder.process.cue();
    let stacks = recorder.finish_with_status(7).stacks;
    assert_worker(&stacks, "job");
    stacks.assert_none("work after the end", |stack| stack.process == "later");
}

fn a_command_that_does_not_exist(scratch: &Scratch) {
    let outcome = run(sampler(scratch).args(["--", "no-such-program"])).expect_status(127);
    outcome.assert_message("error", &["no-such-program"]);
    assert_eq!(scratch.names(), [""; 0]);
}

fn a_command_that_cannot_be_executed(scratch: &Scratch) {
    scratch.write("plain.txt", "not a program");
    let outcome = run(sampler(scratch).args(["--", "./plain.txt"])).expect_status(126);
    outcome.assert_message("error", &["plain.txt"]);
}

fn a_command_gets_its_input_and_arguments(scratch: &Scratch) {
    let script = r#"read cue && printf '<%s>' "$@""#;
    let command = ["sh", "-c", script, "sh", "--pid", "two words", ""];
    let recorder = Record::new(scratch).command(command).start();
    recorder.process.cue();
    assert_eq!(recorder.finish().outcome.stdout, "<--pid><two words><>");
}

/// Rust ignores SIGPIPE, and a profiler blocks signals. Both would survive an exec.
fn a_command_inherits_no_signal_settings(scratch: &Scratch) {
    let arguments = ["-E", "^Sig(Blk|Ign)", "/proc/self/status"];
    let unobserved = scratch.run_tool("grep", &arguments).stdout;
    let observed = Record::new(scratch).launch([&["grep"][..], &arguments].concat());
    assert_eq!(observed.outcome.stdout, unobserved);
}
