//! Programs whose timing could earn them too many samples, or too few.

use sampler_tests::{Build, Need, Record, Recording, Scratch, Test, read_text, test, text_of};

use crate::fixtures::{around, own_figures, recording_tests, start_source};
use crate::scope::{CGROUP2, Cgroup};

const TASKSET: Need = Need::Tool("taskset");
const ON_ONE_CPU: [&str; 3] = ["taskset", "--cpu-list", "0"];

pub fn tests() -> Vec<Test> {
    let periodic = [("1000", "1000", 2.0), ("2000", "1000", 1.5), ("299", "299", 5.0)].map(|(rate, hz, seconds)| {
        Test::new(format!("a_loop_of_{hz}_hz_sampled_at_{rate}"), [], move |scratch| {
            let target = start_source(scratch, "fairness/periodic.c", &[hz]);
            let stacks = Record::new(scratch).rate("-F", rate).seconds(seconds).attach(&target).stacks;
            stacks.assert_share("first_phase", around(20.0, 4.0), |stack| stack.has("first_phase"));
        })
    });
    let others = [
        test!(stacks_finished_on_the_host_get_their_share_of_a_crowded_cpu, TASKSET),
        test!(brief_threads_get_what_their_cgroup_is_charged, CGROUP2, TASKSET),
        test!(work_between_brief_sleeps_gets_its_share_of_a_busy_cpu, TASKSET),
    ];
    recording_tests(periodic.into_iter().chain(others))
}

/// Requires that the two functions share their samples as the target says that they shared its CPU time.
fn assert_own_shares(record: Record<'_>, program: &str, points: f64) -> Recording {
    let recording = record.under(&ON_ONE_CPU).launch([program]);
    let [(first, first_ms), (second, second_ms)] = own_figures(&recording.outcome.stdout)[..] else { panic!() };
    let both = recording.stacks.filter(|stack| stack.has(first) || stack.has(second));
    both.assert_share(first, around(100.0 * first_ms / (first_ms + second_ms), points), |stack| stack.has(first));
    recording
}

fn stacks_finished_on_the_host_get_their_share_of_a_crowded_cpu(scratch: &Scratch) {
    Build::new(scratch, "fairness/crowded.c").compile();
    let health = assert_own_shares(Record::new(scratch).rate("-F", "499"), "./crowded", 3.0).totals.run.health;
    assert!(health.finished_on_host > health.taken / 3, "{health:#?}");
}

fn work_between_brief_sleeps_gets_its_share_of_a_busy_cpu(scratch: &Scratch) {
    Build::new(scratch, "fairness/brief_sleeps.c").compile();
    assert_own_shares(Record::new(scratch).rate("-F", "2999"), "./brief_sleeps", 4.0);
}

/// The process's own clock will not do as the truth, since it lacks each thread's last moments. They run on one
/// CPU, since a thread that wakes an idle one is charged for time in which no sample can see it.
fn brief_threads_get_what_their_cgroup_is_charged(scratch: &Scratch) {
    Build::new(scratch, "fairness/brief_threads.c").compile();
    let cgroup = Cgroup::at_top();
    let script = r#"echo $$ > "$0/cgroup.procs" && exec taskset --cpu-list 0 ./brief_threads"#;
    let stolen_before = stolen_seconds();
    let recording = Record::new(scratch).rate("-F", "2999").launch(["sh", "-c", script, text_of(&cgroup.0)]);
    recording.stacks.assert_share("waking the recorder", 0.0..=5.0, |stack| stack.mentions("perf_output_put_handle"));
    let run = recording.totals.run;
    let stolen = stolen_seconds() - stolen_before;
    let statistics = read_text(cgroup.0.join("cpu.stat"));
    let charged = own_figures(&statistics).into_iter().find(|(name, _)| *name == "usage_usec").unwrap().1 / 1e6;
    let sampled = run.total as f64 / 2999.0;
    assert!(
        (0.94 * charged..1.06 * (charged + stolen)).contains(&sampled),
        "{sampled} s, not {charged} s + {stolen} s"
    );
    assert!((run.cpu_seconds / charged - 1.0).abs() < 0.06, "{} s, not {charged} s", run.cpu_seconds);
}

/// What a hypervisor has taken from all CPUs. The clock that samples runs on meanwhile, and nobody is charged.
fn stolen_seconds() -> f64 {
    read_text("/proc/stat").split_whitespace().nth(8).unwrap().parse::<f64>().unwrap() / 100.0
}
