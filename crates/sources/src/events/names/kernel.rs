//! The names of the kernel's portable events: generic hardware, cache and software.

use crate::events::pmu::{TYPE_CACHE, TYPE_HARDWARE, TYPE_SOFTWARE};

/// `config`, the names with the usual one first, and a description.
type Row = (u64, &'static [&'static str], &'static str);

pub const HARDWARE: [Row; 10] = [
    (0, &["cycles", "cpu-cycles"], "Core clock cycles while not halted"),
    (1, &["instructions"], "Instructions retired"),
    (2, &["cache-references"], "Requests to a cache: L3 on Intel, L2 on AMD, L1 on Arm"),
    (3, &["cache-misses"], "Misses in a cache: L3 on Intel, L2 on AMD, L1 on Arm"),
    (4, &["branches", "branch-instructions"], "Branches retired"),
    (5, &["branch-misses"], "Mispredicted branches retired"),
    (6, &["bus-cycles"], "Ticks of the bus or crystal clock while not halted"),
    (7, &["stalled-cycles-frontend", "idle-cycles-frontend"], "Cycles stalled on fetching and decoding"),
    (8, &["stalled-cycles-backend", "idle-cycles-backend"], "Cycles stalled on execution or memory"),
    (9, &["ref-cycles"], "Cycles at the nominal speed, whatever the real one"),
];

pub const SOFTWARE: [Row; 10] = [
    (0, &["cpu-clock"], "CPU time, by a timer on each CPU"),
    (1, &["task-clock"], "CPU time, by each task's own clock"),
    (2, &["page-faults", "faults"], "Page faults of any kind"),
    (3, &["context-switches", "cs"], "Times that a thread left its CPU"),
    (4, &["cpu-migrations", "migrations"], "Times that a thread moved to another CPU"),
    (5, &["minor-faults"], "Page faults served from memory"),
    (6, &["major-faults"], "Page faults that waited for storage"),
    (7, &["alignment-faults"], "Unaligned accesses that the kernel mended (none on x86)"),
    (8, &["emulation-faults"], "Instructions that the kernel emulated (none on x86)"),
    (11, &["cgroup-switches"], "Context switches to a thread of another cgroup"),
];

/// perf takes these too, but nothing ever overflows in them.
pub const NEVER_SAMPLED: [&str; 5] = ["dummy", "bpf-output", "duration_time", "user_time", "system_time"];

const CACHES: [Row; 7] = [
    (0, &["L1-dcache", "l1-d", "l1d", "L1-data"], "the L1 data cache"),
    (1, &["L1-icache", "l1-i", "l1i", "L1-instruction"], "the L1 instruction cache"),
    (2, &["LLC", "L2"], "the last-level cache"),
    (3, &["dTLB", "d-tlb", "Data-TLB"], "the data TLB"),
    (4, &["iTLB", "i-tlb", "Instruction-TLB"], "the instruction TLB"),
    (5, &["branch", "bpu", "btb", "bpc"], "the branch predictor"),
    (6, &["node"], "the local NUMA node's memory"),
];

/// The singular comes first and the plural second.
const OPERATIONS: [Row; 3] = [
    (0, &["load", "loads", "read"], "Reads"),
    (1, &["store", "stores", "write"], "Writes"),
    (2, &["prefetch", "prefetches", "speculative-read", "speculative-load"], "Prefetches"),
];

const RESULTS: [Row; 2] = [(0, &["refs", "reference", "ops", "access"], "reach"), (1, &["misses", "miss"], "miss")];

/// The type and `config` of a name in lower case.
pub fn find(name: &str) -> Option<(u32, u64)> {
    let among = |rows: &[Row]| rows.iter().find(|row| row.1.contains(&name)).map(|row| row.0);
    (among(&HARDWARE).map(|config| (TYPE_HARDWARE, config)))
        .or_else(|| Some((TYPE_SOFTWARE, among(&SOFTWARE)?)))
        .or_else(|| Some((TYPE_CACHE, find_cache_event(name)?)))
}

/// Reads `CACHE-OPERATION-RESULT`, where one of the last two may be left out.
fn find_cache_event(name: &str) -> Option<u64> {
    let (cache, rest) = take_part(&CACHES, name).filter(|(_, rest)| !rest.is_empty())?;
    let (operation, rest) = take_part(&OPERATIONS, rest).unwrap_or((0, rest));
    let (result, rest) = take_part(&RESULTS, rest).unwrap_or((0, rest));
    (rest.is_empty() && is_possible(cache, operation)).then_some(cache | operation << 8 | result << 16)
}

fn take_part<'a>(rows: &[Row], text: &'a str) -> Option<(u64, &'a str)> {
    rows.iter().find_map(|&(id, names, _)| {
        names.iter().find_map(|name| {
            let rest = text.strip_prefix(&name.to_lowercase())?;
            Some((id, if rest.is_empty() { rest } else { rest.strip_prefix('-')? }))
        })
    })
}

/// Nothing writes to the instruction side, and only its cache is prefetched into.
fn is_possible(cache: u64, operation: u64) -> bool {
    !matches!((cache, operation), (1, 1) | (4 | 5, 1 | 2))
}

/// The usual name of each cache event, and a description.
pub fn cache_events() -> Vec<(String, String)> {
    let mut events = Vec::new();
    for (cache, cache_names, place) in CACHES {
        for (_, operation_names, accesses) in OPERATIONS.into_iter().filter(|row| is_possible(cache, row.0)) {
            let (cache, singular, plural) = (cache_names[0], operation_names[0], operation_names[1]);
            events.push((format!("{cache}-{plural}"), format!("{accesses} that reach {place}")));
            events.push((format!("{cache}-{singular}-misses"), format!("{accesses} that miss {place}")));
        }
    }
    events
}

/// The `config` of `r01c2` or `r0x1c2`.
pub fn raw(name: &str) -> Option<u64> {
    let digits = name.strip_prefix('r')?;
    let digits = digits.strip_prefix("0x").unwrap_or(digits);
    u64::from_str_radix(digits, 16).ok().filter(|_| !digits.starts_with('+'))
}
