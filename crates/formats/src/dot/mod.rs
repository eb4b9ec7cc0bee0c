//! The call graph in Graphviz's language, and drawn as SVG.

mod graphviz;
mod prune;

use std::io::{self, Write};

use prune::{Arrow, Pruned, prune};
use sampler_profile::graph::exact::{self, in_view_unit};
use sampler_profile::graph::sum;
use sampler_profile::totals::percent;
use sampler_profile::view::View;
use sampler_profile::{Language, Node};

use super::caption;
use super::text::printable;
use crate::Format;

impl Format {
    pub const DOT: Self = Self {
        options: &["show", "by", "top", "tag"],
        ..Self::new("dot", "A call graph, for Graphviz", &[".dot"], write)
    };

    pub const CALL_GRAPH_SVG: Self = Self {
        options: &["show", "by", "top", "tag"],
        check: graphviz::check,
        ..Self::new("callgraph.svg", "The same, drawn by Graphviz", &[".callgraph.svg"], write_svg)
    };
}

const LINE_CHARACTERS: usize = 32;
const TEXT_CHARACTERS: usize = 400;
/// From no share of the whole to all of it.
const FILLS: [[f64; 3]; 3] = [[248.0, 248.0, 246.0], [254.0, 226.0, 170.0], [247.0, 140.0, 100.0]];
const STROKES: [[f64; 3]; 3] = [[165.0, 170.0, 178.0], [205.0, 140.0, 60.0], [185.0, 55.0, 35.0]];

fn write_svg(view: &View<'_>, out: &mut dyn Write) -> io::Result<()> {
    let mut source = Vec::new();
    write(view, &mut source)?;
    out.write_all(&graphviz::draw(&source)?)
}

fn write(view: &View<'_>, out: &mut dyn Write) -> io::Result<()> {
    let graph = prune(view);
    let legend: String = legend(view, &graph).iter().map(|line| escape(line) + "\\l").collect();
    writeln!(out, "digraph \"call graph\" {{")?;
    writeln!(out, "  graph [label=\"{legend} \\l\", labelloc=t, labeljust=l, fontname=Helvetica, fontsize=13,")?;
    writeln!(out, "         fontcolor=\"#30343b\", pad=0.3, nodesep=0.3, ranksep=0.25];")?;
    writeln!(out, "  node [shape=box, style=\"filled,rounded\", fontname=Helvetica, margin=\"0.14,0.07\"];")?;
    writeln!(out, "  edge [fontname=Helvetica, fontsize=10, fontcolor=\"#50555e\", arrowsize=0.7];")?;
    let most_own = graph.nodes.iter().map(|node| node.own).max().unwrap_or(0);
    graph.nodes.iter().try_for_each(|node| write_node(view, node, graph.whole, most_own, out))?;
    graph.arrows.iter().try_for_each(|arrow| write_arrow(view, arrow, graph.whole, out))?;
    writeln!(out, "}}")
}

fn legend(view: &View<'_>, graph: &Pruned) -> Vec<String> {
    let Pruned { whole, nodes, arrows, functions_left_out, arrows_left_out } = graph;
    let mut lines = Vec::from_iter(Some(shorten(&view.profile.run.target, 90)).filter(|target| !target.is_empty()));
    lines.push(format!("Total: {}", shorten(&caption::facts(view), 120)));
    if functions_left_out + arrows_left_out > 0 {
        lines.push(format!(
            "Showing {} of {} functions, with {:.1}% of the self cost; --top N sets how many",
            nodes.len(),
            nodes.len() + functions_left_out,
            percent(sum(nodes.iter().map(|node| node.own)), *whole),
        ));
    }
    if *arrows_left_out > 0 {
        lines.push(format!("Showing {} of the {} edges between them", arrows.len(), arrows.len() + arrows_left_out));
    }
    let is_exact = exact::graph(view).is_some();
    if arrows.iter().any(|arrow| arrow.is_indirect) {
        lines.push(format!(
            "A dashed edge passes through functions left out{}",
            if is_exact { ", and is an estimate" } else { "" }
        ));
    }
    if view.profile.call_graph.is_some() && !is_exact {
        lines.push("The figures are estimates: the profile has no stacks to filter".to_owned());
    }
    lines.extend((*whole > 0).then(|| "Colour shows total cost, and size shows self cost".to_owned()));
    lines
}

