//! What other programs make of a file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use sampler_tests::{Need, Scratch, run, tools};
use serde::Deserialize;
use serde::de::DeserializeOwned;

pub const PYTHON_VIEWERS: Need = Need::Other("gprof2dot and snakeviz", || viewers_python().is_file());
pub const ANNOTATE: Need = Need::Tool("callgrind_annotate");

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub struct Figures {
    pub own: f64,
    pub total: f64,
    pub calls: u64,
    pub primitive_calls: u64,
}

#[derive(Debug, Default, Deserialize)]
pub struct Graph {
    pub whole: f64,
    /// Functions of one name are added up.
    pub functions: BTreeMap<String, Figures>,
    /// By `caller > callee`.
    pub edges: BTreeMap<String, Figures>,
}

impl Graph {
    pub fn add(&mut self, name: &str, figures: Figures) {
        let sum = self.functions.entry(name.to_owned()).or_default();
        (sum.own, sum.total) = (sum.own + figures.own, sum.total + figures.total);
    }

    /// Requires each function of `expected`, whose figures are in units of `scale`. Any unit but 1
    /// allows for rounding.
    #[track_caller]
    pub fn assert_holds(&self, expected: &Self, scale: f64) {
        let is_near = |found: f64, wanted: f64, roundings: usize| {
            (found - wanted * scale).abs() <= if scale == 1.0 { 0.0 } else { roundings as f64 * scale.min(1.0) }
        };
        assert!(!expected.functions.is_empty());
        assert!(is_near(self.whole, expected.whole, expected.functions.len()), "{self:?}\nis not\n{expected:?}");
        for (name, wanted) in &expected.functions {
            let found = self.functions.get(name).copied().unwrap_or_default();
            let agrees = is_near(found.own, wanted.own, 1) && is_near(found.total, wanted.total, 1);
            assert!(agrees, "{name}: {found:?} is not {wanted:?}");
        }
    }
}

fn viewers_python() -> PathBuf {
    tools::folder().join("graph-viewers/bin/python")
}

/// `viewer` is `pstats`, `snakeviz` or `gprof2dot` for a [`Graph`], or `xml` for a picture's texts.
#[track_caller]
pub fn load<T: DeserializeOwned>(scratch: &Scratch, viewer: &str, file: &str) -> T {
    load_with(scratch, &viewers_python(), viewer, file)
}

#[track_caller]
pub fn load_with<T: DeserializeOwned>(scratch: &Scratch, python: &Path, viewer: &str, file: &str) -> T {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/e2e/graphs/viewers.py");
    serde_json::from_str(&run(scratch.command(python).arg(script).args([viewer, file])).expect_status(0).stdout)
        .unwrap()
}

/// One event's figures by `callgrind_annotate`, which must not warn. The self cost of `f'2` goes to `f`.
#[track_caller]
pub fn annotate(scratch: &Scratch, file: &str, event: &str) -> Graph {
    let mut graph = Graph::default();
    for is_total in [false, true] {
        let (show, sort) = (format!("--show={event}"), format!("--sort={event}"));
        let inclusive = if is_total { "--inclusive=yes" } else { "--inclusive=no" };
        let options = ["--auto=no", "--threshold=100", "--show-percs=no", inclusive, &show, &sort, file];
        let outcome = scratch.run_tool("callgrind_annotate", &options);
        assert_eq!(outcome.stderr, "");
        for (cost, place) in outcome.stdout.lines().filter_map(|line| line.trim_start().split_once(' ')) {
            let Ok(cost) = cost.replace(',', "").parse() else { continue };
            let Some((_, name)) = place.split_once(':') else {
                graph.whole = cost;
                continue;
            };
            let name = name.rsplit_once(" [").map_or(name, |(name, _)| name);
            match (is_total, name.strip_suffix("'2")) {
                (false, outer) => graph.add(outer.unwrap_or(name), Figures { own: cost, ..Figures::default() }),
                (true, None) => graph.add(name, Figures { total: cost, ..Figures::default() }),
                (true, Some(_)) => {}
            }
        }
    }
    graph
}
