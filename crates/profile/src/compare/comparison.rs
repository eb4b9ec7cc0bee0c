//! The result of comparing two sides, as every output needs it.

use serde::Serialize;

use super::drift::Drift;
use super::gate::Gate;
use super::slowest::Slowest;
use crate::{Event, Language};

/// Every cost is in `unit`, and is the mean over a side's runs.
pub struct Comparison {
    pub event: String,
    /// `seconds`, `percent`, or the event's own word, such as `cycles`.
    pub unit: String,
    pub per: Per,
    /// The counts are exact, so every difference is real.
    pub is_exact: bool,
    /// The two sides' runs took turns, which lets smaller changes show.
    pub is_interleaved: bool,
    /// For the base and the new side.
    pub runs: [usize; 2],
    pub names: [String; 2],
    pub total: Change,
    /// In seconds, for whole commands and regions.
    pub elapsed: Option<Change>,
    /// Most of what the elapsed time grew by is no CPU time.
    pub waits_more: bool,
    /// Further runs in wall mode, which say where.
    pub waits: Option<Box<Comparison>>,
    /// Where the sides are the usual and the slowest calls of one run.
    pub slowest: Option<Slowest>,
    pub drift: Drift,
    /// As the user gave them.
    pub filters: Vec<String>,
    /// The profiles do not say what their counts stand for.
    pub lacks_unit: bool,
    pub gate: Option<Gate>,
    /// The smallest change that would have shown in a function with a tenth of the cost, as a
    /// fraction of the base total.
    pub smallest_detectable: f64,
    /// When nothing is flagged: the interleaved runs a side that would settle the first candidate.
    pub runs_to_settle: Option<usize>,
    /// The most notable first.
    pub functions: Vec<Function>,
    /// The largest first.
    pub origins: Vec<Origin>,
    /// The call tree of both sides together. The first node is the root, and each comes before its children.
    pub tree: Vec<Node>,
    /// The cost of one sample of the base, for formats that hold whole counts.
    pub sample_cost: f64,
    pub warnings: Vec<String>,
}

impl Comparison {
    /// The sum of the origins' changes.
    pub fn found(&self) -> f64 {
        self.origins.iter().map(|origin| origin.change).sum::<f64>() + 0.0
    }

    /// The nodes of the tree that lead to one, from the root's child down to itself.
    pub fn lineage(&self, node: usize) -> Vec<u32> {
        let upwards = std::iter::successors(Some(node), |&node| Some(self.tree[node].parent));
        let mut nodes: Vec<_> = upwards.take_while(|&node| node != 0).map(|node| node as u32).collect();
        nodes.reverse();
        nodes
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Per {
    Run,
    Second,
    Entry,
    Share,
    /// With `--work`.
    Item,
}

crate::choices!(Per {
    Run => ("run", "Whole runs"),
    Second => ("second", "Each second that was sampled"),
    Entry => ("entry", "Each entry into a region of the Python package"),
    Share => ("share", "Shares of each side's total"),
});

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Slower,
    Faster,
    New,
    Gone,
    #[default]
    Unclear,
}

impl Verdict {
    /// As people read it, for costs in this unit. The JSON has the same names for every unit.
    pub fn word(self, unit: &str) -> &'static str {
        match self {
            Self::Slower if unit == Event::BYTES => "larger",
            Self::Faster if unit == Event::BYTES => "smaller",
            Self::Slower => "slower",
            Self::Faster => "faster",
            Self::New => "new",
            Self::Gone => "gone",
            Self::Unclear => "unclear",
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Change {
    pub base: f64,
    pub new: f64,
    /// The change beyond the drift, by which it is judged.
    pub excess: f64,
    /// The confidence interval of the change, net of the machine's drift.
    pub interval: [f64; 2],
    /// `excess` in standard errors.
    pub score: f64,
    pub verdict: Verdict,
}

impl Change {
    /// As it was measured, which is what every output shows.
    pub fn amount(&self) -> f64 {
        self.new - self.base
    }
}

pub struct Function {
    pub name: String,
    /// As folded stacks show it. It is a target's text, and may hold anything.
    pub display_name: String,
    pub file: String,
    pub module: String,
    pub language: Language,
    pub own: Change,
    pub total: Change,
}

/// Where one finding starts. No two count the same samples.
pub struct Origin {
    /// An index into [`Comparison::functions`], like those below.
    pub function: usize,
    /// The unchanged function that it now calls more, or less.
    pub through: Option<usize>,
    /// From the root to the function itself.
    pub path: Vec<usize>,
    /// As it was measured.
    pub change: f64,
    /// Beyond the drift, and its standard error.
    pub excess: f64,
    pub error: f64,
    pub verdict: Verdict,
}

pub struct Node {
    /// Both are 0 for the root.
    pub parent: usize,
    pub function: usize,
    /// For the base and the new side: with all that it calls, and alone.
    pub total: [f64; 2],
    pub own: [f64; 2],
    /// `Unclear` unless this path holds a good part of a change that is beyond noise.
    pub verdict: Verdict,
}
