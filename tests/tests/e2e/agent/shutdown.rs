//! An agent that is stopped, as on an upgrade, loses no recording.

use nix::sys::signal::Signal;
use sampler_tests::{Process, Scratch, Test, test, wait_until};

use super::{User, start_agent};
use crate::fixtures::assert_profile_of_split;

pub fn tests() -> Vec<Test> {
    vec![test!(a_client_gets_all_that_was_recorded), test!(the_next_agent_serves_what_nobody_had_fetched)]
}

fn wait_for_samples(user: &User) {
    wait_until("each run has samples", || user.runs().iter().all(|run| run["samples"].as_u64() > Some(500)));
}

#[track_caller]
fn assert_whole_and_marked(user: &User, file: &str) {
    assert_profile_of_split(&user.sampler(&["report", file, "-o", "-"]).expect_status(0).stdout);
    let report = user.sampler(&["report", file]).expect_status(0);
    assert!(report.stdout.contains("cut short: the agent was shut down"), "{report}");
}

fn a_client_gets_all_that_was_recorded(scratch: &Scratch) {
    let user = User::first(scratch);
    let target = user.start_split(&[]);
    // systemd signals the workers too.
    for signal in [Process::signal, Process::signal_group] {
        let agent = start_agent(scratch, &[]);
        let arguments = ["sampler", "-F", "999", "-o", "run.pb.gz", "--pid", &target.pid().to_string()];
        let client = Process::spawn(&mut user.command(&arguments));
        client.stderr_line("Recording ");
        wait_for_samples(&user);
        signal(&agent, Signal::SIGTERM);
        client.finish().expect_status(0).assert_message("warning", &["cut short", "shut down"]);
        assert!(!agent.finish().expect_status(0).stderr.contains("Kept"));
        assert_whole_and_marked(&user, "run.pb.gz");
    }
}

fn the_next_agent_serves_what_nobody_had_fetched(scratch: &Scratch) {
    let (agent, user) = (start_agent(scratch, &[]), User::first(scratch));
    let target = user.start_split(&[]);
    let id = user.start_run(&target, &["-F", "999"]);
    wait_for_samples(&user);
    agent.signal(Signal::SIGTERM);
    agent.finish().expect_status(0);
    let kept = scratch.join("agent.sock.results");
    assert_ne!(sampler_tests::run(user.command(&["cat"]).arg(&kept)).status, 0, "a user can read the results");
    assert!(kept.exists());

    let _agent = start_agent(scratch, &[]);
    User::second(scratch).sampler(&["runs", "fetch", &id]).expect_status(1);
    user.sampler(&["runs", "fetch", &id, "-o", "run.pb.gz"]).expect_status(0);
    assert_whole_and_marked(&user, "run.pb.gz");
    assert!(!kept.exists());
}
