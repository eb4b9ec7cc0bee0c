//! Lists, modifiers and an event's own terms.

use sampler_tests::{Scratch, Test, test};

use super::machine::{Machine, Opened, SKYLAKE, ZEN_3};

pub fn tests() -> Vec<Test> {
    vec![
        test!(commas_split_a_list_but_not_terms),
        test!(rates_and_modifiers_stay_out_of_the_encoding),
        test!(the_bits_come_from_the_format_files),
        test!(a_later_term_overrides_an_alias),
    ]
}

fn commas_split_a_list_but_not_terms(scratch: &Scratch) {
    let opened = Machine::new(scratch, ZEN_3).encode(&["CYCLES,cpu/event=0x1c2,umask=0x3/,cs:k", "r01c2"]);
    let found: Vec<_> = opened.iter().map(|event| (event.name.as_str(), event.r#type, event.config)).collect();
    let split_field = ("cpu/event=0x1c2,umask=0x3/", 4, 0x1_0000_03c2);
    assert_eq!(found, [("CYCLES", 0, 0), split_field, ("cs:k", 1, 3), ("r01c2", 4, 0x1c2)]);
}

fn rates_and_modifiers_stay_out_of_the_encoding(scratch: &Scratch) {
    let machine = Machine::new(scratch, SKYLAKE);
    let faults =
        |name: &str| Opened { name: name.into(), pmu: "software".into(), r#type: 1, config: 2, ..Opened::default() };
    for (spelling, expected) in [
        ("page-faults/period=100/", Opened { period: Some(100), ..faults("page-faults") }),
        ("faults/freq=0x10/u", Opened { freq: Some(16), exclude_kernel: Some(true), ..faults("faults:u") }),
        ("page-faults:k", Opened { exclude_user: Some(true), ..faults("page-faults:k") }),
        ("page-faults:uk", faults("page-faults:uk")),
        ("software/config=2,name=Touches/", faults("Touches")),
    ] {
        assert_eq!(machine.encode_one(spelling), expected);
    }
    let event = machine.encode_one("cpu/event=0xc4,period=5000/upp");
    assert_eq!((event.name.as_str(), event.config), ("cpu/event=0xc4/upp", 0xc4));
    assert_eq!((event.period, event.exclude_kernel, event.precise_ip), (Some(5000), Some(true), 2));
}

fn the_bits_come_from_the_format_files(scratch: &Scratch) {
    let machine = Machine::new(scratch, ZEN_3);
    machine.file("cpu/format/event", "config:4-7,40,60-63").file("cpu/format/extra", "config2:1-2");
    assert_eq!(machine.encode_one("ex_ret_brn").config, 0x6000_0000_0000_0020);
    let event = machine.encode_one("cpu/event=0x1ff,extra=3/");
    assert_eq!((event.config, event.config2), (0xf000_0100_0000_00f0, Some(6)));
    machine.assert_refuses("cpu/event=0x200/", &["too wide", "0x1ff"]);
    machine.file("cpu/format/event", "config:0-64");
    machine.assert_refuses("cpu/event=1/", &["format/event", "config="]);
}

fn a_later_term_overrides_an_alias(scratch: &Scratch) {
    let machine = Machine::new(scratch, SKYLAKE);
    machine.file("cpu/events/mem-loads", "event=0xcd,umask=0x1,ldlat=3");
    for (spelling, latency) in [("MEM-LOADS", 3), ("mem-loads/ldlat=64/", 64), ("cpu/ldlat=64,mem-loads/", 64)] {
        let event = machine.encode_one(spelling);
        assert_eq!((event.config, event.config1), (0x1cd, latency), "{spelling}");
    }
}
