//! `report --annotate`, judged by objdump.

use std::fs;

use sampler_tests::{Build, Need, Record, Scratch, Test, run, sampler, test, text_of};

use crate::disassembly::{Disassembly, hexadecimal};
use crate::fixtures::{around, recording_tests};

pub fn tests() -> Vec<Test> {
    let tests = [test!(instructions_stand_among_their_lines), test!(a_stripped_file_has_its_instructions)];
    recording_tests(tests.map(|test| test.needing(&[Need::Tool("objdump")])))
}

struct Row {
    /// As percentages.
    own: f64,
    total: f64,
    address: u64,
    text: String,
}

fn annotate(scratch: &Scratch, pattern: &str) -> (String, Vec<Row>) {
    let text = run(sampler(scratch).args(["report", "run.pb.gz", "--annotate", pattern])).expect_status(0).stdout;
    let text = text[text.find("instructions of").expect(&text)..].to_owned();
    let row = |line: &str| {
        let address =
            Some(line.get(34..43)?.trim()).filter(|digits| digits.bytes().all(|digit| digit.is_ascii_hexdigit()))?;
        let [own, total] = [&line[10..16], &line[27..33]].map(|percent| percent.trim().parse().unwrap_or(0.0));
        Some(Row { own, total, address: hexadecimal(address), text: line[45..].to_owned() })
    };
    let rows = text.lines().filter_map(row).collect();
    (text, rows)
}

fn instructions_stand_among_their_lines(scratch: &Scratch) {
    let program = Build::new(scratch, "blamed.c").flags(&["-O2", "-g"]).compile();
    Record::new(scratch).args(&["-o", "run.pb.gz"]).launch([&program]);
    let (text, rows) = annotate(scratch, "^format_numbers$");
    let objdump = Disassembly::of(scratch, text_of(&program));
    assert!(rows.len() > 5 && rows.iter().all(|row| objdump.is_instruction(row.address)), "{text}");
    let costliest = (0..rows.len()).max_by_key(|&index| rows[index].total as u64).unwrap();
    let Row { own, total, text: call, .. } = &rows[costliest];
    assert!(*total > 80.0 && *own < 5.0 && call.starts_with("call") && call.contains("snprintf"), "{text}");
    assert!(objdump.follows_call(rows[costliest + 1].address), "{text}");
    let line_above =
        text[..text.find(call).unwrap()].lines().rfind(|line| line.contains(".c:") || line.contains(".h:"));
    assert!(line_above.unwrap().contains("snprintf"), "{text}");

    fs::copy("/bin/true", &program).unwrap();
    let (text, rows) = annotate(scratch, "^format_numbers$");
    assert!(rows.is_empty() && text.contains("not the build that was recorded"), "{text}");
}

fn a_stripped_file_has_its_instructions(scratch: &Scratch) {
    let program = Build::new(scratch, "split.c").flags(&["-s"]).compile();
    Record::new(scratch).args(&["-o", "run.pb.gz"]).launch([text_of(&program), "1000"]);
    let (text, rows) = annotate(scratch, r"^\[split\+");
    let objdump = Disassembly::of(scratch, text_of(&program));
    assert!(rows.iter().all(|row| objdump.is_instruction(row.address)), "{text}");
    // Nearly all of the time goes to three copies of one loop.
    let in_loops = rows.iter().filter(|row| ["imul", "dec", "jne"].iter().any(|name| row.text.starts_with(name)));
    assert!(around(97.0, 5.0).contains(&in_loops.map(|row| row.own).sum()), "{text}");
}
