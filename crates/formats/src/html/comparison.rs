//! What the script of a comparison's report is given.

use sampler_profile::compare::{Change, Comparison, Function, Origin, Verdict};
use serde::Serialize;
use serde_json::{Value, json};

use super::data::as_text;
use crate::diff::words;

#[derive(Serialize)]
pub(super) struct Data {
    summary: Value,
    findings: Vec<Value>,
    functions: Vec<Value>,
    nodes: Nodes,
}

/// Stored as one array for each field, which compresses better than an array of objects.
#[derive(Serialize)]
struct Nodes {
    /// How far back the parent is. It is mostly 1, which packs well.
    back: Vec<usize>,
    function: Vec<usize>,
    /// For the base and the new side.
    own: [Vec<f64>; 2],
    verdict: Vec<Verdict>,
}

impl Data {
    pub fn new(comparison: &Comparison) -> Self {
        let tree = &comparison.tree;
        Self {
            summary: as_text(json!({
                "names": comparison.names,
                "unit": comparison.unit,
                "words": {"slower": Verdict::Slower.word(&comparison.unit), "faster": Verdict::Faster.word(&comparison.unit)},
                "headlines": words::headlines(comparison),
                "remarks": Vec::from_iter(words::causes(comparison).into_iter().chain(words::gate(comparison))),
                "basis": words::basis(comparison),
                "sensitivity": words::sensitivity(comparison),
                "warnings": comparison.warnings,
                "total": describe_change(&comparison.total),
                "event": comparison.event,
                "isExact": comparison.is_exact,
            })),
            findings: comparison.origins.iter().map(|origin| describe_origin(comparison, origin)).collect(),
            functions: comparison.functions.iter().map(describe_function).collect(),
            nodes: Nodes {
                back: tree.iter().enumerate().map(|(index, node)| index - node.parent).collect(),
                function: tree.iter().map(|node| node.function).collect(),
                own: [0, 1].map(|side| tree.iter().map(|node| node.own[side]).collect()),
                verdict: tree.iter().map(|node| node.verdict).collect(),
            },
        }
    }
}

fn describe_origin(comparison: &Comparison, origin: &Origin) -> Value {
    as_text(json!({"text": words::finding(comparison, origin), "path": origin.path, "verdict": origin.verdict}))
}

fn describe_function(function: &Function) -> Value {
    as_text(json!({
        "name": function.name,
        "label": function.display_name,
        "file": function.file,
        "module": function.module,
        "kind": function.language,
        "own": describe_change(&function.own),
        "total": describe_change(&function.total),
    }))
}

fn describe_change(change: &Change) -> Value {
    let Change { base, new, interval, verdict, .. } = change;
    json!({"costs": [base, new], "amount": change.amount(), "interval": interval, "verdict": verdict})
}
