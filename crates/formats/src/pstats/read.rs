//! Reads what `cProfile`, `profile` and `profiling.sampling` write.

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use sampler_profile::graph::estimate::{self, Lines};
use sampler_profile::graph::{ROOT_NAME, root_function, share, sum};
use sampler_profile::intern::Interner;
use sampler_profile::{Builder, CallGraph, Edge, Event, Function, Language, Node, Profile, Role, ShownAs, Thread};

use super::marshal::{Document, REMEMBERED, Value};
use super::{CALLS_ARE_SAMPLES, NO_FILE, SECONDS};
use crate::graph_names::is_python_source;
use crate::limits::MOST_NAME_BYTES;

const NOT_A_PROFILE: &str = "it is Python's marshal data but not a profile; give a file that cProfile or profile wrote";

/// The file and the name are indexes into [`Document::texts`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    file: u32,
    line: u32,
    name: u32,
}

/// A function's or an edge's counts and seconds. `profile` gives an edge no seconds.
struct Figures {
    calls: f64,
    primitive_calls: f64,
    seconds: Option<[f64; 2]>,
}

/// The keys are indexes into [`Table::keys`].
struct Entry {
    key: usize,
    figures: Figures,
    callers: Vec<(usize, Figures)>,
}

#[derive(Default)]
struct Table {
    keys: Interner<Key>,
    entries: Vec<Entry>,
    calls_are_samples: bool,
}

pub fn recognizes(bytes: &[u8]) -> bool {
    let [first, rest @ ..] = bytes else { return false };
    let starts_with_key = matches!(rest, [tuple, 1 | 3, ..] if matches!(tuple & !REMEMBERED, b'(' | b')'));
    first & !REMEMBERED == b'{' && (starts_with_key || rest == b"0")
}

pub fn read(bytes: &[u8], notes: &mut Vec<String>) -> Result<Profile> {
    let (document, top) = Document::parse(bytes)?;
    ensure!(
        document.offset == bytes.len(),
        "byte {}: more follows the end of the pstats data; give each profile as a file of its own",
        document.offset
    );
    let table = Table::new(&document, top).context(NOT_A_PROFILE)?;
    let (mut builder, mut lines) = (Builder::default(), Lines::default());
    let (functions, legend) = add_functions(&document, &table.keys, &mut builder, &mut lines)?;
    let (event, weight_of_a_second) = event_of(legend.as_deref());
    let graph = table.graph(&functions, weight_of_a_second, notes)?;
    if table.calls_are_samples || legend.is_some_and(|legend| legend.ends_with(CALLS_ARE_SAMPLES)) {
        notes.push("its call counts are samples".to_owned());
    }
    let thread = builder.thread(Thread::default());
    estimate::add_stacks(&mut builder, thread, &graph, &lines);
    Ok(builder.finish(Profile { events: vec![event], call_graph: Some(graph), ..Profile::default() }))
}

impl Table {
    fn new(document: &Document<'_>, top: Value) -> Option<Self> {
        use Value::{Dictionary, Number, Text, Tuple};
        let pairs =
            |value| if let Dictionary(items) = value { Some(document.items(items).as_chunks().0) } else { None };
        let tuple = |value| if let Tuple(items) = value { Some(document.items(items)) } else { None };
        let mut table = Self::default();
        let mut key_of = |value| {
            let &[Text(file), Number(line), Text(name)] = tuple(value)? else { return None };
            Some(table.keys.insert_full(Key { file, line: line as u32, name }).0)
        };
        // Only by sharing one dictionary of callers could a file hold more edges than bytes.
        let mut edges_left = document.offset;
        for &[key, value] in pairs(top)? {
            if matches!(tuple(key)?, &[Text(mark)] if document.texts[mark as usize] == b"__sampled__") {
                table.calls_are_samples = true;
                continue;
            }
            let &[Number(primitive_calls), Number(calls), Number(own), Number(total), callers] = tuple(value)? else {
                return None;
            };
            edges_left = edges_left.checked_sub(pairs(callers)?.len())?;
            let key = key_of(key)?;
            let callers = pairs(callers)?.iter().map(|&[caller, value]| {
                let figures = match (value, tuple(value)) {
                    (Number(calls), _) => Figures { calls, primitive_calls: calls, seconds: None },
                    (_, Some(&[Number(calls), Number(primitive_calls), Number(own), Number(total)])) => {
                        Figures { calls, primitive_calls, seconds: Some([own, total]) }
                    }
                    _ => return None,
                };
                Some((key_of(caller)?, figures))
            });
            let figures = Figures { calls, primitive_calls, seconds: Some([own, total]) };
            table.entries.push(Entry { key, figures, callers: callers.collect::<Option<_>>()? });
        }
        Some(table)
    }

