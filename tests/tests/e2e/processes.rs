//! Fork, exec and reused pids: stacks are whole from the first sample, with the right names.

use sampler_tests::{Build, Need, Process, Record, Scratch, Test, run, target_source, test};

use crate::fixtures::{around, assert_chain, assert_worker, build_worker, recording_tests, start_source};

pub fn tests() -> Vec<Test> {
    recording_tests([
        test!(fork_without_exec),
        test!(exec_chain),
        test!(two_hundred_of_five_milliseconds),
        test!(a_build, Need::Tool("make")),
        test!(a_pid_reused_by_a_descendant),
        test!(a_pid_reused_by_a_stranger),
    ])
}

fn build_workers(scratch: &Scratch, names: &[&str]) {
    for name in names {
        build_worker(scratch, name);
    }
}

fn fork_without_exec(scratch: &Scratch) {
    let target = start_source(scratch, "processes/family.c", &[]);
    let stacks = Record::new(scratch).attach_and_cue(&target).stacks;
    for member in ["parent", "elder", "younger", "grandchild"] {
        let work = format!("{member}_work");
        stacks.assert_share(&work, around(25.0, 7.0), |stack| stack.has(&work));
        assert_chain(&stacks.filter(|stack| stack.has(&work)), &["main", &work]);
    }
}

fn exec_chain(scratch: &Scratch) {
    let names = ["alpha", "beta", "gamma"];
    build_workers(scratch, &names);
    let chain = "./alpha 150 ./beta 300 ./gamma 300 ./alpha 150";
    let stacks = Record::new(scratch).launch(chain.split(' ')).stacks;
    stacks.assert_nearly_all("complete", |stack| !stack.is_truncated());
    for name in names {
        assert_worker(&stacks, name);
        stacks.assert_share(name, around(33.3, 7.0), |stack| stack.process == name);
    }
}

fn two_hundred_of_five_milliseconds(scratch: &Scratch) {
    build_workers(scratch, &["even", "odd"]);
    let script = "for i in $(seq 100); do ./even 5; ./odd 5; done";
    let stacks = Record::new(scratch).launch(["sh", "-c", script]).stacks;
    stacks.assert_nearly_all("complete", |stack| !stack.is_truncated());
    for name in ["even", "odd"] {
        assert_worker(&stacks, name);
        let work = format!("{name}_work");
        stacks.assert_at_least(&work, 375, |stack| stack.has(&work));
    }
}

fn a_build(scratch: &Scratch) {
    let makefile = format!(
        "VPATH = {}\nCC = gcc\nCFLAGS = -O2 -g -D_GNU_SOURCE\n\
         all: split jit views inlined aliases renamed libc_caller\n",
        target_source("").display()
    );
    scratch.write("Makefile", makefile);

    let record = Record::new(scratch).rate("--frequency", "2999");
    let stacks = record.launch(["make", "--jobs=2"]).stacks;
    stacks.assert_nearly_all("complete", |stack| !stack.is_truncated());
    let compiling = stacks.select("the compiler", |stack| stack.process == "cc1");
    // The rest is the dynamic linker, constructors, exec and exit.
    compiling.assert_share("below its main", 70.0..=100.0, |stack| {
        stack.has_in_order(&["__libc_start_main", "main", "toplev::main"])
    });
    stacks.assert_at_least("the linker", 20, |stack| stack.process == "ld");
    stacks.assert_none("the compiler's names elsewhere", |stack| stack.process != "cc1" && stack.has("toplev::main"));
}

fn a_pid_reused_by_a_descendant(scratch: &Scratch) {
    build_workers(scratch, &["former", "latter"]);
    Build::new(scratch, "processes/with_pid.c").compile();
    let script = "./former 400 & wait; ./with_pid $! ./latter 400";
    let stacks = Record::new(scratch).launch(["sh", "-c", script]).stacks;
    for name in ["former", "latter"] {
        assert_worker(&stacks, name);
        stacks.assert_share(name, around(50.0, 10.0), |stack| stack.process == name);
    }
}

fn a_pid_reused_by_a_stranger(scratch: &Scratch) {
    build_workers(scratch, &["member", "stranger"]);
    let with_pid = Build::new(scratch, "processes/with_pid.c").compile();
    let script = "echo ready; read cue; ./member 300 & wait; echo freed $!; read cue";
    let target = Process::ready(scratch.command("sh").args(["-c", script]));
    let recorder = Record::new(scratch).start_on(&target);
    target.cue();
    let pid = target.stdout_line("freed");
    run(scratch.command(with_pid).args([&pid, "./stranger", "300"])).expect_status(0);

    let stacks = recorder.interrupt().stacks;
    assert_worker(&stacks, "member");
    stacks.assert_none("the stranger", |stack| stack.process == "stranger" || stack.has("stranger_work"));
}
