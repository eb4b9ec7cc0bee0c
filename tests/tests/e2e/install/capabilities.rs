//! An ordinary user records with exactly the documented capabilities, and with each one less.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::Path;
use std::process::Command;

use sampler_tests::{Build, Need, Outcome, Process, Scratch, Stacks, Test, read_text, run, test};

use crate::fixtures::{NOBODY, assert_split, recording_tests, sampler_under};

const LEAST: [&str; 2] = ["bpf", "perfmon"];
const FURTHER: [&str; 5] = ["sys_ptrace", "dac_read_search", "checkpoint_restore", "ipc_lock", "sys_nice"];
const ANOTHER_USER: u32 = 65533;

/// Debian's kernels refuse events to all but CAP_SYS_ADMIN at higher levels.
const USUAL_PARANOIA: Need = Need::Other("kernel.perf_event_paranoid of 2 or less", || {
    read_text("/proc/sys/kernel/perf_event_paranoid").trim().parse().is_ok_and(|level: i32| level <= 2)
});

pub fn tests() -> Vec<Test> {
    let tests = [
        test!(capabilities_for_own_processes),
        test!(capabilities_for_kernel_frames),
        test!(capabilities_for_waits),
        test!(capabilities_for_other_users),
        test!(capabilities_for_deleted_files),
        test!(capabilities_that_doctor_asks_for),
        test!(a_command_gets_none_of_the_capabilities),
        test!(root_without_capabilities_is_not_sent_to_sudo),
    ];
    recording_tests(tests.map(|test| test.needing(&[Need::Tool("setpriv"), Need::Tool("prlimit"), USUAL_PARANOIA])))
}

fn as_user(user: u32) -> [String; 4] {
    ["setpriv".into(), format!("--reuid={user}"), format!("--regid={user}"), "--clear-groups".into()]
}

fn start_as(scratch: &Scratch, user: u32, program: &Path) -> Process {
    let [setpriv, options @ ..] = as_user(user);
    Process::ready(scratch.command(setpriv).args(options).arg(program))
}

/// `sampler` as `nobody`, with these capabilities and no others, behind `wrapper`.
fn sampler_with(scratch: &Scratch, wrapper: &[&str], capabilities: &[&str]) -> Command {
    chown(scratch.path(), Some(NOBODY), Some(NOBODY)).unwrap();
    let list = format!("-all,+{}", capabilities.join(",+"));
    let sets = ["inh-caps", "ambient-caps", "bounding-set"].map(|set| format!("--{set}={list}"));
    let user = as_user(NOBODY);
    let words: Vec<&str> = wrapper.iter().copied().chain(user.iter().chain(&sets).map(String::as_str)).collect();
    sampler_under(scratch, &words)
}

fn attach(scratch: &Scratch, capabilities: &[&str], target: &Process, options: &[&str]) -> Outcome {
    let mut command = sampler_with(scratch, &[], capabilities);
    run(command.args(["--backend", "ebpf", "-F", "999", "-d", "1", "--pid", &target.pid().to_string()]).args(options))
}

/// Records with the least capabilities and `further`, which must leave no file unread.
#[track_caller]
fn record(scratch: &Scratch, further: &[&str], target: &Process, options: &[&str]) -> Stacks {
    let outcome = attach(scratch, &[&LEAST, further].concat(), target, options).expect_status(0);
    assert!(!outcome.stderr.contains("cannot read"), "{outcome}");
    Stacks::parse(&outcome.stdout)
}

/// Requires that all of `further` give a true profile, and that each one less is complained of.
#[track_caller]
fn assert_needs(scratch: &Scratch, further: &[&str], target: &Process) {
    assert_split(&record(scratch, further, target, &[]));
    for dropped in further {
        let outcome = attach(scratch, &without(further, dropped), target, &[]);
        let remedy = format!("grant CAP_{}", dropped.to_uppercase());
        assert!(!outcome.stderr.contains("-fasynchronous"), "{outcome}");
        // Older kernels withhold even the mappings of another user's process.
        match outcome.status {
            0 => outcome.assert_message("warning", &["cannot read", "split", "no names", &remedy]),
            _ => outcome.assert_message("error", &["CAP_SYS_PTRACE", dropped]),
        }
    }
}

fn without<'a>(further: &[&'a str], dropped: &str) -> Vec<&'a str> {
    LEAST.iter().chain(further).copied().filter(|name| *name != dropped).collect()
}

