//! A folded file reads the same however it was saved.

use std::fs::File;
use std::process::Stdio;

use sampler_tests::{Need, Process, Scratch, Test, sampler, test};

use super::{CLEAN, as_folded, as_json, costs, function, gzipped, report};

pub fn tests() -> Vec<Test> {
    vec![
        test!(each_saved_form_reads_like_a_clean_file, Need::Tool("gzip")),
        test!(what_is_skipped_or_guessed_is_noted),
        test!(standard_input_is_read, Need::Tool("gzip")),
        test!(decimal_counts_lose_nothing),
        test!(spellings_give_language_file_and_line),
        test!(a_first_frame_is_a_function_unless_a_root_follows),
        test!(an_empty_file_is_an_empty_profile),
    ]
}

fn each_saved_form_reads_like_a_clean_file(scratch: &Scratch) {
    let each_line = |change: fn(&str, &str) -> String| -> Vec<u8> {
        CLEAN.lines().map(|line| line.rsplit_once(' ').unwrap()).flat_map(|(a, b)| change(a, b).into_bytes()).collect()
    };
    let utf16 = |mark: &str, bytes: fn(u16) -> [u8; 2]| -> Vec<u8> {
        format!("{mark}{}", CLEAN.replace('\n', "\r\n")).encode_utf16().flat_map(bytes).collect()
    };
    let (top, bottom) = CLEAN.split_at(CLEAN.find('\n').unwrap() + 1);
    let forms = [
        ("clean", CLEAN.into()),
        ("crlf", CLEAN.replace('\n', "\r\n").into()),
        ("cr", CLEAN.replace('\n', "\r").into()),
        ("marks", format!("\u{feff}{top}\u{feff}{bottom}").into()),
        ("utf16-le", utf16("\u{feff}", u16::to_le_bytes)),
        ("utf16-be", utf16("\u{feff}", u16::to_be_bytes)),
        ("blank-lines", format!("\n \n{}", CLEAN.replace('\n', "\n\t\n")).into()),
        ("comments", format!("# rate 99\n{top}  # more\n{bottom}").into()),
        ("titles", format!("Profile of the shop\nNightly run 12\n=====\n{CLEAN}").into()),
        ("tabs", each_line(|stack, count| format!("{stack}\t{count}\n"))),
        ("spaces", each_line(|stack, count| format!("  {stack}   {count} \u{a0}\n"))),
        ("decimals", each_line(|stack, count| format!("{stack} {count}.00\n"))),
        ("exponents", each_line(|stack, count| format!("{stack} {count}0e-1\n"))),
        ("repeats", each_line(|stack, count| format!("{stack} 1\n").repeat(count.parse().unwrap()))),
        ("no-final-newline", CLEAN.trim_end().into()),
        ("gzip", gzipped(scratch, CLEAN)),
        ("gzip-joined", [gzipped(scratch, top), gzipped(scratch, bottom)].concat()),
        ("gzip-utf16", gzipped(scratch, utf16("\u{feff}", u16::to_le_bytes))),
        ("misnamed.pstats", CLEAN.into()),
    ];
    for (name, bytes) in forms {
        scratch.write(name, bytes);
        assert_eq!(as_folded(scratch, &[name]), CLEAN, "{name}");
    }
}

fn what_is_skipped_or_guessed_is_noted(scratch: &Scratch) {
    scratch.write("in", b"Nightly run 12\nmain;caf\xe9 3\n#main;old 9\n");
    let outcome = report(scratch, &["in"]);
    outcome.assert_message("note", &["in: line 1", "Nightly run 12", "title"]);
    outcome.assert_message("note", &["in: line 2", "not UTF-8", "save it as UTF-8"]);
    assert!(outcome.stdout.contains("caf\u{fffd}"), "{outcome}");
    outcome.assert_message("note", &["comments", "line 3"]);
    scratch.write("clean", CLEAN);
    assert_eq!(report(scratch, &["clean"]).stderr, "");
}

fn standard_input_is_read(scratch: &Scratch) {
    let mut command = sampler(scratch);
    command.args(["report", "-", "-o", "-"]).stdout(Stdio::piped());
    command.stdin(File::open(scratch.write("in", gzipped(scratch, CLEAN))).unwrap());
    assert_eq!(Process::spawn_redirected(&mut command).finish().expect_status(0).stdout, CLEAN);
}

fn decimal_counts_lose_nothing(scratch: &Scratch) {
    scratch.write("decimal", "main;a 0.004\nmain;b 1.5\n");
    report(scratch, &["decimal"]).assert_message("note", &["decimal", "thousandths"]);
    assert_eq!(as_json(scratch, &["decimal"])["run"]["unit"], "thousandths");
    scratch.write("whole", "main;a 2\n");
    assert_eq!(as_folded(scratch, &["whole", "decimal"]), "main;a 2004\nmain;b 1500\n");
    scratch.write("fine", "main;a 0.1234567891\n");
    report(scratch, &["fine"]).assert_message("note", &["line 1", "rounded"]);
}

/// As async-profiler and bcc write them.
fn spellings_give_language_file_and_line(scratch: &Scratch) {
    scratch.write("jvm", "Main.run_[j];Map.get_[i] 2\nMain.run_[0];Map.get_[j];write;sys_write_[k] 3\n");
    assert_eq!(as_folded(scratch, &["jvm"]), "Main.run;Map.get 2\nMain.run;Map.get;write;sys_write_[k] 3\n");
    scratch.write("bcc", "dd;[unknown];read;-;entry_SYSCALL_64;vfs_read 5\n");
    assert_eq!(as_folded(scratch, &["bcc", "--no-kernel"]), "dd;[unknown];read 5\n");
    assert_eq!(function(&as_json(scratch, &["bcc"]), "vfs_read")["kind"], "kernel");
    scratch.write("lines", "f (a/b.py:1);g (g.c:7) 2\nf (a/b.py:2) 3\n");
    assert_eq!(as_folded(scratch, &["lines"]), "f (a/b.py) 3\nf (a/b.py);g 2\n");
    assert_eq!(as_folded(scratch, &["lines", "--lines", "--frames=python"]), "f (a/b.py:1) 2\nf (a/b.py:2) 3\n");
}

fn a_first_frame_is_a_function_unless_a_root_follows(scratch: &Scratch) {
    for (text, functions) in [
        ("a;b 1\nc;d 1\n", &["a", "b", "c", "d"][..]),
        ("main;f (a.py) 1\n", &["f", "main"]),
        ("_start;__libc_start_main 1\n", &["__libc_start_main", "_start"]),
        ("a;_start 1\nc;d 1\n", &["_start", "d"]),
        ("python3 1\npython3;f (a.py) 1\n", &["f"]),
        ("app;pool-1;clone3 1\n", &["clone3"]),
    ] {
        scratch.write("in", text);
        assert_eq!(costs(&as_json(scratch, &["in"])).into_keys().collect::<Vec<_>>(), functions, "{text}");
        assert_eq!(as_folded(scratch, &["in", "--threads"]), text);
    }
    scratch.write("in", CLEAN);
    assert_eq!(as_json(scratch, &["in"])["run"]["truncated"], 4);
}

fn an_empty_file_is_an_empty_profile(scratch: &Scratch) {
    scratch.write("in", "");
    report(scratch, &["in", "--tree"]).assert_message("warning", &["empty"]);
    assert_eq!(as_json(scratch, &["in"])["run"]["total"], 0);
}
