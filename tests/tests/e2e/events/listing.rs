//! The list of events, and searching it.

use sampler_tests::{Need, Scratch, Test, run, sampler, test};

use super::machine::{Listed, Machine, Opened, SKYLAKE, ZEN_3, parse};
use crate::fixtures::{AS_NOBODY, sampler_under};

pub fn tests() -> Vec<Test> {
    vec![
        test!(this_machine_is_listed_without_privileges, Need::Root, Need::Tool("setpriv")),
        test!(the_list_holds_only_what_can_sample),
        test!(the_list_says_when_there_is_no_pmu),
        test!(a_word_searches_names_and_descriptions),
        test!(a_cpuid_is_enough),
    ]
}

fn this_machine_is_listed_without_privileges(scratch: &Scratch) {
    let outcome = run(sampler_under(scratch, &AS_NOBODY).arg("events")).expect_status(0);
    assert!(outcome.stdout.contains("page-faults"), "{outcome}");
    assert_eq!(outcome.stderr.contains("no PMU"), !Need::Pmu.is_met(), "{outcome}");
    let outcome = run(sampler_under(scratch, &AS_NOBODY).args(["events", "cs:u"])).expect_status(0);
    assert_eq!(outcome.stdout, "cs:u  pmu=software type=1 config=0x3 exclude_kernel\n");
}

fn the_list_holds_only_what_can_sample(scratch: &Scratch) {
    let machine = Machine::new(scratch, SKYLAKE);
    machine.file("cpu/events/mem-stores", "event=0xd0,umask=0x82").file("cpu/events/mem-stores.unit", "stores");
    machine.file("cpu/events/cpu-cycles", "event=0x3c").file("cpu/events/topdown-retiring", "event=0x00,umask=0x80");
    machine.file("msr/type", 9).file("msr/events/tsc", "event=0x00");
    assert_eq!(machine.names("sysfs"), ["mem-stores"]);
    assert_eq!(Machine::new(scratch, ZEN_3).with_ibs().names("sysfs"), ["ibs_op//"]);
    let listed: Vec<Listed> = parse(&machine.events(&["--json"]));
    assert!(listed.iter().all(|entry| entry.description.len() > 10), "{listed:?}");
}

fn the_list_says_when_there_is_no_pmu(scratch: &Scratch) {
    let outcome = Machine::without_pmu(scratch, ZEN_3).events(&[]).expect_status(0);
    outcome.assert_message("note", &["no PMU", "cpu-clock"]);
    for heading in outcome.stdout.lines().filter(|line| line.ends_with(':')) {
        assert_eq!(heading.contains("unavailable"), !heading.starts_with("Software"), "{outcome}");
    }
    assert!(!Machine::new(scratch, ZEN_3).events(&[]).stdout.contains("unavailable"));
}

fn a_word_searches_names_and_descriptions(scratch: &Scratch) {
    let machine = Machine::new(scratch, ZEN_3);
    for (word, present, absent) in [
        ("branch", ["branch-misses", "ex_ret_brn_misp"], "page-faults"),
        ("TLB", ["dTLB-load-misses", "l2_itlb_misses"], "ex_ret_brn"),
        ("floating", ["fp_ret_sse_avx_ops.all", "fp_ret_sse_avx_ops.mac_flops"], "fp_arith"),
    ] {
        let outcome = machine.events(&[word]).expect_status(0);
        assert!(present.iter().all(|name| outcome.stdout.contains(name)), "{outcome}");
        assert!(!outcome.stdout.contains(absent), "{outcome}");
    }
    // A script that asks for an encoding must not get a list in its place.
    machine.events(&["branch", "--json"]).expect_status(1);
}

fn a_cpuid_is_enough(scratch: &Scratch) {
    let events = |cpuid, name| run(sampler(scratch).args(["events", "--json", name, "--cpuid", cpuid]));
    let opened: Vec<Opened> = parse(&events("AuthenticAMD-25-1", "cpu/event=0x1c2,umask=0x3/"));
    assert_eq!(opened[0].config, 0x1_0000_03c2);
    let hybrid = events("GenuineIntel-6-b7-1", "cycles");
    assert_eq!(parse::<Opened>(&hybrid).len(), 2);
    hybrid.assert_message("note", &["cpu_atom", "type", "--sysfs"]);
}