fn capabilities_for_own_processes(scratch: &Scratch) {
    let target = start_as(scratch, NOBODY, &Build::new(scratch, "split.c").compile());
    assert_split(&record(scratch, &[], &target, &[]));
    for dropped in LEAST {
        let outcome = attach(scratch, &without(&[], dropped), &target, &[]).expect_status(1);
        outcome.assert_message("error", &[&format!("CAP_{dropped}"), "sudo"]);
    }
    let mut unlocked = sampler_with(scratch, &["prlimit", "--memlock=0"], &["bpf", "perfmon", "ipc_lock"]);
    let outcome = run(unlocked.args(["-F", "999", "-d", "1", "--pid", &target.pid().to_string()])).expect_status(0);
    assert_split(&Stacks::parse(&outcome.stdout));
}

fn capabilities_for_kernel_frames(scratch: &Scratch) {
    let target = start_as(scratch, NOBODY, &Build::new(scratch, "frames/kernel.c").compile());
    let stacks = record(scratch, &[], &target, &[]);
    stacks.assert_at_least("in the kernel", 20, |stack| stack.has_in_order(&["main", "read_zeros", "vfs_read_[k]"]));
}

fn capabilities_for_waits(scratch: &Scratch) {
    let program = Build::new(scratch, "waits/blocked.c").compile();
    for (user, further) in [(NOBODY, &[][..]), (ANOTHER_USER, &["sys_ptrace"])] {
        let stacks = record(scratch, further, &start_as(scratch, user, &program), &["--mode", "off-cpu"]);
        for function in ["wait_for_data", "wait_for_input"] {
            stacks.assert_share(function, 45.0..=55.0, |stack| stack.has_in_order(&[function, "vfs_read_[k]"]));
        }
    }
}

fn capabilities_for_other_users(scratch: &Scratch) {
    let program = Build::new(scratch, "split.c").compile();
    let target = start_as(scratch, ANOTHER_USER, &program);
    assert_needs(scratch, &["sys_ptrace"], &target);
    fs::set_permissions(&program, Permissions::from_mode(0o700)).unwrap();
    assert_needs(scratch, &["sys_ptrace", "dac_read_search"], &target);
}

fn capabilities_for_deleted_files(scratch: &Scratch) {
    let of_another = ["checkpoint_restore", "sys_ptrace", "dac_read_search"];
    for (user, further) in [(NOBODY, &of_another[..1]), (ANOTHER_USER, &of_another)] {
        let program = Build::new(scratch, "split.c").compile();
        let target = start_as(scratch, user, &program);
        fs::remove_file(program).unwrap();
        assert_needs(scratch, further, &target);
    }
}

fn capabilities_that_doctor_asks_for(scratch: &Scratch) {
    let warnings = |capabilities: &[&str]| {
        let outcome = run(sampler_with(scratch, &["prlimit", "--memlock=65536"], capabilities).arg("doctor"));
        let text = outcome.expect_status(0).stdout;
        text.lines().filter(|line| line.starts_with("warn capabilities")).map(str::to_owned).collect::<Vec<_>>()
    };
    assert_eq!(warnings(&[&LEAST[..], &FURTHER].concat()), [""; 0]);
    for dropped in FURTHER {
        let (lines, remedy) = (warnings(&without(&FURTHER, dropped)), format!("grant CAP_{}", dropped.to_uppercase()));
        assert!(matches!(&lines[..], [line] if line.ends_with(&remedy)), "without {dropped}: {lines:?}");
    }
}

/// As in a container.
fn root_without_capabilities_is_not_sent_to_sudo(scratch: &Scratch) {
    let mut command = sampler_under(scratch, &["setpriv", "--bounding-set=-bpf,-sys_admin"]);
    let outcome = run(command.env("SAMPLER_SOCKET", scratch.join("none")).args(["--backend", "ebpf", "--", "true"]))
        .expect_status(1);
    outcome.assert_message("error", &["grant CAP_BPF,"]);
    assert!(!outcome.stderr.contains("sudo"), "{outcome}");
}

fn a_command_gets_none_of_the_capabilities(scratch: &Scratch) {
    let show = "grep -E '^Cap(Inh|Prm|Eff|Amb)' /proc/self/status >> seen";
    let starts: [&[&str]; 2] = [&["-o", "run.folded"], &["bench", "--runs", "1", "--warmup", "0", "-o", "runs"]];
    for start in starts {
        let mut command = sampler_with(scratch, &[], &[&LEAST[..], &FURTHER].concat());
        run(command.args(start).args(["--", "sh", "-c", show])).expect_status(0);
    }
    let seen = read_text(scratch.join("seen"));
    assert_eq!(seen.lines().filter(|line| line.ends_with("\t0000000000000000")).count(), 8, "{seen}");
}
