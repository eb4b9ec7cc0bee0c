//! The call graph, drawn by Graphviz.

use std::fs::{Permissions, set_permissions};
use std::os::unix::fs::PermissionsExt;

use sampler_tests::{Need, Scratch, Test, read_text, run, sampler, test};

use super::viewers::{PYTHON_VIEWERS, load};
use super::{MARKUP, report};
use crate::fixtures::NOBODY;

const DOT: Need = Need::Tool("dot");

pub fn tests() -> Vec<Test> {
    vec![
        test!(a_picture_has_the_figures_and_the_names, DOT, PYTHON_VIEWERS),
        test!(a_large_graph_is_pruned_and_says_so, DOT, PYTHON_VIEWERS),
        test!(missing_graphviz_is_found_before_recording, Need::Root),
        test!(graphviz_runs_as_the_caller_and_its_failure_is_told, Need::Root),
    ]
}

/// The lines of text in the picture. Graphviz must also take the `.dot` file without a warning.
fn draw(scratch: &Scratch, folded: &str, options: &[&str]) -> Vec<String> {
    scratch.write("in.folded", folded);
    report(scratch, &[&["in.folded", "-o", "out.dot", "-o", "out.callgraph.svg"], options].concat());
    assert_eq!(scratch.run_tool("dot", &["-Tsvg", "out.dot"]).stderr, "");
    load(scratch, "xml", "out.callgraph.svg")
}

#[track_caller]
fn assert_shows(texts: &[String], wanted: &[&str]) {
    for wanted in wanted {
        assert!(texts.iter().any(|text| text.contains(wanted)), "no {wanted:?} in {texts:?}");
    }
}

fn a_picture_has_the_figures_and_the_names(scratch: &Scratch) {
    let folded = format!("main;f;f;f 10\nmain;f;{MARKUP} 30\nmain;\"a\\N&lt\\ 40\nmain;bell\u{7}\u{ffff} 20\n");
    let texts = draw(scratch, &folded, &[]);
    assert_shows(&texts, &["Total: 100 ", "40.0% (self 10.0%)", MARKUP, "\"a\\N&lt\\", "bell??"]);
    assert!(!texts.iter().any(|text| text.contains("Showing")), "{texts:?}");
    assert_shows(&draw(scratch, &folded, &["--focus", "nothing"]), &["Total: 0 "]);
}

fn a_large_graph_is_pruned_and_says_so(scratch: &Scratch) {
    let chain: String = (0..100).map(|depth| format!("layer{depth};")).collect();
    let small: String = (0..500).map(|leaf| format!("{chain}small{leaf} 1\n")).collect();
    let folded = format!("{small}{chain}hot 400\nlayer0 100\n");
    assert_shows(&draw(scratch, &folded, &[]), &["48 of 601 functions, with 50.0% of the self", "hot", "dashed"]);
    assert_eq!(read_text(scratch.join("out.dot")).matches("style=dashed").count(), 1);
    assert_shows(&draw(scratch, &folded, &["--top", "2"]), &["2 of 601 functions", "hot"]);
}

fn missing_graphviz_is_found_before_recording(scratch: &Scratch) {
    let arguments = ["-o", "out.callgraph.svg", "--", "/bin/sh", "-c", ": > started"];
    let outcome = run(sampler(scratch).env("PATH", scratch.path()).args(arguments)).expect_status(1);
    outcome.assert_message("error", &["out.callgraph.svg", "install Graphviz", ".dot"]);
    assert_eq!(scratch.names(), [""; 0]);
}

fn graphviz_runs_as_the_caller_and_its_failure_is_told(scratch: &Scratch) {
    let stand_in = scratch.write("dot", "#!/bin/sh\necho \"user $(/usr/bin/id -u)\" >&2\nexit 3\n");
    set_permissions(stand_in, Permissions::from_mode(0o755)).unwrap();
    scratch.write("in.folded", "main 1\n");
    let mut command = sampler(scratch);
    command.env("PATH", scratch.path()).env("SUDO_UID", NOBODY.to_string());
    let outcome = run(command.args(["report", "in.folded", "--format", "callgraph.svg"])).expect_status(1);
    outcome.assert_message("error", &["`dot` failed", &format!("user {NOBODY}")]);
}
