//! `strobeclient`, called as PyTorch calls it.

use std::fs;
use std::os::unix::fs::MetadataExt;

use sampler_tests::{Outcome, Process, Scratch, Stacks, Test, run, test, wait_until};

use super::{User, start_agent};
use crate::fixtures::{assert_worker, build_worker};

pub fn tests() -> Vec<Test> {
    vec![
        test!(a_detached_recorder_lets_go_and_ends),
        test!(a_run_that_has_ended_is_stopped_with_success),
        test!(our_own_processes_are_left_out),
        test!(a_pid_is_that_of_its_namespace),
        test!(failures_have_a_status_and_a_remedy),
    ]
}

fn call(user: &User, arguments: &[&str]) -> Outcome {
    run(user.command(&["strobeclient"]).args(arguments))
}

fn pid_of(target: &Process) -> String {
    format!("{}:{}", fs::metadata("/proc/self/ns/pid").unwrap().ino(), target.pid())
}

#[track_caller]
fn id_in(outcome: Outcome) -> String {
    let outcome = outcome.expect_status(0);
    outcome.stderr.lines().next().and_then(|line| line.strip_prefix("INFO Run Id: ")).unwrap().to_owned()
}

fn has_recorder(id: &str) -> bool {
    sampler_tests::read_text("/proc/net/unix").contains(&format!("@sampler-run-{id}"))
}

#[track_caller]
fn saved(user: &User) -> Stacks {
    Stacks::parse(&user.sampler(&["report", ".local/state/sampler", "--format", "folded"]).expect_status(0).stdout)
}

fn a_detached_recorder_lets_go_and_ends(scratch: &Scratch) {
    let (root, user) = (User::root(scratch), User::first(scratch));
    let job = build_worker(scratch, "job");
    let target = Process::ready(&mut root.command(&[
        "sh",
        "-c",
        &format!("echo ready; read cue; {} 200; echo done; read cue", job.display()),
    ]));
    // The substitution ends only when every copy of its pipe is closed.
    let script = format!("echo \"$(strobeclient run --async --pid {} 2>&1 7>&1)\" >&2; read cue", pid_of(&target));
    let shell = Process::spawn(&mut root.command(&["sh", "-c", &script]));
    let id = shell.stderr_line("INFO Run Id: ");
    let status = ["getRunStatus", "--run-id", &id];
    assert_eq!(call(&root, &status).expect_status(0).stderr, "INFO ::1: Profile run status: RUNNING\n");
    call(&user, &["stopRun", "--run-id", &id]).expect_status(1).assert_message("error", &["no run"]);
    let code = format!(
        "s = socket.socket(socket.AF_UNIX); s.connect('\\0sampler-run-{id}'); print(s.makefile().readline(), end='')"
    );
    super::assert_refused(&user.replies(&code)[0], "denied", "another user's");

    assert!(has_recorder(&id));
    target.cue();
    target.stdout_line("done");
    assert!(call(&root, &["stopRun", "--run-id", &id]).expect_status(0).stderr.starts_with("INFO ::1: Success!\n"));
    assert_worker(&saved(&root), "job");
    wait_until("the recorder has ended", || !has_recorder(&id));
    let report = root.home.join(format!(".local/state/sampler/strobelight-{id}.html"));
    let text = call(&root, &status).expect_status(0).stderr;
    assert!(text.starts_with("INFO ::1: Profile run finished with SUCCESS\n") && report.is_file(), "{text}");
    assert!(text.ends_with(&format!("GraphProfiler: {0}\nIcicle view (python stack): {0}\n", report.display())));
}

fn a_run_that_has_ended_is_stopped_with_success(scratch: &Scratch) {
    let (_agent, user) = (start_agent(scratch, &[]), User::first(scratch));
    let target = user.start_split(&[]);
    let id = id_in(call(&user, &["run", "--async", "--duration-ms", "300", "--pid", &pid_of(&target)]));
    wait_until("it has ended", || user.runs()[0]["state"] == "finished");
    for _ in 0..2 {
        assert!(call(&user, &["stopRun", "--run-id", &id]).expect_status(0).stderr.starts_with("INFO ::1: Success!"));
    }
    saved(&user).assert_share("run_split", 90.0..=100.0, |stack| stack.has("run_split"));
    assert!(user.runs().is_empty());
}

fn our_own_processes_are_left_out(scratch: &Scratch) {
    build_worker(scratch, "job");
    let script = "id=$(strobeclient run --async --sample-interval 1ms --pid $$ 2>&1 | sed -n 's/INFO Run Id: //p')
        for call in $(seq 30); do strobeclient getRunStatus --run-id $id; done
        ../job 200; strobeclient stopRun --run-id $id";
    let mut agent = None;
    for user in [User::root(scratch), User::first(scratch)] {
        run(&mut user.command(&["sh", "-c", script])).expect_status(0);
        let stacks = saved(&user);
        assert_worker(&stacks, "job");
        stacks.assert_none("our own", |stack| ["sampler", "strobeclient"].contains(&stack.process.as_str()));
        agent.get_or_insert_with(|| start_agent(scratch, &[]));
    }
}

fn a_pid_is_that_of_its_namespace(scratch: &Scratch) {
    let (root, job) = (User::root(scratch), build_worker(scratch, "job"));
    let script = format!("stat -Lc 'namespace %i' /proc/self/ns/pid; exec {} 60000", job.display());
    let target =
        Process::ready(scratch.command("unshare").args(["--pid", "--fork", "--mount-proc", "sh", "-c", &script]));
    let pid = format!("{}:1", target.stdout_line("namespace "));
    let outcome = call(&root, &["run", "--duration-ms", "300", "--pid", &pid]).expect_status(0);
    assert!(outcome.stderr.contains("finished with SUCCESS"), "{outcome}");
    assert_worker(&saved(&root), "job");
}

fn failures_have_a_status_and_a_remedy(scratch: &Scratch) {
    let user = User::first(scratch);
    let target = user.start_idle();
    let start = ["strobeclient", "run", "--async", "--pid", &pid_of(&target)];
    let of_root = ["strobeclient", "run", "--async", "--pid", &std::process::id().to_string()];
    run(&mut user.command(&of_root)).expect_status(1).assert_message("error", &["another user's", "sudo"]);
    let _agent = start_agent(scratch, &[]);
    let with_bad_folder = |words: &[&str]| run(user.command(words).env("SAMPLER_OUTPUT_DIR", scratch.path()));
    with_bad_folder(&start).expect_status(1).assert_message("error", &["SAMPLER_OUTPUT_DIR"]);
    assert!(user.runs().is_empty());
    call(&user, &["run", "--pid", "1:x"]).expect_status(2).assert_message("error", &["NSINODE:PID"]);
    call(&user, &["getRunStatus", "--run-id", "5"]).expect_status(1).assert_message("error", &["no run 5"]);
    // A result that could not be written can be asked for again.
    let stop = ["strobeclient", "stopRun", "--run-id", &id_in(run(&mut user.command(&start)))];
    with_bad_folder(&stop).expect_status(1);
    run(&mut user.command(&stop)).expect_status(0);
}
