//! An entry point for each parser, with inputs to start from. A panic is a finding.
//!
//! Only the tests and `cargo xtask fuzz` compile this.

pub(crate) mod elf;
mod jit;
mod memory;
mod messages;
mod python;
mod readers;
mod sample;
mod text;
mod unwind;

/// One thing to fuzz.
pub struct Target {
    /// As `cargo xtask fuzz` takes it.
    pub name: &'static str,
    /// True if the input was good enough to get past the parser's checks.
    pub run: fn(&[u8]) -> bool,
    /// Good inputs.
    pub seeds: fn() -> Vec<Vec<u8>>,
}

/// Those that root runs on others' input come first.
pub const TARGETS: &[Target] = &[
    Target { name: "elf", run: elf::run, seeds: elf::seeds },
    Target { name: "machine-code", run: unwind::analyze, seeds: unwind::code_seeds },
    Target { name: "unwind-step", run: unwind::walk, seeds: unwind::walk_seeds },
    Target { name: "python", run: python::run, seeds: python::seeds },
    Target { name: "jit-map", run: jit::map, seeds: jit::map_seeds },
    Target { name: "jitdump", run: jit::dump, seeds: jit::dump_seeds },
    Target { name: "symbol", run: text::symbol, seeds: text::symbol_seeds },
    Target { name: "agent", run: messages::requests, seeds: messages::request_seeds },
    Target { name: "events", run: text::events, seeds: text::event_seeds },
    Target { name: "markers", run: messages::markers, seeds: messages::marker_seeds },
    Target { name: "pprof", run: readers::file, seeds: readers::pprof_seeds },
    Target { name: "pprof-json", run: readers::pprof_json, seeds: readers::pprof_json_seeds },
    Target { name: "folded", run: readers::file, seeds: readers::folded_seeds },
    Target { name: "perf-script", run: readers::file, seeds: readers::perf_script_seeds },
    Target { name: "speedscope", run: readers::file, seeds: readers::speedscope_seeds },
    Target { name: "cpuprofile", run: readers::file, seeds: readers::cpuprofile_seeds },
    Target { name: "pstats", run: readers::file, seeds: readers::pstats_seeds },
    Target { name: "callgrind", run: readers::file, seeds: readers::callgrind_seeds },
];

fn owned(texts: &[&str]) -> Vec<Vec<u8>> {
    texts.iter().map(|text| text.as_bytes().to_vec()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_target_takes_its_seeds_and_survives_half_of_each() {
        let mut refused = Vec::new();
        for Target { name, run, seeds } in TARGETS {
            let seeds = seeds();
            assert!(!seeds.is_empty(), "{name} has no seed");
            for (index, seed) in seeds.iter().enumerate() {
                refused.extend((!run(seed)).then_some((name, index)));
                run(&seed[..seed.len() / 2]);
            }
        }
        assert_eq!(refused, []);
    }
}
