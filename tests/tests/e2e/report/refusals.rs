//! What is ambiguous, cut off, beyond the limits or in another format gets one line that says so.

use sampler_tests::{Need, Scratch, Test, test};

use super::{CLEAN, as_folded, assert_refused, gzipped, report};

pub fn tests() -> Vec<Test> {
    vec![
        test!(bad_lines_are_named, Need::Tool("gzip")),
        test!(other_tools_text_is_named),
        test!(what_is_only_written_is_told_apart),
        test!(the_limits_hold_and_leave_room, Need::Tool("gzip")),
    ]
}

fn bad_lines_are_named(scratch: &Scratch) {
    let packed = gzipped(scratch, CLEAN);
    let cases: [(&[u8], &[&str]); 12] = [
        (b"a;b 1\r\n\r\na;c\r\na;d 2\r\n", &["line 3", "no count", "a;c"]),
        (b"a;b\na;d 2\n", &["line 1", "no count"]),
        (b"a;b 1\na;c", &["line 2", "cut off"]),
        (b"a;b 1 2\na;c 0 5\n", &["line 1", "two numbers", "ambiguous"]),
        (b"a;b 1\na;c 1,234\n", &["line 2", "1,234", "ambiguous"]),
        (b"a;b -3\n", &["line 1", "negative"]),
        (b"a;b 9223372036854775807\na;c 1\n", &["add up to more"]),
        (b"a;b 1\n\0\0\0\0", &["line 2", "zero byte"]),
        (b"\xff\xfea\0;\0b\0 \x001\0\n\0b", &["line 2", "cut off"]),
        (b"a\0;\0b\0 \x001\0\n\0", &["line 1", "zero byte", "UTF-8"]),
        (b"Dear reader\n", &["line 1", "no count"]),
        (&packed[..packed.len() - 9], &["gzip", "cut off"]),
    ];
    for (bytes, facts) in cases {
        scratch.write("bad.folded", bytes);
        assert_refused(scratch, &["bad.folded", "-o", "out.csv"], &[&["bad.folded"], facts].concat());
    }
    assert!(!scratch.join("out.csv").exists());
    assert_refused(scratch, &["missing"], &["missing", "No such file"]);
    // The control: a name may end in a number where the other lines show that it is no count.
    scratch.write("good", "a;b 1\na;worker 2 5\n");
    assert_eq!(as_folded(scratch, &["good"]), "a;b 1\na;worker_2 5\n");
}

fn other_tools_text_is_named(scratch: &Scratch) {
    for (text, cause) in [
        ("\n\n   libc.so.1`read+0x15\n   app`main+0x40\n     12\n\n   app`main+0x44\n      3\n", "DTrace"),
        ("Attaching 1 probe...\n@[\n    read+21\n    main+64\n]: 12\n", "bpftrace"),
        ("    read\n    main\n    -                app (4242)\n        12\n", "bcc"),
        ("Results\n  apples\n  12\n  pears\n  7\n", "no count"),
    ] {
        scratch.write("in.txt", text);
        assert_refused(scratch, &["in.txt"], &["in.txt", cause]);
    }
    scratch.write("flat", "parse 12\nrender 3\n");
    assert_eq!(as_folded(scratch, &["flat"]), "parse 12\nrender 3\n");
}

fn what_is_only_written_is_told_apart(scratch: &Scratch) {
    scratch.write("in", CLEAN);
    for (name, what) in [
        ("x.html", "HTML"),
        ("x.svg", "SVG"),
        ("x.totals.json", "JSON"),
        ("x.trace.json", "Chrome's trace format"),
        ("x.csv", "CSV totals"),
        ("x.txt", "table of totals"),
    ] {
        report(scratch, &["in", "-o", name]);
        assert_refused(scratch, &[name], &[name, what, "give the recording"]);
    }
}

fn the_limits_hold_and_leave_room(scratch: &Scratch) {
    let deepest = format!("{}f 1\n", "f;".repeat(99_999));
    scratch.write("deepest", &deepest);
    assert!(as_folded(scratch, &["deepest"]) == deepest);
    assert!(report(scratch, &["deepest", "--tree"]).stdout.ends_with("[99999] f\n"));
    scratch.write("deeper", format!("a;b 1\nf;{deepest}"));
    assert_refused(scratch, &["deeper"], &["line 2", "100000 frames"]);

    scratch.write("long", format!("a;b 1\n{} 1\n", "x".repeat(16 << 20)));
    assert_refused(scratch, &["long"], &["line 2", "16 MiB"]);
    assert_refused(scratch, &["/dev/zero"], &["line 1", "16 MiB"]);

    std::fs::File::create(scratch.join("sparse")).unwrap().set_len(5 << 30).unwrap();
    assert_refused(scratch, &["sparse"], &["4 GiB"]);
    // It would unpack to 6 GiB of valid lines.
    scratch.write("bomb", gzipped(scratch, "a;b 1\n".repeat(1 << 20)).repeat(1024));
    assert_refused(scratch, &["bomb"], &["400 times", "gunzip"]);
}