    /// `functions` gives each key's function.
    fn graph(&self, functions: &[u32], weight_of_a_second: f64, notes: &mut Vec<String>) -> Result<CallGraph> {
        let (mut has_negative_times, mut has_bare_edges) = (false, false);
        let mut node_of = |function, figures: &Figures| {
            let weights = figures.seconds.unwrap_or_default().map(|seconds| (seconds * weight_of_a_second).round());
            if let Some(weight) = weights.iter().find(|weight| weight.is_nan() || **weight >= i64::MAX as f64) {
                bail!("it holds a time of {:e} s, so it is damaged; write it again", weight / weight_of_a_second);
            }
            has_negative_times |= weights.iter().any(|&weight| weight < 0.0);
            let (calls, primitive_calls) = (figures.calls as u64, figures.primitive_calls as u64);
            Ok(Node { event: 0, function, own: weights[0] as u64, total: weights[1] as u64, calls, primitive_calls })
        };
        let mut nodes = IndexMap::<u32, Node, FxBuildHasher>::default();
        let mut edges = IndexMap::<(u32, u32), Node, FxBuildHasher>::default();
        for entry in &self.entries {
            let function = functions[entry.key];
            let node = node_of(function, &entry.figures)?;
            nodes.entry(function).or_insert(Node::empty(0, function)).add(&node);
            let others = entry.callers.iter().filter(|(caller, _)| *caller != entry.key);
            let calls_by_others = sum(others.map(|(_, figures)| figures.calls as u64));
            for (caller, figures) in &entry.callers {
                let mut part = node_of(function, figures)?;
                if figures.seconds.is_none() && *caller != entry.key {
                    [part.own, part.total] = [node.own, node.total].map(|all| share(all, part.calls, calls_by_others));
                    has_bare_edges = true;
                }
                edges.entry((functions[*caller], function)).or_insert(Node::empty(0, function)).add(&part);
            }
        }
        let listed = nodes.len();
        for (&(caller, _), part) in &edges {
            let entry = nodes.entry(caller);
            if entry.index() >= listed {
                entry.or_insert(Node::empty(0, caller)).add(&Node { total: part.total, ..Node::empty(0, caller) });
            }
        }
        ensure!(
            sum(nodes.values().map(|node| node.own)) <= i64::MAX as u64,
            "its times add up to more than 2^63 units, so it is damaged; write it again"
        );
        if has_negative_times {
            notes.push("negative times, which come of too large a calibration, are taken as 0".to_owned());
        }
        if has_bare_edges {
            notes.push("its callers have counts and no times, so each gets time in proportion to its count".to_owned());
        }
        let edges = edges.into_iter().map(|((caller, _), callee)| Edge { caller, callee });
        Ok(CallGraph { nodes: nodes.into_values().collect(), edges: edges.collect() })
    }
}

/// Gives each key's function, and the root's legend if the file is one of ours.
fn add_functions(
    document: &Document<'_>,
    keys: &Interner<Key>,
    builder: &mut Builder,
    lines: &mut Lines,
) -> Result<(Vec<u32>, Option<String>)> {
    let bytes = |text: u32| document.texts[text as usize];
    ensure!(
        sum(keys.iter().map(|key| (bytes(key.file).len() + bytes(key.name).len()) as u64)) <= MOST_NAME_BYTES,
        "its functions' names take more than {} MiB, so it is damaged; write it again",
        MOST_NAME_BYTES >> 20
    );
    let text = |text: u32| String::from_utf8_lossy(bytes(text)).into_owned();
    let root = keys.iter().find(|key| bytes(key.name) == ROOT_NAME.as_bytes() && text(key.file).contains(" of "));
    let mut definitions = FxHashMap::<_, usize>::default();
    keys.iter().for_each(|key| *definitions.entry((key.file, key.name)).or_default() += 1);
    let functions = keys.iter().map(|key| {
        let (mut name, mut file) = (text(key.name), text(key.file));
        if definitions[&(key.file, key.name)] > 1 {
            name += &format!(":{}", key.line);
        }
        if file == NO_FILE {
            file.clear();
        }
        let is_python = is_python_source(&file) || root.is_none() && !file.is_empty();
        let language = if is_python { Language::Python } else { Language::Native };
        let function = Function { name, file, language, ..Function::default() };
        let function = builder.function(if root == Some(key) { root_function() } else { function });
        lines.of_function.insert(function, key.line);
        function
    });
    Ok((functions.collect(), root.map(|root| text(root.file))))
}

/// The event, and its weight for each of the file's seconds.
fn event_of(legend: Option<&str>) -> (Event, f64) {
    let meaning = legend.and_then(|legend| legend.trim_end_matches(CALLS_ARE_SAMPLES).split_once(" of "));
    let event = |name: &str, unit: &str, role, shown_as| Event { name: name.into(), unit: unit.into(), role, shown_as };
    match meaning.unwrap_or((SECONDS, "time")) {
        (SECONDS, name) => (event(name, Event::NANOSECONDS, Role::of_elapsed(name), ShownAs::Microseconds), 1e9),
        (unit, name) => (event(name, unit, Role::Other, ShownAs::Weight), 1.0),
    }
}
