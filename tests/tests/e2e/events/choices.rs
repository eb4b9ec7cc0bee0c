//! What is chosen for a CPU: its kinds of core, its way of sampling precisely, and its presets.

use sampler_tests::{Scratch, Test, test};

use super::machine::{ALDER_LAKE, ATOM_TYPE, IBS_OP_TYPE, ICE_LAKE_SERVER, Machine, Opened, SKYLAKE, ZEN_3, parse};

pub fn tests() -> Vec<Test> {
    vec![
        test!(a_hybrid_cpu_opens_each_kind_on_its_own_cpus),
        test!(an_event_of_one_kind_of_core_says_so),
        test!(pebs_steps_down_to_what_is_offered),
        test!(precise_events_on_amd_go_to_ibs),
        test!(ibs_filters_only_where_the_kernel_can),
        test!(arm_has_the_portable_events_and_those_that_its_kernel_names),
        test!(presets_use_the_vendors_events),
        test!(presets_fit_the_counters_of_every_kind_of_core),
    ]
}

fn a_hybrid_cpu_opens_each_kind_on_its_own_cpus(scratch: &Scratch) {
    let machine = Machine::hybrid(scratch, ALDER_LAKE);
    machine.file("cpu_core/cpus", "0-3").file("cpu_atom/cpus", "4-5,7");
    let (core, atom) = (4 << 32, u64::from(ATOM_TYPE) << 32);
    for (name, on_core, on_atom) in [
        ("instructions", (0, core | 1), (0, atom | 1)),
        ("LLC-load-misses", (3, core | 0x10002), (3, atom | 0x10002)),
        ("r01c2", (4, 0x1c2), (ATOM_TYPE, 0x1c2)),
        ("dtlb_load_misses.walk_completed", (4, 0xe12), (ATOM_TYPE, 0xe08)),
    ] {
        let found = machine.encode(&[name]).into_iter();
        let found: Vec<_> = found.map(|event| (event.pmu, event.cpus, (event.r#type, event.config))).collect();
        let expected =
            [("cpu_core".into(), Some(vec![0, 1, 2, 3]), on_core), ("cpu_atom".into(), Some(vec![4, 5, 7]), on_atom)];
        assert_eq!(found, expected, "{name}");
    }
    assert_eq!(machine.encode_one("cpu_atom/cycles/").config, atom);
    assert_eq!(machine.encode_one("cpu-clock").cpus, None);
    assert!(machine.events(&["cycles"]).stdout.contains("cpus=4-5,7"));
    machine.assert_refuses("cpu/event=0xc4/", &["cpu_core or cpu_atom"]);

    machine.file("cpu_atom/cpus", "");
    assert_eq!(machine.encode_one("cycles").pmu, "cpu_core");
}

fn an_event_of_one_kind_of_core_says_so(scratch: &Scratch) {
    let machine = Machine::hybrid(scratch, ALDER_LAKE);
    for (name, pmu) in [("mem_load_retired.l3_miss", "cpu_core"), ("topdown_fe_bound.all", "cpu_atom")] {
        assert_eq!(machine.encode_one(name).pmu, pmu);
        machine.events(&[name]).assert_message("note", &[name, pmu, "not sampled"]);
    }
    assert_eq!(machine.events(&["br_misp_retired.all_branches"]).stderr, "");
    machine.assert_refuses("cpu_atom/mem_load_retired.l3_miss/", &["cpu_atom does not have"]);
    // Some models of this family are sold without efficiency cores.
    Machine::new(scratch, ALDER_LAKE).assert_refuses("topdown_fe_bound.all", &["kind of core"]);
}

/// Requires this PMU and level, and a notice with `reason` exactly if there is one.
#[track_caller]
fn expect_precision(machine: &Machine, name: &str, pmu: &str, level: u8, reason: Option<&str>) -> Opened {
    let outcome = machine.events(&[name, "--json"]);
    match reason {
        Some(reason) => outcome.assert_message("note", &[name, &format!("steps down to {level}"), reason]),
        None => assert_eq!(outcome.stderr, ""),
    }
    let [event]: [Opened; 1] = parse(&outcome).try_into().expect("one encoding");
    assert_eq!((event.pmu.as_str(), event.precise_ip), (pmu, level), "{name}");
    event
}

fn pebs_steps_down_to_what_is_offered(scratch: &Scratch) {
    let machine = Machine::new(scratch, ICE_LAKE_SERVER);
    for (name, level) in [("cycles", 0), ("cycles:p", 1), ("cycles:pp", 2), ("cycles:ppp", 3), ("cycles:P", 3)] {
        expect_precision(&machine, name, "cpu", level, None);
    }
    expect_precision(&machine, "cpu-clock:p", "software", 0, Some("hardware"));
    machine.file("cpu/caps/max_precise", 2);
    expect_precision(&machine, "mem_load_retired.l3_miss:ppp", "cpu", 2, Some("PEBS"));
    expect_precision(&machine, "cycles:P", "cpu", 2, None);
    machine.file("cpu/caps/max_precise", 0);
    expect_precision(&machine, "cycles:p", "cpu", 0, Some("no PEBS"));

    let hybrid = Machine::hybrid(scratch, ALDER_LAKE);
    hybrid.file("cpu_atom/caps/max_precise", 1);
    assert_eq!(hybrid.encode(&["cycles:pp"]).iter().map(|event| event.precise_ip).collect::<Vec<_>>(), [2, 1]);
}

fn precise_events_on_amd_go_to_ibs(scratch: &Scratch) {
    let machine = Machine::new(scratch, ZEN_3);
    expect_precision(&machine, "cycles:p", "cpu", 0, Some("no IBS"));
    machine.assert_refuses("ibs_op//", &["no IBS"]);

    let machine = machine.with_ibs();
    expect_precision(&machine, "cycles", "cpu", 0, None);
    expect_precision(&machine, "branch-misses:pp", "cpu", 0, Some("only cycles"));
    for (name, level, reason, config) in [
        ("cycles:p", 1, None, 0),
        ("cycles:P", 2, None, 0),
        ("cycles:ppp", 2, Some("IBS"), 0),
        ("ls_not_halted_cyc:pp", 2, None, 0),
        ("r0c1:p", 1, None, 1 << 19),
        ("ibs_op//", 0, None, 0),
        ("ibs_op/cnt_ctl=1/", 0, None, 1 << 19),
    ] {
        let event = expect_precision(&machine, name, "ibs_op", level, reason);
        assert_eq!((event.name.as_str(), event.r#type, event.config), (name, IBS_OP_TYPE, config));
    }
}

fn ibs_filters_only_where_the_kernel_can(scratch: &Scratch) {
    let machine = Machine::new(scratch, ZEN_3).with_ibs();
    expect_precision(&machine, "cycles:up", "cpu", 0, Some("user from kernel"));
    machine.assert_refuses("ibs_op//u", &["user from kernel"]);
    machine.file("ibs_op/format/swfilt", "config2:0");
    assert_eq!(expect_precision(&machine, "cycles:up", "ibs_op", 1, None).config2, Some(1));
    assert_eq!(machine.encode_one("ibs_op//k").config2, Some(1));
    assert_eq!(machine.encode_one("cycles:p").config2, None);
}

fn arm_has_the_portable_events_and_those_that_its_kernel_names(scratch: &Scratch) {
    const NEOVERSE_N1: &str = "Arm-65-D0C";
    let machine = Machine::without_pmu(scratch, NEOVERSE_N1);
    let add_core = |pmu: &str, type_: u32, cpus: &str| {
        let common = [("cpu_cycles", 0x11), ("inst_retired", 8), ("l1d_cache_refill", 3), ("l2d_cache_refill", 0x17)];
        for (name, number) in common {
            machine.file(&format!("{pmu}/events/{name}"), format!("event={number:#06x}"));
        }
        machine.file(&format!("{pmu}/type"), type_).file(&format!("{pmu}/cpus"), cpus);
        machine.file(&format!("{pmu}/format/event"), "config:0-15");
    };
    let encodings = |name| Vec::from_iter(machine.encode(&[name]).iter().map(|event| (event.r#type, event.config)));
    add_core("armv8_pmuv3_0", 9, "0-1");
    assert_eq!(encodings("instructions"), [(0, 1)]);
    assert_eq!(encodings("L2D_CACHE_REFILL"), [(9, 0x17)]);
    assert_eq!(encodings("armv8_pmuv3_0/event=0x4009/"), [(9, 0x4009)]);
    assert_eq!(machine.encode_one("cycles:pp").precise_ip, 0);
    // `cache-misses` would be the L1 cache's once more.
    let names = Vec::from_iter(machine.encode(&["--preset", "cache"]).into_iter().map(|event| event.name));
    assert_eq!(names, ["cycles", "instructions", "l1d_cache_refill", "l2d_cache_refill"]);

    add_core("armv9_cortex_x2", 10, "2-3");
    assert_eq!(encodings("instructions"), [(0, 9 << 32 | 1), (0, 10 << 32 | 1)]);
    assert_eq!(encodings("inst_retired"), [(9, 8), (10, 8)]);
}

fn presets_use_the_vendors_events(scratch: &Scratch) {
    const UNKNOWN: &str = "GenuineIntel-6-1";
    for (cpuid, preset, expected) in [
        (ZEN_3, "ipc", ""),
        (ZEN_3, "branch", "branches branch-misses"),
        (ZEN_3, "cache", "L1-dcache-load-misses l2_cache_req_stat.ls_rd_blk_c ls_dmnd_fills_from_sys.mem_io_local"),
        (ZEN_3, "tlb", "l2_dtlb_misses l2_itlb_misses"),
        (SKYLAKE, "cache", "mem_load_retired.l1_miss mem_load_retired.l2_miss mem_load_retired.l3_miss"),
        (SKYLAKE, "tlb", "dtlb_load_misses.walk_completed itlb_misses.walk_completed"),
        ("GenuineIntel-6-BE", "cache", "longest_lat_cache.reference cache-misses"),
        (UNKNOWN, "cache", "L1-dcache-load-misses cache-misses"),
        (UNKNOWN, "tlb", "dTLB-load-misses iTLB-load-misses"),
    ] {
        let opened = Machine::new(scratch, cpuid).encode(&["--preset", preset]);
        let names: Vec<_> = opened.iter().map(|event| event.name.as_str()).collect();
        assert_eq!(names.join(" "), format!("cycles instructions {expected}").trim_end(), "{preset} on {cpuid}");
    }
}

fn presets_fit_the_counters_of_every_kind_of_core(scratch: &Scratch) {
    for cpuid in [ALDER_LAKE, "GenuineIntel-6-AA-4", "GenuineIntel-6-BD-1"] {
        let machine = Machine::hybrid(scratch, cpuid);
        for preset in ["cache", "branch", "tlb"] {
            let opened = machine.encode(&["--preset", preset]);
            let on = |pmu| opened.iter().filter(|event| event.pmu == pmu).map(|event| &event.name).collect::<Vec<_>>();
            assert_eq!(on("cpu_core"), on("cpu_atom"), "{preset} on {cpuid}");
            assert!((4..=5).contains(&on("cpu_core").len()), "{opened:?}");
            assert!(opened.iter().all(|event| event.name != "L1-dcache-load-misses"), "efficiency cores lack it");
        }
    }
}
