//! Writes every event of a view as a Callgrind file.

use std::io::{self, Write};

use rustc_hash::FxHashMap;
use sampler_profile::ShownAs;
use sampler_profile::graph::{self, exact};
use sampler_profile::intern::{Interner, intern};
use sampler_profile::view::View;

use super::costs::{Bodies, bodies};
use super::{CREATOR, Costs};
use crate::graph_names::{distinct_names, one_line};
use crate::text::printable;

/// The names of one kind. Each is spelled out once, and after its number, so none can pass for one.
#[derive(Default)]
struct Abbreviations(Interner<String>);

impl Abbreviations {
    fn of(&mut self, name: &str) -> String {
        let (known, name) = (self.0.len(), one_line(name));
        let index = intern(&mut self.0, &name) as usize;
        if index < known { format!("({})", index + 1) } else { format!("({}) {name}", index + 1) }
    }
}

pub fn write(view: &View<'_>, out: &mut dyn Write) -> io::Result<()> {
    let bodies = bodies(view);
    // Viewers start on the first column.
    let mut columns: Vec<usize> = (0..view.profile.events.len()).collect();
    columns[..=view.event_index as usize].rotate_right(1);
    let row = |costs: &Costs| columns.iter().map(|&event| costs.of(event).to_string()).collect::<Vec<_>>().join(" ");
    let mut whole = Costs::default();
    for costs in bodies.values().flat_map(|body| body.own.values()) {
        columns.iter().for_each(|&event| whole.add(event, costs.of(event)));
    }
    write_header(view, &columns, out)?;
    writeln!(out, "summary: {}", row(&whole))?;
    write_bodies(view, &bodies, row, out)?;
    writeln!(out, "\ntotals: {}", row(&whole))
}

fn write_header(view: &View<'_>, columns: &[usize], out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "# callgrind format\nversion: 1\ncreator: {CREATOR}{}", env!("CARGO_PKG_VERSION"))?;
    if !view.profile.run.target.is_empty() {
        writeln!(out, "cmd: {}", one_line(&view.profile.run.target))?;
    }
    if exact::graph(view).is_none() {
        writeln!(out, "desc: Calls: samples, or 1 where there are none; not counts of calls")?;
    }
    writeln!(out, "positions: line")?;
    let mut short_names = Interner::default();
    for event in columns.iter().map(|&event| &view.profile.events[event]) {
        let mut name = event.name.replace(|character: char| !character.is_ascii_alphanumeric(), "_");
        // `Ir` promises an exact count of instructions.
        let is_misleading = name == "Ir" && event.shown_as == ShownAs::Samples;
        if is_misleading || !name.starts_with(|first: char| first.is_ascii_alphabetic()) {
            name.insert_str(0, "event_");
        }
        while short_names.contains(&name) {
            name.push('_');
        }
        writeln!(out, "event: {name} : {} ({})", one_line(&event.name), printable(&event.unit))?;
        short_names.insert(name);
    }
    // callgrind_annotate takes this line for the end of the header.
    writeln!(out, "events: {}", Vec::from_iter(short_names).join(" "))
}

fn write_bodies(
    view: &View<'_>,
    bodies: &Bodies,
    row: impl Fn(&Costs) -> String,
    out: &mut dyn Write,
) -> io::Result<()> {
    let root = graph::root_function();
    let functions: Vec<_> =
        bodies.keys().map(|&index| view.profile.functions.get(index as usize).unwrap_or(&root)).collect();
    let names = distinct_names(&functions, |_| ());
    let described: FxHashMap<_, _> = bodies.keys().zip(functions.iter().zip(&names)).collect();
    let [mut objects, mut files, mut symbols] = std::array::from_fn(|_| Abbreviations::default());
    let first_line = |function| bodies[function].own.keys().copied().find(|&line| line > 0).unwrap_or(0);
    for (index, body) in bodies {
        let (function, name) = described[index];
        let (object, file) = (objects.of(&function.mapping.path), files.of(&function.file));
        writeln!(out, "\nob={object}\nfl={file}\nfn={}", symbols.of(name))?;
        if body.own.is_empty() {
            // callgrind_annotate warns of a source file that has no cost line.
            writeln!(out, "{} 0", body.calls.keys().next().map_or(0, |site| site.line))?;
        }
        body.own.iter().try_for_each(|(line, costs)| writeln!(out, "{line} {}", row(costs)))?;
        for (site, call) in &body.calls {
            let (callee, name) = described[&site.callee];
            let name = symbols.of(&format!("{name}{}", if site.is_inner { "'2" } else { "" }));
            writeln!(out, "cob={}\ncfi={}\ncfn={name}", objects.of(&callee.mapping.path), files.of(&callee.file))?;
            // After `calls=0`, callgrind_annotate counts the call's cost as the caller's own.
            writeln!(out, "calls={} {}", call.count.max(1), first_line(&site.callee))?;
            writeln!(out, "{} {}", site.line, row(&call.costs))?;
        }
    }
    Ok(())
}
