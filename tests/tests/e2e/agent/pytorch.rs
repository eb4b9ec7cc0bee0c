//! Unchanged PyTorch, through its Strobelight hook.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use sampler_tests::{Need, Outcome, Scratch, Stacks, Test, run, target_source, test, text_of, tools};

use super::{User, start_agent};
use crate::html::Page;

pub const PYTORCH: Need = Need::Other("conda-forge's pytorch-cpu", || environment().join("bin/python").exists());

pub fn tests() -> Vec<Test> {
    vec![
        test!(profiles_functions_and_compilation_as_root, PYTORCH, Need::Tool("chromium")),
        test!(profiles_functions_through_the_agent, PYTORCH, Need::Tool("chromium")),
    ]
}

pub fn environment() -> PathBuf {
    tools::folder().join("pytorch")
}

fn run_hooked(scratch: &Scratch, user: &User, variables: &[(&str, &str)], arguments: &[&str]) -> Outcome {
    fs::copy(target_source("agent/hooked.py"), user.home.join("hooked.py")).unwrap();
    // The environment may be in a private home folder.
    let mount = format!("mount --bind {} {} && exec \"$@\"", environment().display(), scratch.folder("env").display());
    let python = scratch.join("env/bin/python");
    let mut command = user.command_under(&["unshare", "--mount", "sh", "-c", &mount, "sh"], &[text_of(&python)]);
    command.env("SAMPLER_OUTPUT_DIR", "results").env("TMPDIR", &user.home).env("USER", "someone");
    run(command.envs(variables.iter().copied()).arg("hooked.py").args(arguments)).expect_status(0)
}

fn line<'a>(outcome: &'a Outcome, prefix: &str) -> &'a str {
    outcome
        .stdout
        .lines()
        .find_map(|line| line.strip_prefix(prefix))
        .unwrap_or_else(|| panic!("no {prefix}: {outcome}"))
}

fn tagged(user: &User, tag: &str) -> Stacks {
    Stacks::parse(&user.sampler(&["report", "results", "--tag", tag, "--format", "folded"]).expect_status(0).stdout)
}

fn assert_functions_were_profiled(user: &User, outcome: &Outcome) {
    let result = line(outcome, "result Total samples: ");
    let report = result.split_once("Icicle view (python stack): ").unwrap().1;
    assert!(result.contains(&format!("GraphProfiler: {report}")), "{outcome}");
    assert_eq!(fs::metadata(report).unwrap().uid(), user.id);
    let mut page =
        Page::open(user.scratch, report.strip_prefix(text_of(user.scratch.path())).unwrap().trim_start_matches('/'));
    page.search("train_step");
    assert!(page.names().iter().any(|name| name.starts_with("train_step")), "{:?}", page.names());
    line(outcome, "raised");
    for (tag, function) in [("b=c", "train_step (hooked.py)"), ("raised", "failing_step (hooked.py)")] {
        let stacks = tagged(user, tag);
        stacks.assert_share(function, 85.0..=100.0, |stack| stack.has(function) && stack.root() == "_start");
        stacks.assert_share("PyTorch's own code", 30.0..=100.0, |stack| stack.mentions("at::"));
    }
}

fn profiles_functions_and_compilation_as_root(scratch: &Scratch) {
    let root = User::root(scratch);
    let outcome = run_hooked(scratch, &root, &[("TORCH_COMPILE_STROBELIGHT", "1")], &["compile"]);
    assert_functions_were_profiled(&root, &outcome);
    assert!(line(&outcome, "succeeded ").parse::<u32>().unwrap() >= 2 && line(&outcome, "failed ") == "0", "{outcome}");
    let stacks = tagged(&root, line(&outcome, "tag "));
    stacks.assert_share("compiling", 70.0..=100.0, |stack| stack.mentions("compile_inner"));
    stacks.assert_none("another run", |stack| stack.mentions("multiply_for"));
}

fn profiles_functions_through_the_agent(scratch: &Scratch) {
    let (_agent, user) = (start_agent(scratch, &[]), User::first(scratch));
    assert_functions_were_profiled(&user, &run_hooked(scratch, &user, &[], &[]));
}
