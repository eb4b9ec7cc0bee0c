//! Which backend is taken, and what is refused.

use sampler_tests::{Need, Scratch, Test, run, test, text_of};

use super::{PERF_EVENTS, PYTHON, forbidder, record};
use crate::agent::{User, start_agent};
use crate::fixtures::{WITHOUT_BTF, around, assert_split, start_split};

const MIXED: &str = "import time, zlib
data = bytes(range(256)) * 4000
def squeeze(): zlib.compress(data)
while time.process_time() < 2: squeeze()";

pub fn tests() -> Vec<Test> {
    vec![
        test!(python_gets_ptrace_and_whole_mixed_stacks),
        test!(a_native_program_gets_perf, PERF_EVENTS),
        test!(another_event_gets_perf, PERF_EVENTS),
        test!(under_seccomp_root_and_user_get_ptrace),
        test!(a_kernel_without_btf_gets_perf, Need::Tool("unshare")),
        test!(ebpf_comes_first_also_through_the_agent),
        test!(what_a_backend_cannot_give_is_refused),
        test!(with_no_backend_at_all_the_cause_is_named),
        test!(time_in_brief_children_is_known_to_be_missing),
    ]
}

fn python_gets_ptrace_and_whole_mixed_stacks(scratch: &Scratch) {
    let user = User::first(scratch);
    for wrapper in [None, Some(&forbidder(scratch, &[]))] {
        let recorded = record(&user, wrapper, &["--frames", "mixed", "--", PYTHON, "-c", MIXED]);
        assert_eq!(recorded.backend, "ptrace");
        assert_eq!(recorded.outcome.messages("note").len(), 1, "{}", recorded.outcome);
        recorded.outcome.assert_message("note", &["ptrace", "no kernel frames"]);
        recorded.stacks.assert_share("whole and mixed", 90.0..=100.0, |stack| {
            !stack.is_truncated() && stack.mentions("squeeze (") && stack.has("deflate")
        });
        let run = &recorded.totals.run;
        assert!(around(999.0, 100.0).contains(&(run.total as f64 / run.cpu_seconds)), "{:#?}", run.health);
    }
}

fn a_native_program_gets_perf(scratch: &Scratch) {
    let user = User::first(scratch);
    let target = user.start_split(&[]);
    let recorded = record(&user, None, &["-d", "2", "--pid", &target.pid().to_string()]);
    assert_eq!(recorded.backend, "perf");
    recorded.outcome.assert_message("note", &["perf", "no Python frames"]);
    assert_split(&recorded.stacks);
}

fn another_event_gets_perf(scratch: &Scratch) {
    let code = "import mmap\nmmap.mmap(-1, 4096 * 40000, mmap.MAP_PRIVATE)[::4096] = bytes(40000)";
    let arguments = ["-e", "page-faults/period=100/", "--", PYTHON, "-c", code];
    let recorded = record(&User::first(scratch), None, &arguments);
    assert_eq!(recorded.backend, "perf");
    recorded.outcome.assert_message("warning", &["Python", "--backend ptrace"]);
    assert!((390..450).contains(&recorded.totals.run.health.taken), "{:#?}", recorded.totals.run.health);
}

fn under_seccomp_root_and_user_get_ptrace(scratch: &Scratch) {
    let wrapper = forbidder(scratch, &[]);
    for user in [User::first(scratch), User::root(scratch)] {
        let target = user.start_split(&[]);
        let recorded = record(&user, Some(&wrapper), &["-d", "2", "--pid", &target.pid().to_string()]);
        assert_eq!(recorded.backend, "ptrace");
        assert_split(&recorded.stacks);
        let doctor = run(&mut user.command_under(&[text_of(&wrapper)], &["sampler", "doctor"])).expect_status(0).stdout;
        for start in ["warn backend ebpf", "warn backend perf", "ok   backend ptrace"] {
            assert!(doctor.lines().any(|line| line.starts_with(start)), "{doctor}");
        }
    }
}

fn a_kernel_without_btf_gets_perf(scratch: &Scratch) {
    let target = start_split(scratch);
    let recording = sampler_tests::Record::new(scratch).under(&WITHOUT_BTF).seconds(2.0).attach(&target);
    recording.outcome.assert_message("note", &["BTF", "perf"]);
    assert_split(&recording.stacks);
}

fn ebpf_comes_first_also_through_the_agent(scratch: &Scratch) {
    assert_eq!(record(&User::root(scratch), None, &["--", "true"]).backend, "ebpf");
    let (_agent, user) = (start_agent(scratch, &[]), User::first(scratch));
    assert_eq!(record(&user, None, &["--", "true"]).backend, "ebpf");
    assert_eq!(record(&user, None, &["--backend", "ptrace", "--", "true"]).backend, "ptrace");
}

fn what_a_backend_cannot_give_is_refused(scratch: &Scratch) {
    let (user, others) = (User::first(scratch), User::second(scratch).start_idle());
    for (options, status, facts) in [
        ("--backend ptrace -e page-faults -- true", 2, ["only cpu-clock", "--backend perf"]),
        ("--backend perf --mode wall -- true", 2, ["--mode wall", "sudo"]),
        ("--mode tasks -e page-faults -- true", 2, ["--mode tasks", "sudo"]),
        ("--backend ptrace --cgroup /", 2, ["--cgroup", "sudo"]),
        ("--backend ebpf -- true", 1, ["needs root", "agent"]),
        (&format!("--backend ptrace -p {}", others.pid()), 1, ["another user's", "sudo"]),
        (&format!("-p {}", others.pid()), 1, ["another user's", "sudo"]),
    ] {
        user.sampler(&Vec::from_iter(options.split(' '))).expect_status(status).assert_message("error", &facts);
    }
    assert_eq!(std::fs::read_dir(&user.home).unwrap().count(), 0);
}

fn with_no_backend_at_all_the_cause_is_named(scratch: &Scratch) {
    let (user, wrapper) = (User::first(scratch), forbidder(scratch, &["-DFORBID_PTRACE"]));
    let run_words = |words| run(&mut user.command_under(&[text_of(&wrapper)], words)).expect_status(1);
    run_words(&["sampler", "--", "true"]).assert_message("error", &["seccomp", "ptrace"]);
    assert!(run_words(&["sampler", "doctor"]).stdout.contains("FAIL privileges"));
}

fn time_in_brief_children_is_known_to_be_missing(scratch: &Scratch) {
    let script = "i=0; while [ $i -lt 2000 ]; do /bin/true; i=$((i + 1)); done; times";
    let recorded = record(&User::first(scratch), None, &["--", "sh", "-c", script]);
    let seconds = |word: &str| word.trim_start_matches("0m").trim_end_matches('s').parse::<f64>().unwrap();
    let truth: f64 = recorded.outcome.stdout.split_whitespace().map(seconds).sum();
    assert!(
        (recorded.totals.run.cpu_seconds / truth - 1.0).abs() < 0.15,
        "{}, not {truth}",
        recorded.totals.run.cpu_seconds
    );
    recorded.outcome.assert_message("warning", &["expected samples", "milliseconds"]);
}