fn write_node(view: &View<'_>, node: &Node, whole: u64, most_own: u64, out: &mut dyn Write) -> io::Result<()> {
    let function = view.function(node.function);
    let place = match function.language {
        Language::Python => view.short_path(node.function),
        Language::Native => function.mapping.file_name(),
        Language::Kernel => "kernel",
        Language::Label => "",
    };
    let mut lines = wrap(&shorten(&function.name, 3 * LINE_CHARACTERS));
    lines.extend((!function.name.contains(place)).then(|| shorten(place, LINE_CHARACTERS)));
    let (own, total) = (percent(node.own, whole), percent(node.total, whole).min(100.0));
    lines.push(if own < 0.05 { format!("{total:.1}%") } else { format!("{total:.1}% (self {own:.1}%)") });
    let label: Vec<_> = lines.iter().map(|line| escape(line)).collect();
    let [own_value, total_value] = [node.own, node.total].map(|weight| in_view_unit(view, weight));
    writeln!(
        out,
        "  f{} [label=\"{}\", tooltip=\"{}: self {own_value}, total {total_value}\", fontsize={:.0}, fillcolor=\"{}\", color=\"{}\"];",
        node.function,
        label.join("\\n"),
        // Graphviz reads a tooltip's backslashes twice.
        escape(&function.name.replace('\\', "\u{29f5}")),
        11.0 + 11.0 * (percent(node.own, most_own) / 100.0).sqrt(),
        colour(&FILLS, total),
        colour(&STROKES, total),
    )
}

fn write_arrow(view: &View<'_>, arrow: &Arrow, whole: u64, out: &mut dyn Write) -> io::Result<()> {
    let share = percent(arrow.weight, whole).min(100.0);
    writeln!(
        out,
        "  f{} -> f{} [label=\"  {share:.1}%\", tooltip=\"{}\", penwidth={:.1}, weight={:.0}, color=\"{}\"{}];",
        arrow.caller,
        arrow.callee,
        in_view_unit(view, arrow.weight),
        0.8 + 0.32 * share.sqrt(),
        1.0 + share,
        colour(&STROKES, share),
        if arrow.is_indirect { ", style=dashed" } else { "" },
    )
}

/// The square root spreads out the small shares, which most functions have.
fn colour(stops: &[[f64; 3]; 3], percent: f64) -> String {
    let position = 2.0 * (percent.min(100.0) / 100.0).sqrt();
    let (from, to, along) = if position < 1.0 { (0, 1, position) } else { (1, 2, position - 1.0) };
    let [red, green, blue] = [0, 1, 2].map(|part| (stops[from][part] * (1.0 - along) + stops[to][part] * along) as u8);
    format!("#{red:02x}{green:02x}{blue:02x}")
}

/// Keeps both ends, since a long name has its scope at one and its function at the other.
fn shorten(text: &str, most: usize) -> String {
    let length = text.chars().count();
    if length <= most {
        return text.to_owned();
    }
    text.chars().take(most / 2).chain(['…']).chain(text.chars().skip(length + 1 - most / 2)).collect()
}

/// Breaks after punctuation where there is some.
fn wrap(name: &str) -> Vec<String> {
    let mut lines = vec![String::new()];
    for word in name.split_inclusive([':', '.', ' ', ',', '/']) {
        match lines.last_mut() {
            Some(line) if line.is_empty() || word.len() == 1 || line.len() + word.len() <= LINE_CHARACTERS => {
                *line += word
            }
            _ => lines.push(word.to_owned()),
        }
    }
    lines
}

/// For a quoted string, in which Graphviz also expands entities. XML forbids the last two characters.
fn escape(text: &str) -> String {
    let text = shorten(&printable(text), TEXT_CHARACTERS).replace(['\u{fffe}', '\u{ffff}'], "?");
    text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;")
}
