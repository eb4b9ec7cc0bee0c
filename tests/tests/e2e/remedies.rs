//! A message's remedy fits the case at hand.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use sampler_tests::{Need, Outcome, Scratch, Test, run, sampler, test};

use crate::fixtures::{NOBODY, recording_tests};

pub fn tests() -> Vec<Test> {
    let mut tests = vec![
        test!(wrong_usage_points_to_the_subcommands_help),
        test!(sudo_is_blamed_only_where_it_is_in_use, Need::Root),
        test!(a_comparison_refuses_the_options_of_one_profile),
        test!(a_profile_with_no_traces_is_not_called_empty),
        test!(an_encoding_can_be_seen_with_no_pmu),
    ];
    tests.extend(recording_tests([test!(a_scripts_missing_interpreter_is_named_as_the_cause)]));
    tests
}

fn typed(scratch: &Scratch, words: &str) -> Outcome {
    run(sampler(scratch).args(words.split(' ')))
}

fn wrong_usage_points_to_the_subcommands_help(scratch: &Scratch) {
    for (words, ending) in [
        ("python app.py", "'python' found; put `--` before a command to record, or see `sampler --help`"),
        ("bench -d 1 -- true", "'-d' found; see `sampler bench --help`"),
        ("report a --colour", "see `sampler report --help`"),
        ("runs stop 1 extra", "'extra' found; see `sampler runs stop --help`"),
        ("--durration 1", "found; a similar argument exists: '--duration'; see `sampler --help`"),
    ] {
        let outcome = typed(scratch, words).expect_status(2);
        assert!(outcome.stderr.trim_end().ends_with(ending), "{outcome}");
    }
}

fn sudo_is_blamed_only_where_it_is_in_use(scratch: &Scratch) {
    scratch.write("text", "");
    for (command, status, of_sudo) in [("no-such-program", 127, "sudo resets PATH"), ("./text", 126, "--as-root")] {
        let plain = run(sampler(scratch).args(["--", command])).expect_status(status);
        assert!(!plain.stderr.contains(of_sudo), "{plain}");
        let under_sudo = run(sampler(scratch).args(["--", command]).env("SUDO_UID", NOBODY.to_string()));
        under_sudo.expect_status(status).assert_message("error", &[command, of_sudo]);
    }
    typed(scratch, "-- ./missing").expect_status(127).assert_message("error", &["./missing", "check its path"]);
}

fn a_scripts_missing_interpreter_is_named_as_the_cause(scratch: &Scratch) {
    fs::set_permissions(scratch.write("script", "#!/no/such/shell\n"), Permissions::from_mode(0o755)).unwrap();
    typed(scratch, "-o out.folded -- ./script")
        .expect_status(127)
        .assert_message("error", &["./script", "interpreter"]);
}

fn a_comparison_refuses_the_options_of_one_profile(scratch: &Scratch) {
    scratch.write("a.folded", "main;parse 500\n");
    let help = typed(scratch, "diff --help").stdout;
    for option in ["--lines", "--addresses", "--threads", "--sort total", "--callers parse", "--callees main"] {
        let name = option.split(' ').next().unwrap();
        let outcome = typed(scratch, &format!("diff a.folded a.folded {option}")).expect_status(2);
        outcome.assert_message("error", &[name, "does nothing"]);
        assert!(outcome.stdout.is_empty() && !help.contains(name) && help.contains("--focus"), "{outcome}");
    }
}

fn a_profile_with_no_traces_is_not_called_empty(scratch: &Scratch) {
    scratch.write("a.folded", "main;parse 500\n");
    typed(scratch, "report a.folded --traced").expect_status(0).assert_message("warning", &["leave out --traced"]);
}

fn an_encoding_can_be_seen_with_no_pmu(scratch: &Scratch) {
    let mut outcome = typed(scratch, "events cycles");
    if let Some((_, cpu)) = outcome.stderr.split_once("give --cpuid, such as ") {
        outcome = typed(scratch, &format!("events cycles --cpuid {}", cpu.trim_end()));
    }
    assert!(outcome.expect_status(0).stdout.contains("type=0 config=0x0"));
}
