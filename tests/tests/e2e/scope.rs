//! Which processes and CPUs are recorded: `--no-inherit`, `--per-task`, `--cgroup`, affinity.

use std::fs;
use std::path::{Path, PathBuf};

use sampler_tests::{Need, Process, Record, Scratch, Test, test, text_of, wait_until};

use crate::fixtures::{
    around, assert_split, assert_worker, build_split, build_worker, recording_tests, start, start_source,
};

const TWO_CPUS: Need =
    Need::Other("two CPUs", || std::thread::available_parallelism().is_ok_and(|count| count.get() >= 2));
pub const CGROUP2: Need = Need::Other("a cgroup2 mount", || cgroup2_mount().is_some());

pub fn tests() -> Vec<Test> {
    recording_tests([
        test!(no_inherit_leaves_out_children),
        test!(no_inherit_keeps_new_threads),
        test!(per_task_launched),
        test!(per_task_follows_children),
        test!(per_task_finds_existing_threads),
        test!(per_task_is_blamed_for_the_brief_threads_that_it_misses),
        test!(a_change_of_affinity, TWO_CPUS),
        test!(cgroup_and_all_below_it, CGROUP2),
    ])
}

fn no_inherit_leaves_out_children(scratch: &Scratch) {
    let target = start_source(scratch, "processes/family.c", &[]);
    let record = Record::new(scratch).args(&["--no-inherit"]);
    let stacks = record.attach_and_cue(&target).stacks;
    stacks.assert_share("the parent", 90.0..=100.0, |stack| stack.has("parent_work"));
    for work in ["elder_work", "younger_work", "grandchild_work"] {
        stacks.assert_none(work, |stack| stack.has(work));
    }
}

fn no_inherit_keeps_new_threads(scratch: &Scratch) {
    let target = start_source(scratch, "processes/threads.c", &["brief"]);
    let record = Record::new(scratch).args(&["--no-inherit"]);
    let stacks = record.attach_and_cue(&target).stacks;
    stacks.assert_at_least("new threads", 450, |stack| stack.has("late_work"));
}

fn per_task(scratch: &Scratch) -> Record<'_> {
    Record::new(scratch).args(&["--per-task"])
}

fn per_task_launched(scratch: &Scratch) {
    build_split(scratch);
    let _bystander = start(scratch, &build_worker(scratch, "bystander"), &["1e9"]);
    assert_split(&per_task(scratch).launch(["./split", "1500"]).stacks);
}

fn per_task_follows_children(scratch: &Scratch) {
    let target = start_source(scratch, "processes/family.c", &[]);
    let stacks = per_task(scratch).attach_and_cue(&target).stacks;
    for work in ["parent_work", "elder_work", "younger_work", "grandchild_work"] {
        stacks.assert_share(work, around(25.0, 7.0), |stack| stack.root() == "_start" && stack.has(work));
    }
}

fn per_task_finds_existing_threads(scratch: &Scratch) {
    let target = start_source(scratch, "processes/threads.c", &["few"]);
    let stacks = per_task(scratch).attach_and_cue(&target).stacks;
    // Three of the four threads would make 750.
    stacks.assert_at_least("all four threads", 850, |stack| stack.has("early_work"));
}

/// Each thread lives for a tenth of an interval.
fn per_task_is_blamed_for_the_brief_threads_that_it_misses(scratch: &Scratch) {
    let target = start_source(scratch, "processes/threads.c", &["brief"]);
    let outcome = per_task(scratch).rate("--frequency", "99").attach_and_cue(&target).outcome;
    outcome.assert_message("warning", &["expected samples", "leave out --per-task"]);
    assert!(!outcome.stderr.contains("hypervisor"), "{outcome}");
}

fn a_change_of_affinity(scratch: &Scratch) {
    let target = start_source(scratch, "processes/affinity.c", &[]);
    let stacks = Record::new(scratch).attach_and_cue(&target).stacks;
    for work in ["on_first_cpu", "on_second_cpu"] {
        stacks.assert_share(work, around(50.0, 10.0), |stack| stack.has(work));
    }
}

fn cgroup2_mount() -> Option<PathBuf> {
    let mounts = fs::read_to_string("/proc/self/mounts").ok()?;
    mounts.lines().find_map(|line| {
        let fields: Vec<_> = line.split(' ').collect();
        (fields.get(2) == Some(&"cgroup2")).then(|| fields[1].into())
    })
}

/// A new cgroup, removed on drop. Its members must be dropped first.
pub struct Cgroup(pub PathBuf);

impl Cgroup {
    pub fn at_top() -> Self {
        Self::create(&cgroup2_mount().unwrap(), &format!("sampler-test-{}", std::process::id()))
    }

    pub fn create(parent: &Path, name: &str) -> Self {
        let path = parent.join(name);
        fs::create_dir(&path).expect("create a cgroup");
        Self(path)
    }

    pub fn start_worker(&self, scratch: &Scratch, name: &str) -> Process {
        let script = r#"echo $$ > "$0/cgroup.procs" && exec "$1" 1e9"#;
        let mut command = scratch.command("sh");
        command.args(["-c", script]).arg(&self.0);
        Process::ready(command.arg(scratch.join(name)))
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        wait_until("the cgroup is removed", || fs::remove_dir(&self.0).is_ok());
    }
}

fn cgroup_and_all_below_it(scratch: &Scratch) {
    for name in ["member", "latecomer", "sibling"] {
        build_worker(scratch, name);
    }
    let top = Cgroup::at_top();
    let [chosen, beside] = ["chosen", "beside"].map(|name| Cgroup::create(&top.0, name));
    let _member = chosen.start_worker(scratch, "member");
    let _sibling = beside.start_worker(scratch, "sibling");

    let record = Record::new(scratch).args(&["--cgroup", text_of(&chosen.0)]);
    let recorder = record.seconds(1.5).start();
    let below = Cgroup::create(&chosen.0, "below");
    let _latecomer = below.start_worker(scratch, "latecomer");

    let stacks = recorder.finish().stacks;
    assert_worker(&stacks, "member");
    assert_worker(&stacks, "latecomer");
    stacks.assert_none("another cgroup", |stack| stack.process == "sibling");
}
