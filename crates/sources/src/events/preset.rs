//! Sets of events that answer one question, chosen for the CPU.

use anyhow::{Context, Result};

use super::names::Family;
use super::pmu::Pmu;
use super::resolve::{find_built_in, resolve_one};
use super::{Event, Machine};

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Preset {
    Ipc,
    Cache,
    Branch,
    Tlb,
}

sampler_profile::choices!(Preset {
    Ipc => ("ipc", "Cycles and instructions"),
    Cache => ("cache", "Cycles, instructions, and misses at each level of cache"),
    Branch => ("branch", "Cycles, instructions, branches and their mispredictions"),
    Tlb => ("tlb", "Cycles, instructions, and data and instruction TLB misses"),
});

/// The names for one column, best first.
type Choices = &'static [&'static str];

/// The kernel has no encoding of it for Intel's efficiency cores.
const GENERIC_L1_MISSES: &str = "L1-dcache-load-misses";
/// On Arm these are the misses of the L1 cache.
const GENERIC_OUTER_MISSES: &str = "cache-misses";
const L1_MISSES: Choices =
    &["l1d_cache_refill", "mem_load_retired.l1_miss", "mem_load_uops_retired.l1_miss", GENERIC_L1_MISSES];
const L2_MISSES: Choices = &[
    "mem_load_retired.l2_miss",
    "mem_load_uops_retired.l2_miss",
    "l2_cache_req_stat.ls_rd_blk_c",
    "longest_lat_cache.reference",
    "l2d_cache_refill",
];
/// AMD counts its L3 outside the core, where nothing samples. A fill from memory is the core's view of a miss.
const L3_MISSES: Choices = &[
    "mem_load_retired.l3_miss",
    "ls_dmnd_fills_from_sys.dram_io_near",
    "ls_dmnd_fills_from_sys.mem_io_local",
    "ls_refills_from_sys.ls_mabresp_lcl_dram",
    "ll_cache_miss_rd",
    "l3d_cache_refill",
    GENERIC_OUTER_MISSES,
];
const DATA_TLB_MISSES: Choices = &[
    "dtlb_load_misses.walk_completed",
    "ls_l1_d_tlb_miss.all_l2_miss",
    "l2_dtlb_misses",
    "dtlb_walk",
    "dTLB-load-misses",
];
const INSTRUCTION_TLB_MISSES: Choices = &[
    "itlb_misses.walk_completed",
    "bp_l1_tlb_miss_l2_tlb_miss.all",
    "l2_itlb_misses",
    "itlb_walk",
    "iTLB-load-misses",
];

impl Preset {
    /// At most three events beside cycles and instructions. With the NMI watchdog's counter, they
    /// fit AMD's six counters, and Intel's four beside its fixed ones.
    pub fn events(self, machine: &Machine) -> Result<Vec<Event>> {
        let columns: &[Choices] = match self {
            Self::Ipc => &[],
            Self::Cache => &[L1_MISSES, L2_MISSES, L3_MISSES],
            Self::Branch => &[&["branches"], &["branch-misses"]],
            Self::Tlb => &[DATA_TLB_MISSES, INSTRUCTION_TLB_MISSES],
        };
        // A column that left out one kind of core would give wrong ratios.
        let is_on_every_core = |name: &&str| {
            if (*name == GENERIC_L1_MISSES && machine.family().is_some_and(Family::has_efficiency_cores))
                || (*name == GENERIC_OUTER_MISSES && machine.cores().iter().any(Pmu::is_arm_core))
            {
                return false;
            }
            machine.cores().iter().all(|pmu| matches!(find_built_in(&name.to_lowercase(), pmu, machine), Ok(Some(_))))
        };
        let chosen = columns.iter().filter_map(|choices| choices.iter().copied().find(is_on_every_core));
        let preset = format!("{self:?}").to_lowercase();
        ["cycles", "instructions"]
            .into_iter()
            .chain(chosen)
            .map(|name| resolve_one(name, machine).with_context(|| format!("preset {preset} needs {name}")))
            .collect()
    }
}
