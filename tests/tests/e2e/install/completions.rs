//! `sampler completions`.

use std::process::Command;

use sampler_tests::{Need, Scratch, Test, run, sampler, test};

pub fn tests() -> Vec<Test> {
    vec![test!(bash_completes_commands_and_options, Need::Tool("bash")), test!(completions_that_cannot_be_given)]
}

/// What `bash` offers for the last of `words`, once it has loaded `script`.
#[track_caller]
pub fn offers(mut bash: Command, script: &str, words: &[&str]) -> Vec<String> {
    const ASK: &str = r#"
        source "$0"
        [[ $(complete -p sampler) =~ -F\ ([^ ]+) ]]
        COMP_WORDS=(sampler "$@") COMP_CWORD=$#
        "${BASH_REMATCH[1]}" sampler "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        printf '%s\n' "${COMPREPLY[@]}""#;
    let outcome = run(bash.args(["-c", ASK, script]).args(words)).expect_status(0);
    outcome.stdout.split_whitespace().map(str::to_owned).collect()
}

fn bash_completes_commands_and_options(scratch: &Scratch) {
    scratch.write("script", run(sampler(scratch).args(["completions", "bash"])).expect_status(0).stdout);
    let offered = |words: &[&str]| offers(scratch.command("bash"), "./script", words);
    assert_eq!(offered(&["re"]), ["record", "report"]);
    assert_eq!(offered(&["--dur"]), ["--duration"]);
    assert_eq!(offered(&["record", "--mode", "w"]), ["wall"]);
    assert_eq!(offered(&["runs", "pa"]), ["pause"]);
    assert_eq!(offered(&["e"]), ["events"], "a hidden subcommand is offered");
}

fn completions_that_cannot_be_given(scratch: &Scratch) {
    run(sampler(scratch).args(["completions", "csh"])).expect_status(2).assert_message("error", &["csh", "zsh"]);
    let mut full = scratch.command("sh");
    full.args(["-c", r#""$0" completions zsh >/dev/full"#]).arg(sampler_tests::tools::sampler_binary());
    run(&mut full).expect_status(1).assert_message("error", &["no space"]);
}
