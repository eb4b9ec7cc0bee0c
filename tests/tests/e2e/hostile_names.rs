//! A target chooses its own names. None may break a format, a spreadsheet or a terminal.

use sampler_tests::{Build, Need, Record, Recording, Scratch, Test, read_text, test};

use crate::fixtures::{recording_tests, start};
use crate::formats::csv_rows_with;

/// Each has `left` and `right` around the trouble, and fits a process name's 15 bytes.
const NAMES: [(&str, &str); 8] = [
    ("semicolon", "left;right"),
    ("line_break", "left\nright"),
    ("carriage_return", "left\rright"),
    ("escape_code", "left\x1b[2Jright"),
    ("eight_bit_escape_code", "left\u{9b}2Jright"),
    ("quote_and_comma", "left\",\\right"),
    ("formula", "=1+1+left+right"),
    ("trailing_number", "left right 42"),
];

pub fn tests() -> Vec<Test> {
    let needs = [Need::Tool("objcopy")];
    let mut tests: Vec<_> =
        NAMES.map(|(label, name)| Test::new(label, needs, move |scratch| is_harmless(scratch, name))).into();
    tests.push(test!(a_process_name_cut_inside_a_character).needing(&needs));
    recording_tests(tests)
}

/// Records a program whose process, thread and hot function all have this name.
fn record(scratch: &Scratch, name: &str) -> Recording {
    let program = Build::new(scratch, "renamed.c").flags(&["-g0"]).compile();
    let rename = format!("rename_me={name}");
    scratch.run_tool("objcopy", &["--redefine-sym", &rename, "renamed"]);
    let options = ["--threads", "-o", "out.csv", "-o", "out.txt"];
    let record = Record::new(scratch).args(&options).seconds(0.4);
    record.attach(&start(scratch, &program, &[name]))
}

fn is_recognizable(name: &str) -> bool {
    name.contains("left") && name.contains("right")
}

fn is_harmless(scratch: &Scratch, name: &str) {
    let recording = record(scratch, name);
    recording.stacks.assert_nearly_all("each name in one piece", |stack| {
        let under_main = stack.user_frames().iter().rev().nth(1);
        [&stack.process, stack.root(), stack.leaf()].into_iter().all(is_recognizable)
            && stack.frames[1] == "_start"
            && under_main.is_some_and(|frame| frame == "main")
    });

    let folded = read_text(&recording.folded_path);
    for line in folded.lines() {
        let before_count = line.rsplit(' ').nth(1).unwrap();
        assert!(before_count.parse::<f64>().is_err(), "two counts: {line}");
    }

    let csv = read_text(scratch.join("out.csv"));
    let rows = csv_rows_with(&csv, &["thread"]);
    for cell in [&rows[0][0], &rows[0][7]] {
        assert!(is_recognizable(cell), "{csv}");
        assert!(!cell.starts_with(['=', '+', '-', '@']), "a formula: {csv}");
    }
    assert!(is_recognizable(recording.totals.names()[0]));

    let table = read_text(scratch.join("out.txt"));
    for text in [&folded, &table, &recording.outcome.stderr] {
        assert!(text.lines().any(is_recognizable), "{text:?}");
        let has_control = text.contains(|letter: char| letter.is_control() && letter != '\n');
        assert!(!has_control, "{text:?}");
    }
}

/// The kernel keeps 15 bytes, which here is seven and a half letters.
fn a_process_name_cut_inside_a_character(scratch: &Scratch) {
    let stacks = record(scratch, "обработка").stacks;
    stacks.assert_nearly_all("readable", |stack| stack.process.starts_with("обработ") && stack.leaf() == "обработка");
}
