//! A target of the ptrace backend behaves as it does alone.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use nix::sys::signal::Signal;
use sampler_tests::{Build, Process, Scratch, Test, read_text, test, text_of, wait_until};

use crate::agent::User;

/// Far more stops than by default, so that some fall into every short stretch.
const OFTEN: [&str; 6] = ["--backend", "ptrace", "-F", "10000", "-o", "out.totals.json"];

pub fn tests() -> Vec<Test> {
    let cases = ["signals", "waits", "execs", "job_control"];
    let unharmed = cases
        .map(|case| Test::new(format!("{case}_go_on_unharmed"), [], move |scratch| assert_unharmed(scratch, case)));
    unharmed.into_iter().chain([test!(killing_sampler_leaves_the_target_running)]).collect()
}

fn assert_unharmed(scratch: &Scratch, case: &str) {
    let (user, program) = (User::first(scratch), Build::new(scratch, "backends/sensitive.c").compile());
    fs::copy(&program, user.home.join("privileged")).unwrap();
    fs::set_permissions(user.home.join("privileged"), Permissions::from_mode(0o4755)).unwrap();
    user.sampler(&[&OFTEN[..], &["--", text_of(&program), case]].concat()).expect_status(42);
    let health = sampler_tests::Totals::parse(&read_text(user.home.join("out.totals.json"))).run.health;
    assert!(health.taken > 100, "{health:#?}");
}

fn killing_sampler_leaves_the_target_running(scratch: &Scratch) {
    let user = User::first(scratch);
    let target = user.start_split(&[]);
    let status = || read_text(format!("/proc/{}/status", target.pid()));
    for _ in 0..10 {
        let recorder = Process::spawn(user.command(&["sampler", "--pid", &target.pid().to_string()]).args(OFTEN));
        recorder.stderr_line("Recording ");
        while status().contains("TracerPid:\t0\n") {
            assert!(recorder.is_running() && target.is_running());
        }
        recorder.signal(Signal::SIGKILL);
        recorder.finish();
        wait_until("the target runs", || status().contains("State:\tR") && status().contains("TracerPid:\t0\n"));
    }
}
