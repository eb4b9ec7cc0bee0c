//! Whatever one caller or one run does, the agent goes on serving.

use std::path::Path;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use sampler_tests::{Process, Scratch, Test, run, sampler, test, wait_until};

use super::{User, assert_refused, start_agent, workers_of};
use crate::fixtures::assert_profile_of_split;

pub fn tests() -> Vec<Test> {
    vec![
        test!(garbage_is_refused),
        test!(a_killed_client_takes_its_run_along),
        test!(stalled_clients_harm_no_other),
        test!(a_dead_or_stopped_worker_costs_one_run),
        test!(a_killed_agent_leaves_nothing_and_starts_again),
        test!(the_socket_replaces_no_file_and_no_agent),
    ]
}

fn garbage_is_refused(scratch: &Scratch) {
    let (_agent, user) = (start_agent(scratch, &[]), User::first(scratch));
    let replies = user.replies(
        r#"import random
random.seed(1)
caller = Caller()
lines = [b'GET / HTTP/1.1', b'[' * 50000, b'{}', b'null', b'{"request": "reboot"}', b'\xff\0']
lines += [b'{"request": "stop", "run": -1}', b'{"request": "start", "pids": [1e99]}']
lines += [b'x' + random.randbytes(2000).replace(b'\n', b'') for _ in range(50)]
for line in lines:
    caller.socket.sendall(line + b'\n')
    show(caller.receive())
caller.socket.sendall(b'\r\n\xef\xbb\xbf { "request" : "hello" } \r\n')
show(caller.receive())
caller.socket.sendall(b'{"request": "sta')"#,
    );
    assert_eq!(replies.len(), 59);
    replies[..58].iter().for_each(|reply| assert_refused(reply, "malformed", "one JSON object a line"));
    assert_eq!(replies[58]["agent"]["protocol"], 1);
    user.assert_served();
}

fn start_recording(user: &User, target: &Process) -> Process {
    let client = Process::spawn(&mut user.command(&["sampler", "-F", "999", "--pid", &target.pid().to_string()]));
    client.stderr_line("Recording ");
    client
}

fn a_killed_client_takes_its_run_along(scratch: &Scratch) {
    let (agent, user) = (start_agent(scratch, &[]), User::first(scratch));
    let target = user.start_idle();
    let client = start_recording(&user, &target);
    assert_eq!(workers_of(&agent).len(), 1);
    client.signal(Signal::SIGKILL);
    wait_until("the run is gone", || user.runs().is_empty() && workers_of(&agent).is_empty());
    assert!(target.is_running());
    User::second(scratch).assert_served();
}

fn stalled_clients_harm_no_other(scratch: &Scratch) {
    let (_agent, user) = (start_agent(scratch, &[]), User::first(scratch));
    let target = user.start_split(&[]);
    let stopped = start_recording(&user, &target);
    stopped.signal(Signal::SIGSTOP);
    let id = user.start_run(&target, &["-F", "999"]);
    let _stalled = Process::ready(&mut user.script(&format!(
        r#"mute, deaf = Caller(), Caller()
mute.socket.sendall(b'{{"request"')
deaf.socket.sendall(b'{{"request": "fetch", "run": {id}}}\n' * 1000)
print('ready', flush=True)
input()"#
    )));
    User::second(scratch).assert_served();
    user.sampler(&["runs", "stop", &id]).expect_status(0);
    user.fetch(&id).assert_share("run_split", 90.0..=100.0, |stack| stack.has("run_split"));
    stopped.signal(Signal::SIGCONT);
    stopped.signal(Signal::SIGINT);
    assert_profile_of_split(&stopped.finish().expect_status(0).stdout);
}

fn a_dead_or_stopped_worker_costs_one_run(scratch: &Scratch) {
    let (agent, user) = (start_agent(scratch, &[]), User::first(scratch));
    let target = user.start_idle();
    let client = start_recording(&user, &target);
    let worker = Pid::from_raw(workers_of(&agent)[0]);
    kill(worker, Signal::SIGSTOP).unwrap();
    user.assert_served();
    kill(worker, Signal::SIGKILL).unwrap();
    client.finish().expect_status(1).assert_message("error", &["recorder ended early"]);
    user.assert_served();
}

fn a_killed_agent_leaves_nothing_and_starts_again(scratch: &Scratch) {
    let (agent, user) = (start_agent(scratch, &[]), User::first(scratch));
    let target = user.start_idle();
    let client = start_recording(&user, &target);
    let descriptors = format!("/proc/{}/fd/0", workers_of(&agent)[0]);
    agent.signal(Signal::SIGKILL);
    client.finish().expect_status(1).assert_message("error", &["the agent does not answer"]);
    wait_until("the worker is gone", || !Path::new(&descriptors).exists());
    let _agent = start_agent(scratch, &[]);
    user.assert_served();
}

fn the_socket_replaces_no_file_and_no_agent(scratch: &Scratch) {
    let agent = start_agent(scratch, &[]);
    run(sampler(scratch).arg("agent")).expect_status(1).assert_message("error", &["already listens"]);
    let notes = scratch.write("notes", "kept");
    run(sampler(scratch).args(["agent", "--socket", "notes"])).expect_status(1).assert_message("error", &["no socket"]);
    assert_eq!(sampler_tests::read_text(notes), "kept");
    agent.signal(Signal::SIGTERM);
    agent.finish().expect_status(0);
    assert_eq!(scratch.names(), ["notes"]);
}
