//! Credentials reach the server and nothing else, and TLS is checked.

use sampler_tests::{Need, Process, Scratch, Test, run, test};

use super::stand_in::{Answer, StandIn};
use super::{every_second, every_second_of, spooled};
use crate::fixtures::{behind_tls, build_split, start_split};

pub fn tests() -> Vec<Test> {
    vec![
        test!(credentials_from_the_environment_go_only_to_the_server),
        test!(a_file_of_credentials_can_rotate),
        test!(a_redirect_is_not_followed),
        test!(a_private_authority_is_trusted_only_when_named, Need::Tool("openssl"), Need::Python("3.12")),
    ]
}

fn credentials_from_the_environment_go_only_to_the_server(scratch: &Scratch) {
    build_split(scratch);
    let basic = [("SAMPLER_PUSH_USER", "me"), ("SAMPLER_PUSH_PASSWORD", "s3cret")];
    for (variables, header) in
        [(&basic[..], "Basic bWU6czNjcmV0"), (&[("SAMPLER_PUSH_TOKEN", "s3cret")], "Bearer s3cret")]
    {
        let server = StandIn::start(|_, request| {
            Answer::With(500, String::new(), format!("got {} for s3cret", request.headers["authorization"]))
        });
        let mut command =
            every_second(scratch, &["-o", "out", "--push", &server.url, "--", "sh", "-c", "env; ./split 100"]);
        let outcome = run(command.envs(variables.iter().copied())).expect_status(0);
        assert_eq!(server.requests()[0].headers["authorization"], header);
        outcome.assert_message("warning", &["[hidden] for [hidden]"]);
        assert!(outcome.stdout.contains("XDG_STATE_HOME") && !outcome.stdout.contains("SAMPLER_PUSH"), "{outcome}");
        scratch.write("body.gz", &server.requests()[0].body);
        let script = "{ zcat out/* body.gz; cat state/sampler/spool/*/*; } | tr -cd '[:print:]'";
        let all = scratch.run_tool("sh", &["-c", script]).stdout + &outcome.stderr;
        assert!(all.contains("run_split") && !all.contains("s3cret") && !all.contains("bWU6czNjcmV0"), "{all}");
    }
}

fn a_file_of_credentials_can_rotate(scratch: &Scratch) {
    let (target, server) = (start_split(scratch), StandIn::accepting());
    scratch.write("secret", "\u{feff}first \r\n");
    let arguments = ["-d", "2", "--push", &server.url, "--push-credentials", "secret"];
    let recorder = Process::spawn(&mut every_second_of(scratch, &target, &arguments));
    server.wait_for(1);
    scratch.write("secret", "me:s3cret\n");
    recorder.finish().expect_status(0);
    let headers: Vec<_> = server.requests().iter().map(|request| request.headers["authorization"].clone()).collect();
    assert_eq!(headers, ["Bearer first", "Basic bWU6czNjcmV0"]);
}

fn a_redirect_is_not_followed(scratch: &Scratch) {
    let (target, elsewhere) = (start_split(scratch), StandIn::accepting());
    for code in [302, 307] {
        let location = format!("Location: {}/ingest\r\n", elsewhere.url);
        let server = StandIn::start(move |_, _| Answer::With(code, location.clone(), String::new()));
        let mut command = every_second_of(scratch, &target, &["-d", "0.2", "--push", &server.url]);
        let outcome = run(command.env("SAMPLER_PUSH_TOKEN", "s3cret")).expect_status(0);
        outcome.assert_message("warning", &[&code.to_string(), "redirects are not followed"]);
    }
    assert!(elsewhere.requests().is_empty());
}

fn a_private_authority_is_trusted_only_when_named(scratch: &Scratch) {
    let (target, server) = (start_split(scratch), StandIn::accepting());
    let (_front, url) = behind_tls(scratch, &server.port.to_string());
    let push = |trust: &[&str]| {
        run(every_second_of(scratch, &target, &["-d", "0.2", "--push", &url]).args(trust)).expect_status(0)
    };
    for trust in [&[][..], &["--push-ca", "stranger.pem"]] {
        push(trust).assert_message("warning", &["cannot push", "certificate"]);
    }
    assert!(server.requests().is_empty());
    let saved_on_windows =
        format!("\u{feff}{}", sampler_tests::read_text(scratch.join("ca.pem")).replace('\n', " \r\n"));
    scratch.write("ca.pem", saved_on_windows);
    let outcome = push(&["--push-ca", "ca.pem"]);
    assert!(server.requests().len() == 3 && spooled(scratch).is_empty(), "{outcome}");
}
