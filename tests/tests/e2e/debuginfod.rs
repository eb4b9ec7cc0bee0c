//! The debuginfod client, against a server that misses, fails, stalls and is slow.

use std::fs;

use sampler_tests::{Need, Process, Record, Recording, Scratch, Test, read_text, target_source, test, tools};

use crate::debug_data::{BUILD_ID, WITH_DWARF, assert_unnamed, build_stripped};
use crate::fixtures::{assert_chain, behind_tls, recording_tests, start};

pub fn tests() -> Vec<Test> {
    let tests = [
        test!(a_miss_is_remembered_for_a_while),
        test!(errors_are_retried_and_not_remembered),
        test!(a_stall_is_given_up_and_a_slow_download_is_not),
        test!(the_users_limits_hold),
        test!(the_systems_certificates_are_trusted, Need::Tool("openssl")),
    ];
    recording_tests(tests.map(|test| test.needing(&[Need::Python("3.12"), Need::Tool("objcopy")])))
}

struct Setting<'a> {
    scratch: &'a Scratch,
    target: Process,
    _server: Process,
    port: String,
}

impl<'a> Setting<'a> {
    fn answering(scratch: &'a Scratch, answers: &[&str]) -> Self {
        scratch.folder("served");
        let target = start(scratch, &build_stripped(scratch, "served/file"), &[]);
        let mut server = scratch.command(tools::python("3.12"));
        server.arg(target_source("servers/debug_server.py")).args([BUILD_ID, "served/file"]).args(answers);
        let server = Process::spawn(&mut server);
        Self { scratch, target, port: server.stdout_line("ready"), _server: server }
    }

    fn record(&self, variables: &[(&str, &str)]) -> Recording {
        let record = Record::new(self.scratch).seconds(0.2).env("no_proxy", "*");
        let record = record.env("DEBUGINFOD_URLS", format!("http://127.0.0.1:{}", self.port));
        variables.iter().fold(record, |record, (name, value)| record.env(name, value)).attach(&self.target)
    }

    #[track_caller]
    fn assert_fails(&self, variables: &[(&str, &str)], cause: &str) {
        let recording = self.record(variables);
        recording.outcome.assert_message("warning", &[cause]);
        assert_unnamed(&recording.stacks);
    }

    fn requests(&self) -> usize {
        read_text(self.scratch.join("requests")).lines().count()
    }
}

fn a_miss_is_remembered_for_a_while(scratch: &Scratch) {
    let setting = Setting::answering(scratch, &["404", "file"]);
    (0..2).for_each(|_| assert_unnamed(&setting.record(&[]).stacks));
    assert_eq!(setting.requests(), 1);
    fs::write(scratch.join("debuginfod-cache/cache_miss_s"), "0\n").unwrap();
    (0..2).for_each(|_| assert_chain(&setting.record(&[]).stacks, &WITH_DWARF));
    assert_eq!(setting.requests(), 2);
}

fn errors_are_retried_and_not_remembered(scratch: &Scratch) {
    let setting = Setting::answering(scratch, &["500", "503", "other", "file"]);
    setting.assert_fails(&[("DEBUGINFOD_RETRY_LIMIT", "0")], "500");
    assert_chain(&setting.record(&[]).stacks, &WITH_DWARF);
    assert_eq!(setting.requests(), 4);
}

fn a_stall_is_given_up_and_a_slow_download_is_not(scratch: &Scratch) {
    let setting = Setting::answering(scratch, &["stall", "slow"]);
    setting.assert_fails(&[("DEBUGINFOD_TIMEOUT", "1")], "timeout");
    assert_chain(&setting.record(&[("DEBUGINFOD_TIMEOUT", "2")]).stacks, &WITH_DWARF);
}

fn the_users_limits_hold(scratch: &Scratch) {
    let setting = Setting::answering(scratch, &["file", "slow", "file"]);
    setting.assert_fails(&[("DEBUGINFOD_MAXSIZE", "1000")], "DEBUGINFOD_MAXSIZE");
    setting.assert_fails(&[("DEBUGINFOD_MAXTIME", "1")], "DEBUGINFOD_MAXTIME");
    assert_chain(&setting.record(&[("DEBUGINFOD_MAXSIZE", "9999999")]).stacks, &WITH_DWARF);
}

fn the_systems_certificates_are_trusted(scratch: &Scratch) {
    let setting = Setting::answering(scratch, &["file"]);
    let (_front, url) = behind_tls(scratch, &setting.port);
    setting.assert_fails(&[("DEBUGINFOD_URLS", &url)], "certificate");
    assert_chain(&setting.record(&[("DEBUGINFOD_URLS", &url), ("SSL_CERT_FILE", "ca.pem")]).stacks, &WITH_DWARF);
}
