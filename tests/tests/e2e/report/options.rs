//! No option is accepted and ignored: it changes what is written, or it is refused.

use std::collections::BTreeMap;

use sampler_tests::{Outcome, Scratch, Stacks, Test, run, sampler, test};

use super::{as_folded, report};
use crate::recordings::fixture;

const FORMATS: [&str; 12] = [
    "folded",
    "pb.gz",
    "txt",
    "csv",
    "totals.json",
    "html",
    "svg",
    "speedscope.json",
    "trace.json",
    "pstats",
    "callgrind",
    "dot",
];

/// Each with a value that matters in the stored recording.
const VIEW_OPTIONS: [&str; 25] = [
    "--show page-faults",
    "--frames python",
    "--lines",
    "--addresses",
    "--threads",
    "--where tid=21103",
    "--by tid",
    "--no-kernel",
    "--focus nap",
    "--ignore nap",
    "--hide nap",
    "--include-files *.py",
    "--exclude-files *.py",
    "--own libz*",
    "--no-source",
    "--sort total",
    "--top 2",
    "--callers nap",
    "--callees nap",
    "--traced",
    "--summary",
    "--tree",
    "--cutoff 20",
    "--source nap",
    "--annotate deflate",
];

pub fn tests() -> Vec<Test> {
    vec![
        test!(each_view_option_has_an_effect_or_is_refused),
        test!(a_recording_refuses_what_its_outputs_would_ignore),
        test!(tables_have_a_row_for_each_line),
        test!(tables_have_a_row_for_each_address),
    ]
}

fn typed(scratch: &Scratch, line: &str) -> Outcome {
    run(sampler(scratch).args(line.split_whitespace()))
}

fn each_view_option_has_an_effect_or_is_refused(scratch: &Scratch) {
    let help = report(scratch, &["-h"]).stdout;
    let listed = help.split_once("View:").unwrap().1.lines().filter_map(|line| line.strip_prefix("      --"));
    let listed: Vec<_> = listed.map(|line| line.split(' ').next().unwrap()).collect();
    assert_eq!(listed, VIEW_OPTIONS.map(|option| option[2..].split(' ').next().unwrap()));

    std::fs::copy(fixture("version-1.pb.gz"), scratch.join("in.pb.gz")).unwrap();
    let mut ignored = Vec::new();
    for format in FORMATS {
        let convert = |option| {
            let _ = std::fs::remove_file(scratch.join("out"));
            let outcome = typed(scratch, &format!("report in.pb.gz --format {format} -o out {option}"));
            (std::fs::read(scratch.join("out")).ok(), outcome)
        };
        let plain = convert("").0.expect("it is written");
        for option in VIEW_OPTIONS {
            match convert(option) {
                (None, outcome) => outcome.expect_status(2).assert_message("error", &["--"]),
                (Some(written), outcome) if written == plain && !outcome.stderr.contains("always has") => {
                    ignored.push((format, option));
                }
                _ => {}
            }
        }
    }
    assert_eq!(ignored, []);
}

fn a_recording_refuses_what_its_outputs_would_ignore(scratch: &Scratch) {
    for (options, ignored) in [
        ("-q -o out.pb.gz --lines", "--lines"),
        ("-q -o out.folded --top 3", "--top"),
        ("-o out.csv --tag nightly", "--tag"),
        ("-o out.folded --frames python --addresses", "--addresses"),
    ] {
        let outcome = typed(scratch, &format!("{options} -- touch ran")).expect_status(2);
        outcome.assert_message("error", &[ignored, "does nothing"]);
        assert_eq!(scratch.names(), [""; 0]);
    }
}

/// `work` recurses on line 3, which counts once in a stack.
fn tables_have_a_row_for_each_line(scratch: &Scratch) {
    scratch.write("in", "main (a.py:9);work (a.py:2) 5\nmain (a.py:8);work (a.py:3);work (a.py:3);work (a.py:2) 3\n");
    let csv = "name,file,module,self,self_percent,total,total_percent,line
work,a.py,,8,100.00,8,100.00,2
main,a.py,,0,0.00,5,62.50,9
main,a.py,,0,0.00,3,37.50,8
work,a.py,,0,0.00,3,37.50,3
";
    assert_eq!(report(scratch, &["in", "--lines", "--format", "csv"]).stdout, csv);
    let text = report(scratch, &["in", "--lines"]).stdout;
    assert!(text.contains("8  100.0  work (a.py:2)\n") && text.contains("3   37.5  work (a.py:3)\n"), "{text}");

    let totals = super::as_json(scratch, &["in", "--lines"]);
    let work = super::function(&totals, "work");
    let parts = serde_json::json!([{"line": 2, "self": 8, "total": 8}, {"line": 3, "self": 0, "total": 3}]);
    assert!(work["total"] == 8 && work["parts"] == parts, "{work}");
}

/// The folded stacks' addresses are checked against `objdump` elsewhere.
fn tables_have_a_row_for_each_address(scratch: &Scratch) {
    let options = [&fixture("version-1.pb.gz"), "--addresses", "--frames", "native", "--no-kernel"];
    let mut expected = BTreeMap::<String, u64>::new();
    for stack in Stacks::parse(&as_folded(scratch, &options)).iter().filter(|stack| stack.leaf().contains("+0x")) {
        *expected.entry(stack.leaf().to_owned()).or_default() += stack.count;
    }
    assert!(expected.len() > 3, "{expected:?}");
    let (text, csv) =
        (report(scratch, &options).stdout, report(scratch, &[&options[..], &["--format", "csv"]].concat()));
    let rows: Vec<_> = csv::Reader::from_reader(csv.stdout.as_bytes()).into_records().map(Result::unwrap).collect();
    for (frame, own) in expected {
        let own = own.to_string();
        let is_its_line =
            |line: &str| line.contains(&format!("{frame} ")) && line.split_whitespace().next() == Some(&own);
        assert!(text.lines().any(is_its_line), "{frame} {own}\n{text}");
        let is_its_row =
            |row: &csv::StringRecord| frame.ends_with(&format!("+{}", &row[row.len() - 1])) && row[3] == own;
        assert!(rows.iter().any(is_its_row), "{frame} {own}\n{csv}");
    }
}
