//! The probes touch only their targets, cost them a bounded time, and never give a profile that is empty by mistake.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use nix::sys::signal::Signal;
use sampler_tests::{Build, Need, Scratch, Test, read_text, run, sampler, test, text_of, wait_until};

use super::{record, report_as_json, start_steady};
use crate::fixtures::{AS_NOBODY, sampler_under, start};
use crate::scope::{CGROUP2, Cgroup};

pub fn tests() -> Vec<Test> {
    vec![
        test!(only_the_target_has_breakpoints_and_a_sigkill_removes_them),
        test!(only_the_members_of_a_cgroup_are_probed, CGROUP2),
        test!(a_target_that_only_allocates_is_soon_left_alone),
        test!(a_full_table_is_accounted_for),
        test!(what_cannot_be_probed_is_refused, Need::Tool("setpriv")),
        test!(the_end_of_the_main_thread_is_told),
        test!(a_command_that_cannot_load_says_why),
    ]
}

/// Whether a process's copy of the C library's code differs from the file.
fn has_breakpoints(pid: u32) -> bool {
    let maps = read_text(format!("/proc/{pid}/maps"));
    let line = maps.lines().find(|line| line.contains(" r-xp ") && line.contains("libc.so")).unwrap();
    let fields: Vec<_> = line.split(['-', ' ']).collect();
    let [start, end, offset] = [0, 1, 4].map(|index| u64::from_str_radix(fields[index], 16).unwrap());
    let read = |path: &str, offset| {
        let mut code = vec![0; (end - start) as usize];
        File::open(path).unwrap().read_exact_at(&mut code, offset).map(|()| code).unwrap()
    };
    read(&format!("/proc/{pid}/mem"), start) != read(&line[line.find('/').unwrap()..], offset)
}

fn only_the_target_has_breakpoints_and_a_sigkill_removes_them(scratch: &Scratch) {
    let target = start_steady(scratch, &["leak", "4"]);
    let bystander = start(scratch, &scratch.join("steady"), &["leak", "4"]);
    for build in ["0", "1"] {
        let recorder = record(scratch).env("SAMPLER_EBPF_BASELINE", build).start_on(&target);
        target.cue();
        assert!(has_breakpoints(target.pid()) && !has_breakpoints(bystander.pid()));
        recorder.process.signal(Signal::SIGKILL);
        recorder.process.finish();
        wait_until("the breakpoints are gone", || !has_breakpoints(target.pid()));
        assert!(target.is_running());
    }
}

fn only_the_members_of_a_cgroup_are_probed(scratch: &Scratch) {
    let cgroup = Cgroup::at_top();
    let [member, bystander] = [(); 2].map(|()| start_steady(scratch, &["leak", "0"]));
    fs::write(cgroup.0.join("cgroup.procs"), member.pid().to_string()).unwrap();
    let recorder = record(scratch).args(&["--cgroup", text_of(&cgroup.0)]).seconds(1.0).start();
    assert!(!has_breakpoints(bystander.pid()));
    member.cue();
    bystander.cue();
    assert_eq!(recorder.finish().totals.function("fill_cache").events["retained"].total, 64 << 20);
}

fn a_target_that_only_allocates_is_soon_left_alone(scratch: &Scratch) {
    let target = start_steady(scratch, &["busy"]);
    let recording = record(scratch).seconds(60.0).attach_and_cue(&target);
    recording.outcome.assert_message("warning", &["stopped to protect the target", "20%", "--max-overhead"]);
    assert!(recording.totals.run.duration_seconds < 30.0 && target.is_running() && !has_breakpoints(target.pid()));
    assert!(recording.totals.function("main").events["allocated"].total > 0);
}

fn a_full_table_is_accounted_for(scratch: &Scratch) {
    let target = start_steady(scratch, &["many"]);
    let recording = record(scratch).args(&["--interval", "1", "--max-overhead", "100"]).attach_and_cue(&target);
    recording.outcome.assert_message("warning", &["table of live blocks was full", "raise --interval"]);
    let (events, health) = (&recording.totals.function("main").events, &recording.totals.run.health);
    let unfollowed =
        report_as_json(scratch, "run.pb.gz")["run"]["health"]["probes"]["unfollowed_bytes"].as_u64().unwrap();
    assert_eq!(events["retained"].total, 16 << 18);
    assert_eq!(events["retained"].total + unfollowed + 16 * health.lost, 16 * 300_000);
}

fn what_cannot_be_probed_is_refused(scratch: &Scratch) {
    let stripped = Build::new(scratch, "memory/sizes.c").flags(&["-static", "-s"]).compile();
    let target = start(scratch, &stripped, &["cue"]);
    let pid = target.pid().to_string();
    let attempt = |words: &[&str]| run(sampler(scratch).args(["--mode", "memory", "-o", "out.folded"]).args(words));
    for words in [["--pid", &pid], ["--", "./sizes"]] {
        attempt(&words).expect_status(1).assert_message("error", &["sizes", "no malloc", "unstripped"]);
        assert!(!scratch.join("out.folded").exists());
    }
    for (option, fact) in [("--backend=ptrace", "only eBPF"), ("-F99", "by bytes"), ("-ecpu-clock", "no event")] {
        attempt(&[option, "--pid", &pid]).expect_status(2).assert_message("error", &[fact]);
    }
    let unprivileged = run(sampler_under(scratch, &AS_NOBODY).args(["--mode", "memory", "--", "true"]));
    unprivileged.expect_status(2).assert_message("error", &["only eBPF", "sudo"]);
}

fn the_end_of_the_main_thread_is_told(scratch: &Scratch) {
    let recording = record(scratch).attach_and_cue(&start_steady(scratch, &["orphan"]));
    recording.outcome.assert_message("warning", &["steady", "main thread has ended"]);
}

/// It ends while it is being held for its probes.
fn a_command_that_cannot_load_says_why(scratch: &Scratch) {
    let library = Build::new(scratch, "frames/empty.c").shared().output("libgone.so").compile();
    let flags = ["-Wl,--no-as-needed", "-L.", "-lgone"];
    let program = Build::new(scratch, "memory/sizes.c").flags(&flags).output("needy").compile();
    fs::remove_file(library).unwrap();
    let outcome = record(scratch).command([program]).spawn().process.finish();
    assert!(outcome.status != 0 && outcome.stderr.contains("libgone.so: cannot open"), "{outcome}");
    record(scratch).command(["sh", "-c", "exit 7"]).spawn().finish_with_status(7);
}
