//! Misuse is refused before anything is recorded, started or written.

use sampler_tests::{Scratch, Test, run, sampler, test};

use super::stand_in::StandIn;

/// The arguments, and what the error must mention.
const MISUSE: &[(&str, &str)] = &[
    ("--keep 3", "--every"),
    ("--push URL", "--every"),
    ("--every 1 --tenant a", "--push"),
    ("--every 500ms", "at least 1s"),
    ("--every -1", "above zero"),
    ("--every 1 --keep 0", "--keep"),
    ("--every 1 -o flame.html", "a folder in place of flame.html"),
    ("--every 1 -o -", "a folder"),
    ("--every 1 -o file", "a folder"),
    ("--every 1 -o a -o b", "once"),
    ("--every 1 -o a --format svg", "--format"),
    ("--every 1 --push 127.0.0.1:PORT", "http://"),
    ("--every 1 --push http://me:s3cret@127.0.0.1:PORT", "--push-credentials"),
    ("--every 1 --push URL/?token=s3cret", "no query"),
    ("--every 1 --push URL --service a{b}", "--service"),
    ("--every 1 --push URL --tenant a/b", "--tenant"),
    ("--every 1 --push URL --tag __name__=x", "keeps that label"),
    ("--every 1 --push URL --tag a.b=1 --tag a-b=2", "two values"),
    ("--every 1 --push URL --spool-size 100", "4K"),
    ("--every 1 --push URL --push-credentials missing", "no such file"),
    ("--every 1 --push URL --push-credentials file", "one line"),
    ("--every 1 --push URL --push-ca file", "https"),
    ("--every 1 --push https://127.0.0.1:PORT --push-ca file", "no certificate"),
];

pub fn tests() -> Vec<Test> {
    vec![test!(misuse_is_refused_at_once)]
}

fn misuse_is_refused_at_once(scratch: &Scratch) {
    let server = StandIn::accepting();
    scratch.write("file", "s3cret\ns3cret\n");
    let check = |arguments: &str, fact: &str, variables: &[(&str, &str)]| {
        let arguments = arguments.replace("URL", &server.url).replace("PORT", &server.port.to_string());
        let mut command = sampler(scratch);
        command.env("XDG_STATE_HOME", scratch.path()).envs(variables.iter().copied());
        let outcome = run(command.args(arguments.split(' ')).args(["--", "touch", "started"])).expect_status(2);
        outcome.assert_message("error", &[fact]);
        assert!(!outcome.stderr.contains("s3cret") && scratch.names() == ["file"], "{outcome}");
    };
    MISUSE.iter().for_each(|(arguments, fact)| check(arguments, fact, &[]));
    check("--every 1 --push URL", "SAMPLER_PUSH_USER", &[("SAMPLER_PUSH_PASSWORD", "s3cret")]);
    check("--every 1 --push URL", "one word", &[("SAMPLER_PUSH_TOKEN", "s3cret\r\nX: y")]);
}
