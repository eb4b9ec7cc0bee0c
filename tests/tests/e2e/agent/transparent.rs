//! Commands that lack privilege use the agent, with no change to them.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::sys::signal::Signal;
use sampler_tests::{Process, Scratch, Stacks, Test, Totals, read_text, run, test, text_of, tools};

use super::{PYTHON, User, start_agent};
use crate::fixtures::{assert_about, assert_profile_of_split, assert_split, assert_worker, build_worker};

pub fn tests() -> Vec<Test> {
    vec![
        test!(records_a_running_process),
        test!(records_a_command_from_its_first_instruction),
        test!(ctrl_c_ends_a_recording_of_python_and_its_waits),
        test!(bench_compares_two_commands),
        test!(a_caller_in_a_container_uses_its_own_pids),
        test!(with_no_agent_the_error_names_both_remedies),
        test!(the_units_capabilities_are_enough),
    ]
}

fn records_a_running_process(scratch: &Scratch) {
    let (_agent, user) = (start_agent(scratch, &[]), User::first(scratch));
    let target = user.start_split(&["1500", "cue"]);
    let options = ["-F", "999", "--tag", "a=b", "-o", "out.folded", "-o", "out.totals.json"];
    let client = Process::spawn(user.command(&["sampler", "--pid", &target.pid().to_string()]).args(options));
    client.stderr_line("Recording ");
    target.cue();
    client.finish().expect_status(0).assert_message("note", &["the target has ended"]);
    assert_split(&Stacks::parse(&read_text(user.home.join("out.folded"))));
    let health = Totals::parse(&read_text(user.home.join("out.totals.json"))).run.health;
    assert_about("taken", health.taken, 1500);
    assert_about("expected", health.expected.unwrap(), 1500);
    assert_eq!(fs::metadata(user.home.join("out.folded")).unwrap().uid(), user.id);
}

fn records_a_command_from_its_first_instruction(scratch: &Scratch) {
    let (_agent, user) = (start_agent(scratch, &[]), User::first(scratch));
    let script = format!("id -u; {} 300; exit 7", build_worker(scratch, "job").display());
    let outcome = user.sampler(&["-F", "999", "-o", "out.folded", "--", "sh", "-c", &script]).expect_status(7);
    assert_eq!(outcome.stdout, format!("{}\nready\n", user.id));
    let stacks = Stacks::parse(&read_text(user.home.join("out.folded")));
    assert_worker(&stacks, "job");
    assert_about("samples", stacks.total(), 300);
    stacks.assert_none("the client", |stack| stack.process == "sampler");
}

fn ctrl_c_ends_a_recording_of_python_and_its_waits(scratch: &Scratch) {
    let (_agent, user) = (start_agent(scratch, &[]), User::first(scratch));
    let code = "def listen(): print('ready', flush=True); input()\nlisten()";
    let target = user.start(Path::new(PYTHON), &["-c", code]);
    let client = Process::spawn(&mut user.command(&["sampler", "--mode", "wall", "-p", &target.pid().to_string()]));
    client.stderr_line("Recording ");
    sampler_tests::wait_until("some time is recorded", || user.runs()[0]["seconds"].as_f64() > Some(0.2));
    client.signal(Signal::SIGINT);
    let stacks = Stacks::parse(&client.finish().expect_status(0).stdout);
    stacks.assert_nearly_all("blocked in listen", |stack| stack.has("listen (<string>)") && stack.is_in_kernel());
}

fn bench_compares_two_commands(scratch: &Scratch) {
    let (_agent, user) = (start_agent(scratch, &[]), User::first(scratch));
    let job = build_worker(scratch, "job");
    let [base, new] = [100, 300].map(|milliseconds| format!("{} {milliseconds}", job.display()));
    let options = ["bench", "--runs", "5", "--warmup", "0", "--base", &base, "--new", &new, "--fail-above", "50%"];
    assert!(user.sampler(&options).expect_status(3).stdout.contains("job_work"));
}

fn a_caller_in_a_container_uses_its_own_pids(scratch: &Scratch) {
    let (_agent, user) = (start_agent(scratch, &[]), User::first(scratch));
    drop(user.start_split(&[]));
    let script = "../split >/dev/null & echo $!; sampler -F 999 -d 0.5 -p $! -o out.folded -o out.trace.json";
    let mut command = user.command_under(&["unshare", "--pid", "--fork", "--mount-proc"], &["sh", "-c", script]);
    let pid: u64 = run(&mut command).expect_status(0).stdout.trim().parse().unwrap();
    assert_profile_of_split(&read_text(user.home.join("out.folded")));
    let trace: serde_json::Value = serde_json::from_str(&read_text(user.home.join("out.trace.json"))).unwrap();
    let half = trace["traceEvents"].as_array().unwrap().iter().find(|event| event["name"] == "half").unwrap();
    assert_eq!((&half["pid"], &half["tid"]), (&pid.into(), &pid.into()));
}

fn with_no_agent_the_error_names_both_remedies(scratch: &Scratch) {
    let user = User::first(scratch);
    let outcome = user.sampler(&["--backend", "ebpf", "--", "touch", "started"]).expect_status(1);
    outcome.assert_message("error", &["sudo", "sampler agent", text_of(&scratch.join("agent.sock"))]);
    assert!(!user.home.join("started").exists());
    assert!(user.sampler(&["doctor"]).stdout.contains("warn backend ebpf"));
    let _agent = start_agent(scratch, &[]);
    assert!(user.sampler(&["doctor"]).expect_status(0).stdout.contains("ok   privileges: the agent at"));
}

fn the_units_capabilities_are_enough(scratch: &Scratch) {
    let unit = read_text(tools::checkout().join("packaging/sampler-agent.service"));
    let listed = unit.lines().find_map(|line| line.strip_prefix("CapabilityBoundingSet=")).unwrap();
    let kept = listed.to_lowercase().replace("cap_", ",+").replace(' ', "");
    let mut command = scratch.command("setpriv");
    command.args(["--no-new-privs", &format!("--bounding-set=-all{kept}")]).arg(tools::sampler_binary()).arg("agent");
    let agent = Process::spawn(&mut command);
    agent.stderr_line("Listening on ");
    User::first(scratch).assert_served();
}
